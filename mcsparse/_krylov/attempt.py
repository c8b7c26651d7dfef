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
_SHORTEST_TRIAL = 32  # iterations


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


class _Pace:
    """Judges the gain over the later half of the iterations, each time that they double."""

    def __init__(self, first_norm: float, target: float, may_wait: Callable[[int], bool]) -> None:
        self._target, self._may_wait = target, may_wait
        self._lowest_after = {0: first_norm}
        self._next_verdict = self._allowance = 0

    def is_too_slow(self, iterations: int, lowest: float) -> bool:
        self._lowest_after[iterations] = lowest
        if iterations < max(self._next_verdict, _SHORTEST_TRIAL) or self._may_wait(iterations):
            return False
        self._next_verdict, self._allowance = 2 * iterations, self._allowance or 3 * iterations
        then = max(count for count in self._lowest_after if 2 * count <= iterations)
        rate = math.log(self._lowest_after[then] / lowest) / (iterations - then)
        return math.log(lowest / self._target) > rate * max(self._allowance, iterations)


class Attempt:
    """Restarts the method from the true residual whenever it ends or its estimate drifts."""

    def __init__(
        self,
        column: Column,
        system: Preconditioned,
        method: str,
        maxiter: int,
        may_wait: Callable[[int], bool],
    ) -> None:
        """Its pace is not judged while `may_wait` holds for its number of iterations."""
        self._column, self._system, self._method, self._maxiter = column, system, method, maxiter
        self._iterations_before, self._may_wait = column.iterations, may_wait

    @property
    def iterations(self) -> int:
        return self._column.iterations - self._iterations_before

    def run(self, start: Iterate) -> Outcome:
        column, system, idle = self._column, self._system, 0
        self._lowest, self._ceiling = start.norm, _DIVERGENCE * start.norm
        self._pace = _Pace(
            start.norm, max(column.target, _RELIABLE * column.b_norm), self._may_wait
        )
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
        stop = min(column.iterations + _SHORTEST_TRIAL + self.iterations // 4, self._maxiter)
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
        return Outcome.SLOW if self._pace.is_too_slow(self.iterations, self._lowest) else None
