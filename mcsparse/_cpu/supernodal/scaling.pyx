"""Scales that bring a matrix's largest entries to 1, and the places of its zero pivots.

`data` holds doubles, `parts` of them to a value.
"""

from libc.float cimport DBL_MIN
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t

from mcsparse._cpu.supernodal.layout cimport address, integers

import numpy as np


cdef struct Matrix:
    Py_ssize_t n, parts
    const int32_t* indptr
    const int32_t* indices
    const double* data


cdef Matrix view(indptr, indices, data) except *:
    return Matrix(len(indptr) - 1, data.itemsize // sizeof(double), integers(indptr),
                  integers(indices), <double*>address(data))


cdef inline double size(const Matrix* A, Py_ssize_t p) noexcept nogil:
    return fabs(A.data[p]) if A.parts == 1 else max(fabs(A.data[2 * p]), fabs(A.data[2 * p + 1]))


cdef inline double inverse(double largest) noexcept nogil:
    return 1 / max(largest, DBL_MIN) if largest > 0 else 1


def diagonal(indptr, indices, data):
    cdef Matrix A = view(indptr, indices, data)
    cdef Py_ssize_t row, part, low, count
    result = np.zeros(A.n, data.dtype)
    cdef double* values = <double*>address(result)
    with nogil:
        for row in range(A.n):
            low, count = A.indptr[row], A.indptr[row + 1] - A.indptr[row]
            while count > 1:
                low += count // 2 * (A.indices[low + count // 2] <= row)
                count -= count // 2
            if count and A.indices[low] == row:
                for part in range(A.parts):
                    values[row * A.parts + part] = A.data[low * A.parts + part]
    return result


def equilibrate(indptr, indices, data):
    """Scales for the rows, and then for the columns, that make the largest entry of each 1."""
    cdef Matrix A = view(indptr, indices, data)
    cdef Py_ssize_t row, p
    cdef double largest
    row_scale, column_scale = np.empty(A.n), np.zeros(A.n)
    cdef double* rows = <double*>address(row_scale)
    cdef double* columns = <double*>address(column_scale)
    with nogil:
        for row in range(A.n):
            largest = 0
            for p in range(A.indptr[row], A.indptr[row + 1]):
                largest = max(largest, size(&A, p))
            rows[row] = inverse(largest)
            for p in range(A.indptr[row], A.indptr[row + 1]):
                columns[A.indices[p]] = max(columns[A.indices[p]], rows[row] * size(&A, p))
        for row in range(A.n):
            columns[row] = inverse(columns[row])
    return row_scale, column_scale


def equilibrate_symmetric(indptr, indices, data, diagonal_sizes):
    """One scale for rows and columns, after Bunch (1971). A definite matrix gets a unit diagonal.

    Each row gets the largest scale that keeps its entries in the rows before it at most 1. Rows
    with no diagonal entry go last.
    """
    cdef Matrix A = view(indptr, indices, data)
    cdef const double* pivots = <double*>address(diagonal_sizes)
    cdef Py_ssize_t row, p, turn
    cdef double largest
    result = np.zeros(A.n)
    cdef double* scale = <double*>address(result)
    with nogil:
        for turn in range(3):
            for row in range(A.n):
                if scale[row] or (turn == 0 and pivots[row] == 0):
                    continue
                largest = sqrt(pivots[row])
                for p in range(A.indptr[row], A.indptr[row + 1]):
                    largest = max(largest, scale[A.indices[p]] * size(&A, p))
                if largest > 0 or turn == 2:
                    scale[row] = inverse(largest)
    return result


def postpone(indptr, indices, data, scales, is_weak_pivot, order, double strong):
    """`order` with each weak pivot put off until a partner of its own has filled it.

    A partner is a neighbour by a scaled entry of at least `strong`. Returns the new order, each
    row's partner or -1, and how many rows found none, which come last.
    """
    cdef Matrix A = view(indptr, indices, data)
    cdef const double* scale = <double*>address(scales)
    cdef const char* is_weak = <char*>address(is_weak_pivot)
    cdef const int32_t* given = integers(order)
    cdef Py_ssize_t k, row, other, count = 0, left_over
    new_order, partners = np.empty(A.n, np.int32), np.full(A.n, -1, np.int32)
    states = np.zeros(A.n, np.int8)
    cdef char* state = <char*>address(states)
    cdef int32_t* result = integers(new_order)
    cdef int32_t* partner = integers(partners)
    with nogil:
        for k in range(A.n):
            row = given[k]
            if is_weak[row]:
                other = neighbour(&A, scale, state, row, FREE, strong)
                if other < 0:
                    state[row] = WAITING
                    continue
                partner[row], state[other] = other, TAKEN
            while row >= 0:
                result[count] = row
                count += 1
                other = neighbour(&A, scale, state, row, WAITING, strong) if count <= k else -1
                state[row] = FREE if other < 0 else TAKEN
                if other >= 0:
                    partner[other], state[other] = row, FREE
                row = other
        left_over = A.n - count
        for k in range(A.n):
            if state[given[k]] == WAITING:
                result[count] = given[k]
                count += 1
    return new_order, partners, left_over


cdef enum:
    UNSEEN, WAITING, FREE, TAKEN


cdef Py_ssize_t neighbour(const Matrix* A, const double* scale, const char* state, Py_ssize_t row,
                          char wanted, double at_least) noexcept nogil:
    """The strongest neighbour in the wanted state, or -1."""
    cdef Py_ssize_t p, column, best = -1
    cdef double link
    for p in range(A.indptr[row], A.indptr[row + 1]):
        column = A.indices[p]
        if state[column] == wanted and column != row:
            link = scale[row] * size(A, p) * scale[column]
            if link >= at_least:
                best, at_least = column, link
    return best


def transpose(indptr, indices, data):
    cdef Matrix A = view(indptr, indices, data)
    cdef Py_ssize_t row, p, at
    result = np.zeros(A.n + 2, np.int32), np.empty_like(indices), np.empty_like(data)
    cdef int32_t* starts = integers(result[0])
    cdef int32_t* rows = integers(result[1])
    cdef double* values = <double*>address(result[2])
    with nogil:
        for p in range(A.indptr[A.n]):
            starts[A.indices[p] + 2] += 1
        for row in range(A.n):
            starts[row + 2] += starts[row + 1]
        for row in range(A.n):
            for p in range(A.indptr[row], A.indptr[row + 1]):
                at = starts[A.indices[p] + 1]
                starts[A.indices[p] + 1], rows[at] = at + 1, row
                if A.parts == 1:
                    values[at] = A.data[p]
                else:
                    values[2 * at], values[2 * at + 1] = A.data[2 * p], A.data[2 * p + 1]
    return result[0][:A.n + 1], result[1], result[2]
