# Factor and solve one matrix in LAPACK's band storage, with the lanes along its columns.
#
# Entries are `parts` reals, 1 or 2. The factors are those of LAPACK's gbtrf, which takes their
# place for very wide bands; below that, its calls to BLAS cost more than its arithmetic.

cdef struct Columns:
    real* ab
    int* swaps  # the pivot row of each step
    Py_ssize_t n, pitch, lower, upper  # `upper` is that of the matrix, before any fill


cdef inline real* diagonal_entry(const Columns* a, int parts, Py_ssize_t j) noexcept nogil:
    return a.ab + (j * a.pitch + a.lower + a.upper) * parts


cdef inline real size_at(int parts, const real* z) noexcept nogil:
    return fabs(z[0]) + fabs(z[1]) if parts == 2 else fabs(z[0])


cdef inline void exchange_at(int parts, real* a, real* b) noexcept nogil:
    cdef int k
    for k in range(parts):
        a[k], b[k] = b[k], a[k]


cdef inline void divide(int parts, real* z, Py_ssize_t count, const real* pivot) noexcept nogil:
    cdef real size = size_at(parts, pivot), re = 1 / pivot[0], im = 0, length
    if parts == 2:
        re, im = pivot[0] / size, -pivot[1] / size
        length = (re * re + im * im) * size
        re, im = re / length, im / length
    for _ in range(count):
        if parts == 2:
            z[0], z[1] = z[0] * re - z[1] * im, z[0] * im + z[1] * re
        else:
            z[0] *= re
        z += parts


cdef inline void subtract_multiple(
    int parts, real* target, const real* column, Py_ssize_t count, const real* factor
) noexcept nogil:
    cdef Py_ssize_t i = 0, reals = count * parts
    cdef real re = factor[0], im = factor[1] if parts == 2 else 0
    cdef vector entries, total, signed = odd_runs(splat(-im), splat(im), 1)
    while i + LANES <= reals:
        entries = load(column + i)
        total = load(target + i) - entries * splat(re)
        if parts == 2:
            total = total - swap_neighbours(entries) * signed
        store(target + i, total)
        i += LANES
    while i < reals:
        target[i] -= column[i] * re
        if parts == 2:
            target[i] += column[i + 1] * im
            target[i + 1] -= column[i + 1] * re + column[i] * im
        i += parts


cdef inline void factor_columns_as(const Columns* a, int parts, real* multipliers) noexcept nogil:
    """`multipliers` has room for a column, padded with zeros to whole vectors."""
    cdef Py_ssize_t i, j, c, best, below, padded, last = 0, lanes = LANES // parts
    cdef real largest
    cdef real* column
    for j in range(a.n):
        column, below = diagonal_entry(a, parts, j), min(a.lower, a.n - 1 - j)
        best, largest = 0, size_at(parts, column)
        for i in range(1, below + 1):
            if size_at(parts, column + i * parts) > largest:
                best, largest = i, size_at(parts, column + i * parts)
        a.swaps[j], last = j + best, max(last, min(j + best + a.upper, a.n - 1))
        exchange_at(parts, column, column + best * parts)
        divide(parts, column + parts, below, column)
        padded = (below + lanes - 1) // lanes * lanes
        memset(multipliers + below * parts, 0, sizeof(vector))
        memcpy(multipliers, column + parts, below * parts * sizeof(real))
        for c in range(j + 1, last + 1):
            column += (a.pitch - 1) * parts
            if best:
                exchange_at(parts, column, column + best * parts)
            subtract_multiple(parts, column + parts, multipliers, padded, column)


cdef inline void solve_columns_as(const Columns* a, int parts, real* x) noexcept nogil:
    cdef Py_ssize_t j, above, farthest = 0
    cdef real* column
    cdef real* entry
    for j in range(a.n):
        farthest = max(farthest, a.swaps[j] - j)
        column, entry = diagonal_entry(a, parts, j), x + j * parts
        exchange_at(parts, entry, x + a.swaps[j] * parts)
        subtract_multiple(parts, entry + parts, column + parts, min(a.lower, a.n - 1 - j), entry)
    for j in range(a.n - 1, -1, -1):
        column, entry = diagonal_entry(a, parts, j), x + j * parts
        above = min(a.upper + farthest, j)
        divide(parts, entry, 1, column)
        subtract_multiple(parts, entry - above * parts, column - above * parts, above, entry)


cdef void solve_columns(const Columns* a, int parts, real* x) noexcept nogil:
    if parts == 1:
        solve_columns_as(a, 1, x)
    else:
        solve_columns_as(a, 2, x)


cdef int screen_columns(const Columns* a, int parts, real* probe) noexcept nogil:
    """The status of a factored matrix, from its pivots and an irregular right-hand side."""
    cdef Py_ssize_t j
    cdef uint32_t mixed = 1
    cdef real size
    cdef int status = SOLVED
    for j in range(a.n):
        size, mixed = size_at(parts, diagonal_entry(a, parts, j)), mixed * 1664525U + 1013904223U
        if not 0 < size < INFINITY:
            return FAILED
        if size * size < EPSILON:
            status = UNSOLVED
        probe[j * parts + parts - 1] = 0
        probe[j * parts] = 0.5 + mixed * 2.0**-32
    solve_columns(a, parts, probe)
    for j in range(a.n):
        if not size_at(parts, probe + j * parts) * MARGIN * EPSILON < 1:
            return max(status, DOUBTFUL)
    return status


@cython.final
cdef class ColumnFactor:
    """The factors of the one equilibrated matrix of a `Job`. `gbtrf` may be LAPACK's, or None."""

    cdef Columns columns
    cdef int parts
    cdef readonly int status
    cdef readonly tuple arrays
    cdef const real* scales

    def __cinit__(self, Job job, dtype, gbtrf):
        cdef Columns* a = &self.columns
        cdef Stencil s = job.plan.stencil
        cdef int parts = job.plan.item // sizeof(real)
        a.n, a.lower, a.upper = job.plan.m * s.size, height_of(s) - 1, (s.upper + 1) * s.size - 1
        a.pitch, self.parts = 2 * a.lower + a.upper + 1, parts
        ab = zeros((a.n + LANES, a.pitch), dtype)  # padded steps pass the last column
        scales, swaps, spare = zeros(a.n, dtype), empty(a.n, intc), empty(a.n + LANES, dtype)
        a.ab, a.swaps = <real*>address_of(ab), <int*>address_of(swaps)
        self.arrays, self.scales = (ab, scales, swaps), <real*>address_of(scales)
        cdef real* vector_of_n = <real*>address_of(spare)
        cdef bint is_ours = gbtrf is None
        with nogil:
            pack(&job.plan, &job.first_tile.lines[DIAGONALS], a.ab, a.pitch, <real*>self.scales)
            if is_ours and parts == 1:
                factor_columns_as(a, 1, vector_of_n)
            elif is_ours:
                factor_columns_as(a, 2, vector_of_n)
        if not is_ours:
            swaps[:] = gbtrf(ab[: a.n].T, a.lower, a.upper, overwrite_ab=True)[1]
        with nogil:
            self.status = screen_columns(a, parts, vector_of_n)

    def solve(self, rows):
        """Solve in place for each of the contiguous `rows`, and say whether all stay finite."""
        cdef real* x = <real*>address_of(rows)
        cdef Py_ssize_t i, k, n = self.columns.n, count = rows.size // n
        cdef bint is_finite = True
        with nogil:
            for _ in range(count):
                for k in range(self.parts):
                    for i in range(n):
                        x[i * self.parts + k] *= self.scales[i]
                solve_columns(&self.columns, self.parts, x)
                for i in range(n * self.parts):
                    is_finite &= fabs(x[i]) < INFINITY
                x += n * self.parts
        return is_finite
