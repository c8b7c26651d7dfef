"""Passes over a matrix's values before it is factored: its symmetry, scales and weak pivots.

`data` holds doubles, `parts` of them to a value.
"""

from libc.float cimport DBL_MIN
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t

from mcsparse._cpu.sparse.search cimport search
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


cdef inline Py_ssize_t find(const Matrix* A, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t start = A.indptr[row]
    cdef Py_ssize_t found = search(A.indices + start, A.indptr[row + 1] - start, column)
    return found if found < 0 else start + found


def diagonal(indptr, indices, data):
    cdef Matrix A = view(indptr, indices, data)
    cdef Py_ssize_t column, part, p
    result = np.zeros(A.n, data.dtype)
    cdef double* values = <double*>address(result)
    with nogil:
        for column in range(A.n):
            p = find(&A, column, column)
            for part in range(A.parts if p >= 0 else 0):
                values[column * A.parts + part] = A.data[p * A.parts + part]
    return result


def symmetry(indptr, indices, data, roots):
    """Name the symmetry of A, where entry (i, j) may err by ``roots[i] * roots[j]``."""
    cdef Matrix A = view(indptr, indices, data)
    cdef const double* root = <double*>address(roots)
    cdef Py_ssize_t row, column, p, q
    cdef bint is_hermitian = True, is_symmetric = A.parts == 2, matches = True
    cdef double error = 0
    cursors = indptr.copy()
    cdef int32_t* cursor = integers(cursors)
    with nogil:
        for row in range(A.n):
            for p in range(cursor[row], A.indptr[row + 1]):
                column = A.indices[p]
                q = cursor[column]
                cursor[column] = q + 1
                if root != NULL:
                    error = root[row] * root[column]
                matches = (column >= row and q < A.indptr[column + 1] and A.indices[q] == row
                           and fabs(A.data[p * A.parts] - A.data[q * A.parts]) <= error)
                if matches and A.parts == 2:
                    is_hermitian &= fabs(A.data[2 * p + 1] + A.data[2 * q + 1]) <= error
                    is_symmetric &= fabs(A.data[2 * p + 1] - A.data[2 * q + 1]) <= error
                    matches = is_hermitian or is_symmetric
                if not matches:
                    break
            if not matches:
                break
    return "general" if not matches else "hermitian" if is_hermitian else "symmetric"


def equilibrate(indptr, indices, data, first_guess=None):
    """Scales for the rows, and then for the columns, that make the largest entry of each 1.

    The rows' scales allow for a first guess at those of the columns.
    """
    cdef Matrix A = view(indptr, indices, data)
    cdef const double* guess = <double*>address(first_guess)
    cdef Py_ssize_t row, p
    cdef double largest
    row_scale, column_scale = np.empty(A.n), np.zeros(A.n)
    cdef double* rows = <double*>address(row_scale)
    cdef double* columns = <double*>address(column_scale)
    with nogil:
        for row in range(A.n):
            largest = 0
            for p in range(A.indptr[row], A.indptr[row + 1]):
                largest = max(largest, size(&A, p) * (1 if guess == NULL else guess[A.indices[p]]))
            largest = rows[row] = inverse(largest)
            for p in range(A.indptr[row], A.indptr[row + 1]):
                columns[A.indices[p]] = max(columns[A.indices[p]], largest * size(&A, p))
        for row in range(A.n):
            columns[row] = inverse(columns[row])
    return row_scale, column_scale


def equilibrate_symmetric(indptr, indices, data):
    """One scale for rows and columns, after Bunch (1971), and the diagonal of A.

    Each row gets the largest scale that keeps its entries in the rows before it at most 1, which
    for a definite matrix gives a unit diagonal. Rows whose diagonal entry is zero go last.
    """
    cdef Matrix A = view(indptr, indices, data)
    cdef Py_ssize_t row, p, stop, turn, n_left = A.n
    cdef double largest
    scales, diagonal = np.zeros(A.n), np.zeros(A.n, data.dtype)
    cdef double* scale = <double*>address(scales)
    cdef double* pivots = <double*>address(diagonal)
    with nogil:
        for row in range(A.n):
            p, stop, largest = A.indptr[row], A.indptr[row + 1], 0
            while p < stop and A.indices[p] < row:
                largest = max(largest, scale[A.indices[p]] * size(&A, p))
                p += 1
            if p < stop and A.indices[p] == row and size(&A, p) > 0:
                pivots[row * A.parts] = A.data[p * A.parts]
                pivots[(row + 1) * A.parts - 1] = A.data[(p + 1) * A.parts - 1]
                scale[row] = 1 / sqrt(size(&A, p))
                if largest * scale[row] > 1:
                    scale[row] = 1 / largest
                n_left -= 1
        for turn in range(2 if n_left else 0):
            for row in range(A.n):
                if scale[row] == 0:
                    largest = 0
                    for p in range(A.indptr[row], A.indptr[row + 1]):
                        largest = max(largest, scale[A.indices[p]] * size(&A, p))
                    if largest > 0 or turn:
                        scale[row] = inverse(largest)
    return scales, diagonal


def postpone(indptr, indices, data, row_scale, column_scale, is_weak_pivot, order, double strong):
    """`order` with each weak pivot put off until a partner of its own has filled it.

    A partner is a neighbour by two scaled entries of at least `strong`. Returns the new order,
    each row's partner or -1, and how many rows found none, which come last.
    """
    cdef Matrix A = view(indptr, indices, data)
    cdef const double* scale[2]
    scale[0], scale[1] = <double*>address(row_scale), <double*>address(column_scale)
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


cdef Py_ssize_t neighbour(const Matrix* A, const double** scale, const char* state, Py_ssize_t row,
                          char wanted, double at_least) noexcept nogil:
    """The strongest neighbour in the wanted state, or -1."""
    cdef Py_ssize_t p, q, column, best = -1
    cdef double link
    for p in range(A.indptr[row], A.indptr[row + 1]):
        column = A.indices[p]
        if state[column] != wanted or column == row:
            continue
        link = scale[0][row] * size(A, p) * scale[1][column]
        if link >= at_least and scale[0] != scale[1]:
            q = find(A, column, row)
            link = min(link, scale[0][column] * size(A, q) * scale[1][row]) if q >= 0 else 0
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
