"""Greedy graph colouring."""

from libc.stdint cimport int32_t

import numpy as np


def first_fit(const int32_t[::1] indptr, const int32_t[::1] indices):
    """The lowest colour for each vertex in turn that no earlier neighbour has."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, vertex, entry, color
    result = np.empty(n, np.int32)
    cdef int32_t[::1] colors = result
    cdef int32_t[::1] barred_for = np.full(n, -1, np.int32)
    with nogil:
        for vertex in range(n):
            for entry in range(indptr[vertex], indptr[vertex + 1]):
                if indices[entry] < vertex:
                    barred_for[colors[indices[entry]]] = vertex
            color = 0
            while barred_for[color] == vertex:
                color += 1
            colors[vertex] = color
    return result
