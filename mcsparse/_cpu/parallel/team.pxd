from libc.stdint cimport int64_t

from mcsparse._cpu.scalars cimport complex128

ctypedef fused number:
    double
    complex128

cdef enum:
    MAX_BLOCKS = 64
    N_SUMS = 11
    LINE = 16  # int64s that keep a counter on cache lines of its own


cdef struct Block:
    Py_ssize_t index, start, stop
    double sums[N_SUMS]  # zero at first; the team adds them up over the blocks

# `vector` is a kernel's main operand, and picks its specialisation; `job` holds the others.
# The team is given a kernel's real and complex specialisations.
ctypedef void (*Kernel)(void* vector, const void* job, Block* block) noexcept nogil


cdef class Team:
    cdef readonly Py_ssize_t n, n_blocks, n_threads
    cdef readonly bint is_complex
    cdef Py_ssize_t bounds[MAX_BLOCKS + 1]
    cdef double totals[N_SUMS]
    cdef double sums[MAX_BLOCKS][N_SUMS]
    cdef int64_t counters[5 * LINE]
    cdef Kernel kernel
    cdef void* vector
    cdef const void* job
    cdef const Py_ssize_t* job_bounds

    cdef void* address(self, object vectors, Py_ssize_t count=*) except NULL
    cdef object total(self, int slot)
    cdef int run(self, const Kernel* kernels, void* vector, const void* job) except -1
    cdef int run_parts(self, const Kernel* kernels, void* vector, const void* job,
                       const Py_ssize_t* bounds, Py_ssize_t n_parts) except -1
    cdef bint work(self, int64_t side) noexcept nogil


cdef inline void add_sum(Block* block, int slot, number value) noexcept nogil:
    """Add to the sums `slot` and, for the imaginary part, `slot + 1`."""
    if number is double:
        block.sums[slot] += value
    else:
        block.sums[slot] += value.real
        block.sums[slot + 1] += value.imag
