"""The sweeps of vector_runs.pxd for a C-ordered block, whose columns fill the SIMD lanes."""

from libc.stdint cimport int32_t

from mcsparse._cpu.scalars cimport conjugate, scalar
from mcsparse._cpu.sparse.arithmetic cimport times, vector
from mcsparse._cpu.sparse.layout cimport Layout, Run, row_count, row_of

cdef enum:
    PANEL = 8


cdef inline void sweep_block(Layout layout, Py_ssize_t first, Py_ssize_t stop, bint scatters,
                             const scalar* values, const scalar* scale, const vector* b,
                             vector* x, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t turn, done
    cdef const Run* run
    for turn in range(stop - first):
        run = &layout.runs[stop - 1 - turn if scatters else first + turn]
        done = 0
        while width - done >= PANEL:
            sweep_panel(PANEL, layout, run, scatters, values, scale, b + done, x + done, width)
            done += PANEL
        if width & 4:
            sweep_panel(4, layout, run, scatters, values, scale, b + done, x + done, width)
            done += 4
        if width & 2:
            sweep_panel(2, layout, run, scatters, values, scale, b + done, x + done, width)
            done += 2
        if width & 1:
            sweep_panel(1, layout, run, scatters, values, scale, b + done, x + done, width)


cdef inline void sweep_panel(Py_ssize_t lanes, Layout layout, const Run* run, bint scatters,
                             const scalar* values, const scalar* scale, const vector* b,
                             vector* x, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t turn, member, row, count = row_count(run), length = run.length
    cdef const int32_t* columns
    cdef vector* origin
    cdef scalar factor = 1
    values += layout.starts[row_of(layout, run, 0)]
    for turn in range(count):
        member = count - 1 - turn if scatters else turn
        row = row_of(layout, run, member)
        if run.index >= 0:
            columns, origin = layout.columns + run.index + member * (length + 1) + 1, x
        else:
            columns, origin = layout.columns + ~run.index, x + row * width
        if scale != NULL:
            factor = scale[row]
        if scatters:
            scatter_row(lanes, length, values + member * length, columns, factor, origin,
                        x + row * width, width)
        else:
            gather_row(lanes, length, values + member * length, columns, factor, origin,
                       b + row * width, x + row * width, width)


cdef inline void gather_row(Py_ssize_t lanes, Py_ssize_t length, const scalar* values,
                            const int32_t* columns, scalar factor, const vector* origin,
                            const vector* b, vector* x, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t t, lane
    cdef vector totals[PANEL]
    cdef const vector* known
    for lane in range(lanes):
        totals[lane] = times(factor, b[lane])
    for t in range(length):
        known = origin + columns[t] * width
        for lane in range(lanes):
            totals[lane] = totals[lane] - times(values[t], known[lane])
    for lane in range(lanes):
        x[lane] = totals[lane]


cdef inline void scatter_row(Py_ssize_t lanes, Py_ssize_t length, const scalar* values,
                             const int32_t* columns, scalar factor, vector* origin, vector* x,
                             Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t t, lane
    cdef vector solved[PANEL]
    cdef vector* target
    cdef scalar value
    for lane in range(lanes):
        solved[lane] = x[lane]
    for t in range(length - 1, -1, -1):
        target, value = origin + columns[t] * width, conjugate(values[t])
        for lane in range(lanes):
            target[lane] = target[lane] - times(value, solved[lane])
    for lane in range(lanes):
        x[lane] = times(conjugate(factor), solved[lane])
