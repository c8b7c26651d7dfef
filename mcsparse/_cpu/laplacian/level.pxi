# One matrix of a multigrid hierarchy.
#
# It is stored as links (its off-diagonal entries) in single precision, and row sums in double. The
# diagonal follows from those, so rounding keeps what the matrix does to constants, at any contrast.

cdef enum:
    NONE = -1
    FEWEST_ROWS_SHIFT = 10

cdef double STRONG = 0.25  # of the strongest link in a row
cdef double EPSILON = 2.0**-52


cdef struct Entry:
    int32_t column
    float value


cdef struct Row:
    Entry* links
    int32_t n_earlier, length  # the links to rows that a forward sweep does earlier come first


cdef struct Weights:  # a row of the interpolation, padded with zeros
    int32_t columns[4]
    float values[4]


@cython.final
cdef class Level:
    """A matrix in blocks of rows, which threads build and sweep, and the way to a coarser one.

    Blocks of one colour share no links, so a sweep by colours is exactly Gauss-Seidel.
    """

    cdef readonly int32_t n, n_blocks, n_coarse, n_colors
    cdef readonly object row_sums
    cdef readonly Level coarser
    cdef public int visits  # of the coarser level, in each of this one's
    cdef int shift  # a block has 1 << shift rows
    cdef dict arrays
    cdef list spare_scratch
    cdef Row* rows
    cdef double* sums
    cdef double* inverse_diagonal
    cdef float* strongest  # link of each row, or 0 for a row that the smoother alone can solve
    cdef Entry* chunks[MAX_BLOCKS]
    cdef Py_ssize_t n_links[MAX_BLOCKS]
    cdef uint64_t linked_blocks[MAX_BLOCKS]
    cdef bint is_chain[MAX_BLOCKS]  # whether nearly each row links to the one before it
    cdef int32_t colors[MAX_BLOCKS]
    cdef int32_t by_color[MAX_BLOCKS]
    cdef int32_t color_start[MAX_BLOCKS + 1]
    cdef int32_t* root_of
    cdef int32_t* aggregate_of
    cdef Weights* interpolation
    cdef int32_t lowest_coarse[MAX_BLOCKS]  # row that each block interpolates from
    cdef int32_t highest_coarse[MAX_BLOCKS]
    cdef int64_t* restriction_start
    cdef Entry* restriction

    def __init__(self, int32_t n):
        self.n, self.shift, self.arrays, self.visits = n, FEWEST_ROWS_SHIFT, {}, 1
        while n - 1 >> self.shift >= MAX_BLOCKS:
            self.shift += 1
        self.n_blocks = (n - 1 >> self.shift) + 1
        self.row_sums, self.spare_scratch = np.empty(n), []
        self.sums = <double*>address(self.row_sums)
        self.rows = <Row*>self.keep("rows", n, sizeof(Row))
        self.inverse_diagonal = <double*>self.keep("inverse_diagonal", n, sizeof(double))
        self.strongest = <float*>self.keep("strongest", n, sizeof(float))

    def __dealloc__(self):
        for block in range(self.n_blocks):
            free(self.chunks[block])

    cdef void* keep(self, str name, Py_ssize_t count, Py_ssize_t size) except NULL:
        """Memory from NumPy, which asks for huge pages."""
        self.arrays[name] = np.empty(count * size // 8 + 1)
        return address(self.arrays[name])

    cdef borrow(self):
        """Zeroed scratch, to be given back to `spare_scratch` with the same zeros."""
        try:
            return self.spare_scratch.pop()
        except IndexError:
            return np.zeros(13 * (<Py_ssize_t>self.n + self.n_coarse + 2) // 8 + 1)

    @property
    def nnz(self):
        return self.n + sum([self.n_links[block] for block in range(self.n_blocks)])

    @property
    def nbytes(self):
        return 8 * self.nnz + sum([array.nbytes for array in self.arrays.values()])

    cdef inline int32_t first(self, int64_t block) noexcept nogil:
        return min(block << self.shift, self.n)

    cdef void finish_block(self, int32_t block) noexcept nogil:
        """Point the rows, whose lengths are known, at their links."""
        cdef Entry* links = self.chunks[block]
        cdef int32_t i, k
        cdef uint64_t linked = 0
        for i in range(self.first(block), self.first(block + 1)):
            self.rows[i].links = links
            links += self.rows[i].length
        self.n_links[block] = links - self.chunks[block]
        for k in range(self.n_links[block]):
            linked |= <uint64_t>1 << (self.chunks[block][k].column >> self.shift)
        self.linked_blocks[block] = linked

    def read(self, matrix, double scale, order, number, int32_t block):
        """Take `scale` times rows of a CSR `matrix`, and say if single precision can hold them.

        `order` and its inverse `number` permute the matrix, unless they are None.
        """
        cdef const int32_t* indptr = <int32_t*>address(matrix.indptr)
        cdef const int32_t* indices = <int32_t*>address(matrix.indices)
        cdef const double* data = <double*>address(matrix.data)
        cdef const int32_t* old = NULL if order is None else <int32_t*>address(order)
        cdef const int32_t* new = NULL if order is None else <int32_t*>address(number)
        cdef int32_t i, row, entry, length, count = 0, stop = self.first(block + 1)
        cdef double total, size, value
        cdef bint fits = True
        cdef Entry* links
        with nogil:
            for i in range(self.first(block), stop):
                row = old[i] if old else i
                count += indptr[row + 1] - indptr[row]
            links = self.chunks[block] = <Entry*>reallocate(NULL, count * sizeof(Entry))
            for i in range(self.first(block), stop):
                row, length, total, size = old[i] if old else i, 0, 0, 0
                if old and i + 16 < stop:
                    prefetch(indptr + old[i + 16])
                    prefetch(indices + indptr[old[i + 8]])
                    prefetch(data + indptr[old[i + 8]])
                for entry in range(indptr[row], indptr[row + 1]):
                    value = scale * data[entry]
                    links[length].column = new[indices[entry]] if old else indices[entry]
                    links[length].value = <float>value
                    total += value
                    value *= indices[entry] != row
                    length += value != 0
                    size += fabs(value)
                fits &= (size == 0 or 1e-30 < size < 1e30) and isfinite(total)
                self.sums[i] = total if fabs(total) > (length + 8) * EPSILON * size else 0
                self.rows[i].length = length
                links += length
            self.finish_block(block)
        return fits

    def color(self):
        """Colour the blocks greedily, once all have their rows."""
        cdef int32_t block, other, color, placed = 0
        cdef uint64_t taken
        for block in range(self.n_blocks):
            taken = color = 0
            for other in range(block):
                if (self.linked_blocks[block] >> other | self.linked_blocks[other] >> block) & 1:
                    taken |= <uint64_t>1 << self.colors[other]
            while taken >> color & 1:
                color += 1
            self.colors[block], self.n_colors = color, max(self.n_colors, color + 1)
        for color in range(self.n_colors):
            for block in range(self.n_blocks):
                if self.colors[block] == color:
                    self.by_color[placed] = block
                    placed += 1
            self.color_start[color + 1] = placed

    def arrange(self, int32_t block):
        """Put each row's earlier links first, and find its diagonal and its strongest link."""
        cdef int32_t i, k, other, n_earlier, color = self.colors[block], n_chained = 0
        cdef double total, diagonal, sign, pull, strongest
        cdef Entry* links
        with nogil:
            for i in range(self.first(block), self.first(block + 1)):
                links, n_earlier, total, pull, strongest = self.rows[i].links, 0, 0, 0, 0
                for k in range(self.rows[i].length):
                    other = self.colors[links[k].column >> self.shift]
                    if (other < color) | (other == color) & (links[k].column < i):
                        links[k], links[n_earlier] = links[n_earlier], links[k]
                        n_earlier += 1
                k = self.rows[i].length - 1
                if n_earlier < k and links[n_earlier].column == i + 1:  # a sweep waits for this one
                    links[k], links[n_earlier] = links[n_earlier], links[k]
                for k in range(self.rows[i].length):
                    total += links[k].value
                diagonal = self.sums[i] - total
                sign = -copysign(1, diagonal)
                for k in range(self.rows[i].length):
                    total = max(sign * links[k].value, 0.0)
                    pull, strongest = pull + total, max(strongest, total)
                self.rows[i].n_earlier = n_earlier
                n_chained += n_earlier > 0 and links[n_earlier - 1].column == i - 1
                self.inverse_diagonal[i] = 1 / diagonal if diagonal else 0
                total = -sign * self.sums[i]  # the link to ground competes with the others
                if not STRONG * total < pull:
                    strongest = 0
                self.strongest[i] = strongest * total / pull if total > pull > 0 else strongest
            self.is_chain[block] = n_chained > 0.9 * (self.first(block + 1) - self.first(block))

    def export(self):
        """Copies of the CSR arrays of the links."""
        cdef int32_t[::1] indptr = np.zeros(self.n + 1, np.int32)
        cdef int32_t i, block
        links = np.empty(self.nnz - self.n, [("column", np.int32), ("value", np.float32)])
        cdef Entry* target = <Entry*>address(links)
        for i in range(self.n):
            indptr[i + 1] = indptr[i] + self.rows[i].length
        for block in range(self.n_blocks):
            memcpy(target, self.chunks[block], self.n_links[block] * sizeof(Entry))
            target += self.n_links[block]
        return indptr.base, links["column"].copy(), links["value"].copy()
