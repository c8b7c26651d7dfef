# Move rows between the caller's arrays, in any layout, and the lanes of a tile.

cdef struct Line:  # one array, as a tile sees it; steps are in bytes
    char* data  # where row 0 of the first system lies, or would lie
    Py_ssize_t row_step, group_step, lane_step
    Py_ssize_t first, stop  # the rows that exist
    Py_ssize_t ahead  # from each address to one that is needed soon
    Py_ssize_t share  # the bytes that each step of a panel asks for ahead
    int height, width  # of the entry of a row: a block, the unknowns of a point, or one number
    Py_ssize_t down, across  # the steps within it

cdef struct Width:  # the systems of a tile, in groups of LANES; spare lanes repeat a system
    int groups
    int full  # the groups without spare lanes, which come first
    int partial  # the systems in each of the others

cdef struct Block:  # rows of a tile in scratch; steps count numbers
    Py_ssize_t row_step, group_step
    Width width


cdef inline Block block_of(Py_ssize_t row_step, Py_ssize_t group_step, Width width) noexcept nogil:
    cdef Block block
    block.row_step, block.group_step, block.width = row_step, group_step, width
    return block


cdef inline int systems_in(int group, const Width* width) noexcept nogil:
    return LANES if group < width.full else width.partial


cdef void gather(
    const Line* line, Py_ssize_t first, Py_ssize_t stop, real outside, number* rows, Block block
) noexcept nogil:
    """Read rows `first` to `stop`. Those that the line lacks are `outside` times the identity."""
    cdef Py_ssize_t i, low = min(max(first, line.first), stop)
    cdef Py_ssize_t high = max(min(stop, line.stop), low)
    for i in range(first, low):
        fill_point(rows + (i - first) * block.row_step, block, line.height, line.width, outside)
    for i in range(high, stop):
        fill_point(rows + (i - first) * block.row_step, block, line.height, line.width, outside)
    if low < high and line.width > 1:
        move_points(line, low, high - low, rows + (low - first) * block.row_step, block, True)
    elif low < high:
        read_rows(line, low, high - low, rows + (low - first) * block.row_step, &block)


cdef void scatter(
    const Line* line, Py_ssize_t first, Py_ssize_t stop, number* rows, Block block
) noexcept nogil:
    """Write those of rows `first` to `stop` that the line has."""
    cdef Py_ssize_t low = max(first, line.first), high = min(stop, line.stop)
    if low < high and line.width > 1:
        move_points(line, low, high - low, rows + (low - first) * block.row_step, block, False)
    elif low < high:
        write_rows(line, low, high - low, rows + (low - first) * block.row_step, &block)


cdef inline void fill(number* row, Block block, real value) noexcept nogil:
    cdef int g
    for g in range(block.width.groups):
        assign(row + g * block.group_step, splat(value))


cdef inline void fill_point(
    number* row, Block block, int height, int width, real diagonal
) noexcept nogil:
    cdef int r, c
    for r in range(height):
        for c in range(width):
            fill(row + r * width + c, block, diagonal if r == c else 0)


cdef void move_points(
    const Line* line, Py_ssize_t first, Py_ssize_t count, number* rows, Block block, bint reading
) noexcept nogil:
    """Move rows of several numbers as lines of single ones: all, each point's, or each place's."""
    cdef Py_ssize_t k, entries = line.height * line.width, point_step = block.row_step
    cdef Py_ssize_t item = sizeof(number) // LANES, pieces = entries, length = count
    cdef bint is_even = line.height == 1 or line.down == line.width * line.across
    cdef bint is_dense = line.row_step == entries * line.across and point_step == entries
    cdef bint is_joined = is_even and is_dense
    cdef bint by_points = is_joined or (is_even and entries * item >= <Py_ssize_t>sizeof(vector))
    cdef Line piece = line[0]
    cdef number* start
    if by_points:
        pieces, length = 1 if is_joined else count, count * entries if is_joined else entries
        piece.row_step, block.row_step = line.across, 1
    for k in range(pieces):
        piece.data = line.data + first * line.row_step
        if by_points:
            piece.data, start = piece.data + k * line.row_step, rows + k * point_step
        else:
            piece.data += k // line.width * line.down + k % line.width * line.across
            start = rows + k
        if reading:
            read_rows(&piece, 0, length, start, &block)
        else:
            write_rows(&piece, 0, length, start, &block)


cdef void read_rows(
    const Line* line, Py_ssize_t first, Py_ssize_t count, number* rows, const Block* block
) noexcept nogil:
    move(line[0], first, count, rows, block[0], True)


cdef void write_rows(
    const Line* line, Py_ssize_t first, Py_ssize_t count, number* rows, const Block* block
) noexcept nogil:
    move(line[0], first, count, rows, block[0], False)


cdef inline void move(
    Line line, Py_ssize_t first, Py_ssize_t count, number* rows, Block block, bint reading
) noexcept nogil:
    """Move full groups in the fastest way that the layout allows, and the rest one by one."""
    cdef Py_ssize_t item = sizeof(number) // LANES
    cdef int g, done = block.width.full
    line.data += first * line.row_step
    if (
        done == block.width.groups and line.group_step == item and line.row_step == done * item
        and block.row_step == done * block.group_step
    ):  # the groups of a row are neighbours on both sides, so they can pass for rows
        count, line.row_step, block.row_step = count * done, item, block.group_step
        done, block.width.groups, block.width.full = 1, 1, 1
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
    line.data += done * line.group_step
    for g in range(done, block.width.groups):
        if reading:
            gather_singly(line, count, rows + g * block.group_step, block, g)
        else:
            scatter_singly(line, count, rows + g * block.group_step, block, g)
        line.data += line.group_step


cdef inline void repeat_rows(Line line, Py_ssize_t count, number* rows, Block block) noexcept nogil:
    cdef Py_ssize_t i
    for _ in range(block.width.groups):
        for i in range(count):
            broadcast(rows + i * block.row_step, <loose_real*>(line.data + i * line.row_step))
        line.data += line.group_step
        rows += block.group_step


cdef inline void move_interleaved(
    Line line, Py_ssize_t count, number* rows, Block block, bint reading
) noexcept nogil:
    cdef Py_ssize_t i, g
    cdef char* at
    cdef number* z
    cdef vector a, b
    for i in range(count):
        for g in range(block.width.full):
            at = line.data + i * line.row_step + g * line.group_step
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
    cdef Py_ssize_t height = LANES * sizeof(vector) // sizeof(number), last = count - height
    cdef char* at
    cdef char* end
    cdef number* z
    for _ in range(block.width.full):
        at, end, z = line.data, line.data + last * line.row_step, rows
        while at < end:
            move_square(at, line, z, block.row_step, reading)
            at, z = at + sizeof(vector), z + height * block.row_step
        move_square(end, line, rows + last * block.row_step, block.row_step, reading)
        line.data += line.group_step
        rows += block.group_step


cdef inline void move_square(
    char* at, Line line, number* z, Py_ssize_t row_step, bint reading
) noexcept nogil:
    cdef int k, parts = sizeof(number) // sizeof(vector)
    cdef vector square[LANES]
    cdef bint by_halves = reading and sizeof(vector) == 32  # then loading does the last exchange
    cdef char* half
    for k in range(LANES):
        if by_halves:
            half = at + k % (LANES // 2) * line.lane_step + k // (LANES // 2) * 16
            square[k] = load_halves(half, half + LANES // 2 * line.lane_step)
        elif reading:
            square[k] = load(at + k * line.lane_step)
        else:
            prefetch(at + k * line.lane_step + line.ahead)
            square[k] = (<vector*>(z + k // parts * row_step))[k % parts]
    transpose(square, LANES // 2 if by_halves else LANES)
    for k in range(LANES):
        if reading:
            (<vector*>(z + k // parts * row_step))[k % parts] = square[k]
        else:
            store(at + k * line.lane_step, square[k])


cdef inline void gather_singly(
    Line line, Py_ssize_t count, number* z, Block block, int group
) noexcept nogil:
    cdef int k
    cdef Py_ssize_t i
    cdef const char* starts[LANES]
    for k in range(LANES):
        starts[k] = line.data + min(k, systems_in(group, &block.width) - 1) * line.lane_step
    for i in range(count):
        prefetch(starts[<size_t>i % LANES] + i * line.row_step + line.ahead)
        z.re = load_each(starts, i * line.row_step)
        if number is Complex:
            z.im = load_each(starts, i * line.row_step + <Py_ssize_t>sizeof(real))
        z += block.row_step


cdef inline void scatter_singly(
    Line line, Py_ssize_t count, number* z, Block block, int group
) noexcept nogil:
    cdef int k
    cdef Py_ssize_t i
    for k in range(systems_in(group, &block.width)):
        prefetch(line.data + line.ahead)
        for i in range(count):
            extract(z + i * block.row_step, k, <loose_real*>(line.data + i * line.row_step))
        line.data += line.lane_step
