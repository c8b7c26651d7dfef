"""What `icholt` and `ilut` choose by themselves, and how their factors meet the operators."""

import dataclasses
from typing import Any

import numpy as np

from mcsparse._backends import CPU
from mcsparse._cpu.supernodal import scaling
from mcsparse._errors import ZeroPivotError
from mcsparse._precond.factorization import (
    Factorization,
    StoredFactor,
    Strategy,
    csr_factor,
)
from mcsparse._precond.level_fill import require_right_triangle
from mcsparse._precond.threshold import eliminate
from mcsparse._precond.threshold_analysis import (
    Elimination,
    analyze_elimination,
    find_symmetry,
)
from mcsparse._precond.threshold_factor import Eliminated, ThresholdFactor
from mcsparse._sparse import breakdown
from mcsparse._sparse.csr import Csr
from mcsparse._sparse.interface import sparse_kernels
from mcsparse._sparse.ordered import OrderedPattern, Permutations

# Up to this many flops for each entry of A, dropping saves less than its iterations cost.
_CHEAP_FLOPS = 6000
_INDEFINITE_ALLOWANCE = 4  # an indefinite matrix can afford to drop little
# Tried in turn while the factor is unstable. A graph that has no small separators, unlike a mesh,
# fills fast but is well conditioned.
_MESH_DROP_TOLS = 1e-3, 1e-5, 1e-7
_NETWORK_DROP_TOLS = 1e-2, 1e-4, 1e-6
_SMALL_SEPARATOR = 0.15  # of all rows
_M_MATRIX_MODIFICATION = 0.9
_STABLE_RESIDUAL = 1e-10  # of a complete factor, relative to the equilibrated matrix


@dataclasses.dataclass(frozen=True)
class Threshold(Strategy, tag="threshold"):
    """The checked keywords of `icholt` and `ilut`."""

    part: str  # "lower" or "upper" for IC, "full" for ILU
    drop_tol: float | None
    modified: Any  # a float or "auto", as is `shift`
    shift: Any
    ordering: Any  # a name, or a permutation on the host
    max_fill: float
    workers: int | None

    def refactor(self, A: Csr, previous: Factorization) -> Factorization:
        old, is_same_pattern = previous.factor, A.indices is previous.ordered.pattern.indices
        reusable = old.elimination if is_same_pattern and isinstance(old, ThresholdFactor) else None
        return self.factor(A._replace(owns_pattern=is_same_pattern), old.dtype, reusable)

    def settings(self) -> dict[str, Any]:
        return {"modified": self.modified != "auto" and self.modified}

    def factor(self, A: Csr, dtype: np.dtype, previous: Elimination | None = None) -> Factorization:
        """Factor on the host, for sweeps on A's back end."""
        backend, kind = A.backend, "ilu" if self.part == "full" else "ic"
        indptr, indices, data = map(backend.to_host, A[:3])
        given = Csr(indptr, indices, data, CPU, A.base)
        given.require_finite(self.part)
        given = given._replace(data=data.astype(np.promote_types(dtype, float), copy=False))
        if kind == "ic" and data.dtype.kind == "c":
            breakdown.require_real(scaling.diagonal(*given[:3]).astype(data.dtype), A.base)
        max_entries = self.max_fill * max(len(indices), A.n)
        method = self._lu if kind == "ilu" else self._cholesky
        M, elimination, drop_tol = method(given, dtype, max_entries, previous)
        factor: StoredFactor = ThresholdFactor(M.panels, kind, elimination._replace(scaling=None))
        if backend is not CPU:
            factor = csr_factor(factor.export(), kind, backend)
        rows, columns = M.panels.rows, M.panels.columns
        name = elimination.ordering_name if np.array_equal(rows, columns) else "matched"
        order = Permutations(backend.xp.asarray(rows), backend.xp.asarray(columns), name)
        boosted = backend.xp.asarray(np.sort(M.panels.replaced).astype(np.intp) + A.base)
        return Factorization(OrderedPattern.of(A, order), factor, M.shift, boosted, drop_tol)

    def _cholesky(
        self, A: Csr, dtype: np.dtype, max_entries: float, previous: Elimination | None
    ) -> tuple[Eliminated, Elimination, float]:
        require_right_triangle(A, self.part == "lower")
        if scaling.symmetry(*A[:3], None) != "hermitian":
            kernels = sparse_kernels(CPU)
            indptr, indices, sources = kernels.mirror(*A.pattern, self.part == "lower")
            A = Csr(indptr, indices, kernels.gather(A.data, sources), CPU, A.base)
        plan = analyze_elimination(A, "hermitian", self.ordering, False, self.workers, previous)
        drop_tol = self._drop_tols(A, plan, max_entries)[0]
        modified = self._modification(A, plan, drop_tol)
        M = eliminate(
            A, plan, drop_tol, max_entries, dtype, self.workers, True, modified, self.shift
        )
        return M, plan, drop_tol

    def _lu(
        self, A: Csr, dtype: np.dtype, max_entries: float, previous: Elimination | None
    ) -> tuple[Eliminated, Elimination, float]:
        """Use symmetry and the given diagonal if they serve; else match, and then drop less."""
        symmetry = find_symmetry(A)
        plan = analyze_elimination(A, symmetry, self.ordering, None, self.workers, previous)
        drop_tols = self._drop_tols(A, plan, _stored_limit(A, plan, max_entries))
        while True:
            drop_tol, limit = drop_tols[0], _stored_limit(A, plan, max_entries)
            may_match = plan.symmetry != "general" or plan.postponed is not None
            is_last = len(drop_tols) == 1 and not may_match
            modified = self._modification(A, plan, drop_tol)
            try:
                options = drop_tol, limit, dtype, self.workers
                M = eliminate(A, plan, *options, modified=modified, few_pivots=0)
                if is_last or _is_stable(A, M, not drop_tol and plan.entries <= limit):
                    return M, plan, drop_tol
                del M
            except ZeroPivotError:
                if is_last:
                    raise
            if may_match and (plan.postponed is not None or len(drop_tols) == 1):
                plan = analyze_elimination(A, symmetry, self.ordering, True, self.workers, previous)
                drop_tols = self._drop_tols(A, plan, max_entries)[-len(drop_tols) :]
            else:
                drop_tols = drop_tols[1:]

    def _drop_tols(self, A: Csr, plan: Elimination, max_entries: float) -> tuple[float, ...]:
        if self.drop_tol is not None:
            return (self.drop_tol,)
        flops = plan.flops / (4 if A.data.dtype.kind == "c" else 1)
        if _has_weak_or_mixed_diagonal(plan):
            flops /= _INDEFINITE_ALLOWANCE
        is_cheap = flops <= _CHEAP_FLOPS * len(A.indices) and plan.entries <= max_entries
        return (0.0,) if is_cheap else _MESH_DROP_TOLS if _is_mesh(A, plan) else _NETWORK_DROP_TOLS

    def _modification(self, A: Csr, plan: Elimination, drop_tol: float) -> float:
        """By default only for a diagonally dominant M-matrix on a mesh; others can lose by it."""
        if self.modified != "auto":
            return self.modified
        if not drop_tol or plan.is_matched or A.data.dtype.kind == "c":
            return 0.0
        if not _is_mesh(A, plan) or np.count_nonzero(A.data > 0) != A.n:
            return 0.0
        diagonal = scaling.diagonal(*A[:3])
        if diagonal.min(initial=1) <= 0:
            return 0.0
        row_sums = A.to_library() @ np.ones(A.n)
        return _M_MATRIX_MODIFICATION if (row_sums >= -1e-6 * diagonal).all() else 0.0


def _has_weak_or_mixed_diagonal(plan: Elimination) -> bool:
    if plan.is_matched or plan.postponed is not None:
        return True
    diagonal = plan.scaling and plan.scaling.diagonal
    return diagonal is not None and diagonal.real.min(initial=0) < 0 < diagonal.real.max(initial=0)


def _is_mesh(A: Csr, plan: Elimination) -> bool:
    return bool(plan.supernodes.heights.max(initial=0) < _SMALL_SEPARATOR * A.n)


def _stored_limit(A: Csr, plan: Elimination, max_entries: float) -> float:
    """A symmetric LU stores one triangle, but both count as its entries."""
    return max_entries if plan.symmetry == "general" else (max_entries + A.n) / 2


def _is_stable(A: Csr, M: Eliminated, is_complete: bool) -> bool:
    """Whether `M` undoes A on a random vector: to rounding if it is complete, else at all."""
    if M.is_definite:
        return True
    factor, x = M.panels, np.empty(A.n, A.data.dtype)
    x[factor.columns] = np.random.default_rng(0).uniform(-1, 1, A.n) * factor.scales[1]
    matrix = A.to_library()
    with np.errstate(all="ignore"):
        error = M @ (matrix @ x) - x
        if not is_complete:
            return bool(abs(error[factor.columns] / factor.scales[1]).mean() < 0.5)
        tolerance = max(_STABLE_RESIDUAL, 1e3 * float(np.finfo(factor.dtype).eps))
        return bool((abs((matrix @ error)[factor.rows] * factor.scales[0]) < tolerance).all())
