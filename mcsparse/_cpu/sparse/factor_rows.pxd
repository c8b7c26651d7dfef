"""One row of each factorization, written straight into the stored form.

Every method leaves unit triangles and a row scale S, so that sweeps need no division:

    ILU         A ~ S^-1 L U                  S holds the inverse pivots
    IC          A ~ (S^-1 L) (S^-1 L)^H       S holds their square roots
    triangle    A = S^-1 T

A row is built in `work`, a dense window that is indexed by column and moves with the row.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs, hypot, sqrt
from libc.stdint cimport int32_t, uint8_t

from mcsparse._cpu.scalars cimport (
    abs1, complex64, complex128, conjugate, is_finite, real_part, scalar
)
from mcsparse._cpu.sparse.arithmetic cimport dot

cdef enum:
    # A row this many times longer than the current one is searched, not walked: that keeps
    # matrices with dense rows and columns near-linear.
    SEARCH_RATIO = 16
    PIVOT_ROUNDING = 4  # an IC pivot within this many epsilons of its diagonal entry is zero
    DIAGONAL_ROUNDING = 1000  # and an imaginary part within this many is rounding


cdef struct Job:
    const int32_t* indptr
    const int32_t* diagonal
    const int32_t* indices
    const int32_t* lower_starts
    const int32_t* upper_starts
    Py_ssize_t reach  # how far left of the diagonal the window must extend
    double shift, modified, boost_tolerance
    complex128 boost_value
    bint hermitian
    uint8_t* boosted  # NULL without a boost
    complex128 bad_pivot


cdef inline bint cholesky_row(Job* job, Py_ssize_t row, const scalar* data, scalar* lower,
                              scalar* scale, scalar* work) noexcept nogil:
    """`work` is zero outside the row's pattern, which drops the fill."""
    cdef Py_ssize_t first = job.indptr[row], length = job.diagonal[row] - first, t, column
    cdef Py_ssize_t other, other_length
    cdef const int32_t* columns = job.indices + first
    cdef const scalar* other_values
    cdef scalar entry, on_diagonal = data[first + length], factor
    cdef double start = real_part(on_diagonal) * (1 + job.shift), pivot = start
    cdef Py_ssize_t origin = max(row - job.reach, 0)
    for t in range(length):
        column = columns[t]
        entry = data[first + t] * scale[column]
        if t:
            other = job.indptr[column]
            other_length = job.diagonal[column] - other
            other_values = lower + job.lower_starts[column]
            if other_length <= SEARCH_RATIO * length:
                entry = entry - dot(other_length, other_values, job.indices + other, work - origin)
            else:
                entry = entry - dot_by_search(other_length, other_values, job.indices + other,
                                              work - origin, t, columns)
        work[column - origin] = entry
        pivot -= real_part(entry * conjugate(entry))
    factor = from_complex(sqrt(fabs(pivot)) * (1 / pivot), entry)
    scale[row] = factor
    lower += job.lower_starts[row]
    for t in range(length):
        lower[t] = work[columns[t] - origin] * factor
        work[columns[t] - origin] = 0
    return (is_cholesky_pivot(job, pivot, start, on_diagonal) and is_finite(factor)) or fail(
        job, pivot)


cdef inline scalar dot_by_search(Py_ssize_t length, const scalar* values, const int32_t* columns,
                                 const scalar* x, Py_ssize_t n_wanted,
                                 const int32_t* wanted) noexcept nogil:
    cdef Py_ssize_t t, found
    cdef scalar total = 0
    for t in range(n_wanted):
        found = search(columns, length, wanted[t])
        if found >= 0:
            total = total + conjugate(values[found]) * x[wanted[t]]
    return total


cdef inline bint lu_row(Job* job, Py_ssize_t row, const scalar* data, scalar* lower,
                        scalar* upper, scalar* scale, scalar* row_sums,
                        scalar* work) noexcept nogil:
    """Fill lands in slots of `work` that nothing reads. Upper rows are stored last column first."""
    cdef Py_ssize_t first = job.indptr[row], stop = job.indptr[row + 1], p
    cdef Py_ssize_t middle = job.diagonal[row]
    cdef const int32_t* indices = job.indices
    cdef scalar pivot, inverse, entry, check = 0
    cdef scalar start = data[middle] * from_complex(1 + job.shift, check)
    work -= max(row - job.reach, 0)
    for p in range(first, stop):
        work[indices[p]] = data[p]
    work[row] = start
    for p in range(first, middle):
        subtract_upper_row(job, indices[p], <const scalar*>upper, work, p + 1, stop)
    pivot = work[row]
    if job.modified:
        pivot = pivot + from_complex(job.modified, pivot) * dropped_fill(
            job, row, data, start, <const scalar*>row_sums, <const scalar*>work)
    if job.hermitian:
        pivot = from_complex(real_part(pivot), pivot)
    if job.boosted != NULL and magnitude(pivot) <= job.boost_tolerance:
        pivot, job.boosted[row] = from_complex(job.boost_value, pivot), True

    inverse = 1 / pivot
    upper += job.upper_starts[row]
    for p in range(middle + 1, stop):
        upper[stop - 1 - p] = entry = divide(work[indices[p]], pivot, inverse)
        check = check + (entry - entry)
    if job.modified:
        row_sums[row] = 0
        for p in range(stop - 1 - middle):
            row_sums[row] = row_sums[row] + upper[p]

    lower += job.lower_starts[row]
    if job.hermitian:  # modified IC is modified ILU, stored as IC
        if not is_cholesky_pivot(job, real_part(pivot), real_part(start), start):
            return fail(job, pivot)
        inverse = from_complex(sqrt(real_part(inverse)), pivot)
        for p in range(first, middle):
            work[indices[p]] = work[indices[p]] * scale[indices[p]]
    scale[row] = inverse
    for p in range(first, middle):
        lower[p - first] = entry = work[indices[p]] * inverse
        check = check + (entry - entry)
    return is_finite(check + (pivot - pivot) + inverse) or fail(job, pivot)


cdef inline void subtract_upper_row(Job* job, Py_ssize_t other, const scalar* upper, scalar* work,
                                    Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """Eliminate column `other` from the row whose later entries are `first` to `stop`."""
    cdef Py_ssize_t start = job.diagonal[other] + 1, length = job.indptr[other + 1] - start, t, p
    cdef const int32_t* columns = job.indices + start
    cdef scalar multiplier = work[other]
    upper += job.upper_starts[other] + length
    if length <= SEARCH_RATIO * (stop - first):
        for t in range(length):
            work[columns[t]] = work[columns[t]] - multiplier * upper[-1 - t]
    else:
        for p in range(first, stop):
            t = search(columns, length, job.indices[p])
            if t >= 0:
                work[columns[t]] = work[columns[t]] - multiplier * upper[-1 - t]


cdef inline scalar dropped_fill(Job* job, Py_ssize_t row, const scalar* data, scalar start,
                                const scalar* row_sums, const scalar* work) noexcept nogil:
    """The sum of all updates to the row, less those that landed on its pattern."""
    cdef Py_ssize_t p, middle = job.diagonal[row]
    cdef scalar total = 0
    for p in range(job.indptr[row], job.indptr[row + 1]):
        total = total + ((start if p == middle else data[p]) - work[job.indices[p]])
        if p < middle:
            total = total - work[job.indices[p]] * row_sums[job.indices[p]]
    return total


cdef inline bint triangle_row(Job* job, Py_ssize_t row, Py_ssize_t length, bint is_lower,
                              const scalar* data, scalar* values, scalar* scale) noexcept nogil:
    """Without `scale`, the diagonal is taken as 1."""
    cdef Py_ssize_t t, first = job.indptr[row], last = job.indptr[row + 1] - 1
    cdef scalar pivot = 1, inverse = 1, entry, check = 0
    if scale != NULL:
        pivot = data[job.diagonal[row]]
        scale[row] = inverse = 1 / pivot
    values += job.lower_starts[row] if is_lower else job.upper_starts[row]
    for t in range(length):
        values[t] = entry = data[first + t if is_lower else last - t] * inverse
        check = check + (entry - entry)
    return is_finite(check + (pivot - pivot) + inverse) or fail(job, pivot)


cdef inline bint is_cholesky_pivot(Job* job, double pivot, double start,
                                   scalar on_diagonal) noexcept nogil:
    cdef double epsilon = FLT_EPSILON if scalar is float or scalar is complex64 else DBL_EPSILON
    if scalar is complex64 or scalar is complex128:
        if not fabs(on_diagonal.imag) <= <double>DIAGONAL_ROUNDING * epsilon * on_diagonal.real:
            return False
    return pivot > <double>PIVOT_ROUNDING * epsilon * fabs(start)


cdef inline bint fail(Job* job, scalar pivot) noexcept nogil:
    job.bad_pivot = pivot
    return False


cdef inline Py_ssize_t search(const int32_t* columns, Py_ssize_t length,
                              int32_t column) noexcept nogil:
    """Where the sorted, non-empty `columns` holds `column`, or -1."""
    cdef Py_ssize_t low = 0, half
    while length > 1:
        half = length >> 1
        low += half if columns[low + half] <= column else 0
        length -= half
    return low if columns[low] == column else -1


cdef inline scalar divide(scalar value, scalar pivot, scalar inverse) noexcept nogil:
    # A true division makes equal rows cancel exactly, so that their zero pivot is seen.
    if scalar is float or scalar is double:
        return value / pivot
    else:
        return 1 if value == pivot else value * inverse


cdef inline double magnitude(scalar z) noexcept nogil:
    if scalar is float or scalar is double:
        return abs1(z)
    else:
        return hypot(z.real, z.imag)


cdef inline scalar from_complex(complex128 z, scalar _like) noexcept nogil:
    if scalar is float or scalar is double:
        return <scalar>z.real
    else:
        return <scalar>z
