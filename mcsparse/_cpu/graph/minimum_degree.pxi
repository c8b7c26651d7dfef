# Minimum degree ordering, with a halo (Pellegrini, Roman and Amestoy 2000).

cdef enum:
    PEELED = -1  # as `n_elements`
    WORK_PER_SIGNAL_CHECK = 1 << 22


cdef inline void relink(Quotient* q, int32_t u, int32_t v, int32_t w) noexcept nogil:
    """Replace `u`'s neighbour `v` by `w`, unless that is NONE or a neighbour already."""
    cdef int32_t* own = q.lists + q.nodes[u].start
    cdef int32_t k, place = 0, length = q.nodes[u].length
    cdef bint shrinks = w == NONE
    for k in range(length):
        place, shrinks = k if own[k] == v else place, shrinks | (own[k] == w)
    own[place], q.nodes[u].length = own[length - 1] if shrinks else w, length - shrinks


cdef void peel(Quotient* q, int32_t* order) noexcept nogil:
    """Eliminate variables with one neighbour, then with two, and put them first in `order`.

    These need no elements, and are most of a band, a circuit or a power grid.
    """
    cdef int32_t most, seed, v, u, w, count = 0
    cdef Node* node
    for most in range(1, 3):
        for seed in range(q.n_free - 1, -1, -1):
            v = seed
            while v != NONE and v < q.n_free:
                node = q.nodes + v
                if node.length > most or node.n_elements == PEELED:
                    break
                u = q.lists[node.start] if node.length else NONE
                w = q.lists[node.start + 1] if node.length == 2 else NONE
                if w != NONE:
                    if q.nodes[u].weight + q.nodes[w].weight > 4 * <int64_t>node.weight:
                        break
                    relink(q, w, v, u)
                if u != NONE:
                    relink(q, u, v, w)
                node.n_elements, node.length, order[count] = PEELED, 0, v
                q.remaining, count = q.remaining - node.weight, count + 1
                v = w if w != NONE and q.nodes[w].length < q.nodes[u].length else u


cdef void postorder(
    Quotient* q, const int32_t* pivots, int32_t n_pivots, int32_t* order
) noexcept nogil:
    """Place each element after those that it absorbed, with the variables merged into it."""
    cdef Node* nodes = q.nodes
    cdef Node* node
    cdef int32_t i, k, p, parent, end = q.n_free
    # `next` becomes the size of a subtree, `degree` that of its root, and `previous` its end.
    for i in range(q.n_free):
        nodes[i].next = nodes[i].degree = 1
    for i in range(q.n_free):
        if nodes[i].weight == 0:
            p = i
            while nodes[p].weight == 0:
                p = nodes[p].start
            k = i
            while k != p:
                parent, nodes[k].start = nodes[k].start, p
                k = parent
            nodes[p].next += 1
            nodes[p].degree += 1
    for k in range(n_pivots):
        node = nodes + pivots[k]
        if node.mark == ABSORBED:
            nodes[node.start].next += node.next
    for k in range(n_pivots - 1, -1, -1):
        node = nodes + pivots[k]
        if node.mark == ABSORBED:
            node.previous = nodes[node.start].previous
            nodes[node.start].previous -= node.next
        else:
            node.previous = end
            end -= node.next
        node.previous -= node.degree
        node.length = node.previous + 1  # where its merged variables go
        order[node.previous] = pivots[k]
    for i in range(q.n_free):
        if nodes[i].weight == 0:
            node = nodes + nodes[i].start
            order[node.length] = i
            node.length += 1


cdef int minimum_degree(const Graph* graph, int32_t n_free, int32_t* order) except -1 nogil:
    """Order the first `n_free` vertices. The rest are a halo: they only add to the degrees."""
    cdef Quotient q
    cdef Node* node
    cdef int32_t n = graph.n, i, j, n_pivots = 0
    cdef int32_t* pivots
    cdef int64_t total = 0, halo = 0, work = 0, n_chains = 8 * <int64_t>n + 16
    for i in range(n):
        total += graph.weight[i]
        halo += graph.weight[i] * (i >= n_free)
    memset(&q, 0, sizeof(q))
    q.n, q.n_free, q.used, q.mark, q.remaining = n, n_free, graph.start[n], 2, total
    q.capacity = min(q.used + q.used // 4 + 2 * <int64_t>n + 1, <int64_t>LAST_MARK - 1)
    try:
        q.nodes = <Node*>allocate(n, sizeof(Node))
        q.lists = <int32_t*>allocate(q.capacity)
        q.buckets = <int32_t*>allocate(total + n + n_chains)
        pivots, q.chains = q.buckets + total, q.buckets + total + n
        fill(q.buckets, total, NONE)
        memcpy(q.lists, graph.neighbours, 4 * <size_t>q.used)
        for i in range(n):
            node = q.nodes + i
            node.start, node.length = graph.start[i], graph.start[i + 1] - graph.start[i]
            node.n_elements, node.weight, node.degree, node.mark = 0, graph.weight[i], 0, 1
        peel(&q, order)
        for i in range(n):
            node = q.nodes + i
            for j in range(node.start, node.start + node.length):
                node.degree += graph.weight[q.lists[j]]
            if i < n_free and node.n_elements != PEELED:
                enqueue(&q, i, node.degree)
        n_chains = 0
        while q.remaining > halo:
            while q.buckets[q.lowest] == NONE:
                q.lowest += 1
            i = pivots[n_pivots] = q.buckets[q.lowest]
            n_pivots += 1
            while n_chains < 8 * <int64_t>min(q.nodes[i].degree, n) + 16:  # as far as it may use
                q.chains[n_chains] = NONE
                n_chains += 1
            eliminate(&q, i)
            work += q.nodes[i].length
            if work > WORK_PER_SIGNAL_CHECK:
                work = 0
                with gil:
                    PyErr_CheckSignals()
        postorder(&q, pivots, n_pivots, order)
    finally:
        free(q.nodes)
        free(q.lists)
        free(q.buckets)
    return 0
