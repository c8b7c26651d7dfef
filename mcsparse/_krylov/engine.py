"""A matrix together with the search for its preconditioner, and what one hands on to the next."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsparse._krylov.auto.costs import Costs
from mcsparse._krylov.auto.strategy import OptionTable
from mcsparse._krylov.matrix import LinearMap, Matrix, times_power_of_two
from mcsparse._krylov.option import Option
from mcsparse._krylov.preconditioned import as_preconditioner
from mcsparse._krylov.search import Search
from mcsparse._krylov.settings import Settings
from mcsparse._krylov.stopping import WEAK_GUARD
from mcsparse._operators.algebra import Diagonal, Product
from mcsparse._operators.base import Operator, Transposed

_USUAL_REDUCTION = 1e-11  # of the residual, in a solve


class Engine:
    """Solves with one matrix, in one dtype."""

    def __init__(
        self, A: LinearMap, settings: Settings, trans: str, related: "Engine | None", is_new: bool
    ) -> None:
        """`A` is transposed already. `related` has older values if `is_new`, or another `trans`."""
        self.A, self._settings, self._trans = A, settings, trans
        self._costs: Costs | None = None
        model = A.model
        if settings.is_automatic and isinstance(model, Matrix):
            options = self._automatic(Costs(model, settings), related, is_new)
        else:
            options = list(self._given(None if settings.is_automatic else settings.M))
        self.search = Search(A, options, settings.maxiter)

    @property
    def M(self) -> Any:
        """The preconditioner for the caller's own matrix."""
        M, A = self.search.M, self.A
        if not (self._costs and M is not None):
            return (
                None if self._settings.is_automatic and self.search.is_built else self._settings.M
            )
        if not A.exponent:
            return M
        # In two halves, since the whole factor may be out of range.
        ones, half = A.backend.xp.ones(A.n), A.exponent // 2
        before, after = (Diagonal(times_power_of_two(ones, -k)) for k in (half, A.exponent - half))
        return Product(Product(before, M), after)

    def _given(self, given: Any) -> Iterator[Option]:
        M, method = as_preconditioner(given, self.A), self._settings.method
        M = M if M is None or self._trans == "N" else Transposed(M, self._trans)
        name = "no preconditioner" if M is None else "the given M"
        traits = self.A.model.traits
        if method != "auto":
            yield Option(
                method, name, lambda: M, is_final=lambda: method != "cg" or traits.hermitian
            )
            return
        if traits.may_be_definite:
            is_final = functools.partial(_is_hermitian, M, self.A)
            yield Option("cg", name, lambda: M, is_final=is_final)
        else:
            yield Option("bicgstab", name, lambda: M)
        yield Option("gmres", name, lambda: M)

    def _automatic(self, costs: Costs, related: "Engine | None", is_new: bool) -> list[Option]:
        """The table's options, after the related engine's preconditioner if that may serve."""
        self._costs, strategy = costs, OptionTable(costs, self._settings.method)
        if not (related and related._costs and related.search.option.is_reusable):
            return list(strategy.options(skips_weak=False))
        old, M = related.search.option, related.search.M
        if is_new:
            costs.inherit(related._costs)
        options = list(strategy.options(skips_weak=True))
        if M is None or related.A.exponent != self.A.exponent:
            return options
        method = old.method
        if method == "cg" and not costs.A.traits.may_be_definite:
            method = "gmres" if self._settings.method == "auto" else method
        iteration, iterations = old.iteration_cost(), float(related.search.iterations)
        if is_new:
            iterations = _stale_iterations(iterations, related.A, self.A)
        elif "N" in (self._trans, related._trans):
            M = Transposed(M, self._trans if related._trans == "N" else related._trans)
        else:
            return options
        guard = WEAK_GUARD if is_new else old.guard()  # an old M may be blind to a new soft mode
        reused = Option(
            method,
            "the previous preconditioner",
            lambda: M,
            functools.partial(_cost_of, iterations * iteration),
            functools.partial(float, iteration),
            guard=functools.partial(float, guard),
            is_complete=old.is_complete and not is_new,
            is_reusable=True,
        )
        return [reused, *options]


def _is_hermitian(M: Operator | None, A: LinearMap) -> bool:
    """By its action on two random vectors."""
    if M is None:
        return True
    xp = A.backend.xp
    probes = xp.asarray(np.random.default_rng(0).standard_normal((2, A.n)).astype(A.dtype))
    if A.fixed_rows is not None:
        probes[:, A.fixed_rows] = 0
    images = xp.empty_like(probes)
    for probe, image in zip(probes, images, strict=True):
        M._apply(probe, image)
    one, other = probes[0] * images[1], probes[1] * images[0].conj()
    return bool(abs((one - other).sum()) <= 1e-4 * xp.sqrt((abs(one) ** 2).sum()))


def _cost_of(column: float, n_columns: int) -> Iterator[float]:
    yield n_columns * column


def _stale_iterations(iterations: float, old: LinearMap, new: LinearMap) -> float:
    """A forecast from how unevenly the diagonal has changed, which spreads the eigenvalues."""
    ratios = abs(new.traits.pivots / old.traits.pivots)
    spread = math.sqrt(float(ratios.max() / ratios.min()))
    rate = _USUAL_REDUCTION ** (1 / max(iterations, 1)) + (spread - 1) / (spread + 1)
    return math.log(_USUAL_REDUCTION) / math.log(min(rate, 0.999))
