"""Fused updates and inner products of dense vectors."""

from libc.stdint cimport int32_t

from mcsparse._cpu.vectors.rows cimport MAX_WIDTH, start_of
from mcsparse._cpu.parallel.team cimport Block, Kernel, Team, add_sum, number
from mcsparse._cpu.scalars cimport complex128, conjugate

import numpy as np

cdef enum:
    LANES = 16  # independent sums, which the compiler may put in vector registers
    STRIP = 512  # rows that stay in the first-level cache between two loops


cdef struct Update:
    complex128 alpha, beta
    void* x
    void* y
    void* z


cdef struct Columns:
    Py_ssize_t width
    void* other
    void* a
    void* b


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


cdef inline number narrow(complex128 value, const number* _kind) noexcept nogil:
    if number is double:
        return value.real
    else:
        return value


def dot(Team team, x, y):
    """<x, y>"""
    cdef Kernel[2] kernels = [<Kernel>dot_block[double], <Kernel>dot_block[complex128]]
    team.run(kernels, team.address(x), team.address(y))
    return team.total(0)


cdef void dot_block(const number* x, const number* y, Block* block) noexcept nogil:
    add_sum(block, 0, inner(x + block.start, y + block.start, block.stop - block.start))


def update_x_r(Team team, complex128 alpha, y, z, x, r):
    """x += alpha y; r -= alpha z; return <r, r>."""
    cdef Update job = Update(alpha, 0, team.address(x), team.address(y), team.address(z))
    cdef Kernel[2] kernels = [<Kernel>step_block[double], <Kernel>step_block[complex128]]
    team.run(kernels, team.address(r), &job)
    return team.totals[0]


cdef void step_block(number* r, const Update* job, Block* block) noexcept nogil:
    cdef number alpha = narrow(job.alpha, r)
    cdef Py_ssize_t start = block.start, count, width = sizeof(number) // sizeof(double)
    while start < block.stop:
        count = min(<Py_ssize_t>STRIP, block.stop - start)
        add_multiple(<number*>job.x + start, alpha, <number*>job.y + start, count)
        add_multiple(r + start, -alpha, <number*>job.z + start, count)
        block.sums[0] += real_inner(<double*>&r[start], <double*>&r[start], width * count)
        start += count


def xpby(Team team, x, complex128 alpha, p, complex128 beta=0, y=None):
    """p = x + alpha p - beta y"""
    cdef Update job = Update(alpha, beta, team.address(x), NULL, NULL)
    if y is not None:
        job.y = team.address(y)
    cdef Kernel[2] kernels = [<Kernel>xpby_block[double], <Kernel>xpby_block[complex128]]
    team.run(kernels, team.address(p), &job)


cdef void xpby_block(number* p, const Update* job, Block* block) noexcept nogil:
    cdef number alpha = narrow(job.alpha, p), beta = narrow(job.beta, p)
    cdef const number* x = <number*>job.x
    cdef const number* y = <number*>job.y
    cdef Py_ssize_t i
    if y == NULL:
        for i in range(block.start, block.stop):
            p[i] = x[i] + alpha * p[i]
    else:
        for i in range(block.start, block.stop):
            p[i] = x[i] + alpha * p[i] - beta * y[i]


def gather(Team team, x, scale, const int32_t[::1] rows, out):
    """out = scale * x[rows]"""
    cdef Update job = Update(0, 0, team.address(x), team.address(scale), <void*>&rows[0])
    cdef Kernel[2] kernels = [<Kernel>gather_block[double], <Kernel>gather_block[complex128]]
    team.run(kernels, team.address(out), &job)


cdef void gather_block(number* out, const Update* job, Block* block) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(block.start, block.stop):
        out[i] = (<number*>job.y)[i] * (<number*>job.x)[(<int32_t*>job.z)[i]]


def project(Team team, basis, w, coefficients, products):
    """w -= coefficients @ basis; then add each block's share of <basis[k], w> to `products`.

    Either half is left out where its array is None. `basis` may end with w, if `coefficients`
    stops short of it.
    """
    cdef Projection job = Projection(team.address(basis, len(basis)), team.n, 0, NULL, 0, NULL)
    if coefficients is not None:
        job.n_coefficients, job.coefficients = len(coefficients), start_of(coefficients)
    if products is not None:
        job.n_products, job.products = len(basis), start_of(products)
    cdef Kernel[2] kernels = [<Kernel>project_block[double], <Kernel>project_block[complex128]]
    team.run(kernels, team.address(w), &job)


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


def column_dots(Team team, X, Y):
    """The inner product of each column of X with that of Y."""
    partial = np.zeros((team.n_blocks, X.shape[1]), X.dtype)
    cdef Columns job = Columns(X.shape[1], team.address(Y, X.shape[1]), start_of(partial), NULL)
    cdef Kernel[2] kernels = [<Kernel>dots_block[double], <Kernel>dots_block[complex128]]
    team.run(kernels, team.address(X, job.width), &job)
    return partial.sum(axis=0)


cdef void dots_block(const number* X, const Columns* job, Block* block) noexcept nogil:
    cdef const number* Y = <number*>job.other
    cdef number sums[MAX_WIDTH]
    cdef Py_ssize_t row, k, width = job.width
    for k in range(width):
        sums[k] = 0
    for row in range(block.start, block.stop):
        for k in range(width):
            sums[k] = sums[k] + conjugate(X[row * width + k]) * Y[row * width + k]
    for k in range(width):
        (<number*>job.a)[block.index * width + k] = sums[k]


def column_axpby(Team team, a, X, b, Y):
    """Y = a X + b Y, with an entry of `a` and of `b` for each column."""
    cdef Columns job = Columns(len(a), team.address(X, len(a)), start_of(a), start_of(b))
    cdef Kernel[2] kernels = [<Kernel>axpby_block[double], <Kernel>axpby_block[complex128]]
    team.run(kernels, team.address(Y, job.width), &job)


cdef void axpby_block(number* Y, const Columns* job, Block* block) noexcept nogil:
    cdef const number* X = <number*>job.other
    cdef const number* a = <number*>job.a
    cdef const number* b = <number*>job.b
    cdef Py_ssize_t row, k, width = job.width
    for row in range(block.start, block.stop):
        for k in range(width):
            Y[row * width + k] = a[k] * X[row * width + k] + b[k] * Y[row * width + k]
