"""Rows whose neighbours have their own stencil: these all make the same updates.

So the updates are listed once, and the rows need no window, no column indices and no fill.
"""

from libc.stdint cimport int32_t, uint8_t

from mcsparse._cpu.scalars cimport abs2, conjugate, real_part, scalar, scaled
from mcsparse._cpu.sparse.factor_job cimport Job, cholesky_scale
from mcsparse._cpu.sparse.lu_pivot cimport Places, store_lower, store_upper
from mcsparse._cpu.sparse.search cimport search
from mcsparse._cpu.sparse.survey cimport NAMED_STENCILS, NO_STENCIL

cdef enum:
    MAX_LENGTH = 48


cdef struct Update:
    # Subtract the row's own entry `multiplier` times stored value `source` of that entry's row.
    uint8_t multiplier, source


cdef struct UpdateList:
    Py_ssize_t stencil, length, middle
    Py_ssize_t star_lower  # the entries left of the diagonal if this is a star, else 0
    int32_t offsets[MAX_LENGTH]
    Py_ssize_t counts[MAX_LENGTH]  # of the updates to each entry
    Update updates[MAX_LENGTH * MAX_LENGTH]


cdef inline bint find_neighbours(Job* job, UpdateList* listed, Py_ssize_t row, bint is_lu,
                                 const scalar** neighbours) noexcept nogil:
    """Whether `listed` now fits the row; if so, `neighbours` holds the stored rows it reads."""
    cdef Py_ssize_t t, other, stencil = job.stencils[row]
    cdef const scalar* values = <const scalar*>(job.upper if is_lu else job.lower)
    cdef const int32_t* starts = job.upper_starts if is_lu else job.lower_starts
    if stencil != listed.stencil:
        if (stencil == NO_STENCIL or stencil > NAMED_STENCILS
                or job.indptr[row + 1] - job.indptr[row] > MAX_LENGTH):
            return False
        list_updates(job, listed, row, is_lu)
    for t in range(listed.middle):
        other = row + listed.offsets[t]
        if job.stencils[other] != stencil:
            return False
        neighbours[t] = values + starts[other]
    return True


cdef inline void list_updates(Job* job, UpdateList* listed, Py_ssize_t row,
                              bint is_lu) noexcept nogil:
    cdef Py_ssize_t first = job.indptr[row], length = job.indptr[row + 1] - first, t, k, found
    cdef int32_t* offsets = &listed.offsets[0]
    cdef Update* update = &listed.updates[0]
    listed.stencil, listed.length = job.stencils[row], length
    listed.middle = job.diagonal[row] - first
    for t in range(length):
        offsets[t] = job.indices[first + t] - row
    for t in range(length if is_lu else listed.middle):
        listed.counts[t] = 0
        for k in range(min(t, listed.middle)):
            # ILU needs U[k, t], and IC needs L[t, k].
            found = search(offsets, length, (offsets[t] - offsets[k]) * (1 if is_lu else -1))
            if found >= 0:
                update[0] = Update(k, length - 1 - found if is_lu else found)
                update += 1
                listed.counts[t] += 1
    listed.star_lower = listed.middle if is_star(listed, update - &listed.updates[0], is_lu) else 0


cdef inline bint is_star(const UpdateList* listed, Py_ssize_t n_updates, bint is_lu) noexcept nogil:
    """Whether the row before is a neighbour, and each neighbour updates just the pivot."""
    cdef Py_ssize_t middle = listed.middle
    if not middle or listed.offsets[middle - 1] != -1:
        return False
    if is_lu:
        return listed.length == 2 * middle + 1 and n_updates == listed.counts[middle] == middle
    return n_updates == 0


cdef inline void lu_stencil_row(Job* job, const UpdateList* listed, Py_ssize_t row,
                                const scalar** neighbours) noexcept nogil:
    cdef Py_ssize_t t, middle = listed.middle, length = listed.length
    cdef const scalar* data = <const scalar*>job.data + job.indptr[row]
    cdef const Update* update = &listed.updates[0]
    cdef scalar entries[MAX_LENGTH]
    cdef scalar* own = &entries[0]
    for t in range(middle):
        own[t] = lu_entry(data[t], &update, listed.counts[t], own, neighbours)
    cdef scalar pivot = lu_entry(scaled(data[middle], job.diagonal_factor), &update,
                                 listed.counts[middle], own, neighbours)
    for t in range(middle + 1, length):
        own[t] = lu_entry(data[t], &update, listed.counts[t], own, neighbours)
    cdef Places places = Places(NULL, 0, middle, length)
    cdef scalar scale = 0, upper_sum = store_upper(job, row, pivot, own, places, &scale)
    store_lower(job, row, pivot, own, places, scale, upper_sum)


cdef inline scalar lu_entry(scalar entry, const Update** cursor, Py_ssize_t count, scalar* own,
                            const scalar** neighbours) noexcept nogil:
    cdef const Update* update = cursor[0]
    cursor[0] += count
    while update != cursor[0]:
        entry = entry - own[update.multiplier] * neighbours[update.multiplier][update.source]
        update += 1
    return entry


cdef inline void cholesky_stencil_row(Job* job, const UpdateList* listed, Py_ssize_t row,
                                      const scalar** neighbours) noexcept nogil:
    cdef Py_ssize_t t, _turn, middle = listed.middle
    cdef const scalar* data = <const scalar*>job.data + job.indptr[row]
    cdef const scalar* scale = <const scalar*>job.scale + row
    cdef const Update* update = &listed.updates[0]
    cdef scalar* lower = <scalar*>job.lower + job.lower_starts[row]
    cdef scalar entry
    cdef double pivot = real_part(data[middle]) * job.diagonal_factor
    for t in range(middle):
        entry = scaled(data[t], real_part(scale[listed.offsets[t]]))
        for _turn in range(listed.counts[t]):
            entry = entry - conjugate(neighbours[t][update.source]) * lower[update.multiplier]
            update += 1
        lower[t] = entry
        pivot -= abs2(entry)
    cdef double factor = cholesky_scale(job, row, pivot, data[middle])
    for t in range(middle):
        lower[t] = scaled(lower[t], factor)
