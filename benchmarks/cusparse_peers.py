"""cuSPARSE's IC(0), ILU(0) and prepared sweeps, called directly with their buffers kept."""

import ctypes

import cupy
import cupyx.cusparse
import cupyx.scipy.sparse
import numpy as np
from cupy_backends.cuda.libs import cusparse

POLICIES = cusparse.CUSPARSE_SOLVE_POLICY_NO_LEVEL, cusparse.CUSPARSE_SOLVE_POLICY_USE_LEVEL
_LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}
_CUDA_TYPES = {"f": 0, "d": 1, "F": 4, "D": 5}


def _call(name, *arguments):
    """CuPy loads the library, but does not wrap SpSV. Plain ints are passed as pointers."""
    arguments = [ctypes.c_void_p(a) if isinstance(a, int) else a for a in arguments]
    if status := getattr(_call.library, f"cusparse{name}")(*arguments):
        raise RuntimeError(f"cusparse{name} returned {status}")


class Sweep:
    """SpSV from `b` to `x`, analysed once."""

    def __init__(self, A, b, x, lower, unit=False, adjoint=False):
        handle = cupy.cuda.device.get_cusparse_handle()
        _call.library = getattr(_call, "library", None) or ctypes.CDLL("libcusparse.so.12")
        matrix = cupyx.cusparse.SpMatDescriptor.create(A)
        matrix.set_attribute(cusparse.CUSPARSE_SPMAT_FILL_MODE, int(not lower))
        matrix.set_attribute(cusparse.CUSPARSE_SPMAT_DIAG_TYPE, int(unit))
        vectors = [cupyx.cusparse.DnVecDescriptor.create(vector) for vector in (b, x)]
        one, self._descriptor, size = np.ones(1, A.dtype), ctypes.c_void_p(), ctypes.c_size_t()
        _call("SpSV_createDescr", ctypes.byref(self._descriptor))
        operation = 0 if not adjoint else 2 if A.dtype.kind == "c" else 1
        self._arguments = (
            *(handle, operation, one.ctypes.data, matrix.desc, vectors[0].desc, vectors[1].desc),
            *(_CUDA_TYPES[A.dtype.char], 0, self._descriptor),
        )
        _call("SpSV_bufferSize", *self._arguments, ctypes.byref(size))
        buffer = cupy.empty(size.value, np.int8)
        _call("SpSV_analysis", *self._arguments, buffer.data.ptr)
        self._kept = A, b, x, matrix, vectors, one, buffer

    def __call__(self):
        _call("SpSV_solve", *self._arguments)

    def __del__(self):
        _call("SpSV_destroyDescr", self._descriptor)


class Factorization:
    """csric02 ("ic", given a lower triangle) or csrilu02 ("ilu"), ready to apply."""

    def __init__(self, A, kind, policy):
        self.shape, self.dtype, self._kind, self._policy = A.shape, A.dtype, kind, policy
        self._factor, self._layout = A.copy(), cupyx.cusparse.MatDescriptor.create()
        self._info = getattr(cusparse, f"createCsr{kind}02Info")()
        pointers = (array.data.ptr for array in (self._factor.data, A.indptr, A.indices))
        handle = cupy.cuda.device.get_cusparse_handle()
        self._arguments = handle, A.shape[0], A.nnz, self._layout.descriptor, *pointers, self._info
        self._buffer = cupy.empty(self._routine("_bufferSize"), np.int8)
        self._routine("_analysis", policy, self._buffer.data.ptr)
        self.refactor(A)
        self.b, middle, self.x = (cupy.empty(A.shape[0], A.dtype) for _ in range(3))
        is_ic = kind == "ic"
        self._sweeps = (
            Sweep(self._factor, self.b, middle, lower=True, unit=not is_ic),
            Sweep(self._factor, middle, self.x, lower=is_ic, adjoint=is_ic),
        )

    def _routine(self, suffix, *arguments):
        name = f"{_LETTERS[self.dtype.char]}csr{self._kind}02{suffix}"
        return getattr(cusparse, name)(*self._arguments, *arguments)

    def refactor(self, A):
        """Only the factor: no check of its pivots, and no update of the sweeps."""
        self._factor.data[...] = A.data
        self._routine("", self._policy, self._buffer.data.ptr)

    def apply(self):
        """From `b` to `x`."""
        for sweep in self._sweeps:
            sweep()

    def matvec(self, b):
        self.b[...] = b
        self.apply()
        return self.x.copy()

    def __del__(self):
        getattr(cusparse, f"destroyCsr{self._kind}02Info")(self._info)
