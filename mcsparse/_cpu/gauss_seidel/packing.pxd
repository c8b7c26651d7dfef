"""The packed form of a matrix that is split into its triangles, for Eisenstat's sweeps."""

from mcsparse._cpu.vectors.rows cimport Rows

cdef enum:
    MAX_SEGMENTS = 64


cdef struct Split:
    Py_ssize_t n_slabs, n_segments  # the slabs come first, and then their separators
    Py_ssize_t bounds[MAX_SEGMENTS + 1]
    # Each segment has its rows of L in rising order, a row of unused space, and its rows of U in
    # falling order: both sweeps read forward through memory.
    Rows rows
    int group  # rows are padded with zeros to a multiple of this, so fewer lengths are mispredicted
    # The entries next to the diagonal are kept apart, so that the previous unknown can stay in
    # a register.
    void* below
    void* above
    void* excess  # the scaled diagonal of A, less those of the two triangles


cdef inline Py_ssize_t lower_slot(const Py_ssize_t* bounds, Py_ssize_t segment,
                                  Py_ssize_t row) noexcept nogil:
    return bounds[segment] + segment + row


cdef inline Py_ssize_t upper_slot(const Py_ssize_t* bounds, Py_ssize_t segment,
                                  Py_ssize_t row) noexcept nogil:
    return bounds[segment] + segment + 2 * bounds[segment + 1] - row


cdef class Packed:
    cdef Split split
    cdef readonly object rows, bands, left, right
