"""Which preconditioners and methods `solve` tries, cheapest first."""

import enum
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mcsparse._backends import CPU
from mcsparse._krylov import preconditioners as kinds
from mcsparse._krylov.attempt import Preconditioned
from mcsparse._krylov.budget import Budget
from mcsparse._krylov.problem import Matrix
from mcsparse._precond.incomplete import IncompleteCholesky

# BiCGSTAB and GMRES are charged more than they cost, since unlike CG they seldom speed up.
_ITERATION_WORK = {"cg": 0.7, "bicgstab": 4, "gmres": 6}
_FACTOR_WORK = 3


class Kind(enum.IntEnum):
    PLAIN = 0
    FACTOR = 1
    MATCHED = 2  # this and the next need a matrix that is not structurally singular
    PIVOTING = 3


class Recipe(NamedTuple):
    method: str
    name: str  # of the preconditioner
    build: Callable[[], Preconditioned]
    kind: Kind = Kind.PLAIN
    is_final: bool = False  # nothing later would be faster, so let it take its time

    def work(self, iterations: int) -> float:
        """In the unit of `Budget`."""
        return iterations * (_ITERATION_WORK[self.method] + _FACTOR_WORK * (self.kind > Kind.PLAIN))


def recipes_with(A: Matrix, M: Any, method: str) -> Iterator[Recipe]:
    """For a preconditioner that the caller chose."""
    name = "no preconditioner" if M is None else "the given M"
    build = functools.partial(kinds.with_operator, A, M, A.exponent)
    if method != "auto":
        yield Recipe(method, name, build, is_final=True)
        return
    if A.traits.may_be_definite:
        yield Recipe("cg", name, build, is_final=M is None or isinstance(M, IncompleteCholesky))
    else:
        yield Recipe("bicgstab", name, build)
    yield Recipe("gmres", name, build)


class Ladder:
    """The automatic recipes. They are made one at a time, so an easy matrix sees only the first."""

    def __init__(self, A: Matrix, method: str, max_fill: float, budget: Budget) -> None:
        self._A, self._method, self._max_fill, self._budget = A, method, max_fill, budget
        self._is_definite = A.traits.may_be_definite and method in ("auto", "cg")
        self._row_length = len(A.csr.data) / A.csr.n
        # In a narrow band with few gaps, a factor with little fill is nearly complete.
        self._is_band = A.traits.band < min(64, 2 * self._row_length)
        self._cheapest: tuple[str, Callable[..., Any]] = "Jacobi", kinds.jacobi
        if A.csr.backend is CPU:
            self._cheapest = "Gauss-Seidel", kinds.gauss_seidel
            self._is_band &= A.traits.band > 2  # its modified form is exact if A is tridiagonal

    def __iter__(self) -> Iterator[Recipe | None]:
        """None means: go back to the most promising recipe so far."""
        incomplete = self._incomplete()
        for recipe in incomplete:
            yield recipe
            if not self._budget.covers(0):
                break
        pivoting_is_cheap = not self._budget.covers(0)
        if self._budget.is_open and not pivoting_is_cheap:
            yield None
        self._budget.close()
        yield from self._pivoting((0.0, 1e-5) if pivoting_is_cheap else (1e-5, 0.0))
        yield from incomplete
        # What is left may be singular but consistent, as with the empty rows of unused unknowns.
        traits = self._A.traits
        if traits.hermitian and not traits.has_full_diagonal and self._method == "auto":
            yield self._recipe("cg", *self._cheapest)
        yield self._recipe("gmres", *self._cheapest)

    def _incomplete(self) -> Iterator[Recipe]:
        recipe, traits = self._recipe, self._A.traits
        is_mild = traits.has_full_diagonal and (self._is_definite or traits.dominance < 2)
        if is_mild and not self._is_band:
            yield recipe("cg" if self._is_definite else "bicgstab", *self._cheapest)
        if self._is_definite:
            if self._is_band:
                yield recipe("cg", "ichol", kinds.cholesky, fill=2)
            for fill in (1, 4, 16):
                yield recipe("cg", "ichol", kinds.cholesky, fill=fill, ordering="rcm")
        if self._method != "cg":
            yield from self._unmatched()
            for fill in (1, 4):
                yield recipe("gmres", "ilu", kinds.lu, fill=fill, matching=True, ordering="rcm")

    def _unmatched(self) -> Iterator[Recipe]:
        recipe, traits = self._recipe, self._A.traits
        if self._is_band:
            yield recipe("bicgstab", "ilu", kinds.lu, fill=2)
        elif self._is_definite:
            yield recipe("gmres", *self._cheapest)
        elif traits.has_full_diagonal:
            yield recipe("bicgstab", "ilu0", kinds.stable_lu)
        elif (traits.diagonal == 0).mean() <= 0.5:
            fill = 2 if self._row_length < 30 else 1
            yield recipe("bicgstab", "saddle-point ilu", kinds.saddle_point_lu, fill=fill)

    def _pivoting(self, drop_tols: tuple[float, ...]) -> Iterator[Recipe]:
        if self._is_definite:
            # With nothing dropped, the factors' product is as Hermitian as A.
            yield self._recipe("cg", "spilu", kinds.pivoting_lu, drop_tol=0.0)
        for drop_tol in drop_tols if self._method != "cg" else ():
            yield self._recipe("gmres", "spilu", kinds.pivoting_lu, drop_tol=drop_tol)

    def _recipe(self, suited: str, name: str, make: Callable[..., Any], **options: Any) -> Recipe:
        A, method = self._A, suited if self._method == "auto" else self._method
        kind = Kind.PLAIN if make is self._cheapest[1] else Kind.FACTOR
        if options:
            kind = Kind.MATCHED if "matching" in options else kind
            kind = Kind.PIVOTING if make is kinds.pivoting_lu else kind
            name += "(" + ", ".join(f"{key}={value!r}" for key, value in options.items()) + ")"
            make = functools.partial(kinds.interruptibly, make, max_fill=self._max_fill, **options)
        return Recipe(method, name, lambda: kinds.with_operator(A, make(A)), kind)
