"""How a factor is stored: as panels of adjacent columns that share one list of rows.

A panel holds unit triangular columns of L and, for LU, the same rows of U as columns of its
transpose. These are its two sides. Each side is a run of rows: those of the strict triangle, then
the `height` full ones. Four finite values can be read past its end. A complex number is two
reals, its `parts`.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t

from mcsparse._cpu.parallel.atomics cimport prefetch

cdef enum:
    MAX_SPAN = 96  # the most reals in a panel's row


cdef struct Panel:
    void* sides[2]
    int32_t* rows  # numbered as before any pivoting
    int32_t width, height


cdef inline void* address(object array) except? NULL:
    """Of a contiguous array, or NULL for None. Memoryviews would triple the time to compile."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf


cdef inline int32_t* integers(object array) except? NULL:
    if array is not None and array.itemsize != sizeof(int32_t):
        raise TypeError("indices must be int32")
    return <int32_t*>address(array)


cdef inline void prefetch_lines(const int32_t* indptr, const int32_t* indices, const double* data,
                                Py_ssize_t parts, const int32_t* order, Py_ssize_t k,
                                Py_ssize_t n) noexcept nogil:
    """Fetch the starts of the lines that come soon after ``order[k]``, which may lie anywhere."""
    cdef Py_ssize_t start
    if k + 16 < n:
        prefetch(indptr + order[k + 16])
        start = indptr[order[k + 8]]
        prefetch(indices + start)
        prefetch(indices + start + 15)
        if data != NULL:
            prefetch(data + start * parts)
            prefetch(data + start * parts + 8)
            prefetch(data + start * parts + 16)


cdef inline Py_ssize_t triangle(Py_ssize_t width) noexcept nogil:
    return width * (width - 1) // 2
