"""Real and complex numbers in traced code. What is known to be zero costs nothing."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import triton.language as tl

from mcsparse._cuda.banded import ptx
from mcsparse._cuda.banded.tracing import Value, call, constant, maximum, minimum, where


class Number:
    """A sum of parts: none for zero, one for a real number, two for a complex one."""

    def __init__(self, *parts: Value) -> None:
        self.parts = parts

    def __add__(self, other: "Number") -> "Number":
        shorter, longer = sorted((self.parts, other.parts), key=len)
        return Number(*map(operator.add, shorter, longer), *longer[len(shorter) :])

    def __neg__(self) -> "Number":
        return Number(*(-part for part in self.parts))

    def __mul__(self, other: "Number") -> "Number":
        return ZERO.plus_product(self, other)

    def plus_product(self, a: "Number", b: "Number") -> "Number":
        """`self + a * b`, in fused multiply-adds."""
        total = dict(enumerate(self.parts))
        for i, x in enumerate(a.parts):
            for j, y in enumerate(b.parts):
                k, factor = (i + j) % 2, -x if i and j else x
                total[k] = call(tl.fma, factor, y, total[k]) if k in total else factor * y
        return Number(*total.values())

    def scaled(self, factor: Value) -> "Number":
        return Number(*(part * factor for part in self.parts))

    def conjugate(self) -> "Number":
        return Number(*self.parts[:1], *(-part for part in self.parts[1:]))

    def size(self) -> Value:
        """`|real| + |imaginary|`, by which LAPACK chooses pivots."""
        return functools.reduce(operator.add, map(abs, self.parts))

    def reciprocal(self) -> "Number":
        """Not finite where the number is not, or is zero or nearly subnormal."""
        if len(self.parts) == 1:
            # The quarters keep the estimate for a huge number from being flushed to zero.
            return Number(_refine(self.parts[0], ptx.estimate("rcp", self.parts[0] * 0.25) * 0.25))
        factor = unit_scale(self.parts)
        unit = self.scaled(factor)
        square = sum_of_squares(unit.parts)
        return unit.conjugate().scaled(_refine(square, ptx.estimate("rcp", square)) * factor)


ZERO = Number()


def select(condition: Value, a: Number, b: Number) -> Number:
    count = max(len(a.parts), len(b.parts))
    pairs: Any = zip((*a.parts, 0, 0)[:count], (*b.parts, 0, 0)[:count], strict=True)
    return Number(*(where(condition, x, y) for x, y in pairs))


def sum_of_squares(parts: Sequence[Value], start: float = 0) -> Value:
    total = Number(constant(start, parts[0].dtype)) if start else ZERO
    for part in parts:
        total = total.plus_product(Number(part), Number(part))
    return total.parts[0]


def nan_unless_finite(numbers: Sequence[Number]) -> Value:
    """Zero if all `numbers` are finite."""
    total = ZERO
    for part in [part for number in numbers for part in number.parts]:
        total = total.plus_product(Number(part), Number(constant(0, part.dtype)))
    return total.parts[0]


def unit_scale(parts: Sequence[Value]) -> Value:
    """A power of two that brings the largest of `parts` near 1, so that it can be squared."""
    dtype = parts[0].dtype
    if dtype.is_fp64():
        infinity, step = 0x7FF00000, 1 << 20
        words = [(part.to(tl.int64, bitcast=True) >> 32).to(tl.int32) for part in parts]
    else:
        infinity, step = 0x7F800000, 1 << 23
        words = [part.to(tl.int32, bitcast=True) for part in parts]
    largest = functools.reduce(maximum, [word & infinity for word in words])
    word = minimum(infinity - largest, infinity - step)
    return (word.to(tl.int64) << 32 if dtype.is_fp64() else word).to(dtype, bitcast=True)


def _refine(x: Value, inverse: Value) -> Value:
    """One step of Newton's method for `1 / x`; a third-order step in double precision."""
    error = call(tl.fma, -x, inverse, constant(1, x.dtype))
    if x.dtype.is_fp64():
        error = call(tl.fma, error, error, error)
    return call(tl.fma, inverse, error, inverse)
