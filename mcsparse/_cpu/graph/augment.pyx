"""Minimum-cost bipartite matching by shortest augmenting paths (Duff and Koster 2001)."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

import numpy as np


cdef enum:
    NONE = -1


@cython.final
cdef class Frontier:
    """Columns by their distance from the start of a search, in a binary heap."""

    cdef double[::1] distance
    cdef int32_t[::1] heap, position
    cdef Py_ssize_t size

    def __init__(self, n):
        self.distance = np.full(n, np.inf)
        self.heap = np.empty(n, np.int32)
        self.position = np.empty(n, np.int32)

    cdef inline void place(self, int32_t column, Py_ssize_t slot) noexcept nogil:
        self.heap[slot] = column
        self.position[column] = slot

    cdef inline void lower(self, int32_t column, double distance) noexcept nogil:
        cdef Py_ssize_t slot = self.size
        if self.distance[column] == INFINITY:
            self.size += 1
        else:
            slot = self.position[column]
        self.distance[column] = distance
        while slot and self.distance[self.heap[(slot - 1) // 2]] > distance:
            self.place(self.heap[(slot - 1) // 2], slot)
            slot = (slot - 1) // 2
        self.place(column, slot)

    cdef inline int32_t pop_nearest(self) noexcept nogil:
        cdef int32_t nearest = self.heap[0], last = self.heap[self.size - 1]
        cdef Py_ssize_t slot = 0, child
        self.size -= 1
        while 2 * slot + 1 < self.size:
            child = 2 * slot + 1
            child += self.distance[self.heap[child + 1]] < self.distance[self.heap[child]]
            if self.distance[self.heap[child]] >= self.distance[last]:
                break
            self.place(self.heap[child], slot)
            slot = child
        self.place(last, slot)
        return nearest


@cython.final
cdef class Matcher:
    """Keeps cost >= row_dual + column_dual on all edges, with equality on the matched ones."""

    cdef const int32_t[::1] indptr, indices
    cdef const double[::1] cost
    cdef double[::1] row_dual, column_dual
    cdef int32_t[::1] row_of, column_of, reached_from, settled
    cdef Frontier frontier
    cdef int32_t free_column
    cdef double shortest

    def __init__(self, indptr, indices, cost, row_dual, column_dual, row_of):
        self.indptr, self.indices, self.cost = indptr, indices, cost
        self.row_dual, self.column_dual, self.row_of = row_dual, column_dual, row_of
        self.column_of, self.reached_from, self.settled = np.full((3, len(row_of)), NONE, np.int32)
        self.frontier = Frontier(len(row_of))

    cdef inline double slack(self, Py_ssize_t row, Py_ssize_t entry) noexcept nogil:
        return self.cost[entry] - self.column_dual[self.indices[entry]] - self.row_dual[row]

    cdef void match_greedily(self) noexcept nogil:
        cdef Py_ssize_t row, entry
        cdef int32_t column, chosen
        cdef double least
        for row in range(self.row_of.shape[0]):
            least = INFINITY
            for entry in range(self.indptr[row], self.indptr[row + 1]):
                least = min(least, self.slack(row, entry))
            if least == INFINITY:
                continue
            self.row_dual[row] = least
            chosen = NONE
            for entry in range(self.indptr[row], self.indptr[row + 1]):
                column = self.indices[entry]
                if self.row_of[column] == NONE and self.slack(row, entry) <= 0:
                    if chosen == NONE or column == row:
                        chosen = column
            if chosen != NONE:
                self.row_of[chosen], self.column_of[row] = row, chosen

    cdef inline void scan(self, int32_t row, double start) noexcept nogil:
        cdef Py_ssize_t entry
        cdef int32_t column
        cdef double distance
        for entry in range(self.indptr[row], self.indptr[row + 1]):
            column = self.indices[entry]
            distance = start + max(self.slack(row, entry), 0.0)  # rounding can make it negative
            if distance < self.shortest and distance < self.frontier.distance[column]:
                self.reached_from[column] = row
                if self.row_of[column] == NONE:
                    self.free_column, self.shortest = column, distance
                else:
                    self.frontier.lower(column, distance)

    cdef bint augment(self, int32_t root) noexcept nogil:
        cdef Py_ssize_t n_settled = 0, slot
        cdef int32_t column, row
        cdef double gain
        self.shortest = INFINITY
        self.scan(root, 0)
        while self.frontier.size and self.frontier.distance[self.frontier.heap[0]] < self.shortest:
            column = self.frontier.pop_nearest()
            self.settled[n_settled] = column
            n_settled += 1
            self.scan(self.row_of[column], self.frontier.distance[column])
        if self.shortest == INFINITY:
            return False

        self.row_dual[root] += self.shortest
        for slot in range(n_settled):
            column = self.settled[slot]
            gain = self.shortest - self.frontier.distance[column]
            self.column_dual[column] -= gain
            self.row_dual[self.row_of[column]] += gain
            self.frontier.distance[column] = INFINITY
        for slot in range(self.frontier.size):
            self.frontier.distance[self.frontier.heap[slot]] = INFINITY
        self.frontier.size = 0

        column = self.free_column
        while column != NONE:
            row = self.reached_from[column]
            self.row_of[column] = row
            self.column_of[row], column = column, self.column_of[row]
        return True


def match(indptr, indices, cost, row_dual, column_dual, row_of):
    """Fill `row_of` (all -1) and the duals; return a row that cannot be matched, or None.

    `row_dual` starts as zeros and `column_dual` finite. An infinite cost is no edge.
    """
    cdef Matcher matcher = Matcher(indptr, indices, cost, row_dual, column_dual, row_of)
    cdef int32_t row
    cdef bint matched
    with nogil:
        matcher.match_greedily()
    for row in range(len(row_of)):
        if matcher.column_of[row] == NONE:
            with nogil:
                matched = matcher.augment(row)
            if not matched:
                return row
            PyErr_CheckSignals()
    return None
