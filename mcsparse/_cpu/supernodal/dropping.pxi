# Choosing a panel's rows. A row goes or stays whole, on both sides, and is judged before the
# division by the diagonal block: what is dropped is then exactly the error A - L D U.

cdef double FIXED_POINT = 2.0 ** 48  # integer sums do not depend on the order of their terms
cdef double MAX_COMPENSATION = 64


cdef int choose_rows(Job* job, Py_ssize_t index) except -1 nogil:
    cdef Panel* panel = &job.panels[index]
    cdef Py_ssize_t slot, k, count = job.n_slots - job.width, height = count, allowed = count
    if job.allowances != NULL:
        allowed = load_acquire(&job.allowances[index]) // job.width
    if job.drop_tol == 0 and count <= allowed:
        for slot in range(job.width, job.n_slots):
            mark(job, job.row_in[slot])
    else:
        for slot in range(job.width, job.n_slots):
            job.sizes[slot] = row_size(job, slot)
        height = partition(job, job.drop_tol)
        if height > allowed:
            height = partition(job, size_of_rank(job, height, allowed))
        for k in range(height):
            mark(job, job.row_in[job.slots[k]])
    if job.modified:
        compensate(job, job.slots + height, count - height)
    if job.allowances != NULL and job.parents[index] >= 0:
        add_fetch(&job.allowances[job.parents[index]], job.allowances[index] - height * job.width)
    panel.width, panel.height, job.height = job.width, height, height
    panel.rows = <int32_t*>reserve(job, ROWS, height * sizeof(int32_t), 0)
    list_marked(job, panel.rows)
    return 0


cdef Py_ssize_t partition(Job* job, double tolerance) noexcept nogil:
    """List the slots of the rows above `tolerance`, then the others. Returns how many are above."""
    cdef Py_ssize_t slot, front = 0, back = job.n_slots - job.width - 1
    cdef bint is_kept
    for slot in range(job.width, job.n_slots):
        is_kept = job.sizes[slot] > tolerance
        job.slots[front] = job.slots[back] = slot
        front += is_kept
        back -= 1 - is_kept
    return front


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


cdef double size_of_rank(Job* job, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """The size that at most `rank` of the first `count` listed rows exceed."""
    cdef Py_ssize_t k
    cdef double* sizes = job.sizes + job.n_slots
    for k in range(count):
        sizes[k] = job.sizes[job.slots[k]]
    qsort(sizes, count, sizeof(double), compare_sizes)
    return sizes[rank]


cdef void compensate(Job* job, const int32_t* dropped, Py_ssize_t count) noexcept nogil:
    """Move a share of the dropped rows to the diagonal, so as to keep A times `kept_vector`."""
    cdef Py_ssize_t parts = job.parts, width = job.width, i, row, k, part
    cdef const double* kept = job.kept_vector + job.first
    cdef const double* lower
    cdef const double* upper
    cdef double sums[MAX_SPAN]
    cdef double total, own
    for part in range(1 if job.conjugates else parts):
        for k in range(width):
            sums[k] = 0
        for i in range(count):
            row, lower = job.row_in[dropped[i]], job.workspace + dropped[i] * job.pitch + part
            upper, own, total = lower + (job.n_sides - 1) * job.stride, job.kept_vector[row], 0
            for k in range(width):
                total += lower[k * parts] * kept[k]
                sums[k] += upper[k * parts] * own
            total *= job.modified / own
            if fabs(total) < MAX_COMPENSATION:
                add_fetch(&job.compensation[row * parts + part], <int64_t>(total * FIXED_POINT))
        for k in range(width):
            total = job.compensation[(job.first + k) * parts + part] / FIXED_POINT
            total += job.modified * sums[k] / kept[k]
            job.workspace[k * (job.pitch + parts) + part] += total
