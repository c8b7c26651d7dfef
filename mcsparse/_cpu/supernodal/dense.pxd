"""Dense kernels on rows that lie anywhere: row i of `target` starts at ``slots[i] * pitch``.

Rows are cut into chunks of one SIMD register. The right operand is packed chunk by chunk, `depth`
registers for each. A complex product is a real one of twice the depth, in which each packed row
is followed by i times itself.
"""

from libc.stdint cimport int32_t

cimport mcsparse._cpu.sparse.inlining
from mcsparse._cpu.banded.vector cimport LANES, lane, load, splat, store, vector

ctypedef fused stored:
    float
    double

cdef enum:
    SOLVE_ROWS = 8  # enough to hide the latency of each row's chain


cdef inline void subtract_tile(double* target, Py_ssize_t pitch, const int32_t* slots,
                               const stored* left, Py_ssize_t row_step, Py_ssize_t depth_step,
                               Py_ssize_t depth, const double* packed, const int32_t* chunks,
                               int n_rows, int n_chunks) noexcept nogil:
    cdef vector sums[8][3]
    cdef vector factor
    cdef double* row
    cdef Py_ssize_t k
    cdef int r, c
    for r in range(n_rows):
        for c in range(n_chunks):
            sums[r][c] = splat(0)
    for k in range(depth):
        for r in range(n_rows):
            factor = splat(<double>left[r * row_step + k * depth_step])
            for c in range(n_chunks):
                sums[r][c] = sums[r][c] + factor * load(packed + (c * depth + k) * LANES)
    for r in range(n_rows):
        row = target + slots[r] * pitch
        for c in range(n_chunks):
            store(row + chunks[c] * LANES, load(row + chunks[c] * LANES) - sums[r][c])


cdef inline void subtract_strip(double* target, Py_ssize_t pitch, const int32_t* slots,
                                Py_ssize_t n_rows, const stored* left, Py_ssize_t row_step,
                                Py_ssize_t depth_step, Py_ssize_t depth, const double* packed,
                                const int32_t* chunks, int n_chunks) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef int32_t own[3]  # a copy, which no store can be taken to change
    cdef int c
    for c in range(n_chunks):
        own[c] = chunks[c]
    while sizeof(vector) == 64 and i + 8 <= n_rows:  # only AVX-512 has the registers
        subtract_tile(target, pitch, slots + i, left + i * row_step, row_step, depth_step, depth,
                      packed, own, 8, n_chunks)
        i += 8
    while i + 4 <= n_rows:
        subtract_tile(target, pitch, slots + i, left + i * row_step, row_step, depth_step, depth,
                      packed, own, 4, n_chunks)
        i += 4
    while i < n_rows:
        subtract_tile(target, pitch, slots + i, left + i * row_step, row_step, depth_step, depth,
                      packed, own, 1, n_chunks)
        i += 1


cdef inline void subtract_product(double* target, Py_ssize_t pitch, const int32_t* slots,
                                  Py_ssize_t n_rows, const stored* left, Py_ssize_t row_step,
                                  Py_ssize_t depth_step, Py_ssize_t depth, const double* packed,
                                  const int32_t* chunks, Py_ssize_t n_chunks) noexcept nogil:
    """Take ``left @ packed`` from the listed chunks of the rows."""
    cdef Py_ssize_t taken
    while n_chunks:
        taken = 2 if n_chunks == 4 else min(n_chunks, 3)
        if taken == 1:
            subtract_strip(target, pitch, slots, n_rows, left, row_step, depth_step, depth, packed,
                           chunks, 1)
        elif taken == 2:
            subtract_strip(target, pitch, slots, n_rows, left, row_step, depth_step, depth, packed,
                           chunks, 2)
        else:
            subtract_strip(target, pitch, slots, n_rows, left, row_step, depth_step, depth, packed,
                           chunks, 3)
        packed += taken * depth * LANES
        chunks += taken
        n_chunks -= taken


cdef inline void solve_tile(double* target, Py_ssize_t pitch, const int32_t* slots,
                            Py_ssize_t depth, const double* packed) noexcept nogil:
    """Divide SOLVE_ROWS rows, on the right, by a packed unit upper triangle."""
    cdef vector x[SOLVE_ROWS]
    cdef double* rows[SOLVE_ROWS]
    cdef Py_ssize_t start = 0, k
    cdef int r, j
    for r in range(SOLVE_ROWS):
        rows[r] = target + slots[r] * pitch
    while start < depth:
        for r in range(SOLVE_ROWS):
            x[r] = load(rows[r] + start)
        for k in range(start):
            for r in range(SOLVE_ROWS):
                x[r] = x[r] - splat(rows[r][k]) * load(packed + k * LANES)
        for j in range(LANES - 1):
            if start + j + 1 < depth:
                for r in range(SOLVE_ROWS):
                    x[r] = x[r] - splat(lane(x[r], j)) * load(packed + (start + j) * LANES)
        for r in range(SOLVE_ROWS):
            store(rows[r] + start, x[r])
        start += LANES
        packed += depth * LANES
