"""Orders with slabs of rows that do not touch each other, and then the separators between them.

Each pair of slabs is eliminated from both ends toward its separator (van der Vorst 1987), which
unlike block Jacobi costs few iterations. An order is given as its rows, their inverse, and the
bounds of its segments: the slabs, then one for each separator, or one for all if they touch.
"""

from libc.stdint cimport int32_t, uint8_t

from mcsparse._cpu.parallel.atomics cimport prefetch

import numpy as np

cdef enum:
    LOOK_AHEAD = 8
    # A row's label is the number of its slab, with these flags.
    SEPARATOR = 32
    QUEUED = 64
    SLAB = SEPARATOR - 1


def level_order(const int32_t[::1] indptr, const int32_t[::1] indices):
    """The rows breadth first, the number of levels, and the size of the middle one."""
    cdef Py_ssize_t n = indptr.shape[0] - 1
    rows = np.empty(n + 1, np.int32)
    cdef int32_t[::1] queue = rows
    cdef uint8_t[::1] labels = np.zeros(n, np.uint8)
    cdef Py_ssize_t depth, width
    with nogil:
        depth = search(indptr, indices, queue, 0, n, labels, &width)
    return rows[:n], depth, width


def slabs_by_number(const int32_t[::1] indptr, const int32_t[::1] indices, int n_slabs):
    """Slabs of consecutive rows, every other one backward. This keeps stencils intact.

    Also counts the dead ends: rows of a backward slab that no later row is joined to.
    """
    cdef Py_ssize_t n = indptr.shape[0] - 1, row, entry, slab, first, stop, dead_ends = 0
    shares = np.arange(n_slabs + 1) * int(indptr[n]) // n_slabs
    cdef Py_ssize_t[::1] cuts = np.searchsorted(indptr, shares.astype(np.int32))
    cdef uint8_t[::1] labels = np.empty(n, np.uint8)
    cdef int32_t[::1] sequence = np.empty(n, np.int32)
    cuts[n_slabs] = n
    with nogil:
        for slab in range(n_slabs):
            labels[cuts[slab]:cuts[slab + 1]] = slab
        for slab in range(n_slabs):
            first, stop = cuts[slab], cuts[slab + 1]
            for row in range(first, stop):
                sequence[row] = first + stop - 1 - row if slab & 1 else row
                entry = indptr[row + 1] - 1
                while entry >= indptr[row] and indices[entry] >= stop:
                    labels[indices[entry]] |= SEPARATOR
                    entry -= 1
                entry = indptr[row]
                if entry < indptr[row + 1]:
                    if indices[entry] < first:
                        labels[row] |= SEPARATOR
                    if slab & 1 and indices[entry] >= row:
                        dead_ends += indices[indptr[row + 1] - 1] > row
    return arrange(indptr, indices, sequence, labels, n_slabs), dead_ends


def slabs_by_distance(const int32_t[::1] indptr, const int32_t[::1] indices,
                      const int32_t[::1] levels, int n_slabs):
    """Slabs of `levels`, each by falling distance from its pair's separator, like RCM."""
    cdef Py_ssize_t n = indptr.shape[0] - 1, i, row, entry, slab, reached = 0, apart = n, width
    cdef uint8_t[::1] labels = np.empty(n, np.uint8)
    cdef int32_t[::1] queue = np.empty(n + 1, np.int32), sequence = np.empty(n, np.int32)
    with nogil:
        for slab in range(n_slabs):
            for i in range(n * slab // n_slabs, n * (slab + 1) // n_slabs):
                labels[levels[i]] = slab
        for row in range(n):
            slab = labels[row] & SLAB
            for entry in range(indptr[row], indptr[row + 1]):
                if labels[indices[entry]] & SLAB != slab:
                    i = row if labels[indices[entry]] & SLAB < slab else indices[entry]
                    labels[i] |= SEPARATOR | QUEUED
        for i in range(n):
            row = levels[i]
            if labels[row] & SEPARATOR and labels[row] & 1:
                queue[reached] = row
                reached += 1
            elif labels[row] & SEPARATOR:  # between two pairs
                apart -= 1
                sequence[apart] = row
        search(indptr, indices, queue, reached, apart, labels, &width)
        for i in range(apart):
            sequence[i] = queue[apart - 1 - i]
    return arrange(indptr, indices, sequence, labels, n_slabs)


cdef arrange(const int32_t[::1] indptr, const int32_t[::1] indices, const int32_t[::1] sequence,
             const uint8_t[::1] labels, int n_slabs):
    """Sort `sequence` into its segments."""
    cdef Py_ssize_t n = sequence.shape[0], i, row, entry, label, other, place = 0, run = 0
    cdef Py_ssize_t places[2 * SEPARATOR]
    cdef bint touch = False
    arrays = np.empty(n, np.int32), np.empty(n, np.int32)
    cdef int32_t[::1] rows = arrays[0], rank = arrays[1]
    for label in range(2 * SEPARATOR):
        places[label] = 0
    with nogil:
        for row in range(n):
            label = labels[row] & ~QUEUED
            run += 1  # counting straight into memory would chain each row to the one before
            if row == n - 1 or labels[row + 1] != labels[row]:
                places[label], run = places[label] + run, 0
            if label & SEPARATOR and not touch:
                for entry in range(indptr[row], indptr[row + 1]):
                    other = labels[indices[entry]] & ~QUEUED
                    touch |= other >= SEPARATOR and other != label
        for label in range(2 * SEPARATOR):
            places[label], place = place, place + places[label]
    bounds = [places[label] for label in range(n_slabs + 1)]
    bounds += [] if touch else [places[SEPARATOR + label] for label in range(2, n_slabs)]
    with nogil:
        label, place = 0, places[0]
        for i in range(n):
            row = sequence[i]
            if labels[row] & ~QUEUED != label:
                places[label], label = place, labels[row] & ~QUEUED
                place = places[label]
            rank[row], rows[place] = place, row
            place += 1
    return *arrays, [*bounds, n]


cdef Py_ssize_t search(const int32_t[::1] indptr, const int32_t[::1] indices, int32_t[::1] queue,
                       Py_ssize_t reached, Py_ssize_t count, uint8_t[::1] labels,
                       Py_ssize_t* width) noexcept nogil:
    """Scan `count` rows breadth first, given `reached` in the queue; return the most levels."""
    cdef Py_ssize_t head, row, entry, column, seed = 0, level_end = 0, depth = 0, deepest = 0
    cdef uint8_t label
    width[0] = 0
    for head in range(count):
        if head == reached:
            while labels[seed] & QUEUED:
                seed += 1
            queue[reached], labels[seed] = seed, labels[seed] | QUEUED
            reached, depth = reached + 1, 0
        if head == level_end:
            level_end, depth = reached, depth + 1
            deepest = max(deepest, depth)
            if 2 * head <= count:
                width[0] = reached - head
        if head + 2 * LOOK_AHEAD < reached:
            prefetch(&indptr[queue[head + 2 * LOOK_AHEAD]])
            prefetch(&indices[0] + indptr[queue[head + LOOK_AHEAD]])
        row = queue[head]
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            label = labels[column]
            queue[reached], labels[column] = column, label | QUEUED
            reached += not label & QUEUED
    return deepest
