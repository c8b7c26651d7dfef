"""Hand out a layout's runs, a few at a time, to one thread or to many."""

from libc.stdint cimport int32_t, int64_t

from mcsparse._cpu.parallel.atomics cimport load_acquire, store_release, take_ticket, yield_core
from mcsparse._cpu.sparse.layout cimport Layout

cdef enum:
    SPINS_BEFORE_YIELD = 4096
    FIRST_FLAG = 16  # the ticket counter has cache lines to itself


cdef struct Task:
    int32_t first, stop  # its runs
    int32_t waits_for  # how many of the first tasks must be done before it starts


cdef class Queue:
    cdef const int32_t[:, ::1] tasks
    cdef bint counts_rows  # whether a task's bounds are row numbers, not runs
    cdef int64_t[::1] progress  # the ticket counter, then a done flag for each task


cdef struct Cursor:
    Py_ssize_t first, stop  # the runs to work on now
    # A lone thread takes a tile at a time, so it knows that the rows form a range.
    Py_ssize_t tile, first_row, n_rows
    Py_ssize_t n_tasks, ticket, known_done
    bint backward
    const Task* tasks  # NULL for a lone thread
    int64_t* progress


cdef inline Cursor start_cursor(Layout layout, Queue queue, bint backward) noexcept:
    cdef Py_ssize_t n_tiles = (layout.n + layout.tile_rows - 1) // layout.tile_rows
    cdef Cursor cursor = Cursor(0, 0, 0, 0, 0, n_tiles, -1, 0, backward, NULL, NULL)
    if queue is not None:
        cursor.tasks, cursor.n_tasks = <const Task*>&queue.tasks[0, 0], queue.tasks.shape[0]
        cursor.progress = &queue.progress[0]
    return cursor


cdef inline bint next_task(Layout layout, Cursor* cursor) noexcept nogil:
    """Report the current task done, and move to one whose inputs are ready; False at the end."""
    if cursor.tasks != NULL:
        return next_shared_task(cursor)
    cursor.ticket += 1
    if cursor.ticket == cursor.n_tasks:
        return False
    cursor.tile = cursor.n_tasks - 1 - cursor.ticket if cursor.backward else cursor.ticket
    cursor.first, cursor.stop = layout.tile_starts[cursor.tile], layout.tile_starts[cursor.tile + 1]
    cdef Py_ssize_t before = cursor.tile * layout.tile_rows
    cursor.n_rows = min(layout.tile_rows, layout.n - before)
    cursor.first_row = before if layout.step > 0 else layout.n - before - cursor.n_rows
    return True


cdef inline bint next_shared_task(Cursor* cursor) noexcept nogil:
    # A task waits only for earlier tickets, which running threads hold: no wait is endless.
    cdef int64_t* done = cursor.progress + <int>FIRST_FLAG
    cdef int64_t spins = 0
    if cursor.ticket >= 0:
        store_release(&done[cursor.ticket], 1)
    cursor.ticket = take_ticket(cursor.progress)
    if cursor.ticket >= cursor.n_tasks:
        return False
    cdef Task task = cursor.tasks[cursor.ticket]
    while cursor.known_done < task.waits_for:
        if load_acquire(&done[cursor.known_done]):
            cursor.known_done += 1
        else:
            spins += 1
            if spins > SPINS_BEFORE_YIELD:
                yield_core()
    cursor.first, cursor.stop = task.first, task.stop
    return True
