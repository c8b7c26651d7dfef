"""The stored form of a strict triangle: rows in sweep order, grouped into runs.

A plain CSR sweep is held back by the wait for the previous unknown, by mispredicted row lengths
and by index loads. So each cache-sized tile of rows takes one of two orders. Where neighbouring
rows share their columns or offsets, it keeps the natural order and stores those once. Elsewhere
it is sorted by dependency level and row length, which gives long runs of independent rows.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

cimport mcsparse._cpu.sparse.inlining
from mcsparse._cpu.sparse.survey cimport NO_STENCIL, Survey, far_end_of

import numpy as np

cdef enum:
    MIN_TILE = 2048
    MAX_TILE = 16384  # for scattered matrices, where only a large tile has work for many threads
    RUN_ROWS = 256  # threads share work at the ends of runs
    MIN_NODE_LENGTH = 6
    LENGTH_CLASSES = 32  # rows of this length or more are sorted as one class
    KEYS_PER_ROW = 12  # a tile that needs more sort keys than this is too deep to gain
    SAMPLE_STEP = 37


cdef struct Builder:
    Py_ssize_t n, step
    const int32_t* indptr
    const int32_t* diagonal
    const int32_t* indices
    const uint8_t* stencils
    Run* runs
    int32_t* stream
    int32_t* starts
    Py_ssize_t n_runs, stream_size, n_entries, bandwidth
    bint has_nodes
    int32_t key_rounding  # makes a key start a new level
    int32_t* order  # of rows that are about to be listed
    int32_t* keys  # of the tile's rows; the slot before them stands for every earlier row
    int32_t* key_starts


cdef class Layout:
    """The runs of one strict triangle of a canonical CSR pattern."""

    def __init__(self, Survey pattern, bint lower):
        cdef Py_ssize_t n = pattern.n, tile, n_tiles, number, count, n_sorted = 0
        cdef Builder builder
        memset(&builder, 0, sizeof(builder))
        builder.n, builder.step = n, 1 if lower else -1
        builder.indptr, builder.indices = pattern.indptr, pattern.indices
        builder.diagonal, builder.stencils = pattern.diagonal, pattern.stencils
        self.n, self.step, self.mean_bandwidth = n, builder.step, sample_bandwidth(&builder)
        self.tile_rows = tile = max(MIN_TILE, min(<Py_ssize_t>self.mean_bandwidth, MAX_TILE))
        builder.key_rounding = LENGTH_CLASSES - 1 if tile == MAX_TILE else 0
        n_tiles = (n + tile - 1) // tile

        runs, starts = np.empty(3 * n + 1, np.int32), np.empty(n + 1, np.int32)
        count = pattern.n_lower if lower else pattern.indptr[n] - pattern.n_lower
        stream = np.empty(count + 1 + (n if lower or pattern.structural_zero is not None else 0),
                          np.int32)
        scratch = np.empty((2 + KEYS_PER_ROW) * min(tile, n) + 2, np.int32)
        tiles = np.empty(n_tiles + 1, np.int32), np.empty(n_tiles + 1, np.uint8)
        cdef int32_t[::1] tile_starts = tiles[0]
        cdef uint8_t[::1] tile_is_sorted = tiles[1]
        builder.runs, builder.stream = <Run*>address(runs), address(stream)
        builder.starts, builder.order = address(starts), address(scratch)
        builder.keys = builder.order + min(tile, n) + 1
        builder.key_starts = builder.keys + min(tile, n)
        with nogil:
            for number in range(n_tiles):
                tile_starts[number] = builder.n_runs
                count = min(tile, n - number * tile)
                tile_is_sorted[number] = (add_tile(&builder, number * tile, count, 1) if lower else
                                          add_tile(&builder, n - 1 - number * tile, count, -1))
                n_sorted += tile_is_sorted[number]
            tile_starts[n_tiles] = builder.n_runs

        runs, stream = trimmed(runs, 3 * builder.n_runs), trimmed(stream, builder.stream_size)
        self.arrays = runs, stream, starts, *tiles
        self.runs, self.stream, self.starts = <Run*>address(runs), address(stream), address(starts)
        self.tile_starts, self.tile_is_sorted = &tile_starts[0], &tile_is_sorted[0]
        self.n_runs, self.n_entries = builder.n_runs, builder.n_entries
        self.stream_size = builder.stream_size
        self.bandwidth, self.has_nodes = builder.bandwidth, builder.has_nodes
        self.is_mostly_sorted = 2 * n_sorted > n_tiles

    def sources(self, Survey pattern):
        """The position in the CSR arrays of each stored value."""
        result = np.empty(self.n_entries, np.intp)
        cdef Py_ssize_t[::1] sources = result
        cdef Py_ssize_t number, member, far_end, t
        cdef Row row
        with nogil:
            for number in range(self.n_runs):
                for member in range(self.runs[number].count):
                    row = row_of(self, &self.runs[number], member)
                    far_end = far_end_of(pattern, row.number, self.step)
                    for t in range(row.length):
                        sources[self.starts[row.number] + t] = far_end + t * self.step
        return result


cdef trimmed(array, Py_ssize_t size):
    # Shrinking in place would keep malloc from reusing the pages for the next layout.
    return array if 10 * size > 9 * len(array) else array[:size + 1].copy()


cdef int32_t* address(int32_t[::1] array):
    return &array[0]


cdef inline Row csr_row(const Builder* builder, Py_ssize_t number, int step) noexcept nogil:
    """Its columns lie `step` apart."""
    cdef Py_ssize_t first = builder.indptr[number], stop = builder.diagonal[number]
    if step > 0:
        return Row(number, stop - first, 0, builder.indices + first)
    first, stop = stop, builder.indptr[number + 1]
    first += first < stop and builder.indices[first] == number
    return Row(number, stop - first, 0, builder.indices + stop - 1)


cdef inline Py_ssize_t bandwidth_of(Row row, int step) noexcept nogil:
    return (row.number - row.columns[0]) * step if row.length else 0


cdef double sample_bandwidth(const Builder* builder) noexcept nogil:
    cdef Py_ssize_t sample, number, n_samples = min(builder.n, 251)
    cdef double total = 0
    for sample in range(n_samples):
        number = <int64_t>sample * builder.n // n_samples
        total += bandwidth_of(csr_row(builder, number, builder.step), builder.step)
    return total / max(n_samples, 1)


cdef inline bint add_tile(Builder* builder, Py_ssize_t first, Py_ssize_t count,
                          int step) noexcept nogil:
    """Add the rows from `first` on, and say whether they were sorted."""
    cdef Py_ssize_t n_keys = 0
    if not shares_columns(builder, first, count, step):
        n_keys = find_keys(builder, first, count, step)
    if 0 < n_keys <= KEYS_PER_ROW * count:
        add_in_key_order(builder, first, count, n_keys, step)
        return True
    add_in_natural_order(builder, first, count, step)
    return False


cdef bint shares_columns(const Builder* builder, Py_ssize_t first, Py_ssize_t count,
                         int step) noexcept nogil:
    """Whether most of a sample of the rows are in a stencil or continue a node."""
    cdef Py_ssize_t sample, row, n_samples = (count - 1) // SAMPLE_STEP, stencil = 0, node = 0
    for sample in range(n_samples):
        row = first + sample * SAMPLE_STEP * step
        stencil += builder.stencils[row] != NO_STENCIL
        node += continues_node(builder, csr_row(builder, row, step), step)
    return 4 * stencil >= 3 * n_samples or 5 * node >= 2 * n_samples


cdef inline bint continues_node(const Builder* builder, Row row, int step) noexcept nogil:
    """Whether the next row's columns are this row's and then this row itself."""
    cdef Row after = csr_row(builder, row.number + step, step)
    cdef Py_ssize_t t
    cdef int32_t differences = 0
    if row.length < MIN_NODE_LENGTH or after.length != row.length + 1:
        return False
    for t in range(row.length):
        differences |= row.columns[t * step] - after.columns[t * step]
    return not differences and after.columns[row.length * step] == row.number


cdef inline Py_ssize_t stencil_size(const Builder* builder, Py_ssize_t first, Py_ssize_t limit,
                                    int step) noexcept nogil:
    cdef const uint8_t* stencils = builder.stencils + first
    cdef Py_ssize_t size = 1
    while size < limit and stencils[size * step] == stencils[0] != NO_STENCIL:
        size += 1
    return size


cdef inline void add_in_natural_order(Builder* builder, Py_ssize_t first, Py_ssize_t count,
                                      int step) noexcept nogil:
    cdef Py_ssize_t size, n_listed = 0
    cdef RunKind kind
    cdef Row row, last
    while count:
        row = last = csr_row(builder, first, step)
        size = stencil_size(builder, first, min(count, RUN_ROWS), step)
        kind = STENCIL if size > 1 else NODE
        while kind == NODE and size < min(count, NODE_ROWS) and continues_node(builder, last, step):
            last, size = csr_row(builder, last.number + step, step), size + 1
        if size == 1:
            builder.order[n_listed], n_listed = first, n_listed + 1
        if n_listed and (size > 1 or count == 1):
            add_listed_rows(builder, builder.order, n_listed, step)
            n_listed = 0
        if size > 1:
            add_shared_run(builder, kind, row, last, size, step)
        first, count = first + size * step, count - size


cdef inline void add_shared_run(Builder* builder, RunKind kind, Row first, Row longest,
                                Py_ssize_t count, int step) noexcept nogil:
    cdef Py_ssize_t member
    cdef int32_t start = builder.n_entries, length = first.length
    cdef int32_t* starts = builder.starts + first.number
    builder.runs[builder.n_runs] = Run(builder.stream_size, length, count, kind)
    builder.n_runs += 1
    builder.has_nodes |= kind == NODE
    write_row(builder.stream + builder.stream_size, first.number, longest,
              first.number if kind == STENCIL else 0, step)
    builder.stream_size += 1 + longest.length
    builder.bandwidth = max(builder.bandwidth, bandwidth_of(longest, step))
    for member in range(count):
        starts[member * step] = start
        start += length + (member if kind == NODE else 0)
    builder.n_entries = start


cdef inline void add_listed_rows(Builder* builder, const int32_t* rows, Py_ssize_t count,
                                 int step) noexcept nogil:
    cdef int32_t* stream = builder.stream + builder.stream_size
    cdef Py_ssize_t member = 0, first, stop, length
    cdef Py_ssize_t start = builder.n_entries, bandwidth = builder.bandwidth
    cdef Row row = csr_row(builder, rows[0], step)
    while member < count:
        first, stop, length = member, min(member + RUN_ROWS, count), row.length
        builder.runs[builder.n_runs] = Run(stream - builder.stream, length, 0, LISTED)
        while member < stop and row.length == length:
            write_row(stream, row.number, row, 0, step)
            builder.starts[row.number] = start
            stream, start, member = stream + 1 + length, start + length, member + 1
            bandwidth = max(bandwidth, bandwidth_of(row, step))
            row = csr_row(builder, rows[min(member, count - 1)], step)
        builder.runs[builder.n_runs].count = member - first
        builder.n_runs += 1
    builder.stream_size, builder.n_entries = stream - builder.stream, start
    builder.bandwidth = bandwidth


cdef inline void write_row(int32_t* stream, Py_ssize_t number, Row row, int32_t origin,
                           int step) noexcept nogil:
    cdef Py_ssize_t t
    stream[0] = number
    for t in range(row.length):
        stream[1 + t] = row.columns[t * step] - origin


cdef inline void add_in_key_order(Builder* builder, Py_ssize_t first, Py_ssize_t count,
                                  Py_ssize_t n_keys, int step) noexcept nogil:
    cdef const int32_t* keys = builder.keys
    cdef int32_t* cursors = builder.key_starts
    cdef int32_t total = 0
    cdef Py_ssize_t member, key
    memset(cursors, 0, n_keys * sizeof(int32_t))
    for member in range(count):
        cursors[keys[member]] += 1
    for key in range(n_keys):
        cursors[key], total = total, total + cursors[key]
    for member in range(count):
        key = keys[member]
        builder.order[cursors[key]], cursors[key] = first + member * step, cursors[key] + 1
    add_listed_rows(builder, builder.order, count, step)


cdef inline Py_ssize_t find_keys(Builder* builder, Py_ssize_t first, Py_ssize_t count,
                                 int step) noexcept nogil:
    """Fill `keys`, and return one more than the largest.

    A row's key is the smallest that exceeds those of the rows it needs and equals its length
    modulo LENGTH_CLASSES. That gives the longest runs; in a scattered matrix they are long anyway,
    and whole levels serve threads better.
    """
    cdef Py_ssize_t member, t
    cdef int32_t key, largest = 0
    cdef int32_t* keys = builder.keys
    cdef Row row
    (keys - 1)[0] = -1
    for member in range(count):
        row = csr_row(builder, first + member * step, step)
        key = -1
        for t in range(row.length):
            key = max(key, keys[max((row.columns[t * step] - first) * step, -1)])
        key = (key | builder.key_rounding) + 1
        key += (min(row.length, LENGTH_CLASSES - 1) - key) & (LENGTH_CLASSES - 1)
        keys[member] = key
        largest = max(largest, key)
    return largest + 1
