from libc.stdint cimport int32_t


cdef struct Run:
    # Rows of one length that are swept one after another.
    int32_t position  # of its first row in the sweep; the next run's gives the row count
    int32_t length    # entries in each row
    # Listed run (>= 0): where `columns` holds, for each row, its number and then its columns.
    # Stencil run (< 0): the rows are consecutive and share the offsets at `columns[~index]`.
    int32_t index


cdef class Layout:
    cdef readonly Py_ssize_t n, n_runs, n_entries
    cdef readonly int step  # 1 for a lower triangle, -1 for an upper one
    cdef readonly Py_ssize_t reach  # the largest distance of an entry from the diagonal
    cdef readonly double mean_reach
    cdef readonly object arrays
    cdef const Run* runs
    cdef const int32_t* columns
    cdef const int32_t* starts  # where each row's values begin; they end next to the diagonal


cdef inline Py_ssize_t row_count(const Run* run) noexcept nogil:
    return run[1].position - run.position


cdef inline Py_ssize_t row_of(Layout layout, const Run* run, Py_ssize_t member) noexcept nogil:
    if run.index >= 0:
        return layout.columns[run.index + member * (run.length + 1)]
    if layout.step > 0:
        return run.position + member
    return layout.n - 1 - run.position - member
