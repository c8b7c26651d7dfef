"""Sweep one vector through runs of a unit triangle T, with the rows scaled by S.

Gathering solves T x = S b row by row. Scattering is its adjoint, x <- S^H T^-H x, and visits
the same stored rows backward.
"""

from libc.stdint cimport int32_t

from mcsparse._cpu.scalars cimport conjugate, scalar
from mcsparse._cpu.sparse.arithmetic cimport times, vector
from mcsparse._cpu.sparse.layout cimport Layout, Run, row_count, row_of

cdef enum RunKind:
    LISTED
    STENCIL
    CHAINED  # a stencil that reads the previous unknown, which stays in a register


cdef struct RunView:
    const int32_t* columns
    Py_ssize_t row, step, count
    Py_ssize_t head  # entries in a row before the last few, whose count is a constant


cdef inline void sweep_vector(Layout layout, Py_ssize_t first, Py_ssize_t stop, bint scatters,
                              const scalar* values, const scalar* scale, const vector* b,
                              vector* x) noexcept nogil:
    cdef const Run* run = &layout.runs[stop - 1 if scatters else first]
    cdef RunView view
    cdef Py_ssize_t _turn, tail
    values += layout.starts[row_of(layout, run, 0)]
    if scatters:
        values += row_count(run) * run.length
    view.step = layout.step
    for _turn in range(stop - first):
        view.count = row_count(run)
        if scatters:
            values -= view.count * run.length
        view.head = (max(run.length, 5) - 5) & ~3
        tail = run.length - view.head
        if run.index >= 0:
            view.columns = layout.columns + run.index
            sweep_run(LISTED, tail, scatters, view, values, scale, b, x)
        else:
            view.columns = layout.columns + ~run.index
            view.row = row_of(layout, run, 0)
            if view.count > 1 and tail and view.columns[run.length - 1] == -view.step:
                sweep_run(CHAINED, tail, scatters, view, values, scale, b, x)
            else:
                sweep_run(STENCIL, tail, scatters, view, values, scale, b, x)
        if scatters:
            run -= 1
        else:
            values += view.count * run.length
            run += 1


cdef inline void sweep_run(RunKind kind, Py_ssize_t tail, bint scatters, RunView run,
                           const scalar* values, const scalar* scale, const vector* b,
                           vector* x) noexcept nogil:
    """Turn `tail` into a constant, so that the compiler unrolls each row."""
    if tail == 0:
        sweep_rows(kind, 0, scatters, run, values, scale, b, x)
    elif tail == 1:
        sweep_rows(kind, 1, scatters, run, values, scale, b, x)
    elif tail == 2:
        sweep_rows(kind, 2, scatters, run, values, scale, b, x)
    elif tail == 3:
        sweep_rows(kind, 3, scatters, run, values, scale, b, x)
    elif tail == 4:
        sweep_rows(kind, 4, scatters, run, values, scale, b, x)
    elif tail == 5:
        sweep_rows(kind, 5, scatters, run, values, scale, b, x)
    elif tail == 6:
        sweep_rows(kind, 6, scatters, run, values, scale, b, x)
    elif tail == 7:
        sweep_rows(kind, 7, scatters, run, values, scale, b, x)
    else:
        sweep_rows(kind, 8, scatters, run, values, scale, b, x)


cdef inline void sweep_rows(RunKind kind, Py_ssize_t tail, bint scatters, RunView run,
                            const scalar* values, const scalar* scale, const vector* b,
                            vector* x) noexcept nogil:
    if tail < 5:
        run.head = 0
    if kind == CHAINED and tail == 0:
        return
    if scatters:
        scatter_rows(kind, tail, run, values, scale, x)
    else:
        gather_rows(kind, tail, run, values, scale, b, x)


cdef inline void gather_rows(RunKind kind, Py_ssize_t tail, RunView run, const scalar* values,
                             const scalar* scale, const vector* b, vector* x) noexcept nogil:
    cdef Py_ssize_t _member, t, row = run.row, head = run.head
    cdef const int32_t* columns = run.columns
    cdef const vector* origin = x
    cdef vector total, previous = 0
    if kind == CHAINED:
        previous = x[row - run.step]
    for _member in range(run.count):
        if kind == LISTED:
            row, columns = columns[0], columns + 1
        else:
            origin = x + row
        total = b[row] if scale == NULL else times(scale[row], b[row])
        if head:
            total = total - dot_in_fours(head, values, columns, origin)
        for t in range(tail - (kind == CHAINED)):
            total = total - times(values[head + t], origin[columns[head + t]])
        if kind == CHAINED:
            total = total - times(values[head + tail - 1], previous)
        x[row] = previous = total
        values += head + tail
        if kind == LISTED:
            columns += head + tail
        else:
            row += run.step


cdef inline vector dot_in_fours(Py_ssize_t count, const scalar* values, const int32_t* columns,
                                const vector* x) noexcept nogil:
    cdef Py_ssize_t t = 4, lane
    cdef vector sums[4]
    for lane in range(4):
        sums[lane] = times(values[lane], x[columns[lane]])
    while t < count:
        for lane in range(4):
            sums[lane] = sums[lane] + times(values[t + lane], x[columns[t + lane]])
        t += 4
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void scatter_rows(RunKind kind, Py_ssize_t tail, RunView run, const scalar* values,
                              const scalar* scale, vector* x) noexcept nogil:
    cdef Py_ssize_t _member, t, lane, head = run.head, length = run.head + tail
    cdef Py_ssize_t row = run.row + (run.count - 1) * run.step
    cdef const int32_t* columns = run.columns
    cdef vector* origin = x
    cdef vector solved = 0, following = 0
    values += run.count * length
    if kind == LISTED:
        columns += run.count * (length + 1) + 1
    if kind == CHAINED:
        following = x[row]
    for _member in range(run.count):
        values -= length
        if kind == LISTED:
            columns -= length + 1
            row = (columns - 1)[0]
        else:
            origin = x + row
        solved = following if kind == CHAINED else x[row]
        if kind == CHAINED:
            following = origin[-run.step] - times(conjugate(values[length - 1]), solved)
        for t in range(tail - (kind == CHAINED) - 1, -1, -1):
            subtract(&origin[columns[head + t]], values[head + t], solved)
        t = head
        while t:
            t -= 4
            for lane in range(3, -1, -1):
                subtract(&origin[columns[t + lane]], values[t + lane], solved)
        x[row] = solved if scale == NULL else times(conjugate(scale[row]), solved)
        row -= run.step
    if kind == CHAINED:
        x[row] = following


cdef inline void subtract(vector* target, scalar value, vector solved) noexcept nogil:
    target[0] = target[0] - times(conjugate(value), solved)
