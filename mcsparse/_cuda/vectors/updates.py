"""Fused vector kernels. All of one system's kernels run on one grid, and stride over the vectors.

A scalar is an array with a partial sum from each program. Whoever needs it adds them up, which
takes no further launch and no atomics, and always gives the same bits.
"""

import triton
import triton.language as tl

from mcsparse._cuda import scalars
from mcsparse._cuda.scalars import Number

BLOCK = tl.constexpr(1024)
MOST_PROGRAMS = tl.constexpr(1024)


@triton.jit
def zeros(SIZE: tl.constexpr, PARTS: tl.constexpr) -> Number:
    zero = tl.zeros((SIZE,), tl.float64)
    if PARTS == 1:
        return (zero,)
    else:
        return zero, zero


@triton.jit
def store_sum(scalar: tl.tensor, terms: Number) -> None:
    for part in tl.static_range(len(terms)):
        tl.store(scalar + tl.program_id(0) * len(terms) + part, tl.sum(terms[part]))


@triton.jit
def _value(scalar: tl.tensor, PARTS: tl.constexpr) -> Number:
    program = tl.arange(0, MOST_PROGRAMS)
    return scalars.total(scalars.load(scalar, program, program < tl.num_programs(0), PARTS), 0)


@triton.jit
def _quotient(ratio: tl.tuple, PARTS: tl.constexpr) -> Number:
    numerator, denominator = _value(ratio[0], PARTS), _value(ratio[1], PARTS)
    if PARTS == 1:
        quotient = (numerator[0] / denominator[0],)
    else:
        quotient = scalars.mul(numerator, scalars.reciprocal(denominator))
    return scalars.where(scalars.abs1(denominator) == 0, scalars.constant(0, quotient), quotient)


@triton.jit
def add_product(total: Number, x: Number, y: Number) -> Number:
    return scalars.add(total, scalars.mul(scalars.conj(x), y))


@triton.jit
def dot(n: tl.tensor, x: tl.tensor, y: tl.tensor, result: tl.tensor, PARTS: tl.constexpr) -> None:
    total = zeros(BLOCK, PARTS)
    for block in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):
        i = block * BLOCK + tl.arange(0, BLOCK)
        total = add_product(
            total, scalars.load(x, i, i < n, PARTS), scalars.load(y, i, i < n, PARTS)
        )
    store_sum(result, total)


@triton.jit
def update_x_r(
    n: tl.tensor,
    ratio: tl.tuple,
    p: tl.tensor,
    q: tl.tensor,
    x: tl.tensor,
    r: tl.tensor,
    square: tl.tensor,
    PARTS: tl.constexpr,
) -> None:
    alpha, total = _quotient(ratio, PARTS), zeros(BLOCK, PARTS)
    for block in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):
        i = block * BLOCK + tl.arange(0, BLOCK)
        old = [scalars.load(vector, i, i < n, PARTS) for vector in (p, q, x, r)]
        residual = scalars.sub_product(old[3], alpha, old[1])
        scalars.store(x, i, scalars.add(old[2], scalars.mul(alpha, old[0])), i < n)
        scalars.store(r, i, residual, i < n)
        total = add_product(total, residual, residual)
    store_sum(square, total)


@triton.jit
def xpby(n: tl.tensor, z: tl.tensor, ratio: tl.tuple, p: tl.tensor, PARTS: tl.constexpr) -> None:
    beta = _quotient(ratio, PARTS)
    for block in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):
        i = block * BLOCK + tl.arange(0, BLOCK)
        old = [scalars.load(vector, i, i < n, PARTS) for vector in (z, p)]
        scalars.store(p, i, scalars.add(old[0], scalars.mul(beta, old[1])), i < n)


@triton.jit
def bicgstab_update_p(
    n: tl.tensor, ratios: tl.tuple, r: tl.tensor, v: tl.tensor, p: tl.tensor, PARTS: tl.constexpr
) -> None:
    gamma, delta = _quotient(ratios[0], PARTS), _quotient(ratios[1], PARTS)
    for block in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):
        i = block * BLOCK + tl.arange(0, BLOCK)
        old = [scalars.load(vector, i, i < n, PARTS) for vector in (r, v, p)]
        change = scalars.mul(gamma, scalars.sub(scalars.mul(delta, old[2]), old[1]))
        scalars.store(p, i, scalars.add(old[0], change), i < n)
