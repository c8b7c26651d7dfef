"""One pass over a stored triangle, for a vector or a block, on one thread or several."""

from libc.stdint cimport int32_t

from mcsparse._cpu.scalars cimport complex64, complex128, scalar
from mcsparse._cpu.sparse.arithmetic cimport vector
from mcsparse._cpu.sparse.block_runs cimport sweep_block
from mcsparse._cpu.sparse.layout cimport Layout, Run, row_count, row_of
from mcsparse._cpu.sparse.tasks cimport Cursor, Queue, next_task, start_cursor
from mcsparse._cpu.sparse.vector_runs cimport sweep_vector


def sweep(Layout layout, bint scatters, const scalar[::1] values, const scalar[::1] scale,
          vector[::1] x, const vector[::1] b, const int32_t[::1] b_rows,
          vector[::1] out, const int32_t[::1] out_rows, Queue queue):
    """Gather x = T^-1 S b, or scatter x = S^H T^-H x. Blocks come flattened, in C order.

    Without `scale`, S is the identity; without `b`, x takes its place. Row i is read from
    ``b[b_rows[i]]`` and also written to ``out[out_rows[i]]`` where those are given.
    """
    if not (scalar is vector or (scalar is float and vector is double)
            or (scalar is complex64 and vector is complex128)):
        raise TypeError("the vector must be of the values' kind, and at least as wide")
    else:
        run_tasks(layout, scatters, &values[0], &scale[0] if scale is not None else NULL,
                  &x[0], x.shape[0] // layout.n, &b[0] if b is not None else &x[0],
                  &b_rows[0] if b_rows is not None else NULL,
                  &out[0] if out is not None else NULL,
                  &out_rows[0] if out_rows is not None else NULL,
                  start_cursor(queue, layout.n_runs, scatters))


cdef void run_tasks(Layout layout, bint scatters, const scalar* values, const scalar* scale,
                    vector* x, Py_ssize_t width, const vector* b, const int32_t* b_rows,
                    vector* out, const int32_t* out_rows, Cursor task) noexcept:
    cdef const vector* source = b if b_rows == NULL else x
    with nogil:
        while next_task(&task):
            # Permuting a task at a time keeps its rows in cache for the sweep.
            if b_rows != NULL:
                copy_rows(layout, &task, b, b_rows, x, NULL, width)
            if width > 1:
                sweep_block_task(layout, &task, scatters, values, scale, source, x, width)
            elif scatters:
                scatter_task(layout, &task, values, scale, x)
            else:
                gather_task(layout, &task, values, scale, source, x)
            if out_rows != NULL:
                copy_rows(layout, &task, <const vector*>x, NULL, out, out_rows, width)


cdef void gather_task(Layout layout, const Cursor* task, const scalar* values,
                      const scalar* scale, const vector* b, vector* x) noexcept nogil:
    sweep_vector(layout, task.first, task.stop, False, values, scale, b, x)


cdef void scatter_task(Layout layout, const Cursor* task, const scalar* values,
                       const scalar* scale, vector* x) noexcept nogil:
    sweep_vector(layout, task.first, task.stop, True, values, scale, <const vector*>x, x)


cdef void sweep_block_task(Layout layout, const Cursor* task, bint scatters,
                           const scalar* values, const scalar* scale, const vector* b, vector* x,
                           Py_ssize_t width) noexcept nogil:
    if scatters:
        sweep_block(layout, task.first, task.stop, True, values, scale, b, x, width)
    else:
        sweep_block(layout, task.first, task.stop, False, values, scale, b, x, width)


cdef inline void copy_rows(Layout layout, const Cursor* task, const vector* source,
                           const int32_t* source_rows, vector* target,
                           const int32_t* target_rows, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t number, member, row, read, write, lane
    cdef const Run* run
    for number in range(task.first, task.stop):
        run = &layout.runs[number]
        for member in range(row_count(run)):
            row = row_of(layout, run, member)
            read = row if source_rows == NULL else source_rows[row]
            write = row if target_rows == NULL else target_rows[row]
            for lane in range(width):
                target[write * width + lane] = source[read * width + lane]
