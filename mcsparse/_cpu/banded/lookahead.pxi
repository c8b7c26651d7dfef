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
    cdef bint alike, wanted
    for k in range(MAX_STREAMS):
        line = &tile.lines[k if k <= OUT else min(DIAGONALS + k - OUT, tile.plan.n_lines) - 1]
        alike = line.lane_step == rhs.lane_step or line.row_step == rhs.row_step
        wanted = line.lane_step and line.row_step and (k != OUT or tile.plan.layout == PACKED)
        ahead.streams[k] = line.data if alike and wanted else rhs.data


cdef void choose_offsets(
    const Tile* tile, Py_ssize_t first, Py_ssize_t count, Lookahead* ahead
) noexcept nogil:
    """What `count` steps from `first` ask for: later rows, and then those of the next tile."""
    cdef Line line = tile.lines[RHS]
    cdef Py_ssize_t i, row, later, turn, turns, lane, lanes = tile.plan.span, next_tile = tile.next
    cdef Py_ssize_t place = first + tile.plan.block, m = tile.plan.m
    cdef Py_ssize_t width = tile.width.groups * LANES * tile.plan.item
    cdef bint folded = tile.plan.folded
    if tile.plan.layout == PACKED:
        place = next_tile + first * width
        for i in range(count):
            ahead.offsets[i], place = place, place + width
    elif tile.plan.layout == INTERLEAVED:
        for i in range(count):
            later = place + i >= m
            row = unfold(place + i - later * m, m) if folded else place + i - later * m
            ahead.offsets[i] = later * next_tile + row * line.row_step
    else:  # each step asks for `lanes` rows of one lane, and a turn serves every lane
        turn, lane, turns = place // lanes + 1, place % lanes, (m - 1) // lanes + 1
        i = 0
        while i < count:
            later = turn >= turns
            row = lanes * (unfold(turn - later * turns, turns) if folded else turn - later * turns)
            while i < count and lane < lanes:
                ahead.offsets[i] = later * next_tile + row * line.row_step + lane * line.lane_step
                i, lane = i + 1, lane + 1
            turn, lane = turn + 1, 0


cdef inline void look_ahead_of_points(
    const Tile* tile, Py_ssize_t first, Py_ssize_t turn, int group
) noexcept nogil:
    if tile.plan.span > 1 and not tile.plan.folded:
        ask_for_next_block(tile, first, turn, group)


cdef void ask_for_next_block(
    const Tile* tile, Py_ssize_t first, Py_ssize_t turn, int group
) noexcept nogil:
    """One share of the block after that from `first`, in which each step has its `turn`."""
    cdef const Plan* plan = tile.plan
    cdef const Line* line
    cdef Py_ssize_t k, at, row = first + plan.block, later = 0, p = plan.stencil.size
    cdef char* start
    if row >= plan.m:
        row, later = 0, plan.span
    for k in range(plan.n_lines):
        line = &tile.lines[k]
        if not line.share:
            continue
        start = line.data + group * line.group_step + later * line.lane_step + row * line.row_step
        if is_interleaved(line):
            start += turn // p * line.row_step + turn % p * line.share
        else:
            start += <size_t>turn % LANES * line.lane_step + <size_t>turn // LANES * line.share
        at = 0
        while at < line.share:
            prefetch(start + at)
            at += CACHE_LINE
