# The steps of recurrences.pxd for any bandwidth and block size, with the window in memory.
#
# A point is a row of blocks, or a row where blocks are 1 x 1. Its rows join the window together,
# and as many steps then each move the window up and left by one. So blocks cost less than the band
# that holds them, and pivots still come from the next point. The window has the columns of the
# band, then the right-hand side and the probe. Scratch is ordered by group of lanes, then by point.

cdef inline Form step_form(Stencil s, int k) noexcept nogil:
    """Step `k` of a point clears all the rows that are left."""
    return Form(s.method, height_of(s) - 1 - k, 0, 0)


cdef inline void take_point(
    Stencil s, const Tile* tile, const number* entries, const number* rhs, number* window,
    number* scales,
) noexcept nogil:
    """Put the equilibrated rows of a point at the foot of the window."""
    cdef const Plan* plan = tile.plan
    cdef int r, c, k, p = s.size
    cdef Py_ssize_t height = height_of(s), columns = columns_of(s), apart = plan.diagonal_step
    cdef int down = 1 if plan.transposed and p > 1 else p
    cdef int across = p if plan.transposed and p > 1 else 1
    cdef Scaling scaling = scaling_of(plan.equilibrates)
    cdef vector scale
    cdef number* row
    for r in range(p):
        scale, row = splat(0), window + s.lower * p + r
        for k in range(s.lower + s.upper + 1):
            for c in range(p):
                scale = maximum(scale, exponent_of(&scaling, entries[k * apart + c * across]))
        scale = bits_xor(scale, scaling.flipped)
        for k in range(s.lower + s.upper + 1):
            for c in range(p):
                row[(k * p + c) * height] = scaled(entries[k * apart + c * across], scale)
        row[columns * height] = scaled(rhs[r], scale)
        assign(row + (columns + 1) * height, splat(0))
        assign(scales + r, scale)
        entries += down
    for c in range(columns - p, columns):
        for r in range(s.lower * p):
            assign(window + c * height + r, splat(0))


cdef inline bint clear_column(
    Stencil s, int k, number* window, number* step, number* y, number* probe, number* upper,
    number* gauges,
) noexcept nogil:
    """Step `k` of a point."""
    cdef Form form = step_form(s, k)
    cdef Py_ssize_t c, height = height_of(s)
    cdef bint swaps = needs_swaps(form, window)
    cdef number* column = window
    choose_step(form, swaps, window, step)
    for c in range(columns_of(s) - 1 - k):
        upper[c] = product(apply_step(form, step, swaps, column + height, column), step[0])
        column += height
    column = window + columns_of(s) * height
    y[0] = product(apply_step(form, step, swaps, column, column), step[0])
    probe[0] = advance_probe(form, step, swaps, column + height, column + height, gauges)
    return swaps


cdef inline void eliminate_points_as(
    Stencil s, bint is_small, const Tile* tile, Py_ssize_t first, Py_ssize_t count,
    Py_ssize_t slot, number* slots,
) noexcept nogil:
    """Take in the gathered points from `first` on. A small step stays in registers."""
    cdef const Plan* plan = tile.plan
    cdef int g, k, p = s.size, width = columns_of(s) - 1
    cdef Py_ssize_t i
    cdef number small_step[16]
    cdef number* scales = <number*>tile.spare
    cdef number* step = &small_step[0] if is_small else scales + p
    cdef Factor factor = factor_at(plan, first)
    cdef number* window
    cdef number* gauges
    cdef number* rows
    cdef number* y
    cdef number* upper
    cdef bint swaps
    if is_small:  # or the compiler fears for the masks of a step without interchanges
        memset(step, 0, sizeof(small_step))
    for i in range(count):
        for g in range(tile.width.groups):
            window = <number*>tile.windows + g * plan.carried_size
            gauges = <number*>tile.gauges + g * GAUGES
            rows = <number*>tile.rows + g * plan.rows_size
            y = slots + 2 * g * plan.probe_step + (slot + i) * p
            upper = <number*>tile.upper + (g * plan.segment + slot + i) * p * width
            take_point(
                s, tile, rows + i * p * p,
                rows + (s.lower + s.upper + 1) * plan.diagonal_step + i * p, window, scales,
            )
            if not is_small and factor.steps != NULL:
                factor.steps = record(scales, p, factor.steps)
            for k in range(p):
                look_ahead_of_points(tile, first, i * p + k, g)
                swaps = clear_column(
                    s, k, window, step, y + k, y + k + plan.probe_step, upper + k * width, gauges
                )
                if not is_small and factor.steps != NULL:
                    factor.steps = record_step(step_form(s, k), swaps, step, factor.steps)
                    record(upper + k * width, width - k, factor.upper)
                    factor.upper += width * sizeof(number) // sizeof(vector)


cdef inline void replay_points_as(
    Stencil s, const Tile* tile, Py_ssize_t first, Py_ssize_t count, number* y
) noexcept nogil:
    """Apply stored steps to the right-hand sides in `y`."""
    cdef const Plan* plan = tile.plan
    cdef int g, k, p = s.size, parts = sizeof(number) // sizeof(vector)
    cdef Py_ssize_t i, height = height_of(s), apart = plan.probe_step
    cdef const real* stored = factor_at(plan, first).steps
    cdef number* step = <number*>tile.spare
    cdef number* windows = <number*>tile.windows
    cdef number* column
    cdef bint swaps
    for i in range(count):
        for k in range(p):
            for g in range(tile.width.groups):
                windows[g * height + s.lower * p + k] = scaled(y[g * apart + k], splat(stored[0]))
            stored += parts
        for k in range(p):
            swaps = recall_step(step_form(s, k), stored, step)
            stored += step_size(step_form(s, k)) * parts
            for g in range(tile.width.groups):
                look_ahead_of_points(tile, first, i * p + k, g)
                column = windows + g * height
                y[g * apart + k] = product(
                    apply_step(step_form(s, k), step, swaps, column, column), step[0]
                )
        y += p


cdef inline void descend_points_as(
    Stencil s, const Tile* tile, Py_ssize_t first, Py_ssize_t count, Py_ssize_t slot, number* slots
) noexcept nogil:
    if tile.plan.replay:
        replay_points_as(s, tile, first, count, slots + slot * s.size)
    else:
        eliminate_points_as(s, False, tile, first, count, slot, slots)


cdef void descend_points(
    const Tile* tile, Py_ssize_t first, Py_ssize_t count, Py_ssize_t slot, number* slots
) noexcept nogil:
    """Eliminate, or replay a factor, over `count` points. The first yields the given `slot`."""
    cdef Stencil s = tile.plan.stencil
    cdef bint is_plain = number is Real and s.method == PIVOT and tile.plan.factor.steps == NULL
    if is_plain and s.size == 2 and s.lower == 1:
        eliminate_points_as(blocks_of(2), True, tile, first, count, slot, slots)
    elif is_plain and s.size == 3 and s.lower == 1:
        eliminate_points_as(blocks_of(3), True, tile, first, count, slot, slots)
    elif is_plain and s.size == 1 and s.lower == 3:
        eliminate_points_as(Stencil(PIVOT, 1, 3, s.upper), True, tile, first, count, slot, slots)
    elif s.method == PIVOT and s.size == 1:
        descend_points_as(Stencil(PIVOT, 1, s.lower, s.upper), tile, first, count, slot, slots)
    else:
        descend_points_as(s, tile, first, count, slot, slots)


cdef inline void ascend_points_as(
    bint stored, const Tile* tile, Py_ssize_t first, Py_ssize_t count, Py_ssize_t slot,
    number* slots,
) noexcept nogil:
    cdef const Plan* plan = tile.plan
    cdef int g, c, k, p = plan.stencil.size, width = columns_of(plan.stencil) - 1
    cdef Py_ssize_t row, parts = sizeof(number) // sizeof(vector)
    cdef const real* recorded = factor_at(plan, first).upper
    cdef number entry, x, z
    cdef number* y
    cdef number* probe
    cdef number* upper
    k = 0
    for row in range(count * p - 1, -1, -1):
        k = k - 1 if k else p - 1
        for g in range(tile.width.groups):
            y = slots + (1 if stored else 2) * g * plan.probe_step + slot * p + row
            upper = <number*>tile.upper + ((g * plan.segment + slot) * p + row) * width
            probe = y if stored else y + plan.probe_step
            x, z = y[0], probe[0]
            for c in range(width - 1 - k, -1, -1):  # the newest last, as it arrives last
                if stored:
                    broadcast(&entry, recorded + (row * width + c) * parts)
                else:
                    entry = upper[c]
                    z = minus_product(z, entry, probe[1 + c])
                x = minus_product(x, entry, y[1 + c])
            y[0] = x
            if not stored:
                probe[0] = z
                record_size(<number*>tile.gauges + g * GAUGES + PROBE_SIZE, size(z))


cdef void ascend_points(
    const Tile* tile, Py_ssize_t first, Py_ssize_t count, Py_ssize_t slot, number* slots
) noexcept nogil:
    """Substitute over `count` points."""
    if tile.plan.replay:
        ascend_points_as(True, tile, first, count, slot, slots)
    else:
        ascend_points_as(False, tile, first, count, slot, slots)
