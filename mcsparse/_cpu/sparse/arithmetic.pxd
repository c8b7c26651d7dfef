"""Products of stored values with vectors that may be wider than they are."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

cimport mcsparse._cpu.sparse.inlining
from mcsparse._cpu.scalars cimport complex64, complex128, scalar

cdef extern from "Python.h":
    const bint PY_LITTLE_ENDIAN

cdef extern from "<math.h>" nogil:
    """
    #ifdef FP_FAST_FMA
    #define multiply_add fma
    #else
    #define multiply_add(a, b, c) ((a) * (b) + (c))
    #endif
    """
    double multiply_add(double a, double b, double c)

cdef struct Pair:
    Py_ssize_t first, second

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


cdef inline vector repeatable_times(scalar value, vector x) noexcept nogil:
    """Rounds alike wherever it is inlined. Left alone, the compiler may fuse either product."""
    if (scalar is complex64 or scalar is complex128) and (vector is complex64
                                                          or vector is complex128):
        x.real, x.imag = (multiply_add(value.real, x.real, -<double>value.imag * x.imag),
                          multiply_add(value.real, x.imag, <double>value.imag * x.real))
        return x
    else:
        return times(value, x)


cdef inline Pair load_pair(const int32_t* indices) noexcept nogil:
    """Two indices in one load: sweeps are bound by the number of loads."""
    cdef int64_t both
    memcpy(&both, indices, sizeof(both))
    return Pair(<int32_t>both, both >> 32) if PY_LITTLE_ENDIAN else Pair(both >> 32, <int32_t>both)
