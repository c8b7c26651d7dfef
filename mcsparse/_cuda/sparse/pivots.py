"""What the elimination does with a row's pivot."""

import triton
import triton.language as tl

from mcsparse._cuda import scalars
from mcsparse._cuda.scalars import Number
from mcsparse._cuda.sparse import warps


@triton.jit
def as_parts(real: tl.tensor, PARTS: tl.constexpr) -> Number:
    if PARTS == 1:
        return (real,)
    else:
        return real, tl.full(real.shape, 0, real.dtype)


@triton.jit
def boosted(pivot: Number, boost: tl.tuple, flag: tl.tensor, leads: tl.tensor) -> Number:
    wide = scalars.cast(pivot, tl.float64)
    size = scalars.abs1(wide)
    if len(pivot) == 2:  # the modulus, without squares that could overflow or vanish
        ratio = tl.maximum(tl.abs(wide[0]), tl.abs(wide[1]))
        unit = wide[0] / ratio, wide[1] / ratio
        size = tl.where(size > 0, ratio * tl.sqrt(scalars.abs2(unit)), size)
    is_small = size <= boost[0]
    warps.write(flag, is_small.to(tl.int32), leads & is_small)
    value = scalars.cast(boost[1 : 1 + len(pivot)], pivot[0].dtype)
    return scalars.where(is_small, value, pivot)


@triton.jit
def row_scale(pivot: Number, IS_IC: tl.constexpr) -> Number:
    """In double precision, since Triton's single-precision division is approximate."""
    wide = scalars.cast(pivot, tl.float64)
    if IS_IC:
        scale = as_parts(tl.sqrt(tl.abs(wide[0])) * (1.0 / wide[0]), len(pivot))
    else:
        scale = scalars.reciprocal(wide)
    return scalars.cast(scale, pivot[0].dtype)


@triton.jit
def quotient(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """`a / b`, rounded as a division is, from a reciprocal that a row's entries share."""
    reciprocal = 1.0 / b
    estimate = a * reciprocal
    return tl.fma(tl.fma(-estimate, b, a), reciprocal, estimate)


@triton.jit
def suits_cholesky(
    pivot: tl.tensor, start: tl.tensor, on_diagonal: Number, roundings: tl.tuple
) -> tl.tensor:
    is_good = pivot > roundings[0] * tl.abs(start)
    if len(on_diagonal) == 2:
        is_good &= tl.abs(on_diagonal[1]) <= roundings[1] * on_diagonal[0]
    return is_good
