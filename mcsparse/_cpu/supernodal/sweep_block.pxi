# One panel's part of a sweep, for a block of vectors, as dense products.

cdef enum:
    GATHERED = 64  # rows of the block that the backward sweep packs at a time

cdef int32_t counting[MAX_SPAN]
cdef int number
for number in range(MAX_SPAN):
    counting[number] = number


cdef void subtract(double* target, Py_ssize_t pitch, const int32_t* slots, Py_ssize_t n_rows,
                   const stored* left, Py_ssize_t row_step, Py_ssize_t depth_step, Py_ssize_t depth,
                   const double* packed) noexcept nogil:
    subtract_product(target, pitch, slots, n_rows, left, row_step, depth_step, depth, packed,
                     counting, pitch // LANES)


cdef inline void pack_row(double* packed, Py_ssize_t depth, const double* row,
                          Py_ssize_t pitch) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(pitch // LANES):
        store(packed + c * depth * LANES, load(row + c * LANES))


cdef inline void times_i(double* target, const double* row, Py_ssize_t pitch) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(0, pitch, 2):
        target[k], target[k + 1] = -row[k + 1], row[k]


cdef void forward_block(const Sweep* job, const Panel* panel, const stored* values,
                        Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t parts = job.parts, span = panel.width * parts, pitch = job.pitch, i, k, c
    cdef double packed[MAX_SPAN * MAX_PITCH]
    cdef double y[MAX_SPAN * MAX_PITCH]  # each solved row, and for a complex factor i times it
    cdef double* row
    cdef vector total
    for i in range(panel.width):
        row = y + i * parts * pitch
        for c in range(pitch // LANES):
            total = load(job.x + job.pivots[0][first + i] * pitch + c * LANES)
            for k in range(i * parts):
                total = total - splat(values[k]) * load(packed + (c * span + k) * LANES)
            store(row + c * LANES, total)
        values += i * parts
        if parts == 2:
            times_i(row + pitch, row, pitch)
        for k in range(parts):
            pack_row(packed + (i * parts + k) * LANES, span, row + k * pitch, pitch)
    for i in range(panel.width):
        pack_row(job.x + (first + i) * pitch, 1, y + i * parts * pitch, pitch)
    subtract(job.x, pitch, panel.rows, panel.height, values, span, 1, span, packed)


cdef void backward_block(const Sweep* job, const Panel* panel, const stored* values,
                         Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t parts = job.parts, span = panel.width * parts, pitch = job.pitch
    cdef Py_ssize_t start = 0, count, i, k
    cdef double packed[GATHERED * MAX_PITCH]
    cdef double z[MAX_SPAN * MAX_PITCH]  # for a complex factor, two rows: the first + i the second
    cdef double sign = -1 if job.conjugates else 1
    cdef double* row
    cdef vector inverse
    for i in range(span):
        inverse = splat(job.inverse_pivots[first * parts + i] * (sign if i & (parts - 1) else 1))
        row = job.x + (first + (i >> (parts - 1))) * pitch
        for k in range(pitch // LANES):
            store(z + i * pitch + k * LANES, inverse * load(row + k * LANES))
    values += triangle(panel.width) * parts
    while start < panel.height:
        count = min(panel.height - start, <Py_ssize_t>GATHERED)
        for i in range(count):
            pack_row(packed + i * LANES, count, job.x + panel.rows[start + i] * pitch, pitch)
        subtract(z, pitch, counting, span, values + start * span, 1, span, count, packed)
        start += count
    for i in range(panel.width - 1, -1, -1):
        row = z + i * parts * pitch
        if parts == 2:
            times_i(packed, row + pitch, pitch)
            for k in range(pitch):
                row[k] += sign * packed[k]
        pack_row(job.x + job.pivots[1][first + i] * pitch, 1, row, pitch)
        values -= i * parts
        if i:
            subtract(z, pitch, counting, i * parts, values, 1, 0, 1, row)
