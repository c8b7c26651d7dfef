# What the tiles of a job share, and how large they are.

cdef enum:  # a tile's lines
    RHS
    OUT
    START  # for the chunks of a long system: the first window,
    END  # and the unknowns after the last step
    DIAGONALS

cdef enum:
    MAX_LINES = DIAGONALS + MAX_REACH + 1
    MAX_GROUPS = 64
    MAX_BLOCK = 64
    WORK_PER_THREAD = 80_000  # vector updates that pay for waking a thread

cdef enum:
    RUN_BYTES = 512  # the shortest piece of a row that memory delivers at speed
    BLOCK_BYTES = 2048  # of one line in one block; all lines must fit the first cache
    PAGE_BYTES = 4096
    PACKED_BYTES = 1 << 15  # of one line in one tile
    CACHED_BYTES = 1 << 18  # scratch that stays in the second cache
    SEGMENT_BYTES = 1 << 23  # the most scratch that a thread takes for slots

cdef enum:  # how the systems of a tile lie in memory
    INTERLEAVED
    PACKED  # one after another, and short enough for the next tile to fit in cache
    APART


cdef struct Factor:  # of one matrix, as plain reals
    real* steps
    real* upper

cdef struct Plan:
    Form form
    Py_ssize_t m, item  # the order, and the bytes of an entry
    Py_ssize_t steps, segment, block  # all steps; those that scratch holds; those gathered at once
    Py_ssize_t span  # the systems of a tile that lie a lane step apart
    int n_lines, layout
    bint folded, chunks, replay
    Factor factor  # recorded or replayed, if there is one

cdef struct Tile:
    const Plan* plan
    Line lines[MAX_LINES]
    Width width
    Py_ssize_t next  # bytes from this tile's right-hand sides to the next one's
    void* rows  # one block of the matrix and right-hand sides
    void* windows  # the current ones, then those saved


cdef inline int slot_size(const Plan* plan) noexcept nogil:
    """The numbers that a step leaves in scratch."""
    return 1 if plan.replay else upper_width(plan.form) + 1


cdef inline int carried_size(const Plan* plan) noexcept nogil:
    """The numbers that a step hands to the next."""
    return plan.form.reach if plan.replay else window_size(plan.form)


cdef inline int64_t work_per_group(const Plan* plan) noexcept:
    """Roughly the vector updates that one group of lanes takes."""
    return plan.steps * (carried_size(plan) + 2) * (plan.item // <Py_ssize_t>sizeof(real))


cdef void choose_tile(Plan* plan, Tile* tile, Py_ssize_t systems, int stack, bint alone) noexcept:
    """Wide, short blocks where systems are interleaved; narrow, tall ones where they are not.

    `systems` lie along the first batch axis, which is `alone` if there are no others.
    """
    cdef int k, across = 0, along = 0
    for k in range(plan.n_lines):
        if tile.lines[k].lane_step and k != START and k != END:
            across += is_interleaved(&tile.lines[k])
            along += not is_interleaved(&tile.lines[k])
    cdef Py_ssize_t available = (systems + LANES - 1) // LANES
    cdef Py_ssize_t groups = groups_of_rows(plan)
    if across > along:
        groups = groups_of_columns(plan, available)
    if alone and available * work_per_group(plan) >= WORK_PER_THREAD:
        groups = min(groups, (available + 1) // 2)  # leave a tile for another thread
    tile.width.groups = stack or min(groups, available)
    plan.span = LANES if stack else min(tile.width.groups * LANES, systems)

    cdef Py_ssize_t width = tile.width.groups * LANES * plan.item
    plan.block = 2 * LANES if along else 2
    while plan.block < MAX_BLOCK and plan.block * width < BLOCK_BYTES:
        plan.block *= 2
    cdef Py_ssize_t blocks = max(SEGMENT_BYTES // (slot_size(plan) * width * plan.block), 1)
    plan.segment = min(blocks * plan.block, plan.steps)


cdef Py_ssize_t groups_of_rows(const Plan* plan) noexcept:
    """Enough chains to hide a step's latency, but few streams: long rows each need their own."""
    cdef bint is_long = plan.steps > 512
    cdef Py_ssize_t groups = max(8 // LANES, 1 if is_long else 2)
    if plan.form.method == QR and plan.form.reach == 1:
        groups += 2 if is_long else 1
    return max(groups, 128 // plan.steps)  # a tile must also pay for its set-up


cdef Py_ssize_t groups_of_columns(const Plan* plan, Py_ssize_t available) noexcept:
    """Long pieces of each row, within the bounds on scratch."""
    cdef Py_ssize_t width = LANES * plan.item, scratch = plan.steps * slot_size(plan) * width
    cdef Py_ssize_t fitting = min(SEGMENT_BYTES // scratch, MAX_GROUPS)
    if 2 * fitting * width < RUN_BYTES:  # any useful width needs several segments
        return MAX_GROUPS
    if available * width <= PAGE_BYTES and min(available, MAX_GROUPS) <= fitting:
        return fitting  # the hardware would fetch the whole row in any case
    return min(max(RUN_BYTES // width, CACHED_BYTES // scratch), fitting)


cdef void choose_prefetching(Plan* plan, Tile* tile) noexcept:
    cdef Line* line = &tile.lines[RHS]
    cdef Py_ssize_t step = llabs(line.lane_step)
    cdef Py_ssize_t limit = PACKED_BYTES if plan.form.reach == 1 else 4 * PACKED_BYTES
    cdef int k
    if is_interleaved(line):
        plan.layout = INTERLEAVED
    elif step <= 2 * plan.m * llabs(line.row_step) and step * plan.span <= limit:
        plan.layout = PACKED
    else:
        plan.layout = APART
    for k in range(plan.n_lines):
        line = &tile.lines[k]
        line.ahead = 4 * line.row_step
        if not is_interleaved(line):
            line.ahead = 256 if line.row_step > 0 else -256
    tile.lines[OUT].ahead *= -1  # it is written from the last row to the first


cdef inline bint is_interleaved(const Line* line) noexcept:
    return 0 < llabs(line.lane_step) < llabs(line.row_step)
