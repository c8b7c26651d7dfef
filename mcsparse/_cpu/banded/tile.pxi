# Solve the systems of one tile: down the band and up again, a block of rows at a time.
#
# Step t takes in row t and yields unknown t - lag. Rows of the identity stand before and after
# the matrix, so no step is special. Scratch holds one segment of steps; where a system has more,
# the window is saved at the start of each, and the way up repeats their elimination.

cdef enum:  # what becomes of a tile
    ALL_SOLVED
    SOME_FAULTS
    DECLINED  # by dominant.pxi, with nothing written


cdef Py_ssize_t place_scratch(Tile* tile, char* start) noexcept nogil:
    """Lay out the scratch from `start`, and count its bytes."""
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t k, used, p = plan.stencil.size, unit = tile.width.groups * LANES * plan.item
    cdef Py_ssize_t upper = plan.upper_size if has_separate_upper(plan) and not plan.replay else 0
    cdef void** parts[7]
    cdef Py_ssize_t sizes[7]
    parts[0], sizes[0] = &tile.slots, (plan.segment + plan.known + 1) * (plan.slot_size - upper)
    parts[1], sizes[1] = &tile.upper, plan.segment * upper
    parts[2], sizes[2] = &tile.rows, plan.rows_size
    parts[3], sizes[3] = &tile.gauges, GAUGES
    parts[4], sizes[4] = &tile.unsolved, 1
    parts[5], sizes[5] = &tile.spare, p * p + 4 * columns_of(plan.stencil)
    parts[6], sizes[6] = &tile.windows, (1 + (plan.steps - 1) // plan.segment) * plan.carried_size
    used = plan.is_dominant * plan.stencil.lower * plan.slot_size * unit  # slots before the first
    for k in range(7):
        parts[k][0] = <void*>(<uintptr_t>start + used)
        used += sizes[k] * unit
    return used


cdef inline bint has_separate_upper(const Plan* plan) noexcept nogil:
    return not (plan.is_narrow or plan.is_dominant)


cdef inline bint has_probe(const Plan* plan) noexcept nogil:
    return not (plan.replay or plan.is_dominant)


cdef int solve_tile(const Tile* tile, number* slots) noexcept nogil:
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t s, segment = plan.segment, last = (plan.steps - 1) // segment
    cdef Py_ssize_t carried = plan.carried_size * tile.width.groups
    cdef Block block = slot_block(tile)
    cdef number* windows = <number*>tile.windows
    cdef number* gauges = <number*>tile.gauges
    cdef number* after = slots + (plan.steps - last * segment) * block.row_step
    cdef bint keeps = False
    memset(gauges, 0, tile.width.groups * GAUGES * sizeof(number))
    start_windows(tile, windows)
    for s in range(last + 1):
        if s < last:
            memcpy(windows + (s + 1) * carried, windows, carried * sizeof(number))
        if not sweep_down(tile, s * segment, min((s + 1) * segment, plan.steps), slots):
            return DECLINED

    if plan.form.spikes:  # the last windows are the goal
        scatter(&tile.lines[OUT], 0, plan.carried_size, windows, window_block(tile))
    else:
        if not plan.chunks:
            keeps = find_unsolved(tile, after - block.row_step) and plan.in_place
        gather(&tile.lines[END], 0, plan.known, 0, after, block)
        if has_probe(plan):
            gather(&tile.lines[NOTHING], 0, plan.known, 0, after + plan.probe_step, block)
        sweep_up(tile, last * segment, plan.steps, slots, keeps)
        for s in range(last - 1, -1, -1):
            move_known(tile, slots)
            memcpy(windows, windows + (s + 1) * carried, carried * sizeof(number))
            sweep_down(tile, s * segment, (s + 1) * segment, slots)
            sweep_up(tile, s * segment, (s + 1) * segment, slots, keeps)
        if not plan.chunks:
            return SOME_FAULTS if write_status(tile, slots) else ALL_SOLVED
        scatter(&tile.lines[OUT], -plan.lag, 0, slots, block)
    scatter(&tile.lines[STATUS], 0, GAUGES, gauges, block_of(1, GAUGES, tile.width))
    return ALL_SOLVED


cdef inline Block slot_block(const Tile* tile) noexcept nogil:
    """Where y and then x lie."""
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t p = plan.stencil.size
    if not has_separate_upper(plan):
        return block_of(plan.slot_size * tile.width.groups, plan.slot_size, tile.width)
    return block_of(p, (1 if plan.replay else 2) * plan.probe_step, tile.width)


cdef inline Block row_block(const Tile* tile) noexcept nogil:
    """Where the gathered rows of a diagonal lie."""
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t entries = 2 * plan.stencil.lower + 2, p = plan.stencil.size
    if plan.is_narrow:
        return block_of(entries * tile.width.groups, entries, tile.width)
    return block_of(p * p, plan.rows_size, tile.width)


cdef inline Block window_block(const Tile* tile) noexcept nogil:
    return block_of(1, tile.plan.carried_size, tile.width)


cdef void start_windows(const Tile* tile, number* windows) noexcept nogil:
    """The given first windows of chunks; otherwise rows of the identity, with zero on the right."""
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t k, rows = plan.stencil.lower * plan.stencil.size
    cdef Py_ssize_t height = rows if plan.is_narrow else height_of(plan.stencil)
    gather(&tile.lines[START], 0, plan.carried_size, 0, windows, window_block(tile))
    if has_probe(plan) and not plan.chunks:
        for k in range(rows):
            fill(windows + k * (height + 1), window_block(tile), 1)


cdef void move_known(const Tile* tile, number* slots) noexcept nogil:
    """Put the first unknowns of a segment where the segment before it looks for them."""
    cdef Block block = slot_block(tile)
    cdef Py_ssize_t g, i, p = tile.plan.stencil.size
    cdef number* x
    for g in range(tile.width.groups):
        for i in range(tile.plan.known - 1, -1, -1):
            x = slots + g * block.group_step + i * block.row_step
            memcpy(x + tile.plan.segment * block.row_step, x, p * sizeof(number))
            if has_probe(tile.plan):
                x += tile.plan.probe_step
                memcpy(x + tile.plan.segment * block.row_step, x, p * sizeof(number))


cdef bint sweep_down(
    const Tile* tile, Py_ssize_t first, Py_ssize_t stop, number* slots
) noexcept nogil:
    """False if the tile is declined."""
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t start = first
    cdef Block block = slot_block(tile)
    cdef number* y = slots
    cdef Lookahead ahead
    cdef Descent descent = Descent(
        0, tile.width.groups, plan.equilibrates, tile.windows, tile.gauges, NULL, plan.factor,
        &ahead,
    )
    # dominant.pxi has no window but the slots before the current one.
    cdef Py_ssize_t before = plan.is_dominant * plan.stencil.lower * block.row_step
    memcpy(y - before, tile.windows, before * sizeof(number))
    if plan.is_narrow:
        choose_streams(tile, &ahead)
    while start < stop:
        descent.count = min(plan.block, stop - start)
        if plan.replay:
            move_vector(tile, RHS, start, start + descent.count, y, block)
        else:
            descent.rows = tile.rows
            gather_rows(tile, start, start + descent.count, start == first, <number*>tile.rows)
        # The hardware keeps ahead of a single system.
        if plan.is_narrow and (plan.span > 1 or start == first):
            choose_offsets(tile, start, descent.count, &ahead)
        if plan.is_dominant:
            if not descend_dominant(tile, &ahead, start, descent.count, y):
                return False
        elif plan.is_narrow:
            descent.factor = factor_at(plan, start)
            descend(plan.form, descent, y)
        else:
            descend_points(tile, start, descent.count, start - first, slots)
        y += descent.count * block.row_step
        start += descent.count
    memcpy(tile.windows, y - before, before * sizeof(number))
    return True


cdef inline void gather_rows(
    const Tile* tile, Py_ssize_t first, Py_ssize_t stop, bint fresh, number* rows
) noexcept nogil:
    """Read a block of the matrix and the right-hand sides, over the last block unless `fresh`."""
    cdef const Plan* plan = tile.plan
    cdef int k, lower = plan.stencil.lower, count = lower + plan.stencil.upper + 1
    cdef Block block = row_block(tile)
    cdef number* rhs = rows + count * plan.diagonal_step
    if plan.folded:
        if fresh or first - plan.block < lower:  # otherwise the zeros are still there
            clear_odd_diagonals(plan, plan.block if fresh else min(lower, plan.block), rows, block)
        gather_folded_band(tile, first, stop, rows, block)
    else:
        for k in range(count):
            gather(
                &tile.lines[DIAGONALS + k], first, stop, k == lower, rows + k * plan.diagonal_step,
                block,
            )
    if not plan.is_narrow:
        block.row_step = plan.stencil.size
    move_vector(tile, RHS, first, stop, rhs, block)


cdef void sweep_up(
    const Tile* tile, Py_ssize_t first, Py_ssize_t stop, number* slots, bint keeps
) noexcept nogil:
    """Writes only rows that have been read for the last time, so the output may be the input."""
    cdef const Plan* plan = tile.plan
    cdef Block block = slot_block(tile)
    cdef Py_ssize_t start = first + (stop - first - 1) // plan.block * plan.block
    cdef number* y
    while start >= first:
        y = slots + (start - first) * block.row_step
        if plan.is_dominant:
            ascend_dominant(tile, stop - start, y)
        elif plan.is_narrow:
            ascend(
                plan.known, stop - start, tile.width.groups, y,
                factor_at(plan, start).upper if plan.replay else NULL, <number*>tile.gauges,
            )
        else:
            ascend_points(tile, start, stop - start, start - first, slots)
        y += plan.lag * block.row_step
        if keeps:
            keep_unsolved(tile, start, stop, y)
        if plan.has_result:
            move_vector(tile, OUT, start, stop, y, block)
        start, stop = start - plan.block, start


cdef inline void move_vector(
    const Tile* tile, int which, Py_ssize_t first, Py_ssize_t stop, number* rows, Block block
) noexcept nogil:
    """Read right-hand sides, or write solutions."""
    cdef const Line* line = &tile.lines[which]
    if tile.plan.folded:
        move_folded(line, first, stop, False, rows, block, which == RHS)
        move_folded(line, first, stop, True, rows, block, which == RHS)
    elif which == RHS:
        gather(line, first, stop, 0, rows, block)
    else:
        scatter(line, first, stop, rows, block)
