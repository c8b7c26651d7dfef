# Smoothed aggregation (Vanek, Mandel and Brezina 1996), with strength judged from both ends of a
# link, so that no aggregate bridges a poor conductor.

cdef double NEGLIGIBLE = 0.1  # as a weight, and as a share of a row's strongest link
cdef int FEW_NEIGHBOURS = 5  # a root needs this many free, and half of any more
cdef double QUANTUM = 2.0**-20  # weights are multiples of it, so that they sum to exactly 1


cdef inline float pull_sign(Level level, int32_t i) noexcept nogil:
    """The sign of the links that draw row `i` towards its neighbours."""
    return -copysign(1, level.inverse_diagonal[i])


cdef inline bint is_mutually_strong(Level level, int32_t i, Entry link, float sign) noexcept nogil:
    cdef float other = level.strongest[link.column]
    return (sign * link.value >= <float>STRONG * max(level.strongest[i], other)) & (other > 0)


cdef int32_t gather_round_roots(Level level, int32_t* aggregate_of) noexcept nogil:
    """Make an aggregate of each row whose strong neighbours are free, and count them."""
    cdef int32_t i, k, j, count = 0
    cdef int32_t n_strong, n_taken
    cdef bint strong
    cdef float sign
    cdef Row row
    for i in range(level.n):
        aggregate_of[i] = NONE
    for i in range(level.n):
        if aggregate_of[i] != NONE or not level.strongest[i] > 0:
            continue
        row, sign, n_strong, n_taken = level.rows[i], pull_sign(level, i), 0, 0
        for k in range(row.length):
            strong = is_mutually_strong(level, i, row.links[k], sign)
            n_strong += strong
            n_taken += strong & (aggregate_of[row.links[k].column] != NONE)
        if n_strong and 2 * n_taken <= max(n_strong - FEW_NEIGHBOURS, 0):
            aggregate_of[i] = count
            for k in range(row.length):
                j = row.links[k].column
                strong = is_mutually_strong(level, i, row.links[k], sign)
                aggregate_of[j] = count if strong & (aggregate_of[j] == NONE) else aggregate_of[j]
            count += 1
    return count


cdef inline int32_t best_neighbour(
    Level level, int32_t i, const int32_t* aggregate_of
) noexcept nogil:
    """The end of row `i`'s strongest strong link; to an aggregate if `aggregate_of` is given."""
    cdef Row row = level.rows[i]
    cdef float sign = pull_sign(level, i), best = STRONG * level.strongest[i], pull
    cdef int32_t k, j, found = NONE
    for k in range(row.length):
        j = row.links[k].column
        pull = sign * row.links[k].value
        pull *= aggregate_of[j] >= 0 if aggregate_of else level.strongest[j] > 0
        found, best = j if pull > best else found, max(best, pull)
    return found


def aggregate(Level level):
    """Group the rows in twos or more, leaving out those that need no coarse level."""
    cdef int32_t* aggregate_of = <int32_t*>level.keep("aggregate_of", level.n, 4)
    cdef int32_t[::1] scratch = np.empty(level.n + 1, np.int32)
    cdef int32_t i, j, k, count, n_left = 0
    with nogil:
        count = gather_round_roots(level, aggregate_of)
        for i in range(level.n):
            scratch[n_left] = i
            n_left += (aggregate_of[i] == NONE) & (level.strongest[i] > 0)
        for k in range(n_left):
            j = best_neighbour(level, scratch[k], aggregate_of)
            if j != NONE:
                aggregate_of[scratch[k]] = NONE - 1 - aggregate_of[j]  # so none joins through it
        for k in range(n_left):
            if aggregate_of[scratch[k]] < NONE:
                aggregate_of[scratch[k]] = NONE - 1 - aggregate_of[scratch[k]]
        for k in range(n_left):
            i = scratch[k]
            j = best_neighbour(level, i, NULL) if aggregate_of[i] == NONE else NONE
            if j != NONE:
                if aggregate_of[j] == NONE:
                    aggregate_of[j] = count
                    count += 1
                aggregate_of[i] = aggregate_of[j]
        for k in range(count):
            scratch[k] = NONE
        for i in range(level.n):  # number them as they appear, which keeps neighbours close
            j = aggregate_of[i]
            if j != NONE:
                k = scratch[j]
                aggregate_of[i] = scratch[j] = level.n_coarse if k == NONE else k
                level.n_coarse += k == NONE
    level.aggregate_of = aggregate_of
    if level.n_coarse:
        level.interpolation = <Weights*>level.keep("interpolation", level.n, sizeof(Weights))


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
    cdef int32_t i, k, own, other, count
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
    level.spare_scratch.append(scratch)


def transpose_interpolation(Level level):
    """Store the restriction."""
    level.restriction_start = <int64_t*>level.keep("restriction_start", level.n_coarse + 2, 8)
    cdef int64_t* start = level.restriction_start
    cdef const Weights* weights
    cdef Entry* target
    cdef int32_t i, k
    cdef bint stored
    with nogil:
        memset(start, 0, (level.n_coarse + 2) * sizeof(int64_t))
        for i in range(level.n):
            weights = level.interpolation + i
            for k in range(4):
                start[weights.columns[k] + 2] += weights.values[k] != 0
        for i in range(level.n_coarse):
            start[i + 2] += start[i + 1]
    cdef int64_t total = start[level.n_coarse + 1]
    level.restriction = <Entry*>level.keep("restriction", total + 1, sizeof(Entry))
    with nogil:
        for i in range(level.n):
            weights = level.interpolation + i
            for k in range(4):
                stored = weights.values[k] != 0
                target = level.restriction + (start[weights.columns[k] + 1] if stored else total)
                target.column, target.value = i, weights.values[k]
                start[weights.columns[k] + 1] += stored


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
    fine.coarser, fine.aggregate_of, fine.strongest, fine.spare_scratch = coarse, NULL, NULL, []
    del fine.arrays["aggregate_of"], fine.arrays["strongest"]
