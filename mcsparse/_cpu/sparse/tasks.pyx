"""Level scheduling: cut a layout's runs into tasks, and order them by dependency level.

Threads draw tasks by ticket and wait for earlier tasks, not at barriers, after Park,
Smelyanskiy, Sundaram and Dubey (ISC 2014).
"""

from libc.stdint cimport int32_t, int64_t

from mcsparse._cpu.sparse.layout cimport NODE, STENCIL, Layout, Row, Run, entry_count, row_of
from mcsparse._cpu.sparse.survey cimport Survey

import numpy as np

cdef enum:
    # A rank holds a task's level above these bits and its number below them, so the largest rank
    # marks the last task to be drawn.
    NUMBER_BITS = 32
    SMALL_SHARE = 4  # a small task has under 1 / SMALL_SHARE of the wanted work


cdef class Queue:
    """One pass over a table of tasks, shared by the threads that make it."""

    def __init__(self, const int32_t[:, ::1] tasks, bint counts_rows):
        self.tasks, self.counts_rows = tasks, counts_rows
        self.progress = np.zeros(FIRST_FLAG + tasks.shape[0], np.int64)


def plan_tasks(Layout layout, Survey rows, Py_ssize_t task_work, bint scatters):
    """The table of tasks in ticket order, and how many of them can run at once on average.

    A task is a range of the layout's runs or, given `rows`, of that lower triangle's rows.
    A sweep that scatters runs backward and writes to its columns, so tasks that share a column
    keep their order. That also makes its sums independent of the number of threads.
    """
    cdef int32_t[::1] writers = np.zeros(layout.n + 1, np.int32)
    cdef Py_ssize_t n_tasks = 2 * SMALL_SHARE * (layout.n_entries + 2 * layout.n) // task_work
    found = np.zeros((n_tasks + 4, 5), np.int64)  # enough, since no two in a row are small
    cdef int64_t[:, ::1] cuts = found
    with nogil:
        n_tasks = cut_tasks(layout, rows, task_work, scatters, &writers[0], <Cut*>&cuts[0, 0])
    first, stop, work, latest, _ = found[1:n_tasks + 1].T
    levels, last_needed = latest >> NUMBER_BITS, latest.astype(np.uint32).astype(int) - 1
    by_level = np.argsort(levels, kind="stable")
    waits_for = np.where(levels > 0, np.argsort(by_level)[last_needed] + 1, 0)
    longest = np.zeros(n_tasks + 1, np.int64)
    np.maximum.at(longest, levels, work)
    tasks = np.stack([first, stop, waits_for], axis=1)[by_level].astype(np.int32, order="C")
    return tasks, work.sum() / max(longest.sum(), 1)


cdef struct Cut:
    int64_t first, stop, work
    int64_t latest  # the largest rank among the tasks that it needs
    int64_t rank  # its own, or 0 while it may still grow


cdef struct Needs:
    int64_t latest
    bint open_task
    Py_ssize_t work


cdef Py_ssize_t cut_tasks(Layout layout, Survey rows, Py_ssize_t task_work, bint scatters,
                          int32_t* writers, Cut* cuts) noexcept nogil:
    """Tasks count from 1; `writers` holds the last task to write each unknown, or 0."""
    cdef bint by_rows = rows is not None, is_small, after_small = False
    cdef Py_ssize_t turn, number, n_tasks = 0, count = layout.n if by_rows else layout.n_runs
    cdef Cut* task = NULL
    cdef Needs needs
    cdef int64_t rise
    for turn in range(count):
        number = count - 1 - turn if scatters else turn
        if by_rows:
            needs = row_needs(rows, number, writers, cuts, n_tasks)
        else:
            needs = run_needs(layout, &layout.runs[number], scatters, writers, cuts, n_tasks)
        if task != NULL:
            # End a task where the next run would delay it, or could start before it.
            rise = (needs.latest >> NUMBER_BITS) - (task.latest >> NUMBER_BITS)
            is_small = SMALL_SHARE * task.work < task_work
            if (task.work >= task_work or (not is_small and rise > 0)
                    or (rise < 0 and not needs.open_task and not (is_small and after_small))):
                task.rank = ((task.latest >> NUMBER_BITS) + 1 << NUMBER_BITS) + n_tasks
                if needs.open_task:
                    needs.latest = max(needs.latest, task.rank)
                task, after_small = NULL, is_small
        if task == NULL:
            n_tasks += 1
            task = &cuts[n_tasks]
            task.first = number
        task.first, task.stop = min(task.first, number), max(task.stop, number + 1)
        task.work += needs.work
        task.latest = max(task.latest, needs.latest)
        if by_rows:
            writers[number] = n_tasks
        else:
            mark_written(layout, &layout.runs[number], scatters, writers, n_tasks)
    return n_tasks


cdef inline Needs row_needs(Survey rows, Py_ssize_t row, const int32_t* writers, const Cut* cuts,
                            Py_ssize_t open_task) noexcept nogil:
    cdef Py_ssize_t p, first = rows.indptr[row], stop = rows.diagonal[row]
    cdef Needs needs = Needs(0, False, stop - first + 2)
    for p in range(first, stop):
        add_needs(&needs, writers + rows.indices[p], 1, cuts, open_task)
    return needs


cdef Needs run_needs(Layout layout, const Run* run, bint scatters, const int32_t* writers,
                     const Cut* cuts, Py_ssize_t open_task) noexcept nogil:
    """Which tasks wrote the unknowns that the run reads."""
    cdef Needs needs = Needs(0, False, entry_count(run) + 2 * run.count)
    cdef Py_ssize_t member, t, width = width_of(run)
    cdef Row row
    for member in range(first_member(run), run.count - width + 1):
        row = row_of(layout, run, member + (width - 1 if layout.step < 0 else 0))
        for t in range(row.length):
            add_needs(&needs, writers + row.origin + row.columns[t], width, cuts, open_task)
        if scatters:
            add_needs(&needs, writers + row.number, width, cuts, open_task)
    return needs


cdef inline void add_needs(Needs* needs, const int32_t* writers, Py_ssize_t count, const Cut* cuts,
                           Py_ssize_t open_task) noexcept nogil:
    cdef Py_ssize_t t
    cdef int32_t differences = 0
    for t in range(1, count):
        differences |= writers[t] ^ writers[0]
    for t in range(count if differences else 1):
        needs.open_task |= writers[t] == open_task
        needs.latest = max(needs.latest, cuts[writers[t]].rank)


cdef void mark_written(Layout layout, const Run* run, bint scatters, int32_t* writers,
                       int32_t task) noexcept nogil:
    cdef Py_ssize_t member, t, width = width_of(run)
    cdef Row row
    for member in range(run.count - width + 1):
        row = row_of(layout, run, member + (width - 1 if layout.step < 0 else 0))
        fill(writers + row.number, width, task)
        for t in range(row.length if scatters and member >= first_member(run) else 0):
            fill(writers + row.origin + row.columns[t], width, task)


cdef inline Py_ssize_t width_of(const Run* run) noexcept nogil:
    """In a stencil, each column of the lowest row starts a range of this many unknowns."""
    return run.count if run.kind == STENCIL else 1


cdef inline Py_ssize_t first_member(const Run* run) noexcept nogil:
    """A node's last row names all of the node's unknowns."""
    return run.count - 1 if run.kind == NODE else 0


cdef inline void fill(int32_t* writers, Py_ssize_t count, int32_t task) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(count):
        writers[t] = task
