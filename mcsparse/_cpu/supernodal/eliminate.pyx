"""Left-looking supernodal elimination, with dropping: A ~ L D U, or L D L^T, or L D L^H.

A panel is summed in a dense workspace, whose rows are handed out as they are first touched. So its
pattern need not be known, and dropping costs nothing extra. Updates are always applied in the order
of the panels that make them, whichever thread gets there first: the bits never vary. A panel near
the root starts on the updates that are ready while the panels just below it are still in work.

All is in double precision: single would gain little time, and lose ill-conditioned matrices.
The Python side is in elimination.py.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport fabs, isfinite, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from mcsparse._cpu.banded.vector cimport (LANES, bits_and_not, greater, lane, load,
                                          select, splat, store, vector)
from mcsparse._cpu.parallel.atomics cimport (add_fetch, compare_exchange, exchange, load_acquire,
                                             prefetch, store_release, take_ticket, yield_core)
from mcsparse._cpu.supernodal.dense cimport SOLVE_ROWS, solve_tile, subtract_product
from mcsparse._cpu.supernodal.layout cimport (MAX_SPAN, Panel, address, integers, prefetch_lines,
                                              triangle)

import numpy as np

include "workspace.pxi"
include "assembly.pxi"
include "dropping.pxi"
include "pivoting.pxi"

cdef enum:
    SPINS_PER_YIELD = 1024
    WORK_PER_SIGNAL_CHECK = 10_000_000  # rows of updates: some tens of milliseconds


def eliminate(problem):
    """Do tasks of an `elimination.Problem` until none is left."""
    cdef Worker worker = Worker(problem)
    cdef Job* job = &worker.job
    cdef const int32_t* queue = integers(problem.queue)
    cdef int64_t ticket, n_tasks = len(problem.queue)
    cdef Py_ssize_t panel
    try:
        with nogil:
            while True:
                ticket = take_ticket(&job.counters[<int>TICKET])
                if ticket >= n_tasks:
                    break
                job.task = job.known_finished = queue[ticket]
                for panel in range(job.task_starts[job.task], job.task_starts[job.task + 1]):
                    if load_acquire(&job.counters[<int>STOPPED]) or not make_panel(job, panel):
                        store_release(&job.counters[<int>STOPPED], 1)
                        n_tasks = 0
                        break
                else:
                    store_release(&job.finished[job.task], 1)
    except BaseException:
        store_release(&job.counters[<int>STOPPED], 1)
        raise


cdef int make_panel(Job* job, Py_ssize_t panel) except -1 nogil:
    """Returns 0 at a bad pivot, or if another thread has stopped."""
    open_workspace(job, panel)
    add_matrix(job)
    if not apply_updates(job, panel):
        return 0
    choose_rows(job, panel)
    if not factor_block(job):
        return 0
    store_panel(job, &job.panels[panel])
    close_workspace(job)
    post_updates(job, panel)
    return 1


cdef int may_go_on(Job* job) except -1 with gil:
    """Raises at Ctrl-C, in the main thread; the others then find the work stopped."""
    job.work = 0
    PyErr_CheckSignals()
    return not load_acquire(&job.counters[<int>STOPPED])


cdef int compare_updates(const void* a, const void* b) noexcept nogil:
    return (<Update**>b)[0].panel - (<Update**>a)[0].panel


cdef int apply_updates(Job* job, Py_ssize_t panel) except -1 nogil:
    """Apply the updates from each stretch of tasks below, as soon as it has finished."""
    cdef Py_ssize_t task = job.task, frontier, count, turn, spins = 0
    cdef bint is_shared = job.lowest[panel] < job.task_starts[task], is_sorted
    cdef Update* early = NULL
    cdef Update* update
    cdef Update* following
    cdef Update* lists[2]
    if job.lowest[panel] < job.task_starts[job.known_finished]:
        task = job.known_finished = task_of(job, job.lowest[panel])
    while True:
        while task < job.task and load_acquire(&job.finished[task]):
            task += 1
        frontier = job.task_starts[task] if task < job.task else panel
        lists[0] = <Update*>(exchange(&job.inboxes[panel], 0) if is_shared else job.inboxes[panel])
        lists[1], early, count, is_sorted = early, NULL, 0, True
        for turn in range(2):
            update = lists[turn]
            while update != NULL:
                following = update.next
                if update.panel < frontier:
                    is_sorted &= count == 0 or update.panel < job.ready[count - 1].panel
                    job.ready[count] = update
                    count += 1
                else:
                    update.next, early = early, update
                update = following
        if not is_sorted:
            qsort(job.ready, count, sizeof(Update*), compare_updates)
        while count:
            count -= 1
            update = job.ready[count]
            if count > 1:
                prefetch(&job.panels[job.ready[count - 2].panel])
            if count:
                prefetch_update(job, job.ready[count - 1])
            apply_update(job, update)
            update.next, job.spare_updates = job.spare_updates, update
            if job.work > WORK_PER_SIGNAL_CHECK and not may_go_on(job):
                return 0
        if task == job.task:
            return 1
        while not load_acquire(&job.finished[task]):
            spins += 1
            if spins % SPINS_PER_YIELD == 0:
                if load_acquire(&job.counters[<int>STOPPED]):
                    return 0
                job.work += SPINS_PER_YIELD
                if job.work > WORK_PER_SIGNAL_CHECK and not may_go_on(job):
                    return 0
                yield_core()


cdef Py_ssize_t task_of(const Job* job, Py_ssize_t panel) noexcept nogil:
    cdef Py_ssize_t task = job.task
    while job.task_starts[task] > panel:
        task -= 1
    return task


cdef int post_updates(Job* job, Py_ssize_t panel) except -1 nogil:
    """Tell each panel that holds some of this one's rows as columns."""
    cdef const int32_t* rows = job.panels[panel].rows
    cdef Py_ssize_t height = job.panels[panel].height, start = 0, stop, target, end
    cdef Update* update
    while start < height:
        target = job.owners[rows[start]]
        stop, end = start + 1, job.starts[target + 1]
        while stop < height and rows[stop] < end:
            stop += 1
        update = job.spare_updates
        if update == NULL:
            update = <Update*>reserve(job, UPDATES, sizeof(Update), 0)
        else:
            job.spare_updates = update.next
        update.panel, update.start, update.stop = panel, start, stop
        update.next = <Update*>load_acquire(&job.inboxes[target])
        if (target < job.task_starts[job.task + 1]
                and job.lowest[target] >= job.task_starts[job.task]):
            job.inboxes[target] = <int64_t>update
        else:
            while not compare_exchange(&job.inboxes[target], <int64_t>update.next, <int64_t>update):
                update.next = <Update*>load_acquire(&job.inboxes[target])
        start = stop
    return 0
