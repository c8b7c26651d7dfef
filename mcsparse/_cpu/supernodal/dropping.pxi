# Choosing a panel's rows. A row goes or stays whole, on both sides, and is judged before the
# division by the diagonal block: what is dropped is then exactly the error A - L D U.

cdef double FIXED_POINT = 2.0 ** 48  # integer sums do not depend on the order of their terms
cdef double MAX_COMPENSATION = 64


cdef int choose_rows(Job* job, Py_ssize_t index) except -1 nogil:
    cdef Panel* panel = &job.panels[index]
    cdef Py_ssize_t slot, height = job.n_slots - job.width, allowed = height
    cdef double tolerance = job.drop_tol
    if job.allowances != NULL:
        allowed = load_acquire(&job.allowances[index]) // job.width
    if tolerance == 0 and height <= allowed:
        for slot in range(job.width, job.n_slots):
            mark(job, job.row_in[slot])
    else:
        height = 0
        for slot in range(job.width, job.n_slots):
            job.sizes[slot] = row_size(job, slot)
            height += job.sizes[slot] > tolerance
        if height > allowed:
            tolerance = size_of_rank(job, allowed)
        height = 0
        for slot in range(job.width, job.n_slots):
            if job.sizes[slot] > tolerance:
                mark(job, job.row_in[slot])
                height += 1
            elif job.modified:
                compensate(job, slot)
    if job.allowances != NULL and job.parents[index] >= 0:
        add_fetch(&job.allowances[job.parents[index]], job.allowances[index] - height * job.width)
    if job.modified:
        collect_compensation(job)
    panel.width, panel.height, job.height = job.width, height, height
    panel.rows = <int32_t*>reserve(job, ROWS, height * sizeof(int32_t), 0)
    list_marked(job, panel.rows)
    return 0


cdef inline double row_size(const Job* job, Py_ssize_t slot) noexcept nogil:
    """The largest real or imaginary part."""
    cdef const double* row = job.workspace + slot * job.pitch
    cdef vector largest = bits_and_not(load(row), splat(-0.0)), size
    cdef double result = 0
    cdef Py_ssize_t k
    for k in range(1, job.pitch // LANES):
        size = bits_and_not(load(row + k * LANES), splat(-0.0))
        largest = select(greater(size, largest), size, largest)
    for k in range(min(job.span, <Py_ssize_t>LANES)):
        result = max(result, lane(largest, k))
    return result


cdef int compare_sizes(const void* a, const void* b) noexcept nogil:
    return ((<double*>a)[0] < (<double*>b)[0]) - ((<double*>a)[0] > (<double*>b)[0])


cdef double size_of_rank(Job* job, Py_ssize_t rank) noexcept nogil:
    """The size that at most `rank` rows exceed."""
    cdef Py_ssize_t k, count = job.n_slots - job.width
    cdef double* sizes = job.sizes + job.n_slots
    for k in range(count):
        sizes[k] = job.sizes[job.width + k]
    qsort(sizes, count, sizeof(double), compare_sizes)
    return sizes[rank]


cdef void compensate(Job* job, Py_ssize_t slot) noexcept nogil:
    """Move a share of a dropped row to the diagonal, so as to keep A times `kept_vector`."""
    cdef Py_ssize_t row = job.row_in[slot], k, part
    cdef const double* lower = job.workspace + slot * job.pitch
    cdef const double* upper = lower + (job.n_sides - 1) * job.stride
    cdef const double* kept = job.kept_vector + job.first
    cdef double total, own = job.kept_vector[row]
    for part in range(1 if job.conjugates else job.parts):
        total = 0
        for k in range(job.width):
            total += lower[k * job.parts + part] * kept[k]
            job.workspace[k * (job.pitch + job.parts) + part] += (
                job.modified * upper[k * job.parts + part] * own / kept[k]
            )
        total *= job.modified / own
        if fabs(total) < MAX_COMPENSATION:
            add_fetch(&job.compensation[row * job.parts + part], <int64_t>(total * FIXED_POINT))


cdef void collect_compensation(Job* job) noexcept nogil:
    cdef Py_ssize_t k, part
    for k in range(job.width):
        for part in range(job.parts):
            job.workspace[k * (job.pitch + job.parts) + part] += (
                job.compensation[(job.first + k) * job.parts + part] / FIXED_POINT
            )
