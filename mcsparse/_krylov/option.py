"""One way to solve a system, as the search sees it."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mcsparse._krylov.stopping import WEAK_GUARD
from mcsparse._operators.base import Operator


def unpriced(n_columns: int) -> Iterator[float]:
    """The cost of an option that is tried only once those before it have failed."""
    yield math.inf


def _weak_guard() -> float:
    return WEAK_GUARD


class Option(NamedTuple):
    """A method and a preconditioner. Costs are in the unit of `auto.costs`."""

    method: str
    name: str  # of the preconditioner
    build: Callable[[], Operator | None]
    # Of set-up and solving, for this many columns: cheap lower bounds first, then the estimate.
    cost: Callable[[int], Iterator[float]] = unpriced
    iteration_cost: Callable[[], float] = float  # for one column
    # Given those so far, how many a residual may take to start falling.
    usual_iterations: Callable[[int], float] = float
    guard: Callable[[], float] = _weak_guard  # the backward error to reach; see stopping.py
    is_complete: bool = False  # a direct factorization
    is_final: Callable[[], bool] = bool  # whether nothing later would do better, however slow it is
    is_reusable: bool = False  # dear enough to build that it may serve a related matrix
    serves_blocks: bool = True

    def is_cheaper(self, than: float, n_columns: int) -> bool:
        """It estimates no more closely than it must to tell."""
        return all(cost < than for cost in self.cost(n_columns))
