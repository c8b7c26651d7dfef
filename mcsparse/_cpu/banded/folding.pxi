# A periodic band, taken in the order 0, m-1, 1, m-2, ..., is a plain band of twice the width. So
# it is exactly as stable as any band, which a bordered or Sherman-Morrison solve is not.

cdef inline Py_ssize_t fold(Py_ssize_t row, Py_ssize_t m) noexcept nogil:
    """The place of `row` in the folded order."""
    return 2 * row if 2 * row < m else 2 * (m - 1 - row) + 1


cdef inline Py_ssize_t unfold(Py_ssize_t place, Py_ssize_t m) noexcept nogil:
    return m - 1 - place // 2 if place % 2 else place // 2


cdef inline Line half_of(Line line, bint back) noexcept nogil:
    """The rows that take the even places, or, counted from the back, the odd ones."""
    if back:
        line.data += (line.stop - 1) * line.row_step
        line.row_step = -line.row_step
        line.ahead = -line.ahead
    line.stop = (line.stop + 1 - back) // 2
    return line


cdef void move_folded(
    const Line* line, Py_ssize_t first, Py_ssize_t stop, bint back, number* rows, Block block,
    bint reading,
) noexcept nogil:
    """Gather or scatter one half of the line, over places `first`, which is even, to `stop`."""
    cdef Line half = half_of(line[0], back)
    rows += back * block.row_step
    block.row_step *= 2
    if reading:
        gather(&half, first // 2, (stop + 1 - back) // 2, 0, rows, block)
    else:
        scatter(&half, first // 2, (stop + 1 - back) // 2, rows, block)


cdef void clear_odd_diagonals(
    const Plan* plan, Py_ssize_t count, number* rows, Block block
) noexcept nogil:
    """These are zero in the folded matrix, except near its two ends."""
    cdef int k, p = plan.stencil.size
    for _ in range(count):
        for k in range(plan.stencil.lower):
            fill_point(rows + (2 * k + 1) * plan.diagonal_step, block, p, p, 0)
        rows += block.row_step


cdef void gather_folded_band(
    const Tile* tile, Py_ssize_t first, Py_ssize_t stop, number* rows, Block block
) noexcept nogil:
    """Read rows of the folded matrix, over cleared odd diagonals."""
    cdef const Line* diagonals = &tile.lines[DIAGONALS]
    cdef Py_ssize_t place, m = tile.plan.m, apart = 2 * tile.plan.diagonal_step
    cdef int k, last = tile.plan.stencil.lower  # of the diagonals before folding
    for k in range(last + 1):
        move_folded(&diagonals[k], first, stop, False, rows + k * apart, block, True)
        move_folded(&diagonals[k], first, stop, True, rows + (last - k) * apart, block, True)
    for place in range(first, stop):
        if place < last or place >= m - last:
            gather_end_row(tile, place, rows + (place - first) * block.row_step, block)


cdef void gather_end_row(
    const Tile* tile, Py_ssize_t place, number* target, Block block
) noexcept nogil:
    cdef const Plan* plan = tile.plan
    cdef Py_ssize_t m = plan.m, row = unfold(place, m), apart = plan.diagonal_step
    cdef int e, g, k, p = plan.stencil.size, lower = plan.stencil.lower
    cdef number* entries = <number*>tile.spare
    cdef Block one_row = block_of(0, p * p, block.width)
    cdef number minus_one
    cdef number* slot
    assign(&minus_one, splat(-1))
    for k in range(2 * lower + 1):
        fill_point(target + k * apart, block, p, p, place >= m and k == lower)
    for k in range(lower + 1 if place < m else 0):
        gather(&tile.lines[DIAGONALS + k], row, row + 1, 0, entries, one_row)
        slot = target + (lower + fold((row + k + lower // 2 * (m - 1)) % m, m) - place) * apart
        for g in range(block.width.groups):  # entries meet, and add up, where m is small
            for e in range(p * p):
                slot[e] = minus_product(slot[e], minus_one, entries[g * p * p + e])
            slot += block.group_step
