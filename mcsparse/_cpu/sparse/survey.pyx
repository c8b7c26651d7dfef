"""One pass over a canonical CSR pattern that finds its diagonal and its stencils."""

from libc.stdint cimport int32_t, uint8_t

import numpy as np

cdef enum:
    MIN_STENCIL_ROWS = 4
    WINDOW = 8  # indices that are compared at once


cdef struct Findings:
    Py_ssize_t missing  # the first row with no diagonal entry, or n
    Py_ssize_t n_lower, longest_row


cdef class Survey:
    def __init__(self, const int32_t[::1] indptr, const int32_t[::1] indices):
        self.n = indptr.shape[0] - 1
        self.arrays = np.empty(self.n + 1, np.int32), np.empty(self.n + 1, np.uint8)
        cdef int32_t[::1] diagonal = self.arrays[0]
        cdef uint8_t[::1] stencils = self.arrays[1]
        cdef Findings found
        self.borrowed = indptr, indices
        self.indptr, self.indices = &indptr[0], &indices[0] if indices.shape[0] else &indptr[0]
        self.diagonal, self.stencils = &diagonal[0], &stencils[0]
        with nogil:
            found = scan(self.n, self.indptr, self.indices, &diagonal[0], &stencils[0])
        self.n_lower, self.longest_row = found.n_lower, found.longest_row
        self.structural_zero = found.missing if found.missing < self.n else None


cdef Findings scan(Py_ssize_t n, const int32_t* indptr, const int32_t* indices,
                   int32_t* diagonal, uint8_t* stencils) noexcept nogil:
    cdef Py_ssize_t row = 0, size, member, missing = n, n_named = 0, n_lower = 0, longest = 0
    cdef Py_ssize_t examples[NAMED_STENCILS]
    cdef int32_t position, length
    cdef uint8_t stencil = NO_STENCIL
    while row < n:
        length = indptr[row + 1] - indptr[row]
        longest = max(longest, length)
        position = indptr[row] + count_below(indices + indptr[row], length, row,
                                             indptr[n] - indptr[row])
        if position == indptr[row + 1] or indices[position] != row:
            missing = min(missing, row)
        size = stencil_size(indptr + row, indices, n - row)
        if size == 1:
            diagonal[row] = position
            stencils[row] = stencil = NO_STENCIL
        else:
            stencil = stencil_number(indptr, indices, row, examples, &n_named, stencil)
            for member in range(size):
                diagonal[row + member] = position + <int32_t>member * length
            for member in range(size):
                stencils[row + member] = stencil
        n_lower += size * (position - indptr[row])
        row += size
    return Findings(missing, n_lower, longest)


cdef inline int32_t count_below(const int32_t* columns, int32_t length, int32_t row,
                                Py_ssize_t readable) noexcept nogil:
    """The last few columns take a fixed number of steps, since theirs cannot be predicted."""
    cdef int32_t t, passed = 0, count = 0
    while passed + WINDOW < length and columns[passed + WINDOW - 1] < row:
        passed += WINDOW
    if passed + WINDOW <= readable:
        for t in range(WINDOW):
            count += ((columns + passed)[t] < row) & (t < length - passed)
    else:
        while passed + count < length and columns[passed + count] < row:
            count += 1
    return passed + count


cdef inline Py_ssize_t stencil_size(const int32_t* indptr, const int32_t* indices,
                                    Py_ssize_t limit) noexcept nogil:
    """How many of `limit` rows have the first one's offsets, or 1 if too few do."""
    cdef Py_ssize_t size = MIN_STENCIL_ROWS, stride = 64
    if limit < size or not may_repeat(indptr, indices) or not repeats(indptr, indices, size - 1):
        return 1
    while stride:
        if size + stride <= limit and repeats(indptr + size - 1, indices, stride):
            size += stride
        else:
            stride >>= 1
    return size


cdef inline bint may_repeat(const int32_t* indptr, const int32_t* indices) noexcept nogil:
    """One predictable test that turns away most rows of an irregular pattern."""
    cdef Py_ssize_t first = indptr[0], last = indptr[MIN_STENCIL_ROWS - 1]
    if last == indptr[MIN_STENCIL_ROWS]:
        return first == last
    return indices[last] - indices[first] == MIN_STENCIL_ROWS - 1


cdef inline bint repeats(const int32_t* indptr, const int32_t* indices,
                         Py_ssize_t count) noexcept nogil:
    """Whether the `count` rows after the first have its offsets."""
    cdef int32_t length = indptr[1] - indptr[0], differences = 0
    cdef Py_ssize_t t
    for t in range(1, count + 1):
        differences |= indptr[t + 1] - indptr[t] - length
    if differences:
        return False
    indices += indptr[0]
    for t in range(count * length):
        differences |= indices[t + length] - indices[t] - 1
    return not differences


cdef uint8_t stencil_number(const int32_t* indptr, const int32_t* indices, Py_ssize_t row,
                            Py_ssize_t* examples, Py_ssize_t* n_named,
                            uint8_t previous) noexcept nogil:
    cdef Py_ssize_t number, other, t, length = indptr[row + 1] - indptr[row]
    for number in range(n_named[0]):
        other, t = examples[number], 0
        if indptr[other + 1] - indptr[other] == length:
            while t < length and (indices[indptr[row] + t] - row
                                  == indices[indptr[other] + t] - other):
                t += 1
            if t == length:
                return number + 1
    if n_named[0] == NAMED_STENCILS:
        return NAMED_STENCILS + (2 if previous == NAMED_STENCILS + 1 else 1)
    examples[n_named[0]] = row
    n_named[0] += 1
    return n_named[0]
