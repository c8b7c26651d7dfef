"""For mypy alone: each back end's kernels must meet the one contract."""

from mcsparse._cpu import sparse as cpu_sparse
from mcsparse._cuda import sparse as cuda_sparse
from mcsparse._sparse.interface import SparseKernels

SPARSE: list[SparseKernels] = [cpu_sparse, cuda_sparse]
