"""Fill-reducing orderings: minimum degree, and nested dissection with it in the parts."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from mcsparse._cpu.graph.search cimport breadth_first, is_scattered
from mcsparse._cpu.parallel.atomics cimport prefetch

import numpy as np

include "quotient.pxi"
include "elements.pxi"
include "minimum_degree.pxi"
include "subgraphs.pxi"
include "separator.pxi"

cdef enum:
    MANY_PARTS = 64  # for threads
    LARGE_PART = 2000
    SMALL_GRAPH = 100


cdef Graph as_pattern(const int32_t[::1] indptr, const int32_t[::1] indices) noexcept:
    cdef Graph pattern
    pattern.n, pattern.start, pattern.weight = indptr.shape[0] - 1, <int32_t*>&indptr[0], NULL
    pattern.neighbours = <int32_t*>&indices[0] if indices.shape[0] else NULL
    return pattern


def undirected(indptr, indices):
    """The pattern plus its transpose: the same arrays if they are sorted and symmetric."""
    cdef Graph both, pattern = as_pattern(indptr, indices)
    cdef int32_t[::1] start = np.empty(pattern.n + 1, np.int32)
    cdef int32_t[::1] neighbours
    cdef bint symmetric
    with nogil:
        symmetric = is_sorted_symmetric(&pattern, &start[0])
        if not symmetric:
            add_transpose(&pattern, &both, &start[0])
    if symmetric:
        return indptr, indices
    try:
        neighbours = np.empty(both.start[both.n] + 1, np.int32)
        memcpy(&start[0], both.start, start.nbytes)
        memcpy(&neighbours[0], both.neighbours, neighbours.nbytes - 4)
    finally:
        free(both.start)
    return start.base, neighbours.base[:start[pattern.n]]


@cython.final
cdef class Ordering:
    """An order in the making for a pattern plus its transpose.

    Threads share these arrays: each entry belongs to the one part that holds its vertex.
    """

    cdef Graph graph
    cdef int32_t n_rows
    cdef int32_t* vertex_of
    cdef int32_t* order
    cdef int32_t* number  # in the coarse graph or subgraph of the vertex's part; else NONE
    cdef Candidate* candidates
    cdef uint8_t* side

    def __init__(self, indptr, indices, bint symmetric):
        cdef Graph pattern = as_pattern(indptr, indices)
        self.n_rows = pattern.n
        self.vertex_of = <int32_t*>allocate(pattern.n, 25)
        self.order = self.vertex_of + pattern.n
        self.number = self.order + pattern.n
        self.candidates = <Candidate*>(self.number + pattern.n)
        self.side = <uint8_t*>(self.candidates + pattern.n)
        with nogil:
            quotient(&pattern, symmetric, &self.graph, self.vertex_of)
            if is_scattered(self.graph.n, self.graph.start, self.graph.neighbours):
                renumber(&self.graph, self.vertex_of, self.n_rows)

    def __dealloc__(self):
        free(self.graph.start)
        free(self.vertex_of)

    def by_minimum_degree(self):
        with nogil:
            minimum_degree(&self.graph, self.graph.n, self.order)

    def whole(self):
        """The part that holds every vertex."""
        cdef Part part = Part(self, 0, self.graph.n, self.graph.n > SMALL_GRAPH)
        cdef int32_t v
        with nogil:
            for v in range(self.graph.n):
                self.order[v] = v
            part.coarse.n = aggregate(&self.graph, self.number)
            contract(&self.graph, self.number, &part.coarse)
        return part

    def permutation(self):
        """The order of the rows. This is the object's last use."""
        result = np.empty(self.n_rows, np.int32)
        cdef int32_t[::1] rows = result
        if self.n_rows:
            expand(&self.graph, self.order, self.vertex_of, self.n_rows, &rows[0])
        return result


@cython.final
cdef class Part:
    """A stretch of an `Ordering` whose vertices have no neighbours but in it and in separators.

    All parts inherit their coarse graphs from one contraction, so that cutting a part visits the
    fine graph's edges only near the separator.
    """

    cdef Ordering ordering
    cdef int32_t* vertices
    cdef int32_t first
    cdef readonly int32_t size
    cdef bint worth_cutting
    cdef Graph coarse

    def __init__(self, Ordering ordering, int32_t first, int32_t size, bint worth_cutting):
        self.ordering, self.first, self.size = ordering, first, size
        self.worth_cutting = worth_cutting
        self.vertices = ordering.order + first

    def __dealloc__(self):
        free(self.coarse.start)

    def split(self):
        """Put a separator last and return the two parts before it, or order this part whole."""
        cdef int32_t sizes[3]
        cdef bint is_cut
        with nogil:
            is_cut = self.worth_cutting and self.cut(sizes)
            if not is_cut:
                self.order_whole()
        if not is_cut:
            return []
        return [
            self.half(self.first, sizes[0], sizes[2]),
            self.half(self.first + sizes[0], sizes[1], sizes[2]),
        ]

    cdef Part half(self, int32_t first, int32_t size, double separator):
        # A cut takes time linear in the part, and saves arithmetic cubic in the separator.
        cdef bint saves = size > SMALL_GRAPH and separator**3 > 200.0 * (size + 1000)
        cdef bint feeds_threads = size > max(self.ordering.graph.n // MANY_PARTS, <int>LARGE_PART)
        cdef Part half = Part(self.ordering, first, size, saves or feeds_threads)
        if half.worth_cutting:
            with nogil:
                half.inherit(&self.coarse)
        return half

    cdef bint cut(self, int32_t* sizes) except -1 nogil:
        """Sort the vertices by side, if a good separator is found.

        `sizes` gets the vertices on each side, and the rows in the separator.
        """
        cdef Cut cut
        cdef int32_t k, v
        cdef int32_t ends[3]
        cdef int32_t* number = self.ordering.number
        cdef uint8_t* coarse_side
        cut.graph, cut.side = &self.ordering.graph, self.ordering.side
        cut.candidates = self.ordering.candidates
        cut.separator = <int32_t*>allocate(self.size, 12)
        cut.log = cut.separator + self.size
        coarse_side = <uint8_t*>cut.log
        try:
            bisect(&self.coarse, coarse_side)
            for k in range(self.size):
                cut.side[self.vertices[k]] = coarse_side[number[self.vertices[k]]]
            refine(&cut, self.vertices, self.size)
            if cut.weight[<int>SEPARATOR] >= min(cut.weight[<int>LEFT], cut.weight[<int>RIGHT]):
                return False
            sizes[0] = sizes[1] = sizes[2] = 0
            for k in range(self.size):
                v = cut.log[k] = self.vertices[k]
                sizes[cut.side[v]] += 1
            ends[0], ends[1], ends[2] = 0, sizes[0], sizes[0] + sizes[1]
            for k in range(self.size):
                v = cut.log[k]
                self.vertices[ends[cut.side[v]]] = v
                ends[cut.side[v]] += 1
            sizes[2] = cut.weight[<int>SEPARATOR]
            for k in range(cut.n_separator):
                cut.side[cut.separator[k]], number[cut.separator[k]] = OUTSIDE, NONE
        finally:
            free(cut.separator)
        return True

    cdef int inherit(self, const Graph* coarse) except -1 nogil:
        cdef int32_t k
        cdef int32_t* number = self.ordering.number
        cdef int32_t* weight = <int32_t*>allocate(coarse.n)
        try:
            fill(weight, coarse.n, 0)
            for k in range(self.size):
                weight[number[self.vertices[k]]] += self.ordering.graph.weight[self.vertices[k]]
            keep_weighted(coarse, weight, &self.coarse)
            for k in range(self.size):
                number[self.vertices[k]] = weight[number[self.vertices[k]]]
        finally:
            free(weight)
        return 0

    cdef int order_whole(self) except -1 nogil:
        cdef Graph part
        cdef int32_t k
        cdef int32_t* order = <int32_t*>allocate(self.size)
        part.start = NULL
        try:
            with_halo(&self.ordering.graph, self.vertices, self.size, self.ordering.number, &part)
            minimum_degree(&part, self.size, order)
            for k in range(self.size):
                order[k] = self.vertices[order[k]]
            memcpy(self.vertices, order, 4 * <size_t>self.size)
        finally:
            free(order)
            free(part.start)
        return 0


def breadth_first_if_scattered(indptr, indices):
    """An order that keeps neighbours close in memory and its inverse, or None if they are close."""
    cdef Graph pattern = as_pattern(indptr, indices)
    if not is_scattered(pattern.n, pattern.start, pattern.neighbours):
        return None
    cdef int32_t[::1] order = np.empty(pattern.n + 1, np.int32)
    cdef int32_t[::1] number = np.empty(pattern.n, np.int32)
    with nogil:
        breadth_first(pattern.n, pattern.start, pattern.neighbours, &order[0], &number[0])
    return order.base[:pattern.n], number.base
