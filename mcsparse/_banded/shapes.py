"""Which shapes are accepted, and the messages for those that are not."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Kind(NamedTuple):
    """How a public function takes its matrices."""

    names: tuple[str, ...]  # of the diagonals, the lowest first
    lower: int
    blocks: bool = False
    by_columns: bool = False  # entry `j` of a diagonal of full length lies in column `j`

    @property
    def offsets(self) -> range:
        return range(-self.lower, len(self.names) - self.lower)


TRIDIAGONAL = Kind(("dl", "d", "du"), 1)
PENTADIAGONAL = Kind(("ds", "dl", "d", "du", "dw"), 2)
BLOCK_TRIDIAGONAL = TRIDIAGONAL._replace(blocks=True)


class Layout(NamedTuple):
    """What the shapes of a call mean."""

    axis: int  # the system axis, from 0
    m: int
    batch: Shape
    point: Shape  # `(p,)` for blocks, else empty
    constant: tuple[int, ...]  # the diagonals with one entry along the system axis for all rows


def shape_of(value: Any) -> Shape:
    """`numpy.shape`, which Dask's arrays refuse under query planning."""
    return tuple(value.shape) if hasattr(value, "shape") else np.shape(value)


def check_axis(axis: Any) -> int | None:
    """`axis` as an int, or None."""
    if axis is None or type(axis) is int:
        return axis
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"axis is {axis!r}; it must be an integer")
    return operator.index(axis)


@functools.lru_cache(maxsize=256)
def check_solve(kind: Kind, shapes: tuple[Shape, ...], axis: int | None, periodic: bool) -> Layout:
    """The layout of diagonals and, last, a right-hand side of these shapes."""
    rhs = shapes[-1]
    if kind.blocks and len(rhs) < 2:
        raise ValueError(
            f"B has shape {rhs}; it must have shape (..., m, ..., p), with the p unknowns of each "
            "point last. For a flat vector, pass B.reshape(-1, p)"
        )
    point = rhs[-1:] if kind.blocks else ()
    diagonals = _Diagonals(kind, shapes[:-1], point, f"B has shape {rhs}", rhs[-1:])
    outer = rhs[: len(rhs) - len(point)]
    diagonals.check_ndim(len(outer), "B")
    plain = len(rhs) <= 2 and all(len(shape) <= 1 for shape in diagonals.outer)
    axis = _system_axis(axis, rhs, "B", plain, len(point), diagonals.hint)
    constant = diagonals.check_lengths(axis, rhs[axis], len(outer), periodic)
    batch = batch_shape(outer, axis)
    for k, shape in enumerate(diagonals.outer):
        if not broadcasts(batch_shape(shape, axis), batch):
            raise diagonals.refusal(
                k,
                f"apart from axis {axis}, each axis of {kind.names[k]} must have B's length or 1. "
                "To solve several matrices with one right-hand side, widen B with broadcast_to",
            )
    return Layout(axis, rhs[axis], batch, point, constant)


@functools.lru_cache(maxsize=256)
def check_factor(kind: Kind, shapes: tuple[Shape, ...], axis: int | None, periodic: bool) -> Layout:
    """The layout of diagonals of these shapes."""
    named = dict(zip(kind.names, shapes, strict=True))
    name = max(named, key=lambda name: len(named[name]))
    widest = named[name]
    point = widest[-1:] if kind.blocks else ()
    context = f"the diagonals have shapes {named}"
    diagonals = _Diagonals(kind, shapes, point, context, widest[-1:] if len(widest) > 2 else ())
    ndim = len(widest) - 2 * len(point)
    if not ndim:
        raise ValueError(
            f"every diagonal is {diagonals.single}, so the order of the matrix is unknown; "
            f"pass one as an array, such as {diagonals.widened}"
        )
    diagonals.check_ndim(ndim, name)
    if ndim == 1:
        axis = 0
    else:  # counted over the axes that a right-hand side has
        axis = _system_axis(
            axis, widest[: ndim + len(point)], name, False, len(point), diagonals.hint
        )
    m = diagonals.order(axis, periodic)
    constant = diagonals.check_lengths(axis, m, ndim, periodic)
    batches = [batch_shape(shape, axis) for shape in diagonals.outer if len(shape) > 1]
    batch = tuple(0 if 0 in sizes else max(sizes) for sizes in zip(*batches, strict=True))
    if not all(broadcasts(each, batch) for each in batches):
        raise ValueError(
            f"{context}; apart from axis {axis}, each axis needs one length in all of them, or 1"
        )
    return Layout(axis, m, batch, point, constant)


@functools.lru_cache(maxsize=256)
def check_factor_solve(factor: Layout, own_axis: int | None, rhs: Shape, axis: int | None) -> int:
    """The system axis of a right-hand side, for a factor that was made along `own_axis`."""
    batch, m, point = factor.batch, factor.m, factor.point
    outer = rhs[: len(rhs) - len(point)]
    if point and (not outer or rhs[-1:] != point):
        raise ValueError(
            f"B has shape {rhs}, but the factor needs (..., {m}, ..., {point[0]}), with the "
            f"unknowns of each point last. For a flat vector, pass B.reshape(-1, {point[0]})"
        )
    axis = _system_axis(own_axis if axis is None else axis, rhs, "B", len(rhs) <= 2, len(point))
    # Extra axes must come first, so that the system axes line up as the batch axes do.
    extra = len(outer) - len(batch) - 1
    lined_up = not batch or extra <= 0 or axis - extra == factor.axis
    if not (rhs[axis] == m and lined_up and broadcasts(batch, batch_shape(outer, axis))):
        raise ValueError(
            f"B has shape {rhs} with systems along axis {axis}, but the factor has order {m} and "
            f"batch shape {batch}; pass the axis of length {m} as axis=, and give B one more axis "
            "for each batch axis, of the same length (or any length, where the factor has 1)"
        )
    return axis


def _system_axis(
    axis: int | None, shape: Shape, name: str, plain: bool, point_axes: int, hint: str = ""
) -> int:
    """The axis, from 0, along which the systems run. Only a `plain` call may leave it out."""
    if not shape:
        raise ValueError(f"{name} is a scalar; it must have an axis for the systems to run along")
    if axis is None:
        if plain:
            return 0
        tail = ", p" * point_axes
        raise ValueError(
            f"axis is required, since {name} has shape {shape} and a guess could be silently "
            f"wrong: pass axis={-1 - point_axes} for arrays laid out (batch, m{tail}), or axis=0 "
            f"for (m, batch{tail}){hint}"
        )
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis is {axis}, which is out of range for {name} of shape {shape}")
    if axis % len(shape) >= len(shape) - point_axes:
        raise ValueError(
            f"axis is {axis}, but that axis holds the unknowns of each point; pass axis=-2 for "
            "right-hand sides laid out (batch, m, p)"
        )
    return axis % len(shape)


class _Diagonals:
    """The shapes of the diagonals of a call. `outer` has them without the axes of their blocks."""

    def __init__(
        self, kind: Kind, shapes: tuple[Shape, ...], point: Shape, context: str, last: Shape
    ) -> None:
        self.kind, self.shapes, self.context = kind, shapes, context
        self.outer = [shape[: len(shape) - 2 * len(point)] for shape in shapes]
        self.single = "one block" if kind.blocks else "a scalar"
        self.main = kind.names[kind.lower]
        value = "broadcast_to(d, (m, p, p))" if kind.blocks else "full(m, value)"
        self.widened = f"{self.main}=numpy.{value}"
        self.hint = ""
        if kind == TRIDIAGONAL and last > (1,) and any(each[-2:] == 2 * last for each in shapes):
            self.hint = (
                f". If the diagonals hold {last[0]} x {last[0]} blocks, call "
                "solve_block_tridiagonal or factor_block_tridiagonal instead"
            )
        for k, shape in enumerate(shapes):
            if kind.blocks and (len(shape) < 2 or shape[-2:] != 2 * point):
                p = point[0] if point else "p"
                raise self.refusal(
                    k,
                    f"the last two axes of a diagonal hold its blocks, and must be ({p}, {p}). For "
                    f"multiples of the identity, pass numpy.multiply.outer(values, numpy.eye({p}))",
                )

    def refusal(self, k: int, advice: str) -> ValueError:
        name, shape = self.kind.names[k], self.shapes[k]
        return ValueError(f"{name} has shape {shape}, and {self.context}: {advice}{self.hint}")

    def check_ndim(self, ndim: int, other: str) -> None:
        for k, shape in enumerate(self.outer):
            if len(shape) in (0, 1, ndim):
                continue
            short = self.kind.names[k] if len(shape) < ndim else other
            rule = f"a diagonal must be a scalar, 1-D, or have as many axes as {other}"
            fix = f". Add the missing axes with None, as in {short}[..., None]"
            if self.kind.blocks:
                rule = f"a diagonal must be (p, p), (m, p, p), or have {ndim + 2} axes"
                fix = f". Add the missing axes with None, as in {short}[None]"
            raise self.refusal(k, rule + ("" if self.hint and len(shape) > ndim else fix))

    def check_lengths(self, axis: int, m: int, ndim: int, periodic: bool) -> tuple[int, ...]:
        """Refuse wrong lengths along the system axis, and list the constant diagonals."""
        constant = []
        for k, (offset, shape) in enumerate(zip(self.kind.offsets, self.outer, strict=True)):
            true_length = m if periodic else max(m - abs(offset), 0)
            if not shape or _length(shape, axis) in (m, true_length):
                continue
            if len(shape) != ndim or shape[axis] != 1:
                wanted = f"{true_length} or {m}" if true_length != m else f"{m}"
                raise self.refusal(
                    k,
                    f"{'periodic ' * periodic}systems of order {m} along axis {axis} need "
                    f"{self.kind.names[k]} to be {self.single} or of length {wanted} there. If the "
                    "systems run along another axis, pass it as axis=",
                )
            constant.append(k)
        return tuple(constant)

    def order(self, axis: int, periodic: bool) -> int:
        """The order of the matrices, where no right-hand side gives it."""
        lengths = {
            offset: _length(shape, axis)
            for offset, shape in zip(self.kind.offsets, self.outer, strict=True)
            if shape
        }
        if max(lengths.values()) > 1:  # then a length of 1 may stand for any
            lengths = {offset: length for offset, length in lengths.items() if length != 1}
        if 0 in lengths or periodic:
            return lengths[min(lengths, key=abs)]
        # An off-diagonal allows two orders: one if it is padded, and one if it has its true length.
        orders = set.intersection(*({n, n + abs(offset)} for offset, n in lengths.items()))
        if len(orders) > 1:
            raise ValueError(
                f"{self.main} is constant, and the off-diagonals suit both m = {min(orders)} and "
                f"m = {max(orders)}; pass {self.widened}"
            )
        return orders.pop() if orders else max(lengths.values())


def _length(shape: Shape, axis: int) -> int:
    return shape[axis if len(shape) > 1 else 0]


def batch_shape(shape: Shape, axis: int) -> Shape:
    """`shape` without its system axis."""
    return shape[:axis] + shape[axis + 1 :] if len(shape) > 1 else ()


def broadcasts(shape: Shape, target: Shape) -> bool:
    """Whether NumPy would broadcast `shape` to `target`."""
    return len(shape) <= len(target) and all(
        size in (1, wanted) for size, wanted in zip(shape[::-1], target[::-1], strict=False)
    )
