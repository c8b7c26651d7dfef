# Ask for memory before it is needed, a little with each row of arithmetic. Asked for all at once,
# as a block is gathered, it would stall the core, and the memory would idle during the arithmetic.

cdef enum:
    MAX_STREAMS = 7
    CACHE_LINE = 64


cdef struct Lookahead:  # step i of a block asks for a tile's width of bytes in every stream
    char* streams[MAX_STREAMS]
    Py_ssize_t offsets[MAX_BLOCK]


cdef inline void look_ahead(
    const Lookahead* ahead, int n_streams, Py_ssize_t step, int group, Py_ssize_t size
) noexcept nogil:
    """Ask for the share of one group, which is `size` bytes wide."""
    cdef int j, k
    cdef Py_ssize_t last_byte = ahead.offsets[step] + (group + 1) * size - 1
    for k in range(min(n_streams, MAX_STREAMS)):
        for j in range((size + CACHE_LINE - 1) // CACHE_LINE):
            prefetch(ahead.streams[k] + (last_byte - j * CACHE_LINE))


cdef void choose_streams(const Tile* tile, Lookahead* ahead) noexcept nogil:
    """The lines that are laid out as the right-hand side is; it stands in for the others."""
    cdef const Line* rhs = &tile.lines[RHS]
    cdef const Line* line
    cdef int k
    for k in range(MAX_STREAMS):
        line = &tile.lines[k if k <= OUT else DIAGONALS + k - OUT - 1]
        if line.lane_step != rhs.lane_step and line.row_step != rhs.row_step:
            line = rhs
        elif not (line.lane_step and line.row_step) or (k == OUT and tile.plan.layout != PACKED):
            line = rhs
        ahead.streams[k] = line.data


cdef void choose_offsets(
    const Tile* tile, Py_ssize_t first, Py_ssize_t count, Lookahead* ahead
) noexcept nogil:
    """What `count` steps from `first` ask for: later rows, and then those of the next tile."""
    cdef const Plan* plan = tile.plan
    cdef const Line* line = &tile.lines[RHS]
    cdef Py_ssize_t i, row, place = first + plan.distance, m = plan.m, lanes = tile.lanes
    cdef Py_ssize_t turn, turns, lane, later
    if plan.layout == PACKED:
        for i in range(count):
            ahead.offsets[i] = tile.next + (first + i) * lanes * llabs(line.row_step)
    elif plan.layout == INTERLEAVED:
        for i in range(count):
            later = place + i >= m
            row = place + i - later * m
            if plan.folded:
                row = unfold(row, m)
            ahead.offsets[i] = later * tile.next + row * line.row_step
    else:  # each step asks for `lanes` rows of one lane, and a turn serves every lane
        turn, lane, turns = place // lanes, place % lanes, (m - 1) // lanes + 1
        for i in range(count):
            later = turn >= turns
            row = turn - later * turns
            if plan.folded:
                row = unfold(row, turns)
            ahead.offsets[i] = later * tile.next + row * lanes * line.row_step + lane * line.lane_step
            lane += 1
            if lane == lanes:
                turn, lane = turn + 1, 0
