# Substitution with the factor as it was made: batch by batch, on a vector in the graph's numbering.

cdef enum:
    LINKS_FOR_THREADS = 3000


cdef struct Batch:
    int32_t count
    const int32_t* vertices
    const double* inverse_pivots
    const int32_t* lengths
    const int32_t* columns
    const void* values
    Py_ssize_t n_links


cdef struct Sweep:
    const Batch* batches
    void* x
    Py_ssize_t width
    int size  # of a value, negative if it is complex
    bint is_forward


cdef inline void sweep_batch(
    const Sweep* job, const Batch* batch, const scalar* values, number* x, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t k, c, entry, start = 0 if job.is_forward else batch.n_links
    cdef number* own
    cdef number* other
    cdef number value, total
    if (scalar is float or scalar is double) and number is double or (
        (scalar is complex64 or scalar is complex128) and number is complex128
    ):
        for k in range(batch.count if job.is_forward else 0):
            own = x + batch.vertices[k] * width
            total = own[0]
            for entry in range(start, start + batch.lengths[k]):
                value, other = conjugate(values[entry]), x + batch.columns[entry] * width
                other[0] -= value * total
                for c in range(1, width):
                    other[c] -= value * own[c]
            for c in range(width):
                own[c] = scaled(own[c], batch.inverse_pivots[k])
            start += batch.lengths[k]
        for k in range(-1 if job.is_forward else batch.count - 1, -1, -1):
            own = x + batch.vertices[k] * width
            total, start = own[0], start - batch.lengths[k]
            for entry in range(start, start + batch.lengths[k]):
                value, other = values[entry], x + batch.columns[entry] * width
                total -= value * other[0]
                for c in range(1, width):
                    own[c] -= value * other[c]
            own[0] = total


cdef inline void sweep_any_width(
    const Sweep* job, const Batch* batch, const scalar* values, number* x
) noexcept nogil:
    if job.width == 1:
        sweep_batch(job, batch, values, x, 1)
    else:
        sweep_batch(job, batch, values, x, job.width)


cdef void sweep_part(void* unused, const void* task, Block* part) noexcept nogil:
    cdef const Sweep* job = <const Sweep*>task
    cdef const Batch* batch = job.batches + part.index
    if job.size == 4:
        sweep_any_width(job, batch, <const float*>batch.values, <double*>job.x)
    elif job.size == 8:
        sweep_any_width(job, batch, <const double*>batch.values, <double*>job.x)
    elif job.size == -8:
        sweep_any_width(job, batch, <const complex64*>batch.values, <complex128*>job.x)
    else:
        sweep_any_width(job, batch, <const complex128*>batch.values, <complex128*>job.x)


@cython.final
cdef class Schedule:
    """Batches in phases, within which they may run at once.

    The backward sweep only gathers, so each round is a phase. The forward sweep scatters, so it
    splits a round into phases whose batches write to different ranges of vertices.
    `inverse_pivots` is in the order of elimination.
    """

    cdef Batch* batches
    cdef object rounds, inverse_pivots  # kept alive
    cdef int32_t[::1] forward, backward  # where their phases start
    cdef int size
    cdef readonly Py_ssize_t work, span  # in links: of all batches, and of each phase's largest

    def __init__(self, list rounds, inverse_pivots, dtype):
        cdef uint64_t written, reach
        cdef Py_ssize_t done = 0, first = 0, start
        self.rounds, self.inverse_pivots = rounds, inverse_pivots
        self.size = -dtype.itemsize if dtype.kind == "c" else dtype.itemsize
        self.batches = <Batch*>reallocate(NULL, sum(map(len, rounds)) * sizeof(Batch))
        forward, backward = [0], [0]
        for batches in rounds:
            self.span += max([len(columns.values) for columns in batches])
            waiting = []
            for columns in batches:
                waiting.append((columns, first))
                first += len(columns.vertices)
            while waiting:
                written, later, largest = 0, [], 0
                for columns, start in waiting:
                    reach = columns.reach
                    if written & reach:
                        later.append((columns, start))
                        continue
                    self.batches[done] = Batch(
                        len(columns.vertices),
                        <int32_t*>address(columns.vertices),
                        <double*>address(inverse_pivots) + start,
                        <int32_t*>address(columns.lengths),
                        <int32_t*>address(columns.columns),
                        address(columns.values),
                        len(columns.values),
                    )
                    written, largest = written | reach, max(largest, len(columns.values))
                    self.work += 2 * len(columns.values)
                    done += 1
                waiting, self.span = later, self.span + largest
                forward.append(done)
            backward.append(done)
        self.forward, self.backward = np.array(forward, np.int32), np.array(backward, np.int32)

    def __dealloc__(self):
        free(self.batches)

    def solve(self, Team team, x, Py_ssize_t width):
        """Overwrite a block of doubles, complex if the factor is, with the solution."""
        cdef Sweep job = Sweep(NULL, address(x), width, self.size, True)
        cdef Py_ssize_t k
        with nogil:
            for k in range(self.forward.shape[0] - 1):
                self.run(team, &job, self.forward[k], self.forward[k + 1])
            job.is_forward = False
            for k in range(self.backward.shape[0] - 1, 0, -1):
                self.run(team, &job, self.backward[k - 1], self.backward[k])

    cdef int run(self, Team team, Sweep* job, int32_t first, int32_t stop) except -1 nogil:
        job.batches = self.batches + first
        if job.batches.n_links * (stop - first) * job.width < LINKS_FOR_THREADS:
            return share(None, sweep_part, job, stop - first)
        return share(team, sweep_part, job, stop - first)
