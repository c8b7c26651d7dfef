"""From the shapes and strides of a call to the few numbers by which kernels find its entries."""

import math
from typing import NamedTuple

from mcsparse._arguments import Array

Shape = tuple[int, ...]
# The shape and strides of each diagonal, the right-hand side and the result.
Geometry = tuple[tuple[Shape, Shape], ...]


class Strides(NamedTuple):
    """Of one operand, in bytes."""

    shift: int  # from its address to row 0
    row: int
    batch: Shape
    point: Shape  # within a block or a point's unknowns; none for a scalar band


class Layout(NamedTuple):
    shape: Shape  # m, then the batch axes as kernels count them, the fastest first
    operands: tuple[Strides, ...]
    along: bool  # whether the rows of a system are closer in memory than any two systems
    sorted_batch: Shape  # the caller's batch axes, the slowest first
    places: Shape  # where each of the caller's batch axes is in `sorted_batch`

    @property
    def m(self) -> int:
        return self.shape[0]

    @property
    def systems(self) -> int:
        return math.prod(self.sorted_batch)

    @property
    def has_one_matrix(self) -> bool:
        return not any(any(diagonal.batch) for diagonal in self.operands[:-2])

    @property
    def stride_divisor(self) -> int:
        return math.gcd(*(n for shift, row, a, b in self.operands for n in (shift, row, *a, *b)))

    def unflatten(self, flags: Array) -> Array:
        """One flag for each system, from the kernels' order to the caller's batch axes."""
        return flags.reshape(self.sorted_batch).transpose(self.places)


def flatten(arrays: Geometry, lower: int, block: int) -> Layout:
    point_axes = [2 * (block > 1)] * (len(arrays) - 2) + [int(block > 1)] * 2
    cuts = [len(shape) - count for (shape, _), count in zip(arrays, point_axes, strict=True)]
    outer = [(own[:cut], each[:cut]) for (own, each), cut in zip(arrays, cuts, strict=True)]
    *batch, m = shape = outer[-1][0]
    strides = [_broadcast_strides(*array, len(shape)) for array in outer]
    distances = [abs(stride) or math.inf for stride in strides[-1]]
    order = sorted(range(len(batch)), key=lambda axis: -distances[axis])
    axes = _merge_axes([(batch[k], [each[k] for each in strides]) for k in reversed(order)])
    # The number of axes is compiled in, so fill up to the two that nearly all calls fit in.
    axes += [(1, [0] * len(arrays))] * (2 - len(axes))
    operands = []
    for k, ((own, _), (*_, row)) in enumerate(zip(outer, strides, strict=True)):
        absent_rows = lower - k if k < lower and own[-1:] != (m,) else 0
        across = tuple(steps[k] for _, steps in axes)
        operands.append(Strides(-absent_rows * row, row, across, arrays[k][1][cuts[k] :]))
    return Layout(
        (m, *(size for size, _ in axes)),
        tuple(operands),
        distances[-1] == min(distances),
        tuple(batch[axis] for axis in order),
        tuple(map(order.index, range(len(batch)))),
    )


def _broadcast_strides(shape: Shape, strides: Shape, ndim: int) -> Shape:
    own = [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]
    return (0,) * (ndim - len(own)) + tuple(own)


def _merge_axes(axes: list[tuple[int, list[int]]]) -> list[tuple[int, list[int]]]:
    """Join neighbouring axes that all operands step through evenly."""
    merged: list[tuple[int, list[int]]] = []
    for size, strides in axes:
        if merged and strides == [merged[-1][0] * stride for stride in merged[-1][1]]:
            merged[-1] = (merged[-1][0] * size, merged[-1][1])
        elif size > 1:
            merged.append((size, strides))
    return merged
