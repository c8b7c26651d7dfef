# One step of approximate minimum degree (Amestoy, Davis and Duff 1996). A node is a variable until
# it is eliminated, and then an element: the clique of its neighbours. A variable lists its elements
# and then its variables; an element, its variables.

cdef enum:
    ABSORBED = 0  # as a mark
    LAST_MARK = 2147483647


cdef struct Node:  # half a cache line
    int32_t start, length  # of its list. Once merged or absorbed: its parent, and 0
    int32_t n_elements
    int32_t weight  # negative while in the pivot's element; 0 once merged into another node
    int32_t degree  # a bound on the weight of its neighbours
    int32_t mark  # of an element: `Quotient.mark` plus its weight outside the pivot's element
    int32_t next, previous  # in its bucket; while out of it, in its hash chain, and its hash


cdef struct Quotient:
    Node* nodes
    int32_t* lists
    int32_t* buckets  # the first variable of each degree
    int32_t* chains  # the first variable of each hash
    int32_t n, n_free, used, capacity, lowest, mark, largest_element, remaining


cdef inline void enqueue(Quotient* q, int32_t i, int32_t degree) noexcept nogil:
    cdef int32_t first = q.buckets[degree]
    q.nodes[i].next, q.nodes[i].previous = first, -1 - degree
    if first != NONE:
        q.nodes[first].previous = i
    q.buckets[degree], q.lowest = i, min(q.lowest, degree)


cdef inline void dequeue(Quotient* q, const Node* node) noexcept nogil:
    if node.next != NONE:
        q.nodes[node.next].previous = node.previous
    if node.previous >= 0:
        q.nodes[node.previous].next = node.next
    else:
        q.buckets[-1 - node.previous] = node.next


cdef int compact(Quotient* q) except -1 nogil:
    cdef int32_t* lists = <int32_t*>allocate(q.capacity)
    cdef int32_t i
    cdef Node* node
    q.used = 0
    for i in range(q.n):
        node = q.nodes + i
        if node.length:
            memcpy(lists + q.used, q.lists + node.start, 4 * <size_t>node.length)
            node.start = q.used
            q.used += node.length
    free(q.lists)
    q.lists = lists
    return 0


cdef inline void absorb(Node* node, int32_t parent) noexcept nogil:
    node.start, node.length, node.mark = parent, 0, ABSORBED


cdef inline void form_element(Quotient* q, int32_t p) noexcept nogil:
    """Replace the list of pivot `p` by the union of its variables and its elements' variables."""
    cdef Node* pivot = q.nodes + p
    cdef Node* node
    cdef Node* element
    cdef int32_t* own = q.lists + pivot.start
    cdef int32_t* source
    cdef int32_t start = q.used if pivot.n_elements else pivot.start
    cdef int32_t end = start, degree = 0, count, k, j, i
    for k in range(pivot.n_elements + 1):
        source, count = own + k, pivot.length - k
        if k < pivot.n_elements:
            element = q.nodes + own[k]
            source, count = q.lists + element.start, element.length
            absorb(element, p)
        for j in range(count):
            i = source[j]
            node = q.nodes + i
            if node.weight > 0:
                degree += node.weight
                node.weight = -node.weight
                q.lists[end] = i
                end += 1
                if i < q.n_free:
                    dequeue(q, node)
    q.used = max(q.used, end)
    pivot.start, pivot.length, pivot.degree = start, end - start, degree


cdef inline void measure_elements(Quotient* q, const Node* pivot) noexcept nogil:
    """Mark each element that overlaps the pivot's with the weight that it has outside it."""
    cdef Node* node
    cdef Node* element
    cdef const int32_t* own
    cdef int32_t k, j, weight, known, fresh, mark = q.mark
    for k in range(pivot.start, pivot.start + pivot.length):
        node = q.nodes + q.lists[k]
        own, weight = q.lists + node.start, node.weight
        for j in range(node.n_elements):
            element = q.nodes + own[j]
            known = element.mark
            fresh = max(known, element.degree + mark if known < mark else 0) + weight
            element.mark = fresh if known != ABSORBED else <int32_t>ABSORBED


cdef inline void update_variables(Quotient* q, int32_t p, uint32_t hash_mask) noexcept nogil:
    """Prune the lists of the pivot's variables, bound their degrees, and hash them."""
    cdef Node* pivot = q.nodes + p
    cdef Node* nodes = q.nodes
    cdef Node* node
    cdef int32_t* own
    cdef int32_t k, j, i, other, outside, kept, n_elements, mark = q.mark
    cdef int64_t degree
    cdef uint32_t total
    cdef bint stays
    for k in range(pivot.start, pivot.start + pivot.length):
        i = q.lists[k]
        node = nodes + i
        own, kept, degree, total = q.lists + node.start, 0, 0, 0
        for j in range(node.n_elements):
            other = own[j]
            outside = nodes[other].mark - mark
            if outside == 0:
                absorb(nodes + other, p)
            stays = outside > 0
            own[kept] = other
            kept, degree, total = kept + stays, degree + stays * outside, total + stays * other
        n_elements = kept
        for j in range(node.n_elements, node.length):
            other = own[j]
            outside = nodes[other].weight
            stays = outside > 0
            own[kept] = other
            kept, degree, total = kept + stays, degree + stays * outside, total + stays * other
        if kept == 0 and i < q.n_free:  # it has no other neighbours, so it goes with the pivot
            pivot.degree += node.weight
            q.remaining += node.weight
            node.weight = 0
            absorb(node, p)
            continue
        # There is room: the list has lost the pivot, or one of the pivot's elements.
        own[kept] = own[n_elements]
        own[n_elements] = own[0]
        own[0] = p
        node.length, node.n_elements = kept + 1, n_elements + 1
        node.degree = min(degree, <int64_t>node.degree)
        node.previous = total & 0x7FFFFFFF
        node.next, q.chains[total & hash_mask] = q.chains[total & hash_mask], i


cdef inline bint has_same_list(Quotient* q, const Node* node, const Node* twin) noexcept nogil:
    cdef int32_t j
    if node.length != twin.length or node.n_elements != twin.n_elements:
        return False
    q.mark += 1
    for j in range(node.start + 1, node.start + node.length):
        q.nodes[q.lists[j]].mark = q.mark - 1
    for j in range(twin.start + 1, twin.start + twin.length):
        if q.nodes[q.lists[j]].mark != q.mark - 1:
            return False
    return True


cdef inline void merge_twins(Quotient* q, const Node* pivot, uint32_t hash_mask) noexcept nogil:
    """Merge those of the pivot's variables that now have the same neighbours."""
    cdef Node* node
    cdef Node* twin
    cdef int32_t* link
    cdef int32_t k, i
    for k in range(pivot.start, pivot.start + pivot.length):
        node = q.nodes + q.lists[k]
        if node.weight == 0:
            continue
        link = q.chains + (node.previous & hash_mask)
        i, link[0] = link[0], NONE
        while i != NONE:
            node = q.nodes + i
            link = &node.next
            while link[0] != NONE:
                twin = q.nodes + link[0]
                if (
                    twin.previous == node.previous
                    and (link[0] < q.n_free) == (i < q.n_free)
                    and q.mark < LAST_MARK
                    and has_same_list(q, node, twin)
                ):
                    node.weight, twin.weight = node.weight + twin.weight, 0
                    absorb(twin, i)
                    link[0] = twin.next
                else:
                    link = &twin.next
            i = node.next


cdef inline void requeue(Quotient* q, Node* pivot) noexcept nogil:
    cdef Node* node
    cdef int32_t k, i, end = pivot.start
    for k in range(pivot.start, pivot.start + pivot.length):
        i = q.lists[k]
        node = q.nodes + i
        if node.weight:
            node.degree = min(<int64_t>node.degree + pivot.degree, q.remaining) + node.weight
            node.weight = -node.weight
            q.lists[end] = i
            end += 1
            if i < q.n_free:
                enqueue(q, i, node.degree)
    if q.used == pivot.start + pivot.length:
        q.used = end
    pivot.length = end - pivot.start


cdef int eliminate(Quotient* q, int32_t p) except -1 nogil:
    cdef Node* pivot = q.nodes + p
    cdef int32_t i
    cdef uint32_t hash_mask = 15
    if q.capacity - q.used <= min(pivot.degree, q.n):
        compact(q)
    if q.mark >= LAST_MARK - 2 * <int64_t>max(q.largest_element, pivot.degree):
        for i in range(q.n):
            q.nodes[i].mark = min(q.nodes[i].mark, 1)
        q.mark = 2
    dequeue(q, pivot)
    q.remaining -= pivot.weight
    pivot.weight = -pivot.weight
    form_element(q, p)
    while hash_mask < 4 * <int64_t>pivot.length:
        hash_mask += hash_mask + 1
    measure_elements(q, pivot)
    update_variables(q, p, hash_mask)
    q.largest_element = max(q.largest_element, pivot.degree)
    q.mark += q.largest_element + 1
    merge_twins(q, pivot, hash_mask)
    requeue(q, pivot)
    return 0
