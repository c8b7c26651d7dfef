"""Fused updates and inner products of dense vectors."""

from mcsparse._cpu.krylov.team cimport Block, Kernel, Team, add_sum, address, number, total

cdef enum:
    LANES = 16  # independent sums, which the compiler may put in vector registers
    STRIP = 512  # rows that stay in the first-level cache between two loops


cdef struct Update:
    # The operands of a formula, in the order in which it names them.
    void* factors[2]
    void* vectors[3]


cdef struct Projection:
    void* basis
    Py_ssize_t n, n_coefficients
    void* coefficients
    Py_ssize_t n_products
    void* products


cdef inline double real_inner(const double* x, const double* y, Py_ssize_t count) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t i, lane, whole = count - count % LANES
    cdef double result = 0
    for lane in range(LANES):
        lanes[lane] = 0
    for i in range(whole // LANES):
        for lane in range(LANES):
            lanes[lane] += x[LANES * i + lane] * y[LANES * i + lane]
    for lane in range(LANES // 4):
        result += (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12])
    for i in range(whole, count):
        result += x[i] * y[i]
    return result


cdef inline number inner(const number* x, const number* y, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef number result = 0
    if number is double:
        return real_inner(x, y, count)
    else:
        result.real = real_inner(<const double*>x, <const double*>y, 2 * count)
        for i in range(count):
            result.imag += x[i].real * y[i].imag - x[i].imag * y[i].real
        return result


cdef inline void add_multiple(number* y, number a, const number* x,
                              Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        y[i] = y[i] + a * x[i]


def dot(Team team, const number[::1] x, const number[::1] y):
    """<x, y>"""
    team.run(<Kernel>dot_block[number], address(x), address(y))
    return total(team, 0, address(x))


cdef void dot_block(const number* x, const number* y, Block* block) noexcept nogil:
    add_sum(block, 0, inner(x + block.start, y + block.start, block.stop - block.start))


def step(Team team, const number[::1] p, const number[::1] q, number[::1] x, number[::1] r, alpha):
    """x += alpha p; r -= alpha q; return <r, r>."""
    cdef number factor = alpha
    cdef Update job = Update([&factor, NULL], [address(x), address(p), address(q)])
    team.run(<Kernel>step_block[number], address(r), &job)
    return team.totals[0]


cdef void step_block(number* r, const Update* job, Block* block) noexcept nogil:
    cdef number alpha = (<number*>job.factors[0])[0]
    cdef number* x = <number*>job.vectors[0]
    cdef number* p = <number*>job.vectors[1]
    cdef number* q = <number*>job.vectors[2]
    cdef Py_ssize_t i, start = block.start, stop, width = sizeof(number) // sizeof(double)
    while start < block.stop:
        stop = min(start + STRIP, block.stop)
        for i in range(start, stop):
            x[i] = x[i] + alpha * p[i]
            r[i] = r[i] - alpha * q[i]
        block.sums[0] += real_inner(<double*>&r[start], <double*>&r[start], width * (stop - start))
        start = stop


def turn(Team team, const number[::1] z, number[::1] p, const number[::1] v, beta, gamma):
    """p = z + beta p - gamma v, where v may be None."""
    cdef number[2] factors = [beta, gamma]
    cdef Update job = Update([&factors[0], &factors[1]], [address(z), NULL, NULL])
    if v is not None:
        job.vectors[1] = address(v)
    team.run(<Kernel>turn_block[number], address(p), &job)


cdef void turn_block(number* p, const Update* job, Block* block) noexcept nogil:
    cdef number beta = (<number*>job.factors[0])[0], gamma = (<number*>job.factors[1])[0]
    cdef number* z = <number*>job.vectors[0]
    cdef number* v = <number*>job.vectors[1]
    cdef Py_ssize_t i
    if v == NULL:
        for i in range(block.start, block.stop):
            p[i] = z[i] + beta * p[i]
    else:
        for i in range(block.start, block.stop):
            p[i] = z[i] + beta * p[i] - gamma * v[i]


def project(Team team, const number[:, ::1] basis, number[::1] w, const number[::1] coefficients,
            number[:, ::1] products):
    """w -= coefficients @ basis; then each block's share of <basis[k], w> goes to `products`.

    Either half is left out where its array is None. `basis` may end with w, if `coefficients`
    stops short of it.
    """
    cdef Projection job = Projection(<void*>&basis[0, 0], basis.shape[1], 0, NULL, 0, NULL)
    if coefficients is not None:
        job.n_coefficients, job.coefficients = coefficients.shape[0], address(coefficients)
    if products is not None:
        products[:, :] = 0
        job.n_products, job.products = products.shape[1], &products[0, 0]
    team.run(<Kernel>project_block[number], address(w), &job)


cdef void project_block(number* w, const Projection* job, Block* block) noexcept nogil:
    cdef number* basis = <number*>job.basis
    cdef number* coefficients = <number*>job.coefficients
    cdef number* products = <number*>job.products
    cdef Py_ssize_t k, start = block.start, count, first = block.index * job.n_products
    while start < block.stop:
        count = min(<Py_ssize_t>STRIP, block.stop - start)
        for k in range(job.n_coefficients):
            add_multiple(w + start, -coefficients[k], basis + k * job.n + start, count)
        for k in range(job.n_products):
            products[first + k] += inner(basis + k * job.n + start, w + start, count)
        start += count
