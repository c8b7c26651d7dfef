"""What threshold factorizations do before they eliminate: scale, match, order and count."""

from typing import Any, NamedTuple

import numpy as np

from mcsparse._backends import CPU
from mcsparse._cpu.graph.orderings import undirected
from mcsparse._cpu.supernodal import scaling
from mcsparse._cpu.supernodal.elimination import Arrays, ScaledMatrix
from mcsparse._cpu.supernodal.structure import Supernodes
from mcsparse._sparse.csr import Csr, Pattern
from mcsparse._sparse.matching import max_product_matching
from mcsparse._sparse.ordered import find_order
from mcsparse._sparse.ordering import amd, dissection

FREE_ORDERINGS = "amd", "dissection"  # which no caller relies on to the letter

# Sizes in the equilibrated matrix.
_WEAK_DIAGONAL = 0.01  # under this, an unsymmetric matrix is matched
_ZERO_DIAGONAL = 1e-10  # under this, a symmetric matrix's pivot waits for a partner
_STRONG_LINK = 0.01  # to that partner
_NEARLY_SYMMETRIC = 1.2  # the most that adding the transpose may grow a pattern
_ASYMMETRY = 4 * np.finfo(float).eps

# Dissection pays on large meshes. A row far longer than the mean shows that a graph is none.
_ROWS_FOR_DISSECTION = 60_000
_UNEVEN_ROW = 10


class Scaling(NamedTuple):
    """Row and column scales that bring the largest entries of `A` to 1."""

    A: Csr
    rows: np.ndarray
    columns: np.ndarray
    diagonal: np.ndarray | None = None  # of a symmetric A, unscaled


class Elimination(NamedTuple):
    """How to eliminate matrices of one pattern and symmetry, and what a complete factor costs."""

    symmetry: str  # "hermitian", "symmetric" or "general"
    ordering_name: str
    supernodes: Supernodes
    matched_rows: np.ndarray | None  # the row that each column takes its pivot from
    postponed: np.ndarray | None  # whether each pivot waits for a partner
    scaling: Scaling | None  # of the matrix that was analysed
    entries: int
    flops: float

    @property
    def is_matched(self) -> bool:
        return self.matched_rows is not None


def find_symmetry(A: Csr) -> str:
    """Whether A is "hermitian" or "symmetric" to rounding, pattern included, or else "general"."""
    arrays = _in_doubles(A)
    return scaling.symmetry(*arrays, np.sqrt(_ASYMMETRY * abs(scaling.diagonal(*arrays))))


def analyze_elimination(
    A: Csr,
    symmetry: str,
    ordering: Any = "auto",
    matching: bool | None = None,
    workers: int | None = None,
    previous: Elimination | None = None,
) -> Elimination:
    """Order a finite matrix on the host. By default it is matched only if its diagonal needs that.

    `previous`, for the same pattern, saves the ordering unless the pivots have changed.
    """
    arrays, rows, postponed, partners = _in_doubles(A), None, None, None
    if not matching:
        scales = _equilibrate(A, arrays, symmetry)
        diagonal = scaling.diagonal(*arrays) if scales.diagonal is None else scales.diagonal
        pivots = scales.rows * abs(diagonal) * scales.columns
        if symmetry != "general":
            postponed = pivots < _ZERO_DIAGONAL if pivots.min(initial=1) < _ZERO_DIAGONAL else None
        elif pivots.min(initial=1) < _WEAK_DIAGONAL:
            scales, postponed = _as_saddle_point(A, arrays, diagonal) or (scales, None)
            matching = matching is None and postponed is None
    if matching:
        rows, row_scale, column_scale = max_product_matching(*arrays, complete=True)
        symmetry, scales = "general", Scaling(A, row_scale, column_scale)
    if previous is not None and _has_pivots(previous, symmetry, rows, postponed):
        return previous._replace(scaling=scales)
    graph = _graph(A.pattern, rows)
    order, name = _order(graph, ordering, workers)
    if postponed is not None:
        order, partners, n_left = scaling.postpone(
            *arrays, scales.rows, scales.columns, postponed, order, _STRONG_LINK
        )
        if matching is None and n_left**2 > A.n:  # they would end in a large dense block
            return analyze_elimination(A, symmetry, ordering, True, workers, previous)
    supernodes = Supernodes.find(graph, order, name in FREE_ORDERINGS, partners)
    n_sides = 2 if symmetry == "general" else 1
    entries = A.n + n_sides * supernodes.entries
    flops = n_sides * supernodes.products * (8 if A.data.dtype.kind == "c" else 2)
    return Elimination(symmetry, name, supernodes, rows, postponed, scales, entries, flops)


def defer(A: Csr, elimination: Elimination, is_late: np.ndarray) -> Supernodes:
    """The supernodes if some columns are eliminated after all the others."""
    order = elimination.supernodes.order
    order = order[np.argsort(is_late[order], kind="stable")]
    return Supernodes.find(_graph(A.pattern, elimination.matched_rows), order, False)


def scaled_matrix(A: Csr, elimination: Elimination) -> ScaledMatrix:
    """`A` as the elimination reads it. Its values need not be the ones that were analysed."""
    arrays, order, scales = _in_doubles(A), elimination.supernodes.order, elimination.scaling
    if scales is None or scales.A is not A:
        guess = scales.columns if scales else None
        scales = _equilibrate(A, arrays, elimination.symmetry, guess)
    if scales.diagonal is not None:
        is_hermitian = elimination.symmetry == "hermitian" or A.data.dtype.kind != "c"
        is_positive = is_hermitian and bool(scales.diagonal.real.min(initial=1) > 0)
        return ScaledMatrix(arrays, None, *scales[1:3], order, order, is_hermitian, is_positive)
    rows = order if elimination.matched_rows is None else elimination.matched_rows.take(order)
    return ScaledMatrix(arrays, scaling.transpose(*arrays), *scales[1:3], rows, order)


def _in_doubles(A: Csr) -> Arrays:
    return A.indptr, A.indices, A.data.astype(np.promote_types(A.data.dtype, float), copy=False)


def _equilibrate(A: Csr, arrays: Arrays, symmetry: str, guess: np.ndarray | None = None) -> Scaling:
    if symmetry == "general":
        return Scaling(A, *scaling.equilibrate(*arrays, guess))
    scale, diagonal = scaling.equilibrate_symmetric(*arrays)
    return Scaling(A, scale, scale, diagonal)


def _as_saddle_point(
    A: Csr, arrays: Arrays, diagonal: np.ndarray
) -> tuple[Scaling, np.ndarray] | None:
    """Scales, and the zero pivots, if the pattern is symmetric and the other pivots are strong.

    A matching would break the pattern's symmetry, and bring several times the fill.
    """
    is_zero = diagonal == 0
    if not 0 < np.count_nonzero(is_zero) <= A.n / 2:
        return None
    if len(undirected(*A.pattern)[1]) > _NEARLY_SYMMETRIC * len(A.indices):
        return None
    scales = _equilibrate(A, arrays, "general", scaling.equilibrate_symmetric(*arrays)[0])
    is_strong = scales.rows * abs(diagonal) * scales.columns >= _WEAK_DIAGONAL
    return (scales, is_zero) if (is_strong | is_zero).all() else None


def _has_pivots(elimination: Elimination, symmetry: str, rows: Any, postponed: Any) -> bool:
    pairs: Any = (elimination.matched_rows, rows), (elimination.postponed, postponed)
    return elimination.symmetry == symmetry and all(np.array_equal(*pair) for pair in pairs)


def _graph(pattern: Pattern, rows: np.ndarray | None) -> Pattern:
    """The pattern of ``B + B.T``, where B is ``A[rows]``."""
    if rows is None:
        return Pattern(*undirected(*pattern))
    starts = pattern.indptr.take(rows)
    lengths = pattern.indptr[1:].take(rows) - starts
    indptr = np.zeros_like(pattern.indptr)
    np.cumsum(lengths, out=indptr[1:])
    sources = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
    return Pattern(*undirected(indptr, pattern.indices.take(sources)))


def _order(graph: Pattern, ordering: Any, workers: int | None) -> tuple[np.ndarray, str]:
    """The permutation and its name."""
    name, n = ordering if isinstance(ordering, str) else "given", len(graph.indptr) - 1
    if name == "auto":
        is_large = n >= _ROWS_FOR_DISSECTION
        is_mesh = is_large and np.diff(graph.indptr).max() < _UNEVEN_ROW * len(graph.indices) / n
        name = "dissection" if is_mesh else "amd"
    if name == "amd":
        return amd(*graph, symmetric=True), name
    if name == "dissection":
        return dissection(*graph, workers, symmetric=True), name
    found = find_order(graph, CPU, "full", ordering)
    return np.arange(n, dtype=np.int32) if found is None else found.columns, name
