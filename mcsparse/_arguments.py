"""The rules that every public call applies to its arguments."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np

from mcsparse._backends import CPU, Backend, require_untraced
from mcsparse._cuda import streams

Array = Any  # a NumPy or a CuPy array

VALUE_DTYPES = tuple(map(np.dtype, ("float32", "float64", "complex64", "complex128")))
_WIDEST_ITEMSIZE = {"b": 1, "i": 8, "u": 8, "f": 8, "c": 16}
_PLAIN_ITEMS = {int, float, complex, np.float64, np.ndarray}
_MOST_AXES = 64  # NumPy's limit


def as_array(value: Any, name: str, backend: Backend = CPU) -> Array:
    """`value` as a numeric array of the back end, without a copy where it is one already."""
    if type(value) is not backend.xp.ndarray:
        require_untraced(value, name)
        if hasattr(value, "resolve_neg"):  # DLPack would drop a tensor's lazy sign
            value = value.resolve_conj().resolve_neg()
        if backend is not CPU and hasattr(value, "__dlpack__"):
            value = streams.borrow(value)
        else:
            value = backend.xp.asarray(_as_host_array(value, name))
    check_dtype(value.dtype, name)
    return value


def _as_host_array(value: Any, name: str) -> np.ndarray:
    if hasattr(value, "tocsr"):
        raise TypeError(f"{name} is sparse but must be dense; pass {name}.toarray()")
    if hasattr(value, "__dask_graph__"):  # its own conversion drops masks
        value = value.compute()
    _require_unmasked(value, name)
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    _require_unmasked(array, name)  # a file's variable may turn out to be masked
    check_dtype(array.dtype, name)
    return array


def _require_unmasked(value: Any, name: str, depth: int = 0) -> None:
    if hasattr(value, "_mask") and np.ma.is_masked(value):
        raise TypeError(f"{name} has masked entries; choose their values with .filled(...)")
    is_list = isinstance(value, list | tuple) and depth < _MOST_AXES
    if is_list and not set(map(type, value)) <= _PLAIN_ITEMS:
        for item in value:
            _require_unmasked(item, name, depth + 1)


def may_overlap(a: Array, b: Array) -> bool:
    """Whether two arrays' ranges of addresses meet. CuPy's own test misses DLPack views."""
    if isinstance(a, np.ndarray):
        return np.may_share_memory(a, b)
    (a_start, a_stop), (b_start, b_stop) = _address_range(a), _address_range(b)
    return bool(a.size and b.size) and a_start < b_stop and b_start < a_stop


def _address_range(array: Array) -> tuple[int, int]:
    spans = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    below, above = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    return array.data.ptr + below, array.data.ptr + above + array.itemsize


def plain_array(array: Array, dtype: Any, xp: Any) -> Array:
    """`array` as the kernels need it: contiguous, aligned and in native byte order."""
    array = xp.ascontiguousarray(array, dtype)
    return array.copy() if xp is np and not array.flags.aligned else array


def check_dtype(dtype: np.dtype, name: str) -> None:
    """Refuse what no kernel type can hold: long double, objects, text and dates."""
    if not 0 < dtype.itemsize <= _WIDEST_ITEMSIZE.get(dtype.kind, 0):
        raise TypeError(
            f"{name} has dtype {dtype}; it must be float32, float64, complex64, complex128 "
            "or a narrower number type"
        )


def value_dtype(*operands: Any) -> np.dtype:
    """The kernel dtype for these arrays, dtypes and (weak) Python scalars."""
    dtype = np.result_type(*operands)
    if dtype.kind not in "fc":
        return np.dtype(np.float64)
    return np.promote_types(dtype, np.float32)


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype, backend: Backend = CPU) -> Array:
    """`out` as a writable array of the back end with exactly the result's shape and dtype."""
    if backend is CPU and not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if type(out) is not backend.xp.ndarray:
        _require_mutable(out)
    array = as_array(out, "out", backend)
    if array.shape != shape:
        raise ValueError(f"out has shape {array.shape} but the result has shape {shape}")
    if array.dtype != dtype:
        raise TypeError(f"out has dtype {array.dtype} but the result has dtype {dtype}")
    if backend is CPU and not array.flags.writeable:
        raise ValueError("out is read-only; pass a writable array")
    if 0 in array.strides and array.size > 1 and _repeats_elements(array):
        raise ValueError("out is a broadcast view, whose elements share memory; pass a real array")
    return array


def _require_mutable(out: Any) -> None:
    """DLPack lends the memory of any array, whether or not a write to it means anything."""
    if type(out).__module__.startswith("jax") or not hasattr(out, "__setitem__"):
        raise TypeError(f"out is an immutable {type(out).__name__}; use the result instead")
    if hasattr(out, "is_neg") and (out.is_neg() or out.is_conj()):
        raise ValueError("out is a negated or conjugated view; pass a plain tensor")


def _repeats_elements(array: Array) -> bool:
    return any(step == 0 and n > 1 for step, n in zip(array.strides, array.shape, strict=True))


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    """Refuse anything but one of the given words."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, choices))}")


def check_flag(value: Any, name: str) -> bool:
    """Refuse anything but a boolean: the string "False" would be true."""
    if type(value) is bool:
        return value
    if not (isinstance(value, int | np.bool_ | np.integer) and value in (0, 1)):
        raise TypeError(f"{name} is {value!r}; it must be True or False")
    return bool(value)


def check_count(value: Any, name: str, minimum: int) -> int:
    """`value` as an int of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} is {value!r}; it must be an integer")
    if int(value) < minimum:
        raise ValueError(f"{name} is {value}; it must be at least {minimum}")
    return int(value)


def check_workers(workers: Any) -> int | None:
    """`workers` as a positive int, or None for the default."""
    return None if workers is None else check_count(workers, "workers", 1)
