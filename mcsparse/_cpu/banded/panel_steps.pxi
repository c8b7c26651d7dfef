# Apply one step to many columns of a window that lies in memory.

cdef struct Swaps:  # the rows that some lane exchanges with the first
    int count
    int rows[LANES + 1]


cdef inline void list_swaps(Form form, bint swaps, const number* step, Swaps* rows) noexcept nogil:
    cdef int j, n = form.half_bandwidth
    rows.count = 0
    for j in range(1, n + 1 if swaps else 0):
        rows.rows[rows.count] = j
        rows.count += any_lane(step[n + j].re)


cdef inline void apply_to_columns(
    Form form, const number* step, const Swaps* swaps, int count, number* columns, number* targets,
    Py_ssize_t height, number* tops,
) noexcept nogil:
    """As `apply_step`, for one or two columns, which share the loads of `step`."""
    cdef int c, i, j, n = form.half_bandwidth
    cdef vector mask
    cdef number entry, multiplier
    for c in range(count):
        if form.method == QR:
            tops[c] = apply_step(form, step, False, columns + c * height, targets + c * height)
        else:
            tops[c] = columns[c * height]
    if form.method == QR:
        return
    for i in range(swaps.count):
        j = swaps.rows[i]
        mask = step[n + j].re
        for c in range(count):
            swap(mask, tops + c, columns + c * height + j)
    for j in range(1, n + 1):
        multiplier = step[j]
        for c in range(count):
            entry = columns[c * height + j]
            targets[c * height + j - 1] = minus_product(entry, multiplier, tops[c])


cdef inline void apply_and_divide(
    Form form, const number* step, const Swaps* swaps, Py_ssize_t first, int count, number* columns,
    number* targets, Py_ssize_t height, number* results, Py_ssize_t apart,
) noexcept nogil:
    cdef number tops[2]
    cdef int c
    columns, targets = columns + first * height, targets + first * height
    apply_to_columns(form, step, swaps, count, columns, targets, height, tops)
    for c in range(count):
        results[(first + c) * apart] = product(tops[c], step[0])


cdef inline void apply_to_all(
    Form form, const number* step, const Swaps* swaps, Py_ssize_t count, number* columns,
    number* targets, Py_ssize_t height, number* results, Py_ssize_t apart,
) noexcept nogil:
    """The `results` are the columns' entries in the pivot row, divided by the pivot."""
    cdef Py_ssize_t c = 0
    while c + 2 <= count:
        apply_and_divide(form, step, swaps, c, 2, columns, targets, height, results, apart)
        c += 2
    if count % 2:
        apply_and_divide(form, step, swaps, count - 1, 1, columns, targets, height, results, apart)
