"""Run Triton kernels on CuPy's current device and stream.

Triton serves as a compiler only. Its own launcher needs torch and a C compiler, and compiles
anew whenever a size becomes 1 or a multiple of 16.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

from mcsparse._backends import CUDA

Grid = int | tuple[int, ...]

_TYPES: dict[Any, str] = {
    np.dtype(name): code
    for code, names in {
        "fp32": ("float32", "complex64"),
        "fp64": ("float64", "complex128"),
        "i8": ("int8", "bool"),
        "u8": ("uint8",),
        "i16": ("int16",),
        "u16": ("uint16",),
        "i32": ("int32",),
        "u32": ("uint32",),
        "i64": ("int64",),
        "u64": ("uint64",),
    }.items()
    for name in names
}
_SCALAR_TYPES = {int: "i64", float: "fp64"} | {dtype.type: code for dtype, code in _TYPES.items()}
_CONSTANT_TYPES = {type(None), tl.constexpr}
_VECTOR_BYTES = 16
_POINTER_TYPES = {
    dtype: (f"*{code}:{dtype.itemsize}", f"*{code}:{_VECTOR_BYTES}")
    for dtype, code in _TYPES.items()
}
_UNUSED_SCRATCH = (0, 0)  # Triton appends two pointers to every kernel's parameters


def launch(kernel: Any, grid: Grid, *arguments: Any, **constants: Any) -> None:
    """Queue `kernel` on the current stream.

    Positional arguments may be arrays (seen as a pointer to the first element; to its real part
    if complex), ints (int64), floats (float64), NumPy scalars, None, `tl.constexpr` values and
    tuples of these. Keywords are the kernel's remaining, constexpr parameters, and compiler
    options such as `num_warps`, or `shared_bytes` for a kernel that addresses shared memory itself.
    Only types and constants cause a compilation, never values.
    """
    grid = grid if isinstance(grid, tuple) else (grid,)
    if 0 not in grid:
        _bind(kernel, grid, arguments, constants)()


def prepare(kernel: Any, grid: int, count: int, *arguments: Any, **constants: Any) -> Callable:
    """`launch` with the argument handling done once, for a call that repeats on one device.

    The kernel's first parameter is a tuple of `count` ints, such as addresses. That tuple is the
    one argument of each call.
    """
    return _prepare(kernel, (grid,), count, arguments, constants)


def _prepare(kernel: Any, grid: tuple, count: int, arguments: tuple, constants: dict) -> Callable:
    bound = _bind(kernel, grid, ((0,) * count, *arguments), constants)
    function, (_, block, values), shared = bound.func, bound.args, bound.keywords["shared_mem"]
    rest = values[count:]
    return lambda first: function(grid, block, first + rest, shared_mem=shared)


def _bind(kernel: Any, grid: tuple, arguments: tuple, constants: dict) -> functools.partial:
    values: list = []
    device = current_device()
    types = describe(arguments, values, device)
    function, block, shared = _load(kernel, types, tuple(constants.items()), device)
    return functools.partial(function, grid, block, (*values, *_UNUSED_SCRATCH), shared_mem=shared)


def describe(arguments: tuple, values: list, device: int = 0) -> tuple:
    """The types of `arguments`, nested alike. What the kernel gets at run time goes to `values`."""
    types: list = []
    for argument in arguments:
        kind = type(argument)
        if kind in _SCALAR_TYPES:
            types.append(_SCALAR_TYPES[kind])
        elif kind in _CONSTANT_TYPES:
            types.append(frozenset([getattr(argument, "value", None)]))
            continue
        elif issubclass(kind, tuple):
            types.append(describe(argument, values, device))
            continue
        else:
            is_aligned = not address(argument, device) % _VECTOR_BYTES
            types.append(_POINTER_TYPES[argument.dtype][is_aligned])
        values.append(argument)
    return tuple(types)


def address(array: Any, device: int) -> int:
    """Where the array's first element lies. A kernel would crash on another device's memory."""
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    memory = array.data
    if memory.device_id != device and memory.ptr:
        raise ValueError(
            f"an array is on GPU {memory.device_id} but the current device is {device}; "
            "move it, or make the call inside `with array.device:`"
        )
    return memory.ptr


@functools.cache
def _load(kernel: Any, types: tuple, constants: tuple, device: int) -> tuple[Any, tuple, int]:
    compiled = compile_kernel(kernel, types, dict(constants), capability())
    path = next(path for name, path in compiled.metadata_group.items() if name.endswith(".cubin"))
    function = CUDA.xp.RawModule(path=path).get_function(compiled.name)
    shared = dict(constants).get("shared_bytes", compiled.metadata.shared)
    if shared + function.shared_size_bytes > shared_limit():
        raise RuntimeError(
            f"this call needs {shared} bytes of shared memory and the GPU has {shared_limit()}; "
            "use a narrower dtype, or NumPy and SciPy arrays"
        )
    # Launches that differ only in `shared_bytes` get one function from CuPy, and so one limit.
    function.max_dynamic_shared_size_bytes = shared_limit() - function.shared_size_bytes
    return function, (32 * compiled.metadata.num_warps,), shared


def compile_kernel(kernel: Any, types: tuple, constants: dict, capability: int) -> Any:
    """Triton's compiled kernel, through its cache on disk. No GPU is needed."""
    # Gluon's kernels are the banded ones. The sparse ones reduce across a warp in one instruction.
    oldest = 75 if kernel.is_gluon() else 80
    if capability < oldest:
        raise RuntimeError(
            f"this call needs a GPU of compute capability {oldest / 10} or later, and the current "
            f"one has {capability / 10}; use NumPy and SciPy arrays instead"
        )
    named = kernel.arg_names[len(types) :]
    defaults = {p.name: p.default for p in kernel.params if p.has_default}
    types += tuple(frozenset([(defaults | constants)[name]]) for name in named)
    constexprs, attributes = {}, {}
    for path, leaf in _leaves(types):
        if isinstance(leaf, frozenset):
            (constexprs[path],) = leaf
        elif ":" in leaf:
            attributes[path] = [["tt.divisibility", int(leaf.partition(":")[2])]]
    signature = dict(zip(kernel.arg_names, _signature(types), strict=True))
    options = {
        key: value for key, value in constants.items() if key not in (*named, "shared_bytes")
    }
    source = GluonASTSource if kernel.is_gluon() else ASTSource
    return triton.compile(
        source(kernel, signature, constexprs, attributes),
        target=GPUTarget("cuda", capability, 32),
        options={"enable_fp_fusion": True, **options},
    )


def _leaves(types: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(types, tuple):
        for index, item in enumerate(types):
            yield from _leaves(item, (*path, index))
    else:
        yield path, types


def _signature(types: Any) -> Any:
    if isinstance(types, tuple):
        return tuple(map(_signature, types))
    return "constexpr" if isinstance(types, frozenset) else types.partition(":")[0]


def set_bits(array: Any) -> None:
    """Queue the setting of every bit of a contiguous array."""
    array.data.memset_async(0xFF, array.nbytes)


def finish() -> None:
    """Wait for the current stream."""
    CUDA.xp.cuda.get_current_stream().synchronize()


def ceil_div(a: int, b: int) -> int:
    """Triton's own takes microseconds on the host."""
    return -(-a // b)


def current_device() -> int:
    return CUDA.xp.cuda.runtime.getDevice()


def multiprocessors() -> int:
    """How many multiprocessors the current device has."""
    return _attribute("MultiProcessorCount")


def capability() -> int:
    """The current device's compute capability, as in 90 for 9.0."""
    return _attribute("ComputeCapability")


def shared_limit() -> int:
    """The most bytes of shared memory that a program can have on the current device."""
    return _attribute("MaxSharedMemoryPerBlockOptin")


def _attribute(name: str) -> int:
    return _attributes(current_device())[name]


@functools.cache
def _attributes(device: int) -> dict[str, int]:
    found = CUDA.xp.cuda.Device(device)
    return found.attributes | {"ComputeCapability": int(found.compute_capability)}
