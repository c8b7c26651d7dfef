"""What a back end's "sparse" kernels provide.

All patterns are canonical CSR: 0-based int32 arrays, with sorted and distinct columns. Besides
`Plan`, the kernels are the functions of `_cpu/sparse/pattern.pyx` and `rearrange.pyx` that
`_cpu/sparse/__init__.py` lists, and `multicolor`. Only the CPU has `substitute`.

A factor is stored as unit triangles and a diagonal row scale S:

    "ilu"               A ~ S^-1 L U
    "ic"                A ~ (S^-1 L) (S^-1 L)^H
    "lower", "upper"    A = S^-1 T
"""

from typing import NamedTuple, Protocol

import numpy as np

from mcsparse._arguments import Array


class Recipe(NamedTuple):
    """Which factor to compute. Modified IC is given both triangles; IC reads the lower one."""

    kind: str
    shift: float = 0.0
    modified: float = 0.0
    boost: tuple[float, complex] | None = None
    unit_diagonal: bool = False


class Factor(Protocol):
    """Values that never change, so that any number of threads may apply them."""

    dtype: np.dtype

    @property
    def nbytes(self) -> int: ...

    def astype(self, dtype: np.dtype) -> "Factor": ...

    def first_unusable_row(self) -> int | None:
        """The first row with a value that is not finite, or whose pivot overflows the dtype."""

    def export(self) -> Array:
        """Data for the plan's pattern: S on the diagonal, the strict triangles, else zeros."""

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


class Factored(NamedTuple):
    factor: Factor
    boosted: Array | None  # the rows whose pivots were replaced


class Breakdown(NamedTuple):
    """The first row with no diagonal entry, a bad pivot, or a stored value that is not finite.

    For IC, a pivot is also bad if it is within rounding of zero or the diagonal entry is complex.
    NaN and inf among the values that are read always end in a breakdown.
    """

    row: int
    pivot: complex | None  # None where the diagonal entry is not stored


class Plan(Protocol):
    """``Plan(indptr, indices, schedule)``: all that depends on the pattern alone, made lazily."""

    indptr: Array
    indices: Array
    structural_zero: int | None

    @property
    def n_levels(self) -> int: ...

    @property
    def nbytes(self) -> int:
        """Not counting `indptr` and `indices`."""

    def prepare(self) -> None:
        """Do now what the first factorization would otherwise do."""

    def factor(self, data: Array, recipe: Recipe, workers: int | None) -> Factored | Breakdown: ...

    def load(self, data: Array, recipe: Recipe) -> Factor:
        """The inverse of `Factor.export`."""
