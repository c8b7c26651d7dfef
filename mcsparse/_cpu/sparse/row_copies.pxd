"""Scale and permute the rows of one task, just before or after its sweep, while they are cached."""

from libc.stdint cimport int32_t

from mcsparse._cpu.scalars cimport conjugate, scalar
from mcsparse._cpu.sparse.arithmetic cimport repeatable_times, vector
from mcsparse._cpu.sparse.layout cimport LISTED, Layout, Run, row_of
from mcsparse._cpu.sparse.tasks cimport Cursor

cdef enum:
    CHUNK = 8  # values that are loaded before any is stored, so that the compiler can use SIMD


cdef struct Copy:
    # target[target_rows[i]] = scale[i] * source[source_rows[i]]; NULL leaves a step out.
    const void* source
    const int32_t* source_rows
    void* target
    const int32_t* target_rows
    Py_ssize_t width
    bint conjugates  # the scale


cdef inline void copy_task(Layout layout, const Cursor* task, const Copy* copy,
                           const scalar* scale, vector* _like) noexcept nogil:
    cdef Py_ssize_t number, member, count
    cdef const Run* run
    if task.n_rows:
        copy_range(copy, task.first_row, task.n_rows, scale, _like)
        return
    for number in range(task.first, task.stop):
        run = &layout.runs[number]
        if run.kind == LISTED:
            for member in range(run.count):
                copy_row(copy, row_of(layout, run, member).number, scale, _like)
        else:
            count = run.count
            member = 0 if layout.step > 0 else count - 1
            copy_range(copy, row_of(layout, run, member).number, count, scale, _like)


cdef inline void copy_range(const Copy* copy, Py_ssize_t row, Py_ssize_t count,
                            const scalar* scale, vector* _like) noexcept nogil:
    cdef Py_ssize_t lane, stop = row + count
    cdef const vector* source = <const vector*>copy.source
    cdef vector* target = <vector*>copy.target
    cdef vector chunk[CHUNK]
    if copy.width == 1 and scale != NULL and copy.source_rows == copy.target_rows == NULL:
        while row + CHUNK <= stop:
            for lane in range(CHUNK):
                chunk[lane] = scaled_entry(copy, scale, row + lane, source[row + lane])
            for lane in range(CHUNK):
                target[row + lane] = chunk[lane]
            row += CHUNK
    elif copy.width == 1 and copy.target_rows == NULL and copy.source_rows != NULL:
        while row < stop:
            target[row] = scaled_entry(copy, scale, row, source[copy.source_rows[row]])
            row += 1
    elif copy.width == 1 and copy.target_rows != NULL:
        while row < stop:
            target[copy.target_rows[row]] = scaled_entry(copy, scale, row, source[row])
            row += 1
    while row < stop:
        copy_row(copy, row, scale, _like)
        row += 1


cdef inline void copy_row(const Copy* copy, Py_ssize_t row, const scalar* scale,
                          vector* _like) noexcept nogil:
    cdef Py_ssize_t lane, width = copy.width
    cdef const vector* source = <const vector*>copy.source
    cdef vector* target = <vector*>copy.target
    cdef scalar factor = 1 if scale == NULL else factor_of(copy, scale[row])
    cdef vector chunk[CHUNK]
    source += width * (row if copy.source_rows == NULL else copy.source_rows[row])
    target += width * (row if copy.target_rows == NULL else copy.target_rows[row])
    if width == 1:
        target[0] = repeatable_times(factor, source[0])
        return
    while width >= CHUNK:
        for lane in range(CHUNK):
            chunk[lane] = repeatable_times(factor, source[lane])
        for lane in range(CHUNK):
            target[lane] = chunk[lane]
        source, target, width = source + <int>CHUNK, target + <int>CHUNK, width - CHUNK
    for lane in range(width):
        target[lane] = repeatable_times(factor, source[lane])


cdef inline vector scaled_entry(const Copy* copy, const scalar* scale, Py_ssize_t row,
                                vector entry) noexcept nogil:
    return entry if scale == NULL else repeatable_times(factor_of(copy, scale[row]), entry)


cdef inline scalar factor_of(const Copy* copy, scalar scale) noexcept nogil:
    return conjugate(scale) if copy.conjugates else scale
