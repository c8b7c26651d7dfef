"""Go through the options until one solves the system."""

import functools
import logging
import math

import numpy as np

from mcsparse._errors import ZeroPivotError
from mcsparse._krylov.attempt import Attempt, Ending
from mcsparse._krylov.failure import Findings
from mcsparse._krylov.matrix import LinearMap
from mcsparse._krylov.option import Option
from mcsparse._krylov.panel import Panel
from mcsparse._krylov.preconditioned import precondition
from mcsparse._krylov.stopping import STABLE, WEAK_GUARD, Condition
from mcsparse._operators.base import Operator

logger = logging.getLogger("mcsparse")

_MOST_REFINEMENTS = 30  # a complete factor that needs more is unstable


class Search:
    """Stays with an option, from one panel to the next, while no later one would be cheaper."""

    def __init__(self, A: LinearMap, options: list[Option], maxiter: int) -> None:
        self._A, self._options, self._maxiter = A, options, maxiter
        self._place, self._columns_done = 0, 0
        self._condition = Condition()
        self.option = options[0]  # the one that gave the best x,
        self.M: Operator | None = None  # its preconditioner,
        self.is_built = False
        self.iterations = 0  # and how long it took
        self.findings = Findings(self._A)

    def choose(self, columns_left: int) -> Option:
        """Skip the options that a later one would beat. As many columns may follow as have come."""
        self._n_columns = n_columns = max(columns_left, self._columns_done)
        while self._place + 1 < len(self._options):
            option = self._options[self._place]
            if option is self.option and self.is_built:
                cost = n_columns * self.iterations * option.iteration_cost()
            else:
                *_, cost = option.cost(n_columns)
            if cost == math.inf or not self._later_is_cheaper(cost):
                break
            self._place += 1
        return self._options[self._place]

    def solve(self, panel: Panel, columns_left: int) -> None:
        """Improve `panel.best` until it passes, or nothing is left to try."""
        self.findings = findings = Findings(self._A)
        first_place = self._place
        while not (panel.is_solved or panel.unbalanced or panel.iterations >= self._maxiter):
            option = self.choose(columns_left)
            if not (findings.is_indefinite and option.method == "cg"):
                self._try(option, panel)
            if panel.is_solved or findings.is_conclusive or self._place + 1 == len(self._options):
                break
            self._place += 1
        panel.settle()
        self._columns_done += len(panel.tests)
        if not panel.is_solved:
            self._place = first_place  # another b may have a solution

    def _try(self, option: Option, panel: Panel) -> None:
        is_built = option is self.option and self.is_built
        try:
            M = self.M if is_built else self._build(option)
        except np.linalg.LinAlgError as error:
            problem = error.problem if isinstance(error, ZeroPivotError) else str(error)
            if isinstance(error, ZeroPivotError) and error.kind == "structural":
                self.findings.structural_fault = problem
            return self._note(f"{option.name} could not be built: {problem}")
        panel.guard, panel.is_precise, best = option.guard(), False, panel.best
        if panel.has_guess and panel.guard == WEAK_GUARD:
            panel.guard = STABLE  # what is left wrong in a guess tends to be what is hard to see
        if is_built and option.is_complete and self._condition.is_tested:
            for test in panel.tests:  # so that one sweep is enough
                test.condition = self._condition
        elif option.is_complete:
            panel.guard = STABLE
            for test in panel.tests:
                test.condition = test.condition._replace(is_tested=False)
        system = precondition(self._A.model, M, option.method, panel.b.ndim == 2)
        is_worthwhile = functools.partial(self._is_worthwhile, option)
        attempt = Attempt(panel, system, option.method, self._maxiter, is_worthwhile)
        ending = attempt.run(panel.start(), option.is_complete)
        if option.is_complete and ending is Ending.STAGNATED and M and self._finds_null(M, panel):
            ending = Ending.SINGULAR
        self.findings.endings.append((option, ending))
        if panel.best is not best or not self.is_built:
            self.option, self.M, self.is_built = option, M, True
            self.iterations = attempt.iterations
        if panel.is_solved and not (is_built and self._condition.is_tested):
            self._condition = max(test.condition for test in panel.tests)
        if ending is not Ending.CONVERGED or logger.isEnabledFor(logging.INFO):
            pairs = zip(panel.history[-1], panel.tests, strict=True)
            residual = max(norm / (test.b_norm or 1) for norm, test in pairs)
            self._note(
                f"{option.method} with {option.name} {ending.value} after {attempt.iterations} "
                f"iterations, at a relative residual of {residual:.1e}"
            )

    def _finds_null(self, M: Operator, panel: Panel) -> bool:
        """If A is singular, a complete factor maps what it cannot solve for to a null vector."""
        xp, r = self._A.backend.xp, panel.best.r
        v, product = xp.empty_like(r), xp.empty_like(r)
        M._apply(r, v)
        self._A.multiply(v, product)
        M._apply(r - product, v)
        measures = self._A.measure(xp.zeros_like(r), v, None, product, is_precise=False)
        pairs = zip(measures, panel.best.verdicts, panel.tests, strict=True)
        return any(
            m.size and m.rowwise <= 10 * STABLE and best.residual > t.target for m, best, t in pairs
        )

    def _build(self, option: Option) -> Operator | None:
        logger.info("solve: setting up %s", option.name)
        try:
            return option.build()
        except MemoryError as error:
            raise MemoryError(
                f"solve ran out of memory while setting up {option.name}; a smaller max_fill "
                "bounds the size of its factors"
            ) from error

    def _is_worthwhile(self, option: Option, iterations: int, forecast: float) -> bool:
        """Whether to go on iterating. A pace that is slow at first may only be a plateau."""
        if option.is_complete:
            return iterations < _MOST_REFINEMENTS
        # A residual can stand still for as many iterations as it takes to cross a 2-D mesh.
        crossing = (400 + 2 * math.sqrt(self._A.n)) / (1 if option.method == "cg" else 4)
        if iterations > crossing and forecast > 8 * iterations:
            return option.is_final()

        def cost(left: float) -> float:
            return (left + (self._n_columns - 1) * (iterations + left)) * option.iteration_cost()

        later = self._options[self._place + 1 :]
        if all(next(each.cost(self._n_columns)) >= cost(forecast) for each in later):
            return True
        left = min(forecast, max(iterations, option.usual_iterations(iterations) - iterations))
        return not self._later_is_cheaper(cost(left))

    def _later_is_cheaper(self, cost: float) -> bool:
        later = self._options[self._place + 1 :]
        return any(option.is_cheaper(cost, self._n_columns) for option in later)

    def _note(self, event: str) -> None:
        self.findings.events.append(event)
        logger.info("solve: %s", event)
