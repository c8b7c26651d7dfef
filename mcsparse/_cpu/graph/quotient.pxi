# A pattern as an undirected graph, with equal rows merged and dense rows set aside.

cdef enum:
    NONE = -1
    UNSEEN = -2
    MAX_EDGES = 1500000000  # leaves minimum degree its elbow room within 32 bits


cdef struct Graph:
    # Both directions of each edge are stored, and no loops. All arrays are one allocation.
    int32_t n
    int32_t* start
    int32_t* weight  # the rows that each vertex stands for
    int32_t* neighbours


cdef void* allocate(Py_ssize_t count, Py_ssize_t size=4) except NULL nogil:
    cdef void* memory = malloc((count + 1) * size)
    if memory == NULL:
        with gil:
            raise MemoryError(f"no room for {count * size:,} bytes to order the matrix")
    return memory


cdef int new_graph(Graph* graph, int32_t n, Py_ssize_t n_edges) except -1 nogil:
    if n_edges > MAX_EDGES:
        with gil:
            raise ValueError(f"a graph of {n_edges:,} entries is too large to order")
    graph.n = n
    graph.start = <int32_t*>allocate(2 * <Py_ssize_t>n + 1 + n_edges)
    graph.weight = graph.start + n + 1
    graph.neighbours = graph.weight + n
    graph.start[0] = 0
    return 0


cdef inline void fill(int32_t* array, Py_ssize_t count, int32_t value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        array[i] = value


cdef bint is_sorted_symmetric(const Graph* pattern, int32_t* cursor) noexcept nogil:
    cdef int32_t row, entry, column, previous
    for row in range(pattern.n):
        cursor[row], previous = pattern.start[row + 1], NONE
        for entry in range(pattern.start[row + 1] - 1, pattern.start[row] - 1, -1):
            if pattern.neighbours[entry] <= row:
                break
            cursor[row] = entry
        for entry in range(pattern.start[row], cursor[row]):
            column = pattern.neighbours[entry]
            if column <= previous or column > row:
                return False
            previous = column
            if column < row:
                if cursor[column] == pattern.start[column + 1]:
                    return False
                if pattern.neighbours[cursor[column]] != row:
                    return False
                cursor[column] += 1
    for row in range(pattern.n):
        if cursor[row] != pattern.start[row + 1]:
            return False
    return True


cdef int add_transpose(const Graph* pattern, Graph* both, int32_t* cursor) except -1 nogil:
    cdef int32_t n = pattern.n, row, entry, column, first, end = 0
    cdef int32_t* seen_in
    new_graph(both, n, 2 * <Py_ssize_t>pattern.start[n])
    fill(cursor, n, 0)
    for entry in range(pattern.start[n]):
        cursor[pattern.neighbours[entry]] += 1
    for row in range(n):
        first = both.start[row]
        both.start[row + 1] = first + cursor[row] + pattern.start[row + 1] - pattern.start[row]
        cursor[row] = first
    for row in range(n):
        for entry in range(pattern.start[row], pattern.start[row + 1]):
            column = pattern.neighbours[entry]
            both.neighbours[cursor[row]] = column
            cursor[row] += 1
            both.neighbours[cursor[column]] = row
            cursor[column] += 1
    seen_in = both.weight
    fill(seen_in, n, NONE)
    for row in range(n):
        first, both.start[row] = both.start[row], end
        for entry in range(first, cursor[row]):
            column = both.neighbours[entry]
            both.neighbours[end] = column
            end += seen_in[column] != row
            seen_in[column] = row
    both.start[n] = end
    return 0


cdef inline uint64_t scrambled(uint64_t number) noexcept nogil:
    number = (number + 1) * 0x9E3779B97F4A7C15ULL
    number = (number ^ (number >> 29)) * 0xBF58476D1CE4E5B9ULL
    return number ^ (number >> 32)


cdef int merge_equal_rows(const Graph* pattern, Graph* graph, int32_t* vertex_of) except -1 nogil:
    """Rows count as equal if their 64-bit hashes are. A collision could only cost some fill."""
    cdef int32_t n = pattern.n, row, entry, column, vertex, n_vertices = 0, end = 0
    cdef int32_t dense = max(16, <int32_t>(10 * sqrt(n)))
    cdef Py_ssize_t n_edges = 0
    cdef uint64_t total
    cdef uint64_t* hashes = <uint64_t*>allocate(n, 8)
    cdef int32_t* first_row = <int32_t*>hashes  # overwrites only hashes that are done with
    for row in range(n):
        total = scrambled(row)
        for entry in range(pattern.start[row], pattern.start[row + 1]):
            column = pattern.neighbours[entry]
            total += scrambled(column) if column != row else 0
        hashes[row] = total
        vertex_of[row] = NONE if pattern.start[row + 1] - pattern.start[row] > dense else UNSEEN
    for row in range(n):
        if vertex_of[row] != UNSEEN:
            continue
        vertex_of[row], total = n_vertices, hashes[row]
        for entry in range(pattern.start[row], pattern.start[row + 1]):
            column = pattern.neighbours[entry]
            if vertex_of[column] == UNSEEN and hashes[column] == total:
                vertex_of[column] = n_vertices
        memcpy(first_row + n_vertices, &row, sizeof(row))
        n_vertices += 1
        n_edges += pattern.start[row + 1] - pattern.start[row]
    try:
        new_graph(graph, n_vertices, n_edges)
        fill(graph.weight, n_vertices, 0)
        for row in range(n):
            if vertex_of[row] != NONE:
                graph.weight[vertex_of[row]] += 1
        for vertex in range(n_vertices):
            row = first_row[vertex]
            for entry in range(pattern.start[row], pattern.start[row + 1]):
                column = pattern.neighbours[entry]
                if column != row and vertex_of[column] != NONE:
                    graph.neighbours[end] = vertex_of[column]
                    end += first_row[vertex_of[column]] == column
            graph.start[vertex + 1] = end
    finally:
        free(hashes)
    return 0


cdef int quotient(
    const Graph* pattern, bint symmetric, Graph* graph, int32_t* vertex_of
) except -1 nogil:
    """The graph of A + A^T, and the vertex of each row: NONE for a dense one."""
    cdef Graph both
    if symmetric or is_sorted_symmetric(pattern, vertex_of):
        return merge_equal_rows(pattern, graph, vertex_of)
    add_transpose(pattern, &both, vertex_of)
    try:
        merge_equal_rows(&both, graph, vertex_of)
    finally:
        free(both.start)
    return 0


cdef void expand(
    Graph* graph, const int32_t* vertex_order, const int32_t* vertex_of, int32_t n, int32_t* order
) noexcept nogil:
    """Turn an order of the vertices into one of the rows, dense rows last. Spoils `graph`."""
    cdef int32_t i, row, place = 0
    for i in range(graph.n):
        graph.start[vertex_order[i]] = place
        place += graph.weight[vertex_order[i]]
    for row in range(n):
        if vertex_of[row] == NONE:
            order[place] = row
            place += 1
        else:
            order[graph.start[vertex_of[row]]] = row
            graph.start[vertex_of[row]] += 1
