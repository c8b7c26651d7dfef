"""The product of a CSR matrix with a vector or with a block of columns."""

from mcsparse._cpu.parallel.team cimport Block, Kernel, Team, add_sum, number
from mcsparse._cpu.scalars cimport abs2, complex128, conjugate
from mcsparse._cpu.vectors.row_products cimport dot_in_groups
from mcsparse._cpu.vectors.rows cimport Rows, as_rows

cdef enum:
    LANES = 8  # columns whose sums stay in registers


cdef struct Product:
    Rows A
    void* x
    void* w
    Py_ssize_t width


def multiply(Team team, A, x, y, w):
    """y = A x; return <w, y> and <y, y>."""
    cdef Product job = Product(as_rows(A), team.address(x), team.address(w), 1)
    cdef Kernel[2] kernels = [<Kernel>multiply_block[double], <Kernel>multiply_block[complex128]]
    team.run(kernels, team.address(y), &job)
    return team.total(0), team.totals[2]


cdef void multiply_block(number* y, const Product* job, Block* block) noexcept nogil:
    cdef Rows A = job.A
    cdef const number* x = <number*>job.x
    cdef const number* w = <number*>job.w
    cdef const number* data = <number*>A.data
    cdef number value, wy = 0
    cdef double yy = 0
    cdef Py_ssize_t row, entry, first, stop, rest
    for row in range(block.start, block.stop):
        first, stop, value = A.indptr[row], A.indptr[row + 1], 0
        rest = stop - ((stop - first) & 3)
        if first < rest:
            value = dot_in_groups(4, data, A.indices, first, rest, x)
        for entry in range(rest, stop):
            value = value + data[entry] * x[A.indices[entry]]
        y[row] = value
        wy = wy + conjugate(w[row]) * value
        yy += abs2(value)
    add_sum(block, 0, wy)
    block.sums[2] = yy


def multiply_columns(Team team, A, X, Y):
    """Y = A X"""
    cdef Product job = Product(as_rows(A), team.address(X, X.shape[1]), NULL, X.shape[1])
    cdef Kernel[2] kernels = [<Kernel>columns_block[double], <Kernel>columns_block[complex128]]
    team.run(kernels, team.address(Y, job.width), &job)


cdef void columns_block(number* Y, const Product* job, Block* block) noexcept nogil:
    cdef Py_ssize_t row, first, width = job.width
    for row in range(block.start, block.stop):
        first = 0
        while first + LANES <= width:
            multiply_lanes(LANES, Y, job, row, first)
            first += LANES
        while first + 2 <= width:
            multiply_lanes(2, Y, job, row, first)
            first += 2
        if first < width:
            multiply_lanes(1, Y, job, row, first)


cdef inline void multiply_lanes(int lanes, number* Y, const Product* job, Py_ssize_t row,
                                Py_ssize_t first) noexcept nogil:
    cdef number sums[LANES]
    cdef const number* x
    cdef Py_ssize_t entry, lane
    for lane in range(lanes):
        sums[lane] = 0
    for entry in range(job.A.indptr[row], job.A.indptr[row + 1]):
        x = <number*>job.x + job.A.indices[entry] * job.width + first
        for lane in range(lanes):
            sums[lane] = sums[lane] + (<number*>job.A.data)[entry] * x[lane]
    for lane in range(lanes):
        Y[row * job.width + first + lane] = sums[lane]
