"""Randomized approximate Cholesky factorization, for graph Laplacians and diffusion."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from mcsparse._arguments import check_count, check_workers
from mcsparse._backends import CPU
from mcsparse._cpu.graph.orderings import breadth_first_if_scattered
from mcsparse._cpu.laplacian.factor import SampledFactor
from mcsparse._cpu.laplacian.rounds import Graph
from mcsparse._precond.factorization import Factorization, StoredFactor, Strategy, csr_factor
from mcsparse._precond.incomplete import IncompleteCholesky
from mcsparse._precond.options import stored_dtype
from mcsparse._sparse.csr import Csr, as_csr
from mcsparse._sparse.interface import sparse_kernels
from mcsparse._sparse.ordered import OrderedPattern, Permutations

# Beyond these, a matrix is not a diffusion problem. Quadratic tetrahedra have 0.3 and 0.15.
_MOST_POSITIVE = 0.35  # the mean sum of a row's positive entries over its diagonal
_MOST_NEGATIVE = 0.25  # the share of rows with a negative sum


def rchol(
    A: Any, *, seed: int = 0, dtype: Any = None, workers: int | None = None
) -> IncompleteCholesky:
    """Randomized approximate Cholesky factorization, as a preconditioner for CG.

    It samples the fill of each elimination instead of dropping it, so its iteration count hardly
    depends on the size of the problem or on the contrast of its coefficients.

    Parameters
    ----------
    A : sparse matrix, 2-D array or (data, indices, indptr)
        A Hermitian, diagonally dominant matrix, such as a graph Laplacian, or one triangle of it.
        It may be singular. A real finite-element matrix may also have some positive entries off
        its diagonal.
    seed : int
        One seed gives one factor, for any `workers`.
    dtype, workers
        As for `ilu0`.

    Returns
    -------
    IncompleteCholesky
        For a dominant `A`, the mean of ``L @ L.conj().T`` over seeds is ``A[p][:, p]``, where `p`
        is `row_perm`. Each singular part of `A` has one zero pivot, which is replaced by its
        diagonal entry and listed in `boosted`.

    Raises
    ------
    ValueError
        If `A` is not Hermitian, or is far from diagonally dominant; `icholt` serves the latter.

    Examples
    --------
    >>> import numpy as np, scipy.sparse as sp, mcsparse
    >>> from scipy.sparse.linalg import cg
    >>> line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(200, 200))
    >>> A = sp.kronsum(line, line, format="csr")
    >>> x, info = cg(A, np.ones(40_000), M=mcsparse.rchol(A), maxiter=40)
    >>> info
    0
    """
    strategy = Randomized(check_count(seed, "seed", 0), check_workers(workers))
    csr = as_csr(A)
    return IncompleteCholesky(strategy, strategy.factor(csr, stored_dtype(dtype, csr.data.dtype)))


@dataclass(frozen=True)
class Randomized(Strategy, tag="randomized"):
    seed: int
    workers: int | None

    def settings(self) -> dict[str, Any]:
        return {"seed": self.seed}

    def refactor(self, A: Csr, previous: Factorization) -> Factorization:
        order = A.backend.to_host(previous.ordered.permutations[0])
        return self.factor(A, previous.factor.dtype, order)

    def factor(self, A: Csr, dtype: np.dtype, order: np.ndarray | None = None) -> Factorization:
        """Factor on the host, in a given `order` or in one that keeps the degrees low."""
        host, keeps_order = _whole_on_host(A), order is not None
        if order is None:
            order, _ = breadth_first_if_scattered(*host.pattern) or (None, None)
        graph = Graph(host, order, keeps_order, self.workers)
        _read(graph, host, float(np.finfo(A.data.dtype).eps))
        seed = int(np.random.SeedSequence(self.seed).generate_state(1, np.uint64)[0])
        rounds, pivots = graph.eliminate(seed, dtype)
        singular = np.flatnonzero(pivots == 0)
        pivots[singular] = np.where(graph.diagonal[singular] > 0, graph.diagonal[singular], 1)
        _require_range(pivots, dtype)
        sampled = SampledFactor(rounds, pivots, order, dtype)
        rows = sampled.vertices()
        if order is not None:
            rows, singular = order[rows], np.sort(order[singular]).astype(np.intp)
        xp, factor = A.backend.xp, cast(StoredFactor, sampled)
        if keeps_order or A.backend is not CPU:
            factor = csr_factor(sampled.export(), "ic", A.backend)
        rows = xp.asarray(rows)
        ordered = OrderedPattern.of(A, Permutations(rows, rows, "low degree"))
        return Factorization(ordered, factor, boosted=xp.asarray(singular + A.base))


def _whole_on_host(A: Csr) -> Csr:
    """Both triangles of `A` in double precision, and real if its values are."""
    A.require_finite()
    indptr, indices, data = map(A.backend.to_host, A[:3])
    kernels = sparse_kernels(CPU)
    has_lower = kernels.has_nonzero(indptr, indices, data, True)
    if has_lower != kernels.has_nonzero(indptr, indices, data, False):
        indptr, indices, sources = kernels.mirror(indptr, indices, has_lower)
        data = kernels.gather(data, sources)
    if data.dtype.kind == "c" and data.imag.any():
        return Csr(indptr, indices, np.ascontiguousarray(data, complex), CPU, A.base)
    return Csr(indptr, indices, np.ascontiguousarray(data.real, float), CPU, A.base)


def _read(graph: Graph, A: Csr, epsilon: float) -> None:
    """Give `graph` a diagonally dominant matrix near `A`, or say why there is none."""
    is_real = A.data.dtype.kind != "c"
    found = graph.read(epsilon, lumps=is_real)
    if found.unmirrored < len(A.data):
        row = int(np.searchsorted(A.indptr, found.unmirrored, "right")) - 1
        column = int(A.indices[found.unmirrored])
        raise ValueError(
            f"A is not Hermitian: it has {A.data[found.unmirrored]} in row {row + A.base}, column "
            f"{column + A.base}, and {A.to_library()[column, row]} in the mirror image; rchol "
            "needs a Hermitian matrix, and ilut does not"
        )
    if not found.n_not_dominant:
        if is_real and found.positive:
            graph.read(epsilon, lumps=False)
        return
    if (graph.diagonal <= 0).any() and (is_bad := _lacks_pivot(A)).any():
        diagonal = A.diagonal().real
        row = int(is_bad.argmax())
        raise ValueError(
            f"A has {diagonal[row]} on the diagonal in row {row + A.base}, and rchol needs a "
            "positive one; " + ("factor -A" if (diagonal <= 0).all() else "use ilut")
        )
    if (
        not is_real
        or found.positive > _MOST_POSITIVE
        or found.n_negative_sums > _MOST_NEGATIVE * A.n
    ):
        raise ValueError(
            "A is too far from diagonally dominant for rchol, which serves graph Laplacians and "
            "diffusion problems; use icholt"
        )


def _lacks_pivot(A: Csr) -> np.ndarray:
    """The rows, other than those of isolated vertices, whose diagonal entry is not positive."""
    return (A.diagonal().real <= 0) & (abs(A.to_library()).sum(axis=1) > 0)


def _require_range(pivots: np.ndarray, dtype: np.dtype) -> None:
    limits = np.finfo(dtype)
    if pivots.size and not float(limits.tiny) < pivots.min() <= pivots.max() < float(limits.max):
        raise ValueError(f"A's pivots are outside the range of {dtype}; scale A")
