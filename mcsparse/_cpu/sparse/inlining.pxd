"""Make `inline` binding: kernels get row lengths, widths and directions as constants by it."""

cdef extern from *:
    """
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """
