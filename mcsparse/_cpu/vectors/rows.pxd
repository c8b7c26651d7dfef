"""CSR arrays as plain pointers, which kernels can share between threads."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t

from mcsparse._cpu.sparse.search cimport search

cdef enum:
    MAX_WIDTH = 32  # columns of a block, as in `_krylov.interface`


cdef struct Rows:
    int32_t* indptr
    int32_t* indices
    void* data


cdef inline void* start_of(array):
    """The caller must keep the array alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf


cdef inline Rows as_rows(A):
    """`A` starts with checked `indptr`, `indices` and `data`."""
    return Rows(<int32_t*>start_of(A[0]), <int32_t*>start_of(A[1]), start_of(A[2]))


cdef inline Py_ssize_t find_entry(const Rows* A, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Where the entry is stored, or -1. The columns must be sorted."""
    cdef Py_ssize_t first = A.indptr[row]
    cdef Py_ssize_t found = search(A.indices + first, A.indptr[row + 1] - first, column)
    return first + found if found >= 0 else -1
