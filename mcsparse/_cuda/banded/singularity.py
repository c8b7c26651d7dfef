"""How the kernels tell a system that is singular to rounding from one whose answer truly grows.

A solve screens its systems at almost no cost: a huge answer or a tiny pivot makes one *doubtful*.
For those alone, each further *trial* solves for the change in the answer that one unit of rounding
in each entry can make. That is a lower bound on Skeel's condition number. The system fails if the
change is as large as the answer.

A small pivot may also mean unknowns in very different units, for which equilibrated rows mislead
the pivoting. A call that may wait *withholds* such an answer, and leaves the system to the host.
In the order of tiles no pivot need be small, so they look for such rows as well. Their trials check
each row's residual: an answer that has lost half of its digits is withheld too, or else fails.

Sizes are compared as `numbers.magnitude`.
"""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np
import triton.language as tl

from mcsparse._cuda.banded.elimination import RHS, Row
from mcsparse._cuda.banded.flags import Flags
from mcsparse._cuda.banded.numbers import Number, infinite, magnitude, octave, select
from mcsparse._cuda.banded.tracing import Value, constant, maximum, minimum, pack, unpack, where

TRIALS = 2  # after the solve, which is trial 0
_PIVOT_MARGIN = 16
_HUGE = -0.7  # this power of epsilon, times the right-hand side
_UNLUCKY = 64  # how far a trial may fall short, if its signs cancel
_LEAST_WEIGHT = 1 / 3  # of a row, in the first trial


def pivot_limit(dtype: np.dtype, unknowns: int) -> np.int32:
    """The magnitude of an inverse pivot that the rounding errors of all rows could explain."""
    info = np.finfo(dtype)
    limit = np.array([max(1 / (_PIVOT_MARGIN * float(info.eps) * unknowns), 4)], info.dtype)
    return limit.view(np.int32)[-1]


def small_pivot(real: tl.dtype) -> int:
    """The magnitude of an inverse pivot that may cost nearly half of the digits."""
    return (real.exponent_bias + (20 if real.is_fp64() else 11)) * octave(real)


def is_past(inverses: Value, limit: Value | int, real: tl.dtype) -> Value:
    """Whether the magnitude of some inverse pivots is over `limit`, and yet finite."""
    return (inverses > limit) & (inverses < infinite(real))


def is_huge(answer: Value, rhs: Value, real: tl.dtype) -> Value:
    return _exceeds(answer, rhs, _epsilon(real) ** _HUGE, real)


def is_lost(change: Value, answer: Value, real: tl.dtype) -> Value:
    return _exceeds(change, answer, _LEAST_WEIGHT, real)


def has_mixed_units(rows: list[Row], lower: int, real: tl.dtype) -> Value:
    """Whether one side of some row dwarfs both the diagonal and the other side.

    A side that ends in a zero, as at a boundary, does not count as dwarfed.
    """

    def side(outermost: Number, *others: Number) -> Value:
        wrapped = (magnitude([outermost]) - 1) & 0x7FFFFFFF  # zero becomes the largest
        return maximum(wrapped, magnitude(others)) if others else wrapped

    lesser = []
    for i, row in enumerate(rows):
        entries = [row[i + k] for k in range(2 * lower + 1)]
        smaller = minimum(side(*entries[:lower]), side(*entries[:lower:-1]))
        lesser.append(maximum(smaller, magnitude([entries[lower]])))
    limit = 2 * real.exponent_bias * octave(real) - small_pivot(real)  # such a pivot itself
    return functools.reduce(minimum, lesser) < limit


def is_misled(
    rows: list[Row], x: Sequence[Number], residuals: list[Number], lower: int, count: Value
) -> Value:
    """Whether mixed units have cost the first `count` rows half of their digits.

    The componentwise backward error alone would condemn good answers: it is 1 where a boundary row
    asks for zero and gets 1e-17. So it counts only beside a row that `has_mixed_units`.
    """
    real = x[0].parts[0].dtype
    tolerance = constant(math.sqrt(_epsilon(real)), real)
    underflow = constant(2.0 ** (1 - real.exponent_bias) / _epsilon(real), real)
    inexact = []
    for i, (row, residual) in enumerate(zip(rows, residuals, strict=True)):
        terms = [entry.size() * x[j].size() for j, entry in row.items() if j != RHS]
        size = functools.reduce(operator.add, terms)
        inexact.append((count > i) & (residual.size() > size * tolerance + underflow))
    return has_mixed_units(rows, lower, real) & functools.reduce(operator.or_, inexact)


def perturbation(
    row: Row, x: Sequence[Number], diagonal: int, index: Value, trial: Value
) -> Number:
    """What rounding can change row `index` of ``A @ x`` by, in the direction of this trial."""
    terms = [term(entry, x[j]) for j, entry in row.items() if j != RHS]
    return direction(row[diagonal], x[diagonal], index, trial).scaled(
        functools.reduce(operator.add, terms)
    )


def term(entry: Number, unknown: Number) -> Value:
    """One unit of rounding in their product."""
    real = entry.parts[0].dtype
    return entry.size() * (unknown.size() * constant(_epsilon(real), real))


def direction(diagonal: Number, unknown: Number, index: Value, trial: Value) -> Number:
    """The worst is that of the left null vector, which is unknown.

    The first trial suits a null vector of one sign, as in diffusion, or with the signs of the
    answer, as under symmetry. The second is pseudo-random.
    """
    real = diagonal.parts[0].dtype
    weight = unknown.phase().scaled(constant(_LEAST_WEIGHT, real))
    likely = diagonal.phase() * (weight + Number(constant(1 - _LEAST_WEIGHT, real)))
    mixed = index.to(tl.int32) * 0x2C1B3C6D
    mixed = (mixed ^ (mixed >> 15)) * 0x297A2D39
    sign = where(mixed < 0, constant(-1, real), constant(1, real))
    return select(trial.equals(1), likely, Number(sign))


class Verdict:
    """What a kernel that makes its own trials knows of a thread's system between them."""

    def __init__(self, tensors: tl.tuple) -> None:
        self.is_open, self.has_failed, self.answer = unpack(tensors)

    @staticmethod
    def before(present: Value) -> tl.tuple:
        return pack([present, present & False, present.to(tl.int32)])

    def withhold(self, mask: Value, flags: Flags) -> "Verdict":
        flags.withhold(mask & self.is_open)
        self.is_open &= ~mask
        return self

    def after(self, trial: Value, result: Value, is_doubtful: Value, real: tl.dtype) -> tl.tuple:
        """The next verdict, from the magnitude of what this trial solved for."""
        is_solve = trial.equals(0)
        fails = (result >= infinite(real)) | (~is_solve & is_lost(result, self.answer, real))
        is_close = _exceeds(result, self.answer, _LEAST_WEIGHT / _UNLUCKY, real)
        in_doubt = (is_solve & is_doubtful) | (~is_solve & is_close)
        return pack(
            [
                self.is_open & in_doubt & ~fails,
                self.has_failed | (self.is_open & fails),
                where(is_solve, result, self.answer),
            ]
        )


def _exceeds(size: Value, other: Value, factor: float, real: tl.dtype) -> Value:
    return (size - other > round(math.log2(factor) * octave(real))) & (size > 0)


def _epsilon(real: tl.dtype) -> float:
    return 2.0**-real.fp_mantissa_width
