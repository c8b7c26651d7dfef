"""The residual of a block of columns, and in the same pass what the stopping test asks of it."""

from libc.float cimport DBL_MIN
from libc.math cimport fma
from libc.string cimport memcpy

cimport mcsparse._cpu.sparse.inlining
from mcsparse._cpu.parallel.team cimport Block, Kernel, Team, number
from mcsparse._cpu.scalars cimport abs1, abs2, complex128
from mcsparse._cpu.vectors.rows cimport MAX_WIDTH, Rows, as_rows, start_of

import numpy as np

cdef enum:  # the fields of `_krylov.interface.Measures`: sums of squares, then maxima
    RESIDUAL
    TERMS
    SCALED_RESIDUAL
    SCALED_RHS
    COMPONENTWISE
    ROWWISE
    RHS_COMPONENTWISE
    RHS_ROWWISE
    SIZE
    CHANGE
    SIZE_IN_UNITS  # which is not one of them
    N_MEASURES

cdef enum:
    LANES = 4  # columns whose sums stay in registers


cdef struct Job:
    Rows A
    Py_ssize_t width
    void* b
    void* x
    void* previous
    double* units
    double floor[MAX_WIDTH]
    double floor_in_units[MAX_WIDTH]
    bint compensated
    double* partial


def measure(Team team, A, b, x, previous, r, double floor, units, bint compensated):
    """r = b - A x; return the measures of each column."""
    cdef Job job
    cdef Py_ssize_t width = 1 if b.ndim == 1 else b.shape[1], k
    table = np.zeros(team.n_blocks * N_MEASURES * MAX_WIDTH)
    cdef Kernel[2] sizes = [<Kernel>sizes_block[double], <Kernel>sizes_block[complex128]]
    cdef Kernel[2] residual = [<Kernel>residual_block[double], <Kernel>residual_block[complex128]]
    job.A, job.width, job.compensated = as_rows(A), width, compensated
    job.b, job.x = team.address(b, width), team.address(x, width)
    job.previous = NULL if previous is None else team.address(previous, width)
    job.units = NULL if units is None else <double*>start_of(units.sizes)
    job.partial = <double*>start_of(table)
    team.run(sizes, job.x, &job)
    for k in range(width):
        job.floor[k] = floor * total(&job, team, SIZE, k)
        job.floor_in_units[k] = (units.floor if units else 0) * total(&job, team, SIZE_IN_UNITS, k)
    team.run(residual, team.address(r, width), &job)
    return [[total(&job, team, field, k) for field in range(SIZE_IN_UNITS)] for k in range(width)]


cdef double total(const Job* job, Team team, int field, Py_ssize_t k) noexcept:
    cdef double value, result = 0
    cdef Py_ssize_t block
    for block in range(team.n_blocks):
        value = job.partial[(block * N_MEASURES + field) * MAX_WIDTH + k]
        if field < COMPONENTWISE:
            result += value
        else:
            result = max(result, value)
    return result


cdef void sizes_block(const number* x, const Job* job, Block* block) noexcept nogil:
    cdef const number* previous = <number*>job.previous
    cdef double* out = job.partial + block.index * N_MEASURES * MAX_WIDTH
    cdef Py_ssize_t row, k, width = job.width
    cdef double size, change, in_units
    for k in range(width):
        size = change = in_units = 0
        for row in range(block.start, block.stop):
            size = max(size, abs1(x[row * width + k]))
            if job.units != NULL:
                in_units = max(in_units, abs1(x[row * width + k]) / job.units[row])
            if previous != NULL:
                change = max(change, abs1(x[row * width + k] - previous[row * width + k]))
        out[SIZE * MAX_WIDTH + k], out[SIZE_IN_UNITS * MAX_WIDTH + k] = size, in_units
        out[CHANGE * MAX_WIDTH + k] = size if previous == NULL else change


cdef void residual_block(number* r, const Job* job, Block* block) noexcept nogil:
    cdef double out[N_MEASURES][MAX_WIDTH]
    cdef double* partial = job.partial + block.index * N_MEASURES * MAX_WIDTH
    cdef Py_ssize_t row, first, width = job.width
    memcpy(out, partial, sizeof(out))
    if width == 1 and not job.compensated:
        for row in range(block.start, block.stop):
            residual_lanes(1, 1, False, r, job, row, 0, &out[0][0])
    else:
        for row in range(block.start, block.stop):
            first = 0
            while first + LANES <= width and not job.compensated:
                residual_lanes(LANES, width, False, r, job, row, first, &out[0][first])
                first += LANES
            while first < width:
                residual_lanes(1, width, job.compensated, r, job, row, first, &out[0][first])
                first += 1
    memcpy(partial, out, sizeof(out))


cdef inline void residual_lanes(int lanes, Py_ssize_t width, bint compensated, number* r,
                                const Job* job, Py_ssize_t row, Py_ssize_t first,
                                double* out) noexcept nogil:
    cdef number values[LANES]
    cdef double terms[LANES]
    cdef const number* b = <number*>job.b + row * width + first
    cdef const number* x
    cdef number a, lost = 0
    cdef double largest = DBL_MIN, norm = 0, norm_in_units = 0, size, rhs, floor, weight
    cdef Py_ssize_t entry, k
    for k in range(lanes):
        values[k], terms[k] = b[k], abs1(b[k]) + DBL_MIN
    for entry in range(job.A.indptr[row], job.A.indptr[row + 1]):
        a, x = (<number*>job.A.data)[entry], <number*>job.x + job.A.indices[entry] * width + first
        largest, norm = max(largest, abs1(a)), norm + abs1(a)
        if job.units != NULL:
            norm_in_units += abs1(a) * job.units[job.A.indices[entry]]
        for k in range(lanes):
            terms[k] += abs1(a) * abs1(x[k])
            if compensated:
                subtract_exactly(&values[k], &lost, a, x[k])
            else:
                values[k] = values[k] - a * x[k]
    largest = 1 / largest if norm else 0
    for k in range(lanes):
        r[row * width + first + k] = a = values[k] + lost if compensated else values[k]
        size, rhs = abs1(a), abs1(b[k])
        out[RESIDUAL * MAX_WIDTH + k] += abs2(a)
        out[TERMS * MAX_WIDTH + k] += terms[k] * terms[k]
        out[SCALED_RESIDUAL * MAX_WIDTH + k] += (size * largest) * (size * largest)
        out[SCALED_RHS * MAX_WIDTH + k] += (rhs * largest) * (rhs * largest)
        weight = 1 / terms[k]
        raise_to(&out[COMPONENTWISE * MAX_WIDTH + k], size * weight)
        raise_to(&out[RHS_COMPONENTWISE * MAX_WIDTH + k], rhs * weight)
        floor = norm * job.floor[first + k]
        if job.units != NULL:
            floor = min(floor, norm_in_units * job.floor_in_units[first + k])
        weight = 1 / (terms[k] + floor)
        raise_to(&out[ROWWISE * MAX_WIDTH + k], size * weight)
        raise_to(&out[RHS_ROWWISE * MAX_WIDTH + k], rhs * weight)


cdef inline void raise_to(double* maximum, double value) noexcept nogil:
    maximum[0] = value if value > maximum[0] else maximum[0]


cdef inline void subtract_exactly(number* value, number* lost, number a, number x) noexcept nogil:
    """Subtract a x from `value`, and add the rounding errors to `lost`."""
    if number is double:
        add_product(value, lost, -a, x)
    else:
        add_product(<double*>value, <double*>lost, -a.real, x.real)
        add_product(<double*>value, <double*>lost, a.imag, x.imag)
        add_product(<double*>value + 1, <double*>lost + 1, -a.real, x.imag)
        add_product(<double*>value + 1, <double*>lost + 1, -a.imag, x.real)


cdef inline void add_product(double* value, double* lost, double a, double x) noexcept nogil:
    """One step of Dot2 (Ogita, Rump and Oishi 2005)."""
    cdef double product = a * x
    cdef double result = value[0] + product
    cdef double taken = result - value[0]
    lost[0] += (value[0] - (result - taken)) + (product - taken) + fma(a, x, -product)
    value[0] = result
