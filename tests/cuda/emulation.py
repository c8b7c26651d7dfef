"""The GPU back end on a machine without a GPU, for tests. NumPy arrays stand in for CuPy's.

This leans on the internals of Triton's interpreter.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import scipy.sparse
import triton.language as tl
from emulated_ptx import interpreted_ptx
from numpy.lib.array_utils import byte_bounds
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from mcsparse import _backends
from mcsparse._banded import dispatch, driver
from mcsparse._cuda import launch, streams

DEVICE = {
    "MultiProcessorCount": 2,
    "MaxSharedMemoryPerBlockOptin": 227 * 1024,
    "ComputeCapability": 90,
}
_SEES_LANGUAGE = SimpleNamespace(__globals__={"tl": tl, "core": tl.core})  # as a function would


@contextlib.contextmanager
def interpreted() -> Iterator[None]:
    """Run kernels in Triton's interpreter, one program after the other."""
    with _host_as_device(_interpret), interpreted_ptx():
        yield


@contextlib.contextmanager
def compiled_only() -> Iterator[list]:
    """Compile kernels instead of running them. Yields the growing list of compiled kernels."""
    compiled = []

    def record(kernel: Any, grid: tuple, arguments: tuple, constants: dict) -> None:
        types = launch.describe(arguments, [])
        compiled.append(launch.compile_kernel(kernel, types, constants, launch.capability()))

    with _host_as_device(record):
        yield compiled


@contextlib.contextmanager
def _host_as_device(run: Callable) -> Iterator[None]:
    def prepare(kernel: Any, grid: tuple, count: int, rest: tuple, constants: dict) -> Callable:
        return lambda first: run(kernel, grid, (first, *rest), constants)

    with (
        mock.patch.dict(vars(_backends.CUDA), xp=np, sparse=scipy.sparse),
        mock.patch.dict(driver._BACKEND_OF_CLASS, clear=True),
        mock.patch.object(_backends, "is_on_device", _is_array),
        mock.patch.object(_backends, "CPU", _backends.CUDA),  # the answer of `backend_of`
        mock.patch.object(dispatch, "CPU", _backends.CUDA),
        mock.patch.object(launch, "_bind", lambda *call: functools.partial(run, *call)),
        mock.patch.object(launch, "_prepare", prepare),
        mock.patch.object(launch, "current_device", lambda: run),  # keeps caches apart
        mock.patch.object(launch, "set_bits", lambda array: array.view(np.int8).fill(-1)),
        mock.patch.object(streams, "Readers"),
        mock.patch.object(launch, "finish", lambda: None),
        mock.patch.object(launch, "_attribute", DEVICE.get),
    ):
        yield


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or scipy.sparse.issparse(value)


def _interpret(kernel: Any, grid: tuple, arguments: tuple, constants: dict) -> None:
    values: list = []
    tensors = _as_tensors(launch.describe(arguments, values), iter(values))
    constants = {name: value for name, value in constants.items() if name in kernel.arg_names}
    grid = (*grid, 1, 1)[:3]
    builder = interpreter.interpreter_builder
    builder.set_grid_dim(*grid)
    # Triton would patch its language again at each nested call, which takes most of its time.
    language = interpreter._patch_lang(_SEES_LANGUAGE)
    language.set_attr(JITFunction, "__call__", lambda self, *a, **k: _rewritten(self.fn)(*a, **k))
    language.set_attr(tl.tensor, "__index__", lambda self: int(self.handle.data.item()))
    language.set_attr(builder, "binary_op", _with_boolean_comparisons(builder.binary_op))
    for access in "create_masked_load", "create_masked_store":
        language.set_attr(builder, access, _within(values, getattr(builder, access)))
    try:
        with np.errstate(all="ignore"):
            for program in itertools.product(*map(range, grid)):
                builder.set_grid_idx(*program)
                kernel(*tensors, **constants)
    finally:
        language.restore()


def _with_boolean_comparisons(binary_op: Callable) -> Callable:
    """The interpreter gives a comparison its operands' type, which spoils a mask once broadcast."""

    def typed(*operands: Any) -> Any:
        result = binary_op(*operands)
        return (
            interpreter.TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result
        )

    return typed


def _within(values: list, access: Callable) -> Callable:
    """Refuse addresses outside the kernel's arrays. A GPU would fault on them only at times."""
    bounds = np.array([byte_bounds(v) for v in values if isinstance(v, np.ndarray)], np.uint64)

    def checked(pointers: Any, *rest: Any) -> Any:
        mask = rest[access.__name__.endswith("store")]
        used = pointers.data[np.broadcast_to(mask.data, pointers.data.shape) != 0][:, None]
        if not ((bounds[:, 0] <= used) & (used < bounds[:, 1])).any(axis=1).all():
            raise IndexError("a kernel reached outside its arrays")
        return access(pointers, *rest)

    return checked if len(bounds) else access  # banded kernels get bare addresses


@functools.cache
def _rewritten(function: Callable) -> Callable:
    return interpreter.FunctionRewriter(function).rewrite_ast()


def _as_tensors(types: Any, values: Iterator) -> Any:
    if isinstance(types, tuple):
        return tuple(_as_tensors(item, values) for item in types)
    if isinstance(types, frozenset):
        return next(iter(types))
    kind, value = tl.str_to_ty(types.partition(":")[0], None), next(values)
    data = np.uint64(value.ctypes.data) if kind.is_ptr() else value
    return tl.tensor(interpreter.TensorHandle(np.array([data]), kind), kind)
