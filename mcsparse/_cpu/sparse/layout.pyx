"""The stored form of a strict triangle: rows in sweep order, grouped into runs.

A plain CSR sweep is held back by the wait for the previous unknown, by mispredicted row lengths
and by index bytes. So each cache-sized tile of rows takes one of two orders. Where neighbouring
rows share their column offsets, it keeps the natural order and stores the offsets once. Elsewhere
it is sorted by dependency level and row length, which gives long runs of independent rows.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

import os
import numpy as np

cdef enum:
    RUN_ROWS = 256  # threads share work at the ends of runs
    LENGTH_CLASSES = 32  # rows of this length or more are sorted as one class
    KEYS_PER_ROW = 8  # a tile that needs more sort keys than this is too deep to gain
    STENCIL_SLOTS = 1024
    SAMPLE_STEP = 13
cdef int LONG_ROW = int(os.environ.get("LONG", 24))  # from this mean length on, the order of rows no longer matters
cdef int MIN_TILE = int(os.environ.get("TILE", 4096)), MAX_TILE = int(os.environ.get("MAXTILE", 32768))


cdef struct Row:
    Py_ssize_t number, length
    const int32_t* columns  # farthest from the diagonal first, `step` apart


cdef struct Builder:
    Py_ssize_t n, step
    const int32_t* indptr
    const int32_t* diagonal
    const int32_t* indices
    Run* runs
    int32_t* columns
    int32_t* starts
    Py_ssize_t n_runs, n_columns, n_entries, reach
    int32_t* keys  # of the tile's rows; keys[-1] stands for every row before the tile
    int32_t* key_starts
    int32_t* order
    int32_t stencils[STENCIL_SLOTS]  # a hash table of earlier runs, to share their offsets


cdef class Layout:
    """The runs of one strict triangle of a canonical CSR pattern."""

    def __init__(self, const int32_t[::1] indptr, const int32_t[::1] diagonal,
                 const int32_t[::1] indices, bint lower):
        cdef Builder builder
        cdef Py_ssize_t n = diagonal.shape[0], tile, first, size = 0
        builder.n = self.n = n
        builder.step = self.step = 1 if lower else -1
        builder.indptr = &indptr[0]
        builder.diagonal = &diagonal[0] if n else NULL
        builder.indices = &indices[0] if indices.shape[0] else NULL
        builder.n_runs = builder.n_columns = builder.n_entries = builder.reach = 0
        memset(builder.stencils, -1, sizeof(builder.stencils))

        self.mean_reach = sample_reach(&builder)
        tile = min(n, max(MIN_TILE, min(<Py_ssize_t>(4 * self.mean_reach), MAX_TILE)))
        for first in range(n):
            size += (diagonal[first] - indptr[first]) if lower else (indptr[first + 1] - diagonal[first])
        runs = np.empty(3 * (n + 1), np.int32)
        columns = np.empty(size + n + 1, np.int32)
        starts = np.empty(n + 1, np.int32)
        scratch = np.empty((2 + KEYS_PER_ROW) * tile + 2, np.int32)
        builder.runs = <Run*>address(runs)
        builder.columns = address(columns)
        builder.starts = address(starts)
        builder.order = address(scratch)
        builder.keys = builder.order + tile + 1
        builder.key_starts = builder.keys + tile

        with nogil:
            first = 0
            while first < n:
                add_tile(&builder, first, min(tile, n - first))
                first += tile
        builder.runs[builder.n_runs] = Run(n, 0, 0)

        runs.resize(3 * (builder.n_runs + 1), refcheck=False)
        columns.resize(builder.n_columns + 1, refcheck=False)
        self.arrays = runs, columns, starts
        self.runs = <Run*>address(runs)
        self.columns, self.starts = address(columns), address(starts)
        self.n_runs, self.n_entries, self.reach = builder.n_runs, builder.n_entries, builder.reach

    def sources(self, const int32_t[::1] indptr):
        """The position in the CSR arrays of each stored value."""
        result = np.empty(self.n_entries, np.intp)
        cdef Py_ssize_t[::1] sources = result
        cdef Py_ssize_t number, member, row, far_end, t
        cdef const Run* run
        with nogil:
            for number in range(self.n_runs):
                run = &self.runs[number]
                for member in range(row_count(run)):
                    row = row_of(self, run, member)
                    far_end = indptr[row] if self.step > 0 else indptr[row + 1] - 1
                    for t in range(run.length):
                        sources[self.starts[row] + t] = far_end + t * self.step
        return result


cdef int32_t* address(int32_t[::1] array):
    return &array[0]


cdef inline Row row_at(const Builder* builder, Py_ssize_t position) noexcept nogil:
    cdef Row row
    cdef Py_ssize_t first, stop
    if builder.step > 0:
        row.number = position
        first, stop = builder.indptr[position], builder.diagonal[position]
        row.columns = builder.indices + first
    else:
        row.number = builder.n - 1 - position
        first, stop = builder.diagonal[row.number], builder.indptr[row.number + 1]
        first += first < stop and builder.indices[first] == row.number
        row.columns = builder.indices + stop - 1
    row.length = stop - first
    return row


cdef inline Py_ssize_t reach_of(const Builder* builder, Row row) noexcept nogil:
    return (row.number - row.columns[0]) * builder.step if row.length else 0


cdef double sample_reach(const Builder* builder) noexcept nogil:
    cdef Py_ssize_t sample, n_samples = min(builder.n, 251)
    cdef double total = 0
    for sample in range(n_samples):
        total += reach_of(builder, row_at(builder, <int64_t>sample * builder.n // n_samples))
    return total / max(n_samples, 1)


cdef void add_tile(Builder* builder, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    if not suits_natural_order(builder, first, count) and sort_by_level(builder, first, count):
        add_listed_runs(builder, first, count)
    else:
        add_stencil_runs(builder, first, count)


cdef bint suits_natural_order(const Builder* builder, Py_ssize_t first,
                              Py_ssize_t count) noexcept nogil:
    """Whether a sample of the rows is long, or mostly repeats the previous row's offsets."""
    cdef Py_ssize_t sample, t, n_samples = (count - 1) // SAMPLE_STEP, repeats = 0, entries = 0
    cdef Row row, before
    for sample in range(n_samples):
        before = row_at(builder, first + sample * SAMPLE_STEP)
        row = row_at(builder, first + sample * SAMPLE_STEP + 1)
        entries += row.length
        if row.length == before.length:
            t = (row.length - 1) * builder.step
            repeats += row.length == 0 or (row.columns[0] - before.columns[0] == builder.step
                                           and row.columns[t] - before.columns[t] == builder.step)
    return 4 * repeats >= 3 * n_samples or entries >= LONG_ROW * n_samples


cdef bint sort_by_level(Builder* builder, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Fill `order` with the tile's positions, unless its runs would be too short to gain.

    A row's key is the smallest that exceeds those of the rows it needs and equals its length
    modulo LENGTH_CLASSES.
    """
    cdef Py_ssize_t member, t, other, step = builder.step, n_keys = 0, n_runs = 0, total = 0
    cdef Py_ssize_t first_row = row_at(builder, first).number
    cdef int32_t key
    cdef int32_t* keys = builder.keys
    cdef int32_t* key_starts = builder.key_starts
    cdef Row row
    (keys - 1)[0] = -1
    for member in range(count):
        row = row_at(builder, first + member)
        key = -1
        for t in range(row.length):
            other = (row.columns[t * step] - first_row) * step
            key = max(key, keys[max(other, -1)])
        key += 1
        key += (min(row.length, LENGTH_CLASSES - 1) - key) & (LENGTH_CLASSES - 1)
        keys[member] = key
        n_keys = max(n_keys, key + 1)
    if n_keys > KEYS_PER_ROW * count:
        return False

    memset(key_starts, 0, n_keys * sizeof(int32_t))
    for member in range(count):
        key_starts[keys[member]] += 1
    for t in range(n_keys):
        n_runs += key_starts[t] > 0
        key_starts[t], total = total, total + key_starts[t]
    for member in range(count):
        builder.order[key_starts[keys[member]]] = first + member
        key_starts[keys[member]] += 1
    return 3 * n_runs <= 2 * count


cdef void add_listed_runs(Builder* builder, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t member, t, length = -1, run_stop = 0, step = builder.step
    cdef int32_t* columns = builder.columns + builder.n_columns
    cdef Row row
    for member in range(count):
        row = row_at(builder, builder.order[member])
        if row.length != length or member == run_stop:
            length, run_stop = row.length, member + RUN_ROWS
            builder.runs[builder.n_runs] = Run(first + member, length, columns - builder.columns)
            builder.n_runs += 1
        columns[0] = row.number
        for t in range(length):
            columns[1 + t] = row.columns[t * step]
        columns += 1 + length
        builder.starts[row.number] = builder.n_entries
        builder.n_entries += length
        builder.reach = max(builder.reach, reach_of(builder, row))
    builder.n_columns = columns - builder.columns


cdef void add_stencil_runs(Builder* builder, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t position, length = -1, run_stop = 0, index
    cdef const int32_t* offsets = NULL
    cdef Row row
    for position in range(first, first + count):
        row = row_at(builder, position)
        if row.length != length or position == run_stop or not has_offsets(builder, row, offsets):
            length, run_stop = row.length, position + RUN_ROWS
            index = store_offsets(builder, row)
            offsets = builder.columns + index
            builder.runs[builder.n_runs] = Run(position, length, ~index)
            builder.n_runs += 1
            builder.reach = max(builder.reach, reach_of(builder, row))
        builder.starts[row.number] = builder.n_entries
        builder.n_entries += length


cdef inline bint has_offsets(const Builder* builder, Row row,
                             const int32_t* offsets) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(row.length):
        if row.columns[t * builder.step] - row.number != offsets[t]:
            return False
    return True


cdef Py_ssize_t store_offsets(Builder* builder, Row row) noexcept nogil:
    """Where `columns` holds the row's offsets, for the run that is about to be added."""
    cdef Py_ssize_t t, index = builder.n_columns
    cdef uint32_t digest = <uint32_t>reach_of(builder, row) * 31U + <uint32_t>row.length * 1021U
    cdef int32_t* slot = &builder.stencils[digest % <uint32_t>STENCIL_SLOTS]
    cdef const Run* earlier
    if slot[0] >= 0:
        earlier = &builder.runs[slot[0]]
        if earlier.length == row.length and has_offsets(builder, row,
                                                        builder.columns + ~earlier.index):
            return ~earlier.index
    slot[0] = builder.n_runs
    for t in range(row.length):
        builder.columns[index + t] = row.columns[t * builder.step] - row.number
    builder.n_columns += row.length
    return index
