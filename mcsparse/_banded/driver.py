"""From the arguments of a public call to the back end, and from its status to the result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsparse._arguments import (
    VALUE_DTYPES,
    Array,
    as_array,
    check_choice,
    check_flag,
    check_out,
    check_workers,
    value_dtype,
)
from mcsparse._backends import CPU, Backend, backend_of
from mcsparse._banded import shapes
from mcsparse._banded.band import METHODS, Band
from mcsparse._errors import SingularMatrixError

_WEAK_TYPES = (bool, int, float, complex)
_SYSTEMS_SHOWN = 5
OPERANDS = {len(names) + 1: (*names, "B") for names in shapes.NAMES.values()}
_BACKEND_OF_CLASS: dict[type, Backend] = {}


def solve(
    operands: Sequence[Any],
    axis: Any,
    method: str,
    periodic: bool,
    errors: str,
    out: Any,
    workers: int | None,
) -> Array:
    """Solve for either bandwidth. `operands` holds the diagonals, then the right-hand side."""
    axis, periodic, workers = check_options(axis, method, periodic, errors, workers)
    backend, arrays = as_arrays(OPERANDS[len(operands)], operands, out)
    axis = shapes.check_solve(tuple([array.shape for array in arrays]), axis, periodic)
    B = arrays.pop()
    result, B = (backend.xp.empty_like(B), B) if out is None else take_out(backend, out, B)
    if B.size:
        if out is not None:
            arrays = [separate(backend, diagonal, result) for diagonal in arrays]
        m, X = B.shape[axis], result
        if axis != B.ndim - 1:
            *arrays, B, X = shapes.axis_last([*arrays, B, X], axis, B.ndim)
        band = Band(tuple(arrays), m, periodic, method)
        check_alignment(backend, band, errors)
        failed = backend.kernels("banded").solve(band, B, X, workers, errors == "raise")
        if failed is not None and errors == "raise":
            raise failure(np.argwhere(backend.to_host(failed)))
    return result if out is None else out


def check_options(
    axis: Any, method: str, periodic: bool, errors: str, workers: int | None
) -> tuple[int | None, bool, int | None]:
    """The checked `axis`, `periodic` and `workers`."""
    check_choice(method, "method", METHODS)
    check_choice(errors, "errors", ("raise", "nan"))
    return shapes.check_axis(axis), check_flag(periodic, "periodic"), check_workers(workers)


def as_arrays(
    names: Sequence[str], values: Sequence[Any], out: Any = None
) -> tuple[Backend, list[Array]]:
    """The back end of `values`, and each of them as its array of the result's dtype."""
    kind = type(values[-1])
    backend = _BACKEND_OF_CLASS.get(kind)
    if backend and (out is None or type(out) is kind) and values[-1].dtype in VALUE_DTYPES:
        # The usual call needs no promotion, and tiny solves would spend most of their time on it.
        dtype, arrays = values[-1].dtype, []
        for value in values:
            if type(value) is kind and value.dtype is dtype:
                arrays.append(value)
            elif type(value) is float or type(value) is int:
                arrays.append(convert(backend, value, dtype))
            else:
                break
        else:
            return backend, arrays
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
    distinct = array[tuple(slice(None if step else 1) for step in array.strides)]
    return backend.xp.broadcast_to(distinct.astype(dtype), array.shape)


def take_out(backend: Backend, out: Any, B: Array) -> tuple[Array, Array]:
    """The checked `out`, and `B` as either that very array or one apart from it."""
    out = check_out(out, B.shape, B.dtype, backend)
    in_place = B is out or (backend.xp.may_share_memory(B, out) and _is_same_view(B, out))
    return out, out if in_place else separate(backend, B, out)


def separate(backend: Backend, array: Array, out: Array) -> Array:
    """`array`, or a copy if writing `out` could change it."""
    return copy(backend, array, array.dtype) if backend.xp.may_share_memory(array, out) else array


def _is_same_view(a: Array, b: Array) -> bool:
    start, other = (x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr for x in (a, b))
    return start == other and a.strides == b.strides


def check_alignment(backend: Backend, band: Band, errors: str) -> None:
    """Refuse ambiguous ends, except in a device call that promises not to synchronise."""
    if not band.periodic and (backend is CPU or errors == "raise"):
        shapes.refuse_column_alignment(band)


def failure(systems: np.ndarray) -> SingularMatrixError:
    """The exception for failures at these batch positions."""
    count, ndim = systems.shape
    shown = ", ".join(str(tuple(position)) for position in systems[:_SYSTEMS_SHOWN].tolist())
    which = f"{count} of the systems, at batch position {shown}{', ...' * (count > _SYSTEMS_SHOWN)}"
    return SingularMatrixError(
        f"{which if ndim else 'the system'} met a zero pivot or a non-finite value: the matrix is "
        "singular, holds NaN or inf (or B does), or needs method='pivot' and had 'nopivot'. "
        "errors='nan' returns such systems as NaN",
        systems,
    )
