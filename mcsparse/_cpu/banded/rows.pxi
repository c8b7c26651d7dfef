# The recurrences over a block of rows of a narrow band, compiled once for each form.
# Scratch is ordered by row, then by group of lanes, then by entry.

cdef struct Descent:  # a block of steps on the way down
    Py_ssize_t count
    int groups
    bint equilibrates
    void* windows
    void* gauges
    void* rows  # NULL to replay the factor; otherwise it is recorded, if there is one
    Factor factor
    const Lookahead* ahead


cdef inline real* record(const number* numbers, Py_ssize_t count, real* target) noexcept nogil:
    """Store the first lane of `numbers`, and return the place after them."""
    cdef Py_ssize_t k, parts = sizeof(number) // sizeof(vector)
    for k in range(count):
        extract(numbers + k, 0, target + k * parts)
    return target + count * parts


cdef inline real* record_step(Form form, bint swaps, number* step, real* target) noexcept nogil:
    """A step without interchanges has no masks, and records zeros."""
    cdef bint lacks_masks = form.method == PIVOT and not swaps
    memset(target, 0, step_size(form) * sizeof(number) // LANES)
    record(step, 1 + form.half_bandwidth if lacks_masks else step_size(form), target)
    return target + step_size(form) * sizeof(number) // sizeof(vector)


cdef inline bint recall_step(Form form, const real* stored, number* step) noexcept nogil:
    """Put a recorded step in every lane, and say whether it may interchange rows."""
    cdef int k, n = form.half_bandwidth, parts = sizeof(number) // sizeof(vector)
    cdef bint swaps = form.method == PIVOT and n < 3  # so few cost less than a branch
    for k in range(n + 1 if form.method == PIVOT else step_size(form)):
        broadcast(step + k, stored + k * parts)
    for k in range(n + 1, step_size(form) if form.method == PIVOT and n >= 3 else 0):
        swaps |= stored[k * parts] != 0
    for k in range(n + 1, step_size(form) if swaps else 0):
        step[k].re = splat(stored[k * parts])
    return swaps


cdef inline void eliminate_as(
    Form form, int groups, number* windows, Descent d, number* upper
) noexcept nogil:
    cdef int g, entries = 2 * form.half_bandwidth + 2
    cdef Py_ssize_t i
    cdef const number* row = <number*>d.rows
    cdef Scaling scaling = scaling_of(d.equilibrates)
    cdef number scale
    cdef number column[MAX_HALF_BANDWIDTH + 1]
    cdef number step[3 * MAX_HALF_BANDWIDTH + 1]
    cdef number* window
    cdef number* gauges
    cdef bint swaps
    for i in range(d.count):
        for g in range(groups):  # independent chains, which hide each other's latency
            look_ahead(d.ahead, entries + 1, i, g, sizeof(number))
            window, gauges = windows + g * window_size(form), <number*>d.gauges + g * GAUGES
            assign(&scale, scale_of_row(form, &scaling, row))
            read_column(form, window, scaled(row[0], scale.re), column)
            swaps = form.method == PIVOT
            if form.half_bandwidth + form.tops >= 2 + (not form.tops):  # else no branch pays
                swaps = needs_swaps(form, column)
            if swaps:
                eliminate_row(form, True, column, window, row, scale.re, upper, step, gauges)
            else:
                eliminate_row(form, False, column, window, row, scale.re, upper, step, gauges)
            if not form.tops and groups == 1 and d.factor.steps != NULL:
                d.factor.steps = record_step(form, swaps, step, record(&scale, 1, d.factor.steps))
                d.factor.upper = record(upper + 2, upper_width(form), d.factor.upper)
            row, upper = row + entries, upper + upper_width(form) + 2


cdef inline void replay_as(Form form, Descent d, number* y) noexcept nogil:
    """Apply stored steps to the right-hand sides in `y`."""
    cdef int g, k, parts = sizeof(number) // sizeof(vector)
    cdef Py_ssize_t i
    cdef number step[3 * MAX_HALF_BANDWIDTH + 1]
    cdef number carried[MAX_HALF_BANDWIDTH]
    cdef number* windows = <number*>d.windows
    cdef number entry
    cdef const real* stored
    cdef bint swaps
    for g in range(d.groups):
        stored = d.factor.steps
        for k in range(form.half_bandwidth):
            carried[k] = windows[g * form.half_bandwidth + k]
        for i in range(d.count):
            look_ahead(d.ahead, 2, i, g, sizeof(number))
            entry = scaled(y[i * d.groups + g], splat(stored[0]))
            swaps = recall_step(form, stored + parts, step)
            entry = advance_column(form, step, swaps, carried, entry, carried)
            stored += (1 + step_size(form)) * parts
            y[i * d.groups + g] = product(entry, step[0])
        for k in range(form.half_bandwidth):
            windows[g * form.half_bandwidth + k] = carried[k]


cdef inline void substitute_as(
    int width, Py_ssize_t count, int groups, number* y, bint stored, const real* upper,
    bint probes, number* gauges,
) noexcept nogil:
    """Turn `y` into x; the unknowns after the block follow it.

    U is `stored` in `upper`, or lies beside y and, if there are `probes`, the probe's y.
    """
    cdef int g, k, parts = sizeof(number) // sizeof(vector)
    cdef int pitch = 1 if stored else 1 + probes + width
    cdef Py_ssize_t i
    cdef number known[2 * MAX_HALF_BANDWIDTH]
    cdef number probed[2 * MAX_HALF_BANDWIDTH]
    cdef number row[2 * MAX_HALF_BANDWIDTH]
    cdef number largest
    cdef number* entry
    for g in range(groups):
        assign(&largest, splat(0))
        for k in range(width):
            known[k] = y[((count + k) * groups + g) * pitch]
            if probes:
                probed[k] = y[((count + k) * groups + g) * pitch + 1]
        for i in range(count - 1, -1, -1):
            entry = y + (i * groups + g) * pitch
            for k in range(width):
                if stored:
                    broadcast(&row[k], upper + (i * width + k) * parts)
                else:
                    row[k] = entry[1 + probes + k]
            entry[0] = substitute_row(width, entry[0], row, known)
            if probes:
                record_size(&largest, size(substitute_row(width, entry[1], row, probed)))
        if probes:
            record_size(gauges + g * GAUGES + PROBE_SIZE, largest.re)
            for k in range(width):  # the next block looks at no others
                y[(k * groups + g) * pitch + 1] = probed[k]


cdef inline void eliminate_in_registers(
    Form form, int groups, Descent d, number* upper
) noexcept nogil:
    """Few chains cannot hide the delay of a window in memory."""
    cdef number windows[12]  # two tridiagonal windows or a pentadiagonal one
    cdef number gauges[2 * GAUGES]
    cdef number* kept = <number*>d.gauges
    cdef int g, k
    for k in range(groups * window_size(form)):
        windows[k] = (<number*>d.windows)[k]
    for g in range(groups):
        gauges[g * GAUGES + AMPLIFICATION].re = kept[g * GAUGES + AMPLIFICATION].re
    d.gauges = gauges
    eliminate_as(form, groups, windows, d, upper)
    for k in range(groups * window_size(form)):
        (<number*>d.windows)[k] = windows[k]
    for g in range(groups):
        kept[g * GAUGES + AMPLIFICATION].re = gauges[g * GAUGES + AMPLIFICATION].re


cdef inline void descend_as(Form form, Descent d, number* upper) noexcept nogil:
    if not form.tops and d.rows == NULL:
        replay_as(form, d, upper)
    elif not form.tops and form.half_bandwidth <= 2 and d.groups == 1:
        eliminate_in_registers(form, 1, d, upper)
    elif not form.tops and form.half_bandwidth == 1 and d.groups == 2:
        eliminate_in_registers(form, 2, d, upper)
    else:
        eliminate_as(form, d.groups, <number*>d.windows, d, upper)


cdef inline void descend_by(int method, Form form, Descent d, number* upper) noexcept nogil:
    if form.spikes and form.half_bandwidth == 1:
        descend_as(Form(method, 1, 1, 2), d, upper)
    elif form.spikes:
        descend_as(Form(method, 2, 2, 4), d, upper)
    elif method != NOPIVOT and form.tops == 1:
        descend_as(Form(method, 1, 1, 0), d, upper)
    elif method != NOPIVOT and form.tops == 2:
        descend_as(Form(method, 2, 2, 0), d, upper)
    elif form.half_bandwidth == 1:
        descend_as(Form(method, 1, 0, 0), d, upper)
    elif form.half_bandwidth == 2:
        descend_as(Form(method, 2, 0, 0), d, upper)
    else:
        descend_as(Form(method, 4, 0, 0), d, upper)


cdef void descend(Form form, Descent d, number* upper) noexcept nogil:
    """Eliminate, or replay a factor, over a block of rows."""
    if form.method == PIVOT:
        descend_by(PIVOT, form, d, upper)
    elif form.method == QR:
        descend_by(QR, form, d, upper)
    else:
        descend_by(NOPIVOT, form, d, upper)


cdef inline void ascend_as(
    int width, Py_ssize_t count, int groups, number* y, const real* upper, number* gauges
) noexcept nogil:
    if upper == NULL:
        substitute_as(width, count, groups, y, False, NULL, True, gauges)
    else:
        substitute_as(width, count, groups, y, True, upper, False, NULL)


cdef void ascend(
    int width, Py_ssize_t count, int groups, number* y, const real* upper, number* gauges
) noexcept nogil:
    """Substitute over a block of rows."""
    if width == 1:
        ascend_as(1, count, groups, y, upper, gauges)
    elif width == 2:
        ascend_as(2, count, groups, y, upper, gauges)
    elif width == 4:
        ascend_as(4, count, groups, y, upper, gauges)
    else:
        ascend_as(8, count, groups, y, upper, gauges)
