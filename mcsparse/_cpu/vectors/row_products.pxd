"""The product of one sparse row with a vector."""

from libc.stdint cimport int32_t

cimport mcsparse._cpu.sparse.inlining
from mcsparse._cpu.parallel.team cimport number
from mcsparse._cpu.sparse.arithmetic cimport Pair, load_pair

cdef extern from *:
    """
    typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));
    #define make_quad(a, b, c, d) ((quad){a, b, c, d})
    #define sum_quad(q) (((q)[0] + (q)[2]) + ((q)[1] + (q)[3]))
    """
    ctypedef double quad  # four of them, which compilers do not pair up on their own
    quad make_quad(double a, double b, double c, double d) nogil
    double sum_quad(quad q) nogil


cdef inline number dot_in_groups(int group, const number* data, const int32_t* columns,
                                 Py_ssize_t entry, Py_ssize_t stop,
                                 const number* x) noexcept nogil:
    """The product of entries with x. Their count is a positive multiple of the constant `group`."""
    cdef quad sums
    cdef number result
    cdef int lane
    if number is double:
        if group == 4:
            sums = (<quad*>&data[entry])[0] * gather_quad(x, &columns[entry])
            while entry + 4 < stop:
                entry += 4
                sums += (<quad*>&data[entry])[0] * gather_quad(x, &columns[entry])
            return sum_quad(sums)
    result = data[entry] * x[columns[entry]]
    while True:
        for lane in range(1, group):
            result = result + data[entry + lane] * x[columns[entry + lane]]
        entry += group
        if entry >= stop:
            return result
        result = result + data[entry] * x[columns[entry]]


cdef inline quad gather_quad(const double* x, const int32_t* columns) noexcept nogil:
    cdef Pair low = load_pair(columns), high = load_pair(columns + 2)
    return make_quad(x[low.first], x[low.second], x[high.first], x[high.second])
