"""Breadth-first numbering, which puts neighbours close together in memory."""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport labs

from mcsparse._cpu.parallel.atomics cimport prefetch


cdef inline bint is_scattered(
    int32_t n, const int32_t* start, const int32_t* neighbours
) noexcept nogil:
    """Whether following edges would mostly miss the cache, by a sample of pairs of rows."""
    cdef int32_t v, entry, other, nearest, samples = 256
    cdef int64_t k, far = 0, seen = 0
    if n < 30000:
        return False
    for k in range(samples):
        v = 1 + k * (n - 1) // samples
        for entry in range(start[v], min(start[v + 1], start[v] + 16)):
            nearest = labs(neighbours[entry] - v)
            for other in range(start[v - 1], min(start[v], start[v - 1] + 128)):
                nearest = min(nearest, labs(neighbours[entry] - neighbours[other]))
            far += nearest > 256
            seen += 1
    return 2 * far > seen


cdef inline void breadth_first(
    int32_t n, const int32_t* start, const int32_t* neighbours, int32_t* order, int32_t* number
) noexcept nogil:
    """Fill `order`, which has room for n + 1, and its inverse `number`."""
    cdef int32_t head, tail = 0, root = 0, v, u, entry, known
    for v in range(n):
        number[v] = -1
    for head in range(n):
        if head == tail:
            while number[root] >= 0:
                root += 1
            order[tail], number[root] = root, tail
            tail += 1
        if head + 16 < tail:
            prefetch(start + order[head + 16])
            prefetch(neighbours + start[order[head + 8]])
        v = order[head]
        for entry in range(start[v], start[v + 1]):
            u = order[tail] = neighbours[entry]
            known = number[u]
            number[u] = tail if known < 0 else known
            tail += known < 0
