# Move rows between the caller's arrays, in any layout, and the lanes of a tile.

cdef struct Line:  # one array, as a tile sees it; steps are in bytes
    char* data  # where row 0 of lane 0 lies, or would lie
    Py_ssize_t row_step, lane_step
    Py_ssize_t first, stop  # the rows that exist
    Py_ssize_t ahead  # from each address to one that is needed soon

cdef struct Block:  # rows of a tile in scratch; steps count numbers
    Py_ssize_t row_step, group_step
    int lanes  # the systems, which fill groups of LANES; spare lanes repeat a system


cdef inline int groups_of(Py_ssize_t lanes) noexcept nogil:
    return (lanes + LANES - 1) // LANES


cdef void gather(
    const Line* line, Py_ssize_t first, Py_ssize_t stop, real outside, number* rows, Block block
) noexcept nogil:
    """Read rows `first` to `stop`. Those that the line lacks become `outside`."""
    cdef Py_ssize_t i, low = min(max(first, line.first), stop), high = max(min(stop, line.stop), low)
    for i in range(first, low):
        fill(rows + (i - first) * block.row_step, block, outside)
    for i in range(high, stop):
        fill(rows + (i - first) * block.row_step, block, outside)
    if low < high:
        move(line[0], low, high - low, rows + (low - first) * block.row_step, block, True)


cdef void scatter(
    const Line* line, Py_ssize_t first, Py_ssize_t stop, number* rows, Block block
) noexcept nogil:
    """Write those of rows `first` to `stop` that the line has."""
    cdef Py_ssize_t low = max(first, line.first), high = min(stop, line.stop)
    if low < high:
        move(line[0], low, high - low, rows + (low - first) * block.row_step, block, False)


cdef inline void fill(number* row, Block block, real value) noexcept nogil:
    cdef int g
    for g in range(groups_of(block.lanes)):
        assign(row + g * block.group_step, splat(value))


cdef inline void move(
    Line line, Py_ssize_t first, Py_ssize_t count, number* rows, Block block, bint reading
) noexcept nogil:
    """Move whole groups in the fastest way that the layout allows, and the rest one by one."""
    cdef Py_ssize_t item = sizeof(number) // LANES
    cdef int done = block.lanes // LANES
    line.data += first * line.row_step
    if line.row_step < 0:
        line.data += (count - 1) * line.row_step
        rows += (count - 1) * block.row_step
        line.row_step, block.row_step = -line.row_step, -block.row_step
    if reading and line.lane_step == 0:
        repeat_rows(line, count, rows, block)
        return
    if line.lane_step == item:
        move_interleaved(line, count, rows, block, reading)
    elif line.row_step == item and count * item >= <Py_ssize_t>sizeof(vector):
        move_transposed(line, count, rows, block, reading)
    else:
        done = 0
    if done * LANES < block.lanes:
        line.data += done * LANES * line.lane_step
        block.lanes -= done * LANES
        move_singly(line, count, rows + done * block.group_step, block, reading)


cdef inline void repeat_rows(Line line, Py_ssize_t count, number* rows, Block block) noexcept nogil:
    cdef Py_ssize_t i
    cdef int g
    for g in range(groups_of(block.lanes)):
        for i in range(count):
            broadcast(rows + i * block.row_step, <loose_real*>(line.data + i * line.row_step))
        rows += block.group_step


cdef inline void move_interleaved(
    Line line, Py_ssize_t count, number* rows, Block block, bint reading
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int g
    cdef char* at
    cdef number* z
    cdef vector a, b
    for i in range(count):
        for g in range(block.lanes // LANES):
            at = line.data + i * line.row_step + g * <Py_ssize_t>sizeof(number)
            z = rows + i * block.row_step + g * block.group_step
            if not reading:
                prefetch(at + line.ahead)
            if number is Real:
                if reading:
                    z.re = load(at)
                else:
                    store(at, z.re)
            elif reading:
                a, b = load(at), load(at + sizeof(vector))
                z.re, z.im = alternate_lanes(a, b, 0), alternate_lanes(a, b, 1)
            else:
                store(at, merge_lanes(z.re, z.im, 0))
                store(at + sizeof(vector), merge_lanes(z.re, z.im, 1))


cdef inline void move_transposed(
    Line line, Py_ssize_t count, number* rows, Block block, bint reading
) noexcept nogil:
    """By squares of LANES reals, which also parts real from imaginary. The last may overlap."""
    cdef Py_ssize_t item = sizeof(number) // LANES, height = sizeof(vector) // item
    cdef Py_ssize_t last = count - height
    cdef char* at
    cdef number* z
    for _ in range(block.lanes // LANES):
        at, z = line.data, rows
        while at < line.data + last * item:
            move_square(at, line, z, block.row_step, reading)
            at, z = at + sizeof(vector), z + height * block.row_step
        move_square(line.data + last * item, line, rows + last * block.row_step, block.row_step, reading)
        line.data += LANES * line.lane_step
        rows += block.group_step


cdef inline void move_square(
    char* at, Line line, number* z, Py_ssize_t row_step, bint reading
) noexcept nogil:
    cdef int k, parts = sizeof(number) // sizeof(vector)
    cdef vector square[LANES]
    for k in range(LANES):
        if reading:
            square[k] = load(at + k * line.lane_step)
        else:
            prefetch(at + k * line.lane_step + line.ahead)
            square[k] = (<vector*>(z + k // parts * row_step))[k % parts]
    transpose(square)
    for k in range(LANES):
        if reading:
            (<vector*>(z + k // parts * row_step))[k % parts] = square[k]
        else:
            store(at + k * line.lane_step, square[k])


cdef inline void move_singly(
    Line line, Py_ssize_t count, number* rows, Block block, bint reading
) noexcept nogil:
    cdef int k, part, parts = sizeof(number) // sizeof(vector)
    cdef Py_ssize_t i
    cdef loose_real* item
    cdef real* slot
    for k in range(groups_of(block.lanes) * LANES if reading else block.lanes):
        for i in range(count):
            item = <loose_real*>(line.data + min(k, block.lanes - 1) * line.lane_step + i * line.row_step)
            slot = <real*>(rows + i * block.row_step + k // LANES * block.group_step) + k % LANES
            prefetch(<char*>item + line.ahead)
            for part in range(parts):
                if reading:
                    slot[part * LANES] = item[part]
                else:
                    item[part] = slot[part * LANES]
