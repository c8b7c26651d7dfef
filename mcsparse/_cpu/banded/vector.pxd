"""Real and complex numbers, one for each system, in the lanes of SIMD registers."""

from libc.math cimport INFINITY

cdef extern from "vector.h" nogil:
    ctypedef double real
    ctypedef double loose_real  # at any address
    ctypedef double vector  # LANES reals; + - * / act on each
    enum: LANES
    const real TINY, EPSILON

    vector splat(real x)
    vector square_root(vector v)
    vector load(const void* address)
    vector load_halves(const void* low, const void* high)  # only for vectors of 32 bytes
    vector load_each(const char** addresses, Py_ssize_t offset)  # one real from each
    void store(void* address, vector v)
    real lane(vector v, int index)

    vector greater(vector a, vector b)  # a mask: all bits set where a > b
    vector not_less(vector a, vector b)  # also where either is NaN
    vector is_nan(vector v)
    vector select "blend" (vector mask, vector chosen, vector otherwise)
    vector maximum(vector a, vector b)  # b, where either is NaN
    bint any_lane(vector mask)
    vector bits_and(vector a, vector b)
    vector bits_and_not(vector a, vector b)
    vector bits_or(vector a, vector b)
    vector bits_xor(vector a, vector b)
    vector swap_neighbours(vector v)  # lanes 1, 0, 3, 2, ...

    # The last argument of these must be a literal.
    vector even_runs(vector a, vector b, int length)  # runs 0, 2, ... of a and b, by turns
    vector odd_runs(vector a, vector b, int length)
    vector alternate_lanes(vector a, vector b, int odd)  # every other lane of a, then of b
    vector merge_lanes(vector a, vector b, int upper)  # half of a and half of b, by turns


cdef struct Real:
    vector re

cdef struct Complex:
    vector re
    vector im

ctypedef fused number:
    Real
    Complex


cdef inline void assign(number* z, vector value) noexcept nogil:
    z.re = value
    if number is Complex:
        z.im = splat(0)


cdef inline void copy(number* target, const number* source) noexcept nogil:
    """GCC would copy a whole struct in short pieces, and a load of a vector then waits for them."""
    target.re = source.re
    if number is Complex:
        target.im = source.im


cdef inline void broadcast(number* z, const loose_real* source) noexcept nogil:
    z.re = splat(source[0])
    if number is Complex:
        z.im = splat(source[1])


cdef inline void extract(const number* z, int index, loose_real* target) noexcept nogil:
    target[0] = lane(z.re, index)
    if number is Complex:
        target[1] = lane(z.im, index)


cdef inline number conjugate(number z) noexcept nogil:
    if number is Complex:
        z.im = -z.im
    return z


cdef inline number scaled(number z, vector factor) noexcept nogil:
    z.re = z.re * factor
    if number is Complex:
        z.im = z.im * factor
    return z


cdef inline number product(number a, number b) noexcept nogil:
    if number is Complex:
        return Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)
    else:
        return Real(a.re * b.re)


cdef inline number minus_product(number z, number a, number b) noexcept nogil:
    if number is Complex:
        return Complex(z.re - a.re * b.re + a.im * b.im, z.im - a.im * b.re - a.re * b.im)
    else:
        return Real(z.re - a.re * b.re)


cdef inline vector dot(number a, number b) noexcept nogil:
    """The real part of conj(a) * b."""
    if number is Complex:
        return a.re * b.re + a.im * b.im
    else:
        return a.re * b.re


cdef inline vector size(number z) noexcept nogil:
    """LAPACK's cheap size of a number: |re| + |im|."""
    if number is Complex:
        return bits_and_not(z.re, splat(-0.0)) + bits_and_not(z.im, splat(-0.0))
    else:
        return bits_and_not(z.re, splat(-0.0))


cdef inline vector modulus(number z) noexcept nogil:
    """At most 9% more, and exact for a real or imaginary number."""
    cdef vector a = bits_and_not(z.re, splat(-0.0)), b
    if number is Complex:
        b = bits_and_not(z.im, splat(-0.0))
        return maximum(a, b) * splat(<real>0.5857) + (a + b) * splat(<real>0.4143)
    else:
        return a


cdef inline vector not_finite(number z) noexcept nogil:
    """A mask. It multiplies by zero, which no fusing of operations can turn into anything else."""
    return is_nan(size(scaled(z, splat(0))))


cdef inline vector normalizer(vector magnitude) noexcept nogil:
    """The power of two that takes `magnitude` to between 2 and 4, where squares are safe."""
    return bits_and_not(splat(INFINITY), magnitude + splat(TINY))


cdef inline number inverse(number z) noexcept nogil:
    """1 / z, but NaN where z is infinite: an overflow must not pass for a zero."""
    cdef number unit
    if number is Complex:
        unit = scaled(z, normalizer(size(z)))
        return scaled(conjugate(unit), inverse(Real(dot(unit, z))).re)
    else:
        return Real(splat(1) / (z.re + splat(0) * z.re))


cdef inline void swap(vector mask, number* a, number* b) noexcept nogil:
    a.re, b.re = select(mask, b.re, a.re), select(mask, a.re, b.re)
    if number is Complex:
        a.im, b.im = select(mask, b.im, a.im), select(mask, a.im, b.im)


cdef inline void transpose(vector* block, int stop) noexcept nogil:
    """Transpose LANES vectors, by exchanging ever longer runs of lanes, short of `stop`."""
    cdef int i, run = 1
    cdef vector a, b
    while run < stop:
        for i in range(LANES):
            if not i & run:
                a, b = block[i], block[i + run]
                if run == 1:
                    block[i], block[i + run] = even_runs(a, b, 1), odd_runs(a, b, 1)
                elif run == 2:
                    block[i], block[i + run] = even_runs(a, b, 2), odd_runs(a, b, 2)
                elif run == 4:
                    block[i], block[i + run] = even_runs(a, b, 4), odd_runs(a, b, 4)
                else:
                    block[i], block[i + run] = even_runs(a, b, 8), odd_runs(a, b, 8)
        run *= 2
