"""Index work on finished panels: preparing them for threads to sweep, and copying them out."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from mcsparse._cpu.supernodal.layout cimport Panel, address, integers, triangle

import numpy as np

_RECORD = np.dtype([("pointers", np.uintp, 3), ("width", np.int32), ("height", np.int32)], True)


def new_table(Py_ssize_t n_panels):
    """Room for the `Panel` records, whose sizes NumPy can then read."""
    return np.empty(n_panels, _RECORD)


def measure(table):
    """The values on one side of all panels, and their full rows."""
    cdef const Panel* panels = <Panel*>address(table)
    cdef Py_ssize_t k, values = 0, rows = 0
    for k in range(len(table)):
        values += n_values(&panels[k])
        rows += panels[k].height
    return values, rows


def separate_tasks(table, starts, task_starts):
    """Give each task its own copy, numbered from n on, of every later task's row that it holds.

    Threads then never write to one place. Returns where each task's copies start, and their rows.
    """
    cdef Panel* panels = <Panel*>address(table)
    cdef const int32_t* first = integers(starts)
    cdef const int32_t* bounds = integers(task_starts)
    cdef Py_ssize_t n_tasks = len(task_starts) - 1, n = first[len(table)], count = 0
    cdef Py_ssize_t task, panel, i, row, end
    copy_starts = np.empty(n_tasks + 1, np.int32)
    copied_rows = np.empty(table["height"].sum(dtype=np.int64), np.int32)
    copies = np.full(n, -1, np.int32)
    cdef int32_t* own = integers(copy_starts)
    cdef int32_t* copied = integers(copied_rows)
    cdef int32_t* copy_of = integers(copies)
    cdef int32_t* rows
    with nogil:
        for task in range(n_tasks):
            own[task], end = count, first[bounds[task + 1]]
            for panel in range(bounds[task], bounds[task + 1]):
                rows, i = panels[panel].rows, panels[panel].height - 1
                while i >= 0 and rows[i] >= end:
                    row = rows[i]
                    if copy_of[row] < own[task]:
                        copy_of[row], copied[count] = count, row
                        count += 1
                    rows[i] = n + copy_of[row]
                    i -= 1
        own[n_tasks] = count
    return copy_starts, copied_rows[:count].copy()


def link_tasks(starts, task_starts, copy_starts, copied_rows):
    """Find what the tasks of a sweep wait for.

    Returns the task that holds each copy's row; the copies sorted by that task, with the task that
    made each and where each task's begin; and the tasks' levels.
    """
    cdef const int32_t* first = integers(starts)
    cdef const int32_t* bounds = integers(task_starts)
    cdef const int32_t* own = integers(copy_starts)
    cdef const int32_t* copied = integers(copied_rows)
    cdef Py_ssize_t n_tasks = len(task_starts) - 1, count = len(copied_rows), task, k, holder
    links, tasks = np.empty((3, count), np.int32), np.zeros((2, n_tasks + 2), np.int32)
    holders = np.empty(first[bounds[n_tasks]], np.int32)
    cdef int32_t* holder_of = integers(holders)
    cdef int32_t* link = integers(links)
    cdef int32_t* inbox = integers(tasks)
    cdef int32_t* levels = inbox + n_tasks + 2
    with nogil:
        for task in range(n_tasks):
            for k in range(first[bounds[task]], first[bounds[task + 1]]):
                holder_of[k] = task
        for k in range(count):
            link[k] = holder_of[copied[k]]
            inbox[link[k] + 2] += 1
        for task in range(n_tasks):
            inbox[task + 2] += inbox[task + 1]
        for task in range(n_tasks):
            for k in range(own[task], own[task + 1]):
                holder = link[k]
                link[count + inbox[holder + 1]], link[2 * count + inbox[holder + 1]] = k, task
                inbox[holder + 1] += 1
                levels[holder] = max(levels[holder], levels[task] + 1)
    return *links, tasks[0, :n_tasks + 1], tasks[1, :n_tasks]


cdef inline Py_ssize_t n_values(const Panel* panel) noexcept nogil:
    return triangle(panel.width) + <Py_ssize_t>panel.width * panel.height


def narrow(table, int side, Py_ssize_t parts, chosen):
    """Move one side of the chosen panels to single precision, and return their new memory."""
    cdef Panel* panels = <Panel*>address(table)
    cdef const int32_t* which = integers(chosen)
    cdef Py_ssize_t n_chosen = len(chosen), count = 0, k, i
    cdef const double* source
    for k in range(n_chosen):
        count += n_values(&panels[which[k]]) * parts
    memory = np.zeros(count + 4, np.float32)
    cdef float* target = <float*>address(memory)
    with nogil:
        for k in range(n_chosen):
            source, count = <double*>panels[which[k]].sides[side], n_values(&panels[which[k]])
            for i in range(count * parts):
                target[i] = source[i]
            panels[which[k]].sides[side] = target
            target += count * parts
    return memory


def count_nonzeros(table, int side, dtype):
    cdef const Panel* panels = <Panel*>address(table)
    cdef Py_ssize_t n_panels = len(table), last = dtype.kind == "c", count = 0, k, i
    cdef bint is_single = dtype.char in "fF"
    cdef const float* singles
    cdef const double* doubles
    with nogil:
        for k in range(n_panels):
            singles, doubles = <float*>panels[k].sides[side], <double*>panels[k].sides[side]
            for i in range(n_values(&panels[k])):
                if is_single:
                    count += (singles[i << last] != 0) | (singles[(i << last) + last] != 0)
                else:
                    count += (doubles[i << last] != 0) | (doubles[(i << last) + last] != 0)
    return count


def copy_columns(table, int side, places, dtype):
    """One side's strict part in CSC arrays, zeros included. Row r is called ``places[r]``."""
    cdef const Panel* panels = <Panel*>address(table)
    cdef const int32_t* place = integers(places)
    cdef Py_ssize_t n_panels = len(table), size = dtype.itemsize, first = 0, panel, width, i, k
    cdef int64_t at
    widths, heights = table["width"].astype(np.int64), table["height"]
    ends = np.repeat(np.cumsum(widths) + heights, widths)
    indptr = np.concatenate([[0], np.cumsum(ends - np.arange(1, len(ends) + 1))])
    indices, data = np.empty(indptr[len(ends)], np.int32), np.empty(indptr[len(ends)], dtype)
    cdef const int64_t* start = <int64_t*>address(indptr)
    cdef int32_t* rows = integers(indices)
    cdef char* values = <char*>address(data)
    cdef const char* source
    with nogil:
        for panel in range(n_panels):
            source, width = <char*>panels[panel].sides[side], panels[panel].width
            for i in range(1, width + panels[panel].height):
                for k in range(min(i, width)):
                    at = start[first + k] + i - k - 1
                    rows[at] = first + i if i < width else place[panels[panel].rows[i - width]]
                    memcpy(values + at * size, source, size)
                    source += size
            first += width
    return data, indices, indptr
