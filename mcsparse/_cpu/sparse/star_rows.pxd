"""Stencils such as the 5- and 7-point ones, whose only updates go to the pivot.

Each pivot waits for the one before, and that wait sets the pace. So what it needs stays in a
register, and for IC does not pass through a square root.
"""

from libc.stdint cimport uint8_t

from mcsparse._cpu.scalars cimport abs2, conjugate, real_part, scalar, scaled
from mcsparse._cpu.sparse.factor_job cimport Job, cholesky_scale
from mcsparse._cpu.sparse.lu_pivot cimport Places, divide, store_lower, store_upper
from mcsparse._cpu.sparse.stencil_rows cimport UpdateList


cdef inline Py_ssize_t star_rows(Job* job, const UpdateList* listed, Py_ssize_t row,
                                 Py_ssize_t stop, scalar* scale, int n_lower) noexcept nogil:
    """Factor from `row` on while the neighbours have its stencil, and return the next row."""
    cdef Py_ssize_t t
    for t in range(n_lower - 1):
        stop = first_other(job.stencils + listed.offsets[t], row, stop, listed.stencil)
    if job.upper == NULL:
        cholesky_star_rows(job, listed, row, stop, scale, n_lower)
    else:
        lu_star_rows(job, listed, row, stop, <scalar*>job.upper, n_lower)
    return stop


cdef inline Py_ssize_t first_other(const uint8_t* stencils, Py_ssize_t row, Py_ssize_t stop,
                                   uint8_t stencil) noexcept nogil:
    while row < stop and stencils[row] == stencil:
        row += 1
    return row


cdef inline void lu_star_rows(Job* job, const UpdateList* listed, Py_ssize_t first,
                              Py_ssize_t stop, scalar* uppers, int n_lower) noexcept nogil:
    cdef const scalar* data = <const scalar*>job.data + job.indptr[first]
    cdef Places places = Places(NULL, 0, n_lower, 2 * n_lower + 1)
    cdef scalar pivot, upper_sum, inverse = 0
    cdef scalar nearest = uppers[job.upper_starts[first - 1] + n_lower - 1]
    cdef Py_ssize_t row, t
    for row in range(first, stop):
        pivot = scaled(data[n_lower], job.diagonal_factor)
        for t in range(n_lower - 1):
            pivot = pivot - data[t] * uppers[job.upper_starts[row + listed.offsets[t]] + t]
        pivot = pivot - data[n_lower - 1] * nearest
        nearest = data[n_lower + 1]
        upper_sum = store_upper(job, row, pivot, data, places, &inverse)
        nearest = divide(nearest, pivot, inverse)
        store_lower(job, row, pivot, data, places, inverse, upper_sum)
        data += places.length


cdef inline void cholesky_star_rows(Job* job, const UpdateList* listed, Py_ssize_t first,
                                    Py_ssize_t stop, scalar* scale, int n_lower) noexcept nogil:
    cdef const scalar* data = <const scalar*>job.data + job.indptr[first]
    cdef scalar* lower = <scalar*>job.lower + job.lower_starts[first]
    cdef double pivot, factor, inverse = real_part(scale[first - 1])
    cdef scalar entry
    cdef Py_ssize_t row, t
    inverse *= inverse
    for row in range(first, stop):
        pivot = real_part(data[n_lower]) * job.diagonal_factor
        for t in range(n_lower):
            lower[t] = entry = scaled(data[t], real_part(scale[row + listed.offsets[t]]))
            if t < n_lower - 1:
                pivot -= abs2(entry)
        pivot -= real_part(scaled(data[n_lower - 1], inverse) * conjugate(data[n_lower - 1]))
        inverse = 1 / pivot
        factor = cholesky_scale(job, row, pivot, data[n_lower])
        for t in range(n_lower):
            lower[t] = scaled(lower[t], factor)
        data, lower = data + listed.length, lower + n_lower
