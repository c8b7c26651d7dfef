"""The connected components of a matrix's non-zeros, by union-find (Tarjan 1975)."""

from libc.stdint cimport int32_t, uint8_t

from mcsparse._cpu.parallel.team cimport number
from mcsparse._cpu.scalars cimport abs1, complex128
from mcsparse._cpu.vectors.rows cimport Rows, as_rows, start_of

import numpy as np

cdef enum:
    GROUND = -1  # the root of every row that is joined to one whose sum is not zero


def may_float(A, bint hermitian, double tolerance):
    """False if every component has a row and a column that do not sum to zero.

    A row looks no further than its first grounded neighbour, so this seldom reads all of A.
    """
    if A.data.dtype.kind == "c":
        return any_floats(A, <complex128*>start_of(A.data), hermitian, tolerance)
    return any_floats(A, <double*>start_of(A.data), hermitian, tolerance)


def label_components(A):
    """For each row, the first row of its component."""
    cdef Rows rows = as_rows(A)
    labels = np.arange(A.n, dtype=np.int32)
    if A.data.dtype.kind == "c":
        join_all[complex128](&rows, <complex128*>rows.data, labels)
    else:
        join_all[double](&rows, <double*>rows.data, labels)
    return labels


def diagonal_rows(A):
    """Which rows have no non-zero off the diagonal."""
    cdef Rows rows = as_rows(A)
    cdef const double* parts = <double*>rows.data
    cdef Py_ssize_t row, entry, width = A.data.itemsize // 8
    result = np.ones(A.n, bool)
    cdef uint8_t[::1] is_diagonal = result.view(np.uint8)
    for row in range(is_diagonal.shape[0]):
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            if rows.indices[entry] != row and (
                parts[width * entry] != 0 or parts[width * entry + width - 1] != 0
            ):
                is_diagonal[row] = False
                break
    return result


cdef inline int32_t root_of(int32_t row, int32_t* parents) noexcept nogil:
    while row != GROUND and parents[row] != row:
        if parents[row] != GROUND:
            parents[row] = parents[parents[row]]
        row = parents[row]
    return row


cdef inline int32_t join(int32_t root, int32_t row, int32_t* parents) noexcept nogil:
    cdef int32_t other = root_of(row, parents)
    if other != root:
        parents[max(root, other)] = min(root, other)
    return min(root, other)


cdef void join_all(const Rows* A, const number* data, int32_t[::1] parents) noexcept:
    cdef int32_t row, root
    cdef Py_ssize_t entry
    with nogil:
        for row in range(parents.shape[0]):
            root = root_of(row, &parents[0])
            for entry in range(A.indptr[row], A.indptr[row + 1]):
                if parents[A.indices[entry]] != root and data[entry] != 0:
                    root = join(root, A.indices[entry], &parents[0])
        for row in range(parents.shape[0]):
            parents[row] = parents[parents[row]]


cdef bint any_floats(A, const number* data, bint hermitian, double tolerance) except -1:
    cdef Rows rows = as_rows(A)
    cdef Py_ssize_t n = A.n, entry
    cdef int32_t[::1] parents = np.empty(n, np.int32)
    if lacks_ground(&rows, data, parents, <number*>NULL, NULL, tolerance):
        return True
    if hermitian:
        return False
    totals = np.zeros(n, A.data.dtype), np.zeros(n)
    cdef number* sums = <number*>start_of(totals[0])
    cdef double* sizes = <double*>start_of(totals[1])
    with nogil:
        for entry in range(rows.indptr[n]):
            sums[rows.indices[entry]] += data[entry]
            sizes[rows.indices[entry]] += abs1(data[entry])
    return lacks_ground(&rows, data, parents, sums, sizes, tolerance)


cdef bint lacks_ground(const Rows* A, const number* data, int32_t[::1] parents, const number* sums,
                       const double* sizes, double tolerance) noexcept:
    """Judge by the given `sums` and `sizes` of the columns, or else by those of the rows."""
    cdef int32_t row, root
    cdef Py_ssize_t entry, n_roots = 0
    cdef number total
    cdef double size
    with nogil:
        for row in range(parents.shape[0]):
            parents[row] = row
        for row in range(parents.shape[0]):
            root, total, size = root_of(row, &parents[0]), 0, 0
            for entry in range(A.indptr[row], A.indptr[row + 1]):
                if root == GROUND:
                    break
                if parents[A.indices[entry]] != root and data[entry] != 0:
                    root = join(root, A.indices[entry], &parents[0])
                total, size = total + data[entry], size + abs1(data[entry])
            if sums != NULL:
                total, size = sums[row], sizes[row]
            if root != GROUND and abs1(total) > tolerance * size:
                parents[root] = GROUND
        for row in range(parents.shape[0]):
            n_roots += parents[row] == row
    return n_roots > 0
