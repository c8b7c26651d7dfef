# The batch axes of a job. One runs across the lanes; tiles count through the others.

cdef enum:
    MAX_AXES = 64  # as in NumPy
    MAX_STACK = 32

cdef struct Axis:
    Py_ssize_t length
    Py_ssize_t* steps  # one for each line

cdef struct Batch:
    Axis axes[MAX_AXES]  # the first runs across the lanes
    int n_axes, n_lines
    Py_ssize_t stack  # if not 0, the length of a short axis that runs across the groups instead
    int64_t tiles_across, n_tiles


cdef void choose_axes(Batch* batch, Line* lines) noexcept:
    """Put the closest systems in neighbouring lanes or, if they are few, in neighbouring groups."""
    cdef int k
    cdef Axis closest
    if batch.n_axes == 0:
        batch.n_axes = batch.axes[0].length = 1
    while merge_two_axes(batch):
        pass
    bring_to_front(batch, 2)
    closest = batch.axes[0]
    if closest.length < MAX_STACK and closest.length % (2 * LANES):
        batch.axes[0].length = 1
        if bring_to_front(batch, LANES):
            batch.stack = closest.length
        else:
            batch.axes[0] = closest
    for k in range(batch.n_lines):
        lines[k].lane_step = batch.axes[0].steps[k]
        lines[k].group_step = closest.steps[k] if batch.stack else LANES * lines[k].lane_step


cdef bint bring_to_front(Batch* batch, Py_ssize_t shortest) noexcept:
    """Make the axis with the closest systems the first, if any is long enough."""
    cdef int axis, best = -1
    for axis in range(batch.n_axes):
        if batch.axes[axis].length >= shortest and (
            best < 0 or spread(batch, axis) < spread(batch, best)
        ):
            best = axis
    if best > 0:
        batch.axes[0], batch.axes[best] = batch.axes[best], batch.axes[0]
    return best >= 0


cdef bint merge_two_axes(Batch* batch) noexcept:
    """Join an axis to one that it continues in every line, if there is such a pair."""
    cdef int inner, outer, k
    cdef Axis* axes = batch.axes
    cdef Py_ssize_t length
    for inner in range(batch.n_axes):
        length = axes[inner].length
        for outer in range(batch.n_axes):
            for k in range(batch.n_lines):
                if outer == inner or axes[outer].steps[k] != axes[inner].steps[k] * length:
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
        total += llabs(batch.axes[axis].steps[k]) if k != STATUS else 0
    return total


cdef int64_t count_positions(const Batch* batch) noexcept:
    """The positions over all axes but the first."""
    cdef int axis
    cdef int64_t count = 1
    for axis in range(1, batch.n_axes):
        count *= batch.axes[axis].length
    return count


cdef void locate(const Batch* batch, const Tile* first, int64_t index, Tile* tile) noexcept nogil:
    """Point `tile` at the systems of the tile numbered `index`."""
    cdef const Axis* axes = &batch.axes[0]
    cdef int64_t span = first.plan.span, position = index % batch.tiles_across * span
    cdef int axis, k, systems = min(span, axes[0].length - position)
    tile.width.groups = (systems + LANES - 1) // LANES
    tile.width.full, tile.width.partial = systems // LANES, systems % LANES
    if batch.stack:
        tile.width.groups, tile.width.full = batch.stack, tile.width.full * batch.stack
    tile.next = span * axes[0].steps[RHS]
    if position + systems == axes[0].length and batch.n_axes > 1:
        tile.next = axes[1].steps[RHS] - position * axes[0].steps[RHS]
    for k in range(batch.n_lines):
        tile.lines[k].data = first.lines[k].data + position * axes[0].steps[k]
    index //= batch.tiles_across
    for axis in range(1, batch.n_axes):
        position, index = index % axes[axis].length, index // axes[axis].length
        for k in range(batch.n_lines):
            tile.lines[k].data += position * axes[axis].steps[k]
