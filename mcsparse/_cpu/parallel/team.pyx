"""Run a kernel over fixed blocks of rows, with helper threads that spin between kernels.

An iteration is several kernels of a few microseconds each, and waking a thread takes tens. The
blocks depend on the size alone and their sums are added in order, so the number of threads never
changes a result. The caller waits only for blocks that a running helper has begun.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.time cimport monotonic
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from mcsparse._cpu.parallel.atomics cimport add_fetch, load_acquire, store_release, yield_core

from mcsparse._cpu.parallel import threads


cdef enum:
    BLOCK_ROWS = 4096
    SPINS_PER_YIELD = 4096
    # Places in `counters`.
    CLAIMS = LINE
    FINISHED = 2 * LINE
    HELPERS = 3 * LINE
    DISMISSED = 4 * LINE

# CLAIMS packs three counts. The caller takes blocks from the front and helpers from the back, so
# that rows tend to stay in one core's cache.
cdef enum:
    FRONT = 1
    BACK = 1 << 12
    TOTAL = 1 << 24

cdef double IDLE_SECONDS = 1e-3


cdef class Team:
    """Up to `n_threads` threads for vectors of `n` rows. Only one thread may give it work."""

    def __init__(self, Py_ssize_t n, bint is_complex, Py_ssize_t n_threads):
        cdef Py_ssize_t block
        self.n, self.is_complex = n, is_complex
        self.n_threads = min(n_threads, <Py_ssize_t>MAX_BLOCKS)
        self.n_blocks = min(2 + 2 * (n // (2 * BLOCK_ROWS)), <Py_ssize_t>MAX_BLOCKS)
        for block in range(self.n_blocks):
            self.bounds[block] = <int64_t>n * block // self.n_blocks // 8 * 8
        self.bounds[self.n_blocks] = n

    def serve(self):
        """Help until dismissed, or until no work has come for a while."""
        cdef double deadline = monotonic() + IDLE_SECONDS
        cdef int64_t spins = 0
        with nogil:
            while not load_acquire(&self.counters[<int>DISMISSED]):
                spins = 0 if self.work(BACK) else spins + 1
                if spins == SPINS_PER_YIELD:
                    deadline = monotonic() + IDLE_SECONDS
                elif spins and spins % SPINS_PER_YIELD == 0:
                    if monotonic() > deadline:
                        break
                    yield_core()
            add_fetch(&self.counters[<int>HELPERS], -1)

    def dismiss(self):
        store_release(&self.counters[<int>DISMISSED], 1)

    cdef void* address(self, object vectors, Py_ssize_t count=1) except NULL:
        """Of `count` contiguous vectors. Fused memoryviews would cost as much as a small kernel."""
        cdef Py_buffer view
        PyObject_GetBuffer(vectors, &view, PyBUF_SIMPLE)
        PyBuffer_Release(&view)
        if view.len != count * self.n * (16 if self.is_complex else 8):
            raise ValueError("a vector does not have the system's size and type")
        return view.buf

    cdef object total(self, int slot):
        """What `add_sum` collected, as a Python number."""
        if self.is_complex:
            return complex(self.totals[slot], self.totals[slot + 1])
        return self.totals[slot]

    cdef int run(self, const Kernel* kernels, void* vector, const void* job) except -1:
        return self.run_parts(kernels, vector, job, self.bounds, self.n_blocks)

    cdef int run_parts(self, const Kernel* kernels, void* vector, const void* job,
                       const Py_ssize_t* bounds, Py_ssize_t n_parts) except -1:
        cdef Py_ssize_t part, slot
        cdef int64_t spins = 0
        while load_acquire(&self.counters[<int>HELPERS]) < min(self.n_threads, n_parts) - 1:
            add_fetch(&self.counters[<int>HELPERS], 1)
            threads.start(self.serve)
        self.kernel = kernels[self.is_complex]
        self.vector, self.job, self.job_bounds = vector, job, bounds
        with nogil:
            store_release(&self.counters[<int>FINISHED], 0)
            store_release(&self.counters[<int>CLAIMS], n_parts * TOTAL)
            self.work(FRONT)
            while load_acquire(&self.counters[<int>FINISHED]) < n_parts:
                spins += 1
                if spins % SPINS_PER_YIELD == 0:
                    yield_core()
        memset(self.totals, 0, sizeof(self.totals))
        for part in range(n_parts):
            for slot in range(N_SUMS):
                self.totals[slot] += self.sums[part][slot]
        return 0

    cdef bint work(self, int64_t side) noexcept nogil:
        """Do blocks until none is left, and say whether there were any."""
        cdef int64_t claims, finished = 0
        cdef Block block
        while unclaimed(load_acquire(&self.counters[<int>CLAIMS])) > 0:
            claims = add_fetch(&self.counters[<int>CLAIMS], side)
            if unclaimed(claims) < 0:
                break
            if side == FRONT:
                block.index = claims % BACK - 1
            else:
                block.index = claims // TOTAL - claims % TOTAL // BACK
            block.start, block.stop = self.job_bounds[block.index], self.job_bounds[block.index + 1]
            memset(block.sums, 0, sizeof(block.sums))
            self.kernel(self.vector, self.job, &block)
            memcpy(self.sums[block.index], block.sums, sizeof(block.sums))
            finished += 1
        if finished:
            add_fetch(&self.counters[<int>FINISHED], finished)
        return finished > 0


cdef inline int64_t unclaimed(int64_t claims) noexcept nogil:
    return claims // TOTAL - claims % TOTAL // BACK - claims % BACK
