# One thread's view of the problem, and its memory.

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t word)

cdef enum:  # places in `counters`, as in elimination.py
    TICKET = 0
    STOPPED = 16

cdef enum:  # the arenas: one for each side's values, and these
    ROWS = 2
    UPDATES = 3

cdef enum:  # what became of a pivot, as in elimination.py
    PINNED = 1
    ENLARGED = 2
    FAILED = 3


cdef struct Update:
    # Rows `start` to `stop` of `panel` are columns of the panel in whose inbox this lies.
    Update* next
    int32_t panel, start, stop


cdef struct Lines:
    # A's columns for side 0, and its rows for side 1.
    const int32_t* indptr
    const int32_t* indices
    const double* data
    const int32_t* order  # the line at each place
    const int32_t* places  # of each index
    const double* line_scale
    const double* index_scale


cdef struct Arena:
    char* next
    Py_ssize_t left, block_bytes, total


cdef struct Job:
    # The problem, which all threads share.
    Lines lines[2]
    Py_ssize_t n, n_sides, parts
    bint conjugates, is_presumed_definite, must_be_definite
    double shift, drop_tol, modified
    const int32_t* starts
    const int32_t* parents
    const int32_t* lowest
    const int32_t* owners
    const int32_t* task_starts
    const double* kept_vector  # on which a modified factor equals A
    int64_t* compensation  # for each diagonal entry, in fixed point
    int64_t* allowances  # the entries that each panel's full rows may hold on a side
    int64_t* inboxes  # the first `Update` for each panel
    int64_t* finished
    int64_t* counters
    Panel* panels
    double* pivots
    int32_t* row_pivots
    int32_t* column_pivots
    char* outcomes
    # The panel in work. Its rows have `pitch` reals: `stride` for each side, of which `span` count.
    Py_ssize_t first, width, span, stride, pitch, n_slots, height
    double* workspace
    int32_t* slot_of  # each row's slot in the workspace, or -1
    int32_t* row_in  # each slot's row
    int32_t* slots  # those in use, by rising row
    double* sizes
    double* packed
    uint64_t* marks[3]  # a bit for each row, for each word of those, and again
    Update** ready
    # This thread.
    void* worker
    Py_ssize_t task, known_finished  # all tasks from that one up to `task` have finished
    int64_t work
    Update* spare_updates
    Arena arenas[4]


@cython.final
cdef class Worker:
    cdef Job job
    cdef list memory

    def __init__(self, problem):
        cdef Job* job = &self.job
        cdef Py_ssize_t k, n = len(problem.outcomes), n_slots = problem.max_slots + SOLVE_ROWS
        cdef Py_ssize_t n_panels = len(problem.panels)
        # The problem owns the memory, since other threads read it after this one has left.
        self.memory, job.worker = problem.memory, <void*>self
        layout, rules = problem.layout, problem.rules
        job.n = n
        job.n_sides, job.parts = len(problem.lines), 1 + (problem.pivots.dtype.kind == "c")
        for k in range(job.n_sides):
            indptr, indices, data, order, places, line_scale, index_scale = problem.lines[k]
            job.lines[k] = Lines(integers(indptr), integers(indices), <double*>address(data),
                                 integers(order), integers(places), <double*>address(line_scale),
                                 <double*>address(index_scale))
        job.conjugates = problem.conjugates
        job.is_presumed_definite = problem.matrix.has_positive_diagonal
        job.must_be_definite = rules.must_be_definite
        job.shift, job.drop_tol, job.modified = rules.shift, rules.drop_tol, rules.modified
        job.starts, job.parents = integers(layout.starts), integers(layout.parents)
        job.lowest, job.owners = integers(layout.lowest), integers(layout.owners)
        job.task_starts = integers(problem.task_starts)
        job.kept_vector = <double*>address(problem.kept_vector)
        job.compensation = <int64_t*>address(problem.compensation)
        job.allowances = <int64_t*>address(problem.allowances)
        job.inboxes = <int64_t*>address(problem.inboxes)
        job.finished = <int64_t*>address(problem.finished)
        job.counters = <int64_t*>address(problem.counters)
        job.panels, job.pivots = <Panel*>address(problem.panels), <double*>address(problem.pivots)
        job.row_pivots = integers(problem.row_pivots)
        job.column_pivots = integers(problem.column_pivots)
        job.outcomes = <char*>address(problem.outcomes)
        for k in range(4):
            job.arenas[k].block_bytes = problem.block_bytes[k]
        k = job.n_sides * padded(problem.max_width * job.parts) * sizeof(double)
        job.workspace = <double*>self.allocate(n_slots * k, True)
        job.packed = <double*>self.allocate(
            (MAX_SPAN * MAX_SPAN + 2 * n_slots) * sizeof(double)
            + n_panels * sizeof(Update*) + (n + 2 * n_slots) * sizeof(int32_t), False
        )
        job.sizes = job.packed + MAX_SPAN * MAX_SPAN
        job.ready = <Update**>(job.sizes + 2 * n_slots)
        job.slot_of = <int32_t*>(job.ready + n_panels)
        job.row_in, job.slots = job.slot_of + n, job.slot_of + n + n_slots
        memset(job.slot_of, -1, n * sizeof(int32_t))
        job.marks[0] = <uint64_t*>self.allocate((n // 32 + 3) * sizeof(uint64_t), True)
        job.marks[1] = job.marks[0] + (n >> 6) + 1
        job.marks[2] = job.marks[1] + (n >> 12) + 1

    cdef char* allocate(self, Py_ssize_t n_bytes, bint zeros, int which=UPDATES) except NULL:
        """Aligned memory from NumPy, which asks for huge pages where that pays."""
        block = (np.zeros if zeros else np.empty)(n_bytes + 64, np.uint8)
        self.memory[which].append(block)
        return <char*>((<size_t>address(block) + 63) // 64 * 64)


cdef inline Py_ssize_t padded(Py_ssize_t span) noexcept nogil:
    return (<size_t>span + LANES - 1) // LANES * LANES


cdef inline char* reserve(Job* job, int which, Py_ssize_t n_bytes,
                          Py_ssize_t overrun) except NULL nogil:
    """Memory from an arena, with `overrun` more bytes that the next call will hand out again."""
    cdef Arena* arena = &job.arenas[which]
    if arena.left <= n_bytes + overrun:
        refill(job, which, n_bytes + overrun)
    arena.next += n_bytes
    arena.left -= n_bytes
    return arena.next - n_bytes


cdef int refill(Job* job, int which, Py_ssize_t n_bytes) except -1 with gil:
    cdef Arena* arena = &job.arenas[which]
    arena.left = max(n_bytes, arena.block_bytes)
    arena.next = (<Worker>job.worker).allocate(arena.left, False, which)
    arena.total += arena.left
    arena.block_bytes = arena.total // 4
    return 0


cdef inline void open_workspace(Job* job, Py_ssize_t panel) noexcept nogil:
    """The diagonal block takes the first slots. Between panels, the workspace is all zeros."""
    cdef Py_ssize_t k
    job.first = job.starts[panel]
    job.n_slots = job.width = job.starts[panel + 1] - job.first
    job.span = job.width * job.parts
    job.stride = padded(job.span)
    job.pitch = job.n_sides * job.stride
    for k in range(job.width):
        job.slot_of[job.first + k] = k


cdef inline Py_ssize_t slot_for(int32_t* slot_of, int32_t* row_in, Py_ssize_t* n_slots,
                                Py_ssize_t row) noexcept nogil:
    """A row's slot, which is new if it has none. A branch here could not be predicted."""
    cdef int32_t slot = slot_of[row], is_new = slot < 0
    slot += -is_new & (n_slots[0] + 1)
    slot_of[row], row_in[n_slots[0]] = slot, row
    n_slots[0] += is_new
    return slot


cdef inline void close_workspace(Job* job) noexcept nogil:
    cdef Py_ssize_t slot
    for slot in range(job.width, job.n_slots):
        job.slot_of[job.row_in[slot]] = -1
    for slot in range(job.width):
        job.slot_of[job.first + slot] = -1
    memset(job.workspace, 0, (job.n_slots + 1) * job.pitch * sizeof(double))


cdef inline void mark(Job* job, size_t row) noexcept nogil:
    job.marks[0][row >> 6] |= <uint64_t>1 << (row & 63)
    job.marks[1][row >> 12] |= <uint64_t>1 << (row >> 6 & 63)
    job.marks[2][row >> 18] |= <uint64_t>1 << (row >> 12 & 63)


cdef inline void list_marked(Job* job, int32_t* rows) noexcept nogil:
    """List the `height` marked rows in order, with their slots, and clear the marks."""
    cdef Py_ssize_t count = 0, top = job.first >> 18, middle, low, row
    cdef uint64_t tops, middles, lows
    while count < job.height:
        tops, job.marks[2][top] = job.marks[2][top], 0
        while tops:
            middle, tops = top * 64 + lowest_bit(tops), tops & (tops - 1)
            middles, job.marks[1][middle] = job.marks[1][middle], 0
            while middles:
                low, middles = middle * 64 + lowest_bit(middles), middles & (middles - 1)
                lows, job.marks[0][low] = job.marks[0][low], 0
                while lows:
                    row, lows = low * 64 + lowest_bit(lows), lows & (lows - 1)
                    rows[count], job.slots[count] = row, job.slot_of[row]
                    count += 1
        top += 1
