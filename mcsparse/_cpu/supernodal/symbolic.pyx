"""What the pattern alone decides: supernodes, panels and the tasks that threads share."""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from mcsparse._cpu.supernodal.layout cimport address, integers, prefetch_lines, triangle

import numpy as np

include "tree.pxi"

cdef enum:
    VECTOR = 8  # columns that the kernels treat together


def find_supernodes(indptr, indices, order, partners, bint may_reorder, double free_zeros,
                    double zero_share):
    """Group the columns of a symmetric pattern's factor. `order` is refined in place, if it may be.

    A node stays after its entry in `partners`, where those are given. Returns each supernode's
    first column (and then n), its rows below the diagonal block, and its parent.
    """
    cdef Py_ssize_t n = len(order), k, count
    cdef Graph graph = Graph(n, integers(indptr), integers(indices))
    scratch, found = np.empty((9, n + 1), np.int32), np.empty((3, n + 1), np.int32)
    wide_scratch = np.empty(n, np.int64)
    cdef int64_t* wide = <int64_t*>address(wide_scratch)
    cdef int32_t* nodes = integers(order)
    cdef const int32_t* partner = integers(partners)
    cdef int32_t* starts = integers(found)
    cdef int32_t* place = integers(scratch)
    cdef int32_t* parent = place + (n + 1)
    cdef int32_t* counts = place + 2 * (n + 1)
    cdef int32_t* rank = place + 3 * (n + 1)
    cdef int32_t* start = place + 4 * (n + 1)
    cdef int32_t* back = place + 5 * (n + 1)
    cdef int32_t* first = place + 6 * (n + 1)
    cdef int32_t* second = place + 7 * (n + 1)
    with nogil:
        invert(n, nodes, place)
        find_parents(graph, nodes, place, parent, first)
        postorder(n, parent, NULL, rank, start, first, second)
        move(n, nodes, rank, False, first)
        move(n, parent, rank, True, first)
        move(n, start, rank, False, first)
        invert(n, nodes, place)
        count_columns(graph, nodes, place, parent, start, counts, first, second)
        if may_reorder:
            postorder(n, parent, counts, back, start, first, second)
        else:
            invert(n, rank, back)
        move(n, nodes, back, False, first)
        move(n, parent, back, True, first)
        move(n, counts, back, False, first)
        count = merge_columns(n, parent, counts, free_zeros, zero_share, starts, wide)
        describe(count, starts, parent, counts, starts + n + 1, starts + 2 * (n + 1), first)
        if may_reorder:
            invert(n, nodes, place)
            for k in range(count):
                if starts[k + 1] - starts[k] > VECTOR:
                    sort_columns(graph, nodes, place, partner, starts[k], starts[k + 1], wide)
    return found[0, :count + 1].copy(), found[1, :count].copy(), found[2, :count].copy()


cdef Py_ssize_t merge_columns(Py_ssize_t n, const int32_t* parent, const int32_t* counts,
                              double free_zeros, double zero_share, int32_t* starts,
                              int64_t* entries) noexcept nogil:
    """Join columns with one pattern, and then children to parents where few zeros are stored."""
    cdef Py_ssize_t count = 0, start, stop = 0, width
    cdef int64_t held, stored
    while stop < n:
        start, held = stop, counts[stop]
        stop += 1
        while stop < n and parent[stop - 1] == stop and counts[stop - 1] == counts[stop] + 1:
            held += counts[stop]
            stop += 1
        while count and start <= parent[start - 1] < stop:
            width = stop - starts[count - 1]
            stored = triangle(width) + width * counts[stop - 1]
            if stored - held - entries[count - 1] > free_zeros + zero_share * stored:
                break
            count -= 1
            start, held = starts[count], held + entries[count]
        starts[count], entries[count] = start, held
        count += 1
    starts[count] = n
    return count


cdef void describe(Py_ssize_t count, const int32_t* starts, const int32_t* parent,
                   const int32_t* counts, int32_t* heights, int32_t* parents,
                   int32_t* owner) noexcept nogil:
    cdef Py_ssize_t k, column, last
    for k in range(count - 1, -1, -1):
        last = starts[k + 1] - 1
        heights[k], parents[k] = counts[last] - 1, owner[parent[last]] if parent[last] >= 0 else -1
        for column in range(starts[k], last + 1):
            owner[column] = k


cdef int compare_keys(const void* a, const void* b) noexcept nogil:
    return ((<int64_t*>a)[0] > (<int64_t*>b)[0]) - ((<int64_t*>a)[0] < (<int64_t*>b)[0])


cdef void sort_columns(Graph graph, int32_t* order, const int32_t* place, const int32_t* partner,
                       Py_ssize_t start, Py_ssize_t stop, int64_t* keys) noexcept nogil:
    """Order a supernode by first neighbours, so that each descendant updates adjacent columns."""
    cdef Py_ssize_t k, p, node
    cdef int64_t first
    for k in range(start, stop):
        node, first = order[k], k
        for p in range(graph.indptr[node], graph.indptr[node + 1]):
            first = min(first, <int64_t>place[graph.indices[p]])
        if partner != NULL and partner[node] >= 0 and start <= place[partner[node]] < k:
            first = max(first, keys[place[partner[node]]] >> 32)
        keys[k] = first << 32 | k
    qsort(keys + start, stop - start, sizeof(int64_t), compare_keys)
    for k in range(start, stop):
        keys[k] = order[keys[k] & 0x7FFFFFFF]
    for k in range(start, stop):
        order[k] = keys[k]


def inverse(order):
    """Of a permutation."""
    places = np.empty(len(order), np.int32)
    invert(len(order), integers(order), integers(places))
    return places


def split_supernodes(starts, heights, parents, Py_ssize_t max_width):
    """Cut supernodes into panels. Returns those three arrays for the panels, and more.

    That is the lowest panel under each, the panel of each column, and the most columns and rows.
    """
    cdef Py_ssize_t n_supernodes = len(heights), count = 0, k, start, stop, width, column
    cdef const int32_t* bounds = integers(starts)
    cdef const int32_t* below = integers(heights)
    cdef const int32_t* above = integers(parents)
    cdef Py_ssize_t n = bounds[n_supernodes], room = n_supernodes + n // max_width + 1
    cdef Py_ssize_t widest = 1, tallest = 0
    found, owners = np.empty((4, room), np.int32), np.empty(n, np.int32)
    cdef int32_t* owner = integers(owners)
    cdef int32_t* first = integers(found)
    cdef int32_t* height = first + room
    cdef int32_t* parent = first + 2 * room
    cdef int32_t* lowest = first + 3 * room
    for k in range(n_supernodes):
        start, width = bounds[k], bounds[k + 1] - bounds[k]
        if width > max_width:
            width = (width - 1) // ((width - 1) // max_width + 1) + 1
            width = min(max_width, (width + VECTOR - 1) // VECTOR * VECTOR)
        while start < bounds[k + 1]:
            stop = min(start + width, <Py_ssize_t>bounds[k + 1])
            first[count], height[count] = start, below[k] + bounds[k + 1] - stop
            parent[count] = stop  # a column, until all panels are numbered
            if stop == bounds[k + 1]:
                parent[count] = bounds[above[k]] if above[k] >= 0 else -1
            for column in range(start, stop):
                owner[column] = count
            lowest[count] = count
            widest, tallest = max(widest, width), max(tallest, <Py_ssize_t>height[count])
            start, count = stop, count + 1
    first[count] = n
    for k in range(count):
        if parent[k] >= 0:
            parent[k] = owner[parent[k]]
            lowest[parent[k]] = min(lowest[parent[k]], lowest[k])
    return found[0, :count + 1], *found[1:, :count], owners, widest, tallest


def cut_tasks(lowest_panels, work_before, double subtree_work, double chain_work):
    """Cut the panels into ranges: whole subtrees, and short chains of the panels above those.

    Returns the bounds of the ranges, and each one's level: it needs only ranges of lower levels.
    """
    cdef const int32_t* lowest = integers(lowest_panels)
    cdef const double* before = <double*>address(work_before)
    cdef Py_ssize_t n_panels = len(lowest_panels), count = 0, start = 0, stop, k, needs = 0
    cdef bint joins, is_subtree
    found = np.zeros((3, n_panels + 1), np.int32)
    cdef int32_t* bounds = integers(found)
    cdef int32_t* levels = bounds + n_panels + 1
    cdef int32_t* subtree_stop = levels + n_panels + 1
    for k in range(n_panels):
        if before[k + 1] - before[lowest[k]] <= subtree_work:
            subtree_stop[lowest[k]] = k + 1
    while start < n_panels:
        is_subtree = subtree_stop[start] > 0
        stop = subtree_stop[start] if is_subtree else start + 1
        if count == 0:
            joins = False
        elif is_subtree:
            joins = (needs == bounds[count - 1]
                     and before[stop] - before[bounds[count - 1]] <= subtree_work)
        else:
            joins = (lowest[start] <= needs
                     and before[start] - before[bounds[count - 1]] < chain_work)
        if not joins:
            bounds[count], needs = start, start
            count += 1
        for k in range(start, stop):
            needs = min(needs, <Py_ssize_t>lowest[k])
        k = count - 1
        while bounds[k] > needs and not (joins and needs == lowest[start - 1]):
            k -= 1
            levels[count - 1] = max(levels[count - 1], levels[k] + 1)
        start = stop
    bounds[count] = n_panels
    return found[0, :count + 1].copy(), found[1, :count]
