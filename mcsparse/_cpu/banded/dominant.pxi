# The short way for matrices that turn out to need no pivoting: Crout's elimination, row by row.
#
# Each row of U is divided by its pivot, so the scale of the rows does not matter. While the other
# entries of each such row sum to r < 1 in size, no row can grow. With e the solution of the lower
# factor for a right-hand side of the diagonal's size and the worst signs, e / (1 - r) then bounds
# what the matrix can amplify. A tile is declined in the first block where a test fails.
#
# Scratch is ordered by point, then by group of lanes. A slot has the point's y, then its rows of U.

cdef enum:
    MAX_SMALL_ROW = 20  # the longest that is compiled to lie in registers


cdef inline int dominant_width(Stencil s, int r) noexcept nogil:
    """The entries beside the diagonal in row `r` of a point of U."""
    return (s.upper + 1) * s.size - 1 - r


cdef inline int dominant_place(Stencil s, int r) noexcept nogil:
    """Where that row begins in its slot."""
    return s.size + r * dominant_width(s, 0) - r * (r - 1) // 2


cdef inline vector eliminate_dominant_row(
    Stencil s, bint is_alone, int r, number* row, number y, number* slot, Py_ssize_t point_step,
    number* bounds,
) noexcept nogil:
    """Reduce `row` by the rows of U above it, whose e are in `bounds`. Mask the lanes at fault."""
    cdef int c, j, k, p = s.size, place = 0
    cdef const number* above
    cdef number entry
    cdef vector bound = size(row[s.lower * p + r]), total = splat(0)
    for j in range(s.lower + 1):
        above = slot - (s.lower - j) * point_step
        for k in range(p if j < s.lower else r):
            entry = row[place]
            for c in range(dominant_width(s, k)):
                row[place + 1 + c] = minus_product(
                    row[place + 1 + c], entry, above[dominant_place(s, k) + c]
                )
            y, bound = minus_product(y, entry, above[k]), bound + modulus(entry) * bounds[place].re
            place += 1
    cdef number reciprocal = inverse(row[place])
    for c in range(dominant_width(s, r)):
        entry = product(row[place + 1 + c], reciprocal)
        if number is Real and is_alone and c == 0:  # the next pivot need not wait for the inverse
            entry.re = row[place + 1].re / row[place].re
        slot[dominant_place(s, r) + c] = entry
        total = total + modulus(entry) if c else modulus(entry)
    slot[r] = product(y, reciprocal)
    bounds[place].re = bound = bound * modulus(reciprocal)
    total = not_less(total + bound * splat(<real>(MARGIN * EPSILON)), splat(1))
    return bits_and_not(total, is_nan(row[place].re))  # NaN fails its system by any method


cdef inline bint descend_dominant_as(
    Stencil s, bint is_small, int groups, const Tile* tile, const Lookahead* ahead,
    Py_ssize_t first, Py_ssize_t count, number* slot,
) noexcept nogil:
    cdef const Plan* plan = tile.plan
    cdef int c, g, k, r, p = s.size, diagonals = s.lower + s.upper + 1
    cdef bint is_narrow = is_small and p == 1 and s.lower != 3
    cdef Py_ssize_t i, apart = 1 if is_narrow else plan.diagonal_step
    cdef Py_ssize_t slot_size = dominant_place(s, p), point_step = groups * slot_size
    cdef int down = 1 if p > 1 and plan.transposed else p
    cdef int across = p if p > 1 and plan.transposed else 1
    cdef number small_row[MAX_SMALL_ROW]
    cdef number* row = &small_row[0] if is_small else <number*>tile.spare
    cdef number* first_bounds = <number*>tile.windows + s.lower * point_step
    cdef number* bounds
    cdef const number* entries = <number*>tile.rows
    cdef const number* rhs
    cdef vector faults = splat(0)
    for i in range(count):
        bounds = first_bounds
        for g in range(groups):
            if is_narrow:
                look_ahead(ahead, diagonals + 2, i, g, sizeof(number))
                rhs = entries + diagonals
            else:
                entries = <number*>tile.rows + g * plan.rows_size + i * p * p
                rhs = entries + diagonals * apart - i * p * (p - 1)
            for r in range(p):
                if not is_narrow:
                    look_ahead_of_points(tile, first, i * p + r, g)
                for k in range(diagonals):
                    for c in range(p):
                        copy(row + k * p + c, entries + k * apart + r * down + c * across)
                faults = bits_or(faults, eliminate_dominant_row(
                    s, False, r, row, rhs[r], slot, point_step, bounds
                ))
            for k in range(s.lower * p):
                bounds[k].re = bounds[k + p].re
            entries, slot, bounds = rhs + 1, slot + slot_size, bounds + height_of(s)
    return not any_lane(faults)


cdef inline bint descend_in_registers(
    Stencil s, int groups, const Tile* tile, const Lookahead* ahead, Py_ssize_t count, number* slots
) noexcept nogil:
    """For one or two groups of a narrow band, which cannot hide the delay of slots in memory."""
    cdef int g, k, half = s.lower, slot_size = half + 1, entries = 2 * half + 2
    cdef Py_ssize_t i
    cdef number recent[2][9]  # of each group, the last slots and then the current one
    cdef number bounds[2][3]
    cdef number row[5]
    cdef vector faults = splat(0)
    cdef number* kept = <number*>tile.windows + half * groups * slot_size
    cdef const number* rows = <number*>tile.rows
    for g in range(groups):
        for k in range(half * slot_size):
            i = (k // slot_size - half) * groups + g
            copy(&recent[g][k], slots + i * slot_size + k % slot_size)
        for k in range(half):
            bounds[g][k].re = kept[g * slot_size + k].re
    for i in range(count):
        for g in range(groups):
            look_ahead(ahead, entries + 1, i, g, sizeof(number))
            for k in range(entries - 1):
                copy(&row[k], rows + k)
            faults = bits_or(faults, eliminate_dominant_row(
                s, groups == 1, 0, row, rows[entries - 1], &recent[g][half * slot_size], slot_size,
                bounds[g],
            ))
            for k in range(slot_size):
                copy(slots + k, &recent[g][half * slot_size + k])
            for k in range(half * slot_size):
                copy(&recent[g][k], &recent[g][slot_size + k])
            for k in range(half):
                bounds[g][k].re = bounds[g][k + 1].re
            rows, slots = rows + entries, slots + slot_size
    for g in range(groups):
        for k in range(half):
            kept[g * slot_size + k].re = bounds[g][k].re
    return not any_lane(faults)


cdef inline void ascend_dominant_as(
    Stencil s, int groups, Py_ssize_t count, number* slots
) noexcept nogil:
    cdef int c, g, j, r, p = s.size
    cdef Py_ssize_t i, slot_size = dominant_place(s, p), point_step = groups * slot_size
    cdef number x
    cdef number* slot
    cdef const number* upper
    for i in range(count - 1, -1, -1):
        for g in range(groups):
            slot = slots + i * point_step + g * slot_size
            for r in range(p - 1, -1, -1):
                x, upper = slot[r], slot + dominant_place(s, r) - 1 - r
                for j in range(s.upper, -1, -1):  # the newest last, as it arrives last
                    for c in range(p - 1, -1 if j else r, -1):
                        x = minus_product(x, upper[j * p + c], slot[j * point_step + c])
                slot[r] = x


cdef bint descend_dominant(
    const Tile* tile, const Lookahead* ahead, Py_ssize_t first, Py_ssize_t count, number* slot
) noexcept nogil:
    """Eliminate `count` gathered points from `first` on. False if the tile is declined."""
    cdef Stencil s = tile.plan.stencil
    cdef int groups = tile.width.groups
    cdef int half = s.lower if s.size == 1 and s.lower == s.upper else 0
    cdef int p = s.size if number is Real and s.lower == 1 else 0
    if half == 1 and groups == 1:
        return descend_in_registers(band_of(1), 1, tile, ahead, count, slot)
    if half == 1 and groups == 2:
        return descend_in_registers(band_of(1), 2, tile, ahead, count, slot)
    if number is Real and half == 2 and groups == 1:
        return descend_in_registers(band_of(2), 1, tile, ahead, count, slot)
    if half == 1:
        return descend_dominant_as(band_of(1), True, groups, tile, ahead, first, count, slot)
    if half == 2:
        return descend_dominant_as(band_of(2), True, groups, tile, ahead, first, count, slot)
    if half == 3:
        return descend_dominant_as(band_of(3), True, groups, tile, ahead, first, count, slot)
    if half == 4:
        return descend_dominant_as(band_of(4), True, groups, tile, ahead, first, count, slot)
    if p == 2:
        return descend_dominant_as(blocks_of(2), True, groups, tile, ahead, first, count, slot)
    if p == 3:
        return descend_dominant_as(blocks_of(3), True, groups, tile, ahead, first, count, slot)
    if p == 4:
        return descend_dominant_as(blocks_of(4), True, groups, tile, ahead, first, count, slot)
    if p == 5:
        return descend_dominant_as(blocks_of(5), True, groups, tile, ahead, first, count, slot)
    if s.size == 1:
        s = Stencil(NOPIVOT, 1, s.lower, s.upper)
        return descend_dominant_as(s, False, groups, tile, ahead, first, count, slot)
    return descend_dominant_as(s, False, groups, tile, ahead, first, count, slot)


cdef void ascend_dominant(const Tile* tile, Py_ssize_t count, number* slots) noexcept nogil:
    """Substitute over `count` points."""
    cdef Stencil s = tile.plan.stencil
    cdef int groups = tile.width.groups
    if s.size == 1 and s.upper == 1:
        substitute_as(1, count, groups, slots, False, NULL, False, NULL)
    elif s.size == 1 and s.upper == 2:
        substitute_as(2, count, groups, slots, False, NULL, False, NULL)
    elif s.size == 1 and s.upper == 3:
        substitute_as(3, count, groups, slots, False, NULL, False, NULL)
    elif s.size == 1 and s.upper == 4:
        substitute_as(4, count, groups, slots, False, NULL, False, NULL)
    elif s.size == 1:
        ascend_dominant_as(Stencil(NOPIVOT, 1, s.lower, s.upper), groups, count, slots)
    elif s.size == 2 and s.upper == 1:
        ascend_dominant_as(blocks_of(2), groups, count, slots)
    elif s.size == 3 and s.upper == 1:
        ascend_dominant_as(blocks_of(3), groups, count, slots)
    else:
        ascend_dominant_as(s, groups, count, slots)
