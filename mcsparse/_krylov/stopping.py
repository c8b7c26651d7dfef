"""When an x is good enough.

A small residual does not make x right: its error is about the condition number times its backward
error. Any two iterates bound that condition number from below, since A maps the change in x to the
change in the residual. A mode that the method has not met yet is missing from that bound, so the
backward error must also pass a guard, which is tighter the weaker the preconditioner is.
"""

import math
import sys
from typing import NamedTuple

from mcsparse._krylov.interface import Measures

EPS = sys.float_info.epsilon
RESIDUAL = 1e-8
ERROR = 1e-6
STABLE = 16 * EPS  # the backward error of a refined direct solution
# A guard is a backward error that x must reach, however small its error seems.
WEAK_GUARD, STRONG_GUARD = 1e-13, 1e-9

_SAFETY = 3  # for the estimate, which rests on a lower bound
_FIRST_STAGE, _LEAST_STAGE = 1e6, 100  # how far the residual falls before, and for, an estimate
_NEARLY_SOLVED = 1e-2  # a change in x so small that it is about x's error
_NO_DIGIT = 0.05  # an error from rounding alone that makes x worthless


class Condition(NamedTuple):
    """Lower bounds on the condition numbers that belong to the two backward errors."""

    componentwise: float = 1.0
    rowwise: float = 1.0
    is_tested: bool = False  # by a step that gained much, from which on x has changed little


class Verdict(NamedTuple):
    gap: float  # roughly how many times the residual must still fall; at most 1 if x is accepted
    residual: float
    scaled_residual: float  # relative
    backward_error: float
    error: float | None = None
    is_stable: bool = False  # so that more iterations may not be able to do better
    may_settle: bool = False  # whether x is acceptable, if indeed they cannot
    is_singular: bool = False  # x is so large that it proves A singular to working precision


class StoppingTest:
    """Judges the iterates of one column in turn. Without `rtol`, it judges their error."""

    def __init__(self, b_norm: float, rtol: float | None, atol: float) -> None:
        self.b_norm, self.judges_error = b_norm, rtol is None and not atol
        self.target = max((RESIDUAL if rtol is None else rtol) * b_norm, atol)
        self.imbalance = 0.0  # the norm of the part of b that was taken out, as no x can match it
        self.condition = Condition()
        self._previous: Measures | None = None

    def at_zero(self) -> Verdict:
        """The verdict on x = 0, from which the next iterate starts."""
        self._previous = None
        gap = _FIRST_STAGE if self.judges_error else _ratio(self.b_norm, self.target)
        is_nonzero = float(self.b_norm > 0)
        return Verdict(gap * is_nonzero, self.b_norm, is_nonzero, is_nonzero)

    def doubts(self, x: Measures) -> bool:
        """Whether the residual may have met its target only by the luck of rounding."""
        return math.sqrt(x.residual) <= self.target < 10 * EPS * math.sqrt(x.terms)

    def judge(self, x: Measures, guard: float, is_guess: bool = False) -> Verdict:
        """`x.change` must count from the last iterate that was judged."""
        residual = math.hypot(math.sqrt(x.residual), self.imbalance)
        scaled = math.sqrt(_ratio(x.scaled_residual, x.scaled_rhs))
        if not residual + x.size < math.inf:
            return Verdict(math.inf, residual, math.inf, math.inf)
        condition, gap = self._learn(x), _ratio(residual, self.target)
        # An x that is huge where A is blind would otherwise pass any residual off as rounding.
        rounding_gap = max(x.rowwise, _ratio(math.sqrt(x.residual), math.sqrt(x.terms))) / STABLE
        is_stable, is_near = rounding_gap <= 1, x.componentwise <= 1000 * STABLE
        is_singular = gap > 1 and is_near and _is_lost(condition.componentwise, x.componentwise)
        if not self.judges_error:
            scaled_gap = _ratio(scaled * self.b_norm, self.target)
            may_settle = gap <= 1 and is_stable
            gap = max(gap, min(scaled_gap, x.componentwise / STABLE))
            return Verdict(
                gap, residual, scaled, x.rowwise, None, is_stable, may_settle, is_singular
            )

        error = condition.rowwise * max(x.rowwise, EPS)
        if x.componentwise <= guard:
            error = min(error, condition.componentwise * max(x.componentwise, EPS))
        may_settle = is_stable and (gap <= 1 or not _is_lost(condition.rowwise, x.rowwise))
        # Rounding may forbid the residual's target, or the error's too.
        gap = max(min(gap, rounding_gap), _SAFETY * error / ERROR, x.rowwise / guard)
        if not is_singular:
            gap = min(gap, x.componentwise / STABLE)
        if not condition.is_tested and x.rowwise and not (is_guess and is_stable):
            gap = min(max(gap, _LEAST_STAGE), _FIRST_STAGE)
        estimate = error if condition.is_tested or not is_guess else None
        return Verdict(
            gap, residual, scaled, x.rowwise, estimate, is_stable, may_settle, is_singular
        )

    def revised(self, verdict: Verdict) -> Verdict:
        """An earlier verdict, with the error that later iterates have shown it may have."""
        error = self.condition.rowwise * max(verdict.backward_error, EPS)
        return verdict._replace(error=error if self.judges_error else None)

    def _learn(self, x: Measures) -> Condition:
        known, before = self.condition, self._previous
        self._previous = x
        if not x.size:
            return known
        componentwise = _ratio(1, x.rhs_componentwise + x.componentwise)  # the change from zero
        rowwise, is_tested = _ratio(1, x.rhs_rowwise + x.rowwise), known.is_tested
        if before is not None:
            change = x.change / max(x.size, before.size)
            errors = x.componentwise + before.componentwise
            componentwise = max(componentwise, change / max(errors, EPS))
            rowwise = max(rowwise, change / max(x.rowwise + before.rowwise, EPS))
            has_gained = 10 * x.rowwise <= before.rowwise or before.rowwise <= WEAK_GUARD
            has_gained |= known.is_tested
            is_tested = has_gained and (change <= _NEARLY_SOLVED or before.componentwise <= STABLE)
        self.condition = Condition(
            max(known.componentwise, componentwise), max(known.rowwise, rowwise), is_tested
        )
        return self.condition


def _is_lost(condition: float, backward_error: float) -> bool:
    return condition * min(max(backward_error, EPS), STABLE) >= _NO_DIGIT


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.inf if numerator else 0.0
