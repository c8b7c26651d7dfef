# One panel's part of a sweep, for one vector. Rows are read in whole registers, past their ends:
# what lies there meets zeros, or lands in lanes that are not used.

cdef extern from * nogil:
    """
    typedef float singles __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));
    #define widen(address) __builtin_convertvector(*(const singles *)(address), vector)
    """
    vector widen(const float* address)


cdef inline vector load_stored(const stored* values) noexcept nogil:
    if stored is float:
        return widen(values)
    else:
        return load(values)


cdef inline double dot(const stored* values, const double* y, Py_ssize_t count) noexcept nogil:
    cdef vector sums = load_stored(values) * load(y)
    cdef Py_ssize_t k = LANES
    cdef double total
    while k < count:
        sums = sums + load_stored(values + k) * load(y + k)
        k += LANES
    total = lane(sums, 0) + lane(sums, 1)
    for k in range(2, LANES, 2):
        total += lane(sums, k) + lane(sums, k + 1)
    return total


cdef inline void forward_narrow(const Sweep* job, const Panel* panel, const stored* values,
                                Py_ssize_t first, int width) noexcept nogil:
    """For a real panel of a small, constant width, in scalars."""
    cdef const int32_t* rows = panel.rows
    cdef double* x = job.x
    cdef double y[NARROW]
    cdef double total
    cdef Py_ssize_t i
    cdef int j, k
    for j in range(width):
        y[j] = x[job.pivots[0][first + j] if width > 1 else first]
        for k in range(j):
            y[j] -= values[k] * y[k]
        values += j
    for j in range(width if width > 1 else 0):
        x[first + j] = y[j]
    for i in range(panel.height):
        total = x[rows[i]]
        for k in range(width):
            total -= values[i * width + k] * y[k]
        x[rows[i]] = total


cdef inline void backward_narrow(const Sweep* job, const Panel* panel, const stored* values,
                                 Py_ssize_t first, int width) noexcept nogil:
    cdef const int32_t* rows = panel.rows
    cdef double* x = job.x
    cdef double z[NARROW]
    cdef Py_ssize_t i
    cdef int j, k
    for k in range(width):
        z[k] = x[first + k] * job.inverse_pivots[first + k]
    for i in range(panel.height - 1, -1, -1):
        for k in range(width):
            z[k] -= values[triangle(width) + i * width + k] * x[rows[i]]
    for j in range(width - 1, -1, -1):
        for k in range(j):
            z[k] -= values[triangle(j) + k] * z[j]
        x[job.pivots[1][first + j] if width > 1 else first] = z[j]


cdef inline void sweep_width(const Sweep* job, const Panel* panel, const stored* values,
                             Py_ssize_t first, bint is_forward, int width) noexcept nogil:
    if is_forward:
        forward_narrow(job, panel, values, first, width)
    else:
        backward_narrow(job, panel, values, first, width)


cdef inline void sweep_narrow(const Sweep* job, const Panel* panel, const stored* values,
                              Py_ssize_t first, bint is_forward) noexcept nogil:
    if panel.width == 1:
        sweep_width(job, panel, values, first, is_forward, 1)
    elif panel.width == 2:
        sweep_width(job, panel, values, first, is_forward, 2)
    elif panel.width == 3:
        sweep_width(job, panel, values, first, is_forward, 3)
    else:
        sweep_width(job, panel, values, first, is_forward, NARROW)


cdef inline void forward_vector(const Sweep* job, const Panel* panel, const stored* values,
                                Py_ssize_t first, Py_ssize_t parts) noexcept nogil:
    cdef Py_ssize_t width = panel.width, height = panel.height, span = width * parts, i, k
    cdef const int32_t* rows = panel.rows
    cdef double* x = job.x
    cdef double y[2][MAX_SPAN]  # dot products with these are the real and the imaginary part
    cdef double re, im
    for i in range(parts):
        for k in range((span + LANES - 1) // LANES):
            store(&y[i][k * LANES], splat(0))
    for i in range(width):
        k = job.pivots[0][first + i] * parts
        re, im = x[k], x[k + parts - 1]
        if i:
            re -= dot(values, y[0], i * parts)
            if parts == 2:
                im -= dot(values, y[1], i * parts)
            values += i * parts
        y[0][i * parts] = re
        if parts == 2:
            y[0][2 * i + 1], y[1][2 * i], y[1][2 * i + 1] = -im, im, re
    for i in range(width):
        for k in range(parts):
            x[(first + i) * parts + k] = y[k][i * parts]
    if parts == 1 and (span + LANES - 1) // LANES == 2:
        for i in range(height):
            x[rows[i]] -= dot(values + i * span, y[0], 2 * LANES)
    else:
        for i in range(height):
            for k in range(parts):
                x[rows[i] * parts + k] -= dot(values + i * span, y[k], span)


cdef inline void add_rows(double* sums, const stored* values, Py_ssize_t span, const double* x,
                          const int32_t* rows, int n_rows, Py_ssize_t parts) noexcept nogil:
    """Add rows times the real part of their unknowns to `sums`, and likewise MAX_SPAN later."""
    cdef vector factors[4]
    cdef vector total
    cdef Py_ssize_t k, part
    cdef int r
    for part in range(parts):
        for r in range(n_rows):
            factors[r] = splat(x[rows[r] * parts + part])
        k = (span - 1) // LANES * LANES
        while k >= 0:
            total = factors[0] * load_stored(values + k)
            for r in range(1, n_rows):
                total = total + factors[r] * load_stored(values + r * span + k)
            store(sums + k, load(sums + k) + total)
            k -= LANES
        sums += MAX_SPAN


cdef inline void backward_vector(const Sweep* job, const Panel* panel, const stored* values,
                                 Py_ssize_t first, Py_ssize_t parts) noexcept nogil:
    """Memory is read from the top down, as the panels are, for the sake of the prefetcher."""
    cdef Py_ssize_t width = panel.width, span = width * parts, i = panel.height, k
    cdef const int32_t* rows = panel.rows
    cdef const double* inverse = job.inverse_pivots + first * parts
    cdef double* x = job.x
    cdef const double* y = x + first * parts
    cdef double sums[2 * MAX_SPAN]
    cdef double z[MAX_SPAN]
    cdef double sign = -1 if job.conjugates else 1
    cdef int32_t own
    for k in range((span + LANES - 1) // LANES):
        store(sums + k * LANES, splat(0))
        store(sums + (parts - 1) * MAX_SPAN + k * LANES, splat(0))
    values += triangle(width) * parts
    while i >= 4:
        i -= 4
        add_rows(sums, values + i * span, span, x, rows + i, 4, parts)
    while i:
        i -= 1
        add_rows(sums, values + i * span, span, x, rows + i, 1, parts)
    for own in range(width - 1, -1, -1):
        k = own * parts
        if parts == 1:
            z[k] = y[k] * inverse[k] - sums[k]
        else:
            z[k] = (y[k] * inverse[k] - y[k + 1] * inverse[k + 1]
                    - sums[k] + sign * sums[MAX_SPAN + k + 1])
            z[k + 1] = (y[k] * inverse[k + 1] + y[k + 1] * inverse[k]
                        - sums[MAX_SPAN + k] - sign * sums[k + 1])
        if own:
            values -= k
            add_rows(sums, values, k, z, &own, 1, parts)
    for i in range(width):
        for k in range(parts):
            x[job.pivots[1][first + i] * parts + k] = z[i * parts + k]
