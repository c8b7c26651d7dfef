"""What a back end's "vectors" kernels provide.

Vectors are contiguous, not empty, and float64 or complex128 like the matrix. A block is a
C-contiguous array of up to `MAX_WIDTH` columns. <x, y> is ``sum(conj(x) * y)``.
"""

import dataclasses
import functools
import sys
from types import ModuleType
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import Backend
from mcsparse._sparse.csr import Csr

MAX_WIDTH = 32
FLOOR = 0.1  # a row-wise backward error adds this share of the largest unknown to each

# A number for each column, which may stay on the device. The methods only pass it back, `read` it,
# or call its `conjugate()`, all within `check_interval + 1` iterations.
Scalar = Any
# Numerator and denominator. It counts as 0 where the denominator is 0, so that it is safe to
# iterate past convergence.
Ratio = tuple[Scalar, Scalar]


@dataclasses.dataclass(frozen=True)
class Traits:
    """What `solve` knows about a matrix."""

    diagonal: Array
    magnitude: float  # of a typical entry; not finite if any entry is not
    hermitian: bool
    # Means over a sample of rows, each divided by its diagonal entry. The defaults say "unknown".
    dominance: float = 1.0  # of the sum of the other entries' sizes
    positives: float = 1.0  # of the sum of those that are positive
    deficient_rows: float = 1.0  # of whether the row's sum is under -0.02
    surplus: float = 1.0  # geometric, of that sum or 1e-6: tiny for a differential operator
    band: float = float("inf")  # of the distance from the row's first column to its last
    fingerprint: object = None  # differs between matrices

    @functools.cached_property
    def sign(self) -> int:
        """1 or -1 if the whole diagonal's real part has that sign, else 0."""
        real = self.diagonal.real
        return 1 if real.min() > 0 else -1 if real.max() < 0 else 0

    @property
    def may_be_definite(self) -> bool:
        return self.hermitian and self.sign != 0

    @property
    def has_full_diagonal(self) -> bool:
        return bool(self.sign or self.diagonal.all())

    @functools.cached_property
    def contrast(self) -> float:
        """The largest diagonal entry over the smallest."""
        sizes = abs(self.diagonal)
        smallest = float(sizes.min())
        return float(sizes.max()) / smallest if smallest else float("inf")

    @property
    def is_badly_scaled(self) -> bool:
        """Whether the rows or the columns may be in very different units."""
        return self.dominance > 10 or self.contrast > 1e3

    @property
    def is_m_matrix(self) -> bool:
        """Whether it is nearly a diagonally dominant M-matrix, up to the signs of its rows."""
        return self.positives < 0.02 and self.deficient_rows < 0.05

    @property
    def pivots(self) -> Array:
        """The diagonal, with a typical entry in place of each zero."""
        if self.has_full_diagonal:
            return self.diagonal
        return self.diagonal + (self.diagonal == 0) * (self.magnitude or 1.0)


class Units(NamedTuple):
    """A size for each unknown of a badly scaled matrix, at which its column is like the others."""

    sizes: Array
    floor: float  # what stands for `FLOOR` in these units


class Measures(NamedTuple):
    """What the stopping test knows of one column of x, with r = b - A x and g = |A| |x| + |b|."""

    residual: float  # this and the next three are squared 2-norms: of r,
    terms: float  # of g,
    scaled_residual: float  # of r with each row divided by A's largest entry in it,
    scaled_rhs: float  # and of b likewise
    componentwise: float  # max |r| / g, the backward error of Oettli and Prager (1964)
    rowwise: float  # max |r| / (g + floor), which can be small also where x decays to nothing
    rhs_componentwise: float  # the same two with b for r
    rhs_rowwise: float
    size: float  # max |x|
    change: float  # max |x - previous x|


def column_maxima(xp: ModuleType, block: Array) -> Array:
    """Column by column, since CuPy reduces a long axis of a block with very few threads."""
    return xp.stack([column.max() for column in block.T])


def measure_arrays(
    xp: ModuleType, vectors: tuple[Array, ...], products: Array, floors: Array, largest: Array
) -> list[Measures]:
    """The measures by array operations, from blocks of b, x, the previous x, r and |A| |x|."""
    b, x, previous, r = vectors
    b, r, weights = abs(b), abs(r), xp.where(largest > 0, 1 / largest, 0)[:, None]
    terms = products + b + sys.float_info.min
    floored = terms + floors
    summed = r, terms, r * weights, b * weights
    change = x if previous is None else x - previous
    compared = r / terms, r / floored, b / terms, b / floored, abs(x), abs(change)
    table = [xp.stack([(column * column).sum() for column in each.T]) for each in summed]
    table += [column_maxima(xp, each) for each in compared]
    return [Measures(*column) for column in xp.stack(table).T.tolist()]


class Multiplier(Protocol):
    """The matrix that a method iterates on."""

    def multiply(self, x: Array, y: Array) -> None:
        """y = A x"""

    def multiply_dot(self, x: Array, y: Array, w: Array) -> tuple[Scalar, Scalar]:
        """y = A x; return <w, y> and <y, y>. `w` may be `x`."""


class Updates(Protocol):
    """The fused operations that CG and BiCGSTAB are written in."""

    check_interval: int  # iterations between calls of `read`

    def read(self, scalars: list[Scalar]) -> list[list[complex]]:
        """Each scalar as a Python number for each column. No other update waits for the device."""

    def dot(self, x: Array, y: Array) -> Scalar:
        """<x, y>"""

    def update_x_r(self, alpha: Ratio, p: Array, q: Array, x: Array, r: Array) -> Scalar:
        """x += alpha p; then r -= alpha q; return <r, r>. `p` may be `r`."""

    def xpby(self, z: Array, beta: Ratio, p: Array) -> None:
        """p = z + beta p"""

    def bicgstab_update_p(self, gamma: Ratio, delta: Ratio, r: Array, v: Array, p: Array) -> None:
        """p = r + gamma (delta p - v)"""


class Vectors(Updates, Protocol):
    """All that needs no matrix: `Updates` for single vectors, and the parts of the others."""

    def orthogonalize(self, V: Array, h: Array) -> None:
        """Make the last row of V orthonormal to the others, or zero if it is in their span.

        `h` receives the old row's coordinates in the new rows.
        """

    def combine(self, c: Array, V: Array, out: Array) -> None:
        """out = c @ V"""

    def column_dots(self, X: Array, Y: Array) -> Array:
        """<x, y> for each pair of columns of two blocks."""

    def column_axpby(self, a: Array, X: Array, b: Array, Y: Array) -> None:
        """Y = a X + b Y, with an entry of `a` and of `b` for each column."""


class System(Vectors, Multiplier, Protocol):
    """A stored matrix. Its `multiply` also takes blocks."""

    def survey(self, tolerance: float) -> Traits:
        """A counts as Hermitian if it is so to this relative tolerance."""

    def measure(
        self, b: Array, x: Array, previous: Array | None, r: Array, units: Units | None
    ) -> list[Measures]:
        """r = b - A x.

        The floors are |A| times `FLOOR` max |x|. Given `units`, they are also at
        most what the same gives in those units.
        """

    def equilibrium(self) -> Array:
        """The largest entry of each row, and of each column once the rows are divided by theirs."""

    def components(self, hermitian: bool, tolerance: float) -> Array | None:
        """For each row, the first of its connected component.

        It may be None if no component's rows or columns all sum to zero, to this tolerance.
        """

    def diagonal_rows(self) -> Array:
        """Which rows have no non-zero off the diagonal."""


class VectorKernels(Protocol):
    def Vectors(self, n: int, dtype: np.dtype, workers: int | None) -> Vectors: ...

    def System(self, A: Csr, workers: int | None) -> System: ...


def vector_kernels(backend: Backend) -> VectorKernels:
    return cast(VectorKernels, backend.kernels("vectors"))
