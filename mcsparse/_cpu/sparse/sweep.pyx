"""One pass over a stored triangle, for a vector or a block, on one thread or several."""

from libc.stdint cimport int32_t

from mcsparse._cpu.scalars cimport complex64, complex128, scalar
from mcsparse._cpu.sparse.arithmetic cimport vector
from mcsparse._cpu.sparse.block_runs cimport sweep_block_run
from mcsparse._cpu.sparse.layout cimport CACHED_ENTRIES, LISTED, NODE, Layout, Run, entry_count
from mcsparse._cpu.sparse.row_copies cimport Copy, copy_task
from mcsparse._cpu.sparse.tasks cimport Cursor, Queue, next_task, start_cursor
from mcsparse._cpu.sparse.vector_runs cimport ABSOLUTE, Rows, sweep_node, sweep_rows, sweep_stencil


def sweep(Layout layout, bint scatters, const scalar[::1] values, const scalar[::1] scale,
          vector[::1] x, const vector[::1] b, const int32_t[::1] b_rows,
          vector[::1] out, const int32_t[::1] out_rows, Queue queue):
    """Gather x = T^-1 S b, or scatter x = S^H T^-H x. Blocks come flattened, in C order.

    Without `scale`, S is the identity; without `b`, x takes its place. Row i is read from
    ``b[b_rows[i]]``, and its result goes to ``out[out_rows[i]]``, where those are given.
    """
    cdef Py_ssize_t width = x.shape[0] // layout.n
    cdef Copy before = Copy(&x[0], NULL, &x[0], NULL, width, False)
    cdef Copy after = Copy(&x[0], NULL, &x[0], NULL, width, True)
    if b is not None:
        before.source, before.source_rows = &b[0], NULL if b_rows is None else &b_rows[0]
    if out is not None:
        after.target, after.target_rows = &out[0], &out_rows[0]
    if not (scalar is vector or (scalar is float and vector is double)
            or (scalar is complex64 and vector is complex128)):
        raise TypeError("the vector must be of the values' kind, and at least as wide")
    else:
        run_tasks(layout, start_cursor(layout, queue, scatters), &values[0],
                  NULL if scale is None else &scale[0], &x[0], &before, &after)


cdef void run_tasks(Layout layout, Cursor task, const scalar* values, const scalar* scale,
                    vector* x, const Copy* before, const Copy* after) noexcept:
    cdef const scalar* scale_before = NULL if task.backward else scale
    cdef const scalar* scale_after = scale if task.backward else NULL
    with nogil:
        while next_task(layout, &task):
            copy_if_needed(layout, &task, before, scale_before, x)
            if before.width > 1:
                sweep_block(layout, &task, values, x, before.width)
            elif task.backward:
                scatter_vector(layout, &task, values, x)
            else:
                gather_vector(layout, &task, values, x)
            copy_if_needed(layout, &task, after, scale_after, x)


cdef void copy_if_needed(Layout layout, const Cursor* task, const Copy* copy, const scalar* scale,
                         vector* x) noexcept nogil:
    if scale != NULL or copy.source != copy.target:
        copy_task(layout, task, copy, scale, x)


cdef void sweep_block(Layout layout, const Cursor* task, const scalar* values, vector* x,
                      Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t number
    values += first_value(layout, task, task.backward)
    if task.backward:
        for number in range(task.stop - 1, task.first - 1, -1):
            values = sweep_block_run(layout, &layout.runs[number], True, values, x, width)
    else:
        for number in range(task.first, task.stop):
            values = sweep_block_run(layout, &layout.runs[number], False, values, x, width)


cdef void gather_vector(Layout layout, const Cursor* task, const scalar* values,
                        vector* x) noexcept nogil:
    sweep_vector(layout, task, False, values, x)


cdef void scatter_vector(Layout layout, const Cursor* task, const scalar* values,
                         vector* x) noexcept nogil:
    sweep_vector(layout, task, True, values, x)


cdef inline void sweep_vector(Layout layout, const Cursor* task, bint scatters,
                              const scalar* values, vector* x) noexcept nogil:
    cdef const Run* run = layout.runs + (task.stop if scatters else task.first)
    cdef const Run* end = layout.runs + (task.first if scatters else task.stop)
    cdef bint prefetches = layout.n_entries > CACHED_ENTRIES
    values += first_value(layout, task, scatters)
    while run != end:
        run -= scatters
        if run.kind == LISTED:
            values = sweep_rows(ABSOLUTE, scatters, run.length,
                                Rows(layout.stream + run.index, run.count, 0, 0, 0, prefetches),
                                values, x)
        elif scatters:  # out of line, to leave the listed rows all the registers
            values = scatter_shared(layout, run, values, x)
        else:
            values = gather_shared(layout, run, values, x)
        run += not scatters


cdef const scalar* gather_shared(Layout layout, const Run* run, const scalar* values,
                                 vector* x) noexcept nogil:
    return sweep_shared(layout, run, False, values, x)


cdef const scalar* scatter_shared(Layout layout, const Run* run, const scalar* values,
                                  vector* x) noexcept nogil:
    return sweep_shared(layout, run, True, values, x)


cdef inline const scalar* sweep_shared(Layout layout, const Run* run, bint scatters,
                                       const scalar* values, vector* x) noexcept nogil:
    """A node or a stencil."""
    cdef Rows rows = Rows(layout.stream + run.index, run.count, layout.step, 0, 0,
                          layout.n_entries > CACHED_ENTRIES)
    if run.kind == NODE:
        if run.count == 2:
            return sweep_node(2, scatters, run.length, rows, values, x)
        if run.count == 3:
            return sweep_node(3, scatters, run.length, rows, values, x)
        return sweep_node(4, scatters, run.length, rows, values, x)
    return sweep_stencil(scatters, run.length, rows, values, x)


cdef inline Py_ssize_t first_value(Layout layout, const Cursor* task, bint scatters) noexcept nogil:
    """Where the task's values begin or, for a sweep that goes backward, end."""
    cdef const Run* run = &layout.runs[task.stop - 1 if scatters else task.first]
    return layout.starts[layout.stream[run.index]] + (entry_count(run) if scatters else 0)
