"""xarray operands. Axes are matched by position, so their names must not say otherwise."""

import itertools
from collections.abc import Sequence
from typing import Any

from mcsparse._banded.shapes import Kind


def is_labelled(value: Any) -> bool:
    """Whether `value` is an xarray `DataArray` or `Variable`."""
    return hasattr(value, "dims") and hasattr(value, "data")


def unlabelled(value: Any) -> Any:
    """The array inside `value`, which may be lazy or on a device."""
    return value.data if is_labelled(value) else value


def check_dimensions(kind: Kind, operands: Sequence[Any], axis: int, ndim: int) -> None:
    """Refuse diagonals and a right-hand side whose names conflict, over `ndim` outer axes."""
    placed = {}
    for name, value in zip((*kind.names, "B"), operands, strict=False):
        if is_labelled(value):
            outer = value.dims[: value.ndim - kind.blocks * (1 if name == "B" else 2)]
            placed[name] = value, dict(enumerate(outer, 0 if len(outer) == ndim else axis))
    refuse_conflicts(placed, axis)


def refuse_conflicts(placed: dict[str, tuple[Any, dict[int, Any]]], axis: int) -> None:
    """`placed` has each operand, and the name that it gives to each axis of the call.

    The system `axis` may have several names, since off-diagonals often lie on a staggered grid.
    """
    for (name, (a, own)), (other_name, (b, other)) in itertools.combinations(placed.items(), 2):
        for (k, dim), (j, other_dim) in itertools.product(own.items(), other.items()):
            is_batch = k == j != axis and a.sizes[dim] > 1 and b.sizes[other_dim] > 1
            if k != j if dim == other_dim else is_batch:
                raise ValueError(
                    f"{name} has dimensions {a.dims} and {other_name} has {b.dims}, but axes are "
                    f"matched by position, and the systems run along axis {axis}; give them one "
                    "order with transpose or broadcast_like, or call through xarray.apply_ufunc"
                )
            if is_batch and not _same_coordinates(a, b, dim):
                raise ValueError(
                    f"{name} and {other_name} have different coordinates along {dim!r}; "
                    "line them up with xarray.align or reindex_like"
                )


def _same_coordinates(a: Any, b: Any, dim: Any) -> bool:
    first, second = (getattr(each, "indexes", {}).get(dim) for each in (a, b))
    return first is None or second is None or first.equals(second)
