"""`pytest --gpu` runs tests that were written for host arrays on the GPU back end.

The sparse functions of `mcsparse` are replaced by ones that move their operands to the device,
and their results back.
"""

import contextlib
import functools
import weakref

import cupy
import cupyx.scipy.sparse
import numpy as np
import scipy.sparse as sp

import mcsparse
from mcsparse._backends import CPU, is_on_device
from mcsparse._operators.base import Operator

FUNCTIONS = (
    *("analyze", "ichol", "ichol0", "icholt", "ilu", "ilu0", "ilut"),
    *("solve_triangular", "triangular_solver"),
)

# Parts of test names. tests/cuda has the GPU's own tests of memory.
HOST_ONLY = (
    *("krylov/test_cpu.py", "spare room", "pickles_of_format_1", "pickle_from_a_later_release"),
    *("run_on_threads", "forked_child", "failed_allocation", "memory_does_not_grow"),
    *("buffer_size_bounds", "nbytes_is_what", "bsr", "bad_vectors_are_refused", "kernels_compile"),
    *("dia_input", "test_ctrl_c", "peak_memory_is_near", "factors_match_the_reference"),
    *("inside_solve_pickles", "single_precision_keeps_an_ill"),  # the GPU's indices weigh more
)

_REMOTE_ANALYSES = weakref.WeakValueDictionary()


def install():
    for name in FUNCTIONS:
        setattr(mcsparse, name, on_device(getattr(mcsparse, name)))


def on_device(function):
    @functools.wraps(function)
    def call(*operands, **options):
        if operands and is_on_device(operands[0]):
            return function(*operands, **options)
        operands = [to_device(operand) for operand in operands]
        out = options.get("out")
        for name in options.keys() & {"analysis", "out"}:
            options[name] = to_device(options[name])
        result = to_host(function(*operands, **options))
        if out is None:
            return result
        out[...] = result
        return out

    return call


def to_device(value):
    """Malformed index arrays arrive as they are. What a GPU cannot hold stays on the host."""
    if isinstance(value, Remote):
        return value.target
    if isinstance(value, tuple):
        return tuple(map(to_device, value))
    if sp.issparse(value):
        if max(value.shape) >= 2**31:
            return value
        value = value if value.format in ("csr", "csc", "coo") else value.tocsr()
        matrix = getattr(cupyx.scipy.sparse, f"{value.format}_matrix")(value.shape)
        for name in "data", *(("row", "col") if value.format == "coo" else ("indices", "indptr")):
            setattr(matrix, name, to_device(getattr(value, name)))
        return matrix
    if isinstance(value, list | range | np.ndarray) and not np.ma.isMaskedArray(value):
        with contextlib.suppress(ValueError):  # ragged lists
            if (array := np.asarray(value)).dtype.kind in "biufc":
                return cupy.asarray(array.astype(array.dtype.newbyteorder("=")))
    return value


def to_host(value):
    assert not isinstance(value, np.ndarray), "a GPU call gave a host array"
    if isinstance(value, tuple):
        return tuple(map(to_host, value))
    if cupyx.scipy.sparse.issparse(value):
        return sp.csr_array(value.get())
    if isinstance(value, Operator):
        return RemoteOperator(value)
    if isinstance(value, mcsparse.Analysis):
        return _REMOTE_ANALYSES.setdefault(id(value), Remote(value))
    if isinstance(value, cupy.ndarray):
        return value.get()
    return on_device(value) if callable(value) else value


class Remote:
    def __init__(self, target):
        self.target = target

    @property
    def __class__(self):
        return type(self.target)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return to_host(getattr(self.target, name))

    def __repr__(self):
        return repr(self.target)

    def __reduce_ex__(self, protocol):
        return to_host, (self.target,)


class RemoteOperator(Remote, Operator):
    _backend = CPU

    def __init__(self, target):
        Remote.__init__(self, target)
        Operator.__init__(self, target.dtype, target.shape)

    def refactor(self, A):
        self.target.refactor(to_device(A))
        return self

    def _solve(self, x, out, trans):
        x = np.asarray(x) if np.isscalar(x) else x
        return on_device(lambda x, out: self.target._solve(x, out, trans))(x, out=out)
