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

cdef enum:  # how the systems of a tile lie in memory
    INTERLEAVED
    PACKED  # one after another, and short enough for the next tile to fit in cache
    APART


cdef struct Factor:  # of one matrix, as plain reals
    real* steps
    real* upper

cdef struct Plan:
    Form form
    Py_ssize_t m
    Py_ssize_t steps, segment, block  # all steps; those that scratch holds; those gathered at once
    Py_ssize_t distance  # the steps by which prefetching leads
    int n_lines, layout
    bint folded, chunks, replay
    Factor factor  # recorded or replayed, if there is one

cdef struct Tile:
    const Plan* plan
    Line lines[MAX_LINES]
    int lanes, groups
    Py_ssize_t next  # bytes from this tile's right-hand sides to the next one's
    void* rows  # one block of the matrix and right-hand sides
    void* windows  # the current ones, then those saved


cdef inline int slot_size(const Plan* plan) noexcept nogil:
    """The numbers that a step leaves in scratch."""
    return 1 if plan.replay else upper_width(plan.form) + 1


cdef inline int carried_size(const Plan* plan) noexcept nogil:
    """The numbers that a step hands to the next."""
    return plan.form.reach if plan.replay else window_size(plan.form)


cdef void choose_tile(Plan* plan, Tile* tile, Py_ssize_t systems, Py_ssize_t item) noexcept:
    """Wide, short blocks where systems are interleaved; narrow, tall ones where they are not."""
    cdef const Line* rhs = &tile.lines[RHS]
    cdef Py_ssize_t group_bytes = LANES * item, slot_bytes = slot_size(plan) * group_bytes
    cdef Py_ssize_t groups, across = 0, along = 0
    cdef int k
    for k in range(plan.n_lines):
        if tile.lines[k].lane_step and k != START and k != END:
            across += is_interleaved(&tile.lines[k])
            along += not is_interleaved(&tile.lines[k])
    if across > along:
        groups = max(TUNE[2] // group_bytes, TUNE[5] // (plan.steps * slot_bytes))
    else:  # enough chains to hide the latency of a step, and enough work to pay for a tile
        groups = max(TUNE[1] if plan.form.method == QR else TUNE[0], TUNE[11] // plan.steps)
    tile.lanes = min(min(groups, MAX_GROUPS) * LANES, systems)
    tile.groups = groups_of(tile.lanes)

    plan.block = TUNE[3] if not along else 2 * LANES
    while plan.block < MAX_BLOCK and plan.block * tile.groups * group_bytes < TUNE[12]:
        plan.block *= 2
    plan.segment = max(TUNE[4] // (tile.groups * slot_bytes) // plan.block, 1) * plan.block
    plan.segment = min(plan.segment, plan.steps)

    if is_interleaved(rhs):
        plan.layout, plan.distance = INTERLEAVED, plan.block
    elif tile.lanes * llabs(rhs.lane_step) <= min(TUNE[8], 2 * tile.lanes * plan.m * item):
        plan.layout = PACKED
    else:
        plan.layout, plan.distance = APART, plan.block + tile.lanes
    for k in range(plan.n_lines):
        tile.lines[k].ahead = 4 * tile.lines[k].row_step
        if not is_interleaved(&tile.lines[k]):
            tile.lines[k].ahead = 256 if tile.lines[k].row_step > 0 else -256
    tile.lines[OUT].ahead *= -1  # it is written from the last row to the first


cdef inline bint is_interleaved(const Line* line) noexcept:
    return 0 < llabs(line.lane_step) < llabs(line.row_step)
