# A periodic band, taken in the order 0, m-1, 1, m-2, ..., is a plain band of twice the reach. So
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
    int reach, Py_ssize_t count, number* rows, Block block
) noexcept nogil:
    """These are zero in the folded matrix, except near its two ends."""
    cdef int k
    for _ in range(count):
        for k in range(reach):
            fill(rows + 2 * k + 1, block, 0)
        rows += block.row_step


cdef void gather_folded_band(
    const Line* diagonals, int reach, Py_ssize_t first, Py_ssize_t stop, number* rows, Block block
) noexcept nogil:
    """Read rows of the folded matrix, over cleared odd diagonals."""
    cdef Py_ssize_t place, m = diagonals[0].stop
    cdef int k
    for k in range(2 * reach + 1):
        move_folded(&diagonals[k], first, stop, False, rows + 2 * k, block, True)
        move_folded(&diagonals[k], first, stop, True, rows + 4 * reach - 2 * k, block, True)
    for place in range(first, stop):
        if place < 2 * reach or place >= m - 2 * reach:
            gather_end_row(diagonals, reach, place, rows + (place - first) * block.row_step, block)


cdef void gather_end_row(
    const Line* diagonals, int reach, Py_ssize_t place, number* target, Block block
) noexcept nogil:
    cdef Py_ssize_t m = diagonals[0].stop, row = unfold(place, m)
    cdef int g, k
    cdef number entries[MAX_GROUPS]
    cdef number minus_one
    cdef number* slot
    assign(&minus_one, splat(-1))
    for k in range(4 * reach + 1):
        fill(target + k, block, place >= m and k == 2 * reach)
    for k in range(2 * reach + 1 if place < m else 0):
        gather(&diagonals[k], row, row + 1, 0, &entries[0], block_of(0, 1, block.width))
        slot = target + 2 * reach + fold((row + k + reach * (m - 1)) % m, m) - place
        for g in range(block.width.groups):  # entries meet, and add up, where m is small
            slot[0] = minus_product(slot[0], minus_one, entries[g])
            slot += block.group_step
