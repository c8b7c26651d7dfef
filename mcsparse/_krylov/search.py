"""Go through the recipes until one solves the system, or say why none did."""

import functools
import itertools
import logging
import math
from collections.abc import Iterator

import numpy as np

from mcsparse._errors import ZeroPivotError
from mcsparse._krylov.attempt import Attempt, Outcome, Preconditioned
from mcsparse._krylov.budget import Budget
from mcsparse._krylov.problem import Column, Iterate
from mcsparse._krylov.strategy import Kind, Recipe
from mcsparse._sparse.fill import FillLimitError

logger = logging.getLogger("mcsparse")


class Search:
    """Each column starts with the recipe that solved the one before."""

    def __init__(self, recipes: Iterator[Recipe | None], budget: Budget, maxiter: int) -> None:
        self._recipes, self._budget, self._maxiter = recipes, budget, maxiter
        self.recipe = next(filter(None, recipes))  # the one that gave the best x
        self.system: Preconditioned | None = None
        self._events: list[str] = []
        self._is_indefinite = False
        self._structural_fault = ""

    def solve(self, column: Column, columns_left: int) -> None:
        """Improve `column.best` until it meets its target, or nothing is left to try."""
        self._events.clear()
        self._budget.renew(columns_left)
        start, times_at_floor, most_promising = column.first, 0, None
        for turn in itertools.chain([self.recipe], self._recipes, [None]):
            if self._is_over(column):
                return
            recipe = turn or (None if times_at_floor or self._structural_fault else most_promising)
            if recipe is None or self._is_ruled_out(recipe):
                continue
            before = column.best
            is_last_hope = turn is None and (recipe.method != "cg" or column.A.traits.hermitian)
            outcome = self._try(recipe, column, start, recipe.is_final or is_last_hope)
            if self._is_over(column) or column.is_unbalanced:
                return
            if outcome is None:
                continue
            if outcome is Outcome.SLOW and _is_better(recipe, most_promising, column, before):
                most_promising = recipe
            # An unstable attempt can leave an x so large that its rounding hides the target. So
            # start afresh, and believe in that floor only when a second attempt meets it too.
            floor = column.A.rounding_error(column.best.x)
            start = column.best if floor < column.target else column.first
            times_at_floor += max(column.best.norm, column.history[-1] / 10) <= floor
            if times_at_floor == 2:
                return

    def _is_over(self, column: Column) -> bool:
        return column.is_solved or column.iterations >= self._maxiter

    def _is_ruled_out(self, recipe: Recipe) -> bool:
        if self._is_indefinite and recipe.method == "cg":
            return True
        return recipe.kind >= Kind.MATCHED and bool(self._structural_fault)

    def _may_wait(self, recipe: Recipe, n: int, is_final: bool, iterations: int) -> bool:
        """A residual can stand still for as many iterations as it takes to cross a 2-D mesh."""
        crossing = 400 + 2 * math.sqrt(n) if recipe.method == "cg" else 100 + math.sqrt(n) / 2
        return (is_final or iterations < crossing) and self._budget.covers(recipe.work(iterations))

    def _try(
        self, recipe: Recipe, column: Column, start: Iterate, is_final: bool
    ) -> Outcome | None:
        """None if the preconditioner cannot be built."""
        try:
            system = (recipe is self.recipe and self.system) or recipe.build()
        except (np.linalg.LinAlgError, FillLimitError) as error:
            reason = str(error).partition(";")[0]  # its advice is for callers of the factorization
            if isinstance(error, ZeroPivotError) and error.kind == "structural":
                self._structural_fault, reason = reason, "A is structurally singular"
            self._note(f"{recipe.name} could not be built: {reason}")
            return None
        may_wait = functools.partial(self._may_wait, recipe, len(column.b), is_final)
        best, attempt = column.best, Attempt(column, system, recipe.method, self._maxiter, may_wait)
        outcome = attempt.run(start)
        self._budget.spend(recipe.work(attempt.iterations))
        # Factors that max_fill cut short may be indefinite where A is not.
        self._is_indefinite |= outcome is Outcome.INDEFINITE and recipe.kind is not Kind.PIVOTING
        if column.best is not best or self.system is None:
            self.recipe, self.system = recipe, system
        shift = getattr(system.M, "shift", 0)
        name = f"{recipe.name}, shifted by {shift:.3g}," if shift else recipe.name
        self._note(
            f"{recipe.method} with {name} {outcome.value} after {attempt.iterations} "
            f"iterations, at a relative residual of {column.history[-1] / column.b_norm:.1e}"
        )
        return outcome

    def _note(self, event: str) -> None:
        self._events.append(event)
        logger.info("solve: %s", event)

    def explain(self, column: Column) -> str:
        """Why `column` is not solved, and what was tried."""
        return (
            f"the relative residual is {column.best.norm / column.b_norm:.2e}, above the tolerance "
            f"of {column.target / column.b_norm:.2e}: {self._cause(column)}"
        ) + "".join(f"\n- {event}" for event in self._events)

    def _cause(self, column: Column) -> str:
        if column.is_out_of_range:
            return "x is outside the range of float64; scale A or b"
        if column.is_unbalanced:
            return (
                "A is singular and there is no solution, since each column of A sums to zero but b "
                "does not; subtract b's mean, or fix one unknown"
            )
        if self._structural_fault:
            return self._structural_fault
        if column.best.norm <= column.A.rounding_error(column.best.x):
            return (
                "that is the rounding error of A @ x, so either the tolerance is too tight or A is "
                "singular to working precision"
            )
        if self.recipe.method == "cg" and (self._is_indefinite or not column.A.traits.hermitian):
            return "CG needs A and M to be Hermitian and definite; they are not, or A is singular"
        if column.iterations >= self._maxiter:
            return f"it reached maxiter={self._maxiter}"
        return "A may be singular, or may need a larger max_fill or another M"


def _is_better(recipe: Recipe, other: Recipe | None, column: Column, before: Iterate) -> bool:
    """Which slow recipe to go back to. CG gains even while its residual does not show it."""
    if recipe.method == "cg" or (other and other.method == "cg"):
        return recipe.method == "cg"
    return column.best.norm < before.norm / 2
