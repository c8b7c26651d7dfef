"""Forward and backward substitution on panels, for doubles, whatever the precision of the factor.

The forward sweep scatters each panel's product into later rows and the backward one gathers from
them, so both stream through the panels once. Tasks meet only through their copies of rows (see
panels.pyx), which are summed in one order.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from mcsparse._cpu.banded.vector cimport LANES, lane, load, splat, store, vector
from mcsparse._cpu.parallel.atomics cimport (load_acquire, prefetch, store_release, take_ticket,
                                             yield_core)
from mcsparse._cpu.supernodal.dense cimport stored, subtract_product
from mcsparse._cpu.supernodal.layout cimport MAX_SPAN, Panel, address, integers, triangle

cdef enum:
    MAX_PITCH = 24  # the most doubles that a row of the block may have
    NARROW = 4
    SPINS_PER_YIELD = 1024
    FINISHED = 16  # in `counters`, after the ticket: how many of its two sweeps each task has done

BLOCK_PITCH = MAX_PITCH


cdef struct Sweep:
    const Panel* panels
    const int32_t* starts
    const double* inverse_pivots
    Py_ssize_t n, parts
    bint is_single, conjugates
    # For the forward sweep and the backward one.
    int sides[2]
    const int32_t* pivots[2]
    const double* scales[2]
    const int32_t* orders[2]
    double* blocks[2]  # b and the result, with rows of `block_pitch` doubles, of which `span` count
    # The unknowns, and after them the tasks' copies of rows.
    double* x
    Py_ssize_t block_pitch, span, pitch


cdef struct Links:
    const int32_t* task_starts
    const int32_t* copy_starts
    const int32_t* copied_rows
    const int32_t* holders
    const int32_t* arrivals
    const int32_t* senders
    const int32_t* arrival_starts
    const int32_t* queue


include "sweep_vector.pxi"
include "sweep_block.pxi"


def row_pitch(Py_ssize_t span, Py_ssize_t parts):
    """The doubles that each row takes in the work array, for `span` doubles of a block."""
    return span if span == parts else (span + LANES - 1) // LANES * LANES


def sweep(factor, bint transposed, b, out, b_rows, out_rows, Py_ssize_t start, Py_ssize_t span, x,
          counters):
    """Do tasks of a solve with a `PanelFactor`, for `span` doubles of each row from `start` on."""
    cdef Sweep job
    cdef int turn, side
    job.panels, job.starts = <Panel*>address(factor.table), integers(factor.starts)
    job.inverse_pivots = <double*>address(factor.inverse_pivots)
    job.n, job.parts, job.conjugates = len(b), factor.parts, factor.conjugates
    job.is_single = factor.dtype.itemsize == 4 * job.parts
    for turn in range(2):
        side = turn ^ transposed
        job.sides[turn] = side % factor.n_sides
        job.pivots[turn] = integers(factor.pivot_places[side])
        job.scales[turn] = <double*>address(factor.scales[side])
    job.orders[0], job.orders[1] = integers(b_rows), integers(out_rows)
    job.blocks[0], job.blocks[1] = <double*>address(b) + start, <double*>address(out) + start
    job.x, job.span, job.pitch = <double*>address(x), span, row_pitch(span, job.parts)
    job.block_pitch = b.nbytes // (job.n * sizeof(double))
    tasks = factor.tasks
    cdef Links links = Links(
        integers(tasks.starts), integers(tasks.copy_starts), integers(tasks.copied_rows),
        integers(tasks.holders), integers(tasks.arrivals), integers(tasks.senders),
        integers(tasks.arrival_starts), integers(tasks.queue),
    )
    cdef int64_t* shared = <int64_t*>address(counters)
    cdef int64_t ticket, n_tasks = len(tasks.queue)
    with nogil:
        ticket = take_ticket(shared)
        while ticket < 2 * n_tasks:
            if ticket < n_tasks:
                forward(&job, &links, links.queue[ticket], shared + FINISHED)
            else:
                backward(&job, &links, links.queue[2 * n_tasks - 1 - ticket], shared + FINISHED)
            ticket = take_ticket(shared)


cdef inline void wait_for(const int64_t* finished, int64_t sweeps) noexcept nogil:
    cdef int64_t spins = 0
    while load_acquire(finished) < sweeps:
        spins += 1
        if spins % SPINS_PER_YIELD == 0:
            yield_core()


cdef void forward(const Sweep* job, const Links* links, Py_ssize_t task,
                  int64_t* finished) noexcept nogil:
    cdef Py_ssize_t low = links.task_starts[task], high = links.task_starts[task + 1]
    cdef Py_ssize_t pitch = job.pitch, i, k, copy
    cdef double* copies = job.x + job.n * pitch
    memset(copies + links.copy_starts[task] * pitch, 0,
           (links.copy_starts[task + 1] - links.copy_starts[task]) * pitch * sizeof(double))
    if pitch == 1:
        move_rows(job, False, job.starts[low], job.starts[high], 1, 1)
    else:
        move_rows(job, False, job.starts[low], job.starts[high], job.span, pitch)
    for i in range(links.arrival_starts[task], links.arrival_starts[task + 1]):
        wait_for(finished + links.senders[i], 1)
        copy = links.arrivals[i]
        for k in range(job.span):
            job.x[links.copied_rows[copy] * pitch + k] += copies[copy * pitch + k]
    if job.is_single:
        forward_panels(job, low, high, <float>0)
    else:
        forward_panels(job, low, high, <double>0)
    store_release(finished + task, 1)


cdef void backward(const Sweep* job, const Links* links, Py_ssize_t task,
                   int64_t* finished) noexcept nogil:
    cdef Py_ssize_t low = links.task_starts[task], high = links.task_starts[task + 1]
    cdef Py_ssize_t pitch = job.pitch, i, k
    wait_for(finished + task, 1)
    for i in range(links.copy_starts[task], links.copy_starts[task + 1]):
        wait_for(finished + links.holders[i], 2)
        for k in range(job.span):
            job.x[(job.n + i) * pitch + k] = job.x[links.copied_rows[i] * pitch + k]
    if job.is_single:
        backward_panels(job, low, high, <float>0)
    else:
        backward_panels(job, low, high, <double>0)
    store_release(finished + task, 2)
    if pitch == 1:
        move_rows(job, True, job.starts[low], job.starts[high], 1, 1)
    else:
        move_rows(job, True, job.starts[low], job.starts[high], job.span, pitch)


cdef inline double* row_of(const Sweep* job, int which, Py_ssize_t i) noexcept nogil:
    if job.orders[which] != NULL:
        i = job.orders[which][i]
    return job.blocks[which] + i * job.block_pitch


cdef inline void move_rows(const Sweep* job, bint is_result, Py_ssize_t start, Py_ssize_t stop,
                           Py_ssize_t span, Py_ssize_t pitch) noexcept nogil:
    """Scale and permute rows of b into the unknowns, or rows of those into the result."""
    cdef Py_ssize_t i, k
    cdef double* outer
    cdef double* inner
    cdef double scale
    for i in range(start, stop):
        if span > 2 and i + 8 < stop:
            for k in range(0, span + 7, 8):
                prefetch(row_of(job, is_result, i + 8) + k)
        outer, scale = row_of(job, is_result, i), job.scales[is_result][i]
        inner = job.x + job.pivots[is_result][i] * pitch
        for k in range(span):
            if is_result:
                outer[k] = inner[k] * scale
            else:
                inner[k] = outer[k] * scale
        for k in range(span, 0 if is_result else pitch):
            inner[k] = 0


cdef void forward_panels(const Sweep* job, Py_ssize_t low, Py_ssize_t high,
                         stored zero) noexcept nogil:
    cdef Py_ssize_t panel
    cdef const stored* values
    for panel in range(low, high):
        values = <stored*>job.panels[panel].sides[job.sides[0]]
        if job.span > job.parts:
            forward_block(job, &job.panels[panel], values, job.starts[panel])
        elif job.parts == 1 and job.panels[panel].width <= NARROW:
            sweep_narrow(job, &job.panels[panel], values, job.starts[panel], True)
        elif job.parts == 1:
            forward_vector(job, &job.panels[panel], values, job.starts[panel], 1)
        else:
            forward_vector(job, &job.panels[panel], values, job.starts[panel], 2)


cdef void backward_panels(const Sweep* job, Py_ssize_t low, Py_ssize_t high,
                          stored zero) noexcept nogil:
    cdef Py_ssize_t panel
    cdef const stored* values
    for panel in range(high - 1, low - 1, -1):
        values = <stored*>job.panels[panel].sides[job.sides[1]]
        if job.span > job.parts:
            backward_block(job, &job.panels[panel], values, job.starts[panel])
        elif job.parts == 1 and job.panels[panel].width <= NARROW:
            sweep_narrow(job, &job.panels[panel], values, job.starts[panel], False)
        elif job.parts == 1:
            backward_vector(job, &job.panels[panel], values, job.starts[panel], 1)
        else:
            backward_vector(job, &job.panels[panel], values, job.starts[panel], 2)
