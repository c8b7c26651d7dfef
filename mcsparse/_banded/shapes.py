"""Which shapes are accepted, and the messages for those that are not."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from mcsparse._arguments import Array
from mcsparse._banded.band import Band

Shape = tuple[int, ...]

NAMES = {3: ("dl", "d", "du"), 5: ("ds", "dl", "d", "du", "dw")}


def check_axis(axis: Any) -> int | None:
    """`axis` as an int, or None."""
    if axis is None or type(axis) is int:
        return axis
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"axis is {axis!r}; it must be an integer")
    return operator.index(axis)


def system_axis(axis: int | None, shape: Shape, name: str, plain: bool) -> int:
    """The axis, from 0, along which the systems run. Only a `plain` call may leave it out."""
    if not shape:
        raise ValueError(f"{name} is a scalar; it must have an axis for the systems to run along")
    if axis is None:
        if plain:
            return 0
        raise ValueError(
            f"axis is required, since {name} has shape {shape} and a guess could be silently "
            "wrong: pass axis=-1 for arrays laid out (batch, m), or axis=0 for (m, batch)"
        )
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis is {axis}, which is out of range for {name} of shape {shape}")
    return axis % len(shape)


@functools.lru_cache(maxsize=256)
def check_solve(shapes: tuple[Shape, ...], axis: int | None, periodic: bool) -> int:
    """The system axis for diagonals and, last, a right-hand side of these shapes."""
    *diagonals, rhs = shapes
    names = NAMES[len(diagonals)]
    for name, shape in zip(names, diagonals, strict=True):
        _check_ndim(name, shape, "B", rhs)
    plain = len(rhs) <= 2 and all(len(shape) <= 1 for shape in diagonals)
    axis = system_axis(axis, rhs, "B", plain)
    _check_lengths(diagonals, axis, rhs[axis], periodic, f"B has shape {rhs}")
    for name, shape in zip(names, diagonals, strict=True):
        if not broadcasts(batch_shape(shape, axis), batch_shape(rhs, axis)):
            raise ValueError(
                f"{name} has shape {shape} but B has shape {rhs}; apart from axis {axis}, each "
                f"axis of {name} must have B's length or 1. To solve several matrices with one "
                "right-hand side, widen B with broadcast_to"
            )
    return axis


@functools.lru_cache(maxsize=256)
def check_factor(
    shapes: tuple[Shape, ...], axis: int | None, periodic: bool
) -> tuple[int, int, Shape]:
    """The system axis, the order and the batch shape for diagonals of these shapes."""
    named = dict(zip(NAMES[len(shapes)], shapes, strict=True))
    widest = max(named, key=lambda name: len(named[name]))
    if not named[widest]:
        raise ValueError(
            "every diagonal is a scalar, so the order of the matrix is unknown; "
            "pass one as an array, such as d=numpy.full(m, value)"
        )
    for name, shape in named.items():
        _check_ndim(name, shape, widest, named[widest])
    axis = 0 if len(named[widest]) == 1 else system_axis(axis, named[widest], widest, False)
    m = _order(shapes, axis, periodic)
    _check_lengths(shapes, axis, m, periodic, f"the diagonals have shapes {named}")
    batches = [batch_shape(shape, axis) for shape in shapes if len(shape) > 1]
    batch = tuple(0 if 0 in sizes else max(sizes) for sizes in zip(*batches, strict=True))
    if not all(broadcasts(each, batch) for each in batches):
        raise ValueError(
            f"the diagonals have shapes {named}; apart from axis {axis}, "
            "each axis must have one length in all of them, or 1"
        )
    return axis, m, batch


@functools.lru_cache(maxsize=256)
def check_factor_solve(factor: Shape, own_axis: int | None, rhs: Shape, axis: int | None) -> int:
    """The system axis of a right-hand side, for a factor of this shape made along `own_axis`."""
    batch, m = factor[:-2], factor[-1]
    axis = system_axis(own_axis if axis is None else axis, rhs, "B", len(rhs) <= 2)
    # Extra axes must come first, so that the system axes line up as the batch axes do.
    extra = len(rhs) - len(batch) - 1
    lined_up = not batch or extra <= 0 or axis - extra == (own_axis or 0) % (len(batch) + 1)
    if not (rhs[axis] == m and lined_up and broadcasts(batch, batch_shape(rhs, axis))):
        raise ValueError(
            f"B has shape {rhs} with systems along axis {axis}, but the factor has order {m} and "
            f"batch shape {batch}; pass the axis of length {m} as axis=, and give B one more axis "
            "for each batch axis, of the same length (or any length, where the factor has 1)"
        )
    return axis


def _order(shapes: Sequence[Shape], axis: int, periodic: bool) -> int:
    """The order of the matrices, where no right-hand side gives it."""
    reach = len(shapes) // 2
    lengths = [(abs(k - reach), _length(shape, axis)) for k, shape in enumerate(shapes) if shape]
    if shapes[reach] or periodic:
        return min(lengths)[1]
    # Each off-diagonal allows two orders: one if it is padded, and one if it has its true length.
    orders = set.intersection(*({length, length + distance} for distance, length in lengths))
    if len(orders) > 1:
        raise ValueError(
            f"d is a scalar, and the off-diagonals suit both m = {min(orders)} and "
            f"m = {max(orders)}; pass d=numpy.full(m, value)"
        )
    return orders.pop() if orders else max(length for _, length in lengths)


def _length(shape: Shape, axis: int) -> int:
    return shape[axis if len(shape) > 1 else 0]


def _check_ndim(name: str, shape: Shape, other_name: str, other: Shape) -> None:
    if len(shape) not in (0, 1, len(other)):
        raise ValueError(
            f"{name} has shape {shape} but {other_name} has shape {other}; a diagonal must be a "
            f"scalar, 1-D, or have as many axes as {other_name}. Add the missing axes with None, "
            f"as in {name if len(shape) < len(other) else other_name}[..., None]"
        )


def _check_lengths(
    shapes: Sequence[Shape], axis: int, m: int, periodic: bool, context: str
) -> None:
    for k, (name, shape) in enumerate(zip(NAMES[len(shapes)], shapes, strict=True)):
        true_length = m if periodic else max(m - abs(k - len(shapes) // 2), 0)
        if shape and _length(shape, axis) not in (m, true_length):
            wanted = f"{true_length} or {m}" if true_length != m else f"{m}"
            raise ValueError(
                f"{name} has shape {shape}, and {context}: {'periodic ' * periodic}systems of "
                f"order {m} along axis {axis} need {name} to be a scalar or of length {wanted} "
                "there. If the systems run along another axis, pass it as axis="
            )


def batch_shape(shape: Shape, axis: int) -> Shape:
    """`shape` without its system axis."""
    return shape[:axis] + shape[axis + 1 :] if len(shape) > 1 else ()


def broadcasts(shape: Shape, target: Shape) -> bool:
    """Whether NumPy would broadcast `shape` to `target`."""
    return len(shape) <= len(target) and all(
        size in (1, wanted) for size, wanted in zip(shape[::-1], target[::-1], strict=False)
    )


def axis_last(arrays: list[Array], axis: int, ndim: int) -> list[Array]:
    """Views with the system axis last. If the last two are one object, so are their views."""
    if axis == ndim - 1:
        return arrays
    order = (*range(axis), *range(axis + 1, ndim), axis)
    views = [array.transpose(order) if array.ndim > 1 else array for array in arrays]
    if len(arrays) > 1 and arrays[-1] is arrays[-2]:
        views[-1] = views[-2]
    return views


def refuse_column_alignment(band: Band) -> None:
    """Refuse padded diagonals that look like rows of the `ab` of `scipy.linalg.solve_banded`."""
    diagonals, m = band.diagonals, band.m
    reach = len(diagonals) // 2
    dl = diagonals[reach - 1]
    if dl.shape[-1:] == (m,) and dl[(-1,) * dl.ndim]:  # this clears most calls at once
        return
    padded = [
        (diagonal, offset)
        for offset, diagonal in enumerate(diagonals, -reach)
        if offset and diagonal.shape[-1:] == (m,) and m > abs(offset)
    ]
    if not (padded and all(_is_column_aligned(*each) for each in padded)):
        return
    raise ValueError(
        "the off-diagonals are ambiguous: their ends outside the matrix are non-zero and their "
        "opposite ends are zero, as in rows of solve_banded's ab. Pass them at their true length: "
        "dl[:-1] and du[1:] if they come from ab, or dl[1:] and du[:-1] if entry i lies in row i"
        + (" (for ds and dw, cut two entries)" if len(band.diagonals) == 5 else "")
    )


def _is_column_aligned(diagonal: Array, offset: int) -> bool:
    from_outside, distance = diagonal if offset < 0 else diagonal[..., ::-1], abs(offset)
    if from_outside[(-1,) * diagonal.ndim] or from_outside[..., -distance:].any():
        return False
    outside = abs(from_outside[..., : min(distance, diagonal.shape[-1] - distance)])
    return bool(((outside > 0) & (outside < math.inf)).all())
