"""The options that `solve` has for a matrix, from the lightest to the most robust.

This is the table in docs/solve.md. The search skips or leaves an option as soon as a later one
would be cheaper, and moves on when one fails.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from mcsparse._backends import CPU
from mcsparse._krylov.auto.costs import Costs
from mcsparse._krylov.option import Option, unpriced
from mcsparse._krylov.stopping import STRONG_GUARD, WEAK_GUARD
from mcsparse._operators.base import Operator, Scaled
from mcsparse._precond import dense
from mcsparse._precond.gauss_seidel import SymmetricGaussSeidel
from mcsparse._precond.jacobi import jacobi
from mcsparse._precond.multigrid import Multigrid
from mcsparse._precond.on_host import OnHost
from mcsparse._precond.superlu import superlu
from mcsparse._precond.threshold import eliminate
from mcsparse._precond.threshold_analysis import Elimination
from mcsparse._sparse.matching import max_product_matching

_MULTIGRID_ITERATIONS = 20  # the usual count, whatever the size


class OptionTable:
    """Makes the options, and builds their preconditioners when the search asks."""

    def __init__(self, costs: Costs, method: str) -> None:
        self._A, self._costs, self._method = costs.A, costs, method
        self._is_definite = costs.A.traits.may_be_definite and method in ("auto", "cg")

    def options(self, skips_weak: bool) -> Iterator[Option]:
        traits, is_definite = self._A.traits, self._is_definite
        if self._A.n <= dense.MOST_ROWS:
            yield from self._direct("dense LU", lambda: dense.DenseLU(self._costs.factored))
        else:
            method = "cg" if is_definite else "bicgstab"
            if (
                traits.has_full_diagonal
                and (is_definite or traits.dominance < 2)
                and not skips_weak
            ):
                yield self._weak(method)
            if traits.sign and self._costs.is_diffusion:
                yield self._multigrid("cg" if is_definite else "gmres")
            yield self._threshold(drop_tol=1e-3, fill=3)
            yield self._threshold(drop_tol=1e-5, fill=10)
            yield from self._direct("a complete factor", self._complete, is_priced=True)
            if self._method != "cg":
                yield from self._direct(
                    "a complete factor after matching", self._matched, may_cg=False
                )
                yield from self._direct("SuperLU", self._superlu, may_cg=False)
        # What is left may be singular but consistent, or just slow.
        if is_definite:
            yield self._weak("cg")._replace(cost=unpriced, is_final=lambda: True)
        if self._method != "cg" or not is_definite:
            yield self._weak("gmres")._replace(cost=unpriced)

    def _suited(self, method: str) -> str:
        return method if self._method == "auto" else self._method

    def _weak(self, method: str) -> Option:
        A, costs, method = self._A, self._costs, self._suited(method)
        is_host = A.backend is CPU  # on a GPU, sweeps cost more than the iterations that they save
        return Option(
            method,
            "Gauss-Seidel" if is_host else "Jacobi",
            lambda: (
                SymmetricGaussSeidel(A.csr, A.system, A.traits, costs.levels)
                if is_host
                else jacobi(A.traits)
            ),
            functools.partial(costs.weak, method),
            functools.partial(costs.weak_iteration, method),
            costs.usual_iterations,
            serves_blocks=not is_host,
        )

    def _multigrid(self, method: str) -> Option:
        costs, method = self._costs, self._suited(method)

        def build() -> Operator:
            A = self._A.on_host
            csr = A.csr._replace(data=A.csr.data.real)
            return self._for_backend(Multigrid(csr, A.workers, symmetric=A.traits.hermitian))

        return Option(
            method,
            "multigrid",
            build,
            functools.partial(costs.multigrid, method),
            functools.partial(costs.multigrid_iteration, method),
            lambda _: _MULTIGRID_ITERATIONS,
            guard=lambda: (
                STRONG_GUARD if self._is_definite and costs.is_all_diffusion else WEAK_GUARD
            ),
            is_reusable=True,
        )

    def _threshold(self, drop_tol: float, fill: float) -> Option:
        costs = self._costs

        def build() -> Operator:
            A, sign = costs.factored, self._A.traits.sign if self._is_definite else 1
            A = A if sign > 0 else A._replace(data=-A.data)
            options = drop_tol, costs.max_entries, np.float32, self._A.workers, self._is_definite
            M = eliminate(A, costs.elimination, *options)
            return self._for_backend(M if sign > 0 else Scaled(M, -1.0))

        return Option(
            self._suited("cg" if self._is_definite else "gmres"),
            f"a factor with drop_tol={drop_tol:g}",
            build,
            functools.partial(costs.threshold, fill),
            functools.partial(costs.threshold_iteration, fill),
            is_reusable=True,
        )

    def _direct(
        self,
        name: str,
        factor: Callable[[], Operator],
        may_cg: bool = True,
        is_priced: bool = False,
    ) -> Iterator[Option]:
        """CG where it may serve, and then GMRES with the same factor."""
        made: list[Operator] = []

        def build(needs_definite: bool) -> Operator:
            made[:] = made or [factor()]
            if needs_definite and getattr(made[0], "n_negative", 0) % self._A.n:
                raise np.linalg.LinAlgError("A is indefinite")
            return self._for_backend(made[0])

        plain = functools.partial(build, False)
        option = first = Option(self._suited("gmres"), name, plain, is_complete=True)
        if is_priced:
            cost, iteration = self._costs.complete, self._costs.complete_iteration
            first = option._replace(cost=cost, iteration_cost=iteration, is_reusable=True)
        if self._is_definite and self._method == "auto" and may_cg:
            yield first._replace(method="cg", build=functools.partial(build, True))
            first = first._replace(cost=unpriced)
        yield first

    def _complete(self) -> Operator:
        return self._eliminated(self._costs.elimination)

    def _matched(self) -> Operator:
        if self._costs.elimination.is_matched:
            raise np.linalg.LinAlgError("it would be the same")
        return self._eliminated(self._costs.analyze(matching=True))

    def _eliminated(self, elimination: Elimination) -> Operator:
        if elimination.entries > self._costs.max_entries:
            raise np.linalg.LinAlgError("it needs more entries than max_fill allows")
        A = self._costs.factored
        M = eliminate(A, elimination, workers=self._A.workers)
        if M.n_replaced and not self._A.traits.has_full_diagonal:
            max_product_matching(*A[:3], base=A.base)  # which refuses a structurally singular A
        return M

    def _superlu(self) -> Operator:
        return superlu(self._costs.factored, self._costs.max_entries, self._A.workers)

    def _for_backend(self, M: Operator) -> Operator:
        return M if self._A.backend is CPU else OnHost(M)
