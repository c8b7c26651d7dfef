from libc.stdint cimport int16_t, int32_t, uint8_t


cdef enum:
    NODE_ROWS = 4  # the most that a node has
    CACHED_ENTRIES = 1000000  # past this many in a triangle, prefetching pays


cdef enum RunKind:  # and what a run keeps in the stream
    # Rows of one length: each row's number, then its columns.
    LISTED
    # Consecutive rows: the first one's number, then the column offsets that all share.
    STENCIL
    # Consecutive rows that each add the one before to its columns, as the unknowns of a mesh node
    # do: the first one's number, then the last one's columns.
    NODE


cdef struct Run:
    int32_t index   # where it starts in the stream
    int32_t length  # entries in its first row
    int16_t count
    int16_t kind


cdef struct Row:
    Py_ssize_t number, length
    Py_ssize_t origin  # what to add to `columns`
    const int32_t* columns  # the farthest from the diagonal comes first, as in the stored values


cdef class Layout:
    cdef readonly Py_ssize_t n, n_runs, n_entries, stream_size, tile_rows
    cdef readonly int step  # 1 for a lower triangle, -1 for an upper one
    cdef readonly Py_ssize_t bandwidth  # the largest distance of an entry from the diagonal
    cdef readonly double mean_bandwidth
    cdef readonly bint has_nodes
    cdef readonly bint is_mostly_sorted  # most of its tiles are
    cdef readonly object arrays
    cdef const Run* runs
    cdef const int32_t* stream
    cdef const int32_t* starts  # of each row's values
    cdef const int32_t* tile_starts  # each tile's first run
    cdef const uint8_t* tile_is_sorted


cdef inline Row row_of(Layout layout, const Run* run, Py_ssize_t member) noexcept nogil:
    cdef const int32_t* stream = layout.stream + run.index
    cdef Py_ssize_t number = stream[0] + member * layout.step
    if run.kind == STENCIL:
        return Row(number, run.length, number, stream + 1)
    if run.kind == NODE:
        return Row(number, run.length + member, 0, stream + 1)
    stream += member * (run.length + 1)
    return Row(stream[0], run.length, 0, stream + 1)


cdef inline Py_ssize_t entry_count(const Run* run) noexcept nogil:
    cdef Py_ssize_t count = run.count
    return count * run.length + (count * (count - 1) >> 1 if run.kind == NODE else 0)
