"""Raw memory, for arrays that are built without the GIL."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport realloc


cdef inline void* reallocate(void* memory, Py_ssize_t size) except NULL nogil:
    cdef void* moved = realloc(memory, size + 1)
    if moved == NULL:
        with gil:
            raise MemoryError(f"no room for another {size:,} bytes of the preconditioner")
    return moved


cdef inline void* address(array) except NULL:
    """Of a contiguous array that the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf
