"""Arithmetic on numbers held as `(real,)` or `(real, imaginary)`, so one kernel serves both.

The parts are Triton tensors. Operands have equally many parts, except where stated.
"""

from typing import TypeAlias

import numpy as np
import triton
import triton.language as tl

Number: TypeAlias = tl.tuple


def parts(dtype: np.dtype) -> int:
    """How many reals make one value of this dtype: the `PARTS` of a kernel."""
    return 2 if dtype.kind == "c" else 1


@triton.jit
def load(pointer: tl.tensor, index: tl.tensor, mask: tl.tensor, PARTS: tl.constexpr) -> Number:
    """`pointer[index]`, or zero outside `mask`, which has the shape of `index`."""
    if PARTS == 1:
        return (tl.load(pointer + index, mask, other=0.0),)
    else:
        pair = tl.expand_dims(2 * index, -1) + tl.arange(0, 2)
        return tl.split(tl.load(pointer + pair, tl.expand_dims(mask, -1), other=0.0))


@triton.jit
def store(pointer: tl.tensor, index: tl.tensor, a: Number, mask: tl.tensor) -> None:
    if len(a) == 1:
        tl.store(pointer + index, a[0], mask)
    else:
        pair = tl.expand_dims(2 * index, -1) + tl.arange(0, 2)
        tl.store(pointer + pair, tl.join(a[0], a[1]), tl.expand_dims(mask, -1))


@triton.jit
def constant(value: tl.constexpr, like: Number) -> Number:
    """The real `value`, with the shape, precision and parts of `like`."""
    real = tl.full(like[0].shape, value, like[0].dtype)
    if len(like) == 1:
        return (real,)
    else:
        return real, tl.full(real.shape, 0, real.dtype)


@triton.jit
def cast(a: Number, dtype: tl.constexpr) -> Number:
    return [part.to(dtype) for part in a]


@triton.jit
def where(condition: tl.tensor, a: Number, b: Number) -> Number:
    if len(a) == 1:
        return (tl.where(condition, a[0], b[0]),)
    else:
        return tl.where(condition, a[0], b[0]), tl.where(condition, a[1], b[1])


@triton.jit
def add(a: Number, b: Number) -> Number:
    if len(a) == 1:
        return (a[0] + b[0],)
    else:
        return a[0] + b[0], a[1] + b[1]


@triton.jit
def sub(a: Number, b: Number) -> Number:
    if len(a) == 1:
        return (a[0] - b[0],)
    else:
        return a[0] - b[0], a[1] - b[1]


@triton.jit
def scale(a: Number, real: tl.tensor) -> Number:
    return [part * real for part in a]


@triton.jit
def conj(a: Number) -> Number:
    if len(a) == 1:
        return a
    else:
        return a[0], -a[1]


@triton.jit
def mul(a: Number, b: Number) -> Number:
    """`a * b`; `a` may be real where `b` is complex."""
    if len(a) == 1:
        return [a[0] * part for part in b]
    else:
        return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@triton.jit
def sub_product(c: Number, a: Number, b: Number) -> Number:
    """`c - a * b` in fused multiply-adds; `a` may be real where the others are complex."""
    if len(b) == 1:
        return (c[0] - a[0] * b[0],)
    elif len(a) == 1:
        return c[0] - a[0] * b[0], c[1] - a[0] * b[1]
    else:
        return c[0] - a[0] * b[0] + a[1] * b[1], c[1] - a[0] * b[1] - a[1] * b[0]


@triton.jit
def abs1(a: Number) -> tl.tensor:
    """`|real| + |imaginary|`, the size by which LAPACK chooses pivots."""
    if len(a) == 1:
        return tl.abs(a[0])
    else:
        return tl.abs(a[0]) + tl.abs(a[1])


@triton.jit
def abs2(a: Number) -> tl.tensor:
    """The squared modulus."""
    if len(a) == 1:
        return a[0] * a[0]
    else:
        return a[0] * a[0] + a[1] * a[1]


@triton.jit
def reciprocal(a: Number) -> Number:
    """`1 / a`, scaled so that the squared modulus cannot overflow or vanish."""
    if len(a) == 1:
        return (1.0 / a[0],)
    else:
        shrink = 1.0 / abs1(a)
        unit = scale(a, shrink)
        return scale(conj(unit), shrink / abs2(unit))


@triton.jit
def is_finite(a: Number) -> tl.tensor:
    if len(a) == 1:
        return tl.abs(a[0]) < float("inf")
    else:
        return (tl.abs(a[0]) < float("inf")) & (tl.abs(a[1]) < float("inf"))


@triton.jit
def total(a: Number, axis: tl.constexpr) -> Number:
    return [tl.sum(part, axis) for part in a]
