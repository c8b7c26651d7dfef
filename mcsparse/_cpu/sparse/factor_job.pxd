"""What the row kernels of all factorizations share.

Every method leaves the unit triangles and row scale of `mcsparse._sparse.interface`, so sweeps
need no division. A row is built in `work`, a dense window that is indexed by column and moves
with the row. The rows of a node are built together, each in one lane of a wider window.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, uint8_t

cimport mcsparse._cpu.sparse.inlining
from mcsparse._cpu.scalars cimport complex64, complex128, is_finite, real_part, scalar

cdef enum:
    # A row this many times longer than the current one is searched, not walked: that keeps
    # matrices with dense rows and columns near-linear.
    SEARCH_RATIO = 16
    SHORT_ROW = 256  # but where no row is longer than this, none is searched
    PIVOT_ROUNDING = 4  # an IC pivot within this many epsilons of its diagonal entry is zero
    DIAGONAL_ROUNDING = 1000  # and an imaginary part within this many is rounding


cdef struct Job:
    const int32_t* indptr
    const int32_t* diagonal
    const int32_t* indices
    const uint8_t* stencils
    const int32_t* lower_starts
    const int32_t* upper_starts
    # A struct cannot hold a fused type, so these arrays of scalars are cast where they are used.
    const void* data
    void* lower
    void* upper
    void* scale
    void* row_sums  # of the upper triangle, for a modified factor
    Py_ssize_t window_left  # how far left of the diagonal the window must extend
    double diagonal_factor, modified, boost_tolerance
    complex128 boost_value
    uint8_t* boosted  # NULL without a boost
    bint hermitian, adjusts_pivots, may_search, prefetches
    # Rows that depend on a bad one have higher numbers, and are skipped. So the lowest bad row
    # over all threads is where a plain loop would have stopped.
    Py_ssize_t first_bad
    complex128 bad_pivot


cdef inline void fail(Job* job, Py_ssize_t row, scalar pivot) noexcept nogil:
    if row < job.first_bad:
        job.first_bad, job.bad_pivot = row, pivot


cdef inline double cholesky_scale(Job* job, Py_ssize_t row, double pivot,
                                  scalar on_diagonal) noexcept nogil:
    """Check an IC pivot, and store and return the inverse of its square root."""
    cdef double epsilon = FLT_EPSILON if scalar is float or scalar is complex64 else DBL_EPSILON
    cdef double start = real_part(on_diagonal) * job.diagonal_factor
    cdef double factor = sqrt(fabs(pivot)) * (1 / pivot)  # the two run side by side
    cdef bint is_good = pivot > <double>PIVOT_ROUNDING * epsilon * fabs(start)
    if scalar is complex64 or scalar is complex128:
        is_good &= fabs(on_diagonal.imag) <= <double>DIAGONAL_ROUNDING * epsilon * on_diagonal.real
    (<scalar*>job.scale)[row] = <scalar>factor
    if not (is_good and is_finite(<scalar>factor)):
        fail(job, row, pivot)
    return factor
