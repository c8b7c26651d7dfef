# Solve the systems of one tile: down the band and up again, a block of rows at a time.
#
# Step t takes in row t and yields unknown t - reach. Rows of the identity stand before and after
# the matrix, so no step is special. Scratch holds one segment of steps; where a system has more,
# the window is saved at the start of each, and the way up repeats their elimination.

cdef Py_ssize_t place_scratch(Tile* tile, number* slots) noexcept nogil:
    """Lay out the scratch, which begins with `slots`, and count its numbers."""
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t n_slots = (plan.segment + upper_width(plan.form)) * slot_size(plan)
    cdef Py_ssize_t n_rows = 0 if plan.replay else plan.block * (2 * plan.form.reach + 2)
    cdef Py_ssize_t n_windows = (1 + (plan.steps - 1) // plan.segment) * carried_size(plan)
    if slots != NULL:
        tile.rows = slots + n_slots * tile.width.groups
        tile.windows = slots + (n_slots + n_rows) * tile.width.groups
    return (n_slots + n_rows + n_windows) * tile.width.groups


cdef bint solve_tile(const Tile* tile, number* slots) noexcept nogil:
    """Whether any system failed."""
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t s, segment = plan.segment, last = (plan.steps - 1) // segment
    cdef Py_ssize_t carried = carried_size(plan) * tile.width.groups
    cdef Block block = slot_block(tile)
    cdef number* windows = <number*>tile.windows
    cdef int width = upper_width(plan.form)
    start_windows(tile, windows)
    for s in range(last):
        memcpy(windows + (s + 1) * carried, windows, carried * sizeof(number))
        sweep_down(tile, s * segment, (s + 1) * segment, slots)
    sweep_down(tile, last * segment, plan.steps, slots)

    if plan.form.spikes:
        scatter(&tile.lines[OUT], 0, carried_size(plan), windows, window_block(tile))
    if plan.form.spikes or (plan.factor.steps != NULL and not plan.replay):
        return False  # the windows or the recorded factor were the goal

    cdef number* after = slots + (plan.steps - last * segment) * block.row_step
    gather(&tile.lines[END], 0, width, 0, after, block)
    sweep_up(tile, last * segment, plan.steps, slots)
    for s in range(last - 1, -1, -1):
        memcpy(slots + segment * block.row_step, slots, width * block.row_step * sizeof(number))
        memcpy(windows, windows + (s + 1) * carried, carried * sizeof(number))
        sweep_down(tile, s * segment, (s + 1) * segment, slots)
        sweep_up(tile, s * segment, (s + 1) * segment, slots)
    if plan.chunks:
        scatter(&tile.lines[OUT], -plan.form.reach, 0, slots, block)
    return mark_failures(tile, slots)


cdef inline Block slot_block(const Tile* tile) noexcept nogil:
    return block_of(slot_size(tile.plan) * tile.width.groups, slot_size(tile.plan), tile.width)


cdef inline Block window_block(const Tile* tile) noexcept nogil:
    return block_of(1, carried_size(tile.plan), tile.width)


cdef void start_windows(const Tile* tile, number* windows) noexcept nogil:
    """The given first windows of chunks; otherwise rows of the identity, with zero on the right."""
    cdef int k, reach = tile.plan.form.reach
    gather(&tile.lines[START], 0, carried_size(tile.plan), 0, windows, window_block(tile))
    if not (tile.plan.chunks or tile.plan.replay):
        for k in range(reach):
            fill(windows + k * (reach + 1), window_block(tile), 1)


cdef void sweep_down(
    const Tile* tile, Py_ssize_t first, Py_ssize_t stop, number* slots
) noexcept nogil:
    cdef const Plan* plan = tile.plan
    cdef int parts = sizeof(number) // sizeof(vector)
    cdef Py_ssize_t start = first
    cdef Lookahead ahead
    cdef Descent descent = Descent(0, tile.width.groups, tile.windows, NULL, plan.factor, &ahead)
    choose_streams(tile, &ahead)
    while start < stop:
        descent.count = min(plan.block, stop - start)
        if plan.replay:
            move_vector(tile, RHS, start, start + descent.count, slots, slot_block(tile))
        else:
            descent.rows = tile.rows
            gather_rows(tile, start, start + descent.count, start == first, <number*>tile.rows)
        if plan.factor.steps != NULL:
            descent.factor.steps = plan.factor.steps + start * step_size(plan.form) * parts
            descent.factor.upper = plan.factor.upper + start * upper_width(plan.form) * parts
        if plan.span > 1 or start == first:  # the hardware keeps ahead of a single system
            choose_offsets(tile, start, descent.count, &ahead)
        descend(plan.form, descent, slots)
        slots += descent.count * slot_size(plan) * tile.width.groups
        start += descent.count


cdef inline void gather_rows(
    const Tile* tile, Py_ssize_t first, Py_ssize_t stop, bint fresh, number* rows
) noexcept nogil:
    """Read a block of the matrix and the right-hand sides, over the last block unless `fresh`."""
    cdef const Plan* plan = tile.plan
    cdef int k, reach = plan.form.reach
    cdef Block block = block_of((2 * reach + 2) * tile.width.groups, 2 * reach + 2, tile.width)
    if plan.folded:
        if fresh or first - plan.block < reach:  # otherwise the zeros are still there
            clear_odd_diagonals(reach, plan.block if fresh else min(reach, plan.block), rows, block)
        gather_folded_band(&tile.lines[DIAGONALS], reach // 2, first, stop, rows, block)
    else:
        for k in range(2 * reach + 1):
            gather(&tile.lines[DIAGONALS + k], first, stop, k == reach, rows + k, block)
    move_vector(tile, RHS, first, stop, rows + 2 * reach + 1, block)


cdef void sweep_up(
    const Tile* tile, Py_ssize_t first, Py_ssize_t stop, number* slots
) noexcept nogil:
    """Writes only rows that have been read for the last time, so the output may be the input."""
    cdef const Plan* plan = tile.plan
    cdef int width = upper_width(plan.form), parts = sizeof(number) // sizeof(vector)
    cdef Block block = slot_block(tile)
    cdef Py_ssize_t start = first + (stop - first - 1) // plan.block * plan.block
    cdef number* y
    while start >= first:
        y = slots + (start - first) * block.row_step
        ascend(
            width, stop - start, tile.width.groups, y,
            plan.factor.upper + start * width * parts if plan.replay else NULL,
        )
        move_vector(tile, OUT, start, stop, y + plan.form.reach * block.row_step, block)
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


cdef bint mark_failures(const Tile* tile, const number* slots) noexcept nogil:
    """Any fault reaches the first unknown. Fill the systems where it did with NaN."""
    cdef const Line* out = &tile.lines[OUT]
    cdef int g, k
    cdef Py_ssize_t i
    cdef bint failed = False
    cdef number not_a_number
    cdef vector zero_if_finite
    cdef char* start
    assign(&not_a_number, splat(NAN))
    for g in range(tile.width.groups):
        zero_if_finite = size(scaled(slots[g * slot_size(tile.plan)], splat(0)))
        for k in range(systems_in(g, &tile.width)):
            if lane(zero_if_finite, k) != 0:
                failed, start = True, out.data + g * out.group_step + k * out.lane_step
                for i in range(out.first, out.stop):
                    extract(&not_a_number, 0, <loose_real*>(start + i * out.row_step))
    return failed
