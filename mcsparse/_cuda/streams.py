"""Keeps memory valid for work that outlives the call that queued it. Imports no GPU package."""

import ctypes
import functools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from mcsparse._backends import CUDA, is_on_device

P = ParamSpec("P")
T = TypeVar("T")

_NO_DESTRUCTOR_SYNC = _MOVE_REFERENCE = 1  # flags of CUDA's user objects

# What each captured call needs, by the address of a word that is set once its graph is gone.
_held: dict[int, list] = {}
_held_lock = threading.Lock()


def borrow(foreign: Any) -> Any:
    """A CuPy view of another library's array. Letting go of it waits for the current stream.

    DLPack makes our stream wait for the owner's, but not the reverse: the owner could read the
    array, change it or reuse its memory while our kernels still run.
    """
    view = CUDA.xp.from_dlpack(foreign)
    stream = CUDA.xp.cuda.get_current_stream()
    weakref.finalize(view, _return_loan, stream, view.data).atexit = False
    return view


def _return_loan(stream: Any, memory: Any) -> None:
    if not hold_for_graph(memory):
        stream.synchronize()


class Readers:
    """Keeps an object's arrays valid for the work that streams other than their own have queued.

    CuPy's pool would reuse them as soon as the object is dropped, or replaced by `refactor`.
    """

    def __init__(self, *owned: Any) -> None:
        self._events: dict[int, Any] = {}
        self._owned, self._home = owned, CUDA.xp.cuda.get_current_stream().ptr

    def add(self) -> None:
        """Call this after queueing work on the current stream."""
        stream = CUDA.xp.cuda.get_current_stream()
        if not hold_for_graph(self) and stream.ptr != self._home:
            self._events[stream.ptr] = stream.record(CUDA.xp.cuda.Event(disable_timing=True))

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        for event in () if is_finalizing() else self._events.values():
            event.synchronize()


def capturable(function: Callable[P, T]) -> Callable[P, T]:
    """Makes a CUDA graph that captures `function` own all that the call allocates.

    The graph would otherwise write to temporaries that have gone back to CuPy's pool.
    """

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        if not (
            "cupy" in sys.modules
            and _holds_device_array((*arguments, *keywords.values()))
            and _capturing_stream()
        ):
            return function(*arguments, **keywords)
        cuda, blocks = CUDA.xp.cuda, []
        allocator = cuda.get_allocator()

        def allocate(size: int) -> Any:
            blocks.append(allocator(size))
            return blocks[-1]

        hold_for_graph(blocks, arguments)
        with cuda.using_allocator(allocate):
            return function(*arguments, **keywords)

    return call


def hold_for_graph(*objects: Any) -> bool:
    """If the current stream is being captured, keep `objects` for as long as its graph lives."""
    stream = _capturing_stream()
    if stream:
        (driver, libc), graph, owner = _libraries(), ctypes.c_void_p(), ctypes.c_void_p()
        word, status = ctypes.c_void_p(libc.calloc(1, 8)), ctypes.c_int()
        found = ctypes.byref(status), None, ctypes.byref(graph), None, None
        _check(driver.cuStreamGetCaptureInfo_v2(ctypes.c_void_p(stream), *found))
        # CUDA calls the destructor on its own thread, perhaps after Python has ended. C's `time`
        # serves, since all that it does is to set the word.
        destructor = word, libc.time, 1, _NO_DESTRUCTOR_SYNC
        _check(driver.cuUserObjectCreate(ctypes.byref(owner), *destructor))
        _check(driver.cuGraphRetainUserObject(graph, owner, 1, _MOVE_REFERENCE))
        _held[word.value or 0] = list(objects)
    return bool(stream)


def _holds_device_array(value: Any) -> bool:
    """A call on the host must not touch CUDA, which may be absent, or broken by a fork."""
    return any(map(_holds_device_array, value)) if type(value) is tuple else is_on_device(value)


def _capturing_stream() -> int:
    """The handle of the current stream if it is being captured, else 0."""
    if _held:
        _release_unused()
    stream = CUDA.xp.cuda.get_current_stream()
    return stream.ptr if stream.ptr and stream.is_capturing() else 0


def _release_unused() -> None:
    with _held_lock:
        words = [word for word in list(_held) if ctypes.c_int64.from_address(word).value]
        released = [_held.pop(word) for word in words]
    for word in words:
        _libraries()[1].free(ctypes.c_void_p(word))
    released.clear()  # outside the lock, since a borrowed array among them comes back here


@functools.cache
def _libraries() -> tuple[ctypes.CDLL, ctypes.CDLL]:
    """CUDA's driver, whose user objects CuPy does not wrap, and C's library."""
    libc = ctypes.CDLL(None)
    libc.calloc.restype = ctypes.c_void_p
    return ctypes.CDLL("libcuda.so.1"), libc


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"could not give memory to the captured graph: CUDA error {status}")
