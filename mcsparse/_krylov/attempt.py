"""One method with one preconditioner, until the true residual is small or hope is lost."""

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mcsparse._arguments import Array
from mcsparse._krylov.interface import Space
from mcsparse._krylov.methods import METHODS, Method, Precondition
from mcsparse._krylov.problem import Column, Iterate

_DIVERGENCE = 1e10  # growth of the residual from which there is no way back
_RELIABLE = 1e-15  # no recurrence follows the true residual further down than this
_IDLE_RESTARTS = 3


def _copy(vector: Array) -> Array:
    return vector.copy()


class Preconditioned(NamedTuple):
    """The system that a method runs on."""

    M: Any
    space: Space
    precondition: Precondition | None = None
    enter: Callable[[Array], Array] = _copy  # from a residual of A to a new right-hand side
    leave: Callable[[Array], Array] = _copy  # from its solution to a new correction of x


class Outcome(enum.Enum):
    CONVERGED = "converged"
    OUT_OF_ITERATIONS = "reached maxiter"
    SLOW = "converged too slowly"
    STAGNATED = "stagnated"
    DIVERGED = "diverged"
    INDEFINITE = "met non-positive curvature"


class Attempt:
    """Restarts the method from the true residual whenever it ends or its estimate drifts."""

    def __init__(
        self, column: Column, system: Preconditioned, method: str, maxiter: int, patience: float
    ) -> None:
        """Its pace is judged after `patience` iterations, and each time that they double."""
        self._column, self._system, self._method, self._maxiter = column, system, method, maxiter
        self._iterations_before, self._patience = column.iterations, patience
        self._next_verdict, self._lowest, self._lowest_at_verdict = patience / 2, math.inf, math.inf

    @property
    def iterations(self) -> int:
        return self._column.iterations - self._iterations_before

    def run(self, start: Iterate) -> Outcome:
        column, system, idle = self._column, self._system, 0
        self._lowest, self._ceiling = start.norm, _DIVERGENCE * start.norm
        while idle < _IDLE_RESTARTS:
            lowest = self._lowest
            method = METHODS[self._method](
                system.space, system.precondition, system.enter(start.r), column.A.xp
            )
            if not 0 < method.norm < math.inf:
                return Outcome.DIVERGED
            start, outcome = self._cycle(method, start)
            del method  # frees its vectors before the next are made
            if outcome:
                return outcome
            idle = 0 if self._lowest < 0.999 * lowest else idle + 1
        return Outcome.STAGNATED

    def _cycle(self, method: Method, start: Iterate) -> tuple[Iterate, Outcome | None]:
        """A split system has its own norm, so each true residual sets the estimates' unit."""
        column, history = self._column, self._column.history
        goal = max(column.target, _RELIABLE * start.norm)
        unit, last_miss = start.norm / method.norm, math.inf

        def current_x() -> Array:
            x = self._system.leave(method.solution())
            x += start.x
            return x

        while True:
            self._advance(method, unit, goal, current_x)
            estimate, current = history[-1], column.measure(current_x())
            history[-1] = current.norm
            outcome = self._judge(method, current.norm)
            if outcome or method.ended or not estimate or current.norm <= goal:
                return current, outcome
            if estimate <= goal:
                if current.norm > 0.9 * last_miss:
                    return current, None  # the recurrence has left the true residual behind
                last_miss = current.norm
            unit *= current.norm / estimate

    def _advance(
        self, method: Method, unit: float, goal: float, current_x: Callable[[], Array]
    ) -> None:
        """Iterate until the true residual is worth its price."""
        column, history = self._column, self._column.history
        stop = min(column.iterations + 32 + self.iterations // 4, self._maxiter)
        while (left := stop - len(history) + 1) > 0:
            count = 1 if column.callback else min(self._system.space.check_interval, left)
            norms = method.iterate(count)
            history += [unit * norm for norm in norms]
            if column.callback:
                column.callback(column.unscaled(current_x()))
            if column.progress:
                column.progress(column)
            if method.ended or not goal < history[-1] < self._ceiling:
                return

    def _judge(self, method: Method, norm: float) -> Outcome | None:
        column = self._column
        if column.is_solved:
            return Outcome.CONVERGED
        if column.iterations >= self._maxiter:
            return Outcome.OUT_OF_ITERATIONS
        if method.indefinite:
            return Outcome.INDEFINITE
        if not norm < self._ceiling:
            return Outcome.DIVERGED
        self._lowest = min(self._lowest, norm)
        if self.iterations >= self._next_verdict:
            gained = math.log(self._lowest_at_verdict / self._lowest)
            wanted = math.log(self._lowest / max(column.target, _RELIABLE * column.b_norm))
            # `gained` took half of the iterations. Allow three times them at first, later once.
            if wanted > gained * max(6 * self._patience / self.iterations, 2):
                return Outcome.SLOW
            self._next_verdict, self._lowest_at_verdict = 2 * self.iterations, self._lowest
        return None
