"""From the arguments of a public call to the back end, and from its status to the result."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcsparse._arguments import (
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
    names = (*shapes.NAMES[len(operands) - 1], "B")
    backend, arrays = as_arrays(names, operands, out)
    axis = shapes.check_solve(tuple([array.shape for array in arrays]), axis, periodic)
    *diagonals, B = arrays
    result, diagonals, B = prepare_out(backend, out, diagonals, B)
    if B.size:
        views = tuple([shapes.axis_last(diagonal, axis) for diagonal in diagonals])
        band = Band(views, B.shape[axis], periodic, method)
        check_alignment(backend, band, errors)
        run(backend.kernels("banded").solve, (band,), B, result, axis, errors, workers)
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
    backend = backend_of(**dict(zip(names, values, strict=True)), out=out)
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
    """`value` as an aligned array of `dtype`. What is broadcast stays so."""
    if not isinstance(value, backend.xp.ndarray):
        return backend.xp.full((), value, dtype)
    if value.dtype == dtype and (backend is not CPU or value.flags.aligned):
        return value
    return copy(backend, value, dtype)


def copy(backend: Backend, array: Array, dtype: np.dtype) -> Array:
    """A copy of `array` that stores once what `array` stores once."""
    if 0 not in array.strides:
        return array.astype(dtype)
    distinct = array[tuple(slice(None if step else 1) for step in array.strides)]
    return backend.xp.broadcast_to(distinct.astype(dtype), array.shape)


def prepare_out(
    backend: Backend, out: Any, diagonals: list[Array], B: Array
) -> tuple[Array, list[Array], Array]:
    """The array for the result, and the inputs, copied where writing it could change them."""
    if out is None:
        return backend.xp.empty_like(B), diagonals, B
    out = check_out(out, B.shape, B.dtype, backend)

    def separate(array: Array) -> Array:
        overlaps = backend.xp.may_share_memory(array, out)
        return copy(backend, array, array.dtype) if overlaps else array

    in_place = B is out or (B.strides == out.strides and _address(B) == _address(out))
    return out, [separate(diagonal) for diagonal in diagonals], out if in_place else separate(B)


def _address(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def check_alignment(backend: Backend, band: Band, errors: str) -> None:
    """Refuse ambiguous ends, except in a device call that promises not to synchronise."""
    if not band.periodic and (backend is CPU or errors == "raise"):
        shapes.refuse_column_alignment(band)


def run(
    kernel: Callable[..., Array | None],
    leading: tuple[Any, ...],
    B: Array,
    out: Array,
    axis: int,
    errors: str,
    workers: int | None,
) -> None:
    """Call a back end's solve with the system axis last, and raise for the systems that fail."""
    solution = shapes.axis_last(out, axis)
    rhs = solution if B is out else shapes.axis_last(B, axis)
    failed = kernel(*leading, rhs, solution, workers, errors == "raise")
    if errors == "raise" and failed is not None:
        raise failure(np.argwhere(to_host(failed)))


def to_host(array: Array) -> np.ndarray:
    """`array` as a NumPy array."""
    return array.get() if hasattr(array, "get") else array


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
