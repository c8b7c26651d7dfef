"""A small sparse matrix as LAPACK wants it."""

from libc.math cimport frexp, ldexp

from mcsparse._cpu.parallel.team cimport number
from mcsparse._cpu.scalars cimport abs1, complex128, conjugate, real_part, scaled
from mcsparse._cpu.vectors.rows cimport Rows, as_rows, start_of

import numpy as np


def equilibrated(A):
    """A dense copy by columns, with each row times a power of two; those powers; and whether A is
    Hermitian to rounding, with a diagonal of one sign.
    """
    cdef Rows rows = as_rows(A)
    cdef Py_ssize_t n = A.n
    transpose, scale = np.zeros((n, n), A.data.dtype), np.empty(n)
    cdef double* factors = <double*>start_of(scale)
    if transpose.itemsize == sizeof(double):
        return transpose.T, scale, fill(&rows, n, <double*>start_of(transpose), factors)
    return transpose.T, scale, fill(&rows, n, <complex128*>start_of(transpose), factors)


cdef bint fill(const Rows* A, Py_ssize_t n, number* dense, double* scale) noexcept:
    cdef const number* data = <number*>A.data
    cdef Py_ssize_t row, entry
    cdef number mirror
    cdef double largest
    cdef int exponent
    cdef bint may_be_definite = True
    for row in range(n):
        for entry in range(A.indptr[row], A.indptr[row + 1]):
            dense[A.indices[entry] * n + row] = data[entry]
    for row in range(n):
        largest = 1e-300
        may_be_definite &= real_part(dense[row * n + row]) * real_part(dense[0]) > 0
        for entry in range(A.indptr[row], A.indptr[row + 1]):
            largest = max(largest, abs1(data[entry]))
            mirror = conjugate(dense[row * n + A.indices[entry]])
            may_be_definite &= abs1(data[entry] - mirror) <= 1e-10 * abs1(dense[row * n + row])
        frexp(largest, &exponent)
        scale[row] = ldexp(1, -exponent)
    for row in range(n):
        for entry in range(A.indptr[row], A.indptr[row + 1]):
            dense[A.indices[entry] * n + row] = scaled(data[entry], scale[row])
    return may_be_definite
