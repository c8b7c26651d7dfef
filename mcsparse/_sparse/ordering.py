"""Symmetric reorderings of a pattern. Each gives the permutation p for ``A[p][:, p]``."""

import numpy as np
from scipy.sparse import csr_array

from mcsparse._cpu.graph.orderings import Ordering, Part
from mcsparse._cpu.parallel.mapping import thread_map

_ENTRIES_FOR_THREADS = 50_000


def amd(indptr: np.ndarray, indices: np.ndarray, *, symmetric: bool = False) -> np.ndarray:
    """Approximate minimum degree, which keeps fill low. Dense rows come last.

    `symmetric` promises a symmetric pattern without duplicates.
    """
    ordering = Ordering(indptr, indices, symmetric)
    ordering.by_minimum_degree()
    return ordering.permutation()


def dissection(
    indptr: np.ndarray, indices: np.ndarray, workers: int | None = None, *, symmetric: bool = False
) -> np.ndarray:
    """Nested dissection: independent parts, then their separators. Otherwise as `amd`."""
    ordering = Ordering(indptr, indices, symmetric)
    workers = workers if len(indices) > _ENTRIES_FOR_THREADS else 1
    parts = [ordering.whole()]
    while parts:
        parts.sort(key=lambda part: -part.size)
        parts = [half for halves in thread_map(Part.split, parts, workers) for half in halves]
    return ordering.permutation()


def rcm(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Reverse Cuthill-McKee, which keeps neighbours close together. Dense rows come last."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import

    graph = _undirected(indptr, indices)
    # A dense row would hide the band, and SciPy sorts its neighbours in quadratic time.
    dense = np.diff(graph.indptr) > 10 * np.sqrt(graph.shape[0])
    order = np.flatnonzero(~dense)
    if dense.any():
        graph = graph[order][:, order]
    if order.size:
        order = order[reverse_cuthill_mckee(graph, symmetric_mode=True)]
    return np.concatenate([order, np.flatnonzero(dense)], dtype=np.int32)


def _undirected(indptr: np.ndarray, indices: np.ndarray) -> csr_array:
    n = len(indptr) - 1
    pattern = csr_array((np.ones(len(indices), bool), indices, indptr), shape=(n, n))
    return pattern + pattern.T
