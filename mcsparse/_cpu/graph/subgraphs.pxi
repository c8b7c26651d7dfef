# Graphs from a graph: by renumbering, by contraction, and by keeping some vertices.

cdef int renumber(Graph* graph, int32_t* vertex_of, int32_t n_rows) except -1 nogil:
    """Number the vertices breadth first, and update `vertex_of` each row."""
    cdef Graph new
    cdef int32_t k, v, entry, end = 0
    cdef int32_t* number = <int32_t*>allocate(graph.n, 8)
    cdef int32_t* order = number + graph.n
    try:
        new_graph(&new, graph.n, graph.start[graph.n])
        breadth_first(graph.n, graph.start, graph.neighbours, order, number)
        for k in range(graph.n):
            if k + 16 < graph.n:
                prefetch(graph.start + order[k + 16])
                prefetch(graph.neighbours + graph.start[order[k + 8]])
            v = order[k]
            for entry in range(graph.start[v], graph.start[v + 1]):
                new.neighbours[end] = number[graph.neighbours[entry]]
                end += 1
            new.start[k + 1], new.weight[k] = end, graph.weight[v]
        for k in range(n_rows):
            if vertex_of[k] != NONE:
                vertex_of[k] = number[vertex_of[k]]
        free(graph.start)
        graph[0] = new
    finally:
        free(number)
    return 0


cdef int32_t aggregate(const Graph* graph, int32_t* aggregate_of) noexcept nogil:
    """Group vertices round roots whose neighbours are mostly free, and count the groups."""
    cdef int32_t v, u, entry, taken, count = 0
    fill(aggregate_of, graph.n, NONE)
    for v in range(graph.n):
        if aggregate_of[v] != NONE:
            continue
        taken = 0
        for entry in range(graph.start[v], graph.start[v + 1]):
            taken += aggregate_of[graph.neighbours[entry]] != NONE
        if taken <= 0.3 * (graph.start[v + 1] - graph.start[v]):
            aggregate_of[v] = count
            for entry in range(graph.start[v], graph.start[v + 1]):
                if aggregate_of[graph.neighbours[entry]] == NONE:
                    aggregate_of[graph.neighbours[entry]] = count
            count += 1
    for v in range(graph.n):
        if aggregate_of[v] == NONE:
            for entry in range(graph.start[v], graph.start[v + 1]):
                u = aggregate_of[graph.neighbours[entry]]
                if u >= 0:
                    aggregate_of[v] = UNSEEN - u  # so that no other joins through this one
                    break
    for v in range(graph.n):
        if aggregate_of[v] < 0:
            aggregate_of[v] = UNSEEN - aggregate_of[v]
    return count


cdef int contract(const Graph* graph, const int32_t* aggregate_of, Graph* coarse) except -1 nogil:
    """Make a vertex of each of the `coarse.n` aggregates."""
    cdef int32_t n = coarse.n, v, c, other, entry, end = 0
    new_graph(coarse, n, graph.start[graph.n])
    cdef int32_t* first = <int32_t*>allocate(2 * <Py_ssize_t>n + graph.n)
    cdef int32_t* seen_in = first + n
    cdef int32_t* following = seen_in + n
    fill(first, 2 * <Py_ssize_t>n, NONE)
    for v in range(graph.n - 1, -1, -1):
        following[v], first[aggregate_of[v]] = first[aggregate_of[v]], v
    for c in range(n):
        v, seen_in[c], coarse.weight[c] = first[c], c, 0
        while v != NONE:
            coarse.weight[c] += graph.weight[v]
            for entry in range(graph.start[v], graph.start[v + 1]):
                other = coarse.neighbours[end] = aggregate_of[graph.neighbours[entry]]
                end += seen_in[other] != c
                seen_in[other] = c
            v = following[v]
        coarse.start[c + 1] = end
    free(first)
    return 0


cdef int keep_weighted(const Graph* graph, int32_t* weight, Graph* kept) except -1 nogil:
    """The subgraph of the vertices with a positive `weight`, which becomes their number in it."""
    cdef int32_t v, u, entry, n = 0, n_edges = 0, end = 0
    for v in range(graph.n):
        n += weight[v] > 0
        n_edges += (weight[v] > 0) * (graph.start[v + 1] - graph.start[v])
    new_graph(kept, n, n_edges)
    n = 0
    for v in range(graph.n):
        if weight[v]:
            kept.weight[n], weight[v] = weight[v], n
            n += 1
        else:
            weight[v] = NONE
    for v in range(graph.n):
        if weight[v] != NONE:
            for entry in range(graph.start[v], graph.start[v + 1]):
                u = kept.neighbours[end] = weight[graph.neighbours[entry]]
                end += u != NONE
            kept.start[weight[v] + 1] = end
    return 0


cdef int with_halo(
    const Graph* graph, const int32_t* vertices, int32_t count, int32_t* number, Graph* part
) except -1 nogil:
    """The subgraph of `vertices`, followed by their other neighbours, whose `number` is NONE.

    Other threads share those neighbours, so their numbers are kept in a hash table.
    """
    cdef int32_t k, v, u, entry, n = count, n_edges = 0, n_outer = 0, end = 0
    cdef uint64_t slot, mask = 1
    for k in range(count):
        v = vertices[k]
        number[v] = k
        n_edges += graph.start[v + 1] - graph.start[v]
        for entry in range(graph.start[v], graph.start[v + 1]):
            n_outer += number[graph.neighbours[entry]] == NONE
    while mask < 2 * <uint64_t>n_outer:
        mask += mask + 1
    new_graph(part, count + n_outer, n_edges + n_outer)
    cdef int32_t* table = <int32_t*>allocate(mask + 1 + 2 * <Py_ssize_t>n_outer)
    cdef int32_t* halo = table + mask + 1
    cdef int32_t* cursor = halo + n_outer
    fill(table, mask + 1, NONE)
    for k in range(count):
        v = vertices[k]
        for entry in range(graph.start[v], graph.start[v + 1]):
            u = graph.neighbours[entry]
            part.neighbours[end] = number[u]
            if number[u] == NONE:
                slot = scrambled(u) & mask
                while table[slot] != NONE and halo[table[slot]] != u:
                    slot = (slot + 1) & mask
                if table[slot] == NONE:
                    table[slot], halo[n - count], cursor[n - count] = n - count, u, 0
                    n += 1
                cursor[table[slot]] += 1
                part.neighbours[end] = count + table[slot]
            end += 1
        part.start[k + 1], part.weight[k] = end, graph.weight[v]
    part.n = n
    for k in range(count, n):
        part.start[k + 1] = part.start[k] + cursor[k - count]
        part.weight[k], cursor[k - count] = graph.weight[halo[k - count]], part.start[k]
    for k in range(count):
        for entry in range(part.start[k], part.start[k + 1]):
            u = part.neighbours[entry] - count
            if u >= 0:
                part.neighbours[cursor[u]] = k
                cursor[u] += 1
    free(table)
    return 0
