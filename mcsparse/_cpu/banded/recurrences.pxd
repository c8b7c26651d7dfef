"""One row of banded elimination and of back substitution, for any bandwidth and method.

Elimination carries a window of unfinished rows down the band. Each step adds one row of the
matrix, clears the window's first column, and emits the pivot row, divided by its pivot. A zero or
non-finite pivot makes that row non-finite, and substitution carries the fault to the first unknown.

The window is stored by columns: 2 * reach of the band, the right-hand side, then any spikes. A
column holds `reach` rows that move up with each step, then any top rows, which stay. Spikes and
top rows belong to the chunks of a long system; see partition.py.
"""

from mcsparse._cpu.banded.vector cimport (
    LANES,
    assign,
    broadcast,
    conjugate,
    dot,
    extract,
    greater,
    inverse,
    lane,
    minus_product,
    minus_rounded_product,
    normalizer,
    number,
    product,
    quotient,
    real,
    scaled,
    select,
    size,
    splat,
    square_root,
    swap,
    vector,
)


cdef enum:  # in the order of band.METHODS
    PIVOT
    QR
    NOPIVOT

cdef enum:
    MAX_REACH = 10  # a periodic pentadiagonal system, partitioned and then folded


cdef struct Form:  # constant wherever speed counts, so that the loops below unroll
    int method
    int reach
    int tops
    int spikes


cdef inline int upper_width(Form form) noexcept nogil:
    """The entries of a row of U beside the diagonal."""
    return form.reach if form.method == NOPIVOT else 2 * form.reach


cdef inline int window_size(Form form) noexcept nogil:
    """With spikes, one more number follows the columns: the largest spike of any pivot row."""
    return (2 * form.reach + 1 + form.spikes) * (form.reach + form.tops) + (form.spikes > 0)


cdef inline int step_size(Form form) noexcept nogil:
    """The numbers that describe a step: the inverse pivot, then 1 to 3 for each cleared entry."""
    cdef int each = 1 if form.method == NOPIVOT else 2 if form.method == PIVOT else 3
    return 1 + each * (form.reach + form.tops)


cdef inline void choose_step(Form form, number* column, number* step) noexcept nogil:
    """Find the row operations that clear `column` below its first entry."""
    cdef int j, n = form.reach + form.tops
    cdef vector scale, length, magnitude
    cdef number a, b
    if form.method == QR:
        for j in range(1, n + 1):
            magnitude = size(column[0]) + size(column[j])
            scale = normalizer(magnitude)
            a, b = scaled(column[0], scale), scaled(column[j], scale)
            if j < n:  # a later row may still supply the pivot
                a.re = select(greater(magnitude, splat(0)), a.re, splat(1) + magnitude)
            if j > form.reach:  # top rows meet every rotation: the tiny ones must not round them
                magnitude = size(a) + size(b)
                a.re, b = a.re / magnitude, scaled(b, splat(1) / magnitude)
                scale = scale * (splat(1) / magnitude)
            length = splat(1) / square_root(dot(a, a) + dot(b, b))
            step[j], step[n + j] = b, a
            assign(&step[2 * n + j], length)
            assign(&column[0], (dot(a, column[0]) + dot(b, column[j])) * length)
        assign(&step[0], scale * length)
        return
    if form.method == PIVOT:
        for j in range(1, n + 1):
            assign(&step[n + j], greater(size(column[j]), size(column[0])))
            swap(step[n + j].re, &column[0], &column[j])
    for j in range(1, n + 1):
        step[j] = quotient(column[j], column[0])
    step[0] = inverse(column[0])


cdef inline bint may_swap(const number* step, int n) noexcept nogil:
    """Only in a wide band is it worth a branch to skip interchanges that no lane makes."""
    cdef int j
    cdef vector masks = splat(0)
    cdef bint found = n < 4
    for j in range(1, n + 1):
        masks = select(step[n + j].re, step[n + j].re, masks)
    for j in range(LANES):
        found |= lane(masks, j) != 0
    return found


cdef inline void apply_step(
    Form form, const number* step, number* column, bint next_pivot
) noexcept nogil:
    cdef int j, n = form.reach + form.tops
    cdef vector length
    cdef number top, cosine, sine
    if form.method == QR:
        for j in range(1, n + 1):
            top, length = column[0], step[2 * n + j].re
            cosine, sine = scaled(step[n + j], length), scaled(step[j], -length)
            column[0] = minus_product(product(conjugate(cosine), top), conjugate(sine), column[j])
            # Scaled last, so that proportional rows of small integers cancel exactly.
            column[j] = scaled(minus_product(product(step[n + j], column[j]), step[j], top), length)
        return
    if form.method == PIVOT and may_swap(step, n):
        for j in range(1, n + 1):
            swap(step[n + j].re, &column[0], &column[j])
    for j in range(1, n + 1):
        if next_pivot and n == 1:  # rounded as in LAPACK, to find the same exact zeros
            column[j] = minus_rounded_product(column[j], step[j], column[0])
        else:
            column[j] = minus_product(column[j], step[j], column[0])


cdef inline void read_column(
    Form form, const number* stored, number entry, number* column
) noexcept nogil:
    """A column of the window, with `entry` of the new row between the moving and the top rows."""
    cdef int j
    for j in range(form.reach + form.tops):
        column[j + (j >= form.reach)] = stored[j]
    column[form.reach] = entry


cdef inline number advance_column(
    Form form, const number* step, const number* stored, number entry, number* target,
    bint next_pivot,
) noexcept nogil:
    """Apply `step` to a column; return its entry in the pivot row and put the rest in `target`."""
    cdef int j
    cdef number column[MAX_REACH + 1]
    read_column(form, stored, entry, column)
    apply_step(form, step, column, next_pivot)
    for j in range(form.reach + form.tops):
        target[j] = column[j + 1]
    return column[0]


cdef inline void eliminate_row(
    Form form, number* window, const number* row, number* upper, number* step
) noexcept nogil:
    """Take in `row`, its diagonals then its right-hand side; emit y then U's row in `upper`."""
    cdef int c, j, n = form.reach + form.tops, band = 2 * form.reach
    cdef number column[MAX_REACH + 1]
    cdef number zeros[MAX_REACH]
    cdef number entry
    cdef number* rest = window + band * n
    cdef number* stored
    cdef vector spike
    for j in range(n):
        assign(&zeros[j], splat(0))
    read_column(form, window, row[0], column)
    choose_step(form, column, step)
    for c in range(1, band + 1):
        stored = window + c * n if c < band else &zeros[0]
        if c > upper_width(form):  # without interchanges, the pivot row is zero here
            read_column(form, stored, row[c], column)
            for j in range(n):
                window[(c - 1) * n + j] = column[j + 1]
        else:
            entry = advance_column(form, step, stored, row[c], window + (c - 1) * n, c == 1)
            if not form.spikes:
                upper[c] = product(entry, step[0])
    entry = product(advance_column(form, step, rest, row[band + 1], rest, False), step[0])
    if not form.spikes:
        upper[0] = entry
        return
    spike = splat(0) * size(entry)  # NaN after a bad pivot
    for _ in range(form.spikes):
        rest += n
        spike = spike + size(advance_column(form, step, rest, zeros[0], rest, False))
    rest[n].re = select(greater(rest[n].re, spike), rest[n].re, spike + splat(0) * rest[n].re)


cdef inline number substitute_row(
    int width, number y, const number* upper, number* known
) noexcept nogil:
    """The next unknown, from the `width` after it in `known`, which it then joins."""
    cdef int c
    for c in range(width - 1, -1, -1):  # the newest last, as it arrives last
        y = minus_product(y, upper[c], known[c])
    for c in range(width - 1, 0, -1):
        known[c] = known[c - 1]
    known[0] = y
    return y
