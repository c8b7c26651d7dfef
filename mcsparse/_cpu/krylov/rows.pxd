"""CSR arrays as plain pointers, which kernels can share between threads."""

from libc.stdint cimport int32_t

from mcsparse._cpu.krylov.team cimport address, number


cdef struct Rows:
    int32_t* indptr
    int32_t* indices
    void* data


cdef inline int32_t* index_address(const int32_t[::1] array) noexcept:
    return <int32_t*>&array[0] if array.shape[0] else NULL


cdef inline Rows as_rows(const int32_t[::1] indptr, const int32_t[::1] indices,
                         const number[::1] data) noexcept:
    return Rows(index_address(indptr), index_address(indices), address(data))


cdef inline Py_ssize_t find_entry(const Rows* A, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Where the entry is stored, or -1. The columns must be sorted."""
    cdef Py_ssize_t first = A.indptr[row], count = A.indptr[row + 1] - first, half
    while count > 1:
        half = count >> 1
        first += half if A.indices[first + half] <= column else 0
        count -= half
    return first if count and A.indices[first] == column else -1
