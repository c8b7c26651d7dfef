"""Go through the recipes until one solves the system, or say why none did."""

import itertools
import logging
import math
from collections.abc import Iterator

import numpy as np

from mcsparse._errors import ZeroPivotError
from mcsparse._krylov.attempt import Attempt, Outcome, Preconditioned
from mcsparse._krylov.problem import Column, Iterate
from mcsparse._krylov.strategy import Recipe
from mcsparse._sparse.fill import FillLimitError

logger = logging.getLogger("mcsparse")


class Search:
    """Each column starts with the recipe that solved the one before."""

    def __init__(self, recipes: Iterator[Recipe], maxiter: int) -> None:
        self._recipes, self._maxiter = recipes, maxiter
        self.recipe = next(recipes)  # the one that gave the best x
        self.system: Preconditioned | None = None
        self.tried: list[str] = []
        self._causes: dict[str, None] = {}  # an ordered set

    def solve(self, column: Column) -> None:
        """Improve `column.best` until it meets its target, or nothing is left to try."""
        self.tried, self._causes = [], {}
        indefinite, floors, too_slow = False, 0, None
        start = column.first
        for recipe in itertools.chain([self.recipe], self._recipes):
            if column.is_solved or column.iterations >= self._maxiter or floors == 2:
                return
            if indefinite and recipe.method == "cg":
                continue
            best = column.best
            outcome = self._try(recipe, column, start, _patience(recipe.method, len(column.b)))
            if outcome in (None, Outcome.CONVERGED):
                continue
            indefinite |= outcome is Outcome.INDEFINITE
            if outcome is Outcome.SLOW and (too_slow is None or column.best.norm < best.norm / 2):
                too_slow = recipe
            # An unstable attempt can leave an x so large that its rounding hides the target.
            rounding = column.A.rounding_error(column.best.x)
            start = column.best if rounding < column.target else column.first
            if outcome is not Outcome.SLOW or column.best is not best:
                floors += column.best.norm <= rounding
        is_open = not (column.is_solved or self._causes) and column.iterations < self._maxiter
        if too_slow and is_open and floors < 2:
            self._try(too_slow, column, column.best, math.inf)

    def _try(
        self, recipe: Recipe, column: Column, start: Iterate, patience: float
    ) -> Outcome | None:
        try:
            system = (recipe is self.recipe and self.system) or recipe.build()
        except (np.linalg.LinAlgError, FillLimitError) as error:
            if isinstance(error, ZeroPivotError) and "singular" in str(error):
                self._causes[str(error)] = None
            self._note(f"{recipe.name} could not be built: {str(error).partition(';')[0]}")
            return None
        best, attempt = column.best, Attempt(column, system, recipe.method, self._maxiter, patience)
        outcome = attempt.run(start)
        if column.best is not best or self.system is None:
            self.recipe, self.system = recipe, system
        self._note(
            f"{recipe.method} with {recipe.name} {outcome.value} after "
            f"{attempt.iterations} iterations, at a relative residual of "
            f"{column.history[-1] / column.b_norm:.1e}"
        )
        return outcome

    def _note(self, event: str) -> None:
        self.tried.append(event)
        logger.info("solve: %s", event)

    def explain(self, column: Column) -> str:
        """Why `column` is not solved."""
        causes = list(self._causes)
        if not column.best.norm < math.inf or column.is_solved:
            causes.append("x is outside the range of float64")
        elif column.best.norm <= column.A.rounding_error(column.best.x):
            causes.append(
                "the residual is down to the rounding error of A @ x, so either the tolerance is "
                "too tight or A is singular to working precision"
            )
        elif column.iterations >= self._maxiter:
            causes.append(f"it reached maxiter={self._maxiter}")
        summary = "; ".join(causes) or "A may be singular, or need a larger max_fill or another M"
        return (
            f"the relative residual is {column.best.norm / column.b_norm:.2e}, not "
            f"{column.target / column.b_norm:.2e}: {summary}"
            + "".join(f"\n- {event}" for event in self.tried)
        )


def _patience(method: str, n: int) -> float:
    """CG's residual can stand still for as long as it takes to cross a 2-D mesh."""
    return 400 + 2 * math.sqrt(n) if method == "cg" else 100 + math.sqrt(n) / 2
