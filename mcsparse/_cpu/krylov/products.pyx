"""Sparse products: A x, and Eisenstat's two sweeps that stand for it in a split system."""

from libc.stdint cimport int32_t

from mcsparse._cpu.krylov.packing cimport HALVES, Packed, Split, lower_slot, upper_slot
from mcsparse._cpu.krylov.rows cimport Rows, as_rows
from mcsparse._cpu.parallel.team cimport Block, Kernel, Team, add_sum, number, squared
from mcsparse._cpu.scalars cimport complex128, conjugate
from mcsparse._cpu.sparse.arithmetic cimport Pair, load_pair

# The sweeps get their group size as a constant only if inlining is certain.
cdef extern from *:
    """
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));
    #define make_quad(a, b, c, d) ((quad){a, b, c, d})
    #define sum_quad(q) (((q)[0] + (q)[2]) + ((q)[1] + (q)[3]))
    """
    ctypedef double quad  # four of them, which compilers do not pair up on their own
    quad make_quad(double a, double b, double c, double d) nogil
    double sum_quad(quad q) nogil


cdef struct Product:
    Rows A
    void* x
    void* w


cdef struct Sweep:
    Split split
    Py_ssize_t first_segment
    void* x
    void* w
    void* u


cdef inline number dot_in_groups(int group, const number* data, const int32_t* columns,
                                 Py_ssize_t entry, Py_ssize_t stop,
                                 const number* x) noexcept nogil:
    """The product of entries with x. Their count is a positive multiple of the constant `group`."""
    cdef quad sums
    cdef number result
    cdef int lane
    if number is double:
        if group == 4:
            sums = (<quad*>&data[entry])[0] * gather_quad(x, &columns[entry])
            while entry + 4 < stop:
                entry += 4
                sums += (<quad*>&data[entry])[0] * gather_quad(x, &columns[entry])
            return sum_quad(sums)
    result = data[entry] * x[columns[entry]]
    while True:
        for lane in range(1, group):
            result = result + data[entry + lane] * x[columns[entry + lane]]
        entry += group
        if entry >= stop:
            return result
        result = result + data[entry] * x[columns[entry]]


cdef inline quad gather_quad(const double* x, const int32_t* columns) noexcept nogil:
    cdef Pair low = load_pair(columns), high = load_pair(columns + 2)
    return make_quad(x[low.first], x[low.second], x[high.first], x[high.second])


cdef inline number subtract_row(int group, number value, const Rows* T, Py_ssize_t slot,
                                const number* x) noexcept nogil:
    cdef Py_ssize_t entry = T.indptr[slot], stop = T.indptr[slot + 1]
    if entry == stop:
        return value
    return value - dot_in_groups(group, <number*>T.data, T.indices, entry, stop, x)


def multiply(Team team, A, x, y, w):
    """y = A x; return <w, y> and <y, y>."""
    cdef Product job = Product(as_rows(A), team.address(x), team.address(w))
    cdef Kernel[2] kernels = [<Kernel>multiply_block[double], <Kernel>multiply_block[complex128]]
    team.run(kernels, team.address(y), &job)
    return team.total(0), team.totals[2]


cdef void multiply_block(number* y, const Product* job, Block* block) noexcept nogil:
    cdef Rows A = job.A
    cdef const number* x = <number*>job.x
    cdef const number* w = <number*>job.w
    cdef const number* data = <number*>A.data
    cdef number value, wy = 0
    cdef double yy = 0
    cdef Py_ssize_t row, entry, first, stop, rest
    for row in range(block.start, block.stop):
        first, stop, value = A.indptr[row], A.indptr[row + 1], 0
        rest = stop - ((stop - first) & 3)
        if first < rest:
            value = dot_in_groups(4, data, A.indices, first, rest, x)
        for entry in range(rest, stop):
            value = value + data[entry] * x[A.indices[entry]]
        y[row] = value
        wy = wy + conjugate(w[row]) * value
        yy += squared(value)
    add_sum(block, 0, wy)
    block.sums[2] = yy


def sweep_back(Team team, Packed A, x, t):
    """t = (I + U)^-1 x"""
    cdef Kernel[2] kernels = [<Kernel>back_block[double], <Kernel>back_block[complex128]]
    cdef Sweep job = Sweep(A.split, HALVES, team.address(x), NULL, NULL)
    team.run_parts(kernels, team.address(t), &job, &job.split.bounds[HALVES], 1)
    job.first_segment = 0
    team.run_parts(kernels, team.address(t), &job, job.split.bounds, HALVES)


cdef void back_block(number* t, const Sweep* job, Block* block) noexcept nogil:
    if job.split.group == 1:
        back_rows(1, t, job, block)
    else:
        back_rows(4, t, job, block)


cdef inline void back_rows(int group, number* t, const Sweep* job, Block* block) noexcept nogil:
    cdef Rows U = job.split.rows
    cdef const number* above = <number*>job.split.above
    cdef const number* x = <number*>job.x
    cdef number previous = 0
    cdef Py_ssize_t row
    U.indptr += upper_slot(job.split.bounds, job.first_segment + block.index, 0)
    for row in range(block.stop - 1, block.start - 1, -1):
        t[row] = previous = subtract_row(group, x[row], &U, -row, t) - above[row] * previous


def sweep_forward(Team team, Packed A, x, t, w, u):
    """u = (I + L)^-1 (x + excess t); t += u; return <w, t> and <t, t>."""
    cdef Kernel[2] kernels = [<Kernel>forward_block[double], <Kernel>forward_block[complex128]]
    cdef Sweep job = Sweep(A.split, 0, team.address(x), team.address(w), team.address(u))
    team.run_parts(kernels, team.address(t), &job, job.split.bounds, HALVES)
    wt, tt = team.total(0), team.totals[2]
    job.first_segment = HALVES
    team.run_parts(kernels, team.address(t), &job, &job.split.bounds[HALVES], 1)
    return wt + team.total(0), tt + team.totals[2]


cdef void forward_block(number* t, const Sweep* job, Block* block) noexcept nogil:
    if job.split.group == 1:
        forward_rows(1, t, job, block)
    else:
        forward_rows(4, t, job, block)


cdef inline void forward_rows(int group, number* t, const Sweep* job, Block* block) noexcept nogil:
    cdef Rows L = job.split.rows
    cdef const number* below = <number*>job.split.below
    cdef const number* excess = <number*>job.split.excess
    cdef const number* x = <number*>job.x
    cdef const number* w = <number*>job.w
    cdef number* u = <number*>job.u
    cdef number own, weight, value, previous = 0, wt = 0
    cdef double tt = 0
    cdef Py_ssize_t row
    L.indptr += lower_slot(job.split.bounds, job.first_segment + block.index, 0)
    for row in range(block.start, block.stop):
        own, weight = t[row], w[row]  # before the stores, which the loads would wait for
        value = subtract_row(group, x[row] + excess[row] * own, &L, row, u)
        u[row] = previous = value - below[row] * previous
        t[row] = value = own + previous
        wt = wt + conjugate(weight) * value
        tt += squared(value)
    add_sum(block, 0, wt)
    block.sums[2] = tt
