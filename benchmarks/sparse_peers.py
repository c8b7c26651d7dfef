"""Other libraries' IC(0) and ILU(0), each behind the same small interface.

A peer is made from a SciPy matrix outside the timing. `set_up()` factors it from nothing, and
`refactor()` and `apply(b)` exist where the library has them.
"""

import ctypes
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from harness import optional


class Petsc:
    PETSc = optional("petsc4py.PETSc")
    installed = PETSc is not None

    def __init__(self, A, hermitian):
        self.matrix = self.PETSc.Mat().createAIJ(A.shape, csr=(A.indptr, A.indices, A.data))
        self.kind = "icc" if hermitian else "ilu"
        self.b, self.x = self.matrix.createVecs()
        self.pc = None

    def set_up(self):
        if self.pc is not None:
            self.pc.destroy()
        self.pc = self.PETSc.PC().create()
        self.pc.setType(self.kind)
        self.pc.setOperators(self.matrix)
        self.pc.setUp()

    def refactor(self):
        self.matrix.stateIncrease()
        self.pc.setUp()

    def apply(self, b):
        self.b.placeArray(b)
        self.pc.apply(self.b, self.x)
        self.b.resetArray()
        return self.x.array_r


class Ilupp:
    ilupp = optional("ilupp")
    installed = ilupp is not None

    def __init__(self, A, hermitian):
        self.A = sp.csr_matrix(A)
        self.make = self.ilupp.IChol0Preconditioner if hermitian else self.ilupp.ILU0Preconditioner

    def set_up(self):
        self.M = self.make(self.A)

    def apply(self, b):
        return self.M @ b


class _MklDescription(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("type", "mode", "diag")]


def _address(array):
    return ctypes.c_void_p(array.ctypes.data)


class Mkl:
    """dcsrilu0 and two optimised sweeps. MKL has no IC(0), whose apply this equals."""

    library = next(Path(sys.prefix, "lib").glob("libmkl_rt.so*"), None)
    installed = library is not None
    _TRIANGLES = (_MklDescription(23, 40, 51), _MklDescription(23, 41, 50))  # unit L, then U
    _NO_TRANSPOSE, _ONE_BASED = 10, 1

    def __init__(self, A, hermitian):
        self.mkl = ctypes.CDLL(self.library)
        self.n, self.data = A.shape[0], A.data
        self.indptr, self.indices = A.indptr + 1, A.indices + 1
        self.y, self.x = np.empty((2, self.n))
        self.handle = ctypes.c_void_p()

    def set_up(self):
        mkl, self.factors = self.mkl, np.empty_like(self.data)
        if self.handle:
            mkl.mkl_sparse_destroy(self.handle)
        size, error = np.array([self.n], np.int32), np.zeros(1, np.int32)
        integers, reals = np.zeros(128, np.int32), np.zeros(128)
        arrays = size, self.data, self.indptr, self.indices, self.factors, integers, reals, error
        mkl.dcsrilu0(*map(_address, arrays))
        arrays = self.indptr, self.indptr[1:], self.indices, self.factors
        handle = ctypes.byref(self.handle)
        mkl.mkl_sparse_d_create_csr(handle, self._ONE_BASED, self.n, self.n, *map(_address, arrays))
        for triangle in self._TRIANGLES:
            mkl.mkl_sparse_set_sv_hint(self.handle, self._NO_TRANSPOSE, triangle, 1000)
        mkl.mkl_sparse_optimize(self.handle)

    def apply(self, b):
        one = ctypes.c_double(1)
        for triangle, vectors in zip(self._TRIANGLES, [(b, self.y), (self.y, self.x)], strict=True):
            addresses = map(_address, vectors)
            self.mkl.mkl_sparse_d_trsv(self._NO_TRANSPOSE, one, self.handle, triangle, *addresses)
        return self.x


PEERS = {
    name: peer
    for name, peer in {"PETSc": Petsc, "MKL": Mkl, "ilupp": Ilupp}.items()
    if peer.installed
}
