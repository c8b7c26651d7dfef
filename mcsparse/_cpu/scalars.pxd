"""The four value types, and arithmetic that reads the same for real and complex values."""

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport fabs, fabsf, hypot

ctypedef float complex complex64
ctypedef double complex complex128

ctypedef fused scalar:
    float
    double
    complex64
    complex128


cdef inline scalar conjugate(scalar z) noexcept nogil:
    if scalar is float or scalar is double:
        return z
    else:
        return z.conjugate()


cdef inline double real_part(scalar z) noexcept nogil:
    if scalar is float or scalar is double:
        return z
    else:
        return z.real


cdef inline double abs1(scalar z) noexcept nogil:
    """LAPACK's cheap size of a number: |re| + |im|."""
    if scalar is float:
        return fabsf(z)
    elif scalar is double:
        return fabs(z)
    else:
        return fabs(z.real) + fabs(z.imag)


cdef inline double abs2(scalar z) noexcept nogil:
    """The square of the magnitude."""
    if scalar is float or scalar is double:
        return z * z
    else:
        return z.real * z.real + z.imag * z.imag


cdef inline double magnitude(scalar z) noexcept nogil:
    if scalar is float or scalar is double:
        return abs1(z)
    else:
        return hypot(z.real, z.imag)


cdef inline scalar scaled(scalar z, double factor) noexcept nogil:
    """A real multiple, in half the operations of a complex product."""
    if scalar is float or scalar is double:
        return z * <scalar>factor
    else:
        z.real, z.imag = z.real * factor, z.imag * factor
        return z


cdef inline bint is_finite(scalar z) noexcept nogil:
    """Compares, because a compiler may fuse ``z - z`` with a product, and leave its rounding."""
    if scalar is float:
        return fabsf(z) <= FLT_MAX
    elif scalar is double:
        return fabs(z) <= DBL_MAX
    else:
        return (fabs(z.real) <= DBL_MAX) & (fabs(z.imag) <= DBL_MAX)
