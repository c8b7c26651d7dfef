"""One step of elimination by each method, and the row of a narrow band that is built on it.

Elimination carries a window of unfinished rows down the band. Each step adds one row of the
matrix, clears the window's first column, and emits the pivot row, divided by its pivot. A zero or
non-finite pivot makes that row non-finite, and substitution carries the fault to the first unknown.

A narrow window is stored by columns: 2 * half_bandwidth of the band, the right-hand side, the
probe, then any spikes. A column holds `half_bandwidth` rows that move up with each step, then any
top rows, which stay. Spikes and top rows belong to the chunks of a long system; see partition.py.

The probe is a right-hand side near 1 in size, whose signs are chosen to make it grow, as in
LINPACK's condition estimate. Its solution shows how much the matrix can amplify rounding.
"""

from libc.math cimport INFINITY, sqrt

from mcsparse._cpu.banded.vector cimport (
    EPSILON,
    Complex,
    Real,
    any_lane,
    assign,
    bits_and,
    bits_and_not,
    bits_or,
    bits_xor,
    conjugate,
    dot,
    greater,
    inverse,
    maximum,
    minus_product,
    normalizer,
    not_less,
    number,
    product,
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
    MAX_HALF_BANDWIDTH = 4  # of a narrow band: a periodic pentadiagonal system, folded
    MARGIN = 64  # as in band.py

cdef enum:  # the gauges of a system, each the largest value so far
    AMPLIFICATION  # see `gauge_pivot`
    PROBE_SIZE  # of its solution
    SPIKE_SIZE
    GAUGES


cdef struct Form:  # constant wherever speed counts, so that the loops below unroll
    int method
    int half_bandwidth
    int tops
    int spikes

cdef struct Scaling:  # the scale of a row is its largest `entry & kept`, with `flipped` bits
    vector kept
    vector flipped


cdef inline int upper_width(Form form) noexcept nogil:
    """The entries of a row of U beside the diagonal."""
    return form.half_bandwidth if form.method == NOPIVOT else 2 * form.half_bandwidth


cdef inline int window_size(Form form) noexcept nogil:
    return (2 * form.half_bandwidth + 2 + form.spikes) * (form.half_bandwidth + form.tops)


cdef inline int step_size(Form form) noexcept nogil:
    """The numbers that describe a step: the inverse pivot, then 1 to 3 for each cleared entry."""
    cdef int each = 1 if form.method == NOPIVOT else 2 if form.method == PIVOT else 3
    return 1 + each * (form.half_bandwidth + form.tops)


cdef inline Scaling scaling_of(bint equilibrates) noexcept nogil:
    """Flipping the exponent's bits takes a number to between 2 and 4. Otherwise scales are 1."""
    cdef real kept = INFINITY if equilibrates else 0, flipped = INFINITY if equilibrates else 1
    return Scaling(splat(kept), splat(flipped))


cdef inline vector exponent_of(const Scaling* scaling, number z) noexcept nogil:
    if number is Complex:
        return maximum(bits_and(z.re, scaling.kept), bits_and(z.im, scaling.kept))
    else:
        return bits_and(z.re, scaling.kept)


cdef inline void record_size(number* gauge, vector value) noexcept nogil:
    gauge.re = maximum(gauge.re, value)


cdef inline vector largest_below(Form form, const number* column) noexcept nogil:
    cdef int j
    cdef vector largest = size(column[1])
    for j in range(2, form.half_bandwidth + form.tops + 1):
        largest = maximum(largest, size(column[j]))
    return largest


cdef inline bint needs_swaps(Form form, const number* column) noexcept nogil:
    """Whether any lane has a larger entry below the first. Mostly all steps agree on that."""
    return form.method == PIVOT and any_lane(greater(largest_below(form, column), size(column[0])))


cdef inline void choose_step(Form form, bint swaps, number* column, number* step) noexcept nogil:
    """Find the row operations that clear `column` below its first entry."""
    cdef int j, n = form.half_bandwidth + form.tops
    cdef vector magnitude, wanting, scale = splat(0), length = splat(0)
    cdef number a, b, top = column[0]
    if form.method == QR:
        for j in range(1, n + 1):
            magnitude = size(top) + size(column[j])
            scale = normalizer(magnitude)
            a, b = scaled(top, scale), scaled(column[j], scale)
            if j < n:  # a later row may still supply the pivot
                a.re = select(greater(magnitude, splat(0)), a.re, splat(1) + magnitude)
            if j > form.half_bandwidth:  # top rows meet every rotation: tiny ones must be exact
                magnitude = size(a) + size(b)
                a.re, b = a.re / magnitude, scaled(b, splat(1) / magnitude)
                scale = scale * (splat(1) / magnitude)
            length = splat(1) / square_root(dot(a, a) + dot(b, b))
            step[j], step[n + j] = b, a
            assign(&step[2 * n + j], length)
            assign(&top, (dot(a, top) + dot(b, column[j])) * length)
        assign(&step[0], scale * length)
        return
    if swaps and n > 2:  # each lane exchanges one row only, so most rows stay
        magnitude = largest_below(form, column)
        wanting = greater(magnitude, size(top))
        for j in range(1, n + 1):
            assign(&step[n + j], bits_and(wanting, not_less(size(column[j]), magnitude)))
            wanting = bits_xor(wanting, step[n + j].re)
            swap(step[n + j].re, &top, &column[j])
    elif swaps:
        magnitude = size(top)
        for j in range(1, n + 1):
            assign(&step[n + j], greater(size(column[j]), magnitude))
            magnitude = maximum(size(column[j]), magnitude)
            swap(step[n + j].re, &top, &column[j])
    if number is Real and n <= 2:  # the next pivot need not wait for the inverse
        for j in range(1, n + 1):
            step[j].re = column[j].re / top.re
        step[0] = inverse(top)
    else:
        step[0] = a = inverse(top)
        for j in range(1, n + 1):
            step[j] = product(column[j], a)


cdef inline number apply_step(
    Form form, const number* step, bint swaps, number* column, number* target
) noexcept nogil:
    """Apply `step` to `column`; return its entry in the pivot row and put the rest in `target`."""
    cdef int j, n = form.half_bandwidth + form.tops
    cdef vector length
    cdef number cosine, sine, entry, top = column[0]
    if form.method == QR:
        for j in range(1, n + 1):
            entry, length = column[j], step[2 * n + j].re
            cosine, sine = scaled(step[n + j], length), scaled(step[j], -length)
            # Scaled last, so that proportional rows of small integers cancel exactly.
            target[j - 1] = scaled(minus_product(product(step[n + j], entry), step[j], top), length)
            top = minus_product(product(conjugate(cosine), top), conjugate(sine), entry)
        return top
    if swaps:
        for j in range(1, n + 1):
            swap(step[n + j].re, &top, &column[j])
    for j in range(1, n + 1):
        target[j - 1] = minus_product(column[j], step[j], top)
    return top


cdef inline void feed_probe(Form form, const number* step, number* column) noexcept nogil:
    """Add a unit that makes the probe grow. A rotation takes in only a share of the new row.

    The unit takes the digits of the entry too, since equal units of both signs could cancel.
    """
    cdef int n = form.half_bandwidth + form.tops
    cdef vector unit = bits_or(bits_and_not(column[0].re, splat(INFINITY)), splat(1))
    if form.method == QR:
        unit = unit * size(step[n + 1]) * step[2 * n + 1].re
    column[0].re = column[0].re + unit


cdef inline number gauge_pivot(const number* step, number probe, number* gauges) noexcept nogil:
    """The probe's y, from its entry in the pivot row.

    The gauge passes 1 / (MARGIN * eps) where a pivot may be all rounding, or is below sqrt(eps).
    """
    cdef real least = 1 / (MARGIN * sqrt(EPSILON))
    record_size(gauges + <int>AMPLIFICATION, size(step[0]) * (size(probe) + splat(least)))
    return product(probe, step[0])


cdef inline void read_column(
    Form form, const number* stored, number entry, number* column
) noexcept nogil:
    """A column of the window, with `entry` of the new row between the moving and the top rows."""
    cdef int j
    for j in range(form.half_bandwidth + form.tops):
        column[j + (j >= form.half_bandwidth)] = stored[j]
    column[form.half_bandwidth] = entry


cdef inline number advance_column(
    Form form, const number* step, bint swaps, const number* stored, number entry, number* target
) noexcept nogil:
    """As `apply_step`, for a column of a narrow window and its `entry` in the new row."""
    cdef number column[MAX_HALF_BANDWIDTH + 1]
    read_column(form, stored, entry, column)
    return apply_step(form, step, swaps, column, target)


cdef inline vector scale_of_row(
    Form form, const Scaling* scaling, const number* row
) noexcept nogil:
    cdef int c
    cdef vector largest = exponent_of(scaling, row[0])
    for c in range(1, 2 * form.half_bandwidth + 1):
        largest = maximum(largest, exponent_of(scaling, row[c]))
    return bits_xor(largest, scaling.flipped)


cdef inline void eliminate_row(
    Form form, bint swaps, number* column, number* window, const number* row, vector scale,
    number* upper, number* step, number* gauges,
) noexcept nogil:
    """Take in `row`, its diagonals then its right-hand side, and clear the first `column`.

    `upper` receives y, the probe's y, then the row of U.
    """
    cdef int c, j, n = form.half_bandwidth + form.tops, band = 2 * form.half_bandwidth
    cdef number zeros[MAX_HALF_BANDWIDTH]
    cdef number entry
    cdef number* rest = window + band * n
    cdef number* stored
    cdef vector spike = splat(0)
    for j in range(n):
        assign(&zeros[j], splat(0))
    choose_step(form, swaps, column, step)
    for c in range(1, band + 1):
        stored, entry = window + c * n if c < band else &zeros[0], scaled(row[c], scale)
        if c > upper_width(form) or (c == band and form.method == PIVOT and not swaps):
            # Without an interchange, the pivot row is zero here.
            if c <= upper_width(form) and not form.spikes:
                upper[1 + c] = zeros[0]
            read_column(form, stored, entry, column)
            for j in range(n):
                window[(c - 1) * n + j] = column[j + 1]
        else:
            entry = advance_column(form, step, swaps, stored, entry, window + (c - 1) * n)
            if not form.spikes:
                upper[1 + c] = product(entry, step[0])
    entry = advance_column(form, step, swaps, rest, scaled(row[band + 1], scale), rest)
    if not form.spikes:
        upper[0] = product(entry, step[0])
    rest += n
    read_column(form, rest, zeros[0], column)
    feed_probe(form, step, column)
    entry = gauge_pivot(step, apply_step(form, step, swaps, column, rest), gauges)
    if not form.spikes:
        upper[1] = entry
        return
    for _ in range(form.spikes):
        rest += n
        spike = spike + size(advance_column(form, step, swaps, rest, zeros[0], rest))
    record_size(gauges + <int>SPIKE_SIZE, spike)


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
