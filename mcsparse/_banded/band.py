"""The checked form of a banded problem, and what a back end must do with it.

Every array that reaches a back end has the result's dtype and the system axis last. It is a view
of the caller's array, with any strides, negative ones included.
"""

from typing import NamedTuple, Protocol

import numpy as np

from mcsparse._arguments import Array

METHODS = ("pivot", "qr", "nopivot")


class Band(NamedTuple):
    """A batch of banded matrices of order `m`, and the method that is to solve them.

    `diagonals` holds three or five arrays, the lowest diagonal first. Their batch axes broadcast
    by NumPy's rule. The last axis of the diagonal `k` places from the main one is

    - absent (a 0-d array): the diagonal is constant;
    - of length `m`: entry `i` lies in row `i`. Unless `periodic`, entries outside the matrix hold
      anything, NaN included. If `periodic`, columns wrap, and entries that meet add up;
    - of length `max(m - k, 0)`, never if `periodic`: entry 0 lies in row `k` for a diagonal below
      the main one, and in row 0 for one above.
    """

    diagonals: tuple[Array, ...]
    m: int
    periodic: bool
    method: str

    @property
    def offsets(self) -> range:
        """Column minus row, for each diagonal."""
        reach = len(self.diagonals) // 2
        return range(-reach, reach + 1)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The batch axes of the diagonals, broadcast together."""
        return np.broadcast_shapes(*[diagonal.shape[:-1] for diagonal in self.diagonals])


class Factorization(Protocol):
    """A back end's factors of a `Band`, in whatever layout suits it. Never pickled."""

    failed: Array  # booleans over the band's batch axes: a zero or non-finite pivot

    @property
    def nbytes(self) -> int:
        """The memory held, not counting the band's own arrays."""

    def solve(self, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
        """As `Kernels.solve`. The band's batch axes broadcast to those of `B`."""


class Kernels(Protocol):
    """What ``backend.kernels("banded")`` provides. No call has zero systems or `m` = 0."""

    def solve(
        self, band: Band, B: Array, out: Array, workers: int | None, report: bool
    ) -> Array | None:
        """Write the solutions to `out`, and NaN all along each system that fails.

        A system fails on a zero or non-finite pivot or a non-finite result. `out` has the shape
        of `B`, and either is that very object or shares no memory with any input.

        With `report`, return booleans over the batch axes of `B` if any system failed, else None.
        Without, the return value is unused, so a device need not synchronise.
        """

    def factor(self, band: Band, workers: int | None) -> Factorization:
        """The factors. They may keep `band`, whose arrays never change."""
