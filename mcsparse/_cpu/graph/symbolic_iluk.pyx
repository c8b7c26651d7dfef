"""Symbolic elimination that keeps fill up to a level (Saad 2003, section 10.3.3)."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll" (unsigned long long word)

cdef enum:
    ABSENT = 2147483647  # above every level
    END = -1
    MAX_TIERS = 6  # 64 ** 6 exceeds any int32


@cython.final
cdef class Row:
    """The columns of one row with their levels, as a priority queue.

    A bit marks each column, and each tier of words has a tier above it that marks its non-zero
    words. Unlike the usual sorted list, that stays linear on a dense row.
    """

    cdef int32_t[::1] level
    cdef uint64_t[::1] words
    cdef Py_ssize_t[MAX_TIERS] tier_start
    cdef int tiers
    cdef Py_ssize_t least  # no column in the queue is lower

    def __init__(self, Py_ssize_t n):
        cdef Py_ssize_t total = 0
        self.level = np.full(n, ABSENT, np.int32)
        while self.tiers == 0 or n > 1:
            n = max((n + 63) // 64, 1)
            self.tier_start[self.tiers] = total
            self.tiers += 1
            total += n
        self.words = np.zeros(total, np.uint64)

    cdef inline bint is_empty(self) noexcept nogil:
        return self.words[self.tier_start[self.tiers - 1]] == 0

    cdef inline void add(self, Py_ssize_t column, int32_t level) noexcept nogil:
        cdef int32_t known = self.level[column]
        cdef uint64_t* word
        cdef int tier
        self.level[column], self.least = min(known, level), min(self.least, column)
        if known == ABSENT:
            for tier in range(self.tiers):
                word = &self.words[self.tier_start[tier] + (column >> 6)]
                word[0] |= <uint64_t>1 << (column & 63)
                if word[0] & (word[0] - 1):  # the tiers above know of this word already
                    break
                column >>= 6

    cdef inline int32_t pop_first(self, int32_t* level) noexcept nogil:
        cdef Py_ssize_t column = self.least >> 6, bit, word
        cdef int tier, top = 0
        while not self.words[self.tier_start[top] + column]:
            top, column = top + 1, column >> 6
        for tier in range(top, -1, -1):
            column = 64 * column + lowest_bit(self.words[self.tier_start[tier] + column])
        self.least = bit = column
        for tier in range(self.tiers):
            bit >>= 6
            word = self.tier_start[tier] + bit
            self.words[word] &= self.words[word] - 1
            if self.words[word]:
                break
        level[0] = self.level[column]
        self.level[column] = ABSENT
        return column


@cython.final
cdef class Elimination:
    """Builds the filled pattern row by row, in storage that the caller grows.

    `sources` keeps, as one linked list per pivot, the entries of U whose level is low enough to
    cause fill. For a Hermitian pattern those are the entries of L, mirrored.
    """

    cdef const int32_t[::1] indptr, indices
    cdef int32_t[::1] filled_indptr, first_source
    cdef Row current
    cdef int32_t max_level
    cdef readonly int32_t n_sources
    cdef bint hermitian
    cdef readonly Py_ssize_t rows_done

    def __init__(self, indptr, indices, filled_indptr, int32_t max_level, bint hermitian):
        self.indptr, self.indices, self.filled_indptr = indptr, indices, filled_indptr
        self.max_level, self.hermitian = max_level, hermitian
        self.first_source = np.full(len(indptr) - 1, END, np.int32)
        self.current = Row(len(indptr) - 1)

    def advance(self, int32_t[::1] filled, int32_t[:, ::1] sources):
        """Go on until all rows are done (True) or `filled` is full (False)."""
        cdef bint fits = True
        with nogil:
            while fits and self.rows_done < self.first_source.shape[0]:
                fits = self.finish_row(filled, sources)
        return fits

    cdef inline bint finish_row(self, int32_t[::1] filled, int32_t[:, ::1] sources) noexcept nogil:
        cdef Py_ssize_t row = self.rows_done, entry
        cdef int32_t column, level, end = self.filled_indptr[row + 1]
        if self.current.is_empty():  # otherwise the last call ran out of room in this row
            end = self.filled_indptr[row]
            self.current.add(row, 0)
            for entry in range(self.indptr[row], self.indptr[row + 1]):
                self.current.add(self.indices[entry], 0)
        while end < filled.shape[0] and not self.current.is_empty():
            column = self.current.pop_first(&level)
            filled[end] = column
            end += 1
            if level >= self.max_level or column == row:
                continue
            if column > row:
                self.add_source(sources, row, column, level)
            else:
                self.eliminate(sources, column, level)
                if self.hermitian:
                    self.add_source(sources, column, row, level)
        self.filled_indptr[row + 1] = end
        self.rows_done += self.current.is_empty()
        return self.current.is_empty()

    cdef inline void eliminate(
        self, int32_t[:, ::1] sources, int32_t pivot, int64_t level
    ) noexcept nogil:
        cdef int32_t source = self.first_source[pivot]
        while source != END:
            if level + sources[source, 1] < self.max_level:
                self.current.add(sources[source, 0], level + sources[source, 1] + 1)
            source = sources[source, 2]

    cdef inline void add_source(
        self, int32_t[:, ::1] sources, int32_t pivot, int32_t column, int32_t level
    ) noexcept nogil:
        sources[self.n_sources, 0] = column
        sources[self.n_sources, 1] = level
        sources[self.n_sources, 2] = self.first_source[pivot]
        self.first_source[pivot] = self.n_sources
        self.n_sources += 1


def largest_clique(const int32_t[::1] indptr, const int32_t[::1] indices, bint hermitian):
    """The most entries that one pivot alone creates at level 1: a lower bound on the total."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, row, entry
    cdef int32_t[::1] below = np.zeros(n, np.int32)
    cdef int64_t right, largest = 0
    with nogil:
        for row in range(n - 1, -1, -1):
            right = 0
            for entry in range(indptr[row], indptr[row + 1]):
                below[indices[entry]] += indices[entry] < row
                right += indices[entry] > row
            if hermitian:
                right = below[row] // 2
            largest = max(largest, below[row] * right)
    return largest


def upper_lengths(
    const int32_t[::1] indptr, const int32_t[::1] indices, const int64_t[::1] rows,
    int32_t max_level, int32_t cap,
):
    """The entries right of the diagonal in some filled rows, each counted as far as `cap`.

    They end the paths of up to `max_level` + 1 edges through lower rows (Hysom and Pothen 2002).
    """
    cdef int32_t[::1] queue = np.empty(indptr.shape[0], np.int32)
    cdef int32_t[::1] seen_by = np.full(indptr.shape[0], -1, np.int32)
    cdef int32_t[::1] lengths = np.zeros(rows.shape[0], np.int32)
    cdef int32_t k, row, head, tail, level, level_end, entry, column
    with nogil:
        for k in range(rows.shape[0]):
            row = queue[0] = rows[k]
            seen_by[row], head, tail, level, level_end = k, 0, 1, 0, 1
            while head < tail and level <= max_level and lengths[k] < cap:
                for entry in range(indptr[queue[head]], indptr[queue[head] + 1]):
                    column = indices[entry]
                    if seen_by[column] != k:
                        seen_by[column], queue[tail] = k, column
                        tail += column < row
                        lengths[k] += column > row
                head += 1
                if head == level_end:
                    level, level_end = level + 1, tail
    return np.minimum(lengths, cap)
