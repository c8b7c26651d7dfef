"""Scale and pack a matrix for Eisenstat's sweeps."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t

from mcsparse._cpu.vectors.rows cimport as_rows, find_entry, start_of
from mcsparse._cpu.parallel.team cimport Block, Kernel, Team, number
from mcsparse._cpu.scalars cimport abs2, complex128, conjugate, real_part, scaled

import numpy as np


cdef struct Job:
    Rows A
    int32_t* order
    int32_t* rank
    Split split
    Py_ssize_t room[MAX_SEGMENTS + 1]  # where each segment's entries begin
    void* pivots
    void* left
    void* shares
    double relaxation
    bint hermitian


cdef Job make_job(Team team, A, order, pivots):
    cdef Job job
    cdef Py_ssize_t segment
    job.A, job.pivots = as_rows(A), team.address(pivots)
    job.order, job.rank = <int32_t*>start_of(order.rows), <int32_t*>start_of(order.rank)
    job.split.n_slabs, job.split.n_segments = order.n_slabs, len(order.bounds) - 1
    for segment, bound in enumerate(order.bounds):
        job.split.bounds[segment] = bound
    return job


cdef class Packed:
    """The triangles of ``left[:, None] * (A * right)[order.rows][:, order.rows]``.

    The scales turn the pivots into ones. They keep a `hermitian` matrix so, and otherwise act on
    the rows alone, which makes the iteration independent of the rows' units.
    """

    def __init__(self, Team team, A, order, pivots, int group, bint hermitian):
        cdef Job job = make_job(team, A, order, pivots)
        cdef Py_ssize_t size = share_room(&job, group), n = team.n
        cdef Py_ssize_t n_segments = job.split.n_segments
        job.hermitian = hermitian
        # One allocation gets huge pages, where several would spend more on faults than on packing.
        n_bytes = (5 * n + size) * pivots.itemsize
        memory = np.empty(n_bytes + 4 * (size + 2 * n + n_segments + 1), np.uint8)
        numbers, integers = memory[:n_bytes].view(pivots.dtype), memory[n_bytes:].view(np.int32)
        self.rows = integers[size:], integers[:size], numbers[:size]
        self.bands = below, above, excess, self.left, self.right = numbers[size:].reshape(5, n)
        integers[len(integers) - 1] = size
        job.split.rows, job.split.group, job.left = as_rows(self.rows), group, start_of(self.left)
        job.split.below, job.split.above = start_of(below), start_of(above)
        job.split.excess = start_of(excess)
        self.split = job.split
        cdef Kernel[2] scale = [<Kernel>scale_block[double], <Kernel>scale_block[complex128]]
        cdef Kernel[2] pack = [<Kernel>pack_block[double], <Kernel>pack_block[complex128]]
        team.run(scale, start_of(self.right), &job)
        team.run_parts(pack, start_of(self.right), &job, job.split.bounds, n_segments)

    def slots(self):
        """For each row, which rows of the packed arrays hold its parts of L and of U."""
        cdef Py_ssize_t* bounds = self.split.bounds
        lower, upper = [], []
        for segment in range(self.split.n_segments):
            rows = np.arange(bounds[segment], bounds[segment + 1])
            lower.append(lower_slot(bounds, segment, 0) + rows)
            upper.append(upper_slot(bounds, segment, 0) - rows)
        return np.concatenate(lower), np.concatenate(upper)


cdef Py_ssize_t share_room(Job* job, int group) noexcept:
    cdef Py_ssize_t segment, position, row, size = 0
    for segment in range(job.split.n_segments):
        job.room[segment] = size
        for position in range(job.split.bounds[segment], job.split.bounds[segment + 1]):
            row = job.order[position]
            size += job.A.indptr[row + 1] - job.A.indptr[row] + 2 * (group - 1)
    job.room[job.split.n_segments] = size
    return size


cdef void scale_block(number* right, const Job* job, Block* block) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(block.start, block.stop):
        right[row] = 1 / sqrt(abs((<number*>job.pivots)[row])) if job.hermitian else 1


cdef void pack_block(const number* right, const Job* job, Block* block) noexcept nogil:
    cdef Rows A = job.A, out = job.split.rows
    cdef const number* data = <number*>A.data
    cdef number* values = <number*>out.data
    cdef const int32_t* rank = job.rank
    cdef int32_t* lower = out.indptr + lower_slot(job.split.bounds, block.index, 0)
    cdef int32_t* upper = out.indptr + upper_slot(job.split.bounds, block.index, 0)
    cdef Py_ssize_t front = job.room[block.index], back = job.room[block.index + 1]
    cdef Py_ssize_t position, row, entry, _turn, column, before, after, step, first, last
    cdef number left, value, below, above, centre
    cdef double size
    cdef int group = job.split.group
    # Odd slabs run backward. The nearest entries, which a sweep waits for, go last.
    step = -1 if block.index & 1 and block.index < job.split.n_slabs else 1
    for position in range(block.start, block.stop):
        row = job.order[position]
        size = real_part(right[row])
        left = 1 / scaled((<number*>job.pivots)[row], size)
        below = above = centre = 0
        before, after = max(position - 1, block.start), min(position + 1, block.stop - 1)
        first, last = front, back
        entry = A.indptr[row] if step > 0 else A.indptr[row + 1] - 1
        for _turn in range(A.indptr[row + 1] - A.indptr[row]):
            column = A.indices[entry]
            value, column = scaled(left * data[entry], real_part(right[column])), rank[column]
            entry += step
            if column < before:
                out.indices[front], values[front] = column, value
                front += 1
            elif column > after:
                back -= 1
                out.indices[back], values[back] = column, value
            elif column == position:
                centre = value
            elif column < position:
                below = value
            else:
                above = value
        while (front - first) & (group - 1):
            out.indices[front], values[front] = out.indices[first], 0
            front += 1
        while (last - back) & (group - 1):
            back -= 1
            out.indices[back], values[back] = out.indices[last - 1], 0
        lower[position], upper[-position], (<number*>job.left)[position] = first, back, left
        (<number*>job.split.below)[position] = below
        (<number*>job.split.above)[position] = above
        (<number*>job.split.excess)[position] = centre - 2
    lower[block.stop] = front


def relax_pivots(Team team, A, order, double relaxation, bint hermitian, pivots):
    """Turn the diagonal into the pivots of an elimination that changes nothing else.

    The share `relaxation` of the fill is taken from the diagonal, as in modified ILU.
    """
    cdef Kernel[2] kernels = [<Kernel>pivot_block[double], <Kernel>pivot_block[complex128]]
    cdef Job job = make_job(team, A, order, pivots)
    cdef Py_ssize_t n_slabs = job.split.n_slabs
    shares = np.empty(2 * team.n, pivots.dtype)
    job.shares, job.relaxation, job.hermitian = start_of(shares), relaxation, hermitian
    team.run_parts(kernels, job.pivots, &job, job.split.bounds, n_slabs)
    team.run_parts(kernels, job.pivots, &job, &job.split.bounds[n_slabs],
                   job.split.n_segments - n_slabs)


cdef void pivot_block(number* pivots, const Job* job, Block* block) noexcept nogil:
    cdef const Rows* A = &job.A
    cdef const number* data = <number*>A.data
    cdef number* shares = <number*>job.shares  # per row: (1 - w) / pivot, then w sum(U) / pivot
    cdef Py_ssize_t position, row, entry, column, found
    cdef number pivot, later, mirror, inverse
    for position in range(block.start, block.stop):
        row = job.order[position]
        pivot, later = pivots[row], 0
        for entry in range(A.indptr[row], A.indptr[row + 1]):
            column = A.indices[entry]
            if job.rank[column] > position:
                later = later + data[entry]
            elif column != row:
                mirror = conjugate(data[entry])
                if not job.hermitian:
                    found = find_entry(A, column, row)
                    mirror = data[found] if found >= 0 else 0
                pivot = pivot - data[entry] * (mirror * shares[2 * column] + shares[2 * column + 1])
        if not real_part(pivot * conjugate(pivots[row])) > 1e-10 * abs2(pivots[row]):
            pivot = pivots[row]  # only a singular or not quite dominant matrix gets here
        pivots[row] = pivot
        inverse = 1 / pivot
        shares[2 * row] = scaled(inverse, 1 - job.relaxation)
        shares[2 * row + 1] = scaled(later * inverse, job.relaxation)
