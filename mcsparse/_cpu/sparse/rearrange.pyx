"""Patterns made from other patterns, with a record of where each entry's value comes from.

Each function takes and returns canonical CSR arrays whose data are sources: k > 0 stands for the
caller's ``data[k - 1]``, -k for its conjugate and 0 for a zero. As an argument, None is 1, 2, ...
"""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

from mcsparse._cpu.parallel.atomics cimport prefetch
from mcsparse._cpu.scalars cimport conjugate, scalar

import numpy as np

cdef enum:
    AHEAD = 8  # rows
    INSERTION_SORT_LIMIT = 96


def gather(const scalar[::1] data, const int32_t[::1] sources):
    """The values that the sources stand for."""
    result = np.empty(sources.shape[0], np.asarray(data).dtype)
    cdef scalar[::1] values = result
    cdef Py_ssize_t p, source
    with nogil:
        for p in range(sources.shape[0]):
            source = sources[p]
            if source == 0:
                values[p] = 0
            else:
                values[p] = data[source - 1] if source > 0 else conjugate(data[-source - 1])
    return result


def mirror(const int32_t[::1] indptr, const int32_t[::1] indices, bint lower):
    """The Hermitian completion of the lower or upper triangle."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, row, p, column, step = 1 if lower else -1
    counts = np.zeros(n + 1, np.int64)
    cdef int64_t[::1] cursors = counts
    with nogil:
        for row in range(n):
            for p in range(indptr[row], indptr[row + 1]):
                cursors[row + 1] += (row - indices[p]) * step >= 0
                cursors[indices[p] + 1] += (row - indices[p]) * step > 0
    np.cumsum(counts, out=counts)
    if counts[n] + n >= 2**31:
        raise ValueError("both triangles of A together have too many entries for 32-bit indices")
    result = counts.astype(np.int32), np.empty(counts[n], np.int32), np.empty(counts[n], np.int32)
    cdef int32_t[::1] columns = result[1], sources = result[2]
    with nogil:
        for row in range(n):
            for p in range(indptr[row], indptr[row + 1]):
                column = indices[p]
                if (row - column) * step >= 0:
                    columns[cursors[row]], sources[cursors[row]] = column, p + 1
                    cursors[row] += 1
                if (row - column) * step > 0:
                    columns[cursors[column]], sources[cursors[column]] = row, -(p + 1)
                    cursors[column] += 1
    return result


def lower_triangle(const int32_t[::1] indptr, const int32_t[::1] indices,
                   const int32_t[::1] sources):
    """The entries on and below the diagonal."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, row, p, t
    kept_indptr = np.zeros(n + 1, np.int32)
    cdef int32_t[::1] starts = kept_indptr
    with nogil:
        for row in range(n):
            p = indptr[row]
            while p < indptr[row + 1] and indices[p] <= row:
                p += 1
            starts[row + 1] = starts[row] + p - indptr[row]
    result = kept_indptr, np.empty(starts[n], np.int32), np.empty(starts[n], np.int32)
    cdef int32_t[::1] columns = result[1], kept_sources = result[2]
    with nogil:
        for row in range(n):
            for t in range(starts[row + 1] - starts[row]):
                p = indptr[row] + t
                columns[starts[row] + t] = indices[p]
                kept_sources[starts[row] + t] = p + 1 if sources is None else sources[p]
    return result


def permute(const int32_t[::1] indptr, const int32_t[::1] indices, const int32_t[::1] sources,
            const int32_t[::1] row_perm, const int32_t[::1] col_perm):
    """``A[row_perm][:, col_perm]``."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, nnz = indices.shape[0], row, first, length, t, p
    result = np.zeros(n + 1, np.int32), np.empty(nnz, np.int32), np.empty(nnz, np.int32)
    cdef int32_t[::1] starts = result[0], columns = result[1], moved_sources = result[2]
    cdef int32_t[::1] new_column = np.empty(n, np.int32)
    cdef int64_t[::1] keys = np.empty(n, np.int64)  # new column, then old position
    with nogil:
        for row in range(n):
            new_column[col_perm[row]] = row
        for row in range(n):
            prefetch(&indptr[row_perm[min(row + 2 * AHEAD, n - 1)]])
            first = min(indptr[row_perm[min(row + AHEAD, n - 1)]], nnz - 1)
            if nnz:
                prefetch(&indices[first])
                if sources is not None:
                    prefetch(&sources[first])
            first = indptr[row_perm[row]]
            length = indptr[row_perm[row] + 1] - first
            for t in range(length):
                keys[t] = <int64_t>new_column[indices[first + t]] << 32 | (first + t)
            sort(&keys[0], length)
            for t in range(length):
                p = <int32_t>keys[t]
                columns[starts[row] + t] = keys[t] >> 32
                moved_sources[starts[row] + t] = p + 1 if sources is None else sources[p]
            starts[row + 1] = starts[row] + length
    return result


def locate(const int32_t[::1] indptr, const int32_t[::1] indices, const int32_t[::1] sources,
           const int32_t[::1] wide_indptr, const int32_t[::1] wide_indices, int side):
    """The sources of a wider pattern's entries, and the first (row, column) that it lacks, or None.

    Where `side` is 1 or -1, only the lower or the upper triangle counts.
    """
    result = np.zeros(wide_indices.shape[0], np.int32)
    cdef int32_t[::1] wide_sources = result
    cdef Py_ssize_t row, p, q, stop
    for row in range(indptr.shape[0] - 1):
        q, stop = wide_indptr[row], wide_indptr[row + 1]
        for p in range(indptr[row], indptr[row + 1]):
            if (row - indices[p]) * side >= 0:
                while q < stop and wide_indices[q] < indices[p]:
                    q += 1
                if q == stop or wide_indices[q] != indices[p]:
                    return result, (row, indices[p])
                wide_sources[q] = p + 1 if sources is None else sources[p]
    return result, None


cdef void sort(int64_t* keys, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t t, slot
    cdef int64_t key
    if length > INSERTION_SORT_LIMIT:
        qsort(keys, length, sizeof(int64_t), compare)
        return
    for t in range(1, length):
        key, slot = keys[t], t
        while slot and keys[slot - 1] > key:
            keys[slot] = keys[slot - 1]
            slot -= 1
        keys[slot] = key


cdef int compare(const void* left, const void* right) noexcept nogil:
    return 1 if (<const int64_t*>left)[0] > (<const int64_t*>right)[0] else -1
