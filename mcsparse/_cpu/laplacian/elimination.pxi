# Sampled elimination (Kyng and Sachdeva 2016; Gao, Kyng and Spielman 2023).

cdef enum:
    EXACT_DEGREE = 4  # up to which the whole clique is hardly larger than a sample
    VERTICES_PER_SIGNAL_CHECK = 1 << 16


cdef inline int add_link(Piece piece, int32_t v, Link link) except -1 nogil:
    """Give vertex `v` a new link, for which there is room. A link to `v` itself is ground."""
    if not piece.holds(v):
        reserve(&piece.outgoing, 1, sizeof(Link))
        link.next = v
        (<Link*>piece.outgoing.items)[piece.outgoing.size] = link
        piece.outgoing.size += 1
        piece.lowest_addressee = min(piece.lowest_addressee, v)
        piece.highest_addressee = max(piece.highest_addressee, v)
    elif link.column == v:
        piece.vertices.ground[v] += real_part(link.value)
    else:
        link.next, piece.vertices.newest[v] = piece.vertices.newest[v], piece.new_links.size
        (<Link*>piece.new_links.items)[piece.new_links.size] = link
        piece.new_links.size += 1
    return 0


cdef inline Py_ssize_t gather(
    Piece piece, int32_t v, const Link* old, Py_ssize_t n_old, Vector* out, int32_t* places,
    bint asks_all,
) except -1 nogil:
    """Put `v`'s links to vertices not yet gone after the end of `out`, and count them.

    Unless it `asks_all`, vertices of other pieces count as live: other threads are at work on them.
    """
    cdef Py_ssize_t k, length = 0
    cdef int32_t u, newer = piece.vertices.newest[v]
    cdef const uint8_t* is_gone = piece.vertices.is_gone
    cdef const Link* link
    reserve(out, n_old + 1, sizeof(Link))
    cdef Link* row = <Link*>out.items + out.size
    for k in range(n_old):
        u = old[k].column
        row[length], places[u] = old[k], length
        length += not is_gone[u if asks_all or piece.holds(u) else v]
    while newer != NONE:
        link = <Link*>piece.new_links.items + newer
        newer, u = link.next, link.column
        if not is_gone[u if asks_all or piece.holds(u) else v]:
            reserve(out, length + 1, sizeof(Link))
            row = <Link*>out.items + out.size
            length = merge_link(row, length, link, places, piece.vertices.ground + v)
    return length


cdef inline int join(Piece piece, const Link* a, const Link* b, double share) except -1 nogil:
    """Link the ends of `a` and `b`, with the size `share` times `a`'s."""
    cdef Link link
    link.column = b.column
    link.value = scaled(conjugate(a.value), -share) * unit(b.value)
    add_link(piece, a.column, link)
    link.column, link.value = a.column, conjugate(link.value)
    return add_link(piece, b.column, link)


cdef inline double eliminate_vertex(
    Piece piece, Link* row, Py_ssize_t length, double ground, uint64_t random, int samples
) except -1 nogil:
    """Replace a vertex by links whose mean is the clique of its neighbours; return its pivot.

    Each neighbour is joined to a heavier one, drawn by size, so that they stay connected.
    """
    cdef Py_ssize_t i, j
    cdef Link link
    cdef int sample
    cdef double offset
    sort_by_size(row, length)
    reserve(&piece.tails, length + 1, sizeof(double))
    reserve(&piece.new_links, 2 * max(samples, 3) * length, sizeof(Link))
    cdef double* tails = <double*>piece.tails.items
    tails[length] = 0
    for i in range(length - 1, -1, -1):
        tails[i] = tails[i + 1] + magnitude(row[i].value)
    cdef double pivot = tails[0] + ground
    if not pivot > 0:
        return 0
    for i in range(length):
        if ground:
            link.column, link.value = row[i].column, magnitude(row[i].value) * (ground / pivot)
            add_link(piece, link.column, link)
        if length - 1 - i <= (samples if length > EXACT_DEGREE else length):
            for j in range(i + 1, length):
                join(piece, row + i, row + j, magnitude(row[j].value) / pivot)
            continue
        offset = uniform(&random)
        for sample in range(samples):
            j = draw(tails, i + 1, length - 1 - i, tails[i + 1] * (sample + offset) / samples)
            join(piece, row + i, row + j, tails[i + 1] / pivot / samples)
    return pivot


cdef inline int record(
    Round* job, const Link* row, Py_ssize_t length, double pivot, number* values
) except -1 nogil:
    cdef Py_ssize_t k
    cdef double inverse = 1 / pivot if pivot else 0
    reserve(&job.columns, length, sizeof(int32_t))
    reserve(&job.values, length, sizeof(number))
    values = <number*>job.values.items + job.values.size
    if number is double and Link is RealLink or number is complex128 and Link is ComplexLink:
        for k in range(length):
            (<int32_t*>job.columns.items)[job.columns.size + k] = row[k].column
            values[k] = scaled(row[k].value, inverse)
            job.reach |= <uint64_t>1 << (row[k].column >> job.shift)
    job.columns.size = job.values.size = job.values.size + length
    return 0


cdef int eliminate_chosen(Piece piece, const Link* links, Round* job, number* kind) except -1 nogil:
    cdef double* ground = piece.vertices.ground
    cdef int32_t k, v
    cdef Py_ssize_t start, length
    cdef uint64_t random
    if number is double and Link is RealLink or number is complex128 and Link is ComplexLink:
        for k in range(job.count):
            v, start, length = job.chosen[k].vertex, job.chosen[k].start, job.chosen[k].length
            length = gather(piece, v, links + start, length, &piece.row, job.places, False)
            random = job.seed ^ (v * 0xD1342543DE82EF95ULL)
            ground[v] = eliminate_vertex(
                piece, <Link*>piece.row.items, length, ground[v], random, job.samples
            )
            record(job, <Link*>piece.row.items, length, ground[v], kind)
            job.chosen[k].length, piece.vertices.is_gone[v] = length, True
            job.reach |= <uint64_t>1 << (v >> job.shift)
            if (k + 1) % VERTICES_PER_SIGNAL_CHECK == 0:
                with gil:
                    PyErr_CheckSignals()
    piece.work = job.columns.size + piece.new_links.size + piece.outgoing.size
    return 0


cdef int rebuild(
    Piece piece, const Link* links, const Vector** senders, int n_senders, int32_t* places
) except -1 nogil:
    cdef Vector merged = Vector(NULL, 0, 0)
    cdef const Link* sent
    cdef int32_t k, v, length, kept = 0
    cdef Py_ssize_t entry
    for k in range(n_senders):
        sent = <Link*>senders[k].items
        reserve(&piece.new_links, senders[k].size, sizeof(Link))
        for entry in range(senders[k].size):
            if piece.holds(sent[entry].next):
                add_link(piece, sent[entry].next, sent[entry])
    piece.work += piece.links.size + piece.new_links.size
    try:
        reserve(&merged, piece.links.size + 1, sizeof(Link))
        for k in range(piece.n_live):
            v, length = piece.live[k], piece.lengths[k]
            if not piece.vertices.is_gone[v]:
                piece.lengths[kept] = gather(piece, v, links, length, &merged, places, True)
                piece.live[kept], piece.vertices.newest[v] = v, NONE
                merged.size += piece.lengths[kept]
                kept += 1
            piece.vertices.is_candidate[v] = False
            links += length
        piece.n_live, piece.links, merged = kept, merged, piece.links
    finally:
        release(&merged)
        release(&piece.new_links)
    return 0
