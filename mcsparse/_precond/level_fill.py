"""IC(k) and ILU(k), from a matrix's values to a stored factor (Saad 2003, section 10.3)."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsparse._arguments import Array
from mcsparse._errors import ZeroPivotError
from mcsparse._precond.factorization import (
    CsrFactor,
    Factorization,
    StoredFactor,
    Strategy,
    stored_entries,
)
from mcsparse._sparse import breakdown
from mcsparse._sparse.csr import Csr, stored_values
from mcsparse._sparse.interface import (
    Breakdown,
    Factored,
    FactorSpec,
    PatternPlan,
    SparseFactor,
    sparse_kernels,
)
from mcsparse._sparse.ordered import ORDERINGS, OrderedPattern, Structure, find_order
from mcsparse._stored import require

_FIRST_SHIFT = 1e-3


@dataclasses.dataclass(frozen=True)
class LevelFill(Strategy, tag="level fill"):
    """The checked keywords of `ichol0`, `ilu0`, `ichol` and `ilu`."""

    part: str  # "lower" or "upper" for IC, "full" for ILU
    shift: Any  # a float or "auto"
    modified: float
    boost: tuple[float, complex] | None
    schedule: str
    workers: int | None
    fill: int | None = None  # None keeps A's own pattern; 0 adds the diagonal to it
    max_fill: float = 50.0

    def factor(self, A: Csr, ordered: OrderedPattern, dtype: np.dtype) -> Factorization:
        """Factor on the pattern of `ordered`, which must hold A's."""
        data = ordered.spread(A, self.part)
        if isinstance(data, tuple):
            row, column = (index + A.base for index in data)
            raise ValueError(
                f"A has an entry in row {row}, column {column}, outside the analysed pattern; "
                "leave out analysis=, or analyse a pattern that holds every entry that can occur"
            )
        return self._factor(A, data, ordered, dtype)

    def refactor(self, A: Csr, previous: Factorization) -> Factorization:
        ordered = previous.ordered
        data = ordered.spread(A, self.part)
        if isinstance(data, tuple):
            order, data = ordered.order, A.data
            if ordered.ordering_name in ORDERINGS:
                order = find_order(
                    A.pattern, A.backend, self.part, ordered.ordering_name, self.workers
                )
            ordered = OrderedPattern.of(A, order, ordered.schedule)
        return self._factor(A, data, ordered, previous.factor.dtype)

    def settings(self) -> dict[str, Any]:
        return {"fill": self.fill, "modified": self.modified}

    def save_factor(self, factor: StoredFactor) -> Array:
        """The values alone, since the analysis gives the pattern."""
        return factor.export().data

    def load_factor(self, saved: Array, ordered: OrderedPattern, kind: str) -> StoredFactor:
        require(self.part in {"ilu": ["full"], "ic": ["lower", "upper"]}[kind], "unknown options")
        plan = self._structure(ordered, np.inf).plan
        require(plan.structural_zero is None, "a factor with no diagonal")
        is_stored = stored_entries(plan, kind)
        data = ordered.backend.xp.zeros(len(is_stored), saved.dtype)
        data[is_stored] = stored_values(saved, int(is_stored.sum()))
        return CsrFactor(plan, plan.load(data, FactorSpec(kind)), kind, owns_plan=False)

    def _structure(self, ordered: OrderedPattern, max_fill: float) -> Structure:
        if self.fill is None:
            return ordered.structure(self.part, bool(self.modified), self.schedule)
        max_entries = max_fill * max(len(ordered.pattern.indices), ordered.n, 1)
        return ordered.filled_structure(self.part, bool(self.modified), self.fill, max_entries)

    def _factor(
        self, A: Csr, data: Array, ordered: OrderedPattern, dtype: np.dtype
    ) -> Factorization:
        """Factor in the wider of A's precision and `dtype`, and store the result as `dtype`."""
        plan, sources = self._structure(ordered, self.max_fill)
        if self.part != "full":
            require_right_triangle(A, self.part == "lower")
        if sources is not None:
            data = sparse_kernels(A.backend).gather(data, sources)
        data = data.astype(np.promote_types(data.dtype, dtype), copy=False)
        kind, is_auto = "ilu" if self.part == "full" else "ic", self.shift == "auto"
        spec = FactorSpec(kind, 0.0 if is_auto else self.shift, self.modified, self.boost)
        result = plan.factor(data, spec, self.workers)
        if isinstance(result, Breakdown):
            error, is_curable = _diagnose(A, ordered, self.part, spec, result, data.dtype)
            for shift in _shifts(data.dtype) if is_curable and is_auto else ():
                spec = spec._replace(shift=shift)
                result = plan.factor(data, spec, self.workers)
                if isinstance(result, Factored) or result.pivot is None:
                    break
            if isinstance(result, Breakdown):
                raise _without_cure(error) if is_curable and is_auto else error
        factor, boosted = result
        if factor.dtype != dtype:
            factor = _narrowed(factor, dtype, A, ordered, plan, kind)
        if boosted is not None:
            boosted = A.backend.xp.sort(ordered.callers_rows(boosted)).astype(np.intp) + A.base
        stored = CsrFactor(plan, factor, kind, owns_plan=False)
        return Factorization(ordered, stored, spec.shift, boosted)


def require_right_triangle(A: Csr, lower: bool) -> None:
    """Refuse a matrix that stores only the triangle that incomplete Cholesky is not to read."""
    has_nonzero = sparse_kernels(A.backend).has_nonzero
    if not has_nonzero(*A.pattern, A.data, lower) and has_nonzero(*A.pattern, A.data, not lower):
        read, other = ("lower", "upper") if lower else ("upper", "lower")
        raise ValueError(
            f"A's {read} triangle is empty off the diagonal but its {other} one is not, so the "
            f"factor would be diagonal; pass lower={not lower} to read the {other} triangle"
        )


def _diagnose(
    A: Csr,
    ordered: OrderedPattern,
    part: str,
    spec: FactorSpec,
    failure: Breakdown,
    dtype: np.dtype,
) -> tuple[ZeroPivotError, bool]:
    """The error for a breakdown, and whether a shift might avoid it. Bad input raises."""
    A.require_finite(part)
    row = int(ordered.callers_rows(failure.row))
    if spec.kind == "ilu":
        return breakdown.lu_error(row + A.base, failure.pivot, dtype), failure.pivot is not None
    diagonal = A.diagonal().astype(dtype)
    breakdown.require_real(diagonal, A.base)
    error = breakdown.cholesky_error(row, A.base, failure.pivot, diagonal, spec.shift)
    return error, bool((diagonal.real > 0).all())


def _shifts(dtype: np.dtype) -> Iterator[float]:
    """Doubling finds a small shift; past 1000, squaring ends a hopeless search quickly."""
    shift = _FIRST_SHIFT
    while shift < float(np.finfo(dtype).max):
        yield shift
        shift *= 2 if shift < 1000 else shift


def _without_cure(error: ZeroPivotError) -> ZeroPivotError:
    cure = "no shift avoids a breakdown, so try boost= or ilu(A, matching=True)"
    return ZeroPivotError(error.problem, error.row, error.value, error.kind, cure)


def _narrowed(
    factor: SparseFactor,
    dtype: np.dtype,
    A: Csr,
    ordered: OrderedPattern,
    plan: PatternPlan,
    kind: str,
) -> SparseFactor:
    """The factor in single precision, if that can hold it."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        narrow = factor.astype(dtype)
        row = narrow.first_unusable_row()
    if row is None:
        return narrow
    stored = Csr(plan.indptr, plan.indices, factor.export(), A.backend)
    pivot = complex(stored.diagonal()[row]) ** (-2 if kind == "ic" else -1)
    raise breakdown.narrowing_error(int(ordered.callers_rows(row)) + A.base, pivot, dtype)
