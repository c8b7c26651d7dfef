"""Orders with two halves that do not touch each other, and then the seam of rows between them.

Each is given as its rows, their inverse, and the bounds of the three segments.
"""

from libc.stdint cimport int32_t, uint8_t

from mcsparse._cpu.parallel.atomics cimport prefetch

import numpy as np

cdef enum Mark:
    SECOND = 0
    FIRST = 1
    SEAM = 2
    SIDE = 3  # the bits that hold one of the above
    QUEUED = 4

cdef enum:
    LOOK_AHEAD = 8


def twist_by_number(const int32_t[::1] indptr, const int32_t[::1] indices):
    """The first half of the rows, then the second half backward. This keeps stencils intact.

    Also counts the dead ends: rows of the second half that no later row is joined to.
    """
    cdef Py_ssize_t n = indptr.shape[0] - 1, row, entry, dead_ends = 0, seam = n, second, last
    cdef Py_ssize_t middle = np.searchsorted(indptr, np.int32(indptr[n] // 2))
    arrays = np.empty(n, np.int32), np.empty(n, np.int32)
    cdef int32_t[::1] rows = arrays[0], rank = arrays[1]
    with nogil:
        rank[:] = 0  # until it is known, 1 marks the seam
        for row in range(middle):
            rows[row] = rank[row] = row
            entry = indptr[row + 1] - 1
            while entry >= indptr[row] and indices[entry] >= middle:
                rank[indices[entry]] = 1
                entry -= 1
        for row in range(middle, n):
            if indptr[row + 1] - indptr[row] > 1 or (
                indptr[row + 1] > indptr[row] and indices[indptr[row]] != row
            ):
                rank[row] |= indices[indptr[row]] < middle
                dead_ends += indices[indptr[row]] >= row
            seam -= rank[row]
        second, last = seam, seam
        for row in range(middle, n):
            second, last = second - 1 + rank[row], last + rank[row]
            rank[row] = last - 1 if rank[row] else second
            rows[rank[row]] = row
    return (*arrays, (0, middle, seam, n)), dead_ends


def twist_by_distance(const int32_t[::1] indptr, const int32_t[::1] indices):
    """Each half by falling distance from the seam, as in reverse Cuthill-McKee."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, i, row, reached, first = 0, second = n // 2, last = n
    arrays = np.empty(n, np.int32), np.empty(n, np.int32)
    cdef int32_t[::1] rows = arrays[0], rank = arrays[1], queue = np.empty(n + 1, np.int32)
    cdef uint8_t[::1] marks = np.zeros(n, np.uint8)
    with nogil:
        # A ball of half the rows is the first half, and its frontier starts the seam.
        reached = search(indptr, indices, queue, 0, n // 2, marks)
        for i in range(reached):
            marks[queue[i]] = FIRST if i < n // 2 else SEAM | QUEUED
        for i in range(reached - n // 2):
            queue[i] = queue[n // 2 + i]
        search(indptr, indices, queue, reached - n // 2, n, marks)
        for row in range(n):
            last -= marks[row] & SIDE == SEAM
        reached = last
        for i in range(n - 1, -1, -1):
            row = queue[i]
            if marks[row] & SIDE == FIRST:
                rank[row], first = first, first + 1
            elif marks[row] & SIDE == SECOND:
                rank[row], second = second, second + 1
            else:
                rank[row], last = last, last + 1
            rows[rank[row]] = row
    return *arrays, (0, n // 2, reached, n)


cdef Py_ssize_t search(const int32_t[::1] indptr, const int32_t[::1] indices, int32_t[::1] queue,
                       Py_ssize_t reached, Py_ssize_t count, uint8_t[::1] marks) noexcept nogil:
    """Scan `count` rows breadth first, given `reached` in the queue; return its new length."""
    cdef Py_ssize_t head, row, entry, column, seed = 0
    cdef uint8_t mark, sides
    for head in range(count):
        if head == reached:
            while marks[seed] & QUEUED:
                seed += 1
            queue[reached], marks[seed] = seed, marks[seed] | QUEUED
            reached += 1
        if head + 2 * LOOK_AHEAD < reached:
            prefetch(&indptr[queue[head + 2 * LOOK_AHEAD]])
            prefetch(&indices[0] + indptr[queue[head + LOOK_AHEAD]])
        row, sides = queue[head], 0
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            mark = marks[column]
            queue[reached], marks[column] = column, mark | QUEUED
            reached += not mark & QUEUED
            sides |= mark
        if sides & FIRST and marks[row] & SIDE == SECOND:  # only in an unsymmetric pattern
            marks[row] |= SEAM
    return reached
