"""Order, scale and pack a matrix for Eisenstat's sweeps."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t

from mcsparse._cpu.krylov.rows cimport as_rows, find_entry, index_address
from mcsparse._cpu.krylov.team cimport Block, Kernel, Team, address, number, scaled, squared
from mcsparse._cpu.scalars cimport conjugate, real_part

import numpy as np


cdef struct Job:
    Rows A
    int32_t* order
    int32_t* rank
    Split split
    Py_ssize_t first_segment
    Py_ssize_t room[SEGMENTS + 1]
    void* left
    double* right
    double relaxation
    bint hermitian


cdef class Packed:
    """L and U of ``(left * A * right)[order][:, order]``, where `rank` is the inverse order."""

    def __init__(self, Team team, indptr, indices, data, order, left, right):
        rows, rank = order.rows, order.rank
        self.split.bounds = order.bounds
        n, size = len(rows), len(data)
        self.arrays = (
            np.empty(2 * n + SEGMENTS + 1, np.int32),
            np.empty(size, np.int32),
            np.empty(size, data.dtype),
            np.empty((3, n), data.dtype),
        )
        pack(self, team, indptr, indices, data, rows, rank, left, right, *self.arrays)

    def slots(self):
        """For each row, which rows of the packed arrays hold its parts of L and of U."""
        cdef Py_ssize_t* bounds = self.split.bounds
        lower, upper = [], []
        for segment in range(SEGMENTS):
            rows = np.arange(bounds[segment], bounds[segment + 1])
            lower.append(lower_slot(bounds, segment, 0) + rows)
            upper.append(upper_slot(bounds, segment, 0) - rows)
        return np.concatenate(lower), np.concatenate(upper)


def pack(Packed packed, Team team, const int32_t[::1] indptr, const int32_t[::1] indices,
         const number[::1] data, const int32_t[::1] order, const int32_t[::1] rank,
         const number[::1] left, const double[::1] right, int32_t[::1] slots,
         int32_t[::1] columns, number[::1] values, number[:, ::1] bands):
    cdef Job job
    cdef Py_ssize_t segment, position, count = 0
    packed.split.rows = as_rows(slots, columns, values)
    packed.split.below, packed.split.above = &bands[0, 0], &bands[1, 0]
    packed.split.excess = &bands[2, 0]
    job.A, job.split = as_rows(indptr, indices, data), packed.split
    job.order, job.rank = index_address(order), index_address(rank)
    job.left, job.right = address(left), address(right)
    for segment in range(SEGMENTS):
        job.room[segment] = count
        for position in range(job.split.bounds[segment], job.split.bounds[segment + 1]):
            count += indptr[order[position] + 1] - indptr[order[position]]
    job.room[SEGMENTS] = slots[slots.shape[0] - 1] = count
    team.run_parts(<Kernel>pack_block[number], address(values), &job, job.split.bounds, SEGMENTS)


cdef void pack_block(number* values, const Job* job, Block* block) noexcept nogil:
    cdef Rows A = job.A, out = job.split.rows
    cdef const number* data = <number*>A.data
    cdef int32_t* lower = out.indptr + lower_slot(job.split.bounds, block.index, 0)
    cdef int32_t* upper = out.indptr + upper_slot(job.split.bounds, block.index, 0)
    cdef Py_ssize_t front = job.room[block.index], back = job.room[block.index + 1]
    cdef Py_ssize_t position, row, entry, _turn, column, before, after, step
    cdef number left, value, below, above, centre
    step = -1 if block.index == 1 else 1  # the nearest entries, which a sweep waits for, go last
    for position in range(block.start, block.stop):
        row = job.order[position]
        left = (<number*>job.left)[row]
        below = above = centre = 0
        before, after = max(position - 1, block.start), min(position + 1, block.stop - 1)
        lower[position] = front
        entry = A.indptr[row] if step > 0 else A.indptr[row + 1] - 1
        for _turn in range(A.indptr[row + 1] - A.indptr[row]):
            value = scaled(job.right[A.indices[entry]], left * data[entry])
            column = job.rank[A.indices[entry]]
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
        upper[-position] = back
        (<number*>job.split.below)[position] = below
        (<number*>job.split.above)[position] = above
        (<number*>job.split.excess)[position] = centre - 2
    lower[block.stop] = front


def twist(const int32_t[::1] indptr, const int32_t[::1] indices, int32_t middle):
    """Rows up to `middle`, then the others backward, except that those joined to the first half
    come last. Returns that order, its inverse, and the number of rows that come last.
    """
    cdef Py_ssize_t n = indptr.shape[0] - 1, row, entry, position = middle, last = n
    order_array, rank_array = np.arange(n, dtype=np.int32), np.arange(n, dtype=np.int32)
    cdef int32_t[::1] order = order_array, rank = rank_array
    with nogil:
        for row in range(middle):
            entry = indptr[row + 1] - 1
            while entry >= indptr[row] and indices[entry] >= middle:
                rank[indices[entry]] = -1
                entry -= 1
        for row in range(middle, n):
            if rank[row] < 0 or (indptr[row] < indptr[row + 1] and indices[indptr[row]] < middle):
                rank[row] = -1
                last -= 1
        n, position = last, last
        for row in range(middle, rank.shape[0]):
            if rank[row] < 0:
                rank[row] = last
                last += 1
            else:
                position -= 1
                rank[row] = position
            order[rank[row]] = row
    return order_array, rank_array, rank.shape[0] - n


def relax_pivots(Team team, const int32_t[::1] indptr, const int32_t[::1] indices,
                 const number[::1] data, order, double relaxation, bint hermitian,
                 number[::1] pivots):
    """Turn the diagonal into the pivots of an elimination that changes nothing else.

    The share `relaxation` of the fill is taken from the diagonal, as in modified ILU.
    """
    cdef number[::1] shares = np.empty(2 * pivots.shape[0], pivots.base.dtype)
    cdef Job job
    job.A, job.left = as_rows(indptr, indices, data), address(shares)
    job.order, job.rank = index_address(order.rows), index_address(order.rank)
    job.relaxation, job.hermitian = relaxation, hermitian
    job.split.bounds = order.bounds
    team.run_parts(<Kernel>pivot_block[number], address(pivots), &job, job.split.bounds, HALVES)
    team.run_parts(<Kernel>pivot_block[number], address(pivots), &job, &job.split.bounds[HALVES], 1)


cdef void pivot_block(number* pivots, const Job* job, Block* block) noexcept nogil:
    cdef const Rows* A = &job.A
    cdef const number* data = <number*>A.data
    cdef number* shares = <number*>job.left  # per row: (1 - w) / pivot, then w sum(U) / pivot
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
        if not real_part(pivot * conjugate(pivots[row])) > 1e-10 * squared(pivots[row]):
            pivot = pivots[row]  # only a singular or not quite dominant matrix gets here
        pivots[row] = pivot
        inverse = 1 / pivot
        shares[2 * row] = scaled(1 - job.relaxation, inverse)
        shares[2 * row + 1] = scaled(job.relaxation, later * inverse)
