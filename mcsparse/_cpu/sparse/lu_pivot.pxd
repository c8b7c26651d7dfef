"""The end of every ILU row: divide it by its pivot, store it, and check that it is finite."""

from libc.stdint cimport int32_t

from mcsparse._cpu.scalars cimport is_finite, scalar
from mcsparse._cpu.sparse.factor_job cimport Job, fail


cdef struct Places:
    # Where an eliminated row's entries are: entry t is at ``columns[t] * stride``, or at t itself
    # if `stride` is 0.
    const int32_t* columns
    Py_ssize_t stride, n_lower, length


cdef inline scalar store_upper(Job* job, Py_ssize_t row, scalar pivot, const scalar* entries,
                               Places places, scalar* inverse) noexcept nogil:
    """Store the row of U, last column first, and return its sum."""
    cdef scalar* upper = <scalar*>job.upper + job.upper_starts[row] + places.length - 1
    cdef scalar entry, total = pivot - pivot  # NaN if the pivot is not finite
    cdef Py_ssize_t t
    if not (scalar is float or scalar is double):
        inverse[0] = 1 / pivot
    for t in range(places.n_lower + 1, places.length):
        upper[-t] = entry = divide(entries[place(places, t)], pivot, inverse[0])
        total = total + entry
    if scalar is float or scalar is double:
        inverse[0] = 1 / pivot  # last, since the next row is waiting for the other divisions
    return total


cdef inline void store_lower(Job* job, Py_ssize_t row, scalar pivot, const scalar* entries,
                             Places places, scalar scale, scalar upper_sum) noexcept nogil:
    """Store the row's scale and its row of L."""
    cdef scalar* lower = <scalar*>job.lower + job.lower_starts[row]
    cdef scalar entry, total = upper_sum
    cdef Py_ssize_t t
    (<scalar*>job.scale)[row] = scale
    for t in range(places.n_lower):
        lower[t] = entry = entries[place(places, t)] * scale
        total = total + entry
    if not is_finite(total + scale):
        fail(job, row, pivot)


cdef inline scalar divide(scalar value, scalar pivot, scalar inverse) noexcept nogil:
    # A true division makes equal rows cancel exactly, so that their zero pivot is seen.
    if scalar is float or scalar is double:
        return value / pivot
    else:
        return 1 if value == pivot else value * inverse


cdef inline Py_ssize_t place(Places places, Py_ssize_t t) noexcept nogil:
    return places.columns[t] * places.stride if places.stride else t
