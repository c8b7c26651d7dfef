"""Share some numbered tasks among a team's threads."""

from mcsparse._cpu.parallel.team cimport MAX_BLOCKS, Block, Kernel, Team


cdef inline int share(Team team, Kernel kernel, const void* job, Py_ssize_t count) except -1 nogil:
    """Run `kernel` with each index below `count`, which is at most 64. `team` may be None."""
    cdef Kernel kernels[2]
    cdef Py_ssize_t bounds[MAX_BLOCKS + 1]
    cdef Block part
    cdef Py_ssize_t index
    if count > 1 and team is not None:
        kernels[0] = kernels[1] = kernel
        for index in range(count + 1):
            bounds[index] = index
        with gil:
            return team.run_parts(kernels, NULL, job, bounds, count)
    for index in range(count):
        part.index = index
        kernel(NULL, job, &part)
    return 0
