# Copy one equilibrated matrix into LAPACK's band storage, as columns.pxi describes it.

cdef enum:
    PACKED_AT_ONCE = 32  # points, whose columns stay in the cache while all diagonals pass


cdef inline const loose_real* entry_of(const Line* line, Py_ssize_t i, int r, int c) noexcept nogil:
    return <loose_real*>(line.data + i * line.row_step + r * line.down + c * line.across)


cdef inline void find_row_sizes(
    const Line* line, int p, int parts, Py_ssize_t first, Py_ssize_t stop, real* sizes
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int r, c, part
    cdef const loose_real* entry
    for i in range(max(first, line.first), min(stop, line.stop)):
        for r in range(p):
            for c in range(p):
                entry = entry_of(line, i, r, c)
                for part in range(parts):
                    sizes[i * p + r] = max(<real>fabs(entry[part]), sizes[i * p + r])


cdef inline void pack_diagonal(
    const Line* line, int p, int parts, Py_ssize_t first, Py_ssize_t stop, const real* scales,
    real* target, Py_ssize_t pitch,
) noexcept nogil:
    """`target` is the place of the diagonal's entry in row 0, and columns are `pitch` apart."""
    cdef Py_ssize_t i
    cdef int r, c, part
    cdef const loose_real* entry
    for i in range(max(first, line.first), min(stop, line.stop)):
        for r in range(p):
            for c in range(p):
                entry = entry_of(line, i, r, c)
                for part in range(parts):
                    target[((i * p + c) * pitch + r - c) * parts + part] = (
                        entry[part] * scales[i * p + r]
                    )


cdef inline void pack_as(
    const Plan* plan, const Line* lines, int p, int parts, real* ab, Py_ssize_t pitch, real* scales
) noexcept nogil:
    cdef Py_ssize_t i, k, offset, first = 0, stop
    cdef Py_ssize_t count = plan.n_lines - DIAGONALS, main = pitch - (plan.stencil.lower + 1) * p
    cdef Scaling scaling = scaling_of(plan.equilibrates)
    cdef Line line
    while first < plan.m:
        stop = min(first + PACKED_AT_ONCE, plan.m)
        for k in range(count):
            line = upright(plan, lines[k])
            find_row_sizes(&line, p, parts, first, stop, scales)
        for i in range(first * p, stop * p):
            scales[i] = lane(bits_xor(bits_and(splat(scales[i]), scaling.kept), scaling.flipped), 0)
        for k in range(count):
            line, offset = upright(plan, lines[k]), (k - plan.stencil.lower) * p
            pack_diagonal(
                &line, p, parts, first, stop, scales,
                ab + (offset * (pitch - 1) + main) * parts, pitch,
            )
        first = stop


cdef inline Line upright(const Plan* plan, Line line) noexcept nogil:
    if plan.transposed:
        line.down, line.across = line.across, line.down
    return line


cdef void pack(
    const Plan* plan, const Line* lines, real* ab, Py_ssize_t pitch, real* scales
) noexcept nogil:
    if plan.stencil.size == 1 and plan.item == sizeof(real):
        pack_as(plan, lines, 1, 1, ab, pitch, scales)
    else:
        pack_as(plan, lines, plan.stencil.size, plan.item // sizeof(real), ab, pitch, scales)
