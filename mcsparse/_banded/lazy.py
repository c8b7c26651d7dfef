"""Dask arrays: the same solve on each block of systems. Dask is never imported from here first."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsparse._arguments import as_array, check_dtype, value_dtype
from mcsparse._backends import is_on_device
from mcsparse._banded import arrange, driver, shapes
from mcsparse._banded.driver import Options
from mcsparse._banded.shapes import Kind, Shape


def is_lazy(*values: Any) -> bool:
    """Whether any of `values` is a Dask array."""
    lazy_class = getattr(sys.modules.get("dask.array"), "Array", None)
    return lazy_class is not None and lazy_class in [type(value) for value in values]


def solve(kind: Kind, operands: Sequence[Any], options: Options, out: Any) -> Any:
    """As `driver.solve`, but nothing is computed yet."""
    import dask.array as da

    if out is not None:
        raise TypeError("out cannot be used with Dask arrays, which are immutable; use the result")
    names = (*kind.names, "B")
    operands = [check_operand(value, name) for name, value in zip(names, operands, strict=True)]
    sizes = tuple(map(shapes.shape_of, operands))
    axis, _, batch, point, _ = shapes.check_solve(kind, sizes, options.axis, options.periodic)
    dtype = value_dtype(*[getattr(value, "dtype", value) for value in operands])
    B = operands[-1]
    if not B.size:
        return da.asarray(B).astype(dtype)

    batch_axes = [k for k in range(len(batch) + 1) if k != axis]
    indices = [
        _index(k, len(sizes[k]), len(point) * (1 if name == "B" else 2), batch_axes)
        for k, name in enumerate(names)
    ]
    chunks: dict[int, tuple[int, ...]] = {k: (B.shape[k],) for k in batch_axes}
    for name, value, index in zip(names, operands, indices, strict=True):
        if is_lazy(value):
            _check_one_chunk(value, name, axis, len(point))
            chunks |= {
                k: tuple(filter(None, value.chunks[k]))
                for k in batch_axes
                if k in index and value.numblocks[k] > 1 and value.shape[k] > 1
            }
    arguments: list[Any] = []
    for k in batch_axes:  # each block learns where it lies from its share of these
        arguments += da.arange(B.shape[k], chunks=(chunks[k],)), (k,)
    for value, index in zip(operands, indices, strict=True):
        arguments += (
            (value, None) if np.isscalar(value) else (_chunked(value, index, chunks), index)
        )
    task = _Task(kind, options._replace(axis=axis), sizes, indices)
    return da.blockwise(
        task,
        indices[-1],
        *arguments,
        adjust_chunks={k: chunks.get(k, (n,)) for k, n in zip(indices[-1], B.shape, strict=True)},
        align_arrays=False,
        meta=_meta(arguments[-2], dtype),
        token="solve-banded",
    )


@dataclass(frozen=True)
class _Task:
    """Solves one block. It takes the block's positions along each batch axis, then its operands."""

    kind: Kind
    options: Options
    shapes: tuple[Shape, ...]  # of the whole operands
    indices: list[tuple[int, ...]]

    def __call__(self, *arguments: Any) -> Any:
        names, options = (*self.kind.names, "B"), self.options
        positions, operands = arguments[: -len(names)], arguments[-len(names) :]
        backend, arrays = driver.as_arrays(names, [_unlisted(each) for each in operands])
        lengths = dict(
            zip([k for k in self.indices[-1] if k >= 0], map(len, positions), strict=True)
        )
        for k, (shape, index) in enumerate(zip(self.shapes, self.indices, strict=True)):
            own = [
                lengths.get(label, n) if n > 1 else n for label, n in zip(index, shape, strict=True)
            ]
            arrays[k] = backend.xp.broadcast_to(arrays[k], tuple(own))
        options = options._replace(corner=tuple(int(each[0]) for each in positions))
        return driver.solve(self.kind, backend, arrays, options, None)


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


def _index(operand: int, ndim: int, point_axes: int, batch_axes: list[int]) -> tuple[int, ...]:
    """Labels for `blockwise`: a batch axis has its own number, and any other a negative one."""
    has_batch = ndim - point_axes > 1
    return tuple(k if has_batch and k in batch_axes else -1 - k - 99 * operand for k in range(ndim))


def _check_one_chunk(array: Any, name: str, axis: int, point_axes: int) -> None:
    """Refuse a system axis that is split: joining it could take any amount of memory."""
    outer = array.ndim - point_axes * (1 if name == "B" else 2)
    axis = axis if outer > 1 else 0
    if outer and array.numblocks[axis] > 1:
        raise ValueError(
            f"{name} has {array.numblocks[axis]} chunks along axis {axis}, which would cut its "
            f"systems apart; pass {name}.rechunk({{{axis}: -1}})"
        )


def _chunked(array: Any, index: tuple[int, ...], chunks: dict[int, tuple[int, ...]]) -> Any:
    """A Dask array with these `chunks` along its batch axes. What is broadcast is stored once."""
    import dask.array as da

    if not is_lazy(array):
        array = arrange.distinct(array)
    own = tuple(
        chunks.get(label, -1) if n > 1 else -1 for label, n in zip(index, array.shape, strict=True)
    )
    return array.rechunk(own) if is_lazy(array) else da.from_array(array, own)


def _meta(B: Any, dtype: np.dtype) -> Any:
    import dask.array as da

    meta = da.utils.meta_from_array(B, dtype=dtype)
    return meta.data if np.ma.isMaskedArray(meta) else meta


def _unlisted(block: Any) -> Any:
    """`blockwise` wraps a block in one list for each axis that the result lacks."""
    while isinstance(block, list):
        (block,) = block
    return block
