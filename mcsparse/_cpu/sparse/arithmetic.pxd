"""Products of stored values with vectors that may be wider than they are."""

cimport mcsparse._cpu.sparse.inlining
from mcsparse._cpu.scalars cimport complex64, complex128, scalar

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
