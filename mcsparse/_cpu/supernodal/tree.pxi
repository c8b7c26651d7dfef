# The elimination tree of a symmetric pattern (Liu 1990), and the lengths of the factor's columns
# (Gilbert, Ng and Peyton 1994). A parent has a higher number than its children; a root's is -1.

cdef struct Graph:
    Py_ssize_t n
    const int32_t* indptr
    const int32_t* indices


cdef void invert(Py_ssize_t n, const int32_t* order, int32_t* place) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        place[order[k]] = k


cdef void find_parents(Graph graph, const int32_t* order, const int32_t* place, int32_t* parent,
                       int32_t* ancestor) noexcept nogil:
    cdef Py_ssize_t k, p, node, above
    for k in range(graph.n):
        parent[k], ancestor[k] = -1, graph.n
        prefetch_lines(graph.indptr, graph.indices, NULL, 0, order, k, graph.n)
        for p in range(graph.indptr[order[k]], graph.indptr[order[k] + 1]):
            node = place[graph.indices[p]]
            while node < k:
                above, ancestor[node] = ancestor[node], k
                if above > k:
                    parent[node] = k
                node = above


cdef void postorder(Py_ssize_t n, const int32_t* parent, const int32_t* weight, int32_t* rank,
                    int32_t* start, int32_t* size, int32_t* heaviest) noexcept nogil:
    """Rank each node after its subtree, which begins at `start`, with its heaviest child last."""
    cdef Py_ssize_t k, above, last_root = n
    for k in range(n):
        size[k], heaviest[k] = 1, -1
    for k in range(n):
        above = parent[k]
        if above >= 0:
            size[above] += size[k]
            if weight == NULL or heaviest[above] < 0 or weight[k] >= weight[heaviest[above]]:
                heaviest[above] = k
    for k in range(n - 1, -1, -1):  # `start` falls as a node's children take their places
        above = parent[k]
        if above < 0:
            rank[k] = last_root - 1
            last_root -= size[k]
        elif heaviest[above] == k:
            rank[k] = rank[above] - 1
        else:
            rank[k] = start[above] - 1
            start[above] -= size[k]
        start[k] = rank[k] - (size[heaviest[k]] if heaviest[k] >= 0 else 0)


cdef void move(Py_ssize_t n, int32_t* values, const int32_t* rank, bint are_nodes,
               int32_t* scratch) noexcept nogil:
    """Put each node's value in its new place, and renumber the values too if they are nodes."""
    cdef Py_ssize_t k
    for k in range(n):
        scratch[rank[k]] = rank[values[k]] if are_nodes and values[k] >= 0 else values[k]
    memcpy(values, scratch, n * sizeof(int32_t))


cdef void count_columns(Graph graph, const int32_t* order, const int32_t* place,
                        const int32_t* parent, const int32_t* start, int32_t* counts,
                        int32_t* last_leaf, int32_t* ancestor) noexcept nogil:
    """The entries in each column, diagonal included, for a tree in postorder.

    Row i of the factor is a subtree under i. Adding 1 at its leaves, and taking 1 off where
    consecutive leaves meet and above i, makes the sum under each of its nodes 1.
    """
    cdef Py_ssize_t k, p, row, node, meeting, above
    for k in range(graph.n):
        counts[k], last_leaf[k], ancestor[k] = start[k] == k, -1, k
    for k in range(graph.n):
        prefetch_lines(graph.indptr, graph.indices, NULL, 0, order, k, graph.n)
        for p in range(graph.indptr[order[k]], graph.indptr[order[k] + 1]):
            row = place[graph.indices[p]]
            if (row > k) & (last_leaf[row] < start[k]):
                node, last_leaf[row] = last_leaf[row], k
                counts[k] += 1
                if node >= 0:
                    meeting = node
                    while ancestor[meeting] != meeting:
                        meeting = ancestor[meeting]
                    while node != meeting:
                        above, ancestor[node] = ancestor[node], meeting
                        node = above
                    counts[meeting] -= 1
        if parent[k] >= 0:
            ancestor[k] = parent[k]
            counts[parent[k]] += counts[k] - 1
