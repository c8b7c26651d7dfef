"""Symmetric Gauss-Seidel and its modified form, at the price of a product with A.

The preconditioner is (D + L) D^-1 (D + U), where L and U are the strict triangles of A itself.
Scaled so that D = I, the preconditioned matrix (I + L)^-1 A (I + U)^-1 can be applied by the two
sweeps alone, since A is the sum of the two triangles and a diagonal (Eisenstat 1981).
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from mcsparse._cpu import isa
from mcsparse._cpu.gauss_seidel.packing import Packed, relax_pivots
from mcsparse._cpu.gauss_seidel.slabs import slabs_by_distance, slabs_by_number
from mcsparse._cpu.parallel.team import Team
from mcsparse._cpu.vectors.system import WORK_PER_THREAD
from mcsparse._krylov.interface import Traits
from mcsparse._operators.algebra import Product
from mcsparse._operators.base import Operator
from mcsparse._sparse.csr import INDEX_LIMIT, Csr
from mcsparse._sparse.triangular import lu_inverse

_OVER_RELAXATION = 1.2  # saves a tenth of the iterations on finite elements; more can lose
_MOST_SLABS = 32
_LEVELS_PER_SLAB = 16  # thinner slabs cost iterations
_THREADS_PER_SLAB = 4  # a slab is worth this many times the work that pays for a thread

Levels = Callable[[], tuple[np.ndarray, int, int]]  # gives `level_order` of the matrix


class Order(NamedTuple):
    """Slabs of rows that do not touch each other, then the separators that join them."""

    rows: np.ndarray
    rank: np.ndarray  # the inverse of `rows`
    bounds: list[int]
    n_slabs: int
    depth: float  # roughly, the number of steps across the matrix's graph in this order


class SymmetricGaussSeidel(Operator):
    """A linear operator that applies the inverse of (D + L) D^-1 (D + U)."""

    def __init__(self, A: Csr, vectors: Any, traits: Traits, levels: Levels) -> None:
        team = vectors.team
        super().__init__(A.data.dtype, (A.n, A.n))
        self._backend, self._fingerprint = A.backend, traits.fingerprint
        self.order = _choose_order(A, traits, levels)
        pivots = _choose_pivots(A, team, traits, self.order)
        self.packed = Packed(team, A, self.order, pivots, _group_size(A), traits.hermitian)

    def _fused_with(self, vectors: Any, traits: Traits) -> "EisenstatOperator | None":
        is_own_matrix = traits.fingerprint == self._fingerprint
        if is_own_matrix and traits.diagonal.dtype == self.dtype:
            return EisenstatOperator(self, vectors.team)
        return None

    @functools.cached_property
    def _product(self) -> Product:
        """The same operator in general form, for every use but `solve` on the same matrix."""
        packed, n, (rows, rank, *_) = self.packed, self.shape[0], self.order
        (indptr, indices, data), (below, above) = packed.rows, packed.bands[:2]
        parts = sp.csr_array((data, indices, indptr), shape=(len(indptr) - 1, n))
        lower, upper = (parts[slots] + sp.eye_array(n) for slots in packed.slots())
        lower += sp.dia_array((np.roll(below, -1), -1), shape=(n, n))
        upper += sp.dia_array((np.roll(above, 1), 1), shape=(n, n))
        return lu_inverse(lower, upper, rows, rows, packed.left[rank], packed.right)

    def _solve(self, x: np.ndarray, out: np.ndarray | None, trans: str) -> np.ndarray:
        return self._product._solve(x, out, trans)

    def __reduce__(self) -> tuple[object, ...]:
        return self._product.__reduce__()


class EisenstatOperator:
    """The preconditioned matrix. Its vectors are scaled, reordered and half solved."""

    def __init__(self, M: SymmetricGaussSeidel, team: Team) -> None:
        self._team, self._packed, self._order = team, M.packed, M.order
        self._scratch = np.empty(M.shape[0], M.dtype)
        self._sweeps = isa.load("mcsparse._cpu.gauss_seidel.sweeps")
        self._gather = isa.load("mcsparse._cpu.vectors.updates").gather

    def multiply(self, x: np.ndarray, y: np.ndarray) -> None:
        self.multiply_dot(x, y, x)

    def multiply_dot(self, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> tuple[complex, float]:
        self._sweeps.sweep_back(self._team, self._packed, x, y)
        return self._sweeps.sweep_forward(self._team, self._packed, x, y, w, self._scratch)

    def transform_rhs(self, residual: np.ndarray) -> np.ndarray:
        """The right-hand side that stands for this residual of A."""
        b, result = self._scratch, np.zeros(len(residual), residual.dtype)
        self._gather(self._team, residual, self._packed.left, self._order.rows, b)
        self._sweeps.sweep_forward(self._team, self._packed, b, result, b, b)
        return result

    def recover_solution(self, solution: np.ndarray) -> np.ndarray:
        """The correction of A's unknowns that this solution stands for."""
        t, result = self._scratch, np.empty_like(solution)
        self._sweeps.sweep_back(self._team, self._packed, solution, t)
        self._gather(self._team, t, self._packed.right, self._order.rank, result)
        return result


def _keeps_row_sums(traits: Traits, depth: float) -> bool:
    """Modified pivots pay on smooth errors. For a tridiagonal matrix they are those of its LU."""
    is_mesh = traits.is_m_matrix and traits.dominance > 0.9
    return (is_mesh and depth > 8) or traits.band <= 2


def _choose_pivots(A: Csr, team: Team, traits: Traits, order: Order) -> np.ndarray:
    if _keeps_row_sums(traits, order.depth):
        pivots = traits.pivots.copy()
        relax_pivots(team, A, order, max(1 - 1.5 / order.depth, 0), traits.hermitian, pivots)
        return pivots
    if traits.hermitian and 0.9 < traits.dominance < 3:
        return traits.pivots / _OVER_RELAXATION
    return traits.pivots


def _choose_order(A: Csr, traits: Traits, levels: Levels) -> Order:
    n, depth = A.n, 2 * A.n / max(traits.band, 1)
    shares = (len(A.data) + 5 * n) / WORK_PER_THREAD
    if shares >= 2:
        n_slabs = _count_slabs(traits, shares, depth)
        (rows, rank, bounds), dead_ends = slabs_by_number(*A.pattern, n_slabs)
        if n - bounds[n_slabs] < n // 8 and (dead_ends < n // 50 or traits.dominance < 0.9):
            return Order(rows, rank, bounds, n_slabs, depth)
        rows, n_levels, width = levels()
        n_slabs = _count_slabs(traits, shares, min(n_levels, n / width))
        rows, rank, bounds = slabs_by_distance(*A.pattern, rows, n_slabs)
        if n - bounds[n_slabs] < n // 4:
            return Order(rows, rank, bounds, n_slabs, n / max(width, math.sqrt(n)))
    rows = np.arange(n, dtype=np.int32)
    return Order(rows, rows, [0, n], 1, depth)


def _count_slabs(traits: Traits, shares: float, depth: float) -> int:
    """A power of two, which most teams share evenly. It depends on the matrix alone."""
    if _keeps_row_sums(traits, depth):
        return 2  # a second pair would double the iterations
    most = min(shares / _THREADS_PER_SLAB, depth / _LEVELS_PER_SLAB, _MOST_SLABS)
    return 2 ** int(math.log2(max(most, 2)))


def _group_size(A: Csr) -> int:
    """Padding rows to fours pays unless they are short, or no longer than a 7-point stencil's."""
    if len(A.data) < 6.5 * A.n or len(A.data) + 6 * A.n >= INDEX_LIMIT:
        return 1
    return 4 if (A.indptr[1::97] - A.indptr[:-1:97]).max() > 7 else 1
