# The part of a graph that one thread works on.

cdef double HIGHEST_DEGREE = 1.1  # of a candidate, over the mean in its piece
cdef int LINKS_PER_RIVAL = 12  # a few rivals keep the rounds few where degrees are high


@cython.final
cdef class Columns:
    """Vertices that a piece eliminated in a round, each with its row of the unit upper factor."""

    cdef readonly object vertices, lengths, columns, values
    cdef readonly uint64_t reach  # a bit for each of the first pieces that holds any of these

    cdef take(self, const Round* job, computed_dtype, dtype):
        self.vertices, self.lengths = np.empty(job.count, np.int32), np.empty(job.count, np.int32)
        cdef int32_t* vertices = <int32_t*>address(self.vertices)
        cdef int32_t* lengths = <int32_t*>address(self.lengths)
        cdef int32_t k
        for k in range(job.count):
            vertices[k], lengths[k] = job.chosen[k].vertex, job.chosen[k].length
        self.columns, self.reach = as_array(&job.columns, np.int32), job.reach
        self.values = as_array(&job.values, computed_dtype).astype(dtype, copy=False)


@cython.final
cdef class Piece:
    """The live vertices with numbers in a range, and their links.

    In a round, each piece eliminates vertices of low degree that have no such neighbour in another
    piece. So pieces need nothing from each other until they collect their new links.
    """

    cdef readonly int32_t first, stop, n_live
    cdef Py_ssize_t work  # links handled in this round
    cdef bint is_complex
    cdef Vertices vertices
    cdef object shared  # keeps `vertices` alive
    cdef int32_t* live
    cdef int32_t* lengths
    cdef Vector links, new_links, outgoing, row, tails
    cdef int32_t lowest_addressee, highest_addressee

    def __init__(self, shared, int32_t first, int32_t stop, int32_t n_live):
        self.shared, self.is_complex = shared, shared.is_complex
        self.first, self.stop, self.n_live = first, stop, n_live
        self.vertices.ground = <double*>address(shared.ground)
        self.vertices.newest = <int32_t*>address(shared.newest)
        self.vertices.is_gone = <uint8_t*>address(shared.is_gone)
        self.vertices.is_candidate = <uint8_t*>address(shared.is_candidate)
        self.live = <int32_t*>reallocate(NULL, 8 * <Py_ssize_t>n_live)
        self.lengths = self.live + n_live

    def __dealloc__(self):
        free(self.live)
        release(&self.links)
        release(&self.new_links)
        release(&self.outgoing)
        release(&self.row)
        release(&self.tails)

    @property
    def n_links(self):
        return self.links.size

    cdef inline bint holds(self, int32_t v) noexcept nogil:
        return <uint32_t>(v - self.first) < <uint32_t>(self.stop - self.first)

    cdef inline Py_ssize_t link_size(self) noexcept nogil:
        return sizeof(ComplexLink) if self.is_complex else sizeof(RealLink)

    cdef inline int32_t column(self, Py_ssize_t k) noexcept nogil:
        return (<int32_t*>(<char*>self.links.items + k * self.link_size()))[0]

    def joined(self, Piece other):
        """One piece for this one and the next."""
        cdef Piece both = Piece(self.shared, self.first, other.stop, self.n_live + other.n_live)
        cdef Piece piece
        cdef Py_ssize_t size = self.link_size(), done = 0
        reserve(&both.links, self.links.size + other.links.size + 1, size)
        for piece in (self, other):
            memcpy(both.live + done, piece.live, 4 * <size_t>piece.n_live)
            memcpy(both.lengths + done, piece.lengths, 4 * <size_t>piece.n_live)
            memcpy(
                <char*>both.links.items + both.links.size * size,
                piece.links.items,
                piece.links.size * size,
            )
            done += piece.n_live
            both.links.size += piece.links.size
            release(&piece.links)
        return both

    def nominate(self):
        """Mark and count the candidates: vertices of low degree, few of which are neighbours."""
        cdef int32_t* beside = self.vertices.newest  # counts down from NONE, for now
        cdef int32_t k, v, u, count = 0
        cdef Py_ssize_t entry, start = 0
        cdef double limit = HIGHEST_DEGREE * self.links.size / max(self.n_live, 1)
        with nogil:
            for k in range(self.n_live):
                v = self.live[k]
                if LINKS_PER_RIVAL * (NONE - beside[v]) <= self.lengths[k] <= limit:
                    self.vertices.is_candidate[v], count = True, count + 1
                    for entry in range(start, start + self.lengths[k]):
                        u = self.column(entry)
                        beside[u if self.holds(u) else v] -= 1
                start += self.lengths[k]
            for k in range(self.n_live):
                beside[self.live[k]] = NONE
        return count

    cdef Py_ssize_t choose(self, Round* job) noexcept nogil:
        """Choose the candidates that have no rival in an earlier piece, and count their links."""
        cdef int32_t k, v, u
        cdef Py_ssize_t entry, start = 0, n_links = 0
        cdef bint has_rival
        for k in range(self.n_live):
            v = self.live[k]
            if self.vertices.is_candidate[v]:
                has_rival = False
                for entry in range(start, start + self.lengths[k]):
                    u = self.column(entry)
                    has_rival |= (u < self.first) & self.vertices.is_candidate[u]
                if not has_rival:
                    job.chosen[job.count] = Choice(v, start, self.lengths[k])
                    job.count, n_links = job.count + 1, n_links + self.lengths[k]
            start += self.lengths[k]
        return n_links

    def eliminate(self, uint64_t seed, int samples, bint keeps_order, places, dtype):
        """Eliminate the chosen vertices, and return their part of the factor in `dtype`."""
        cdef Round job
        cdef Py_ssize_t n_links
        cdef Columns done = Columns()
        memset(&job, 0, sizeof(job))
        job.places, job.seed, job.samples = <int32_t*>address(places), seed, samples
        job.shift = self.shared.shift
        try:
            with nogil:
                job.chosen = <Choice*>reallocate(NULL, self.n_live * sizeof(Choice))
                n_links = self.choose(&job) + 1
                if not keeps_order:
                    sort_by_degree(job.chosen, job.count)
                reserve(&job.columns, n_links, sizeof(int32_t))
                reserve(&job.values, n_links, self.link_size() - 8)
                reserve(&self.new_links, 2 * n_links, self.link_size())
                self.outgoing.size, self.lowest_addressee, self.highest_addressee = 0, INT32_MAX, 0
                if self.is_complex:
                    eliminate_chosen(self, <ComplexLink*>self.links.items, &job, <complex128*>NULL)
                else:
                    eliminate_chosen(self, <RealLink*>self.links.items, &job, <double*>NULL)
            done.take(&job, complex if self.is_complex else float, dtype)
        finally:
            free(job.chosen)
            release(&job.columns)
            release(&job.values)
        return done

    def collect(self, list pieces, places):
        """Drop the eliminated vertices, and merge in the new links from all `pieces`.

        Returns the number of links that this piece has handled in the round.
        """
        cdef int32_t* scratch = <int32_t*>address(places)
        cdef const Vector* senders[MAX_PIECES]
        cdef int count = 0
        cdef Piece sender
        for sender in pieces[:MAX_PIECES]:
            if sender.lowest_addressee < self.stop and sender.highest_addressee >= self.first:
                senders[count] = &sender.outgoing
                count += 1
        with nogil:
            if self.is_complex:
                rebuild(self, <ComplexLink*>self.links.items, senders, count, scratch)
            else:
                rebuild(self, <RealLink*>self.links.items, senders, count, scratch)
        return self.work
