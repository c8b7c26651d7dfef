"""Run a factorization over the rows of a layout, on one thread or several."""

from libc.stdint cimport uint8_t

from mcsparse._cpu.parallel.atomics cimport prefetch
from mcsparse._cpu.scalars cimport is_finite, scalar
from mcsparse._cpu.sparse.cholesky_rows cimport cholesky_node, cholesky_row
from mcsparse._cpu.sparse.factor_job cimport SHORT_ROW, Job
from mcsparse._cpu.sparse.layout cimport (
    CACHED_ENTRIES, NODE, NODE_ROWS, STENCIL, Layout, Row, Run, row_of
)
from mcsparse._cpu.sparse.lu_rows cimport lu_node, lu_row
from mcsparse._cpu.sparse.star_rows cimport star_rows
from mcsparse._cpu.sparse.stencil_rows cimport (
    MAX_LENGTH, UpdateList, cholesky_stencil_row, find_neighbours, lu_stencil_row
)
from mcsparse._cpu.sparse.survey cimport Survey, far_end_of
from mcsparse._cpu.sparse.tasks cimport Cursor, Queue, next_task, start_cursor

cdef enum:
    AHEAD = 8  # rows


def factor(Survey pattern, const scalar[::1] data, Layout lower, Layout upper,
           scalar[::1] lower_values, scalar[::1] upper_values, scalar[::1] scale,
           scalar[::1] row_sums, scalar[::1] work,
           Py_ssize_t window_left, spec, uint8_t[::1] boosted, Py_ssize_t limit, Queue queue):
    """Factor the rows below `limit`, which all store a diagonal entry.

    With both layouts this is ILU, and with `lower` alone IC. `work` holds the zeroed window for
    rows and then, if there are nodes, theirs. Returns the first bad row and its pivot, or None.
    """
    cdef Job job = Job(
        pattern.indptr, pattern.diagonal, pattern.indices, pattern.stencils, lower.starts, NULL,
        &data[0], &lower_values[0], NULL, &scale[0], NULL, window_left, 1 + spec.shift,
        spec.modified, 0, 0, NULL, spec.kind == "ic",
        bool(spec.shift or spec.modified or spec.boost),
        pattern.longest_row > SHORT_ROW, lower.n_entries > CACHED_ENTRIES, limit, 0)
    cdef UpdateList listed
    cdef bint counts_rows = queue is not None and queue.counts_rows
    cdef bint by_rows = lower.is_mostly_sorted  # as threads would, so that it rounds as they do
    cdef Cursor task = start_cursor(lower, queue, False)
    cdef scalar* node_work = &work[work.shape[0] // (1 + NODE_ROWS)]
    listed.stencil = -1
    if upper is not None:
        job.upper_starts, job.upper = upper.starts, &upper_values[0]
    if row_sums is not None:
        job.row_sums = &row_sums[0]
    if boosted is not None:
        job.boost_tolerance, job.boost_value = spec.boost
        job.boosted = &boosted[0]
    with nogil:
        while next_task(lower, &task):
            if counts_rows:
                factor_rows(&job, task.first, task.stop - task.first, &work[0])
            elif task.n_rows and (by_rows or lower.tile_is_sorted[task.tile]):
                factor_rows(&job, task.first_row, task.n_rows, &work[0])  # in A's own order
            else:
                factor_runs(&job, &listed, lower, &task, &work[0], node_work)
    return (job.first_bad, job.bad_pivot) if job.first_bad < limit else None


cdef void factor_runs(Job* job, UpdateList* listed, Layout lower, const Cursor* task, scalar* work,
                      scalar* node_work) noexcept nogil:
    cdef Py_ssize_t number, member, first
    cdef const Run* run
    for number in range(task.first, task.stop):
        run = &lower.runs[number]
        first = row_of(lower, run, 0).number
        if run.kind == STENCIL and job.boosted == NULL and not job.modified:
            factor_stencil(job, listed, first, min(first + run.count, job.first_bad), work)
        elif run.kind != NODE or first + run.count > job.first_bad:
            for member in range(run.count):
                factor_rows(job, row_of(lower, run, member).number, 1, work)
        else:
            factor_node(job, first, run.count, node_work)


cdef void factor_node(Job* job, Py_ssize_t first, Py_ssize_t count, scalar* work) noexcept nogil:
    work -= max(first - job.window_left, 0) * NODE_ROWS
    if job.upper != NULL:
        lu_node(job, first, count, opaque(work))
    else:
        cholesky_node(job, first, count, opaque(work))


cdef inline scalar* opaque(scalar* pointer) noexcept nogil:
    """Hide how a pointer was made, or the compiler does not see that its lanes are adjacent."""
    cdef volatile Py_ssize_t address = <Py_ssize_t>pointer
    return <scalar*>address


cdef void factor_stencil(Job* job, UpdateList* listed, Py_ssize_t first, Py_ssize_t stop,
                         scalar* work) noexcept nogil:
    cdef const scalar* neighbours[MAX_LENGTH]
    cdef Py_ssize_t row = first
    cdef bint is_lu = job.upper != NULL
    while row < stop:
        if not find_neighbours(job, listed, row, is_lu, &neighbours[0]):
            factor_rows(job, row, 1, work)
        elif 2 <= listed.star_lower <= 3:
            row = factor_stars(job, listed, row, stop, <scalar*>job.scale) - 1
        elif is_lu:
            lu_stencil_row(job, listed, row, &neighbours[0])
        else:
            cholesky_stencil_row(job, listed, row, &neighbours[0])
        row += 1


cdef Py_ssize_t factor_stars(Job* job, const UpdateList* listed, Py_ssize_t first,
                             Py_ssize_t stop, scalar* scale) noexcept nogil:
    if listed.star_lower == 2:
        return star_rows(job, listed, first, stop, scale, 2)
    return star_rows(job, listed, first, stop, scale, 3)


cdef inline void factor_rows(Job* job, Py_ssize_t first, Py_ssize_t count,
                             scalar* work) noexcept nogil:
    cdef Py_ssize_t stop = min(first + count, job.first_bad)
    if job.upper == NULL:
        cholesky_rows(job, first, stop, work)
    elif job.adjusts_pivots or job.may_search:
        any_lu_rows(job, first, stop, work)
    else:
        plain_lu_rows(job, first, stop, work)


cdef void any_lu_rows(Job* job, Py_ssize_t first, Py_ssize_t stop, scalar* work) noexcept nogil:
    lu_rows(job, first, stop, work)


cdef void plain_lu_rows(Job* job, Py_ssize_t first, Py_ssize_t stop, scalar* work) noexcept nogil:
    """On a copy, the compiler can drop the rare cases and keep the rest in registers."""
    cdef Job plain = job[0]
    plain.adjusts_pivots = plain.may_search = False
    lu_rows(&plain, first, stop, work)
    job.first_bad, job.bad_pivot = plain.first_bad, plain.bad_pivot


cdef inline void lu_rows(Job* job, Py_ssize_t first, Py_ssize_t stop, scalar* work) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(first, stop):
        if job.prefetches and row + 2 * AHEAD < stop:
            prefetch_ahead(job, row, work)
        lu_row(job, row, work)


cdef inline void prefetch_ahead(Job* job, Py_ssize_t row, scalar* _like) noexcept nogil:
    """Fetch where a later row's values go, and the two farthest rows that it reads."""
    cdef Py_ssize_t t, other, soon = row + AHEAD, later = soon + AHEAD
    prefetch(<scalar*>job.lower + job.lower_starts[soon])
    prefetch(<scalar*>job.upper + job.upper_starts[soon])
    for t in range(2):  # each row holds its diagonal, and another row follows
        other = job.indices[job.indptr[later - 1] + t]
        prefetch(job.diagonal + other)
        prefetch(job.indptr + other)
        prefetch(job.upper_starts + other)
        other = job.indices[job.indptr[soon] + t]
        prefetch(job.indices + job.diagonal[other])
        prefetch(<scalar*>job.upper + job.upper_starts[other])


cdef void cholesky_rows(Job* job, Py_ssize_t first, Py_ssize_t stop, scalar* work) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(first, stop):
        cholesky_row(job, row, work)


def scale_triangle(Survey pattern, const scalar[::1] data, Layout layout, scalar[::1] values,
                   scalar[::1] scale, Py_ssize_t limit):
    """Store the rows below `limit` divided by their diagonal entries; returns as `factor` does.

    Without `scale`, the diagonal is taken as 1.
    """
    cdef Py_ssize_t number, member, t, far_end, start, first_bad = limit
    cdef scalar pivot = 1, inverse = 1, check
    cdef Row row
    with nogil:
        for number in range(layout.n_runs):
            for member in range(layout.runs[number].count):
                row = row_of(layout, &layout.runs[number], member)
                if row.number >= first_bad:
                    continue
                if scale is not None:
                    pivot = data[pattern.diagonal[row.number]]
                    scale[row.number] = inverse = 1 / pivot
                far_end = far_end_of(pattern, row.number, layout.step)
                start, check = layout.starts[row.number], (pivot - pivot) + inverse
                for t in range(row.length):
                    values[start + t] = data[far_end + t * layout.step] * inverse
                    check = check + (values[start + t] - values[start + t])
                if not is_finite(check):
                    first_bad = row.number
    if first_bad < limit:
        return first_bad, 1 if scale is None else data[pattern.diagonal[first_bad]]
