"""Binary search in a row's columns."""

from libc.stdint cimport int32_t


cdef inline Py_ssize_t search(const int32_t* columns, Py_ssize_t length,
                              int32_t column) noexcept nogil:
    """Where the sorted `columns` holds `column`, or -1."""
    cdef Py_ssize_t low = 0, half
    while length > 1:
        half = length >> 1
        low += half if columns[low + half] <= column else 0
        length -= half
    return low if length and columns[low] == column else -1
