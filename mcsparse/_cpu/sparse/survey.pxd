from libc.stdint cimport int32_t, uint8_t

cdef enum:
    # A row's stencil number. Consecutive rows with one number have the same column offsets.
    NO_STENCIL = 0
    NAMED_STENCILS = 32  # up to this number, that holds for any two rows; two more then alternate


cdef class Survey:
    cdef readonly Py_ssize_t n, n_lower, longest_row
    cdef readonly object structural_zero, arrays
    cdef const int32_t* indptr
    cdef const int32_t* indices
    cdef const int32_t* diagonal  # where each row's diagonal entry is, or would be
    cdef const uint8_t* stencils
    cdef object borrowed


cdef inline Py_ssize_t far_end_of(Survey pattern, Py_ssize_t row, int step) noexcept nogil:
    """The position of the row's first entry (`step` is 1) or its last (-1)."""
    return pattern.indptr[row] if step > 0 else pattern.indptr[row + 1] - 1
