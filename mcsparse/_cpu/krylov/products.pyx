"""Sparse products: A x, and Eisenstat's two sweeps that stand for it in a split system."""

from libc.stdint cimport int32_t

from mcsparse._cpu.krylov.packing cimport HALVES, Packed, Split, lower_slot, upper_slot
from mcsparse._cpu.krylov.rows cimport Rows, as_rows
from mcsparse._cpu.krylov.team cimport (
    Block, Kernel, Team, add_sum, address, number, squared, total
)
from mcsparse._cpu.scalars cimport conjugate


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


cdef inline number subtract_row(number value, const number* data, const int32_t* indices,
                                Py_ssize_t entry, Py_ssize_t stop, const number* x) noexcept nogil:
    cdef number second, third, fourth
    if stop - entry >= 8:
        second = third = fourth = 0
        while entry + 4 <= stop:
            value = value - data[entry] * x[indices[entry]]
            second = second + data[entry + 1] * x[indices[entry + 1]]
            third = third + data[entry + 2] * x[indices[entry + 2]]
            fourth = fourth + data[entry + 3] * x[indices[entry + 3]]
            entry += 4
        value = (value - second) - (third + fourth)
    while entry < stop:
        value = value - data[entry] * x[indices[entry]]
        entry += 1
    return value


def multiply(Team team, const int32_t[::1] indptr, const int32_t[::1] indices,
             const number[::1] data, const number[::1] x, number[::1] y, const number[::1] w):
    """y = A x; return <w, y> and <y, y>."""
    cdef Product job = Product(as_rows(indptr, indices, data), address(x), address(w))
    team.run(<Kernel>multiply_block[number], address(y), &job)
    return total(team, 0, address(y)), team.totals[2]


cdef void multiply_block(number* y, const Product* job, Block* block) noexcept nogil:
    cdef Rows A = job.A
    cdef const number* x = <number*>job.x
    cdef const number* w = <number*>job.w
    cdef number value, zero = 0, wy = 0
    cdef double yy = 0
    cdef Py_ssize_t row
    for row in range(block.start, block.stop):
        value = -subtract_row(zero, <number*>A.data, A.indices, A.indptr[row], A.indptr[row + 1], x)
        y[row] = value
        wy = wy + conjugate(w[row]) * value
        yy += squared(value)
    add_sum(block, 0, wy)
    block.sums[2] = yy


def sweep_back(Team team, Packed A, const number[::1] x, number[::1] t):
    """t = (I + U)^-1 x"""
    cdef Sweep job = Sweep(A.split, HALVES, address(x), NULL, NULL)
    team.run_parts(<Kernel>back_block[number], address(t), &job, &job.split.bounds[HALVES], 1)
    job.first_segment = 0
    team.run_parts(<Kernel>back_block[number], address(t), &job, job.split.bounds, HALVES)


cdef void back_block(number* t, const Sweep* job, Block* block) noexcept nogil:
    cdef Rows U = job.split.rows
    cdef const number* above = <number*>job.split.above
    cdef const number* x = <number*>job.x
    cdef number value, previous = 0
    cdef Py_ssize_t row
    U.indptr += upper_slot(job.split.bounds, job.first_segment + block.index, block.stop - 1)
    for row in range(block.stop - 1, block.start - 1, -1):
        value = subtract_row(x[row], <number*>U.data, U.indices, U.indptr[0], U.indptr[1], t)
        t[row] = previous = value - above[row] * previous
        U.indptr += 1


def sweep_forward(Team team, Packed A, const number[::1] x, number[::1] t, const number[::1] w,
                  number[::1] u):
    """u = (I + L)^-1 (x + excess t); t += u; return <w, t> and <t, t>."""
    cdef Sweep job = Sweep(A.split, 0, address(x), address(w), address(u))
    team.run_parts(<Kernel>forward_block[number], address(t), &job, job.split.bounds, HALVES)
    wt, tt = total(team, 0, address(t)), team.totals[2]
    job.first_segment = HALVES
    team.run_parts(<Kernel>forward_block[number], address(t), &job, &job.split.bounds[HALVES], 1)
    return wt + total(team, 0, address(t)), tt + team.totals[2]


cdef void forward_block(number* t, const Sweep* job, Block* block) noexcept nogil:
    cdef Rows L = job.split.rows
    cdef const number* below = <number*>job.split.below
    cdef const number* excess = <number*>job.split.excess
    cdef const number* x = <number*>job.x
    cdef const number* w = <number*>job.w
    cdef number* u = <number*>job.u
    cdef number value, previous = 0, wt = 0
    cdef double tt = 0
    cdef Py_ssize_t row
    L.indptr += lower_slot(job.split.bounds, job.first_segment + block.index, 0)
    for row in range(block.start, block.stop):
        value = x[row] + excess[row] * t[row]
        value = subtract_row(value, <number*>L.data, L.indices, L.indptr[row], L.indptr[row + 1], u)
        u[row] = previous = value - below[row] * previous
        t[row] = value = t[row] + previous
        wt = wt + conjugate(w[row]) * value
        tt += squared(value)
    add_sum(block, 0, wt)
    block.sums[2] = tt
