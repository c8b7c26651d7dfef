# The batch axes of a job. One runs across the lanes; tiles count through the others.

cdef enum:
    MAX_AXES = 64  # as in NumPy

cdef struct Axis:
    Py_ssize_t length
    Py_ssize_t steps[MAX_LINES]

cdef struct Batch:
    Axis axes[MAX_AXES]  # the first runs across the lanes
    int n_axes, n_lines
    bint lanes_first  # whether tiles that follow on the first axis are the closest in memory
    int64_t tiles_across, n_tiles


cdef void choose_lane_axis(Batch* batch) noexcept:
    """Bring to the front the axis with the closest systems, among those that fill the lanes."""
    cdef int axis, best = 0
    if batch.n_axes == 0:
        batch.n_axes = batch.axes[0].length = 1
    while merge_two_axes(batch):
        pass
    for axis in range(batch.n_axes):
        if lane_cost(batch, axis) < lane_cost(batch, best):
            best = axis
    batch.axes[0], batch.axes[best] = batch.axes[best], batch.axes[0]
    batch.lanes_first = True
    for axis in range(1, batch.n_axes):
        if batch.axes[axis].length > 1 and spread(batch, axis) < spread(batch, 0):
            batch.lanes_first = False


cdef bint merge_two_axes(Batch* batch) noexcept:
    """Join an axis to one that it continues in every line, if there is such a pair."""
    cdef int inner, outer, k
    cdef Axis* axes = batch.axes
    for inner in range(batch.n_axes):
        for outer in range(batch.n_axes):
            for k in range(batch.n_lines):
                if outer == inner or axes[outer].steps[k] != axes[inner].length * axes[inner].steps[k]:
                    break
            else:
                axes[inner].length *= axes[outer].length
                batch.n_axes -= 1
                axes[outer] = axes[batch.n_axes]
                return True
    return False


cdef double spread(const Batch* batch, int axis) noexcept:
    cdef double total = 0
    cdef int k
    for k in range(batch.n_lines):
        total += llabs(batch.axes[axis].steps[k])
    return total


cdef double lane_cost(const Batch* batch, int axis) noexcept:
    return 1e15 * max(LANES - batch.axes[axis].length, 0) + spread(batch, axis)


cdef void count_tiles(Batch* batch, int lanes) noexcept:
    cdef int axis
    batch.n_tiles = batch.tiles_across = (batch.axes[0].length - 1) // lanes + 1
    for axis in range(1, batch.n_axes):
        batch.n_tiles *= batch.axes[axis].length


cdef void locate(const Batch* batch, const Tile* first, int64_t index, Tile* tile) noexcept nogil:
    """Point `tile` at the systems of the tile numbered `index`."""
    cdef int64_t others = batch.n_tiles // batch.tiles_across, position
    cdef int axis, k
    if batch.lanes_first:
        position, index = index % batch.tiles_across * first.lanes, index // batch.tiles_across
    else:
        position, index = index // others * first.lanes, index % others
    tile.lanes = min(first.lanes, batch.axes[0].length - position)
    tile.groups = groups_of(tile.lanes)
    tile.next = first.lanes * batch.axes[0].steps[RHS]
    if position + first.lanes >= batch.axes[0].length:
        tile.next = batch.axes[1].steps[RHS] - position * batch.axes[0].steps[RHS]
    for k in range(batch.n_lines):
        tile.lines[k].data = first.lines[k].data + position * batch.axes[0].steps[k]
    for axis in range(1, batch.n_axes):
        position, index = index % batch.axes[axis].length, index // batch.axes[axis].length
        for k in range(batch.n_lines):
            tile.lines[k].data += position * batch.axes[axis].steps[k]
