"""From the arguments of a public call to the back end, and from its status to the result."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcsparse._arguments import (
    VALUE_DTYPES,
    Array,
    as_array,
    check_choice,
    check_flag,
    check_out,
    check_workers,
    may_overlap,
    value_dtype,
)
from mcsparse._backends import CPU, Backend, backend_of
from mcsparse._banded import arrange, failures, review, shapes
from mcsparse._banded.band import FAILED, METHODS, Band, banded_kernels
from mcsparse._banded.shapes import Kind

_WEAK_TYPES = (bool, int, float, complex)
_SHAPE = operator.attrgetter("shape")
_VALUE_DTYPES = frozenset(VALUE_DTYPES)
_BACKEND_OF_CLASS: dict[type, Backend] = {}


class Options(NamedTuple):
    """The checked keywords of a call."""

    axis: int | None
    method: str
    periodic: bool
    trans: str
    errors: str
    workers: int | None
    check_finite: bool = True  # without it, NaN or inf in a system is no reason to raise
    corner: tuple[int, ...] = ()  # where this batch begins in a larger one


def check_options(*keywords: Any) -> Options:
    """`Options` from the values that the caller gave, in the order of its fields."""
    try:
        return _cached_options(*keywords)
    except TypeError:  # also for what cannot be hashed, which needs a better message
        pass
    return _options(*keywords)


def _options(
    axis: Any, method: Any, periodic: Any, trans: Any, errors: Any, workers: Any
) -> Options:
    check_choice(method, "method", METHODS)
    check_choice(trans, "trans", ("N", "T", "H"))
    check_choice(errors, "errors", ("raise", "nan"))
    axis, periodic = shapes.check_axis(axis), check_flag(periodic, "periodic")
    return Options(axis, method, periodic, trans, errors, check_workers(workers))


_cached_options = functools.lru_cache(maxsize=64, typed=True)(_options)


def solve(kind: Kind, backend: Backend, arrays: list[Array], options: Options, out: Any) -> Array:
    """Solve for any kind of band. `arrays` holds the diagonals, then the right-hand side."""
    layout = shapes.check_solve(kind, tuple(map(_SHAPE, arrays)), options.axis, options.periodic)
    xp, B = backend.xp, arrays.pop()
    result, B = (xp.empty_like(B), B) if out is None else take_out(backend, out, B)
    if B.size:
        if out is not None:
            arrays = [separate(backend, diagonal, result) for diagonal in arrays]
        band = arrange.band_of(xp, kind, layout, arrays, options.periodic, options.method)
        check_alignment(backend, kind, band, options.errors)
        B, X = (B, result) if B.ndim == 1 else arrange.vectors(B, result, layout.axis, layout.point)
        solve_band(kind, backend, band, B, X, options)
    return result if out is None else out


def solve_band(
    kind: Kind, backend: Backend, band: Band, B: Array, X: Array, options: Options
) -> None:
    """Solve a problem that is in the form of band.py, but for its transposition."""
    solved = arrange.to_solve(backend.xp, band, options.trans)
    status = banded_kernels(backend).solve(solved, B, X, options.workers, options.errors == "raise")
    if status is not None:
        conclude(backend, kind, band, B, X, status, options)


def conclude(
    backend: Backend, kind: Kind, band: Band, B: Array, X: Array, status: Array, options: Options
) -> None:
    """Finish the systems that are not yet solved, and raise for those that fail, if so asked."""
    if backend is not CPU and options.errors == "nan":
        return  # the device has judged them, and is not to be waited for
    status = backend.to_host(status)
    solved = arrange.to_solve(backend.xp, band, options.trans)
    failed = review.review_solutions(backend, solved, B, X, status)
    raising = failed & (options.errors == "raise")
    if not options.check_finite and raising.any():
        raising = failures.has_finite_input(backend, band, B, failed)
    systems, cause = np.argwhere(raising), ""
    if len(systems):
        is_lost = B is X and status[tuple(systems[0])] == FAILED
        known = None if is_lost else B
        cause = failures.find_cause(backend, band, kind.names, options.trans, known, raising)
    if (unmarked := failed & (status != FAILED)).any():
        X[None][backend.xp.asarray(unmarked[None])] = np.nan
    if len(systems):
        raise failures.failure(systems + options.corner if options.corner else systems, cause)


def check_alignment(backend: Backend, kind: Kind, band: Band, errors: str) -> None:
    """Refuse ambiguous ends, except in a device call that promises not to synchronise."""
    may_be_ambiguous = not (band.periodic or kind.by_columns or kind.blocks)
    if may_be_ambiguous and (backend is CPU or errors == "raise"):
        arrange.refuse_column_alignment(band)


def known_backend(array: Any) -> Backend | None:
    """The back end of `array`, if one of its class has been here before."""
    return _BACKEND_OF_CLASS.get(type(array))


def plain_arrays(backend: Backend, values: Sequence[Any], out: Any) -> list[Array] | None:
    """As `as_arrays`, for the usual call only: tiny solves would spend most of their time there."""
    kind, dtype, arrays = type(values[-1]), values[-1].dtype, []
    if dtype not in _VALUE_DTYPES or not (out is None or type(out) is kind):
        return None
    for value in values:
        if type(value) is kind and value.dtype is dtype:
            arrays.append(value)
        elif type(value) is float or type(value) is int:
            arrays.append(convert(backend, value, dtype))
        else:
            return None
    return arrays


def as_arrays(
    names: Sequence[str], values: Sequence[Any], out: Any = None
) -> tuple[Backend, list[Array]]:
    """The back end of `values`, and each of them as its array of the result's dtype."""
    backend = backend_of(**dict(zip(names, values, strict=True)), out=out)
    _BACKEND_OF_CLASS[backend.xp.ndarray] = backend
    values = [
        value if type(value) in _WEAK_TYPES else _as_array_or_scalar(value, name, backend)
        for name, value in zip(names, values, strict=True)
    ]
    dtype = value_dtype(*[getattr(value, "dtype", value) for value in values])
    return backend, [convert(backend, value, dtype) for value in values]


def _as_array_or_scalar(value: Any, name: str, backend: Backend) -> Array:
    # A copy of a scalar from the host would make the device wait; `convert` fills instead.
    return as_array(value, name)[()] if np.isscalar(value) else as_array(value, name, backend)


def convert(backend: Backend, value: Any, dtype: np.dtype) -> Array:
    """`value` as an array of `dtype`. What is broadcast stays so."""
    if not isinstance(value, backend.xp.ndarray):
        return np.array(value, dtype) if backend is CPU else backend.xp.full((), value, dtype)
    return value if value.dtype == dtype else copy(backend, value, dtype)


def copy(backend: Backend, array: Array, dtype: np.dtype) -> Array:
    """A copy of `array` that stores once what `array` stores once."""
    if 0 not in array.strides:
        return array.astype(dtype)
    return backend.xp.broadcast_to(arrange.distinct(array).astype(dtype), array.shape)


def take_out(backend: Backend, out: Any, B: Array) -> tuple[Array, Array]:
    """The checked `out`, and `B` as either that very array or one apart from it."""
    out = check_out(out, B.shape, B.dtype, backend)
    in_place = B is out or (may_overlap(B, out) and _is_same_view(B, out))
    return out, out if in_place else separate(backend, B, out)


def separate(backend: Backend, array: Array, out: Array) -> Array:
    """`array`, or a copy if writing `out` could change it."""
    return copy(backend, array, array.dtype) if may_overlap(array, out) else array


def _is_same_view(a: Array, b: Array) -> bool:
    start, other = (x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr for x in (a, b))
    return start == other and a.strides == b.strides
