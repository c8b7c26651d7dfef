"""What an incomplete factorization supplies: a `Strategy`, which makes a `Factorization`."""

from typing import Any, NamedTuple, Protocol

from mcsparse._arguments import Array
from mcsparse._backends import Backend, backend_of
from mcsparse._sparse.csr import Csr, Pattern, as_csr, stored_pattern, stored_values
from mcsparse._sparse.interface import FactorSpec, PatternPlan, SparseFactor, Sweeps, sparse_kernels
from mcsparse._sparse.ordered import OrderedPattern
from mcsparse._stored import Stored, require


class StoredFactor(Sweeps, Protocol):
    """An incomplete factor in whatever layout suits its sweeps."""

    @property
    def nnz(self) -> int:
        """The number of entries in `export`."""

    def export(self) -> Csr:
        """A copy in the form that `scaled_form` gives."""


class Factorization(NamedTuple):
    """A factor of A in the order of `ordered`, and what the public operator reports about it."""

    ordered: OrderedPattern
    factor: StoredFactor
    shift: float = 0.0
    boosted: Array | None = None  # rows in the caller's numbering and base, sorted
    drop_tol: float | None = None


class Strategy(Stored):
    """How to factor: a tagged dataclass of the checked keywords, which `refactor` uses again."""

    workers: int | None

    def refactor(self, A: Csr, previous: Factorization) -> Factorization:
        """Factor `A`, of the same size and any pattern, into the dtype of `previous`."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """The keywords to show in the operator's repr, where they are not zero or None."""
        return {}

    def save_factor(self, factor: StoredFactor) -> Any:
        """The factor as plain arrays, for a pickle."""
        return factor.export()[:3]

    def load_factor(self, saved: Any, ordered: OrderedPattern, kind: str) -> StoredFactor:
        """The inverse of `save_factor`. `kind` is "ic" or "ilu"."""
        pattern = stored_pattern(*saved[:2])
        require(len(pattern.indptr) == ordered.n + 1, "a factor of the wrong size")
        scaled = Csr(*pattern, stored_values(saved[2], len(pattern.indices)), ordered.backend)
        return csr_factor(scaled, kind, ordered.backend)


class CsrFactor:
    """A `StoredFactor` on a back end's own sweeps."""

    def __init__(self, plan: PatternPlan, factor: SparseFactor, kind: str, owns_plan: bool) -> None:
        self._plan, self._factor, self._kind, self._owns_plan = plan, factor, kind, owns_plan
        self.dtype, self.apply = factor.dtype, factor.apply

    @property
    def nbytes(self) -> int:
        plan = self._plan
        plan_bytes = plan.nbytes + plan.indptr.nbytes + plan.indices.nbytes
        return self._factor.nbytes + self._owns_plan * plan_bytes

    @property
    def nnz(self) -> int:
        return int(stored_entries(self._plan, self._kind).sum())

    def export(self) -> Csr:
        plan, backend = self._plan, backend_of(indptr=self._plan.indptr)
        whole = Csr(plan.indptr, plan.indices, self._factor.export(), backend)
        return whole.select(stored_entries(plan, self._kind))


def stored_entries(plan: PatternPlan, kind: str) -> Array:
    """Which entries of the plan's pattern a factor stores: IC skips the upper triangle."""
    rows = Pattern(plan.indptr, plan.indices).rows(backend_of(indptr=plan.indptr).xp)
    return (plan.indices <= rows) | (kind == "ilu")


def csr_factor(scaled: Csr, kind: str, backend: Backend) -> CsrFactor:
    """Sweeps on `backend` for an "ic" or "ilu" factor in `scaled_form`, from either back end."""
    indptr, indices, data = map(backend.xp.asarray, scaled[:3])
    plan = sparse_kernels(backend).PatternPlan(indptr, indices, "auto")
    require(plan.structural_zero is None, "a factor with no diagonal")
    return CsrFactor(plan, plan.load(data, FactorSpec(kind)), kind, owns_plan=True)


def scaled_form(
    factors: Any, kind: str, left: Array | None = None, right: Array | None = None
) -> Csr:
    """Textbook factors as they are stored: unit triangles, with the row scale on the diagonal.

    For "ilu", `factors` holds strict L and all of U, and ``L @ U ~ left[:, None] * A * right``.
    For "ic" it holds L, and ``L @ L^H ~ left[:, None] * A * left``. Here A is already permuted.
    """
    F = as_csr(factors)
    rows, columns, pivots = F.pattern.rows(F.backend.xp), F.indices, F.diagonal()
    scale = 1 / pivots
    data = F.data * scale[rows]
    if kind == "ilu":
        is_lower = columns < rows
        data[is_lower] *= pivots[columns[is_lower]]
    if right is not None:
        data, scale = data * (right[rows] / right[columns]), scale * right
    data[rows == columns] = scale if left is None else scale * left
    return F._replace(data=data.astype(F.data.dtype, copy=False))
