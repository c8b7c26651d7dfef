"""Everything that `solve` wants to know about a matrix, from one pass over it."""

from libc.stdint cimport int32_t, uint32_t

from mcsparse._cpu.krylov.rows cimport Rows, as_rows
from mcsparse._cpu.krylov.team cimport Block, Kernel, Team, address, number
from mcsparse._cpu.scalars cimport abs1, real_part

cdef enum:
    ASYMMETRY
    CHECKSUM
    COUPLING
    ALIGNED
    DEFICIT
    DOMINANCE
    REACH
    DIAGONAL


def survey(Team team, const int32_t[::1] indptr, const int32_t[::1] indices,
           const number[::1] data, number[::1] diagonal):
    """Fill `diagonal`, and return the sums that `System.survey` turns into traits."""
    cdef Rows A = as_rows(indptr, indices, data)
    team.run(<Kernel>survey_block[number], address(diagonal), &A)
    return team.totals


cdef inline double weight(uint32_t row, uint32_t column) noexcept nogil:
    """A pseudo-random number in (-1, 1) that does not depend on the order of its arguments."""
    cdef uint32_t mixed = (row * column + (row ^ column)) * 2654435761U
    return <int32_t>(mixed ^ (mixed << 13) ^ (mixed >> 15)) * 2.0**-31


cdef void survey_block(number* diagonal, const Rows* A, Block* block) noexcept nogil:
    # With symmetric random weights, the two triangles of a Hermitian matrix have conjugate sums.
    # That test needs no transpose.
    cdef const number* data = <number*>A.data
    cdef Py_ssize_t row, entry, first, stop, column
    cdef double coupling, signed, term, asymmetry, checksum, size, imaginary = 0
    cdef number value, centre
    for row in range(block.start, block.stop):
        first, stop = A.indptr[row], A.indptr[row + 1]
        centre = coupling = signed = asymmetry = checksum = 0
        for entry in range(first, stop):
            value, column = data[entry], A.indices[entry]
            if column == row:
                centre = value
                continue
            if number is not double:
                imaginary = value.imag if column < row else -value.imag
            term = weight(row, column) * (real_part(value) + 0.618 * imaginary)
            asymmetry += term if column < row else -term
            checksum += term
            coupling += abs1(value)
            signed += real_part(value)
        diagonal[row], size = centre, abs1(centre)
        if number is not double:
            asymmetry += centre.imag * weight(row, row + 1)
        block.sums[<int>ASYMMETRY] += asymmetry
        block.sums[<int>CHECKSUM] += checksum
        block.sums[<int>COUPLING] += coupling
        block.sums[<int>DIAGONAL] += size
        if coupling > 0 and size > 0:
            size = 1 / size
            block.sums[<int>ALIGNED] += (coupling + signed * (real_part(centre) * size)) * size
            block.sums[<int>DEFICIT] += max(coupling * size - 1, 0.0)
            block.sums[<int>DOMINANCE] += coupling * size
        if first < stop:
            block.sums[<int>REACH] += max(A.indices[stop - 1], row) - min(A.indices[first], row)
