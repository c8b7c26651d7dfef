"""Minimum-cost bipartite matching by shortest augmenting paths (Duff and Koster 2001).

The last searches may each cover most of a large graph. If they threaten to, an auction
(Bertsekas 1988) takes over, which is near-linear there but optimal only to within a tolerance.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

import numpy as np


cdef enum:
    NONE = -1
    PASSES_OF_SEARCH = 2  # over the entries, before the auction
    PASSES_OF_BIDDING = 30  # at each tolerance, since a long chain needs searches after all
    FREE_WORK = 200000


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
    """Keeps cost >= row_dual + column_dual on all edges, with equality on the matched ones.

    After an auction, the inequality holds only to within its tolerance.
    """

    cdef const int32_t[::1] indptr, indices
    cdef const double[::1] cost
    cdef double[::1] row_dual, column_dual
    cdef int32_t[::1] row_of, column_of, reached_from, settled
    cdef Frontier frontier
    cdef int32_t free_column
    cdef double shortest, leeway
    cdef Py_ssize_t work  # entries scanned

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
        for entry in range(self.cost.shape[0]):
            column = self.indices[entry]
            self.column_dual[column] = min(self.column_dual[column], self.cost[entry])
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
        self.work += self.indptr[row + 1] - self.indptr[row]
        for entry in range(self.indptr[row], self.indptr[row + 1]):
            column = self.indices[entry]
            distance = start + max(self.slack(row, entry) + self.leeway, 0.0)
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
        if self.shortest == INFINITY:  # the columns keep their distances, which bars later searches
            for slot in range(n_settled):
                self.frontier.distance[self.settled[slot]] = -INFINITY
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

    cdef int search(self, Py_ssize_t budget, int32_t[::1] failed) except -1 nogil:
        """Augment from each free row, and mark those that fail. Say whether `budget` was enough."""
        cdef Py_ssize_t row, checked = 0
        self.work = 0
        for row in range(self.row_of.shape[0]):
            if self.column_of[row] == NONE and not failed[row]:
                if self.work > budget:
                    return False
                failed[row] = not self.augment(row)
                if self.work > checked + 50 * FREE_WORK:
                    checked = self.work
                    with gil:
                        PyErr_CheckSignals()
        return True

    cdef inline int32_t bid(self, int32_t row, double tolerance) noexcept nogil:
        """Take the row's cheapest column and raise its price. Return the row that loses it."""
        cdef Py_ssize_t entry
        cdef int32_t column = NONE, loser
        cdef double best = INFINITY, second = INFINITY, price
        self.work += self.indptr[row + 1] - self.indptr[row]
        for entry in range(self.indptr[row], self.indptr[row + 1]):
            price = self.cost[entry] - self.column_dual[self.indices[entry]]
            second = min(second, max(best, price))
            column = self.indices[entry] if price < best else column
            best = min(best, price)
        if column == NONE:
            return NONE
        self.row_dual[row] = min(second, best + 1 + 4 * tolerance) + tolerance
        self.column_dual[column] -= self.row_dual[row] - best
        loser, self.row_of[column], self.column_of[row] = self.row_of[column], row, column
        if loser != NONE:
            self.column_of[loser] = NONE
        return loser

    cdef void release(self, double tolerance) noexcept nogil:
        """Free each row whose column is not within `tolerance` of its cheapest."""
        cdef Py_ssize_t row, entry
        cdef double least
        for row in range(self.row_of.shape[0]):
            least = 0
            for entry in range(self.indptr[row], self.indptr[row + 1]):
                least = min(least, self.slack(row, entry))
            if least < -1.001 * tolerance:
                self.row_dual[row] += least
                if self.column_of[row] != NONE:
                    self.row_of[self.column_of[row]] = NONE
                    self.column_of[row] = NONE

    cdef void auction(self, double tolerance, Py_ssize_t budget) noexcept nogil:
        cdef int32_t row, k, waiting = 0, bidders
        cdef int32_t* queue = &self.settled[0]
        self.release(tolerance)
        self.work = 0
        for row in range(self.row_of.shape[0]):
            queue[waiting] = row
            waiting += self.column_of[row] == NONE
        while waiting and self.work < budget:
            bidders, waiting = waiting, 0
            for k in range(bidders):
                row = queue[waiting] = self.bid(queue[k], tolerance)
                waiting += row != NONE

    cdef void deflate(self, const double[::1] ceiling, double tolerance) noexcept nogil:
        """Undo the price rises that a full matching does not need, since they add up on paths."""
        cdef int32_t column, row, entry
        self.shortest, self.leeway = INFINITY, tolerance
        for column in range(self.row_of.shape[0]):
            row = self.row_of[column]
            for entry in range(self.indptr[row], self.indptr[row + 1]):
                if self.indices[entry] == column:
                    self.row_dual[row] += self.slack(row, entry)
            self.frontier.lower(column, ceiling[column] - self.column_dual[column])
        while self.frontier.size:
            column = self.frontier.pop_nearest()
            self.scan(self.row_of[column], self.frontier.distance[column])
        for column in range(self.row_of.shape[0]):
            self.column_dual[column] += self.frontier.distance[column]
            self.row_dual[self.row_of[column]] -= self.frontier.distance[column]


def match(indptr, indices, cost, row_dual, column_dual, row_of, bint exact):
    """Fill `row_of` (all -1) and the duals; return rows that cannot be matched.

    `row_dual` starts as zeros and `column_dual` as a bound. An infinite cost is no edge. If rows
    are left over, the rest is finished only if `exact`.
    """
    cdef Matcher matcher = Matcher(indptr, indices, cost, row_dual, column_dual, row_of)
    cdef int32_t[::1] failed = np.zeros(len(row_of), np.int32)
    cdef Py_ssize_t entries = len(cost)
    cdef Py_ssize_t budget = PY_SSIZE_T_MAX if exact else PASSES_OF_SEARCH * entries + FREE_WORK
    cdef double tolerance
    cdef bint done
    with nogil:
        matcher.match_greedily()
        done = matcher.search(budget, failed)
    left_over = np.flatnonzero(failed)
    if done or left_over.size:
        return left_over
    cdef double[::1] ceiling = column_dual.copy()
    for tolerance in (1.0, 0.2, 0.04):
        with nogil:
            matcher.auction(tolerance, PASSES_OF_BIDDING * entries)
        PyErr_CheckSignals()
    with nogil:
        matcher.search(PY_SSIZE_T_MAX, failed)
    left_over = np.flatnonzero(failed)
    if not left_over.size:
        with nogil:
            matcher.deflate(ceiling, tolerance)
    return left_over
