"""Algebraic multigrid: its levels, their coarsening, and the cycle."""

cimport cython
from libc.math cimport copysign, fabs, isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport mcsparse._cpu.sparse.inlining  # no-cython-lint
from mcsparse._cpu.laplacian.memory cimport address, reallocate
from mcsparse._cpu.laplacian.sharing cimport share
from mcsparse._cpu.parallel.atomics cimport prefetch
from mcsparse._cpu.parallel.team cimport MAX_BLOCKS, Block, Team

import numpy as np

include "level.pxi"
include "aggregation.pxi"
include "transfers.pxi"
include "cycle.pxi"
