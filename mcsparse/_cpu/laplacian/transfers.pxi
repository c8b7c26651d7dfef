# Smoothed aggregation's interpolation, restriction and coarse matrix (Vanek, Mandel and Brezina
# 1996).

cdef double NEGLIGIBLE = 0.1  # as a weight, and as a share of a row's strongest link
cdef double QUANTUM = 2.0**-20  # weights are multiples of it, so that they sum to exactly 1


cdef struct Accumulator:  # a sparse row in the making
    double* values
    int32_t* columns
    uint8_t* is_listed


cdef void lay_out(Level level, void* scratch, Accumulator* fine, Accumulator* coarse) noexcept:
    cdef Py_ssize_t n = <Py_ssize_t>level.n + level.n_coarse + 2
    fine.values = <double*>scratch
    fine.columns = <int32_t*>(fine.values + n)
    fine.is_listed = <uint8_t*>(fine.columns + n)
    coarse.values, coarse.columns = fine.values + level.n, fine.columns + level.n + 1
    coarse.is_listed = fine.is_listed + level.n


cdef inline void keep_largest(
    Weights* weights, int32_t* columns, int32_t count, double* shares, double least, double total
) noexcept nogil:
    """Scale the largest four `shares` over `least` to add up to `total`, and clear them all.

    The row's own aggregate, `columns[0]`, is always kept.
    """
    cdef double kept[4]
    cdef double share, scale
    cdef int32_t k, place
    cdef float rest = <int32_t>(total / QUANTUM + 0.5) * QUANTUM
    for k in range(4):
        weights.columns[k], kept[k] = columns[0], 0
    kept[0], shares[columns[0]] = shares[columns[0]], 0
    for k in range(1, count):
        share, shares[columns[k]] = shares[columns[k]], 0
        if share > max(least, kept[3]):
            place = 3
            while place > 1 and kept[place - 1] < share:
                kept[place], weights.columns[place] = kept[place - 1], weights.columns[place - 1]
                place -= 1
            kept[place], weights.columns[place] = share, columns[k]
    scale = total / (QUANTUM * (kept[0] + kept[1] + kept[2] + kept[3]))
    for k in range(1, 4):
        weights.values[k] = <int32_t>(kept[k] * scale) * QUANTUM
        rest -= weights.values[k]
    weights.values[0] = rest


def interpolate(Level level, double damping, int32_t block):
    """Smooth the aggregates' indicators by one damped Jacobi step along the pulling links."""
    scratch = level.borrow()
    cdef Accumulator half, whole
    lay_out(level, address(scratch), &half, &whole)
    cdef double* shares = whole.values
    cdef int32_t* columns = whole.columns
    cdef int32_t i, k, own, other, count, lowest = level.n_coarse, highest = NONE
    cdef double pull, weakest, inside, ground, sign, diagonal
    cdef Row row
    with nogil:
        for i in range(level.first(block), level.first(block + 1)):
            own, row, sign = level.aggregate_of[i], level.rows[i], pull_sign(level, i)
            if own == NONE:
                memset(level.interpolation + i, 0, sizeof(Weights))
                continue
            weakest, inside = NEGLIGIBLE * level.strongest[i], 0
            ground = max(-sign * level.sums[i], 0.0)
            columns[0], count = own, 1
            for k in range(row.length):
                other, pull = level.aggregate_of[row.links[k].column], sign * row.links[k].value
                pull *= pull > weakest
                if other == NONE:
                    ground += pull
                    continue
                columns[count] = other
                count += (shares[other] == 0) & (other != own) & (pull > 0)
                shares[other] += pull
                inside += pull
            diagonal = inside + ground
            shares[own] += diagonal * (1 - damping) / damping
            keep_largest(
                level.interpolation + i, columns, count, shares,
                NEGLIGIBLE * diagonal / damping, 1 - damping * ground / diagonal,
            )
            for k in range(4):
                other = level.interpolation[i].columns[k]
                lowest, highest = min(lowest, other), max(highest, other)
    level.lowest_coarse[block], level.highest_coarse[block] = lowest, highest
    level.spare_scratch.append(scratch)


def count_restriction(Level level, int n_parts, int part):
    """Count the entries in one of `n_parts` ranges of the restriction's rows."""
    with nogil:
        transpose_part(level, n_parts, part, False)


def allocate_restriction(Level level):
    """Turn the counts into the place where each row starts, one row late."""
    cdef int64_t* start = level.restriction_start
    cdef int64_t total = 0
    cdef Py_ssize_t i
    start[0] = 0
    for i in range(1, level.n_coarse + 1):
        start[i], total = total, total + start[i]
    level.restriction = <Entry*>level.keep("restriction", total, sizeof(Entry))


def fill_restriction(Level level, int n_parts, int part):
    with nogil:
        transpose_part(level, n_parts, part, True)


cdef inline void transpose_part(Level level, int64_t n_parts, int part, bint fills) noexcept nogil:
    cdef int32_t low = level.n_coarse * <int64_t>part // n_parts, block, i, k, column
    cdef uint32_t size = level.n_coarse * <int64_t>(part + 1) // n_parts - low
    cdef int64_t* ends = level.restriction_start + 1
    cdef int64_t* end
    cdef int64_t no_end = 0  # entries of other parts go to these two, which saves a branch
    cdef Entry no_entry
    cdef Entry* entry
    cdef const Weights* weights
    cdef bint is_own
    if not fills:
        memset(ends + low, 0, size * sizeof(int64_t))
    for block in range(level.n_blocks):
        if level.highest_coarse[block] < low or level.lowest_coarse[block] >= low + <int32_t>size:
            continue
        for i in range(level.first(block), level.first(block + 1)):
            weights = level.interpolation + i
            for k in range(4):
                column = weights.columns[k]
                is_own = (weights.values[k] != 0) & (<uint32_t>(column - low) < size)
                end = ends + column if is_own else &no_end
                if fills:
                    entry = level.restriction + end[0] if is_own else &no_entry
                    entry.column, entry.value = i, weights.values[k]
                end[0] += 1


cdef inline void accumulate(
    Accumulator row, int32_t* count, int32_t column, double value
) noexcept nogil:
    row.values[column] += value
    row.columns[count[0]] = column
    count[0] += 1 - row.is_listed[column]
    row.is_listed[column] = 1


cdef inline double take(Accumulator row, int32_t column) noexcept nogil:
    cdef double value = row.values[column]
    row.values[column], row.is_listed[column] = 0, 0
    return value


cdef inline int32_t triple_product_row(
    Level fine, int32_t i, Accumulator half, Accumulator whole, double* row_sum
) noexcept nogil:
    """Put row `i` of R A P in `whole`, and return its length."""
    cdef int32_t k, j, n_half = 0, count = 0
    cdef int64_t entry
    cdef double value, total = 0, links
    cdef Entry weight
    cdef Row row
    cdef const Weights* weights
    for entry in range(fine.restriction_start[i], fine.restriction_start[i + 1]):
        weight = fine.restriction[entry]
        row, value, links = fine.rows[weight.column], weight.value, 0
        for k in range(row.length):
            accumulate(half, &n_half, row.links[k].column, value * row.links[k].value)
            links += row.links[k].value
        accumulate(half, &n_half, weight.column, value * (fine.sums[weight.column] - links))
        total += value * fine.sums[weight.column]
    for j in range(n_half):
        value, weights = take(half, half.columns[j]), fine.interpolation + half.columns[j]
        links = 1 - weights.values[0] - weights.values[1] - weights.values[2] - weights.values[3]
        total -= value * links  # exactly 0 away from a boundary, so nothing cancels
        for k in range(4):
            accumulate(whole, &count, weights.columns[k], value * weights.values[k])
    row_sum[0] = total
    return count


def galerkin(Level fine, Level coarse, Py_ssize_t limit, int32_t block):
    """Compute a block of `coarse` as R A P, unless it would have more links than a `limit` >= 0."""
    cdef Py_ssize_t used = 0, capacity = 0
    cdef Accumulator half, whole
    cdef int32_t i, k, count, length
    cdef Entry* link
    scratch = fine.borrow()
    lay_out(fine, address(scratch), &half, &whole)
    with nogil:
        for i in range(coarse.first(block), coarse.first(block + 1)):
            count, length = triple_product_row(fine, i, half, whole, coarse.sums + i), 0
            if 0 <= limit < used + count:
                with gil:
                    return False
            if used + count >= capacity:
                capacity = max(2 * (used + count), limit // 4) + 1
                link = <Entry*>reallocate(coarse.chunks[block], capacity * sizeof(Entry))
                coarse.chunks[block] = link
            for k in range(count):
                link = coarse.chunks[block] + used + length
                link.column, link.value = whole.columns[k], take(whole, whole.columns[k])
                length += (link.column != i) & (link.value != 0)
            coarse.rows[i].length = length
            used += length
        coarse.chunks[block] = <Entry*>reallocate(coarse.chunks[block], used * sizeof(Entry))
        coarse.finish_block(block)
    fine.spare_scratch.append(scratch)
    return True


def attach(Level fine, Level coarse):
    """Make `coarse` the next level, or None, and free what only the set-up needs."""
    fine.coarser, fine.spare_scratch = coarse, []
    fine.aggregate_of, fine.root_of, fine.strongest = NULL, NULL, NULL
    del fine.arrays["aggregate_of"], fine.arrays["root_of"], fine.arrays["strongest"]
