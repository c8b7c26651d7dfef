"""One method with one preconditioner, until the stopping test passes or hope is lost."""

import enum
import math
import operator
from collections.abc import Callable

from mcsparse._arguments import Array
from mcsparse._krylov.methods import METHODS, Method, Norms
from mcsparse._krylov.panel import Iterate, Panel
from mcsparse._krylov.preconditioned import Preconditioned
from mcsparse._krylov.stopping import WEAK_GUARD

_DIVERGENCE = 1e10  # growth of the residual from which there is no way back
_RELIABLE = 1e15  # no recurrence follows the true residual further down than this factor
_MARGIN = 1.5  # aiming just past an uncertain goal is cheaper than measuring twice
_WORTHWHILE_REFINEMENT = 30  # with less gain from a step, a Krylov method is quicker
_IDLE_RESTARTS = 3
_SLOWING = 2  # a small error needs the hard modes too, so an early pace seldom lasts
_TRUSTED_ITERATIONS = 40  # a preconditioner that needs more is not strong, whatever its kind
_FIRST_FORECAST = 6  # iterations
_LONGEST_UNMEASURED = 50  # iterations, plus a share of those so far


class Ending(enum.Enum):
    CONVERGED = "converged"
    OUT_OF_ITERATIONS = "reached maxiter"
    SLOW = "converged too slowly"
    STAGNATED = "stagnated"
    ROUNDING = "reached the rounding error"
    SINGULAR = "found A singular"
    DIVERGED = "diverged"
    INDEFINITE = "met non-positive curvature"


class Attempt:
    """Restarts the method from the true residual whenever it ends or its estimate drifts."""

    def __init__(
        self,
        panel: Panel,
        system: Preconditioned,
        method: str,
        maxiter: int,
        is_worthwhile: Callable[[int, float], bool],
    ) -> None:
        """`is_worthwhile` is given the iterations so far, and a forecast of those still needed."""
        self._panel, self._system, self._method, self._maxiter = panel, system, method, maxiter
        self._iterations_before, self._is_worthwhile = panel.iterations, is_worthwhile
        self._gains = [0.0]  # after each iteration, the log of the most that the norms have fallen
        self._next_forecast = _FIRST_FORECAST

    @property
    def iterations(self) -> int:
        return self._panel.iterations - self._iterations_before

    def run(self, current: Iterate, is_complete: bool) -> Ending:
        """Iterate from `current`, by plain refinement at first if M is a complete factorization."""
        while is_complete:
            before, current = current, self._refined(current)
            if ending := self._ending(current):
                return ending
            is_complete = current.gap < before.gap / _WORTHWHILE_REFINEMENT or (
                before.x is None and current.misfit < 1 / _WORTHWHILE_REFINEMENT
            )
            if not is_complete and not current.misfit < 10 * before.misfit:
                current = self._panel.start()
        idle, lowest = 0, current
        while idle < _IDLE_RESTARTS:
            current, ending = self._cycle(current)
            if ending:
                return ending
            is_stable = all(v.is_stable or v.gap <= 1 for v in current.verdicts)
            if is_stable and not current.gap < lowest.gap / 2:
                if current.may_settle:
                    self._panel.accept(current)
                    return Ending.CONVERGED
                if self._panel.is_precise:
                    return Ending.ROUNDING
            if current.gap < 0.9 * lowest.gap or current.misfit < 0.999 * lowest.misfit:
                idle, lowest = 0, current
            else:
                idle += 1
            self._panel.is_precise |= is_stable or idle > 0
        return Ending.STAGNATED

    def _refined(self, start: Iterate) -> Iterate:
        panel = self._panel
        x = panel.A.backend.xp.empty_like(start.r)
        self._system.M._apply(panel.attainable(start.r), x)
        if start.x is not None:
            x += start.x
        # A rounded residual can be zero by luck, and the next step would then show no error.
        panel.is_precise = not self.iterations and panel.needs_evidence
        current = panel.measure(x)
        panel.is_precise = False
        panel.history.append([verdict.residual for verdict in current.verdicts])
        self._gains.append(0.0)
        self._report(x.copy)
        return current

    def _cycle(self, start: Iterate) -> tuple[Iterate, Ending | None]:
        """Run the method once. Each true residual sets the unit and the goals of its own norms."""
        panel, system, current = self._panel, self._system, start
        method = METHODS[self._method](
            system.space, system.transform_rhs(panel.attainable(start.r))
        )
        norms = method.norms
        if not sum(norms) < math.inf:
            return start, Ending.DIVERGED

        def current_x() -> Array:
            x = system.recover_solution(method.solution())
            if start.x is not None:
                x += start.x
            return x

        missed = math.inf
        while True:
            goals = [
                max(norm / _aim(verdict.gap, current is start), first / _RELIABLE)
                for norm, first, verdict in zip(norms, method.norms, current.verdicts, strict=True)
            ]
            norms, is_slow = self._advance(method, norms, goals, current, current_x)
            if self.iterations > _TRUSTED_ITERATIONS:
                panel.guard = min(panel.guard, WEAK_GUARD)
            current = panel.measure(current_x())
            panel.history[-1] = [verdict.residual for verdict in current.verdicts]
            ending = self._ending(current)
            if not ending and method.indefinite:
                ending = Ending.INDEFINITE
            elif not ending and not current.misfit < _DIVERGENCE * max(start.misfit, 1):
                ending = Ending.DIVERGED
            elif not ending and is_slow:
                ending = Ending.SLOW
            is_spent = all(_RELIABLE * a <= b for a, b in zip(norms, method.norms, strict=True))
            if ending or method.ended or is_spent:
                return current, ending
            if all(map(operator.le, norms, goals)):
                if current.gap > 0.9 * missed and current.gap < 1e6:
                    return current, None  # the recurrence has left the true residual behind
                missed = current.gap

    def _advance(
        self,
        method: Method,
        norms: Norms,
        goals: Norms,
        current: Iterate,
        current_x: Callable[[], Array],
    ) -> tuple[Norms, bool]:
        """Iterate until the true residual is worth its price. Also say whether to give up."""
        panel, gains = self._panel, self._gains
        units = [v.residual / (norm or 1) for v, norm in zip(current.verdicts, norms, strict=True)]
        lead = max(range(len(norms)), key=lambda k: current.verdicts[k].gap)
        level, ceiling = gains[-1] + _log(norms[lead]), _DIVERGENCE * sum(method.norms)
        stop = min(panel.iterations + _LONGEST_UNMEASURED + self.iterations // 2, self._maxiter)
        interval = 1 if panel.callback else self._system.space.updates.check_interval
        while (left := stop - panel.iterations) > 0:
            for norms in method.iterate(min(interval, left, 1 + self.iterations // 8)):
                panel.history.append(list(map(operator.mul, units, norms)))
                gains.append(max(gains[-1], level - _log(norms[lead])))
            self._report(current_x)
            if method.ended or all(map(operator.le, norms, goals)) or not sum(norms) < ceiling:
                break
            if len(gains) > self._next_forecast:
                wanted = level - gains[-1] - _log(goals[lead])
                if not self._is_worthwhile(self.iterations, self._forecast(wanted)):
                    return norms, True
        return norms, False

    def _forecast(self, wanted: float) -> float:
        """The iterations that the gain `wanted` would take, at the later half's pace."""
        gains, done = self._gains, self.iterations
        self._next_forecast = done + done // 3
        if self._panel.needs_evidence:
            wanted += math.log(1e5)  # this stage is only the first
        pace = (gains[-1] - gains[done // 2]) / (done - done // 2)
        wanted *= _SLOWING if self._panel.tests[0].judges_error else 1
        return wanted / pace if pace > 0 else math.inf

    def _report(self, current_x: Callable[[], Array]) -> None:
        panel = self._panel
        if panel.callback:
            panel.callback(panel.unscaled(current_x()))
        if panel.progress:
            panel.progress(panel)

    def _ending(self, current: Iterate) -> Ending | None:
        if self._panel.is_solved:
            return Ending.CONVERGED
        if any(verdict.is_singular for verdict in current.verdicts):
            return Ending.SINGULAR
        return Ending.OUT_OF_ITERATIONS if self._panel.iterations >= self._maxiter else None


def _aim(gap: float, is_first: bool) -> float:
    """How far to reduce a norm. A column that is done may drift a little."""
    return 0.5 if gap <= 1 else gap if is_first else _MARGIN * gap


def _log(norm: float) -> float:
    return math.log(norm) if norm > 0 else -750.0
