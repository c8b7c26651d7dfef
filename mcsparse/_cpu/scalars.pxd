"""The four value types, and arithmetic that reads the same for real and complex values."""

from libc.math cimport fabs, fabsf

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


cdef inline bint is_finite(scalar z) noexcept nogil:
    if scalar is float or scalar is double:
        return z - z == 0
    else:
        return (z.real - z.real) + (z.imag - z.imag) == 0
