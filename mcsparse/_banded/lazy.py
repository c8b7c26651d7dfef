"""Dask arrays: the same solve on each block of systems. Dask is never imported from here first."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsparse._arguments import as_array, check_dtype, value_dtype
from mcsparse._backends import is_on_device
from mcsparse._banded import driver, shapes
from mcsparse._errors import SingularMatrixError


def is_lazy(*values: Any) -> bool:
    """Whether any of `values` is a Dask array."""
    lazy_class = getattr(sys.modules.get("dask.array"), "Array", None)
    return lazy_class is not None and lazy_class in [type(value) for value in values]


def solve(
    operands: Sequence[Any],
    axis: Any,
    method: str,
    periodic: bool,
    errors: str,
    out: Any,
    workers: int | None,
) -> Any:
    """As `driver.solve`, but nothing is computed yet."""
    import dask.array as da

    axis, periodic, workers = driver.check_options(axis, method, periodic, errors, workers)
    if out is not None:
        raise TypeError("out cannot be used with Dask arrays, which are immutable; use the result")
    names = driver.OPERANDS[len(operands)]
    operands = [check_operand(value, name) for name, value in zip(names, operands, strict=True)]
    axis = shapes.check_solve(tuple(np.shape(value) for value in operands), axis, periodic)
    dtype = value_dtype(*[getattr(value, "dtype", value) for value in operands])
    scalars = {k: value for k, value in enumerate(operands) if np.isscalar(value)}
    arrays = {
        name: value for name, value in zip(names, operands, strict=True) if not np.isscalar(value)
    }
    for name, array in arrays.items():
        _check_one_chunk(array, name, axis if array.ndim > 1 else 0)
    B = arrays["B"]
    if not B.size:
        return da.asarray(B).astype(dtype)

    views = _align(shapes.axis_last(list(arrays.values()), axis, B.ndim))
    # Each block learns where it lies from its share of these.
    positions = [
        da.arange(sum(chunks), chunks=(chunks,))[(..., *[None] * (B.ndim - 2 - k))]
        for k, chunks in enumerate(views[-1].chunks[:-1])
    ]
    cores = [f"(m{k})" if view.ndim else "()" for k, view in enumerate(views)]
    result = da.apply_gufunc(
        functools.partial(_solve_block, scalars, (method, periodic, errors, None, workers)),
        f"{','.join(['()'] * len(positions) + cores)}->{cores[-1]}",
        *positions,
        *views,
        meta=da.utils.meta_from_array(views[-1], dtype=dtype),
    )
    return da.moveaxis(result, -1, axis)


def check_operand(value: Any, name: str) -> Any:
    """`value` as a scalar or a numeric array of known shape; a lazy one stays so."""
    if not is_lazy(value):
        return (
            value
            if isinstance(value, int | float | complex) or is_on_device(value)
            else as_array(value, name)
        )
    check_dtype(value.dtype, name)
    if any(map(math.isnan, value.shape)):
        raise ValueError(f"{name} has shape {value.shape}; call {name}.compute_chunk_sizes() first")
    return value


def _check_one_chunk(array: Any, name: str, axis: int) -> None:
    """Refuse a system axis that is split: joining it could take any amount of memory."""
    if is_lazy(array) and array.ndim and array.numblocks[axis] > 1:
        raise ValueError(
            f"{name} has {array.numblocks[axis]} chunks along axis {axis}, which would cut its "
            f"systems apart; pass {name}.rechunk({{{axis}: -1}})"
        )


def _align(views: list[Any]) -> list[Any]:
    """Dask arrays whose batch axes are chunked as in the last one that has several chunks there."""
    import dask.array as da

    chunks = [(size,) for size in views[-1].shape]
    for view in filter(is_lazy, views):
        for k in range(view.ndim - 1):
            if view.numblocks[k] > 1 and view.shape[k] > 1:
                chunks[k] = tuple(filter(None, view.chunks[k]))
    wanted = [
        tuple(
            chunks[k] if size > 1 and k < view.ndim - 1 else -1 for k, size in enumerate(view.shape)
        )
        for view in views
    ]
    return [
        view.rechunk(own) if is_lazy(view) else da.from_array(view, own)
        for view, own in zip(views, wanted, strict=True)
    ]


def _solve_block(scalars: dict[int, Any], options: tuple[Any, ...], *blocks: Any) -> Any:
    n_batch_axes = blocks[-1].ndim - 1
    operands = list(blocks[n_batch_axes:])
    for place, value in scalars.items():
        operands.insert(place, value)
    try:
        return driver.solve(operands, -1, *options)
    except SingularMatrixError as error:
        corner = np.array([position.flat[0] for position in blocks[:n_batch_axes]], np.intp)
        raise driver.failure(error.systems + corner) from None
