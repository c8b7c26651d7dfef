"""Make `inline` binding: kernels get row lengths, widths and directions as constants by it."""

cdef extern from *:
    """
    #ifndef CYTHON_INLINE
    #error "This Cython marks inline functions in another way, so the kernels would be slow."
    #endif
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """
