"""Symmetric reorderings of a pattern. Each gives the permutation p for ``A[p][:, p]``."""

import numpy as np
from scipy.sparse import csr_array

from mcsparse._cpu.graph.color import first_fit
from mcsparse._cpu.graph.orderings import approximate_minimum_degree


def amd(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Approximate minimum degree, which keeps fill low. Dense rows come last."""
    return approximate_minimum_degree(indptr, indices)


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


def constraints_late(
    indptr: np.ndarray, indices: np.ndarray, is_constraint: np.ndarray
) -> np.ndarray:
    """RCM, with each constraint put off until just after its unknowns, which fill its pivot."""
    order = rcm(indptr, indices)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    rows = np.repeat(np.arange(len(order)), np.diff(indptr))
    binds = is_constraint[rows] & ~is_constraint[indices]
    np.maximum.at(place, rows[binds], place[indices[binds]])
    return np.lexsort((is_constraint, place)).astype(np.int32)


def multicolor(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Rows by colour, then by number. Rows of one colour do not depend on each other."""
    graph = _undirected(indptr, indices)
    colors = first_fit(*(np.asarray(array, np.int32) for array in (graph.indptr, graph.indices)))
    narrow = colors.astype(np.min_scalar_type(colors.max(initial=0)))  # for NumPy's radix sort
    return np.argsort(narrow, kind="stable").astype(np.int32)


def _undirected(indptr: np.ndarray, indices: np.ndarray) -> csr_array:
    n = len(indptr) - 1
    pattern = csr_array((np.ones(len(indices), bool), indices, indptr), shape=(n, n))
    return pattern + pattern.T
