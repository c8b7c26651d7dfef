"""Checks and simple facts of CSR patterns."""

from libc.stdint cimport int32_t, int64_t

from mcsparse._cpu.scalars cimport scalar

import numpy as np

ctypedef fused index:
    int32_t
    int64_t


def is_canonical(const index[::1] indptr, const index[::1] indices):
    """Whether `indptr` runs from 0 to the end, and each row's columns rise within the square."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, nnz = indices.shape[0], row, p
    cdef index outside = 0, falls = 0, last = n - 1, descents = 0
    if indptr[0] != 0 or indptr[n] != nnz:
        return False
    with nogil:
        for row in range(n):
            falls |= indptr[row + 1] < indptr[row]
        # One flat pass counts the descents. Only the starts of rows may account for them.
        for p in range(1, nnz):
            descents += indices[p] <= indices[p - 1]
            outside |= (indices[p] < 0) | (indices[p] > last)
        for row in range(1, 0 if falls else n):
            p = indptr[row]
            if indptr[row - 1] < p < nnz:
                descents -= indices[p] <= indices[p - 1]
    return not (falls or outside or descents or (nnz and not 0 <= indices[0] < n))


def are_equal(given, known):
    """Whether two patterns are the same."""
    return hold_the_same(given[0], known[0]) and hold_the_same(given[1], known[1])


def hold_the_same(const index[::1] given, const int32_t[::1] known):
    cdef Py_ssize_t p
    cdef index differences = 0
    if given.shape[0] != known.shape[0]:
        return False
    with nogil:
        for p in range(known.shape[0]):
            differences |= given[p] ^ known[p]
    return differences == 0


def count_levels(const int32_t[::1] indptr, const int32_t[::1] indices):
    """The length of the longest chain of dependent rows in the lower triangle."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, row, p
    cdef int32_t level, deepest = 0
    cdef int32_t[::1] levels = np.empty(n, np.int32)
    with nogil:
        for row in range(n):
            level = 0
            for p in range(indptr[row], indptr[row + 1]):
                if indices[p] < row:
                    level = max(level, levels[indices[p]])
            levels[row] = level + 1
            deepest = max(deepest, level + 1)
    return deepest


def has_nonzero(const int32_t[::1] indptr, const int32_t[::1] indices, const scalar[::1] data,
                bint lower):
    """Whether the strict lower or upper triangle holds anything but zeros."""
    cdef Py_ssize_t row, t, p, step = 1 if lower else -1
    for row in range(indptr.shape[0] - 1):
        for t in range(indptr[row + 1] - indptr[row]):
            p = indptr[row] + t if lower else indptr[row + 1] - 1 - t
            if (indices[p] - row) * step >= 0:
                break
            if data[p] != 0:
                return True
    return False
