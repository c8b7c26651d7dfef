"""Stencils such as the 5- and 7-point ones, whose only updates go to the pivot.

Each pivot waits for the one before, and that wait sets the pace. So what it needs stays in a
register, and for IC does not pass through a square root.
"""

from libc.stdint cimport uint8_t

from mcsparse._cpu.scalars cimport conjugate, is_finite, real_part, scalar
from mcsparse._cpu.sparse.factor_job cimport (
    Job, cholesky_scale, divide, early_inverse, fail, late_inverse, scaled
)
from mcsparse._cpu.sparse.stencil_rows cimport Program


cdef inline Py_ssize_t star_rows(Job* job, const Program* program, Py_ssize_t row, Py_ssize_t stop,
                                 scalar* scale, int arms) noexcept nogil:
    """Factor from `row` on while the neighbours have its stencil, and return the next row."""
    cdef Py_ssize_t t
    for t in range(arms - 1):
        stop = first_other(job.stencils + program.offsets[t], row, stop, program.stencil)
    if job.upper == NULL:
        cholesky_star_rows(job, program, row, stop, scale, arms)
    else:
        lu_star_rows(job, program, row, stop, scale, arms)
    return stop


cdef inline Py_ssize_t first_other(const uint8_t* stencils, Py_ssize_t row, Py_ssize_t stop,
                                   uint8_t stencil) noexcept nogil:
    while row < stop and stencils[row] == stencil:
        row += 1
    return row


cdef inline void lu_star_rows(Job* job, const Program* program, Py_ssize_t first, Py_ssize_t stop,
                              scalar* scale, int arms) noexcept nogil:
    cdef const scalar* data = <const scalar*>job.data + job.indptr[first]
    cdef scalar* lower = <scalar*>job.lower + job.lower_starts[first]
    cdef scalar* uppers = <scalar*>job.upper
    cdef scalar pivot, inverse, check, entry
    cdef scalar nearest = uppers[job.upper_starts[first - 1] + arms - 1]
    cdef Py_ssize_t row, t
    for row in range(first, stop):
        pivot = scaled(data[arms], job.diagonal_factor)
        for t in range(arms - 1):
            pivot = pivot - data[t] * uppers[job.upper_starts[row + program.offsets[t]] + t]
        pivot = pivot - data[arms - 1] * nearest
        inverse, check = early_inverse(pivot), pivot - pivot
        for t in range(arms - 1, -1, -1):
            uppers[job.upper_starts[row] + t] = entry = divide(data[2 * arms - t], pivot, inverse)
            nearest, check = entry if t == arms - 1 else nearest, check + entry
        scale[row] = inverse = late_inverse(pivot, inverse)
        for t in range(arms):
            lower[t] = entry = data[t] * inverse
            check = check + entry
        if not is_finite(check + inverse):
            fail(job, row, pivot)
        data, lower = data + 2 * arms + 1, lower + arms


cdef inline void cholesky_star_rows(Job* job, const Program* program, Py_ssize_t first,
                                    Py_ssize_t stop, scalar* scale, int arms) noexcept nogil:
    cdef const scalar* data = <const scalar*>job.data + job.indptr[first]
    cdef scalar* lower = <scalar*>job.lower + job.lower_starts[first]
    cdef double pivot, factor, inverse = real_part(scale[first - 1])
    cdef scalar entry
    cdef Py_ssize_t row, t
    inverse *= inverse
    for row in range(first, stop):
        pivot = real_part(data[arms]) * job.diagonal_factor
        for t in range(arms):
            lower[t] = entry = scaled(data[t], real_part(scale[row + program.offsets[t]]))
            if t < arms - 1:
                pivot -= real_part(entry * conjugate(entry))
        pivot -= real_part(scaled(data[arms - 1], inverse) * conjugate(data[arms - 1]))
        inverse = 1 / pivot
        factor = cholesky_scale(job, row, pivot, data[arms])
        for t in range(arms):
            lower[t] = scaled(lower[t], factor)
        data, lower = data + program.length, lower + arms
