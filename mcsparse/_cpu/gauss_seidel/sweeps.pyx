"""Eisenstat's two sweeps, which together stand for a preconditioned product with A."""

from mcsparse._cpu.gauss_seidel.packing cimport Packed, Split, lower_slot, upper_slot
from mcsparse._cpu.parallel.team cimport Block, Kernel, Team, add_sum, number
from mcsparse._cpu.scalars cimport abs2, complex128, conjugate
from mcsparse._cpu.vectors.row_products cimport dot_in_groups
from mcsparse._cpu.vectors.rows cimport Rows


cdef struct Sweep:
    Split split
    Py_ssize_t first_segment
    void* x
    void* w
    void* u


cdef inline number subtract_row(int group, number value, const Rows* T, Py_ssize_t slot,
                                const number* x) noexcept nogil:
    cdef Py_ssize_t entry = T.indptr[slot], stop = T.indptr[slot + 1]
    if entry == stop:
        return value
    return value - dot_in_groups(group, <number*>T.data, T.indices, entry, stop, x)


cdef int run_phase(Team team, const Kernel* kernels, t, Sweep* job, bint separators) except -1:
    """Sweep all the slabs at once, or all the separators."""
    cdef Py_ssize_t stop = job.split.n_segments if separators else job.split.n_slabs
    job.first_segment = job.split.n_slabs if separators else 0
    return team.run_parts(kernels, team.address(t), job, &job.split.bounds[job.first_segment],
                          stop - job.first_segment)


def sweep_back(Team team, Packed A, x, t):
    """t = (I + U)^-1 x"""
    cdef Kernel[2] kernels = [<Kernel>back_block[double], <Kernel>back_block[complex128]]
    cdef Sweep job = Sweep(A.split, 0, team.address(x), NULL, NULL)
    run_phase(team, kernels, t, &job, True)
    run_phase(team, kernels, t, &job, False)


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
    run_phase(team, kernels, t, &job, False)
    wt, tt = team.total(0), team.totals[2]
    run_phase(team, kernels, t, &job, True)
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
        tt += abs2(value)
    add_sum(block, 0, wt)
    block.sums[2] = tt
