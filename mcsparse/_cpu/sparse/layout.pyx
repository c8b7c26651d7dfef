"""The stored form of a strict triangle: rows in sweep order, grouped into runs.

A plain CSR sweep is held back by the wait for the previous unknown, by mispredicted row lengths
and by index loads. So each cache-sized tile of rows takes one of two orders. Where neighbouring
rows share their columns or offsets, it keeps the natural order and stores those once. Elsewhere
it is sorted by dependency level and row length, which gives long runs of independent rows.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

cimport mcsparse._cpu.sparse.inlining

import numpy as np

cdef enum:
    MIN_TILE = 2048
    MAX_TILE = 16384  # for scattered matrices, where only a large tile has work for many threads
    RUN_ROWS = 256  # threads share work at the ends of runs
    MIN_STENCIL_ROWS = 4
    MIN_NODE_LENGTH = 6
    LENGTH_CLASSES = 32  # rows of this length or more are sorted as one class
    KEYS_PER_ROW = 12  # a tile that needs more sort keys than this is too deep to gain
    SAMPLE_STEP = 37


cdef struct Builder:
    Py_ssize_t n, step
    const int32_t* indptr
    const int32_t* diagonal
    const int32_t* indices
    Run* runs
    int32_t* stream
    int32_t* starts
    Py_ssize_t n_runs, stream_size, n_entries, reach
    bint has_nodes
    int32_t* order  # of a sorted tile's rows
    int32_t* keys  # of the tile's rows; the slot before them stands for every earlier row
    int32_t* key_starts


cdef class Layout:
    """The runs of one strict triangle of a canonical CSR pattern."""

    def __init__(self, const int32_t[::1] indptr, const int32_t[::1] diagonal,
                 const int32_t[::1] indices, bint lower):
        cdef Py_ssize_t n = diagonal.shape[0], tile, n_tiles, number, count
        cdef Builder builder
        memset(&builder, 0, sizeof(builder))
        builder.n, builder.step, builder.indptr = n, 1 if lower else -1, &indptr[0]
        builder.diagonal = &diagonal[0] if n else NULL
        builder.indices = &indices[0] if indices.shape[0] else builder.indptr  # never read
        self.n, self.step, self.mean_reach = n, builder.step, sample_reach(&builder)
        self.tile_rows = tile = max(MIN_TILE, min(<Py_ssize_t>self.mean_reach, MAX_TILE))
        n_tiles = (n + tile - 1) // tile

        runs, starts = np.empty(3 * n + 1, np.int32), np.empty(n + 1, np.int32)
        stream = np.empty(indices.shape[0] + n + 1, np.int32)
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
            tile_starts[n_tiles] = builder.n_runs

        runs.resize(3 * builder.n_runs + 1, refcheck=False)
        stream.resize(builder.stream_size + 1, refcheck=False)
        self.arrays = runs, stream, starts, *tiles
        self.runs, self.stream, self.starts = <Run*>address(runs), address(stream), address(starts)
        self.tile_starts, self.tile_is_sorted = &tile_starts[0], &tile_is_sorted[0]
        self.n_runs, self.n_entries = builder.n_runs, builder.n_entries
        self.reach, self.has_nodes = builder.reach, builder.has_nodes

    def sources(self, const int32_t[::1] indptr):
        """The position in the CSR arrays of each stored value."""
        result = np.empty(self.n_entries, np.intp)
        cdef Py_ssize_t[::1] sources = result
        cdef Py_ssize_t number, member, far_end, t
        cdef Row row
        with nogil:
            for number in range(self.n_runs):
                for member in range(self.runs[number].count):
                    row = row_of(self, &self.runs[number], member)
                    far_end = indptr[row.number] if self.step > 0 else indptr[row.number + 1] - 1
                    for t in range(row.length):
                        sources[self.starts[row.number] + t] = far_end + t * self.step
        return result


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


cdef inline Py_ssize_t reach_of(Row row, int step) noexcept nogil:
    return (row.number - row.columns[0]) * step if row.length else 0


cdef double sample_reach(const Builder* builder) noexcept nogil:
    cdef Py_ssize_t sample, number, n_samples = min(builder.n, 251)
    cdef double total = 0
    for sample in range(n_samples):
        number = <int64_t>sample * builder.n // n_samples
        total += reach_of(csr_row(builder, number, builder.step), builder.step)
    return total / max(n_samples, 1)


cdef inline bint add_tile(Builder* builder, Py_ssize_t first, Py_ssize_t count,
                          int step) noexcept nogil:
    """Add the rows from `first` on, and say whether they were sorted."""
    cdef Py_ssize_t member, first_run = builder.n_runs
    if (shares_columns(builder, first, count, step)
            or not sort_by_level(builder, first, count, step)):
        add_in_natural_order(builder, first, count, step)
        return False
    for member in range(count):
        add_listed_row(builder, csr_row(builder, builder.order[member], step), first_run, step)
    return True


cdef bint shares_columns(const Builder* builder, Py_ssize_t first, Py_ssize_t count,
                         int step) noexcept nogil:
    """Whether most of a sample of the rows would continue a stencil or a node."""
    cdef Py_ssize_t sample, row, n_samples = (count - 1) // SAMPLE_STEP, stencil = 0, node = 0
    for sample in range(n_samples):
        row = first + sample * SAMPLE_STEP * step
        stencil += continue_stencil(builder, row, 1, step)
        node += continues_node(builder, csr_row(builder, row, step), step)
    return 4 * stencil >= 3 * n_samples or 5 * node >= 2 * n_samples


cdef inline bint continue_stencil(const Builder* builder, Py_ssize_t row, Py_ssize_t count,
                                  int step) noexcept nogil:
    """Whether the `count` rows after `row` have its offsets, in both triangles."""
    cdef const int32_t* indptr = builder.indptr + (row if step > 0 else row - count)
    cdef const int32_t* indices = builder.indices + indptr[0]
    cdef int32_t length = indptr[1] - indptr[0], differences = 0
    cdef Py_ssize_t t
    for t in range(1, count + 1):
        differences |= indptr[t + 1] - indptr[t] - length
    if differences:
        return False
    for t in range(count * length):
        differences |= indices[t + length] - indices[t] - 1
    return not differences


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
    """How many of `limit` rows have the first one's offsets, or 1 if too few do."""
    cdef Py_ssize_t size = MIN_STENCIL_ROWS, stride = 32
    if limit < size or not continue_stencil(builder, first, size - 1, step):
        return 1
    while stride:
        if size + stride <= limit and continue_stencil(builder, first + (size - 1) * step, stride,
                                                       step):
            size += stride
        else:
            stride >>= 1
    return size


cdef inline void add_in_natural_order(Builder* builder, Py_ssize_t first, Py_ssize_t count,
                                      int step) noexcept nogil:
    cdef Py_ssize_t size, first_run = builder.n_runs
    cdef Row row, last
    while count:
        row = last = csr_row(builder, first, step)
        size = stencil_size(builder, first, min(count, RUN_ROWS), step)
        if size > 1:
            add_run(builder, STENCIL, row, row, size, step)
        else:
            while size < min(count, NODE_ROWS) and continues_node(builder, last, step):
                last, size = csr_row(builder, last.number + step, step), size + 1
            if size > 1:
                add_run(builder, NODE, row, last, size, step)
            else:
                add_listed_row(builder, row, first_run, step)
        first, count = first + size * step, count - size


cdef inline void add_run(Builder* builder, RunKind kind, Row first, Row longest, Py_ssize_t count,
                         int step) noexcept nogil:
    cdef Py_ssize_t member, start = builder.n_entries, length = first.length
    builder.runs[builder.n_runs] = Run(builder.stream_size, length, count, kind)
    builder.n_runs += 1
    builder.has_nodes |= kind == NODE
    add_to_stream(builder, first.number, longest, first.number if kind == STENCIL else 0, step)
    for member in range(count):
        builder.starts[first.number + member * step] = start
        start += length + (member if kind == NODE else 0)
    builder.n_entries = start


cdef inline void add_listed_row(Builder* builder, Row row, Py_ssize_t first_run,
                                int step) noexcept nogil:
    cdef Run* run = builder.runs + max(builder.n_runs - 1, 0)
    if (builder.n_runs > first_run and run.length == row.length and run.kind == LISTED
            and run.count < RUN_ROWS):
        run.count += 1
    else:
        builder.runs[builder.n_runs] = Run(builder.stream_size, row.length, 1, LISTED)
        builder.n_runs += 1
    add_to_stream(builder, row.number, row, 0, step)
    builder.starts[row.number] = builder.n_entries
    builder.n_entries += row.length


cdef inline void add_to_stream(Builder* builder, Py_ssize_t number, Row row, int32_t origin,
                               int step) noexcept nogil:
    cdef int32_t* stream = builder.stream + builder.stream_size
    cdef Py_ssize_t t
    stream[0] = number
    for t in range(row.length):
        stream[1 + t] = row.columns[t * step] - origin
    builder.stream_size += 1 + row.length
    builder.reach = max(builder.reach, reach_of(row, step))


cdef inline bint sort_by_level(Builder* builder, Py_ssize_t first, Py_ssize_t count,
                               int step) noexcept nogil:
    """Fill `order` with the tile's rows, unless its levels are too narrow to gain.

    A row's key is the smallest that exceeds those of the rows it needs and equals its length
    modulo LENGTH_CLASSES.
    """
    cdef Py_ssize_t member, t
    cdef int32_t key, n_keys = 0, total = 0
    cdef int32_t* keys = builder.keys
    cdef int32_t* key_starts = builder.key_starts
    cdef Row row
    (keys - 1)[0] = -1
    for member in range(count):
        row = csr_row(builder, first + member * step, step)
        key = -1
        for t in range(row.length):
            key = max(key, keys[max((row.columns[t * step] - first) * step, -1)])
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
        key_starts[t], total = total, total + key_starts[t]
    for member in range(count):
        builder.order[key_starts[keys[member]]] = first + member * step
        key_starts[keys[member]] += 1
    return True
