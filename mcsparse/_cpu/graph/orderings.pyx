"""Fill-reducing orderings."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

import numpy as np

include "quotient.pxi"
include "minimum_degree.pxi"


cdef Graph as_pattern(const int32_t[::1] indptr, const int32_t[::1] indices) noexcept:
    cdef Graph pattern
    pattern.n, pattern.start, pattern.weight = indptr.shape[0] - 1, <int32_t*>&indptr[0], NULL
    pattern.neighbours = <int32_t*>&indices[0] if indices.shape[0] else NULL
    return pattern


def approximate_minimum_degree(const int32_t[::1] indptr, const int32_t[::1] indices):
    """The permutation for the pattern plus its transpose."""
    cdef Graph graph, pattern = as_pattern(indptr, indices)
    result = np.empty(pattern.n, np.int32)
    if pattern.n == 0:
        return result
    cdef int32_t[::1] order = result
    cdef int32_t* vertex_of = <int32_t*>allocate(2 * <Py_ssize_t>pattern.n)
    cdef int32_t* vertex_order = vertex_of + pattern.n
    graph.start = NULL
    try:
        with nogil:
            quotient(&pattern, &graph, vertex_of)
            minimum_degree(&graph, graph.n, vertex_order)
            expand(&graph, vertex_order, vertex_of, pattern.n, &order[0])
    finally:
        free(graph.start)
        free(vertex_of)
    return result
