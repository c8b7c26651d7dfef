"""One triangular solve straight from CSR arrays, where laying the triangle out would not pay."""

from libc.stdint cimport int32_t

cimport mcsparse._cpu.sparse.inlining
from mcsparse._cpu.scalars cimport is_finite, scalar

import numpy as np


def substitute(const int32_t[::1] indptr, const int32_t[::1] indices, const scalar[::1] data,
               const scalar[::1] b, bint lower, bint unit_diagonal, bint transposes):
    """The solution, or None if a diagonal entry is missing or anything is not finite."""
    result = np.array(b)
    cdef scalar[::1] x = result
    cdef Py_ssize_t n = b.shape[0]
    cdef bint is_good
    if not data.shape[0]:
        return None
    with nogil:
        if lower:
            is_good = solve(n, &indptr[0], &indices[0], &data[0], &x[0], 1, unit_diagonal,
                            transposes)
        else:
            is_good = solve(n, &indptr[0], &indices[0], &data[0], &x[0], -1, unit_diagonal,
                            transposes)
    return result if is_good else None


cdef inline bint solve(Py_ssize_t n, const int32_t* indptr, const int32_t* indices,
                       const scalar* data, scalar* x, int step, bint unit_diagonal,
                       bint transposes) noexcept nogil:
    """Each row is read from its far end toward the diagonal, `step` entries at a time."""
    cdef Py_ssize_t turn, row, far_end, end, p
    cdef scalar total, inverse = 1, check = 0
    for turn in range(n):
        row = turn if (step > 0) != transposes else n - 1 - turn
        far_end, end = indptr[row], indptr[row + 1]
        if step < 0:
            far_end, end = end - 1, far_end - 1
        p, total = far_end, x[row]
        while p != end and (row - indices[p]) * step > 0:
            if not transposes:
                total = total - data[p] * x[indices[p]]
            p += step
        if not unit_diagonal:
            if p == end or indices[p] != row or not is_finite(data[p]):
                return False
            inverse = 1 / data[p]
        x[row] = total = total * inverse
        check = check + (total - total)
        while transposes and far_end != p:
            x[indices[far_end]] = x[indices[far_end]] - data[far_end] * total
            far_end += step
    return is_finite(check)
