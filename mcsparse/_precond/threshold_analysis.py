"""What threshold factorizations do before they eliminate: scale, match, order and count."""

from typing import Any, NamedTuple

import numpy as np

from mcsparse._cpu.graph.orderings import undirected
from mcsparse._cpu.supernodal import scaling
from mcsparse._cpu.supernodal.elimination import ScaledMatrix
from mcsparse._cpu.supernodal.structure import Supernodes
from mcsparse._sparse.csr import Csr, Pattern
from mcsparse._sparse.matching import max_product_matching
from mcsparse._sparse.ordered import find_order
from mcsparse._sparse.ordering import amd, dissection

# Sizes in the equilibrated matrix.
_WEAK_DIAGONAL = 0.01  # under this, an unsymmetric matrix is matched
_ZERO_DIAGONAL = 1e-10  # under this, a symmetric matrix's pivot waits for a partner
_STRONG_LINK = 0.01  # to that partner


class Elimination(NamedTuple):
    """How to eliminate matrices of one pattern and symmetry, and the cost of doing so completely."""

    symmetry: str  # "hermitian", "symmetric" or "general"
    supernodes: Supernodes
    matched_rows: np.ndarray | None  # the row that each column takes its pivot from
    matched_scales: tuple[np.ndarray, np.ndarray] | None
    entries: int
    flops: float

    @property
    def is_matched(self) -> bool:
        return self.matched_rows is not None


def analyze_elimination(
    A: Csr,
    symmetry: str,
    ordering: Any = "amd",
    matching: bool | None = None,
    workers: int | None = None,
) -> Elimination:
    """Order a finite matrix on the host. By default it is matched only if its diagonal needs that."""
    arrays, partners = _in_doubles(A), None
    sizes = abs(scaling.diagonal(*arrays))
    if symmetry == "general" and matching is None:
        row_scale, column_scale = scaling.equilibrate(*arrays)
        matching = bool((row_scale * sizes * column_scale < _WEAK_DIAGONAL).any())
    rows = scales = None
    pattern = A.pattern
    if matching:
        rows, row_scale, column_scale = max_product_matching(*arrays, complete=True)
        symmetry, scales = "general", (row_scale, column_scale)
        pattern = _permute_rows(pattern, rows)
    graph = undirected(*pattern)
    order, may_reorder = _order(graph, A, ordering, workers)
    if symmetry != "general":
        scale = scaling.equilibrate_symmetric(*arrays, sizes)
        is_weak = scale * sizes * scale < _ZERO_DIAGONAL
        if is_weak.any():
            order, partners, left_over = scaling.postpone(
                *arrays, scale, is_weak, order, _STRONG_LINK
            )
            if matching is None and left_over**2 > A.n:
                return analyze_elimination(A, symmetry, ordering, True, workers)
    supernodes = Supernodes.find(graph, order, may_reorder, partners)
    entries, products = supernodes.cost()
    n_sides = 2 if symmetry == "general" else 1
    flops = n_sides * products * (8 if A.data.dtype.kind == "c" else 2)
    return Elimination(symmetry, supernodes, rows, scales, A.n + n_sides * entries, flops)


def scaled_matrix(A: Csr, elimination: Elimination) -> tuple[ScaledMatrix, np.ndarray]:
    """`A` as the elimination reads it, and its diagonal."""
    by_rows, order = _in_doubles(A), elimination.supernodes.order
    diagonal = scaling.diagonal(*by_rows)
    if elimination.symmetry != "general":
        scale = scaling.equilibrate_symmetric(*by_rows, abs(diagonal))
        is_hermitian = elimination.symmetry == "hermitian" or diagonal.dtype.kind != "c"
        return ScaledMatrix(by_rows, None, is_hermitian, scale, scale, order, order), diagonal
    scales = elimination.matched_scales or scaling.equilibrate(*by_rows)
    rows = order if elimination.matched_rows is None else elimination.matched_rows[order]
    return ScaledMatrix(by_rows, scaling.transpose(*by_rows), False, *scales, rows, order), diagonal


def _in_doubles(A: Csr) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        A.indptr,
        A.indices,
        A.data.astype(np.promote_types(A.data.dtype, np.float64), copy=False),
    )


def _permute_rows(pattern: Pattern, rows: np.ndarray) -> Pattern:
    lengths = np.diff(pattern.indptr)[rows]
    indptr = np.zeros_like(pattern.indptr)
    np.cumsum(lengths, out=indptr[1:])
    sources = np.repeat(pattern.indptr[rows] - indptr[:-1], lengths)
    sources += np.arange(len(sources), dtype=np.int32)
    return Pattern(indptr, pattern.indices.take(sources))


def _order(
    graph: tuple[np.ndarray, np.ndarray], A: Csr, ordering: Any, workers: int | None
) -> tuple[np.ndarray, bool]:
    """The order, and whether one of equal fill may take its place."""
    name = ordering if isinstance(ordering, str) else None
    if name == "amd":
        return amd(*graph, symmetric=True), True
    if name == "dissection":
        return dissection(*graph, workers, symmetric=True), True
    found = find_order(Pattern(*graph), A.backend, "full", ordering)
    return np.arange(A.n, dtype=np.int32) if found is None else found.columns, False
