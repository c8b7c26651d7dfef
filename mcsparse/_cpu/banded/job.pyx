"""Cut a batch of banded systems into tiles, which threads solve with one system in each lane.

A tile is a few groups of LANES systems. tile.pxi takes it down the band and up again, a block of
rows at a time: transfer.pxi brings the rows into lanes, and rows.pxi runs recurrences.pxd over
them. The parts are included, not cimported, so that the compiler can inline across them.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport NAN
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy

from mcsparse._cpu.parallel.atomics cimport prefetch, take_ticket
from mcsparse._cpu.banded.recurrences cimport *
from mcsparse._cpu.banded.vector cimport *

from numpy import empty, uint8

from mcsparse._banded.band import METHODS

include "transfer.pxi"
include "plan.pxi"
include "batch.pxi"
include "folding.pxi"
include "lookahead.pxi"
include "rows.pxi"
include "tile.pxi"

cdef enum:
    MAX_WORK_PER_TICKET = 6_400_000
    HUGE_BYTES = 1 << 22  # from here NumPy asks for huge pages; below, bytes are quicker to get


@cython.final
cdef class Job:
    """A batch to solve, given as to `Kernels.solve`. Many threads may call `work` at once."""

    cdef Plan plan
    cdef Batch batch
    cdef Tile first_tile
    cdef list arrays
    cdef int64_t ticket, tiles_per_ticket
    cdef readonly bint failed

    def __cinit__(self, band, B, out):
        cdef tuple diagonals = band.diagonals
        cdef Py_ssize_t m = band.m
        cdef bint periodic = band.periodic
        cdef int k, reach = len(diagonals) // 2
        self.plan.form = Form(METHODS.index(band.method), reach * (1 + periodic), 0, 0)
        self.plan.m, self.plan.steps, self.plan.folded = m, m + self.plan.form.reach, periodic
        self.plan.n_lines = self.batch.n_lines = DIAGONALS + len(diagonals)
        self.first_tile.plan = &self.plan
        self.arrays = []
        self.attach(OUT, out, 0)
        self.attach(RHS, B, 0)
        for k in range(len(diagonals)):
            self.attach(DIAGONALS + k, diagonals[k], 0 if periodic else k - reach)

    cdef attach(self, int which, array, int offset):
        """Make `array`, a diagonal at `offset` or any other operand, a line of the tiles."""
        cdef Py_buffer view
        cdef Line* line = &self.first_tile.lines[which]
        cdef int axis
        self.arrays.append(array)
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        line.data, line.stop = <char*>view.buf, self.plan.m
        if view.ndim:
            line.row_step, line.stop = view.strides[view.ndim - 1], view.shape[view.ndim - 1]
        if offset < 0 and line.stop < self.plan.m:
            line.data += offset * line.row_step
        if offset:
            line.first, line.stop = max(-offset, 0), self.plan.m - max(offset, 0)
        if which == OUT:
            self.plan.item, self.batch.n_axes = view.itemsize, view.ndim - 1
        for axis in range(view.ndim - 1):  # from the last, as broadcasting goes
            if which == OUT:
                self.batch.axes[axis].length = view.shape[view.ndim - 2 - axis]
            if view.shape[view.ndim - 2 - axis] > 1:
                self.batch.axes[axis].steps[which] = view.strides[view.ndim - 2 - axis]
        PyBuffer_Release(&view)

    def record(self, dtype):
        """Make the job store the factor of its one matrix, in the arrays that this returns."""
        cdef Form form = self.plan.form
        steps = empty((self.plan.steps, step_size(form)), dtype)
        upper = empty((self.plan.steps, upper_width(form)), dtype)
        self.attach_factor(steps, upper)
        return steps, upper

    def replay(self, steps, upper):
        """Make the job use a recorded factor in place of its diagonals."""
        self.attach_factor(steps, upper)
        self.plan.replay = True

    cdef attach_factor(self, steps, upper):
        self.arrays += steps, upper
        self.plan.factor = Factor(<real*>address_of(steps), <real*>address_of(upper))

    def use_chunks(self, start, end):
        """Take the systems as chunks of a long one, with the first windows in `start`.

        Without the unknowns at their `end`, the output is their last windows.
        """
        cdef Form* form = &self.plan.form
        cdef Line* lines = self.first_tile.lines
        cdef int k
        self.plan.chunks, self.plan.steps = True, self.plan.m
        for k in range(DIAGONALS, self.plan.n_lines):
            lines[k].first, lines[k].stop = 0, self.plan.m
        self.attach(START, start, 0)
        if end is None:
            form.tops, form.spikes = form.reach, 2 * form.reach
        else:
            form.tops = 0 if form.method == NOPIVOT else form.reach
            self.attach(END, end, 0)
            lines[OUT].first, lines[OUT].stop = -form.reach, self.plan.m - form.reach

    def prepare(self):
        """Choose the tiles, and return how many threads they could keep busy."""
        cdef Batch* batch = &self.batch
        cdef Tile* tile = &self.first_tile
        choose_axes(batch, tile.lines)
        cdef Py_ssize_t systems = batch.axes[0].length
        choose_tile(&self.plan, tile, systems, batch.stack, count_positions(batch) == 1)
        choose_prefetching(&self.plan, tile)
        batch.tiles_across = (systems - 1) // self.plan.span + 1
        batch.n_tiles = batch.tiles_across * count_positions(batch)
        cdef int64_t work = tile.width.groups * work_per_group(&self.plan)
        # Neighbouring tiles share cache lines and pages, so a thread takes several.
        self.tiles_per_ticket = 1 + min(MAX_WORK_PER_TICKET // work, batch.n_tiles // 16)
        return min(batch.n_tiles, 2 * batch.n_tiles * work // WORK_PER_THREAD)

    def work(self):
        """Solve tiles until none is left."""
        cdef Tile tile = self.first_tile
        cdef Py_ssize_t numbers = place_scratch(&tile, <Real*>NULL)
        cdef Py_ssize_t n = numbers * LANES * self.plan.item + CACHE_LINE
        scratch = empty(n, uint8) if n >= HUGE_BYTES else PyBytes_FromStringAndSize(NULL, n)
        cdef char* start = address_of(scratch)
        start += -<uintptr_t>start % CACHE_LINE
        with nogil:
            if self.plan.item == sizeof(real):
                solve_tiles(self, &tile, <Real*>start)
            else:
                solve_tiles(self, &tile, <Complex*>start)


cdef void solve_tiles(Job job, Tile* tile, number* scratch) noexcept nogil:
    cdef int64_t index, first
    place_scratch(tile, scratch)
    while True:
        first = take_ticket(&job.ticket) * job.tiles_per_ticket
        if first >= job.batch.n_tiles:
            return
        for index in range(first, min(first + job.tiles_per_ticket, job.batch.n_tiles)):
            locate(&job.batch, &job.first_tile, index, tile)
            if solve_tile(tile, scratch):
                job.failed = True


cdef char* address_of(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef char* address = <char*>view.buf
    PyBuffer_Release(&view)
    return address
