"""Rows of ILU(0), and of modified IC, which is modified ILU stored as IC.

Fill lands in slots of `work` that nothing reads. Upper rows are stored last column first.
"""

from libc.stdint cimport int32_t

from mcsparse._cpu.scalars cimport magnitude, real_part, scalar, scaled
from mcsparse._cpu.sparse.factor_job cimport SEARCH_RATIO, Job, cholesky_scale
from mcsparse._cpu.sparse.lu_pivot cimport Places, store_lower, store_upper
from mcsparse._cpu.sparse.layout cimport NODE_ROWS
from mcsparse._cpu.sparse.search cimport search


cdef inline void lu_row(Job* job, Py_ssize_t row, scalar* work) noexcept nogil:
    work -= max(row - job.window_left, 0)
    load_row(job, row, work, 1)
    finish_row(job, row, 0, work, 1)


cdef inline void lu_node(Job* job, Py_ssize_t row, Py_ssize_t count, scalar* work) noexcept nogil:
    cdef Py_ssize_t first = job.indptr[row], middle = job.diagonal[row], p, lane
    cdef Py_ssize_t stop = job.indptr[row + count]
    for lane in range(count):
        load_row(job, row + lane, work + lane, NODE_ROWS)
    for lane in range(count, NODE_ROWS):  # leftovers there could decay into slow subnormals
        for p in range(first, middle):
            work[<Py_ssize_t>job.indices[p] * NODE_ROWS + lane] = 0
    for p in range(first, middle):
        if not eliminate(job, job.indices[p], stop - first, work, NODE_ROWS, NODE_ROWS):
            for lane in range(count):
                eliminate_by_search(job, job.indices[p], row + lane, work + lane, NODE_ROWS)
    for lane in range(count):
        finish_row(job, row + lane, middle - first, work + lane, NODE_ROWS)


cdef inline void load_row(Job* job, Py_ssize_t row, scalar* work, Py_ssize_t stride) noexcept nogil:
    cdef const scalar* data = <const scalar*>job.data
    cdef Py_ssize_t p
    for p in range(job.indptr[row], job.indptr[row + 1]):
        work[job.indices[p] * stride] = data[p]
    if job.adjusts_pivots:
        work[row * stride] = scaled(work[row * stride], job.diagonal_factor)


cdef inline void finish_row(Job* job, Py_ssize_t row, Py_ssize_t done, scalar* work,
                            Py_ssize_t stride) noexcept nogil:
    """The row's first `done` columns have been eliminated."""
    cdef Py_ssize_t first = job.indptr[row], middle = job.diagonal[row], stop = job.indptr[row + 1]
    cdef const int32_t* indices = job.indices
    cdef Py_ssize_t p
    for p in range(first + done, middle):
        if not eliminate(job, indices[p], stop - first, work, 1, stride):
            eliminate_by_search(job, indices[p], row, work, stride)
    cdef scalar pivot = work[row * stride]
    if job.adjusts_pivots:
        pivot = adjusted_pivot(job, row, work, stride)
    cdef Places places = Places(indices + first, stride, middle - first, stop - first)
    cdef scalar scale = 0, upper_sum = store_upper(job, row, pivot, work, places, &scale)
    if job.adjusts_pivots and job.modified:
        (<scalar*>job.row_sums)[row] = upper_sum
        if job.hermitian:
            scale = scale_as_cholesky(job, row, pivot, work, stride)
    store_lower(job, row, pivot, work, places, scale, upper_sum)


cdef inline bint eliminate(Job* job, Py_ssize_t column, Py_ssize_t length, scalar* work,
                           Py_ssize_t lanes, Py_ssize_t stride) noexcept nogil:
    """Subtract a multiple of upper row `column`, unless that is far longer than `length`."""
    cdef Py_ssize_t start = job.diagonal[column] + 1, count = job.indptr[column + 1] - start, lane
    cdef const int32_t* columns = job.indices + start
    cdef const scalar* values = <const scalar*>job.upper + job.upper_starts[column] + count - 1
    cdef scalar multipliers[NODE_ROWS]
    if job.may_search and count > SEARCH_RATIO * length:
        return False
    for lane in range(lanes):
        multipliers[lane] = work[column * stride + lane]
    while count > 2:
        subtract_pair(1, values, columns, &multipliers[0], work, lanes, stride)
        count, values, columns = count - 2, values - 2, columns + 2
    if count:
        subtract_pair(count - 1, values, columns, &multipliers[0], work, lanes, stride)
    return True


cdef inline void subtract_pair(Py_ssize_t second, const scalar* last, const int32_t* columns,
                               scalar* multipliers, scalar* work, Py_ssize_t lanes,
                               Py_ssize_t stride) noexcept nogil:
    """Update entries 0 and `second`. If that is 0 too, it counts once, which saves a branch."""
    cdef Py_ssize_t lane
    cdef scalar value = last[0], other_value = last[-second]
    cdef scalar* target = work + columns[0] * stride
    cdef scalar* other_target = work + columns[second] * stride
    cdef scalar updated[NODE_ROWS]
    cdef scalar other_updated[NODE_ROWS]
    for lane in range(lanes):
        updated[lane] = target[lane] - multipliers[lane] * value
    for lane in range(lanes):
        other_updated[lane] = other_target[lane] - multipliers[lane] * other_value
    for lane in range(lanes):
        target[lane] = updated[lane]
    for lane in range(lanes):
        other_target[lane] = other_updated[lane]


cdef inline void eliminate_by_search(Job* job, Py_ssize_t column, Py_ssize_t row, scalar* work,
                                     Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t start = job.diagonal[column] + 1, count = job.indptr[column + 1] - start, p, t
    cdef const int32_t* columns = job.indices + start
    cdef const scalar* values = <const scalar*>job.upper + job.upper_starts[column] + count - 1
    for p in range(job.indptr[row], job.indptr[row + 1]):
        t = search(columns, count, job.indices[p])
        if t >= 0:
            subtract_pair(0, values - t, columns + t, work + column * stride, work, 1, stride)


cdef inline scalar adjusted_pivot(Job* job, Py_ssize_t row, scalar* work,
                                  Py_ssize_t stride) noexcept nogil:
    cdef scalar pivot = work[row * stride]
    if job.modified:
        pivot = pivot + scaled(dropped_fill(job, row, work, stride), job.modified)
    if job.hermitian:
        return <scalar>real_part(pivot)
    if job.boosted == NULL or not magnitude(pivot) <= job.boost_tolerance:
        return pivot
    job.boosted[row] = True
    if scalar is float or scalar is double:
        return <scalar>job.boost_value.real
    else:
        return <scalar>job.boost_value


cdef inline scalar dropped_fill(Job* job, Py_ssize_t row, scalar* work,
                                Py_ssize_t stride) noexcept nogil:
    """The sum of all updates to the row, less those that landed on its pattern."""
    cdef const scalar* data = <const scalar*>job.data
    cdef Py_ssize_t p, column
    cdef scalar total = 0, start
    for p in range(job.indptr[row], job.indptr[row + 1]):
        column = job.indices[p]
        start = scaled(data[p], job.diagonal_factor) if column == row else data[p]
        total = total + (start - work[column * stride])
        if column < row:
            total = total - work[column * stride] * (<const scalar*>job.row_sums)[column]
    return total


cdef inline scalar scale_as_cholesky(Job* job, Py_ssize_t row, scalar pivot, scalar* work,
                                     Py_ssize_t stride) noexcept nogil:
    """Scale the row's columns as IC stores them, and return the row's own scale."""
    cdef scalar on_diagonal = (<const scalar*>job.data)[job.diagonal[row]]
    cdef Py_ssize_t p, column
    for p in range(job.indptr[row], job.diagonal[row]):
        column = job.indices[p]
        work[column * stride] = work[column * stride] * (<const scalar*>job.scale)[column]
    return <scalar>cholesky_scale(job, row, real_part(pivot), on_diagonal)
