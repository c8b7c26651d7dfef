# Vertex separators by multilevel bisection, refined as in Ashcraft and Liu (1994).

cdef enum:
    LEFT = 0
    RIGHT = 1
    SEPARATOR = 2
    OUTSIDE = 3  # in an earlier separator
    N_GAINS = 256
    FEWEST_COARSE = 30
    MAX_PASSES = 8
    TRIES = 4  # cuts of the coarsest graph

cdef double LARGEST_SHARE = 0.62  # of the weight, for either side


cdef struct Candidate:
    int32_t gain  # by how much the separator shrinks if this vertex leaves it
    int32_t next, previous


cdef struct Cut:
    # Vertices are addressed by their numbers in `graph`, of which this may be only a part.
    const Graph* graph
    uint8_t* side
    Candidate* candidates
    int32_t* separator
    int32_t* log  # each vertex that left the separator, and the complement of each that joined
    int32_t n_separator
    int64_t weight[3]
    double gain_unit
    int32_t buckets[N_GAINS]
    int32_t highest


cdef inline void offer(Cut* cut, int32_t v) noexcept nogil:
    cdef Candidate* candidate = cut.candidates + v
    cdef int32_t bucket = <int32_t>min(
        max(candidate.gain * cut.gain_unit + N_GAINS - 32, 0.0), N_GAINS - 1.0
    )
    candidate.next, candidate.previous = cut.buckets[bucket], -1 - bucket
    if candidate.next != NONE:
        cut.candidates[candidate.next].previous = v
    cut.buckets[bucket], cut.highest = v, max(cut.highest, bucket)


cdef inline void withdraw(Cut* cut, int32_t v) noexcept nogil:
    cdef Candidate* candidate = cut.candidates + v
    if candidate.next != NONE:
        cut.candidates[candidate.next].previous = candidate.previous
    if candidate.previous >= 0:
        cut.candidates[candidate.previous].next = candidate.next
    else:
        cut.buckets[-1 - candidate.previous] = candidate.next


cdef inline void enlist(Cut* cut, int32_t v, uint8_t source, int32_t relief) noexcept nogil:
    """Offer separator vertex `v`, and raise the gains of its neighbours there by `relief`."""
    cdef const Graph* graph = cut.graph
    cdef int32_t entry, u, gain = graph.weight[v]
    for entry in range(graph.start[v], graph.start[v + 1]):
        u = graph.neighbours[entry]
        gain -= graph.weight[u] * (cut.side[u] == source)
        if relief and cut.side[u] == SEPARATOR:
            withdraw(cut, u)
            cut.candidates[u].gain += relief
            offer(cut, u)
    cut.candidates[v].gain = gain
    offer(cut, v)


cdef inline double cost(const Cut* cut) noexcept nogil:
    """The separator's weight, with a penalty for unequal sides."""
    cdef double left = cut.weight[<int>LEFT], right = cut.weight[<int>RIGHT]
    cdef double total = left + right + cut.weight[<int>SEPARATOR]
    cdef double excess = max(max(left, right) - LARGEST_SHARE * total, 0.0)
    return (cut.weight[<int>SEPARATOR] + 0.5) * total * total / (4 * left * right + 1) + excess


cdef bint push(Cut* cut, uint8_t target, int32_t patience) noexcept nogil:
    """Grow side `target` greedily, keep the best cut on the way, and say if that is a new one."""
    cdef const Graph* graph = cut.graph
    cdef uint8_t source = 1 - target
    cdef int32_t k, v, u, entry, logged = 0, kept = 0, vain = 0
    cdef double best = cost(cut), now
    fill(cut.buckets, N_GAINS, NONE)
    cut.highest = 0
    for k in range(cut.n_separator):
        enlist(cut, cut.separator[k], source, 0)
    while vain < patience:
        while cut.highest and cut.buckets[cut.highest] == NONE:
            cut.highest -= 1
        v = cut.buckets[cut.highest]
        if v == NONE:
            break
        withdraw(cut, v)
        move(cut, v, target)
        cut.log[logged] = v
        logged += 1
        for entry in range(graph.start[v], graph.start[v + 1]):
            u = graph.neighbours[entry]
            if cut.side[u] == source:
                move(cut, u, SEPARATOR)
                enlist(cut, u, source, graph.weight[u])
                cut.log[logged] = ~u
                logged += 1
        now, vain = cost(cut), vain + 1
        if now < best:
            best, kept, vain = now, logged, 0
    for k in range(logged - 1, kept - 1, -1):
        v = cut.log[k]
        move(cut, max(v, ~v), SEPARATOR if v >= 0 else source)
    logged, cut.n_separator = cut.n_separator, 0
    for k in range(logged + kept):
        v = cut.separator[k] if k < logged else ~cut.log[k - logged]
        if v >= 0 and cut.side[v] == SEPARATOR:
            cut.separator[cut.n_separator] = v
            cut.n_separator += 1
    return kept > 0


cdef inline void move(Cut* cut, int32_t v, uint8_t side) noexcept nogil:
    cut.weight[cut.side[v]] -= cut.graph.weight[v]
    cut.weight[side] += cut.graph.weight[v]
    cut.side[v] = side


cdef void refine(Cut* cut, const int32_t* vertices, int32_t count) noexcept nogil:
    """Improve the cut that `cut.side` gives for `vertices`; NULL stands for all."""
    cdef int32_t k, v, failures = 0
    cdef uint8_t target
    cut.n_separator = cut.weight[0] = cut.weight[1] = cut.weight[2] = 0
    for k in range(count):
        v = vertices[k] if vertices else k
        cut.weight[cut.side[v]] += cut.graph.weight[v]
        if cut.side[v] == SEPARATOR:
            cut.separator[cut.n_separator] = v
            cut.n_separator += 1
    cut.gain_unit = 4.0 * count / (cut.weight[0] + cut.weight[1] + cut.weight[2])
    target = cut.weight[<int>RIGHT] < cut.weight[<int>LEFT]
    for k in range(<int>MAX_PASSES):
        failures = 0 if push(cut, target, 30 + cut.n_separator) else failures + 1
        if failures == 2:
            break
        target = 1 - target


cdef int new_cut(Cut* cut, const Graph* graph, uint8_t* side) except -1 nogil:
    """Free `cut.separator` afterwards."""
    cut.graph, cut.side = graph, side
    cut.separator = <int32_t*>allocate(6 * <Py_ssize_t>graph.n)
    cut.log = cut.separator + graph.n
    cut.candidates = <Candidate*>(cut.log + 2 * <Py_ssize_t>graph.n)
    return 0


cdef int32_t cut_by_levels(Cut* cut, int32_t root) noexcept nogil:
    """Put the half nearest to `root` on the left, and return a vertex far from it."""
    cdef const Graph* graph = cut.graph
    cdef int32_t* queue = cut.log
    cdef int32_t head, tail = 1, v, u, entry, unreached = 0
    cdef int64_t lead = 0
    for v in range(graph.n):
        cut.side[v] = OUTSIDE
        lead -= graph.weight[v]
    queue[0], cut.side[root] = root, SEPARATOR
    lead += graph.weight[root]
    for head in range(graph.n):
        if head == tail:
            while cut.side[unreached] != OUTSIDE:
                unreached += 1
            queue[tail], cut.side[unreached] = unreached, SEPARATOR if lead < 0 else RIGHT
            lead += graph.weight[unreached]
            tail += 1
        v = queue[head]
        if lead < 0:
            cut.side[v] = LEFT
            lead += graph.weight[v]
        for entry in range(graph.start[v], graph.start[v + 1]):
            u = graph.neighbours[entry]
            if cut.side[u] == OUTSIDE:
                queue[tail], cut.side[u] = u, SEPARATOR if cut.side[v] == LEFT else RIGHT
                lead += graph.weight[u]
                tail += 1
    return queue[graph.n - 1]


cdef int bisect(const Graph* graph, uint8_t* side) except -1 nogil:
    """Set each vertex's `side`."""
    cdef Graph coarse
    cdef Cut cut
    cdef int32_t v, root = 0
    cdef int32_t* aggregate_of = <int32_t*>allocate(graph.n, 5)
    cdef uint8_t* other = <uint8_t*>(aggregate_of + graph.n)
    cdef double best = INFINITY
    coarse.start = cut.separator = NULL
    try:
        new_cut(&cut, graph, side)
        coarse.n = aggregate(graph, aggregate_of) if graph.n > 4 * FEWEST_COARSE else 0
        if coarse.n >= FEWEST_COARSE and coarse.n <= 0.75 * graph.n:
            contract(graph, aggregate_of, &coarse)
            bisect(&coarse, other)
            for v in range(graph.n):
                side[v] = other[aggregate_of[v]]
            refine(&cut, NULL, graph.n)
            return 0
        cut.side = other
        for v in range(<int>TRIES):
            root = cut_by_levels(&cut, root if v % 2 else scrambled(v) % graph.n)
            refine(&cut, NULL, graph.n)
            if cost(&cut) < best:
                best = cost(&cut)
                memcpy(side, other, graph.n)
    finally:
        free(aggregate_of)
        free(coarse.start)
        free(cut.separator)
    return 0
