"""Products of stored values with vectors that may be wider than they are."""

from libc.stdint cimport int32_t

from mcsparse._cpu.scalars cimport complex64, complex128, conjugate, scalar

# The kernels get their row lengths and block widths as constants only if inlining is certain.
cdef extern from *:
    """
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """

ctypedef fused vector:
    float
    double
    complex64
    complex128


cdef inline vector times(scalar value, vector x) noexcept nogil:
    if scalar is vector:
        return value * x
    elif (scalar is float and vector is double) or (scalar is complex64 and vector is complex128):
        return <vector>value * x
    else:
        return x  # Cython compiles every pair of types, but no caller uses this one


cdef inline scalar dot(Py_ssize_t count, const scalar* values, const int32_t* columns,
                       const scalar* x) noexcept nogil:
    cdef Py_ssize_t t = count & 1
    cdef scalar even = 0, odd = 0
    if t:
        odd = conjugate(values[0]) * x[columns[0]]
    while t < count:
        even = even + conjugate(values[t]) * x[columns[t]]
        odd = odd + conjugate(values[t + 1]) * x[columns[t + 1]]
        t += 2
    return even + odd
