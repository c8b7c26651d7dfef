"""Rows of IC(0). `work` is zero outside the row's pattern, which drops the fill."""

from libc.stdint cimport int32_t

from mcsparse._cpu.scalars cimport abs2, conjugate, real_part, scalar, scaled
from mcsparse._cpu.sparse.factor_job cimport SEARCH_RATIO, Job, cholesky_scale
from mcsparse._cpu.sparse.layout cimport NODE_ROWS
from mcsparse._cpu.sparse.search cimport search


cdef inline void cholesky_row(Job* job, Py_ssize_t row, scalar* work) noexcept nogil:
    finish_row(job, row, 0, 0, work - max(row - job.window_left, 0), 1)


cdef inline void cholesky_node(Job* job, Py_ssize_t row, Py_ssize_t count,
                               scalar* work) noexcept nogil:
    cdef Py_ssize_t first = job.indptr[row], shared = job.diagonal[row] - first, t, lane
    cdef const int32_t* columns = job.indices + first
    cdef const scalar* data = <const scalar*>job.data
    cdef const scalar* given
    cdef scalar entry
    cdef double squares[NODE_ROWS]
    for lane in range(count):
        for t in range(shared):
            work[<Py_ssize_t>columns[t] * NODE_ROWS + lane] = data[job.indptr[row + lane] + t]
    for t in range(shared):
        given = work + <Py_ssize_t>columns[t] * NODE_ROWS
        solve_entry(job, columns, t, shared, given, NODE_ROWS, work, NODE_ROWS)
    for lane in range(NODE_ROWS):
        squares[lane] = 0
    for t in range(shared):
        for lane in range(NODE_ROWS):
            entry = work[<Py_ssize_t>columns[t] * NODE_ROWS + lane]
            squares[lane] += abs2(entry)
    for lane in range(count):
        finish_row(job, row + lane, shared, squares[lane], work + lane, NODE_ROWS)


cdef inline void finish_row(Job* job, Py_ssize_t row, Py_ssize_t done, double squares,
                            scalar* work, Py_ssize_t stride) noexcept nogil:
    """`work` holds the row's first `done` entries, whose squares add up to `squares`."""
    cdef Py_ssize_t first = job.indptr[row], length = job.diagonal[row] - first, t
    cdef const int32_t* columns = job.indices + first
    cdef const scalar* data = <const scalar*>job.data + first
    cdef double pivot = real_part(data[length]) * job.diagonal_factor - squares
    cdef scalar entry
    for t in range(done, length):
        entry = solve_entry(job, columns, t, length, data + t, 1, work, stride)
        pivot -= abs2(entry)
    cdef double factor = cholesky_scale(job, row, pivot, data[length])
    cdef scalar* lower = <scalar*>job.lower + job.lower_starts[row]
    for t in range(length):
        lower[t] = scaled(work[columns[t] * stride], factor)
        work[columns[t] * stride] = 0


cdef inline scalar solve_entry(Job* job, const int32_t* columns, Py_ssize_t t, Py_ssize_t length,
                               const scalar* given, Py_ssize_t lanes, scalar* work,
                               Py_ssize_t stride) noexcept nogil:
    """From A's entries in `columns[t]`, add the factor's to `work`, and return the first."""
    cdef Py_ssize_t column = columns[t], lane, earlier, found
    cdef Py_ssize_t count = job.diagonal[column] - job.indptr[column] if t else 0
    cdef const scalar* values = <const scalar*>job.lower + job.lower_starts[column]
    cdef const int32_t* others = job.indices + job.indptr[column]
    cdef scalar* target = work + column * stride
    cdef scalar entries[NODE_ROWS]
    for lane in range(lanes):
        entries[lane] = scaled(given[lane], real_part((<const scalar*>job.scale)[column]))
    if job.may_search and count > SEARCH_RATIO * length:
        for lane in range(lanes):
            target[lane] = entries[lane]
        for earlier in range(t):
            found = search(others, count, columns[earlier])
            if found >= 0:
                subtract_one(target, lanes, values[found], work + others[found] * stride)
        return target[0]
    if count:
        while count > 4 and others[3] < columns[0]:  # these would only meet zeros
            count, values, others = count - 4, values + 4, others + 4
        subtract_dot(&entries[0], lanes, count, values, others, work, stride)
    for lane in range(lanes):
        target[lane] = entries[lane]
    return entries[0]


cdef inline void subtract_dot(scalar* entries, Py_ssize_t lanes, Py_ssize_t count,
                              const scalar* values, const int32_t* columns, scalar* work,
                              Py_ssize_t stride) noexcept nogil:
    cdef const scalar* end = values + count
    cdef scalar others[NODE_ROWS]
    cdef Py_ssize_t lane
    for lane in range(lanes):
        others[lane] = 0
    if count & 1:
        subtract_one(entries, lanes, values[0], work + columns[0] * stride)
        values, columns = values + 1, columns + 1
    while values != end:
        subtract_one(&others[0], lanes, values[0], work + columns[0] * stride)
        subtract_one(entries, lanes, values[1], work + columns[1] * stride)
        values, columns = values + 2, columns + 2
    for lane in range(lanes):
        entries[lane] = entries[lane] + others[lane]


cdef inline void subtract_one(scalar* totals, Py_ssize_t lanes, scalar value,
                              scalar* known) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(lanes):
        totals[lane] = totals[lane] - conjugate(value) * known[lane]
