# Factoring a panel's diagonal block, with pivoting inside it, and storing the panel.
# Until it is stored, each side holds its unit triangular columns times their pivots.

cdef enum:
    SCALAR_WIDTH = 4

cdef double ROW_THRESHOLD = 0.1  # LU swaps rows if the pivot is under this share of its column
cdef double SYMMETRIC_THRESHOLD = 0.01
cdef double ROUNDING = 16  # epsilons, under which a pivot of the scaled matrix counts as zero


cdef inline double* entry(const Job* job, Py_ssize_t slot, Py_ssize_t column) noexcept nogil:
    return job.workspace + slot * job.pitch + column * job.parts


cdef inline Number reciprocal(Number z, Py_ssize_t parts) noexcept nogil:
    if parts == 1:
        return Number(1 / z.re, 0)
    cdef double scale = 1 / (fabs(z.re) + fabs(z.im))
    z = Number(z.re * scale, z.im * scale)
    scale /= z.re * z.re + z.im * z.im
    return Number(z.re * scale, -z.im * scale)


cdef bint factor_block(Job* job) noexcept nogil:
    """Returns whether every pivot was usable. Only the lower half of a symmetric block counts."""
    cdef Py_ssize_t k, i, parts = job.parts
    for k in range(job.width):
        job.row_pivots[job.first + k] = job.column_pivots[job.first + k] = job.first + k
    for k in range(job.width):
        if k + 1 < job.width and not job.must_be_definite:
            choose_pivot(job, k)
        if not settle_pivot(job, k):
            job.outcomes[job.first + k] = FAILED
            return False
        if job.parts == 1 and job.width - k <= SCALAR_WIDTH:
            eliminate_short_column(job, k)
        elif k + 1 < job.width:
            eliminate_column(job, k)
    if job.n_sides == 2:
        for i in range(1, job.width):
            for k in range(i):
                put(entry(job, i, k) + job.stride, get(entry(job, k, i), parts), parts)
    return True


cdef inline void choose_pivot(Job* job, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t i, best = k
    cdef double own = magnitude(entry(job, k, k), job.parts), largest = 0, size
    for i in range(k + 1, job.width):
        largest = max(largest, magnitude(entry(job, i, k), job.parts))
    if job.n_sides == 2:
        if not own < ROW_THRESHOLD * largest:
            return
    elif not (own < SYMMETRIC_THRESHOLD * largest or own * own < DBL_EPSILON):
        return
    for i in range(k + 1, job.width):
        size = magnitude(entry(job, i, k if job.n_sides == 2 else i), job.parts)
        if size > own:
            best, own = i, size
    if best != k:
        swap_pivots(job, k, best)


cdef inline void swap(double* a, double* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        a[k], b[k] = b[k], a[k]


cdef void swap_pivots(Job* job, Py_ssize_t k, Py_ssize_t other) noexcept nogil:
    """Swap two rows of the block, and for a symmetric matrix the columns too; k comes first."""
    cdef Py_ssize_t i, parts = job.parts, side = (job.n_sides - 1) * job.stride
    cdef int32_t* rows = job.row_pivots + job.first
    rows[k], rows[other] = rows[other], rows[k]
    for i in range(job.height):
        swap(entry(job, job.slots[i], k) + side, entry(job, job.slots[i], other) + side, parts)
    if job.n_sides == 2:
        swap(entry(job, k, 0), entry(job, other, 0), job.span)
        return
    job.column_pivots[job.first + k], job.column_pivots[job.first + other] = rows[k], rows[other]
    swap(entry(job, k, 0), entry(job, other, 0), k * parts)
    swap(entry(job, k, k), entry(job, other, other), parts)
    for i in range(other + 1, job.width):
        swap(entry(job, i, k), entry(job, i, other), parts)
    for i in range(k + 1, other):
        swap(entry(job, i, k), entry(job, other, i), parts)
    if job.conjugates:  # these have crossed the diagonal
        for i in range(k, other):
            entry(job, i + 1, k)[1] *= -1
            if i > k:
                entry(job, other, i)[1] *= -1


cdef inline bint settle_pivot(Job* job, Py_ssize_t k) noexcept nogil:
    """Record pivot k, or one that can stand in for it. Returns whether there is one."""
    cdef double* pivot = entry(job, k, k)
    if job.conjugates:
        pivot[1] = 0
    cdef double size = magnitude(pivot, job.parts)
    cdef bint is_usable = isfinite(size)
    if is_usable and (size * size < DBL_EPSILON or (job.must_be_definite and pivot[0] < 0)):
        is_usable = replace_pivot(job, k, size)
    put(job.pivots + (job.first + k) * job.parts, get(pivot, job.parts), job.parts)
    return is_usable


cdef bint replace_pivot(Job* job, Py_ssize_t k, double size) noexcept nogil:
    """Replace a pivot that is zero to rounding, or whose update would swamp half of the digits.

    In a semidefinite matrix, a pivot of 1 pins the null vector and leaves the rest exact.
    """
    cdef double* pivot = entry(job, k, k)
    cdef double small = sqrt(DBL_EPSILON), value
    cdef double product = largest_beyond(job, k, 0) * largest_beyond(job, k, job.n_sides - 1)
    cdef bint is_zero = size <= ROUNDING * DBL_EPSILON
    if job.must_be_definite or (job.is_presumed_definite and product <= small):
        if pivot[0] > 0 and not is_zero:
            return True
        if pivot[0] < -small or product > small:
            return False
        value = 1
    elif is_zero:
        value = 1 if product <= DBL_EPSILON else small
    elif size < small * min(product, 1.0):
        value = small * min(product, 1.0) * (-1 if pivot[0] < 0 else 1)
    else:
        return True
    put(pivot, Number(value, 0), job.parts)
    job.outcomes[job.first + k] = PINNED if value == 1 else ENLARGED
    return True


cdef double largest_beyond(const Job* job, Py_ssize_t k, Py_ssize_t side) noexcept nogil:
    """The largest entry under pivot k, or for side 1 to its right."""
    cdef Py_ssize_t i
    cdef double largest = 0, size
    for i in range(k + 1, job.width):
        largest = max(largest, magnitude(entry(job, k, i) if side else entry(job, i, k), job.parts))
    for i in range(job.height):
        size = magnitude(entry(job, job.slots[i], k) + side * job.stride, job.parts)
        largest = max(largest, size)
    return largest


cdef inline void eliminate_short_column(Job* job, Py_ssize_t k) noexcept nogil:
    """`eliminate_column` for a few real rows, where a register would wait for its packing."""
    cdef Py_ssize_t pitch = job.pitch, count = job.width - k, i, j
    cdef double* corner = entry(job, k, k)
    cdef double factor
    for i in range(1, count):
        factor = corner[i * pitch] / corner[0]
        if job.n_sides == 2:
            for j in range(1, count):
                corner[i * pitch + j] -= factor * corner[j]
        else:
            for j in range(1, i + 1):
                corner[i * pitch + j] -= factor * corner[j * pitch]


cdef inline void eliminate_column(Job* job, Py_ssize_t k) noexcept nogil:
    """Take column k times row k, over the pivot, from the rest of the block."""
    cdef Py_ssize_t parts = job.parts, pitch = job.pitch, i, c, stop = job.stride // LANES
    cdef Py_ssize_t start = (k + 1) * parts // LANES, step = parts if job.n_sides == 2 else pitch
    cdef Number inverse = reciprocal(get(entry(job, k, k), parts), parts)
    cdef const double* source = entry(job, k, k)
    cdef double* packed = job.packed
    cdef double* row
    cdef vector re, im
    for c in range(parts):
        store(packed + (start * parts + c) * LANES, splat(0))
        store(packed + ((stop - 1) * parts + c) * LANES, splat(0))
    for i in range(k + 1, job.width):
        source += step
        if parts == 1:
            packed[i] = source[0] * inverse.re
        else:
            pack_complex(packed + <size_t>(2 * i) // LANES * LANES + 2 * i, source, job.conjugates,
                         inverse)
    for i in range(k + 1, job.width):
        row = job.workspace + i * pitch
        if job.n_sides == 1:
            stop = <size_t>(i * parts) // LANES + 1
        re = splat(row[k * parts])
        if parts == 1:
            for c in range(start, stop):
                store(row + c * LANES, load(row + c * LANES) - re * load(packed + c * LANES))
        else:
            im = splat(row[2 * k + 1])
            for c in range(start, stop):
                store(row + c * LANES, load(row + c * LANES) - re * load(packed + 2 * c * LANES)
                      - im * load(packed + (2 * c + 1) * LANES))


cdef int store_panel(Job* job, Panel* panel) except -1 nogil:
    """Divide the rows by the block's triangles and pivots, and pack them."""
    cdef Py_ssize_t side, i, k, parts = job.parts, span = job.span
    cdef Py_ssize_t count = triangle(job.width) * parts + job.height * span
    cdef double inverses[MAX_SPAN]
    cdef double* target
    cdef double* rows
    store(inverses + job.stride - LANES, splat(0))
    for k in range(job.width):
        put(inverses + k * parts, reciprocal(get(entry(job, k, k), parts), parts), parts)
    for i in range(SOLVE_ROWS - 1 if job.width > 1 else 0):
        job.slots[job.height + i] = job.n_slots  # a row of zeros fills the last tile
    for side in range(job.n_sides if job.width > 1 and job.height else 0):
        pack_triangle(job, job.workspace + (job.n_sides - 1 - side) * job.stride, inverses)
        i = 0
        while i < job.height:
            solve_tile(job.workspace + side * job.stride, job.pitch, job.slots + i, span,
                       job.packed)
            i += SOLVE_ROWS
    for side in range(job.n_sides):
        rows = job.workspace + side * job.stride
        target = <double*>reserve(job, side, count * sizeof(double), 64)
        panel.sides[side] = target
        for i in range(1, job.width):
            store_row(target, rows + i * job.pitch, i * parts, inverses, parts)
            target += i * parts
        for i in range(job.height):
            store_row(target, rows + job.slots[i] * job.pitch, span, inverses, parts)
            target += span
        memset(target, 0, 4 * sizeof(double))
    return 0


cdef inline void pack_triangle(Job* job, const double* rows, const double* inverses) noexcept nogil:
    """Pack the transpose of one side's unit triangle, for `solve_tile`."""
    cdef Py_ssize_t parts = job.parts, span = job.span, i, k
    cdef size_t column
    cdef double* packed
    for i in range(job.width):
        column = i * parts
        packed = job.packed + column // LANES * span * LANES + column % LANES
        if column % LANES == 0:
            for k in range(min(<Py_ssize_t>column + LANES, span)):
                store(packed + k * LANES, splat(0))
        if parts == 1:
            for k in range(i):
                packed[k * LANES] = rows[k] * inverses[k]
        else:
            for k in range(0, 2 * i, 2):
                pack_complex(packed + k * LANES, rows + k, job.conjugates, get(inverses + k, 2))
        rows += job.pitch


cdef inline void store_row(double* target, double* row, Py_ssize_t count, const double* inverses,
                           Py_ssize_t parts) noexcept nogil:
    """Writes whole registers. Entries whose products would be subnormal, and slow, become 0."""
    cdef vector value, negligible = splat(sqrt(DBL_MIN))
    cdef Py_ssize_t k = 0
    if parts == 2:
        for k in range(0, count, 2):
            put(row + k, times(get(row + k, 2), get(inverses + k, 2)), 2)
        k = 0
    while k < count:
        value = load(row + k) if parts == 2 else load(row + k) * load(inverses + k)
        store(target + k,
              bits_and_not(value, greater(negligible, bits_and_not(value, splat(-0.0)))))
        k += LANES
