"""xarray operands. Axes are matched by position, so their names must not say otherwise."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from mcsparse._banded.shapes import Kind


def is_labelled(value: Any) -> bool:
    """Whether `value` is an xarray `DataArray` or `Variable`."""
    return hasattr(value, "dims") and hasattr(value, "data")


def unlabelled(value: Any) -> Any:
    """The array inside `value`, which may be lazy or on a device."""
    return value.data if is_labelled(value) else value


class Labels(NamedTuple):
    """What an operand calls the axes of a call."""

    name: str
    dims: tuple[Any, ...]
    axes: dict[int, Any]  # the dimension of each axis
    sizes: dict[Any, int]
    coordinates: dict[Any, Any]

    @classmethod
    def of(cls, name: str, value: Any, axes: dict[int, Any]) -> "Labels":
        return cls(name, value.dims, axes, dict(value.sizes), dict(getattr(value, "indexes", {})))


def check_dimensions(kind: Kind, operands: Sequence[Any], axis: int, ndim: int) -> list[Labels]:
    """The labels of diagonals and any right-hand side, checked over `ndim` outer axes."""
    found = []
    for name, value in zip((*kind.names, "B"), operands, strict=False):
        if is_labelled(value):
            outer = value.dims[: value.ndim - kind.blocks * (1 if name == "B" else 2)]
            axes = dict(enumerate(outer, 0 if len(outer) == ndim else axis))
            found.append(Labels.of(name, value, axes))
    refuse_conflicts(found, axis)
    return found


def check_against(
    diagonals: Sequence[Labels], own_axis: int, B: Any, axis: int, point_axes: int
) -> None:
    """Check a right-hand side with systems along `axis` against the diagonals of a factor."""
    batch = list(B.dims[: B.ndim - point_axes])
    system = batch.pop(axis)
    count = max(len(each.axes) for each in diagonals) - 1
    dims = batch[len(batch) - count :]  # broadcasting lines up the last batch axes
    axes = (
        dict(enumerate([*dims[:own_axis], system, *dims[own_axis:]]))
        if count
        else {own_axis: system}
    )
    refuse_conflicts([*diagonals, Labels.of("B", B, axes)], own_axis)


def refuse_conflicts(operands: Sequence[Labels], axis: int) -> None:
    """The system `axis` may have several names: off-diagonals often lie on a staggered grid."""
    for a, b in itertools.combinations(operands, 2):
        for (k, dim), (j, other) in itertools.product(a.axes.items(), b.axes.items()):
            is_batch = k == j != axis and a.sizes[dim] > 1 and b.sizes[other] > 1
            if k != j if dim == other else is_batch:
                raise ValueError(
                    f"{a.name} has dimensions {a.dims} and {b.name} has {b.dims}, but axes are "
                    f"matched by position, and the systems run along axis {axis}; give them one "
                    "order with transpose or broadcast_like, or call through xarray.apply_ufunc"
                )
            both = is_batch and dim in a.coordinates and dim in b.coordinates
            if both and not a.coordinates[dim].equals(b.coordinates[dim]):
                raise ValueError(
                    f"{a.name} and {b.name} have different coordinates along {dim!r}; "
                    "line them up with xarray.align or reindex_like"
                )
