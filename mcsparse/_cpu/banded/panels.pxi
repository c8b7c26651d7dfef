# The steps of recurrences.pxd for any bandwidth and block size, with the window in memory.
#
# A point is a row of blocks, or a row where blocks are 1 x 1. Its rows join the window together,
# and as many steps then each move the window up and left by one. So blocks cost less than the band
# that holds them, and pivots still come from the next point. The window has the columns of the
# band, then the right-hand side and the probe. Scratch is ordered by group of lanes, then by point.

cdef enum:
    TOGETHER = 4  # groups of lanes that share the loads of a recorded row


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
    Stencil s, bint is_small, int k, number* window, number* step, number* y, number* probe,
    number* upper, number* gauges,
) noexcept nogil:
    """Step `k` of a point. Say whether it interchanges rows."""
    cdef Form form = step_form(s, k)
    cdef Py_ssize_t c, height = height_of(s), count = columns_of(s) - 1 - k
    cdef bint swaps = (is_small and s.size == 2) or needs_swaps(form, window)
    cdef number* rhs = window + columns_of(s) * height
    cdef number* column = window
    cdef number entries[8]
    cdef number tops[2]
    cdef Swaps rows
    choose_step(form, swaps, window, step)
    feed_probe(form, step, rhs + height)
    if is_small:
        for c in range(count):
            read_column(form, column + height, column[height + form.half_bandwidth], entries)
            upper[c] = product(apply_step(form, step, swaps, entries, column), step[0])
            column += height
        for c in range(2):
            tops[c] = apply_step(form, step, swaps, rhs + c * height, rhs + c * height)
    else:
        list_swaps(form, swaps, step, &rows)
        apply_to_all(form, step, &rows, count, window + height, window, height, upper, 1)
        apply_to_columns(form, step, &rows, 2, rhs, rhs, height, tops)
    y[0], probe[0] = product(tops[0], step[0]), gauge_pivot(step, tops[1], gauges)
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
    cdef number* probe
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
            probe = y + plan.probe_step
            for k in range(p if is_small else 0):
                look_ahead_of_points(tile, first, i * p + k, g)
            if is_small:  # written out, so that the height of each step is a constant
                clear_column(s, True, 0, window, step, y, probe, upper, gauges)
                if p > 1:
                    clear_column(s, True, 1, window, step, y + 1, probe + 1, upper + width, gauges)
                if p > 2:
                    upper += 2 * width
                    clear_column(s, True, 2, window, step, y + 2, probe + 2, upper, gauges)
                continue
            for k in range(p):
                look_ahead_of_points(tile, first, i * p + k, g)
                swaps = clear_column(
                    s, False, k, window, step, y + k, probe + k, upper + k * width, gauges
                )
                if factor.steps != NULL:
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
    cdef Form form
    cdef Swaps rows
    for i in range(count):
        for k in range(p):
            for g in range(tile.width.groups):
                windows[g * height + s.lower * p + k] = scaled(y[g * apart + k], splat(stored[0]))
            stored += parts
        for k in range(p):
            form = step_form(s, k)
            list_swaps(form, recall_step(form, stored, step), step, &rows)
            stored += step_size(form) * parts
            for g in range(tile.width.groups):
                look_ahead_of_points(tile, first, i * p + k, g)
            apply_to_all(
                form, step, &rows, tile.width.groups, windows, windows, height, y + k, apart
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
    elif s.method == PIVOT:
        descend_points_as(Stencil(PIVOT, s.size, s.lower, s.upper), tile, first, count, slot, slots)
    else:
        descend_points_as(s, tile, first, count, slot, slots)


cdef inline void substitute_recorded(
    int groups, const real* upper, Py_ssize_t width, number* y, Py_ssize_t apart
) noexcept nogil:
    """One row, in up to TOGETHER groups."""
    cdef int g
    cdef Py_ssize_t c
    cdef number entry
    cdef number x[TOGETHER]
    for g in range(groups):
        x[g] = y[g * apart]
    for c in range(width - 1, -1, -1):  # the newest last, as it arrives last
        broadcast(&entry, upper + c * (sizeof(number) // sizeof(vector)))
        for g in range(groups):
            x[g] = minus_product(x[g], entry, y[g * apart + 1 + c])
    for g in range(groups):
        y[g * apart] = x[g]


cdef inline void substitute_with_probe(
    const number* upper, Py_ssize_t width, number* y, number* probe, number* gauges
) noexcept nogil:
    cdef Py_ssize_t c
    cdef number x = y[0], z = probe[0]
    for c in range(width - 1, -1, -1):
        x, z = minus_product(x, upper[c], y[1 + c]), minus_product(z, upper[c], probe[1 + c])
    y[0], probe[0] = x, z
    record_size(gauges + <int>PROBE_SIZE, size(z))


cdef void ascend_points(
    const Tile* tile, Py_ssize_t first, Py_ssize_t count, Py_ssize_t slot, number* slots
) noexcept nogil:
    """Substitute over `count` points."""
    cdef const Plan* plan = tile.plan
    cdef int g, k = 0, p = plan.stencil.size, groups = tile.width.groups
    cdef Py_ssize_t row, used, width = columns_of(plan.stencil) - 1, apart = plan.probe_step
    cdef const real* recorded
    cdef number* y
    for row in range(count * p - 1, -1, -1):
        k, y = k - 1 if k else p - 1, slots + slot * p + row
        if not plan.replay:
            for g in range(groups):
                substitute_with_probe(
                    <number*>tile.upper + ((g * plan.segment + slot) * p + row) * width, width - k,
                    y + 2 * g * apart, y + (2 * g + 1) * apart, <number*>tile.gauges + g * GAUGES,
                )
            continue
        recorded = factor_at(plan, first).upper + row * width * (sizeof(number) // sizeof(vector))
        used = min(width - k, plan.factor.width)
        for g in range(groups // TOGETHER):
            substitute_recorded(TOGETHER, recorded, used, y + TOGETHER * g * apart, apart)
        for g in range(groups - groups % TOGETHER, groups):
            substitute_recorded(1, recorded, used, y + g * apart, apart)
