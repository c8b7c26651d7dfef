"""Plain Python as part of a Triton kernel.

Triton's own front end has no lists or dictionaries, which an unrolled elimination needs in order
to skip structural zeros. So a kernel keeps only its run-time control flow, and calls methods of
a Python object that `begin` makes. They run while it compiles; each operation on a `Value` emits
one instruction.

The kernels are in Gluon, Triton's dialect with explicit layouts. It guarantees one element to a
thread, and skips the search for layouts, which takes minutes on kernels this long.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import triton.language as tl
from triton.experimental.gluon import language as gl

WARP = 32  # threads

_compiling = threading.local()


class Value:
    """A Triton scalar, or a tensor with one element in each thread.

    Where a thread solves for several right-hand sides, a value that depends on them is a *bundle*
    with a tensor for each. So the same code serves, and does the matrix's work only once.
    """

    def __init__(self, *tensors: tl.tensor) -> None:
        self.tensors, self.tensor = tensors, tensors[0]

    @property
    def dtype(self) -> tl.dtype:
        return self.tensor.dtype

    def to(self, dtype: tl.dtype, bitcast: bool = False) -> "Value":
        return call(tl.cast, self, dtype, bitcast=bitcast)

    def _operator(name: Any) -> Callable[..., "Value"]:
        return lambda *operands: call(getattr(tl.tensor, f"__{name}__"), *operands)

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("rsub")
    __floordiv__, __mod__ = _operator("floordiv"), _operator("mod")
    __lshift__, __rshift__ = _operator("lshift"), _operator("rshift")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lt__, __gt__, __ge__ = _operator("lt"), _operator("gt"), _operator("ge")
    equals, differs = _operator("eq"), _operator("ne")

    def __neg__(self) -> "Value":
        return self * -1  # Triton's own is 0 - x, which costs an addition

    def __invert__(self) -> "Value":
        return self.equals(False)

    def __abs__(self) -> "Value":
        return call(tl.abs, self)


def call(function: Callable, *arguments: Any, **keywords: Any) -> Any:
    """Apply a built-in function of Triton's language to values."""
    if _compiling.semantic:  # the interpreter has none
        keywords["_semantic"] = _compiling.semantic()
    return for_each(functools.partial(function, **keywords), *arguments)


def for_each(function: Callable, *arguments: Any) -> Any:
    """Apply a function of tensors to values, once for each member of the bundles among them."""
    return _gather([function(*_unwrap(arguments, k)) for k in range(_count(arguments))])


def bundle(values: Iterable[Value]) -> Value:
    return Value(*(value.tensor for value in values))


def thread_index(threads: int) -> Value:
    """Each thread's own number. All tensors take its layout, in which a pair is in one thread."""
    pairs = gl.BlockedLayout([1, 2], [WARP, 1], [threads // WARP, 1], [1, 0])
    return call(gl.arange, 0, threads, gl.SliceLayout(1, pairs))


def constant(value: float, dtype: tl.dtype) -> Value:
    return call(tl.cast, value, dtype)


def where(condition: Value, a: Value | float, b: Value | float) -> Value:
    return call(tl.where, condition, a, b)


def minimum(a: Value, b: Value | int) -> Value:
    return call(tl.minimum, a, b)


def maximum(a: Value, b: Value | int) -> Value:
    return call(tl.maximum, a, b)


def load_global(
    address: Value, offset: int, dtype: tl.dtype, count: int, mask: Value | None
) -> tuple[Value, ...]:
    """One real or two from `offset` bytes after `address`, or zeros outside `mask`."""
    pointers, mask = _side_by_side(address + offset, dtype, count, mask)
    loaded = call(tl.load, pointers, mask, None if mask is None else 0)
    return (loaded,) if count == 1 else call(tl.split, loaded)


def store_global(address: Value, offset: int, values: Sequence[Value], mask: Value | None) -> None:
    pointers, mask = _side_by_side(address + offset, values[0].dtype, len(values), mask)
    call(tl.store, pointers, values[0] if len(values) == 1 else call(tl.join, *values), mask)


def _side_by_side(address: Value, dtype: tl.dtype, count: int, mask: Value | None) -> tuple:
    """Pointers and their mask. The hints make one instruction move both reals of a pair."""
    if count == 1:
        return address.to(tl.pointer_type(dtype)), mask
    size, one, two = dtype.primitive_bitwidth // 8, tl.constexpr(1), tl.constexpr(2)
    pair = call(tl.join, address, address + size).to(tl.pointer_type(dtype))
    pair = call(tl.max_contiguous, call(tl.multiple_of, pair, (one, two * size)), (one, two))
    if mask is not None:
        mask = call(tl.max_constancy, call(tl.join, mask, mask), (one, two))
    return pair, mask


def barrier() -> None:
    call(tl.debug_barrier)


def pack(values: Iterable[Value]) -> tl.tuple:
    """For a kernel to carry round its loops."""
    return tl.tuple([value.tensor for value in values])


def unpack(tensors: tl.tuple) -> list[Value]:
    return [Value(tensor) for tensor in tensors]


def begin(make: Any, memory: tuple, program: Any, arguments: tuple, _semantic: Any = None) -> Any:
    """In a kernel: `make(memory, program, *arguments)`, with tensors as values."""
    _compiling.semantic = _semantic and weakref.ref(_semantic)  # or it is reported as a leak
    return _wrap(make)(_wrap(memory), _wrap(program), *_wrap(arguments))


setattr(begin, tl.core.TRITON_BUILTIN, True)


def _wrap(item: Any) -> Any:
    if isinstance(item, tuple | tl.tuple):
        return tuple(map(_wrap, item))
    if isinstance(item, tl.constexpr):
        return item.value
    return Value(item) if isinstance(item, tl.tensor) else item


def _unwrap(item: Any, k: int) -> Any:
    if isinstance(item, tuple | list):
        return tuple(_unwrap(each, k) for each in item)
    return item.tensors[k % len(item.tensors)] if isinstance(item, Value) else item


def _count(item: Any) -> int:
    if isinstance(item, tuple | list):
        return max(map(_count, item), default=1)
    return len(item.tensors) if isinstance(item, Value) else 1


def _gather(results: Any) -> Any:
    if isinstance(results[0], tuple | tl.tuple):
        return tuple(map(_gather, zip(*results, strict=True)))
    return Value(*results)
