# Give each system of a tile its status, as band.py defines it, from its gauges.

cdef enum:
    SOLVED
    FAILED
    DOUBTFUL
    UNSOLVED


cdef inline vector exceeds_limit(vector gauge) noexcept nogil:
    """A mask, which NaN sets too."""
    return not_less(gauge, splat(<real>(1 / (MARGIN * EPSILON))))


cdef bint find_unsolved(const Tile* tile, const number* last) noexcept nogil:
    """After the way down, mark the lanes that are left to review.py, and say if there are any.

    `last` is the last y, which any NaN or zero pivot has reached. Such a system just fails,
    unless its right-hand side must be kept to explain why.
    """
    cdef const Plan* plan = tile.plan
    cdef number* gauges = <number*>tile.gauges
    cdef vector broken, unsolved
    cdef bint found = False
    cdef int g
    for g in range(tile.width.groups):
        broken = not_finite(last[g * slot_block(tile).group_step])
        unsolved = exceeds_limit(gauges[g * GAUGES + AMPLIFICATION].re)
        unsolved = select(broken, broken if plan.keeps_failed else splat(0), unsolved)
        (<number*>tile.unsolved)[g].re = unsolved
        found |= any_lane(unsolved)
    return found


cdef void keep_unsolved(
    const Tile* tile, Py_ssize_t first, Py_ssize_t stop, number* x
) noexcept nogil:
    """Put their right-hand sides in the place of `x`, which is about to overwrite them."""
    cdef Block block = slot_block(tile)
    cdef Py_ssize_t i, g, k, p = tile.plan.stencil.size
    cdef number* rows = <number*>tile.rows
    move_vector(tile, RHS, first, stop, rows, block_of(p, (stop - first) * p, tile.width))
    for g in range(tile.width.groups):
        for i in range(stop - first):
            for k in range(p):
                swap(
                    (<number*>tile.unsolved)[g].re, rows + k,
                    x + g * block.group_step + i * block.row_step + k,
                )
            rows += p


cdef bint write_status(const Tile* tile, const number* slots) noexcept nogil:
    """Whether any system is not SOLVED. Any fault has reached the first unknown in `slots`."""
    cdef const Line* line = &tile.lines[STATUS]
    cdef number* gauges
    cdef vector failed, doubtful, unsolved
    cdef bint found = False
    cdef int g, k
    cdef char status
    for g in range(tile.width.groups):
        gauges = <number*>tile.gauges + g * GAUGES
        unsolved = (<number*>tile.unsolved)[g].re
        failed = not_finite(slots[g * slot_block(tile).group_step])
        doubtful = exceeds_limit(gauges[<int>PROBE_SIZE].re)
        if not (any_lane(failed) or any_lane(doubtful) or any_lane(unsolved)):
            continue
        for k in range(systems_in(g, &tile.width)):
            if lane(unsolved, k) != 0:
                status = UNSOLVED
            elif lane(failed, k) != 0:
                status = FAILED
                fill_with_nan(&tile.lines[OUT], g, k, slots)
            else:
                status = DOUBTFUL if lane(doubtful, k) != 0 else SOLVED
            line.data[g * line.group_step + k * line.lane_step] = status
            found |= status != SOLVED
    return found


cdef void fill_with_nan(const Line* out, int group, int system, const number* kind) noexcept nogil:
    cdef char* start = out.data + group * out.group_step + system * out.lane_step
    cdef Py_ssize_t i, k
    cdef number not_a_number
    assign(&not_a_number, splat(NAN))
    for i in range(out.first, out.stop):
        for k in range(out.width):
            extract(&not_a_number, 0, <loose_real*>(start + i * out.row_step + k * out.across))
