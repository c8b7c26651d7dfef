"""Sweep one vector, in place, through runs of a unit triangle T.

Gathering solves with T, row by row. Scattering solves with its adjoint, and visits the same
stored rows backward. Each function returns where the values of the next run begin or end.
"""

from libc.stdint cimport int32_t

from mcsparse._cpu.parallel.atomics cimport prefetch
from mcsparse._cpu.scalars cimport conjugate, real_part, scalar
from mcsparse._cpu.sparse.arithmetic cimport Pair, load_pair, times, vector
from mcsparse._cpu.sparse.layout cimport NODE_ROWS

cdef extern from * nogil:
    """
    typedef double Lanes __attribute__((vector_size(16)));
    #define as_lanes(first, second) ((Lanes){first, second})
    #define sum_lanes(lanes) ((lanes)[0] + (lanes)[1])
    """
    ctypedef double Lanes  # two of them
    Lanes as_lanes(double first, double second)
    double sum_lanes(Lanes lanes)

cdef enum:
    UNROLLED = 8  # the longest row that has a kernel of its own
    AHEAD = 2048  # bytes; the processor's own prefetching leaves long rows waiting for memory


cdef enum Addressing:
    ABSOLUTE  # a listed run
    RELATIVE  # a stencil
    CHAINED   # a stencil that reads the previous unknown, which stays in a register


cdef struct Rows:
    const int32_t* stream
    Py_ssize_t count, step
    Py_ssize_t skipped, gap  # entries that this pass leaves out at a row's start, and in all
    bint prefetches  # which pays only where the values do not fit in cache


cdef inline const scalar* sweep_stencil(bint scatters, Py_ssize_t length, Rows rows,
                                        const scalar* values, vector* x) noexcept nogil:
    """Offsets that reach outside the run get a pass of their own, so that all fit in registers."""
    cdef Py_ssize_t far = length // 2, turn, part
    if length <= UNROLLED or -rows.stream[far] * rows.step < rows.count:
        far = 0
    for turn in range(2):
        rows.skipped = 0 if turn == scatters else far
        part = far if turn == scatters else length - far
        rows.gap = length - part
        if part and rows.stream[rows.skipped + part] == -rows.step:
            sweep_rows(CHAINED, scatters, part, rows, values + rows.skipped, x)
        else:
            sweep_rows(RELATIVE, scatters, part, rows, values + rows.skipped, x)
    return values + rows.count * (-length if scatters else length)


cdef inline const scalar* sweep_rows(Addressing addressing, bint scatters, Py_ssize_t length,
                                     Rows rows, const scalar* values, vector* x) noexcept nogil:
    """Turn a short `length` into a constant, so that the compiler unrolls each row."""
    if length == 0:
        return values
    if length == 1:
        return sweep_fixed(addressing, scatters, 1, rows, values, x)
    if length == 2:
        return sweep_fixed(addressing, scatters, 2, rows, values, x)
    if length == 3:
        return sweep_fixed(addressing, scatters, 3, rows, values, x)
    if length == 4:
        return sweep_fixed(addressing, scatters, 4, rows, values, x)
    if scalar is float or scalar is double:  # a complex row has arithmetic enough to hide a loop
        if length == 5:
            return sweep_fixed(addressing, scatters, 5, rows, values, x)
        if length == 6:
            return sweep_fixed(addressing, scatters, 6, rows, values, x)
        if length == 7:
            return sweep_fixed(addressing, scatters, 7, rows, values, x)
        if length == 8:
            return sweep_fixed(addressing, scatters, 8, rows, values, x)
    return sweep_fixed(addressing, scatters, length, rows, values, x)


cdef inline const scalar* sweep_fixed(Addressing addressing, bint scatters, Py_ssize_t length,
                                      Rows rows, const scalar* values, vector* x) noexcept nogil:
    if scatters:
        return scatter_rows(addressing, length, rows, values, x)
    return gather_rows(addressing, length, rows, values, x)


cdef inline const scalar* gather_rows(Addressing addressing, Py_ssize_t length, Rows rows,
                                      const scalar* values, vector* x) noexcept nogil:
    cdef const int32_t* stream = rows.stream
    cdef vector* unknown = x + stream[0]
    cdef vector total, previous = unknown[-rows.step] if addressing == CHAINED else 0
    while True:
        if addressing == ABSOLUTE:
            unknown = x + stream[0]
        total = minus_dot(unknown[0], length - (addressing == CHAINED), values,
                          stream + 1 + rows.skipped, x if addressing == ABSOLUTE else unknown)
        if addressing == CHAINED:
            total = total - times(values[length - 1], previous)
        unknown[0] = previous = total
        values += length + rows.gap
        if rows.prefetches:
            prefetch_row(addressing, length, values, stream, False)
        rows.count -= 1
        if not rows.count:
            return values
        if addressing == ABSOLUTE:
            stream += length + 1
        else:
            unknown += rows.step


cdef inline vector minus_dot(vector total, Py_ssize_t count, const scalar* values,
                             const int32_t* columns, vector* x) noexcept nogil:
    """The last entries, whose unknowns are the newest, come last."""
    cdef vector other = 0
    cdef Lanes lanes, other_lanes
    if count >= 4 and vector is double:  # two values in one load, where loads set the pace
        lanes, other_lanes = as_lanes(real_part(total), 0), as_lanes(0, 0)
        while count >= 4:
            other_lanes -= pair_products(values, columns, x)
            lanes -= pair_products(values + 2, columns + 2, x)
            count, values, columns = count - 4, values + 4, columns + 4
        total = <vector>sum_lanes(lanes + other_lanes)
    elif count >= 4:
        while count >= 4:
            other = minus_pair(other, values, columns, x)
            total = minus_pair(total, values + 2, columns + 2, x)
            count, values, columns = count - 4, values + 4, columns + 4
        total = total + other
    if count & 2:
        total = minus_pair(total, values, columns, x)
        values, columns = values + 2, columns + 2
    if count & 1:
        total = total - times(values[0], x[columns[0]])
    return total


cdef inline Lanes pair_products(const scalar* values, const int32_t* columns,
                                vector* x) noexcept nogil:
    cdef Pair pair = load_pair(columns)
    return (as_lanes(real_part(values[0]), real_part(values[1]))
            * as_lanes(real_part(x[pair.first]), real_part(x[pair.second])))


cdef inline vector minus_pair(vector total, const scalar* values, const int32_t* columns,
                              vector* x) noexcept nogil:
    cdef Pair pair = load_pair(columns)
    return total - times(values[0], x[pair.first]) - times(values[1], x[pair.second])


cdef inline const scalar* scatter_rows(Addressing addressing, Py_ssize_t length, Rows rows,
                                       const scalar* values, vector* x) noexcept nogil:
    cdef const int32_t* stream = rows.stream
    cdef vector* unknown = x
    cdef vector solved, following = 0
    if addressing == ABSOLUTE:
        stream += rows.count * (length + 1)
    else:
        unknown += stream[0] + (rows.count - 1) * rows.step
        following = unknown[0]
    while True:
        values -= length + rows.gap
        if rows.prefetches:
            prefetch_row(addressing, length, values, stream, True)
        if addressing == ABSOLUTE:
            stream -= length + 1
            unknown = x + stream[0]
        solved = following if addressing == CHAINED else unknown[0]
        if addressing == CHAINED:
            unknown[0] = solved
            following = unknown[-rows.step] - times(conjugate(values[length - 1]), solved)
        subtract_multiple(solved, length - (addressing == CHAINED), values,
                          stream + 1 + rows.skipped, x if addressing == ABSOLUTE else unknown)
        rows.count -= 1
        if not rows.count:
            if addressing == CHAINED:
                unknown[-rows.step] = following
            return values
        if addressing != ABSOLUTE:
            unknown -= rows.step


cdef inline void subtract_multiple(vector solved, Py_ssize_t count, const scalar* values,
                                   const int32_t* columns, vector* x) noexcept nogil:
    """The last entries, whose unknowns are needed soonest, come first."""
    cdef const scalar* first = values
    values, columns = values + count, columns + count
    if count & 1:
        values, columns = values - 1, columns - 1
        x[columns[0]] = x[columns[0]] - times(conjugate(values[0]), solved)
    if count & 2:
        values, columns = values - 2, columns - 2
        subtract_pair(solved, values, columns, x)
    while values != first:
        values, columns = values - 4, columns - 4
        subtract_pair(solved, values + 2, columns + 2, x)
        subtract_pair(solved, values, columns, x)


cdef inline void subtract_pair(vector solved, const scalar* values, const int32_t* columns,
                               vector* x) noexcept nogil:
    cdef Pair pair = load_pair(columns)
    x[pair.second] = x[pair.second] - times(conjugate(values[1]), solved)
    x[pair.first] = x[pair.first] - times(conjugate(values[0]), solved)


cdef inline const scalar* sweep_node(Py_ssize_t count, bint scatters, Py_ssize_t length, Rows rows,
                                     const scalar* values, vector* x) noexcept nogil:
    """One load of each column and unknown serves all `count` rows."""
    cdef const scalar* starts[NODE_ROWS + 1]
    cdef Py_ssize_t member
    starts[0] = values - (count * length + count * (count - 1) // 2 if scatters else 0)
    for member in range(count):
        starts[member + 1] = starts[member] + length + member
    if rows.prefetches:
        prefetch_values(starts[0], starts[count] - starts[0], scatters)
    if scatters:
        scatter_node(count, length, rows, &starts[0], x)
        return starts[0]
    gather_node(count, length, rows, &starts[0], x)
    return starts[count]


cdef inline void gather_node(Py_ssize_t count, Py_ssize_t length, Rows rows, const scalar** values,
                             vector* x) noexcept nogil:
    cdef const int32_t* columns = rows.stream + 1
    cdef vector* unknowns = x + rows.stream[0]
    cdef vector totals[NODE_ROWS]
    cdef vector others[NODE_ROWS]
    cdef Py_ssize_t member, t = length & 1
    for member in range(count):
        totals[member] = unknowns[member * rows.step]
        others[member] = times(values[member][0], x[columns[0]]) if t else 0
    while t < length:
        for member in range(count):
            others[member] = others[member] + times(values[member][t], x[columns[t]])
            totals[member] = totals[member] - times(values[member][t + 1], x[columns[t + 1]])
        t += 2
    for member in range(count):
        totals[member] = totals[member] - others[member]
        for t in range(member):
            totals[member] = totals[member] - times(values[member][length + t], totals[t])
        unknowns[member * rows.step] = totals[member]


cdef inline void scatter_node(Py_ssize_t count, Py_ssize_t length, Rows rows,
                              const scalar** values, vector* x) noexcept nogil:
    cdef const int32_t* columns = rows.stream + 1
    cdef vector* unknowns = x + rows.stream[0]
    cdef vector solved[NODE_ROWS]
    cdef vector total
    cdef Py_ssize_t member, t
    for t in range(count - 1, -1, -1):
        total = unknowns[t * rows.step]
        for member in range(count - 1, t, -1):
            total = total - times(conjugate(values[member][length + t]), solved[member])
        unknowns[t * rows.step] = solved[t] = total
    for t in range(length - 1, -1, -1):
        total = x[columns[t]]
        for member in range(count - 1, -1, -1):
            total = total - times(conjugate(values[member][t]), solved[member])
        x[columns[t]] = total


cdef inline void prefetch_row(Addressing addressing, Py_ssize_t length, const scalar* values,
                              const int32_t* stream, bint backward) noexcept nogil:
    if addressing == ABSOLUTE:
        prefetch(<const char*>values + (-AHEAD if backward else AHEAD))
        prefetch(<const char*>stream + (-AHEAD if backward else AHEAD) // 2)
    if addressing != ABSOLUTE or length > UNROLLED:
        prefetch_values(values, length, backward)


cdef inline void prefetch_values(const scalar* values, Py_ssize_t count,
                                 bint backward) noexcept nogil:
    cdef const char* line = <const char*>values + (-AHEAD if backward else AHEAD)
    cdef const char* end = line + count * sizeof(scalar)
    while count > 2 and line < end:
        prefetch(line)
        line += 64
