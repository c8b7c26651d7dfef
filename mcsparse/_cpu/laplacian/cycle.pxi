# The multigrid cycle: Gauss-Seidel forwards, a coarse correction, Gauss-Seidel backwards.
# A row of a vector holds `width` right-hand sides, and each width is compiled on its own.

cdef enum Step:
    FORWARD
    FORWARD_AGAIN  # from the last visit's x, rather than from zero
    RESIDUAL
    RESIDUAL_AGAIN
    RESTRICT
    INTERPOLATE
    BACKWARD

cdef enum:
    MAX_WIDTH = 4


cdef struct Job:
    void* level
    Step step
    int width
    const int32_t* blocks  # NULL for all
    double b_scale
    const double* b
    double* x
    double* residual
    double* coarse  # the coarser level's b or x


cdef inline void subtract_links(
    double* total, const Entry* links, Py_ssize_t start, Py_ssize_t stop, const double* x, int width
) noexcept nogil:
    cdef Py_ssize_t k
    cdef int c
    for k in range(start, stop):
        for c in range(width):
            total[c] -= links[k].value * x[<Py_ssize_t>links[k].column * width + c]


cdef inline void relax_rows(
    const Job* job, Py_ssize_t start, Py_ssize_t stop, Step step, int width
) noexcept nogil:
    cdef const Row* rows = (<Level>job.level).rows
    cdef const double* inverse_diagonal = (<Level>job.level).inverse_diagonal
    cdef const double* b = job.b
    cdef double* x = job.x
    cdef double* residual = job.residual
    cdef double total[MAX_WIDTH]
    cdef double later[MAX_WIDTH]
    cdef double b_scale = job.b_scale, latest = 0, weight
    cdef bint is_chain = (<Level>job.level).is_chain[start >> (<Level>job.level).shift]
    cdef Py_ssize_t k, i, count, previous = NONE
    cdef int c
    cdef Row row
    for k in range(start, stop):
        i = start + stop - 1 - k if step == BACKWARD else k
        row = rows[i]
        for c in range(width):
            total[c] = b_scale * b[i * width + c]
            later[c] = -residual[i * width + c] if step == RESIDUAL_AGAIN else 0
        if step != FORWARD and step != BACKWARD:
            subtract_links(later, row.links, row.n_earlier, row.length, x, width)
            for c in range(width):
                residual[i * width + c] = later[c]
                total[c] += later[c]
            if step != FORWARD_AGAIN:
                continue
        count = row.length if step == BACKWARD else row.n_earlier
        if width == 1 and is_chain and count and row.links[count - 1].column == previous:
            # Waiting for the previous unknown to pass through memory would limit the speed.
            subtract_links(total, row.links, 0, count - 1, x, 1)
            weight = row.links[count - 1].value * inverse_diagonal[i]
            x[i] = latest = total[0] * inverse_diagonal[i] - weight * latest
            previous = i
            continue
        subtract_links(total, row.links, 0, count, x, width)
        latest, previous = total[0] * inverse_diagonal[i], i
        for c in range(width):
            x[i * width + c] = total[c] * inverse_diagonal[i]


cdef inline void transfer_rows(
    const Job* job, Py_ssize_t start, Py_ssize_t stop, Step step, int width
) noexcept nogil:
    cdef const int64_t* first = (<Level>job.level).restriction_start
    cdef const Entry* restriction = (<Level>job.level).restriction
    cdef const Weights* weights = (<Level>job.level).interpolation
    cdef double total[MAX_WIDTH]
    cdef Py_ssize_t i, column
    cdef int c, k
    for i in range(start, stop):
        for c in range(width):
            total[c] = 0 if step == RESTRICT else job.x[i * width + c]
        if step == RESTRICT:
            subtract_links(total, restriction, first[i], first[i + 1], job.residual, width)
            for c in range(width):
                job.coarse[i * width + c] = -total[c]
        else:
            for k in range(4):
                column = weights[i].columns[k]
                for c in range(width):
                    total[c] += weights[i].values[k] * job.coarse[column * width + c]
            for c in range(width):
                job.x[i * width + c] = total[c]


cdef inline void step_rows(
    const Job* job, Py_ssize_t start, Py_ssize_t stop, int width
) noexcept nogil:
    if job.step == FORWARD:
        relax_rows(job, start, stop, FORWARD, width)
    elif job.step == FORWARD_AGAIN:
        relax_rows(job, start, stop, FORWARD_AGAIN, width)
    elif job.step == RESIDUAL:
        relax_rows(job, start, stop, RESIDUAL, width)
    elif job.step == RESIDUAL_AGAIN:
        relax_rows(job, start, stop, RESIDUAL_AGAIN, width)
    elif job.step == BACKWARD:
        relax_rows(job, start, stop, BACKWARD, width)
    elif job.step == RESTRICT:
        transfer_rows(job, start, stop, RESTRICT, width)
    else:
        transfer_rows(job, start, stop, INTERPOLATE, width)


cdef void step_block(void* unused, const void* task, Block* part) noexcept nogil:
    cdef const Job* job = <const Job*>task
    cdef void* level = <void*>(<Level>job.level).coarser if job.step == RESTRICT else job.level
    cdef int32_t block = job.blocks[part.index] if job.blocks else part.index
    cdef Py_ssize_t start = (<Level>level).first(block), stop = (<Level>level).first(block + 1)
    if job.width == 1:
        step_rows(job, start, stop, 1)
    elif job.width == 2:
        step_rows(job, start, stop, 2)
    else:
        step_rows(job, start, stop, MAX_WIDTH)


cdef int run_step(Team team, Level level, Job* job, Step step) except -1 nogil:
    cdef int32_t k, color
    job.step, job.blocks = step, NULL
    if step == RESTRICT:
        return share(team, step_block, job, level.coarser.n_blocks)
    if step != FORWARD and step != FORWARD_AGAIN and step != BACKWARD:
        return share(team, step_block, job, level.n_blocks)
    for k in range(level.n_colors):
        color = level.n_colors - 1 - k if step == BACKWARD else k
        job.blocks = level.by_color + level.color_start[color]
        share(team, step_block, job, level.color_start[color + 1] - level.color_start[color])
    return 0


cdef int visit(Team team, Level level, Job job, bint again) except -1 nogil:
    """One cycle. The coarser levels' vectors follow `job.residual` in memory."""
    cdef Job coarse = job
    cdef Py_ssize_t size = <Py_ssize_t>level.n_coarse * job.width
    cdef int k
    job.level = <void*>level
    run_step(team, level, &job, FORWARD_AGAIN if again else FORWARD)
    if level.coarser is not None:
        run_step(team, level, &job, RESIDUAL_AGAIN if again else RESIDUAL)
        coarse.b = job.coarse = job.residual + <Py_ssize_t>level.n * job.width
        coarse.b_scale, coarse.x, coarse.residual = 1, job.coarse + size, job.coarse + 2 * size
        run_step(team, level, &job, RESTRICT)
        for k in range(level.visits):
            visit(team, level.coarser, coarse, k > 0)
        job.coarse = coarse.x
        run_step(team, level, &job, INTERPOLATE)
    return run_step(team, level, &job, BACKWARD)


cdef struct Copy:  # between some columns of the caller's block, and a vector in the level's order
    void* level
    double* block
    double* vector
    const int32_t* order
    Py_ssize_t n_columns, count, width
    bint inwards


cdef void copy_block(void* unused, const void* task, Block* part) noexcept nogil:
    cdef Copy job = (<const Copy*>task)[0]
    cdef Py_ssize_t i, c
    cdef double* row
    for i in range((<Level>job.level).first(part.index), (<Level>job.level).first(part.index + 1)):
        row = job.block + (job.order[i] if job.order else i) * job.n_columns
        if job.inwards:
            for c in range(job.width):
                job.vector[i * job.width + c] = row[c] if c < job.count else 0
        else:
            for c in range(job.count):
                row[c] = job.vector[i * job.width + c]


def cycle(Level level, Team team, b, x, Py_ssize_t n_columns, double scale, order, scratch):
    """x = M (scale b), for C-contiguous blocks of doubles. `team` and `order` may be None.

    For each of up to four columns, `scratch` has three numbers for every row of every level.
    """
    cdef Job job
    cdef Copy copy
    cdef double* source = <double*>address(b)
    cdef double* target = <double*>address(x)
    cdef double* work = <double*>address(scratch)
    cdef Py_ssize_t column = 0, size
    copy.level, copy.n_columns = <void*>level, n_columns
    copy.order = NULL if order is None else <int32_t*>address(order)
    job.b_scale = scale
    with nogil:
        while column < n_columns:
            copy.count = min(n_columns - column, <Py_ssize_t>MAX_WIDTH)
            copy.width = job.width = copy.count + (copy.count == 3)
            if job.width == n_columns and not copy.order:
                job.b, job.x, job.residual = source, target, work
                visit(team, level, job, False)
                break
            size = copy.width * level.n
            job.b, job.x, job.residual = work, work + size, work + 2 * size
            copy.block, copy.vector, copy.inwards = source + column, work, True
            share(team, copy_block, &copy, level.n_blocks)
            visit(team, level, job, False)
            copy.block, copy.vector, copy.inwards = target + column, job.x, False
            share(team, copy_block, &copy, level.n_blocks)
            column += copy.count
