"""Real and complex numbers in traced code. What is known to be zero costs nothing."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec

import triton.language as tl

from mcsparse._cuda.banded import ptx
from mcsparse._cuda.banded.tracing import Value, call, constant, maximum, where

P = ParamSpec("P")


def _deferrable(function: Callable[P, "Number"]) -> Callable[P, "Number"]:
    """The result is `Deferred` if an operand still is."""

    @functools.wraps(function)
    def apply(*operands: P.args, **keywords: P.kwargs) -> "Number":
        if all("parts" in vars(each) for each in operands if isinstance(each, Number)):
            return function(*operands, **keywords)
        return Deferred(lambda: function(*operands, **keywords))

    return apply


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

    @_deferrable
    def plus_product(self, a: "Number", b: "Number") -> "Number":
        """`self + a * b`, in fused multiply-adds."""
        total = dict(enumerate(self.parts))
        for i, x in enumerate(a.parts):
            for j, y in enumerate(b.parts):
                k, factor = (i + j) % 2, -x if i and j else x
                total[k] = call(tl.fma, factor, y, total[k]) if k in total else factor * y
        return Number(*total.values())

    @_deferrable
    def scaled(self, factor: Value) -> "Number":
        return Number(*(part * factor for part in self.parts))

    def conjugate(self) -> "Number":
        return Number(*self.parts[:1], *(-part for part in self.parts[1:]))

    def size(self) -> Value:
        """`|real| + |imaginary|`, by which LAPACK chooses pivots."""
        return functools.reduce(operator.add, map(abs, self.parts))

    def phase(self) -> "Number":
        """The nearest of 1, -1, i and -i in direction; 1 for zero."""
        one = constant(1, self.parts[0].dtype)
        signs = [where(part < 0, -one, one) for part in self.parts]
        if len(signs) == 1:
            return Number(*signs)
        is_real = abs(self.parts[0]) >= abs(self.parts[1])
        return Number(where(is_real, signs[0], 0), where(is_real, 0, signs[1]))

    def reciprocal(self) -> "Number":
        """Not finite where the number is not, or is zero or nearly subnormal."""
        if len(self.parts) == 1:
            # The quarters keep the estimate for a huge number from being flushed to zero.
            return Number(_refine(self.parts[0], ptx.estimate("rcp", self.parts[0] * 0.25) * 0.25))
        factor = unit_scale(self.parts)
        unit = self.scaled(factor)
        square = sum_of_squares(unit.parts)
        return unit.conjugate().scaled(_refine(square, ptx.estimate("rcp", square)) * factor)


class Deferred(Number):
    """A number whose instructions are emitted only when its parts are needed.

    The compiler keeps to the order of the instructions, so this decides what needs a register.
    """

    def __init__(self, make: Callable[[], Number]) -> None:
        self._make = make

    @functools.cached_property
    def parts(self) -> tuple[Value, ...]:  # type: ignore[override]
        return self._make().parts


ZERO = Number()


@_deferrable
def select(condition: Value, a: Number, b: Number) -> Number:
    count = max(len(a.parts), len(b.parts))
    pairs: Any = zip((*a.parts, 0, 0)[:count], (*b.parts, 0, 0)[:count], strict=True)
    return Number(*(where(condition, x, y) for x, y in pairs))


def sum_of_squares(parts: Sequence[Value], start: float = 0) -> Value:
    total = Number(constant(start, parts[0].dtype)) if start else ZERO
    for part in parts:
        total = total.plus_product(Number(part), Number(part))
    return total.parts[0]


def octave(dtype: tl.dtype) -> int:
    """What doubling a number of this precision adds to its `magnitude`."""
    return 1 << (20 if dtype.is_fp64() else 23)


def infinite(dtype: tl.dtype) -> int:
    """The `magnitude` of inf. Only NaN has more."""
    return 2**31 - octave(dtype)


def magnitude(numbers: Iterable[Number]) -> Value:
    """The leading 32 bits of the largest part, less its sign: a cheap, piecewise linear log."""
    words = [_leading_bits(part) & 0x7FFFFFFF for number in numbers for part in number.parts]
    return functools.reduce(maximum, words)


def unit_scale(parts: Sequence[Value]) -> Value:
    """The power of two that takes the largest of `parts` to between 2 and 4; 0 for inf or NaN."""
    dtype = parts[0].dtype
    largest = functools.reduce(maximum, [_leading_bits(part) & infinite(dtype) for part in parts])
    word = infinite(dtype) - maximum(largest, octave(dtype))
    return (word.to(tl.int64) << 32 if dtype.is_fp64() else word).to(dtype, bitcast=True)


def _leading_bits(real: Value) -> Value:
    if real.dtype.is_fp64():
        return (real.to(tl.int64, bitcast=True) >> 32).to(tl.int32)
    return real.to(tl.int32, bitcast=True)


def _refine(x: Value, inverse: Value) -> Value:
    """One step of Newton's method for `1 / x`; a third-order step in double precision."""
    error = call(tl.fma, -x, inverse, constant(1, x.dtype))
    if x.dtype.is_fp64():
        error = call(tl.fma, error, error, error)
    return call(tl.fma, inverse, error, inverse)
