"""Level scheduling: cut a layout's runs into tasks, and order them by dependency level.

Threads draw tasks by ticket and wait for earlier tasks, not at barriers, after Park,
Smelyanskiy, Sundaram and Dubey (ISC 2014).
"""

from libc.stdint cimport int32_t, int64_t

from mcsparse._cpu.sparse.layout cimport NODE, STENCIL, Layout, Row, Run, entry_count, row_of

import numpy as np

# A rank is level * LEVEL + task number, so the largest rank marks the last task to be drawn.
cdef int64_t LEVEL = <int64_t>1 << 32


cdef class Queue:
    """One pass over a table of tasks, shared by the threads that make it."""

    def __init__(self, const int32_t[:, ::1] tasks, bint counts_rows):
        self.tasks, self.counts_rows = tasks, counts_rows
        self.progress = np.zeros(FIRST_FLAG + tasks.shape[0], np.int64)


def plan_tasks(Layout layout, Py_ssize_t task_work, bint scatters):
    """The table of tasks in ticket order, and how many of them can run at once on average.

    A sweep that scatters runs backward and writes to its columns, so tasks that share a column
    keep their order. That also makes its sums independent of the number of threads.
    """
    cdef int32_t[::1] writers = np.zeros(layout.n + 1, np.int32)
    found = np.empty((layout.n_runs + 2, 4), np.int64)
    cdef int64_t[:, ::1] rows = found
    cdef Py_ssize_t n_tasks
    with nogil:
        n_tasks = cut_tasks(layout, task_work, scatters, &writers[0], <Cut*>&rows[0, 0])
    first, stop, work, latest = found[1:n_tasks + 1].T
    levels, last_needed = latest // LEVEL, latest % LEVEL - 1
    by_level = np.argsort(levels, kind="stable")
    waits_for = np.where(levels > 0, np.argsort(by_level)[last_needed] + 1, 0)
    longest = np.zeros(n_tasks + 1, np.int64)
    np.maximum.at(longest, levels, work)
    tasks = np.stack([first, stop, waits_for], axis=1)[by_level].astype(np.int32, order="C")
    return tasks, work.sum() / max(longest.sum(), 1)


cdef struct Cut:
    int64_t first, stop, work
    int64_t latest  # the largest rank among the tasks that it needs


cdef struct Needs:
    int64_t latest
    bint open_task


cdef Py_ssize_t cut_tasks(Layout layout, Py_ssize_t task_work, bint scatters, int32_t* writers,
                          Cut* cuts) noexcept nogil:
    """Tasks count from 1; `writers` holds the last task to write each unknown, or 0."""
    cdef Py_ssize_t turn, number, n_tasks = 0
    cdef Cut* task = NULL
    cdef const Run* run
    cdef Needs needs
    cdef int64_t rise
    cdef bint is_small, after_small = False
    for turn in range(layout.n_runs):
        number = layout.n_runs - 1 - turn if scatters else turn
        run = &layout.runs[number]
        needs = find_needs(layout, run, scatters, writers, cuts, n_tasks)
        if task != NULL:
            # End a task where the next run would delay it, or could start before it.
            rise = needs.latest // LEVEL - task.latest // LEVEL
            is_small = 4 * task.work < task_work
            if (task.work >= task_work or (rise > 0 and not is_small)
                    or (rise < 0 and not needs.open_task and not (is_small and after_small))):
                if needs.open_task:
                    needs.latest = max(needs.latest, rank_of(cuts, n_tasks))
                task, after_small = NULL, is_small
        if task == NULL:
            n_tasks += 1
            task = &cuts[n_tasks]
            task[0] = Cut(number, number + 1, 0, 0)
        task.first, task.stop = min(task.first, number), max(task.stop, number + 1)
        task.work += entry_count(run) + 2 * run.count
        task.latest = max(task.latest, needs.latest)
        mark_written(layout, run, scatters, writers, n_tasks)
    return n_tasks


cdef inline int64_t rank_of(const Cut* cuts, Py_ssize_t task) noexcept nogil:
    return (cuts[task].latest // LEVEL + 1) * LEVEL + task if task else 0


cdef Needs find_needs(Layout layout, const Run* run, bint scatters, const int32_t* writers,
                      const Cut* cuts, Py_ssize_t open_task) noexcept nogil:
    """Which tasks wrote the unknowns that the run reads."""
    cdef Needs needs = Needs(0, False)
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
        if t and writers[t] == writers[t - 1]:
            continue
        if writers[t] == open_task:
            needs.open_task = True
        else:
            needs.latest = max(needs.latest, rank_of(cuts, writers[t]))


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
