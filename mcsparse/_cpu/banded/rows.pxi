# The recurrences over a block of rows, compiled once for each common form.
# Scratch is ordered by row, then by group of lanes, then by entry.

cdef struct Descent:  # a block of steps on the way down
    Py_ssize_t count
    int groups
    void* windows
    void* rows  # NULL to replay the factor; otherwise it is recorded, if there is one
    Factor factor
    const Lookahead* ahead


cdef inline void eliminate_as(
    Form form, int groups, number* windows, Descent d, number* upper
) noexcept nogil:
    cdef int g, k, parts = sizeof(number) // sizeof(vector)
    cdef Py_ssize_t i
    cdef const number* row = <number*>d.rows
    cdef number step[3 * MAX_REACH + 1]
    for i in range(d.count):
        for g in range(groups):  # independent chains, which hide each other's latency
            look_ahead(d.ahead, 2 * form.reach + 3, i, g, sizeof(number))
            eliminate_row(form, windows + g * window_size(form), row, upper, step)
            if not form.tops and d.factor.steps != NULL:
                for k in range(step_size(form)):
                    extract(&step[k], 0, d.factor.steps + (i * step_size(form) + k) * parts)
                for k in range(upper_width(form)):
                    extract(&upper[k + 1], 0, d.factor.upper + (i * upper_width(form) + k) * parts)
            row += 2 * form.reach + 2
            upper += upper_width(form) + 1


cdef inline void replay_as(Form form, Descent d, number* y) noexcept nogil:
    """Apply stored steps to the right-hand sides in `y`."""
    cdef int g, k, parts = sizeof(number) // sizeof(vector)
    cdef Py_ssize_t i
    cdef number step[3 * MAX_REACH + 1]
    cdef number carried[MAX_REACH]
    cdef number* windows = <number*>d.windows
    cdef number* entry
    for g in range(d.groups):
        for k in range(form.reach):
            carried[k] = windows[g * form.reach + k]
        for i in range(d.count):
            look_ahead(d.ahead, 2, i, g, sizeof(number))
            for k in range(step_size(form)):
                broadcast(&step[k], d.factor.steps + (i * step_size(form) + k) * parts)
                if form.method == PIVOT and k > form.reach:
                    step[k].re = is_nan(step[k].re)  # the same mask, but now the compiler knows it
            entry = y + i * d.groups + g
            entry[0] = advance_column(form, step, carried, entry[0], carried, False)
            entry[0] = product(entry[0], step[0])
        for k in range(form.reach):
            windows[g * form.reach + k] = carried[k]


cdef inline void substitute_as(
    int width, bint stored, Py_ssize_t count, int groups, number* y, const real* upper
) noexcept nogil:
    """Turn `y` into x; the unknowns after the block follow it. U is `stored`, or lies beside y."""
    cdef int g, k, parts = sizeof(number) // sizeof(vector), pitch = 1 if stored else width + 1
    cdef Py_ssize_t i
    cdef number known[2 * MAX_REACH]
    cdef number row[2 * MAX_REACH]
    cdef number* entry
    for g in range(groups):
        for k in range(width):
            known[k] = y[((count + k) * groups + g) * pitch]
        for i in range(count - 1, -1, -1):
            entry = y + (i * groups + g) * pitch
            for k in range(width):
                if stored:
                    broadcast(&row[k], upper + (i * width + k) * parts)
                else:
                    row[k] = entry[k + 1]
            entry[0] = substitute_row(width, entry[0], row, known)


cdef inline void eliminate_in_registers(
    Form form, int groups, Descent d, number* upper
) noexcept nogil:
    """Few chains cannot hide the delay of a window in memory."""
    cdef number windows[10]  # two tridiagonal windows or a pentadiagonal one
    cdef int k
    for k in range(groups * window_size(form)):
        windows[k] = (<number*>d.windows)[k]
    eliminate_as(form, groups, windows, d, upper)
    for k in range(groups * window_size(form)):
        (<number*>d.windows)[k] = windows[k]


cdef inline void descend_as(Form form, Descent d, number* upper) noexcept nogil:
    if not form.tops and d.rows == NULL:
        replay_as(form, d, upper)
    elif not form.tops and form.reach <= 2 and d.groups == 1:
        eliminate_in_registers(form, 1, d, upper)
    elif not form.tops and form.reach == 1 and d.groups == 2:
        eliminate_in_registers(form, 2, d, upper)
    else:
        eliminate_as(form, d.groups, <number*>d.windows, d, upper)


cdef inline void descend_by(int method, Form form, Descent d, number* upper) noexcept nogil:
    if form.spikes and form.reach == 1:
        descend_as(Form(method, 1, 1, 2), d, upper)
    elif form.spikes:
        descend_as(Form(method, 2, 2, 4), d, upper)
    elif method != NOPIVOT and form.tops == 1:
        descend_as(Form(method, 1, 1, 0), d, upper)
    elif method != NOPIVOT and form.tops == 2:
        descend_as(Form(method, 2, 2, 0), d, upper)
    elif form.reach == 1:
        descend_as(Form(method, 1, 0, 0), d, upper)
    elif form.reach == 2:
        descend_as(Form(method, 2, 0, 0), d, upper)
    else:
        descend_as(Form(method, 4, 0, 0), d, upper)


cdef void descend(Form form, Descent d, number* upper) noexcept nogil:
    """Eliminate, or replay a factor, over a block of rows."""
    if form.reach > 4:  # the small reduced system of a partition
        descend_as(Form(PIVOT, form.reach, 0, 0), d, upper)
    elif form.method == PIVOT:
        descend_by(PIVOT, form, d, upper)
    elif form.method == QR:
        descend_by(QR, form, d, upper)
    else:
        descend_by(NOPIVOT, form, d, upper)


cdef inline void ascend_as(
    int width, Py_ssize_t count, int groups, number* y, const real* upper
) noexcept nogil:
    if upper == NULL:
        substitute_as(width, False, count, groups, y, upper)
    else:
        substitute_as(width, True, count, groups, y, upper)


cdef void ascend(
    int width, Py_ssize_t count, int groups, number* y, const real* upper
) noexcept nogil:
    """Substitute over a block of rows."""
    if width == 1:
        ascend_as(1, count, groups, y, upper)
    elif width == 2:
        ascend_as(2, count, groups, y, upper)
    elif width == 4:
        ascend_as(4, count, groups, y, upper)
    elif width == 8:
        ascend_as(8, count, groups, y, upper)
    else:
        ascend_as(width, count, groups, y, upper)
