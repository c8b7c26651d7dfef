"""Stand-ins for `ptx` in Triton's interpreter. They also catch races on shared memory."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
import triton.language as tl
from triton.experimental.gluon import language as gl
from triton.runtime import interpreter

from mcsparse._cuda.banded import kernels, ptx
from mcsparse._cuda.banded.tracing import Value, for_each

_SHARED_WORDS = 2**16
_NOBODY, _SEVERAL = -1, -2


@contextlib.contextmanager
def interpreted_ptx() -> Iterator[None]:
    program = _Program()
    names = ("first_threads", "shared_memory", "load_shared", "store_shared", "estimate")
    names += ("any_thread", "raise_to", "start_copy", "finish_copies")
    stand_ins = {name: getattr(program, name) for name in names}
    stand_ins |= dict.fromkeys(("issue_loads", "prefetch"), lambda *hint: None)
    with (
        mock.patch.multiple(ptx, pinned=lambda x: x, **stand_ins),
        mock.patch.object(kernels, "range", _range_of_tensors, create=True),
        mock.patch.object(gl, "arange", lambda start, end, layout: tl.arange(start, end)),
        mock.patch.object(interpreter.interpreter_builder, "create_barrier", program.barrier),
    ):
        yield


def _range_of_tensors(*bounds):
    """The interpreter's loops count in Python's integers, and the compiler's in tensors."""
    is_wide = any(getattr(bound, "dtype", None) == tl.int64 for bound in bounds)
    for index in range(*bounds):
        yield tl.full((), index, tl.int64 if is_wide else tl.int32)


class _Program:
    """The shared memory of the running program, and which threads are inside a branch."""

    def __init__(self) -> None:
        self.memory = np.empty(_SHARED_WORDS, np.int32)
        self.copies = []
        self.barrier()

    def barrier(self) -> None:
        self.active = np.inf
        self.reader, self.writer = np.full((2, _SHARED_WORDS), _NOBODY, np.int16)

    def first_threads(self, count: Value) -> Value:
        self.active = _data(count).item()
        return count > 0

    def any_thread(self, condition: Value, shared: Value) -> Value:
        self.barrier()
        return Value(tl.full((), int(_data(condition).any()), tl.int32) > 0)

    def raise_to(self, address: Value, value: Value, mask: Value) -> None:
        def raise_one(address: Any, value: Any, mask: Any) -> tuple:
            base = self.memory.ctypes.data if address.dtype == tl.int32 else 0
            arrays = np.broadcast_arrays(*(each.handle.data for each in (address, value, mask)))
            for thread, (at, new, counts) in enumerate(zip(*arrays, strict=True)):
                if counts and thread < self.active:
                    word = ctypes.c_int32.from_address(base + int(at))
                    word.value = max(word.value, int(new))
            return ()

        for_each(raise_one, address, value, mask)

    def start_copy(self, target: Value, source: Value, size: int, exists: Value, mask: Any) -> None:
        """The target is NaN until the copy is waited for."""
        arrays = *map(_data, (target, source, exists)), True if mask is None else _data(mask)
        targets, sources, exists, mask = np.broadcast_arrays(*arrays)
        for thread in np.flatnonzero(mask):
            data = ctypes.string_at(int(sources[thread]), size) if exists[thread] else bytes(size)
            words = targets[thread] // 4 + np.arange(size // 4)
            self.memory[words] = -1
            self.copies.append((words, np.frombuffer(data, np.int32)))
        threads = np.flatnonzero(mask)
        self._record(targets[threads] // 4, threads, writes=True)

    def finish_copies(self) -> None:
        for words, data in self.copies:
            self.memory[words] = data
        self.copies = []

    def shared_memory(self) -> Value:
        self.memory[:] = -1  # NaN in both precisions
        self.barrier()
        return Value(tl.full((), 0, tl.int32))

    def load_shared(self, address: Value, offset: int, dtype: Any, count: int) -> tuple:
        def load_one(address: Any) -> tuple:
            pointer, mask = self._reach(address, dtype, None, writes=False)
            return tuple(tl.load(pointer + k, mask, 0) for k in range(count))

        return for_each(load_one, address + offset)

    def store_shared(self, address: Value, offset: int, values: Sequence[Value], mask: Any) -> None:
        def store_one(address: Any, values: tuple, mask: Any) -> None:
            pointer, mask = self._reach(address, values[0].dtype, mask, writes=True)
            for k, value in enumerate(values):
                tl.store(pointer + k, value, mask)

        for_each(store_one, address + offset, values, mask)

    def estimate(self, function: str, x: Value) -> Value:
        def flushed(values: np.ndarray) -> np.ndarray:
            return values * (abs(values) >= np.finfo(values.dtype).smallest_normal)

        exact = flushed(flushed(_data(x)) ** {"rcp": -1, "rsqrt": -0.5}[function])
        return Value(tl.tensor(interpreter.TensorHandle(exact, x.dtype), x.tensor.type))

    def _reach(self, address: Any, dtype: Any, mask: Any, writes: bool) -> tuple[Any, Any]:
        threads = address.handle.data.size
        running = tl.arange(0, threads) < min(self.active, threads)
        running = running if mask is None else running & mask
        chosen = np.flatnonzero(running.handle.data)
        self._record(address.handle.data[chosen] // 4, chosen, writes)
        return (address.to(tl.int64) + self.memory.ctypes.data).to(tl.pointer_type(dtype)), running

    def _record(self, words: np.ndarray, threads: np.ndarray, writes: bool) -> None:
        for last in (self.writer, self.reader)[: 1 + writes]:
            if ((last[words] != _NOBODY) & (last[words] != threads)).any():
                raise RuntimeError("threads share a word of memory with no barrier between them")
        last = self.writer if writes else self.reader
        last[words] = np.where(last[words] == _NOBODY, threads, last[words])
        last[words[last[words] != threads]] = _SEVERAL


def _data(value: Value) -> np.ndarray:
    return value.tensor.handle.data
