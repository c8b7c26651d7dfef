"""CuPy's view of another library's GPU memory and stream.

Our kernels join that library's own stream, so its order of work and its reuse of memory hold for
them too, and nothing waits.
"""

import contextlib
import ctypes
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CUDA

_RELAXED_CAPTURE = 2


class _ForeignStream:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


@functools.lru_cache(maxsize=64)
def _stream(device: int, handle: int) -> Any:
    streams = CUDA.xp.cuda.Stream
    return streams.from_external(_ForeignStream(handle)) if handle else streams.null


@contextlib.contextmanager
def queued_on(device: int, stream: int) -> Iterator[None]:
    """Make a device and the stream with this handle current."""
    with CUDA.xp.cuda.Device(device), _stream(device, stream):
        yield


@contextlib.contextmanager
def allocating_in_capture() -> Iterator[None]:
    """Let this thread allocate memory and load kernels while a stream is being captured."""
    exchange, mode = _driver().cuThreadExchangeStreamCaptureMode, ctypes.c_int(_RELAXED_CAPTURE)
    exchange(ctypes.byref(mode))
    try:
        yield
    finally:
        exchange(ctypes.byref(mode))


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def view(
    address: int, shape: tuple[int, ...], dtype: Any, strides: tuple[int, ...] | None, owner: Any
) -> Array:
    """An array over memory of the current device. DLPack would make streams wait."""
    cupy = CUDA.xp
    if 0 in shape:
        return cupy.empty(shape, dtype)
    itemsize = np.dtype(dtype).itemsize
    size = itemsize * math.prod(shape)
    if strides is not None:
        size = itemsize + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    memory = cupy.cuda.UnownedMemory(address, size, owner, cupy.cuda.runtime.getDevice())
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)
