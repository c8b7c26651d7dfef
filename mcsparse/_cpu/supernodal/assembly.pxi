# Summing a panel: A's entries, less the updates from the panels below it.

cdef struct Number:
    double re, im


cdef inline Number get(const double* source, Py_ssize_t parts) noexcept nogil:
    return Number(source[0], source[1] if parts == 2 else 0)


cdef inline void put(double* target, Number z, Py_ssize_t parts) noexcept nogil:
    target[0] = z.re
    if parts == 2:
        target[1] = z.im


cdef inline Number times(Number a, Number b) noexcept nogil:
    return Number(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


cdef inline double magnitude(const double* source, Py_ssize_t parts) noexcept nogil:
    return fabs(source[0]) if parts == 1 else fabs(source[0]) + fabs(source[1])


cdef inline void pack_complex(double* packed, const double* source, bint conjugates,
                              Number factor) noexcept nogil:
    """One entry of a packed operand, and i times it in the next register."""
    cdef Number z = times(Number(source[0], -source[1] if conjugates else source[1]), factor)
    packed[0], packed[1], packed[LANES], packed[LANES + 1] = z.re, z.im, -z.im, z.re


cdef void add_matrix(Job* job) noexcept nogil:
    cdef Py_ssize_t side, k, line, p, row, lowest, n_slots = job.n_slots, pitch = job.pitch
    cdef Lines lines
    cdef double scale, index_scale, sign = -1 if job.conjugates else 1
    cdef double* column
    cdef double* target
    for side in range(job.n_sides):
        lines, lowest = job.lines[side], job.first + side * job.width
        for k in range(job.width):
            prefetch_lines(lines.indptr, lines.indices, lines.data, job.parts, lines.order,
                           job.first + k, job.n)
            line = lines.order[job.first + k]
            column = job.workspace + side * job.stride + k * job.parts
            scale = lines.line_scale[line]
            for p in range(lines.indptr[line], lines.indptr[line + 1]):
                row = lines.places[lines.indices[p]]
                if row < lowest:
                    continue
                target = column + slot_for(job.slot_of, job.row_in, &n_slots, row) * pitch
                index_scale = lines.index_scale[lines.indices[p]]
                if job.parts == 1:
                    target[0] = lines.data[p] * scale * index_scale
                else:
                    target[0] = lines.data[2 * p] * scale * index_scale
                    target[1] = lines.data[2 * p + 1] * scale * index_scale * sign
            if job.shift and side == 0:
                column[k * pitch] *= 1 + job.shift
    job.n_slots = n_slots


cdef inline void prefetch_update(const Job* job, const Update* update) noexcept nogil:
    cdef const Panel* source = &job.panels[update.panel]
    cdef Py_ssize_t side, skipped = triangle(source.width) + update.start * source.width
    prefetch(source.rows + update.start)
    prefetch(job.pivots + job.starts[update.panel] * job.parts)
    for side in range(job.n_sides):
        prefetch(<double*>source.sides[side] + skipped * job.parts)
        prefetch(<double*>source.sides[side] + skipped * job.parts + 8)


cdef void apply_update(Job* job, const Update* update) noexcept nogil:
    """Subtract L D U of a finished panel. Only the chunks that hold its columns are touched."""
    cdef const Panel* source = &job.panels[update.panel]
    cdef const int32_t* rows = source.rows + update.start
    cdef const double* pivots = job.pivots + job.starts[update.panel] * job.parts
    cdef Py_ssize_t parts = job.parts, depth = source.width * parts, n_slots = job.n_slots
    cdef Py_ssize_t n_rows = source.height - update.start, n_columns = update.stop - update.start
    cdef Py_ssize_t skipped = triangle(source.width) * parts + update.start * depth
    cdef Py_ssize_t side, i, k, n_chunks, start
    cdef size_t column
    cdef int32_t chunks[MAX_SPAN]
    cdef int32_t* slots = job.slots
    cdef int32_t* slot_of = job.slot_of
    cdef int32_t* row_in = job.row_in
    cdef const double* other
    cdef double* packed
    cdef double* chunk
    job.work += n_rows * (1 + depth * n_columns // 64)
    for i in range(n_rows):
        slots[i] = slot_for(slot_of, row_in, &n_slots, rows[i])
    job.n_slots = n_slots
    for side in range(job.n_sides):
        start = side * n_columns  # side 0 holds the whole diagonal block
        if start == n_rows:
            break
        other = <double*>source.sides[job.n_sides - 1 - side] + skipped
        n_chunks, chunk = 0, job.packed
        for i in range(n_columns):
            column = slots[i] * parts
            if i == 0 or <int32_t>(column // LANES) != chunks[n_chunks - 1]:
                chunk, chunks[n_chunks] = job.packed + n_chunks * depth * LANES, column // LANES
                n_chunks += 1
                for k in range(depth):
                    store(chunk + k * LANES, splat(0))
            packed = chunk + column % LANES
            if parts == 1:
                for k in range(depth):
                    packed[k * LANES] = other[k] * pivots[k]
            else:
                for k in range(0, depth, 2):
                    pack_complex(packed + k * LANES, other + k, job.conjugates, get(pivots + k, 2))
            other += depth
        subtract_product(job.workspace + side * job.stride, job.pitch, slots + start,
                         n_rows - start, <double*>source.sides[side] + skipped + start * depth,
                         depth, 1, depth, job.packed, chunks, n_chunks)
