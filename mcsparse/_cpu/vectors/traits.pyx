"""Everything that `solve` wants to know about a matrix, from one pass over it."""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, log
from libc.stdint cimport int32_t, uint32_t

from mcsparse._cpu.vectors.rows cimport Rows, as_rows, find_entry
from mcsparse._cpu.parallel.team cimport Block, Kernel, Team, number
from mcsparse._cpu.scalars cimport abs1, complex128, real_part

import numpy as np

cdef enum Sum:
    ASYMMETRY
    CHECKSUM
    COUPLING  # the sizes of the off-diagonal entries
    TRACE  # and of the diagonal ones
    FREE_ROWS  # which sum to zero and are joined to no earlier row
    SAMPLED  # the number of rows that the remaining sums cover
    POSITIVES
    DEFICIENT
    LOG_SURPLUS
    DOMINANCE
    SPAN

cdef enum:
    STRIP = 512
    SAMPLE_STEP = 13


cdef struct Job:
    Rows A
    double tolerance


def survey(Team team, A, diagonal, double tolerance):
    """Fill `diagonal`, and return the sums."""
    cdef Job job = Job(as_rows(A), tolerance)
    cdef Kernel[2] kernels = [<Kernel>survey_block[double], <Kernel>survey_block[complex128]]
    team.run(kernels, team.address(diagonal), &job)
    return team.totals


cdef void survey_block(number* diagonal, const Job* job, Block* block) noexcept nogil:
    cdef const Rows* A = &job.A
    cdef const number* data = <number*>A.data
    cdef Py_ssize_t row, entry, guess = 0
    cdef double trace = 0, checksum = 0
    weigh_entries(A, data, block)
    for row in range(block.start, block.stop):
        entry = A.indptr[row] + guess
        if entry >= A.indptr[row + 1] or A.indices[entry] != row:
            entry = find_entry(A, row, row)
            guess = max(entry - A.indptr[row], 0)
        diagonal[row] = data[entry] if entry >= 0 else 0
        trace += abs1(diagonal[row])
        if entry <= A.indptr[row] or data[A.indptr[row]] == 0:
            block.sums[<int>FREE_ROWS] += is_free(A, data, row)
        checksum += real_part(diagonal[row]) * weight(row, 1)
        if number is not double:
            checksum += diagonal[row].imag * weight(row, 2)
            if fabs(diagonal[row].imag) > job.tolerance * fabs(diagonal[row].real):
                block.sums[<int>ASYMMETRY] = INFINITY
    block.sums[<int>TRACE] = trace
    block.sums[<int>CHECKSUM] += checksum
    row = block.start
    while row < block.stop:
        describe_row(A, data, row, diagonal[row], block.sums)
        row += SAMPLE_STEP if block.stop - block.start > 8 * SAMPLE_STEP else 1


cdef inline bint is_free(const Rows* A, const number* data, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t entry
    cdef number total = 0
    cdef double size = 0
    for entry in range(A.indptr[row], A.indptr[row + 1]):
        if A.indices[entry] < row and data[entry] != 0:
            return False
        total, size = total + data[entry], size + abs1(data[entry])
    return abs1(total) <= 1e-13 * size


cdef inline double weight(uint32_t row, uint32_t column) noexcept nogil:
    """A pseudo-random number in (-1, 1) that does not depend on the order of its arguments."""
    cdef uint32_t mixed = (row * column + (row ^ column)) * 2654435761U
    return <int32_t>(mixed ^ (mixed << 13) ^ (mixed >> 15)) * 2.0**-31


cdef inline void weigh_entries(const Rows* A, const number* data, Block* block) noexcept nogil:
    """Under symmetric random weights, the two triangles of a Hermitian matrix have conjugate sums.

    That test needs no transpose. It runs over flat strips of entries, to use vector instructions.
    """
    cdef int32_t rows[STRIP + 8]
    cdef Py_ssize_t start = A.indptr[block.start], stop, row = block.start, i, lane
    cdef double asymmetry = 0, checksum = 0, coupling = 0, side, term
    while start < A.indptr[block.stop]:
        stop = min(start + STRIP, <Py_ssize_t>A.indptr[block.stop])
        while True:
            i = max(A.indptr[row] - start, 0)
            while start + i < min(A.indptr[row + 1], stop):
                for lane in range(8):
                    rows[i + lane] = row
                i += 8
            if A.indptr[row + 1] >= stop:
                break
            row += 1
        for i in range(stop - start):
            side = (A.indices[start + i] < rows[i]) - (A.indices[start + i] > rows[i])
            term = real_part(data[start + i]) * side
            if number is not double:
                term += 0.618 * data[start + i].imag * fabs(side)
            term *= weight(rows[i], A.indices[start + i])
            asymmetry += term
            checksum += term * side
            coupling += abs1(data[start + i]) * fabs(side)
        start = stop
    block.sums[<int>ASYMMETRY], block.sums[<int>CHECKSUM] = asymmetry, checksum
    block.sums[<int>COUPLING] = coupling


cdef inline void describe_row(const Rows* A, const number* data, Py_ssize_t row, number centre,
                              double* sums) noexcept nogil:
    cdef Py_ssize_t entry, first = A.indptr[row], stop = A.indptr[row + 1]
    cdef double sizes = 0, signed = 0, size = abs1(centre)
    sums[<int>SAMPLED] += 1
    if first < stop:
        sums[<int>SPAN] += max(A.indices[stop - 1], row) - min(A.indices[first], row)
    if size > 0:
        for entry in range(first, stop):
            sizes += abs1(data[entry])
            signed += real_part(data[entry])
        sizes, signed = sizes / size - 1, signed / size * (real_part(centre) / size) - 1
        sums[<int>DOMINANCE] += sizes
        sums[<int>POSITIVES] += (sizes + signed) / 2
        sums[<int>DEFICIENT] += signed < -1.02
        sums[<int>LOG_SURPLUS] += log(max(1 + signed, 1e-6))


def count_non_diffusive_rows(Team team, A):
    """The rows whose sum is clearly negative, or that have much weight of the diagonal's sign."""
    cdef Rows rows = as_rows(A)
    cdef Kernel[2] kernels = [<Kernel>count_block[double], <Kernel>count_block[complex128]]
    team.run(kernels, rows.data, &rows)
    return int(team.totals[0])


cdef void count_block(const number* data, const Rows* A, Block* block) noexcept nogil:
    cdef Py_ssize_t row, entry
    cdef double centre, total, size
    for row in range(block.start, block.stop):
        centre = total = size = 0
        for entry in range(A.indptr[row], A.indptr[row + 1]):
            centre += real_part(data[entry]) if A.indices[entry] == row else 0
            total, size = total + real_part(data[entry]), size + abs1(data[entry])
        total, centre = total if centre > 0 else -total, fabs(centre)
        block.sums[0] += total < -0.02 * centre or size + total > 3 * centre


def equilibrium(A):
    """The largest entry of each row, and of each column once the rows are divided by theirs."""
    cdef Rows rows = as_rows(A)
    maxima = np.zeros((2, A.n))
    if A.data.dtype.kind == "c":
        find_maxima[complex128](&rows, <complex128*>rows.data, maxima)
    else:
        find_maxima[double](&rows, <double*>rows.data, maxima)
    return maxima


cdef void find_maxima(const Rows* A, const number* data, double[:, ::1] maxima) noexcept:
    cdef Py_ssize_t row, entry, column
    cdef double largest
    cdef double* columns = &maxima[1, 0]
    with nogil:
        for row in range(maxima.shape[1]):
            largest = 0
            for entry in range(A.indptr[row], A.indptr[row + 1]):
                largest = max(largest, abs1(data[entry]))
            maxima[0, row], largest = largest, 1 / max(largest, DBL_MIN)
            for entry in range(A.indptr[row], A.indptr[row + 1]):
                column = A.indices[entry]
                columns[column] = max(columns[column], largest * abs1(data[entry]))
