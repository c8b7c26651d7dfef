"""The checked form of a banded problem, and what a back end must do with it.

Every array that reaches a back end has the result's dtype, and its batch axes first. It is a view
of the caller's array, with any strides, zero and negative ones included. The front end has already
transposed the matrices, if that was asked for.

Before it eliminates, a back end multiplies each row and its right-hand side by the power of two
that takes the row's largest entry to between 2 and 4. What follows speaks of those scaled rows.

A system fails on a zero or non-finite pivot or result, or if it is singular to rounding: if a
change of one unit of rounding in each entry can change the largest unknown by its own size. With
`j` the place of that unknown and ``w = solve(A.T, e_j)``, this is Skeel's condition number:

    eps * |w| @ |A| @ |x| >= |x[j]|

It takes another solve, so back ends only screen for it, and review.py judges what they report.
"""

import functools
from typing import NamedTuple, Protocol, cast

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import Backend

METHODS = ("pivot", "qr", "nopivot")

# The status of a system.
SOLVED = 0
FAILED = 1  # its part of `out` is NaN
DOUBTFUL = 2  # its part of `out` holds a finite answer, which may have no correct digit
UNSOLVED = 3  # review.py is to solve it; if `out` is `B`, its right-hand side is still there

# A system is doubtful where its matrix amplifies some right-hand side by 1 / (MARGIN * eps).
MARGIN = 64


class Band(NamedTuple):
    """A batch of banded matrices with `m` rows of blocks, and the method that is to solve them.

    `diagonals` holds one array or more, the lowest diagonal first; `lower` of them lie below the
    main one. Their batch axes broadcast by NumPy's rule. The next axis, the system axis, of the
    diagonal `k` places from the main one is

    - absent, as the batch axes then are: the diagonal is constant;
    - of length `m`: entry `i` lies in row `i`. Unless `periodic`, entries outside the matrix hold
      anything, NaN included. If `periodic`, columns wrap, and entries that meet add up;
    - of length `max(m - k, 0)`, never if `periodic`: entry 0 lies in row `k` for a diagonal below
      the main one, and in row 0 for one above.

    If `block` is 1, the system axis is the last. Otherwise there are three diagonals, each with
    two more axes, ``(block, block)``, and right-hand sides and results have one, ``(block,)``.
    """

    diagonals: tuple[Array, ...]
    m: int
    periodic: bool
    method: str
    lower: int
    block: int = 1

    @property
    def upper(self) -> int:
        """The number of diagonals above the main one."""
        return len(self.diagonals) - 1 - self.lower

    @property
    def offsets(self) -> range:
        """Column minus row, for each diagonal."""
        return range(-self.lower, self.upper + 1)

    @property
    def point_shape(self) -> tuple[int, ...]:
        """The axes of a right-hand side after its system axis. A diagonal has them twice."""
        return (self.block,) if self.block > 1 else ()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The batch axes of the diagonals, broadcast together."""
        core = 1 + 2 * len(self.point_shape)
        return np.broadcast_shapes(*{diagonal.shape[:-core] for diagonal in self.diagonals})


class Factorization(Protocol):
    """A back end's factors of a `Band`, in whatever layout suits it. Never pickled."""

    # Over the band's batch axes. review.py judges each matrix that is neither SOLVED nor FAILED.
    status: Array

    @property
    def nbytes(self) -> int:
        """The memory held, not counting the band's own arrays."""

    def solve(self, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
        """As `BandedKernels.solve`. The band's batch axes broadcast to those of `B`."""


class BandedKernels(Protocol):
    """What each back end provides. No call has zero systems or `m` = 0."""

    def solve(
        self, band: Band, B: Array, out: Array, workers: int | None, report: bool
    ) -> Array | None:
        """Write the solutions to `out`, and return None if all systems are SOLVED.

        Otherwise return the status of each, as bytes over the batch axes of `B`. `out` has the
        shape of `B`, and either is that very object or shares no memory with any input.

        Without `report`, a device need not synchronise: it may return None whatever happened, and
        must then judge the doubtful systems itself.
        """

    def factor(self, band: Band, workers: int | None) -> Factorization:
        """The factors. They may keep `band`, whose arrays never change."""


@functools.cache
def banded_kernels(backend: Backend) -> BandedKernels:
    """The banded solvers of `backend`."""
    return cast(BandedKernels, backend.kernels("banded"))
