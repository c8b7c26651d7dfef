"""Symmetric Gauss-Seidel and its modified form, at the price of a product with A.

The preconditioner is (D + L) D^-1 (D + U), where L and U are the strict triangles of A itself.
Scaled so that D = I, the preconditioned matrix (I + L)^-1 A (I + U)^-1 can be applied by the two
sweeps alone, since A is the sum of the two triangles and a diagonal (Eisenstat 1981).

The rows are eliminated from both ends toward the middle (van der Vorst 1987). That gives two
threads a half each and, unlike block Jacobi, costs no iterations.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mcsparse._cpu.krylov.packing import Packed, relax_pivots, twist
from mcsparse._cpu.krylov.system import WORK_PER_THREAD, System, Vectors, work
from mcsparse._cpu.krylov.team import Team
from mcsparse._krylov.interface import Traits
from mcsparse._krylov.operators import Product, lu_inverse
from mcsparse._sparse.csr import Csr
from mcsparse._sparse.operator import _Solver
from mcsparse._sparse.ordering import rcm

_CACHED_ROWS = 50_000  # a scattered order costs little while the vectors stay in cache


class Order(NamedTuple):
    """Two halves that do not touch each other, then the rows that join them."""

    rows: np.ndarray
    rank: np.ndarray  # the inverse of `rows`
    bounds: tuple[int, int, int, int]
    depth: float  # roughly, the number of steps across the matrix's graph in this order


class Splitting(_Solver):
    """A linear operator that applies the inverse of (D + L) D^-1 (D + U)."""

    def __init__(
        self, A: Csr, team: Team, order: Order, pivots: np.ndarray, traits: Traits
    ) -> None:
        super().__init__(A.data.dtype, (A.n, A.n))
        self.order, self.fingerprint = order, traits.fingerprint
        sizes = np.abs(pivots)
        self.right = 1 / np.sqrt(sizes)
        is_positive = traits.sign > 0 and pivots.dtype.kind == "f"
        self.left = self.right if is_positive else self.right * (sizes / pivots)
        self.packed = Packed(team, *A.pattern, A.data, order, self.left, self.right)

    @functools.cached_property
    def _product(self) -> Product:
        """The same operator in general form, for every use but `solve` on the same matrix."""
        indptr, indices, data, (below, above, _) = self.packed.arrays
        n, rows = self.shape[0], self.order.rows
        parts = sp.csr_array((data, indices, indptr), shape=(len(indptr) - 1, n))
        lower, upper = (parts[slots] + sp.eye_array(n) for slots in self.packed.slots())
        lower += sp.dia_array((np.roll(below, -1), -1), shape=(n, n))
        upper += sp.dia_array((np.roll(above, 1), 1), shape=(n, n))
        return lu_inverse(lower, upper, rows, rows, self.left, self.right)

    def _solve(self, x: np.ndarray, out: np.ndarray | None, trans: str) -> np.ndarray:
        return self._product._solve(x, out, trans)

    def __reduce__(self) -> tuple[object, ...]:
        return self._product.__reduce__()


class SplitSystem(Vectors):
    """The preconditioned matrix. Its vectors are scaled, reordered and half solved."""

    def __init__(self, M: Splitting, system: System) -> None:
        super().__init__(system.team)
        self._M, self._packed, self._scratch = M, M.packed, np.empty(M.shape[0], M.dtype)

    def multiply(self, x: np.ndarray, y: np.ndarray) -> None:
        self.multiply_dot(x, y, x)

    def multiply_dot(self, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> tuple[complex, float]:
        self._products.sweep_back(self.team, self._packed, x, y)
        return self._products.sweep_forward(self.team, self._packed, x, y, w, self._scratch)

    def enter(self, residual: np.ndarray) -> np.ndarray:
        """The right-hand side that stands for this residual of A."""
        b, result = (self._M.left * residual).take(self._M.order.rows), np.zeros_like(residual)
        self._products.sweep_forward(self.team, self._packed, b, result, b, self._scratch)
        return result

    def leave(self, solution: np.ndarray) -> np.ndarray:
        """The correction of A's unknowns that this solution stands for."""
        self._products.sweep_back(self.team, self._packed, solution, self._scratch)
        result = self._scratch.take(self._M.order.rank)
        result *= self._M.right
        return result


def split(A: Csr, system: System, traits: Traits) -> Splitting:
    """The splitting that suits `A`."""
    order, pivots = _choose_order(A, traits), traits.pivots
    if traits.diffusive and traits.dominance > 0.9 and order.depth > 8:
        # Keeping row sums pays on smooth errors, and more so the finer the mesh.
        relaxation, pivots = 1 - 1.5 / order.depth, pivots.copy()
        relax_pivots(system.team, *A.pattern, A.data, order, relaxation, traits.hermitian, pivots)
    return Splitting(A, system.team, order, pivots, traits)


def _choose_order(A: Csr, traits: Traits) -> Order:
    n, depth = A.n, 2 * A.n / max(traits.band, 1)
    if n > _CACHED_ROWS and depth < 8:
        return _banded_order(A)
    if work(A) >= 2 * WORK_PER_THREAD:
        middle = int(A.indptr.searchsorted(A.indptr[-1] // 2))
        rows, rank, joining = twist(*A.pattern, middle)
        if joining < n // 4:
            return Order(rows, rank, (0, middle, n - joining, n), depth)
    rows = np.arange(n, dtype=np.int32)
    return Order(rows, rows, (0, n, n, n), depth)


def _banded_order(A: Csr) -> Order:
    """`_choose_order` after reverse Cuthill-McKee."""
    band_rows = rcm(*A.pattern)
    band_rank = np.empty_like(band_rows)
    band_rank[band_rows] = np.arange(A.n, dtype=np.int32)
    pattern = sp.csr_array((np.ones(len(A.data), bool), band_rank[A.indices], A.indptr))[band_rows]
    pattern.sort_indices()
    middle = A.n // 2
    rows, rank, joining = twist(pattern.indptr, pattern.indices, middle)
    bounds = 0, middle, A.n - joining, A.n
    return Order(band_rows[rows], rank[band_rank], bounds, A.n / max(joining, 1))
