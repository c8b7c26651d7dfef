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
        tile.rows = slots + n_slots * tile.groups
        tile.windows = slots + (n_slots + n_rows) * tile.groups
    return (n_slots + n_rows + n_windows) * tile.groups


cdef bint solve_tile(Tile* tile, number* slots) noexcept nogil:
    """Whether any system failed."""
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t s, last = (plan.steps - 1) // plan.segment
    cdef Py_ssize_t carried = carried_size(plan) * tile.groups
    cdef Py_ssize_t row_size = slot_size(plan) * tile.groups
    cdef number* windows = <number*>tile.windows
    start_windows(tile, windows)
    for s in range(last):
        memcpy(windows + (s + 1) * carried, windows, carried * sizeof(number))
        sweep_down(tile, s * plan.segment, (s + 1) * plan.segment, slots)
    sweep_down(tile, last * plan.segment, plan.steps, slots)
    if plan.form.spikes:
        scatter(&tile.lines[OUT], 0, carried_size(plan), windows, window_block(tile))
        return False
    if plan.factor.steps != NULL and not plan.replay:
        return False
    gather(
        &tile.lines[END], 0, upper_width(plan.form), 0,
        slots + (plan.steps - last * plan.segment) * row_size, slot_block(tile),
    )
    sweep_up(tile, last * plan.segment, plan.steps, slots)
    for s in range(last - 1, -1, -1):
        memcpy(
            slots + plan.segment * row_size, slots,
            upper_width(plan.form) * row_size * sizeof(number),
        )
        memcpy(windows, windows + (s + 1) * carried, carried * sizeof(number))
        sweep_down(tile, s * plan.segment, (s + 1) * plan.segment, slots)
        sweep_up(tile, s * plan.segment, (s + 1) * plan.segment, slots)
    if plan.chunks:
        scatter(&tile.lines[OUT], -plan.form.reach, 0, slots, slot_block(tile))
    return mark_failures(tile, slots)


cdef inline Block slot_block(const Tile* tile) noexcept nogil:
    return Block(slot_size(tile.plan) * tile.groups, slot_size(tile.plan), tile.lanes)


cdef inline Block window_block(const Tile* tile) noexcept nogil:
    return Block(1, carried_size(tile.plan), tile.lanes)


cdef void start_windows(const Tile* tile, number* windows) noexcept nogil:
    cdef int k, reach = tile.plan.form.reach
    gather(&tile.lines[START], 0, carried_size(tile.plan), 0, windows, window_block(tile))
    if not (tile.plan.chunks or tile.plan.replay):
        for k in range(reach):
            fill(windows + k * (reach + 1), window_block(tile), 1)


cdef void sweep_down(
    const Tile* tile, Py_ssize_t first, Py_ssize_t stop, number* slots
) noexcept nogil:
    cdef const Plan* plan = tile.plan
    cdef int k, reach = plan.form.reach, parts = sizeof(number) // sizeof(vector)
    cdef Block block = Block((2 * reach + 2) * tile.groups, 2 * reach + 2, tile.lanes)
    cdef number* rows = <number*>tile.rows
    cdef Lookahead ahead
    cdef Descent descent = Descent(0, tile.groups, tile.windows, rows, plan.factor, &ahead)
    cdef Py_ssize_t end
    choose_streams(tile, &ahead)
    while first < stop:
        end = min(first + plan.block, stop)
        if plan.replay:
            descent.rows = NULL
            move_vector(tile, RHS, first, end, slots, slot_block(tile))
        else:
            if plan.folded:
                gather_folded_band(&tile.lines[DIAGONALS], reach // 2, first, end, rows, block)
            else:
                for k in range(2 * reach + 1):
                    gather(&tile.lines[DIAGONALS + k], first, end, k == reach, rows + k, block)
            move_vector(tile, RHS, first, end, rows + 2 * reach + 1, block)
        if plan.factor.steps != NULL:
            descent.factor.steps = plan.factor.steps + first * step_size(plan.form) * parts
            descent.factor.upper = plan.factor.upper + first * upper_width(plan.form) * parts
        descent.count = end - first
        choose_offsets(tile, first, descent.count, &ahead)
        descend(plan.form, descent, slots)
        slots += descent.count * slot_size(plan) * tile.groups
        first = end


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
            width, stop - start, tile.groups, y,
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
    cdef int k
    cdef Py_ssize_t i
    cdef bint failed = False
    cdef number not_a_number
    cdef vector zero_if_finite
    assign(&not_a_number, splat(NAN))
    for k in range(tile.lanes):
        zero_if_finite = size(scaled(slots[k // LANES * slot_size(tile.plan)], splat(0)))
        if lane(zero_if_finite, k % LANES) != 0:
            failed = True
            for i in range(out.first, out.stop):
                extract(not_a_number, 0, <loose_real*>(out.data + k * out.lane_step + i * out.row_step))
    return failed
