"""The contract that the sparse kernels of both back ends meet; see `SparseKernels`.

All patterns are canonical CSR: 0-based int32 arrays, with sorted and distinct columns.

A factor is stored as unit triangles and a diagonal row scale S:

    "ilu"               A ~ S^-1 L U
    "ic"                A ~ (S^-1 L) (S^-1 L)^H
    "lower", "upper"    A = S^-1 T
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol, cast

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import Backend

# IC's limits, in epsilons of the diagonal entry: for a zero pivot, and for an imaginary part.
PIVOT_ROUNDING = 4
DIAGONAL_ROUNDING = 1000

# `indptr`, `indices`, and each entry's source: k > 0 is the caller's ``data[k - 1]``, -k for
# its conjugate and 0 for a zero. As an argument, None stands for the sources 1, 2, ...
Rearranged = tuple[Array, Array, Array]


class FactorSpec(NamedTuple):
    """Which factor to compute. Modified IC is given both triangles; IC reads the lower one."""

    kind: str
    shift: float = 0.0
    modified: float = 0.0
    boost: tuple[float, complex] | None = None
    unit_diagonal: bool = False


class Sweeps(Protocol):
    """A factor's values, which never change, so that any number of threads may apply them."""

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def nbytes(self) -> int: ...

    def apply(
        self,
        b: Array,
        out: Array,
        adjoint: bool,
        b_rows: Array | None,
        out_rows: Array | None,
        workers: int | None,
    ) -> None:
        """Set ``out[out_rows]`` to the factor's inverse, or its adjoint, times ``b[b_rows]``.

        `b` and `out` are non-empty C-contiguous vectors or blocks of one dtype that holds the
        factor's. They do not overlap, or, without permutations, may be the same array.
        """


class SparseFactor(Sweeps, Protocol):
    """The sweeps that a `PatternPlan` makes."""

    def astype(self, dtype: np.dtype) -> "SparseFactor": ...

    def first_unusable_row(self) -> int | None:
        """The first row with a value that is not finite, or whose pivot overflows the dtype."""

    def export(self) -> Array:
        """Data for the plan's pattern: S on the diagonal, the strict triangles, else zeros."""


class Factored(NamedTuple):
    factor: SparseFactor
    boosted: Array | None  # the rows whose pivots were replaced


class Breakdown(NamedTuple):
    """The first row with no diagonal entry, a bad pivot, or a stored value that is not finite.

    For IC, a pivot is also bad if it is within rounding of zero or the diagonal entry is complex.
    NaN and inf among the values that are read always end in a breakdown.
    """

    row: int
    pivot: complex | None  # None where the diagonal entry is not stored


class PatternPlan(Protocol):
    """All that the kernels derive from a pattern alone. Its parts are made when first needed."""

    indptr: Array
    indices: Array

    @property
    def structural_zero(self) -> int | None: ...

    @property
    def n_levels(self) -> int: ...

    @property
    def nbytes(self) -> int:
        """Not counting `indptr` and `indices`."""

    def prepare(self) -> None:
        """Do now what the first factorization would otherwise do."""

    def factor(
        self, data: Array, spec: FactorSpec, workers: int | None
    ) -> Factored | Breakdown: ...

    def load(self, data: Array, spec: FactorSpec) -> SparseFactor:
        """The inverse of `SparseFactor.export`."""


class SparseKernels(Protocol):
    """The names in `_cpu.sparse` and in `_cuda.sparse`."""

    @property
    def PatternPlan(self) -> Callable[[Array, Array, str], PatternPlan]:
        """Takes `indptr`, `indices` and a schedule."""

    def is_canonical(self, indptr: Array, indices: Array, /) -> bool:
        """Whether int32 or int64 arrays of any content are a square, canonical pattern."""

    def are_equal(self, given: tuple[Array, Array], known: tuple[Array, Array], /) -> bool:
        """Whether two patterns are the same."""

    def has_nonzero(self, indptr: Array, indices: Array, data: Array, lower: bool, /) -> bool:
        """Whether a strict triangle holds a non-zero."""

    def gather(self, data: Array, sources: Array, /) -> Array:
        """The values that the sources stand for."""

    def mirror(self, indptr: Array, indices: Array, lower: bool, /) -> Rearranged:
        """The Hermitian completion of the lower or upper triangle."""

    def lower_triangle(self, indptr: Array, indices: Array, sources: Array, /) -> Rearranged:
        """The entries on and below the diagonal."""

    def permute(
        self, indptr: Array, indices: Array, sources: Array, rows: Array, columns: Array, /
    ) -> Rearranged:
        """``A[rows][:, columns]``."""

    def locate(
        self,
        indptr: Array,
        indices: Array,
        sources: Array,
        wide_indptr: Array,
        wide_indices: Array,
        side: int,
        /,
    ) -> tuple[Array, tuple[int, int] | None]:
        """The sources of a wider pattern's entries, and the first (row, column) that it lacks.

        Where `side` is 1 or -1, only the lower or the upper triangle counts.
        """

    def multicolor(self, indptr: Array, indices: Array, /) -> Array:
        """Rows by colour, then by number. Rows of one colour do not depend on each other."""


@functools.cache
def sparse_kernels(backend: Backend) -> SparseKernels:
    return cast(SparseKernels, backend.kernels("sparse"))
