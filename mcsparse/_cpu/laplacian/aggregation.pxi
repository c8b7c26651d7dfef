# Aggregates of rows. Strength is judged from both ends of a link, so that no aggregate bridges a
# poor conductor. Until they are numbered, an aggregate goes by the number of its root.

cdef int FEW_NEIGHBOURS = 5  # a root needs this many free, and half of any more


cdef inline float pull_sign(Level level, int32_t i) noexcept nogil:
    """The sign of the links that draw row `i` towards its neighbours."""
    return -copysign(1, level.inverse_diagonal[i])


cdef inline bint is_mutually_strong(Level level, int32_t i, Entry link, float sign) noexcept nogil:
    cdef float other = level.strongest[link.column]
    return (sign * link.value >= <float>STRONG * max(level.strongest[i], other)) & (other > 0)


def gather_round_roots(Level level):
    """Make an aggregate of each row whose strong neighbours are free."""
    cdef int32_t* root_of = <int32_t*>level.keep("root_of", level.n, 4)
    cdef int32_t i, k, j, n_strong, n_taken
    cdef bint strong
    cdef float sign
    cdef Row row
    level.root_of, level.aggregate_of = root_of, <int32_t*>level.keep("aggregate_of", level.n, 4)
    with nogil:
        for i in range(level.n):
            root_of[i] = NONE
        for i in range(level.n):
            if root_of[i] != NONE or not level.strongest[i] > 0:
                continue
            row, sign, n_strong, n_taken = level.rows[i], pull_sign(level, i), 0, 0
            for k in range(row.length):
                strong = is_mutually_strong(level, i, row.links[k], sign)
                n_strong += strong
                n_taken += strong & (root_of[row.links[k].column] != NONE)
            if n_strong and 2 * n_taken <= max(n_strong - FEW_NEIGHBOURS, 0):
                root_of[i] = i
                for k in range(row.length):
                    j = row.links[k].column
                    strong = is_mutually_strong(level, i, row.links[k], sign)
                    root_of[j] = i if strong & (root_of[j] == NONE) else root_of[j]


cdef inline int32_t best_neighbour(Level level, int32_t i, bint has_root) noexcept nogil:
    """The end of row `i`'s strongest strong link; among those with a root, if asked."""
    cdef Row row = level.rows[i]
    cdef float sign = pull_sign(level, i), best = STRONG * level.strongest[i], pull
    cdef int32_t k, j, found = NONE
    for k in range(row.length):
        j = row.links[k].column
        pull = sign * row.links[k].value
        pull *= level.root_of[j] != NONE if has_root else level.strongest[j] > 0
        found, best = j if pull > best else found, max(best, pull)
    return found


def join_neighbours(Level level, int32_t block):
    """Put each row that has no root in the aggregate of a strong neighbour that has one."""
    cdef int32_t i, j
    with nogil:
        for i in range(level.first(block), level.first(block + 1)):
            j = i
            if (level.root_of[i] == NONE) & (level.strongest[i] > 0):
                j = best_neighbour(level, i, True)
            level.aggregate_of[i] = NONE if j == NONE else level.root_of[j]


def number_aggregates(Level level):
    """Join the rows still left to a neighbour, unless they need no coarse level, and number all.

    Aggregates are numbered as they appear, which keeps neighbours close.
    """
    cdef int32_t* aggregate_of = level.aggregate_of
    cdef int32_t* number = level.root_of
    cdef int32_t i, j, known, count = 0
    with nogil:
        for i in range(level.n):
            number[i] = NONE
            if (aggregate_of[i] == NONE) & (level.strongest[i] > 0):
                j = best_neighbour(level, i, False)
                if j != NONE:
                    aggregate_of[j] = j if aggregate_of[j] == NONE else aggregate_of[j]
                    aggregate_of[i] = aggregate_of[j]
        for i in range(level.n):
            j = aggregate_of[i]
            if j != NONE:
                known = number[j]
                aggregate_of[i] = number[j] = count if known == NONE else known
                count += known == NONE
    level.n_coarse = count
    if level.n_coarse:
        level.interpolation = <Weights*>level.keep("interpolation", level.n, sizeof(Weights))
        level.restriction_start = <int64_t*>level.keep("restriction_start", level.n_coarse + 1, 8)
