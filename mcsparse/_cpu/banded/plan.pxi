# What the tiles of a job share, and how large they are.

cdef enum:  # a tile's lines
    RHS
    OUT
    START  # for the chunks of a long system: the first window,
    END  # and the unknowns after the last step
    NOTHING  # a line of no rows
    STATUS  # of each system; for chunks, their gauges
    DIAGONALS

cdef enum:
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
    Py_ssize_t width  # no row of U has an entry farther from the diagonal

cdef struct Stencil:  # the matrix as it is eliminated, after any folding
    int method
    int size  # of a block
    int lower, upper  # the diagonals of blocks

cdef struct Plan:
    Stencil stencil
    bint is_dominant  # then dominant.pxi runs the stencil
    bint is_narrow  # then rows.pxi runs the `form`; otherwise panels.pxi runs the stencil
    Form form
    Py_ssize_t m, item  # the order, and the bytes of an entry
    Py_ssize_t steps, segment, block  # all steps; those that scratch holds; those gathered at once
    Py_ssize_t lag  # step t yields unknown t - lag
    Py_ssize_t known  # the later points that substitution looks at
    Py_ssize_t span  # the systems of a tile that lie a lane step apart
    # The numbers that a step leaves in scratch, hands to the next, and records as itself and in U:
    Py_ssize_t slot_size, carried_size, step_size, upper_size
    Py_ssize_t rows_size, diagonal_step  # the numbers of a gathered block, and of a diagonal in it
    Py_ssize_t probe_step  # from a y to the probe's
    int n_lines, layout
    bint folded, chunks, replay, equilibrates
    bint runs_along  # the rows of some operand lie closer than its systems
    bint transposed  # blocks are gathered by columns
    bint has_result  # otherwise only the status or the factor is wanted
    bint in_place, keeps_failed  # see `find_unsolved`
    Factor factor  # recorded or replayed, if there is one

cdef struct Tile:
    const Plan* plan
    Line* lines
    Width width
    Py_ssize_t next  # bytes from this tile's right-hand sides to the next one's
    void* slots
    void* upper  # the rows of U, unless the band is narrow
    void* rows  # one block of the matrix and right-hand sides
    void* gauges
    void* unsolved  # a mask for each group
    void* spare
    void* windows  # the current ones, then those saved


cdef inline int height_of(Stencil s) noexcept nogil:
    """The rows of a panel's window."""
    return (s.lower + 1) * s.size


cdef inline int columns_of(Stencil s) noexcept nogil:
    return (s.lower + s.upper + 1) * s.size


cdef inline Stencil band_of(int half_bandwidth) noexcept nogil:
    return Stencil(PIVOT, 1, half_bandwidth, half_bandwidth)


cdef inline Stencil blocks_of(int size) noexcept nogil:
    return Stencil(PIVOT, size, 1, 1)


cdef inline Factor factor_at(const Plan* plan, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t reals = step * (1 if plan.item == sizeof(real) else 2)
    if plan.factor.steps == NULL:
        return plan.factor
    return Factor(
        plan.factor.steps + reals * plan.step_size, plan.factor.upper + reals * plan.upper_size,
        plan.factor.width,
    )


cdef void count_numbers(Plan* plan) noexcept:
    """Find the sizes that follow from the form or the stencil."""
    cdef Stencil s = plan.stencil
    cdef Py_ssize_t k, height = height_of(s), columns = columns_of(s)
    if plan.is_dominant:
        plan.steps, plan.lag, plan.known = plan.m, 0, s.upper
        plan.slot_size = dominant_place(s, s.size)
        plan.carried_size = s.lower * plan.slot_size + height
        return
    if plan.is_narrow:
        plan.known = plan.upper_size = upper_width(plan.form)
        plan.step_size = 1 + step_size(plan.form)
        plan.carried_size = s.lower if plan.replay else window_size(plan.form)
    else:
        plan.known, plan.upper_size, plan.step_size = s.lower + s.upper, s.size * (columns - 1), 0
        for k in range(s.size):
            plan.step_size += 1 + step_size(step_form(s, k))
        plan.carried_size = height if plan.replay else height * (columns + 2)
    plan.slot_size = s.size + (0 if plan.replay else s.size + plan.upper_size)


cdef inline int64_t work_per_group(const Plan* plan) noexcept:
    """Roughly the vector updates that one group of lanes takes."""
    cdef int64_t updates = (plan.carried_size + 2) * plan.stencil.size
    return plan.steps * updates * (plan.item // <Py_ssize_t>sizeof(real))


cdef void choose_tile(Plan* plan, Tile* tile, Py_ssize_t systems, int stack, bint alone) noexcept:
    """Wide, short blocks where systems are interleaved; narrow, tall ones where they are not.

    `systems` lie along the first batch axis, which is `alone` if there are no others.
    """
    cdef int k, across = 0, along = 0
    for k in range(plan.n_lines):
        if tile.lines[k].lane_step and not START <= k <= STATUS:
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

    plan.runs_along = along > 0
    choose_block(plan, tile)


cdef void choose_block(Plan* plan, const Tile* tile) noexcept:
    """How many steps are gathered and held at once."""
    cdef Py_ssize_t width = tile.width.groups * LANES * plan.item
    cdef Py_ssize_t p = plan.stencil.size, diagonals = plan.stencil.lower + plan.stencil.upper + 1
    plan.block = 2
    while plan.runs_along and plan.block * p < 2 * LANES:
        plan.block *= 2
    while plan.block < MAX_BLOCK and plan.block * p * p * width < BLOCK_BYTES:
        if not plan.is_narrow and plan.block * p * p * diagonals * width >= 4 * BLOCK_BYTES:
            break
        plan.block *= 2
    plan.diagonal_step = 1 if plan.is_narrow else plan.block * p * p + 1  # odd, for the cache
    plan.rows_size = plan.block * p + (0 if plan.replay else diagonals * (plan.block * p * p + 1))
    # In a very wide band, the saved windows must not outweigh the slots.
    cdef Py_ssize_t steps = max(
        SEGMENT_BYTES // (plan.slot_size * width),
        <Py_ssize_t>sqrt(<double>plan.steps * plan.carried_size / plan.slot_size),
    )
    plan.segment = min(max(steps // plan.block, 1) * plan.block, plan.steps)
    plan.probe_step = 1 if plan.is_narrow else (plan.segment + plan.known) * p | 1


cdef Py_ssize_t groups_of_rows(const Plan* plan) noexcept:
    """Enough chains to hide a step's latency, but few streams: long rows each need their own."""
    if not plan.is_narrow:  # its steps are long, or if they are replayed, share their numbers
        return TOGETHER if plan.replay else max(256 // work_per_group(plan), 1)
    cdef bint is_long = plan.steps > 512
    cdef Py_ssize_t groups = max(8 // LANES, 1 if is_long else 2)
    if plan.form.method == QR and plan.form.half_bandwidth == 1:
        groups += 2 if is_long else 1
    return max(groups, 128 // plan.steps)  # a tile must also pay for its set-up


cdef Py_ssize_t groups_of_columns(const Plan* plan, Py_ssize_t available) noexcept:
    """Long pieces of each row, within the bounds on scratch."""
    cdef Py_ssize_t width = LANES * plan.item, scratch = plan.steps * plan.slot_size * width
    cdef Py_ssize_t fitting = min(SEGMENT_BYTES // scratch, MAX_GROUPS)
    if not plan.is_narrow:  # the windows must stay in the cache
        fitting = min(max(fitting, 2), CACHED_BYTES // (plan.carried_size * width))
        return max(min(RUN_BYTES // (width * plan.stencil.size), fitting), groups_of_rows(plan))
    if 2 * fitting * width < RUN_BYTES:  # any useful width needs several segments
        return MAX_GROUPS
    if available * width <= PAGE_BYTES and min(available, MAX_GROUPS) <= fitting:
        return fitting  # the hardware would fetch the whole row in any case
    return min(max(RUN_BYTES // width, CACHED_BYTES // scratch), fitting)


cdef void choose_prefetching(Plan* plan, Tile* tile) noexcept:
    cdef Line* line = &tile.lines[RHS]
    cdef Py_ssize_t step = llabs(line.lane_step)
    cdef Py_ssize_t limit = PACKED_BYTES if plan.form.half_bandwidth == 1 else 4 * PACKED_BYTES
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
        if line.lane_step and (k == RHS or (k >= DIAGONALS and not plan.replay)):
            step = line.lane_step if is_interleaved(line) else line.row_step
            if 0 < step <= 2 * line.height * line.width * plan.item:
                line.share = LANES * step // plan.stencil.size
    tile.lines[OUT].ahead *= -1  # it is written from the last row to the first


cdef inline bint is_interleaved(const Line* line) noexcept nogil:
    return 0 < llabs(line.lane_step) < llabs(line.row_step)
