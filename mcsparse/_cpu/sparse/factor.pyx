"""Run a factorization over the rows of a layout, on one thread or several."""

from libc.stdint cimport int32_t, uint8_t

from mcsparse._cpu.scalars cimport scalar
from mcsparse._cpu.sparse.factor_rows cimport Job, cholesky_row, lu_row, triangle_row
from mcsparse._cpu.sparse.layout cimport Layout, Run, row_count, row_of
from mcsparse._cpu.sparse.tasks cimport Cursor, Queue, next_task, start_cursor


def factor(const int32_t[::1] indptr, const int32_t[::1] diagonal, const int32_t[::1] indices,
           const scalar[::1] data, Layout lower, Layout upper, scalar[::1] lower_values,
           scalar[::1] upper_values, scalar[::1] scale, scalar[::1] row_sums, scalar[::1] work,
           Py_ssize_t reach, recipe, uint8_t[::1] boosted, Py_ssize_t limit, Queue queue):
    """Factor the rows below `limit`, which all store a diagonal entry.

    With both layouts this is ILU, and with `lower` alone IC. Returns the first bad row that this
    thread met and its pivot, or None. Rows that depend on a bad one have higher numbers, so the
    lowest over all threads is where a plain loop would have stopped.
    """
    cdef Job job = Job(&indptr[0], &diagonal[0], &indices[0], lower.starts, NULL, reach,
                       recipe.shift, recipe.modified, 0, 0, recipe.kind == "ic", NULL, 0)
    cdef Cursor task = start_cursor(queue, lower.n_runs, False)
    cdef Py_ssize_t number, member, row, first_bad = limit
    cdef const Run* run
    cdef bint is_lu = upper is not None, is_good
    cdef scalar* upper_entries = &upper_values[0] if is_lu else NULL
    cdef scalar* sums = &row_sums[0] if row_sums is not None else NULL
    if is_lu:
        job.upper_starts = upper.starts
    if boosted is not None:
        job.boost_tolerance, job.boost_value = recipe.boost
        job.boosted = &boosted[0]
    with nogil:
        while next_task(&task):
            for number in range(task.first, task.stop):
                run = &lower.runs[number]
                for member in range(row_count(run)):
                    row = row_of(lower, run, member)
                    if row >= first_bad:
                        continue
                    if is_lu:
                        is_good = lu_row(&job, row, &data[0], &lower_values[0], upper_entries,
                                         &scale[0], sums, &work[0])
                    else:
                        is_good = cholesky_row(&job, row, &data[0], &lower_values[0], &scale[0],
                                               &work[0])
                    if not is_good:
                        first_bad = row
    return (first_bad, job.bad_pivot) if first_bad < limit else None


def scale_triangle(const int32_t[::1] indptr, const int32_t[::1] diagonal, const scalar[::1] data,
                   Layout layout, scalar[::1] values, scalar[::1] scale, Py_ssize_t limit):
    """Store the rows below `limit` divided by their diagonal entries; returns as `factor` does."""
    cdef Job job = Job(&indptr[0], &diagonal[0], NULL, layout.starts, layout.starts, 0,
                       0, 0, 0, 0, False, NULL, 0)
    cdef Py_ssize_t number, member, row, first_bad = limit
    cdef const Run* run
    cdef const scalar* entries = &data[0] if data.shape[0] else NULL
    cdef scalar* row_scale = &scale[0] if scale is not None else NULL
    with nogil:
        for number in range(layout.n_runs):
            run = &layout.runs[number]
            for member in range(row_count(run)):
                row = row_of(layout, run, member)
                if row < first_bad and not triangle_row(&job, row, run.length, layout.step > 0,
                                                        entries, &values[0], row_scale):
                    first_bad = row
    return (first_bad, job.bad_pivot) if first_bad < limit else None
