"""Randomized Cholesky factorization: reading a matrix as a graph, elimination, and sweeps."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport copysign
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from mcsparse._cpu.laplacian.memory cimport address, reallocate
from mcsparse._cpu.laplacian.sharing cimport share
from mcsparse._cpu.parallel.atomics cimport prefetch
from mcsparse._cpu.parallel.team cimport Block, Team, number
from mcsparse._cpu.scalars cimport (
    abs1,
    complex64,
    complex128,
    conjugate,
    magnitude,
    real_part,
    scalar,
    scaled,
)
from mcsparse._cpu.sparse.search cimport search

import numpy as np

cpdef enum:
    MAX_PIECES = 64

include "links.pxi"
include "piece.pxi"
include "elimination.pxi"
include "sweeps.pxi"


cdef struct Intake:
    const int32_t* indptr
    const int32_t* indices
    const int32_t* order  # and its inverse; both NULL for the natural one
    const int32_t* place
    double epsilon
    bint lumps
    double* diagonal
    # What is found:
    int32_t unmirrored  # the first entry that differs from the conjugate of its mirror image
    Py_ssize_t n_not_dominant, n_negative_sums  # of the rows
    double positive  # the sum of the positive off-diagonal entries, each over its diagonal


cdef inline number mirrored(
    Intake* job, const number* data, int32_t row, int32_t entry, double noise
) noexcept nogil:
    """The mean of an entry and its mirror image, so that both rows get the very same link."""
    cdef int32_t start = job.indptr[job.indices[entry]], stop = job.indptr[job.indices[entry] + 1]
    cdef Py_ssize_t found = search(job.indices + start, stop - start, row)
    cdef number image = 0
    if found >= 0:
        image = conjugate(data[start + found])
    if abs1(data[entry] - image) > max(1e-4 * abs1(image), noise):
        job.unmirrored = min(job.unmirrored, entry)
    return scaled(data[entry] + image, 0.5) if found >= 0 else image


cdef int read_rows(Piece piece, Intake* job, const number* data, Link* row) except -1 nogil:
    cdef int32_t k, v, i, entry, length, column, start, stop
    cdef double diagonal, sizes, positive, size, ground, noise
    if number is double and Link is RealLink or number is complex128 and Link is ComplexLink:
        for k in range(piece.n_live):
            v = piece.live[k] = piece.first + k
            i = job.order[v] if job.order else v
            if job.order and v + 16 < piece.stop:
                prefetch(job.indptr + job.order[v + 16])
                prefetch(job.indices + job.indptr[job.order[v + 8]])
                prefetch(data + job.indptr[job.order[v + 8]])
            start, stop = job.indptr[i], job.indptr[i + 1]
            diagonal = sizes = positive = length = 0
            for entry in range(start, stop):
                size = magnitude(data[entry]) * (job.indices[entry] != i)
                diagonal += real_part(data[entry]) * (job.indices[entry] == i)
                sizes, positive = sizes + size, positive + size * (real_part(data[entry]) > 0)
            noise = (stop - start + 8) * job.epsilon * sizes
            reserve(&piece.links, stop - start + 1, sizeof(Link))
            row = <Link*>piece.links.items + piece.links.size
            for entry in range(start, stop):
                column = job.indices[entry]
                row[length].column = job.place[column] if job.order else column
                row[length].value = mirrored(job, data, i, entry, 100 * noise)
                if job.lumps:
                    length += (column != i) & (real_part(row[length].value) < 0)
                else:
                    length += (column != i) & (abs1(row[length].value) > 0)
            ground = diagonal - sizes + 2 * job.lumps * positive
            job.n_not_dominant += diagonal - sizes < -max(noise, 1e-6 * diagonal)
            job.n_negative_sums += diagonal - sizes + 2 * positive < -max(noise, 1e-6 * diagonal)
            job.positive += positive / diagonal if diagonal > 0 else 0
            piece.vertices.ground[v] = ground if ground > noise else 0
            job.diagonal[v], piece.lengths[k] = diagonal, length
            piece.links.size += length
    return 0


def read(matrix, order, place, double epsilon, bint lumps, diagonal, Piece piece):
    """Give `piece` its rows of a CSR `matrix` in `order`, and fill in their `diagonal`.

    If it `lumps`, positive entries are moved to the diagonal. Returns the findings in `Intake`.
    """
    cdef Intake job
    cdef const void* data = address(matrix.data)
    job.indptr, job.indices = <int32_t*>address(matrix.indptr), <int32_t*>address(matrix.indices)
    job.order = NULL if order is None else <int32_t*>address(order)
    job.place = NULL if order is None else <int32_t*>address(place)
    job.epsilon, job.lumps, job.diagonal = epsilon, lumps, <double*>address(diagonal)
    job.unmirrored, job.n_not_dominant, job.n_negative_sums, job.positive = INT32_MAX, 0, 0, 0
    cdef Py_ssize_t likely = <int64_t>len(matrix.data) * piece.n_live // max(len(diagonal), 1)
    with nogil:
        piece.links.size = 0
        reserve(&piece.links, likely + 1, piece.link_size())
        if piece.is_complex:
            read_rows(piece, &job, <const complex128*>data, <ComplexLink*>NULL)
        else:
            read_rows(piece, &job, <const double*>data, <RealLink*>NULL)
    return job.unmirrored, job.n_not_dominant, job.n_negative_sums, job.positive
