"""The sweeps of vector_runs.pxd for a C-ordered block, whose columns fill the SIMD lanes."""

from mcsparse._cpu.scalars cimport conjugate, scalar
from mcsparse._cpu.sparse.arithmetic cimport times, vector
from mcsparse._cpu.sparse.layout cimport Layout, Row, Run, row_of

cdef enum:
    PANEL = 8


cdef inline const scalar* sweep_block_run(Layout layout, const Run* run, bint scatters,
                                          const scalar* values, vector* x,
                                          Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t done = 0
    cdef const scalar* end = values
    while width - done >= PANEL:
        end, done = sweep_panel(PANEL, layout, run, scatters, values, x + done, width), done + PANEL
    if width & 4:
        end, done = sweep_panel(4, layout, run, scatters, values, x + done, width), done + 4
    if width & 2:
        end, done = sweep_panel(2, layout, run, scatters, values, x + done, width), done + 2
    if width & 1:
        end = sweep_panel(1, layout, run, scatters, values, x + done, width)
    return end


cdef inline const scalar* sweep_panel(Py_ssize_t lanes, Layout layout, const Run* run,
                                      bint scatters, const scalar* values, vector* x,
                                      Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t turn
    cdef Row row
    for turn in range(run.count):
        if scatters:
            row = row_of(layout, run, run.count - 1 - turn)
            values -= row.length
            scatter_row(lanes, row, values, x, width)
        else:
            row = row_of(layout, run, turn)
            gather_row(lanes, row, values, x, width)
            values += row.length
    return values


cdef inline void gather_row(Py_ssize_t lanes, Row row, const scalar* values, vector* x,
                            Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t t, lane
    cdef vector totals[PANEL]
    cdef vector* unknown = x + row.number * width
    cdef const vector* known
    x += row.origin * width
    for lane in range(lanes):
        totals[lane] = unknown[lane]
    for t in range(row.length):
        known = x + row.columns[t] * width
        for lane in range(lanes):
            totals[lane] = totals[lane] - times(values[t], known[lane])
    for lane in range(lanes):
        unknown[lane] = totals[lane]


cdef inline void scatter_row(Py_ssize_t lanes, Row row, const scalar* values, vector* x,
                             Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t t, lane
    cdef vector solved[PANEL]
    cdef vector updated[PANEL]
    cdef vector* target
    for lane in range(lanes):
        solved[lane] = x[row.number * width + lane]
    x += row.origin * width
    for t in range(row.length - 1, -1, -1):
        target = x + row.columns[t] * width
        for lane in range(lanes):
            updated[lane] = target[lane] - times(conjugate(values[t]), solved[lane])
        for lane in range(lanes):
            target[lane] = updated[lane]
