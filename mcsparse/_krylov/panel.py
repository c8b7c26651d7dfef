"""The columns of b that iterate together, and the progress made on them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcsparse._arguments import Array
from mcsparse._krylov.floating import Imbalance
from mcsparse._krylov.matrix import SAFE_SIZE, LinearMap, exponent_of, times_power_of_two
from mcsparse._krylov.stopping import EPS, WEAK_GUARD, StoppingTest, Verdict


class Iterate(NamedTuple):
    """An approximate solution with its true residual."""

    x: Array | None  # None is zero
    r: Array
    verdicts: list[Verdict]

    @property
    def gap(self) -> float:
        return max([verdict.gap for verdict in self.verdicts])

    @property
    def may_settle(self) -> bool:
        return all(verdict.may_settle or verdict.gap <= 1 for verdict in self.verdicts)

    @property
    def misfit(self) -> float:
        return max([verdict.scaled_residual for verdict in self.verdicts])


class Panel:
    """A vector or a block. Each column of `b` is the caller's over its own power of two."""

    def __init__(
        self,
        A: LinearMap,
        b: Array,
        x0: Array | None,
        rtol: float | None,
        atol: float,
        b_eps: float,
    ) -> None:
        self.A, norms = A, A.norms(b)
        self._exponents = [
            0 if 1 / SAFE_SIZE < norm < SAFE_SIZE else exponent_of(_columns(b)[k])
            for k, norm in enumerate(norms)
        ]
        if any(self._exponents):
            b = self._scaled(b, -1, 0)
            norms = A.norms(b)
        self.tests = [
            StoppingTest(norm, rtol, times_power_of_two(atol, -exponent))
            for norm, exponent in zip(norms, self._exponents, strict=True)
        ]
        self.guard, self.is_precise = WEAK_GUARD, False
        self.is_solved = self.is_out_of_range = False
        self.unbalanced: tuple[int, Imbalance] | None = None  # a column that has no solution
        self.callback: Callable[[Array], object] | None = None
        self.progress: Callable[[Panel], None] | None = None
        self.b = b
        self._fallback: Iterate | None = None
        self._latest: Array | None = None  # the last x that was judged
        if A.floating is not None:
            self._balance(b_eps)
        self._guess = None if x0 is None else self._scaled(x0, -1, A.exponent).copy()
        self.has_guess = x0 is not None
        self.best = self._zero()
        self.is_solved = self.best.gap <= 1
        self.history = [norms]
        self.start()

    @property
    def iterations(self) -> int:
        return len(self.history) - 1

    @property
    def needs_evidence(self) -> bool:
        """Whether the error cannot be estimated before another step."""
        return any(test.judges_error and not test.condition.is_tested for test in self.tests)

    def start(self) -> Iterate:
        """The first iterate, from which the next one's change will count."""
        first, A = self._zero(), self.A
        if self._guess is not None:
            first = self._sound_guess()
            if not self.iterations:
                self.history[0] = [verdict.residual for verdict in first.verdicts]
        if A.fixed_rows is not None and not self.is_solved:
            x = A.backend.xp.zeros_like(self.b) if first.x is None else first.x.copy()
            x[A.fixed_rows] = (self.b[A.fixed_rows].T / A.traits.diagonal[A.fixed_rows]).T
            first = self.measure(x, is_guess=True)
        return first

    def measure(self, x: Array, is_guess: bool = False) -> Iterate:
        """Judge `x`, which the panel takes over, and keep it if it is the best so far."""
        A, previous = self.A, self._latest
        if A.floating is not None:
            A.floating.centre(x)
        r = A.backend.xp.empty_like(x)
        measures = A.measure(self.b, x, previous, r, self.is_precise)
        if not self.is_precise and any(map(StoppingTest.doubts, self.tests, measures)):
            measures = A.measure(self.b, x, previous, r, True)
        guard, self._latest = max(self.guard, A.least_guard), x
        pairs = zip(self.tests, measures, strict=True)
        iterate = Iterate(x, r, [test.judge(each, guard, is_guess) for test, each in pairs])
        if iterate.gap <= 1:
            self.accept(iterate)
        elif iterate.misfit < self.best.misfit:
            self.best = iterate
        if iterate.may_settle and all(
            v.residual <= t.target for v, t in zip(iterate.verdicts, self.tests, strict=True)
        ):
            self._fallback = iterate
        return iterate

    def accept(self, iterate: Iterate) -> None:
        self.best, self.is_solved = iterate, not self.unbalanced

    def settle(self) -> None:
        """Take an x that met the residual's target and is backward stable, if none did better."""
        if not self.is_solved and self._fallback is not None:
            pairs = zip(self._fallback.verdicts, self.tests, strict=True)
            self.accept(self._fallback._replace(verdicts=[test.revised(v) for v, test in pairs]))

    def attainable(self, r: Array) -> Array:
        """The part of a residual that a correction should remove."""
        if self.A.fixed_rows is not None:
            r = r.copy()
            r[self.A.fixed_rows] = 0
        return r if self.A.floating is None else self.A.floating.balanced(r)

    def unscaled(self, x: Array) -> Array:
        return self._scaled(x, 1, -self.A.exponent)

    def finish(self) -> tuple[Array, np.ndarray]:
        """The caller's x and residual norms. An x that float64 cannot hold undoes `is_solved`."""
        found = self.best.x
        found = self.A.backend.xp.zeros_like(self.b) if found is None else found
        x = self.unscaled(found)
        if x is not found and self.is_solved:
            lost = abs(self._scaled(x, -1, self.A.exponent) - found).max(axis=0)
            self.is_solved = bool((lost <= EPS * abs(found).max(axis=0)).all())
            self.is_out_of_range = not self.is_solved
        self.history[-1] = [verdict.residual for verdict in self.best.verdicts]
        return x, self._scaled(np.array(self.history), 1, 0)

    def _zero(self) -> Iterate:
        self._latest = None
        return Iterate(None, self.b, [test.at_zero() for test in self.tests])

    def _sound_guess(self) -> Iterate:
        """A guess whose residual would drown b in rounding is dropped."""
        assert self._guess is not None
        guess, product = self._guess, self.A.backend.xp.empty_like(self.b)
        self.A.multiply(guess, product)
        for k, (norm, test) in enumerate(zip(self.A.norms(product), self.tests, strict=True)):
            if not EPS * norm < test.b_norm:
                _columns(guess)[k] = 0
        return self.measure(guess.copy(), is_guess=True)

    def _balance(self, b_eps: float) -> None:
        floating = self.A.floating
        assert floating is not None
        for k, (column, test) in enumerate(zip(_columns(self.b), self.tests, strict=True)):
            if imbalance := floating.imbalance(column, b_eps if test.judges_error else 0):
                test.imbalance = imbalance.norm
                least = max(imbalance.norm, imbalance.scaled_norm * test.b_norm)
                if not (least < test.target or self.unbalanced or math.isnan(least)):
                    self.unbalanced = k, imbalance
        if not self.unbalanced:
            self.b = floating.balanced(self.b)

    def _scaled(self, block: Array, sign: int, offset: int) -> Array:
        """Each column times 2 to the power of `offset` plus `sign` times its own exponent."""
        if not any(self._exponents):
            return times_power_of_two(block, offset)
        result = block.copy()
        for column, exponent in zip(_columns(result), self._exponents, strict=True):
            column[...] = times_power_of_two(column, sign * exponent + offset)
        return result


def _columns(block: Array) -> Array:
    """A view with a row for each column, of a vector too."""
    return block.reshape(len(block), -1).T
