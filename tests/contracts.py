"""For mypy alone: each back end's kernels must meet the one contract."""

from mcsparse._banded.band import BandedKernels
from mcsparse._cpu import banded as cpu_banded
from mcsparse._cpu import sparse as cpu_sparse
from mcsparse._cpu import vectors as cpu_vectors
from mcsparse._cuda import banded as cuda_banded
from mcsparse._cuda import sparse as cuda_sparse
from mcsparse._cuda import vectors as cuda_vectors
from mcsparse._krylov.interface import VectorKernels
from mcsparse._sparse.interface import SparseKernels

BANDED: list[BandedKernels] = [cpu_banded, cuda_banded]
SPARSE: list[SparseKernels] = [cpu_sparse, cuda_sparse]
VECTORS: list[VectorKernels] = [cpu_vectors, cuda_vectors]
