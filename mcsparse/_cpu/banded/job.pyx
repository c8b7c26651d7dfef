"""Cut a batch of banded systems into tiles, which threads solve with one system in each lane.

A tile is a few groups of LANES systems. tile.pxi takes it down the band and up again, a block of
rows at a time, which transfer.pxi brings into lanes. dominant.pxi tries them without pivoting. If
it declines, rows.pxi, for a narrow band, or panels.pxi runs recurrences.pxd over them, and
screen.pxi judges each system. The parts are included, not cimported, so that the compiler can
inline across them.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int64_t, uint32_t, uintptr_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from mcsparse._cpu.parallel.atomics cimport prefetch, take_ticket
from mcsparse._cpu.banded.recurrences cimport *
from mcsparse._cpu.banded.vector cimport *

from numpy import empty, frombuffer, intc, uint8, zeros, zeros_like

from mcsparse._banded.band import METHODS

include "transfer.pxi"
include "plan.pxi"
include "batch.pxi"
include "folding.pxi"
include "lookahead.pxi"
include "rows.pxi"
include "panel_steps.pxi"
include "panels.pxi"
include "dominant.pxi"
include "screen.pxi"
include "tile.pxi"
include "packing.pxi"
include "columns.pxi"

cdef enum:
    MAX_WORK_PER_TICKET = 6_400_000
    HUGE_BYTES = 1 << 22  # from here NumPy asks for huge pages; below, bytes are quicker to get


@cython.final
cdef class Job:
    """A batch to solve, given as to `BandedKernels.solve`. Many threads may call `work` at once.

    With `report`, a system that fails in place keeps its right-hand side, and is left UNSOLVED.
    """

    cdef Plan plan
    cdef Plan dominant  # tried first, if it is filled in
    cdef Batch batch
    cdef Tile first_tile
    cdef tuple operands
    cdef list arrays
    cdef object statuses
    cdef int64_t ticket, tiles_per_ticket
    cdef bint has_faults

    def __cinit__(self, band, B, out, bint report):
        cdef tuple diagonals = band[0]
        cdef Py_ssize_t m = band[1]
        cdef bint periodic = band[2]
        cdef int k, method = METHODS.index(band[3]), lower = band[4], p = band[5]
        cdef int upper = len(diagonals) - 1 - lower, point_axes = p > 1
        cdef Plan* plan = &self.plan
        method = method if lower else NOPIVOT  # a triangle has no choice of pivots
        plan.stencil = Stencil(method, p, lower << periodic, upper << periodic)
        plan.form = Form(method, plan.stencil.lower, 0, 0)
        plan.is_narrow = p == 1 and lower == upper and plan.stencil.lower in (1, 2, 4)
        plan.m, plan.lag, plan.folded = m, plan.stencil.lower, periodic
        plan.steps = m + plan.lag
        plan.equilibrates = plan.has_result = True
        plan.in_place, plan.keeps_failed = B is out, report and B is out
        plan.n_lines = self.batch.n_lines = DIAGONALS + len(diagonals)
        self.operands = diagonals, B, out
        self.allocate(out.ndim - 1 - point_axes)
        self.attach(OUT, out, 0, point_axes)
        self.attach(RHS, B, 0, point_axes)
        if p > 1:
            *_, down, across = diagonals[lower].strides
            plan.transposed = 0 < abs(down) < abs(across)
        for k in range(len(diagonals)):
            self.attach(DIAGONALS + k, diagonals[k], 0 if periodic else k - lower, 2 * point_axes)
        self.first_tile.lines[END].width = self.first_tile.lines[NOTHING].width = p
        if self.batch.n_axes < 2:
            self.statuses = bytearray(self.batch.axes[0].length if self.batch.n_axes else 1)
            self.first_tile.lines[STATUS].data = <char*><bytearray>self.statuses
            self.batch.axes[0].steps[STATUS] = self.batch.n_axes
        else:  # laid out as the results are, so that it keeps no axes from merging
            self.statuses = zeros_like(out[(..., *[0] * (1 + point_axes))], uint8)
            self.attach(STATUS, self.statuses[..., None], 0, 0)

    def __dealloc__(self):
        PyMem_Free(self.first_tile.lines)

    cdef allocate(self, int n_axes):
        """Make room for the lines, and for their steps along each batch axis."""
        cdef int k, n_lines = self.plan.n_lines
        cdef size_t each = sizeof(Line) + (n_axes + 1) * sizeof(Py_ssize_t)
        cdef Line* lines = <Line*>PyMem_Calloc(n_lines, each)
        if lines == NULL:
            raise MemoryError
        self.first_tile.plan, self.first_tile.lines, self.batch.n_axes = &self.plan, lines, n_axes
        for k in range(n_lines):
            lines[k].height = lines[k].width = 1
        for k in range(n_axes + 1):
            self.batch.axes[k].steps = <Py_ssize_t*>(lines + n_lines) + k * n_lines

    cdef attach(self, int which, array, int offset, int point_axes):
        """Make `array`, a diagonal at `offset` or any other operand, a line of the tiles."""
        cdef Py_buffer view
        cdef Line* line = &self.first_tile.lines[which]
        cdef int axis, n_axes
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        line.data, line.stop, n_axes = <char*>view.buf, self.plan.m, view.ndim - point_axes - 1
        if point_axes:
            line.width, line.across = self.plan.stencil.size, view.strides[view.ndim - 1]
        if point_axes == 2:
            line.height, line.down = line.width, view.strides[view.ndim - 2]
            if self.plan.transposed:
                line.down, line.across = line.across, line.down
        if n_axes >= 0:
            line.row_step, line.stop = view.strides[n_axes], view.shape[n_axes]
        if offset < 0 and line.stop < self.plan.m:
            line.data += offset * line.row_step
        if offset:
            line.first, line.stop = max(-offset, 0), self.plan.m - max(offset, 0)
        if which == OUT:
            self.plan.item = view.itemsize
        for axis in range(n_axes):  # from the last, as broadcasting goes
            if which == OUT:
                self.batch.axes[axis].length = view.shape[n_axes - 1 - axis]
            if view.shape[n_axes - 1 - axis] > 1:
                self.batch.axes[axis].steps[which] = view.strides[n_axes - 1 - axis]
        PyBuffer_Release(&view)

    def status(self):
        """None if all systems are SOLVED, or else the status of each."""
        if not self.has_faults:
            return None
        if type(self.statuses) is not bytearray:
            return self.statuses
        shape = self.operands[2].shape[: self.operands[2].ndim - 1 - (self.plan.stencil.size > 1)]
        return frombuffer(self.statuses, uint8).reshape(shape)

    def keep_scales(self):
        """Make the job take the rows as they are, and write every solution."""
        self.plan.equilibrates = self.plan.in_place = False

    def drop_result(self):
        """Make the job find only the status of its matrices, and write no result."""
        self.plan.has_result = self.plan.in_place = self.plan.keeps_failed = False
        self.first_tile.lines[OUT].stop = 0

    def keep_rows(self, Py_ssize_t first, Py_ssize_t stop):
        """Make the job write only these rows of each result."""
        self.first_tile.lines[OUT].first, self.first_tile.lines[OUT].stop = first, stop

    def record(self, dtype):
        """Make the job store the factor of its one matrix, in the arrays that this returns."""
        count_numbers(&self.plan)
        steps = empty((self.plan.steps, self.plan.step_size), dtype)
        upper = zeros((self.plan.steps, self.plan.upper_size), dtype)
        self.attach_factor(steps, upper, 0)
        return steps, upper

    def replay(self, steps, upper, Py_ssize_t width):
        """Make the job use a recorded factor, whose U is zero beyond `width` entries a row."""
        self.attach_factor(steps, upper, width)
        self.plan.replay = True

    cdef attach_factor(self, steps, upper, Py_ssize_t width):
        self.arrays = [steps, upper]
        self.plan.factor = Factor(<real*>address_of(steps), <real*>address_of(upper), width)

    def use_chunks(self, start, end, gauges):
        """Take the systems as chunks of a long one, with the first windows in `start`.

        Without the unknowns at their `end`, the output is their last windows. Each chunk writes
        its `gauges` instead of a status.
        """
        cdef Form* form = &self.plan.form
        cdef Line* lines = self.first_tile.lines
        cdef int k, half_bandwidth = form.half_bandwidth
        self.arrays = [start, end, gauges]
        self.plan.chunks, self.plan.steps = True, self.plan.m
        for k in range(DIAGONALS, self.plan.n_lines):
            lines[k].first, lines[k].stop = 0, self.plan.m
        self.attach(START, start, 0, 0)
        self.attach(STATUS, gauges, 0, 0)
        if end is None:
            form.tops, form.spikes = half_bandwidth, 2 * half_bandwidth
        else:
            form.tops = 0 if form.method == NOPIVOT else half_bandwidth
            self.attach(END, end, 0, 0)
            lines[OUT].first, lines[OUT].stop = -half_bandwidth, self.plan.m - half_bandwidth

    def prepare(self):
        """Choose the tiles, and return how many threads they could keep busy."""
        cdef Batch* batch = &self.batch
        cdef Tile* tile = &self.first_tile
        cdef Plan* plan = &self.plan
        count_numbers(plan)
        if plan.stencil.upper and not plan.chunks and plan.factor.steps == NULL:
            self.dominant, plan = self.plan, &self.dominant
            plan.is_dominant = True
            count_numbers(plan)
        choose_axes(batch, tile.lines)
        cdef Py_ssize_t systems = batch.axes[0].length
        choose_tile(plan, tile, systems, batch.stack, count_positions(batch) == 1)
        choose_prefetching(plan, tile)
        if plan.is_dominant:  # the other plan takes the same tiles
            self.plan.span, self.plan.layout = plan.span, plan.layout
            self.plan.runs_along = plan.runs_along
            choose_block(&self.plan, tile)
        batch.tiles_across = (systems - 1) // self.plan.span + 1
        batch.n_tiles = batch.tiles_across * count_positions(batch)
        cdef int64_t work = tile.width.groups * work_per_group(&self.plan)
        # Neighbouring tiles share cache lines and pages, so a thread takes several.
        self.tiles_per_ticket = 1 + min(MAX_WORK_PER_TICKET // work, batch.n_tiles // 16)
        return min(batch.n_tiles, 2 * batch.n_tiles * work // WORK_PER_THREAD)

    def work(self):
        """Solve tiles until none is left."""
        cdef Tile tile = self.first_tile
        cdef Py_ssize_t numbers = place_scratch(&tile, NULL)
        if self.dominant.is_dominant:
            tile.plan = &self.dominant
            numbers = max(numbers, place_scratch(&tile, NULL))
        cdef Py_ssize_t lines = self.plan.n_lines * sizeof(Line), n = CACHE_LINE + numbers + lines
        scratch = empty(n, uint8) if n >= HUGE_BYTES else PyBytes_FromStringAndSize(NULL, n)
        cdef char* start = address_of(scratch)
        start += -<uintptr_t>start % CACHE_LINE
        tile.lines = <Line*>memcpy(start + numbers, tile.lines, lines)
        with nogil:
            solve_tiles(self, &tile, start)


cdef void solve_tiles(Job job, Tile* tile, char* scratch) noexcept nogil:
    """After a tile is declined, no more of its ticket are offered. No thread count changes that."""
    cdef int64_t index, first
    cdef int outcome
    while True:
        first = take_ticket(&job.ticket) * job.tiles_per_ticket
        if first >= job.batch.n_tiles:
            return
        follow(job, &job.dominant if job.dominant.is_dominant else &job.plan, tile, scratch)
        for index in range(first, min(first + job.tiles_per_ticket, job.batch.n_tiles)):
            locate(&job.batch, &job.first_tile, index, tile)
            outcome = solve_placed(tile)
            if outcome == DECLINED:
                follow(job, &job.plan, tile, scratch)
                outcome = solve_placed(tile)
            if outcome == SOME_FAULTS:
                job.has_faults = True


cdef void follow(Job job, const Plan* plan, Tile* tile, char* scratch) noexcept nogil:
    """Give `tile` a plan, and the scratch that the widest tile needs for it."""
    cdef Width own = tile.width
    tile.plan, tile.width = plan, job.first_tile.width
    place_scratch(tile, scratch)
    tile.width = own


cdef inline int solve_placed(const Tile* tile) noexcept nogil:
    if tile.plan.item == sizeof(real):
        return solve_tile(tile, <Real*>tile.slots)
    return solve_tile(tile, <Complex*>tile.slots)


cdef char* address_of(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef char* address = <char*>view.buf
    PyBuffer_Release(&view)
    return address
