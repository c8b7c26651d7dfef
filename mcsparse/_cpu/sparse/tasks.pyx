"""Level scheduling: cut a layout's runs into tasks, and order them by dependency level.

Threads draw tasks by ticket and wait for earlier tasks, not at barriers, after Park,
Smelyanskiy, Sundaram and Dubey (ISC 2014).
"""

from libc.stdint cimport int32_t, int64_t

from mcsparse._cpu.sparse.layout cimport Layout, Row, Run, entry_count, row_of

import numpy as np

# A stamp is level * LEVEL + task number, so the largest stamp marks the last task to be drawn.
cdef int64_t LEVEL = <int64_t>1 << 32
cdef int64_t OPEN = -1  # the stamp of rows in the task that is still growing


cdef class Queue:
    """One pass over a table of tasks, shared by the threads that make it."""

    def __init__(self, const int32_t[:, ::1] tasks):
        self.tasks = tasks
        self.progress = np.zeros(FIRST_FLAG + tasks.shape[0], np.int64)


def plan_tasks(Layout layout, Py_ssize_t task_work, bint scatters):
    """The table of tasks in ticket order, and how many of them can run at once on average.

    A sweep that scatters runs backward and writes to its columns, so tasks that share a column
    keep their order. That also makes its sums independent of the number of threads.
    """
    cdef int64_t[::1] stamps = np.zeros(layout.n + 1, np.int64)
    found = np.empty((layout.n_runs + 1, 4), np.int64)
    cdef int64_t[:, ::1] rows = found
    cdef Py_ssize_t n_tasks
    with nogil:
        n_tasks = cut_tasks(layout, task_work, scatters, &stamps[0], <Cut*>&rows[0, 0])
    first, stop, work, latest = found[:n_tasks].T
    levels, last_needed = latest // LEVEL, latest % LEVEL
    by_level = np.argsort(levels, kind="stable")
    waits_for = np.where(levels > 0, np.argsort(by_level)[last_needed] + 1, 0)
    longest = np.zeros(n_tasks + 1, np.int64)
    np.maximum.at(longest, levels, work)
    tasks = np.stack([first, stop, waits_for], axis=1)[by_level].astype(np.int32, order="C")
    return tasks, work.sum() / max(longest.sum(), 1)


cdef struct Cut:
    int64_t first, stop, work
    int64_t latest  # the largest stamp among the tasks that it needs


cdef Py_ssize_t cut_tasks(Layout layout, Py_ssize_t task_work, bint scatters, int64_t* stamps,
                          Cut* cuts) noexcept nogil:
    cdef Py_ssize_t turn, number, n_tasks = 0
    cdef Cut* task = NULL
    cdef const Run* run
    cdef int64_t latest, rise
    cdef bint needs_open_task, is_small, after_small = False
    for turn in range(layout.n_runs):
        number = layout.n_runs - 1 - turn if scatters else turn
        run = &layout.runs[number]
        latest = latest_stamp(layout, run, scatters, stamps, &needs_open_task)
        if task != NULL:
            # End a task where the next run would delay it, or could start before it.
            rise = latest // LEVEL - task.latest // LEVEL
            is_small = 4 * task.work < task_work
            if (task.work >= task_work or (rise > 0 and not is_small)
                    or (rise < 0 and not needs_open_task and not (is_small and after_small))):
                close_task(layout, task, n_tasks - 1, scatters, stamps)
                if needs_open_task:
                    latest = max(latest, stamp_of(task, n_tasks - 1))
                task, after_small = NULL, is_small
        if task == NULL:
            task = &cuts[n_tasks]
            task[0] = Cut(number, number + 1, 0, 0)
            n_tasks += 1
        task.first, task.stop = min(task.first, number), max(task.stop, number + 1)
        task.work += entry_count(run) + 2 * run.count
        task.latest = max(task.latest, latest)
        stamp_run(layout, run, scatters, stamps, OPEN)
    return n_tasks


cdef inline int64_t stamp_of(const Cut* task, Py_ssize_t number) noexcept nogil:
    return (task.latest // LEVEL + 1) * LEVEL + number


cdef void close_task(Layout layout, const Cut* task, Py_ssize_t number, bint scatters,
                     int64_t* stamps) noexcept nogil:
    cdef Py_ssize_t run
    for run in range(task.first, task.stop):
        stamp_run(layout, &layout.runs[run], scatters, stamps, stamp_of(task, number))


cdef int64_t latest_stamp(Layout layout, const Run* run, bint scatters, const int64_t* stamps,
                          bint* needs_open_task) noexcept nogil:
    """The largest stamp on the unknowns that the run reads."""
    cdef Py_ssize_t member, t
    cdef int64_t stamp, latest = 0, lowest = 0
    cdef Row row
    for member in range(run.count):
        row = row_of(layout, run, member)
        for t in range(row.length + scatters):
            stamp = stamps[row.origin + row.columns[t] if t < row.length else row.number]
            latest, lowest = max(latest, stamp), min(lowest, stamp)
    needs_open_task[0] = lowest == OPEN
    return latest


cdef void stamp_run(Layout layout, const Run* run, bint scatters, int64_t* stamps,
                    int64_t stamp) noexcept nogil:
    """Stamp the unknowns that the run writes."""
    cdef Py_ssize_t member, t
    cdef Row row
    for member in range(run.count):
        row = row_of(layout, run, member)
        stamps[row.number] = stamp
        for t in range(row.length if scatters else 0):
            stamps[row.origin + row.columns[t]] = stamp
