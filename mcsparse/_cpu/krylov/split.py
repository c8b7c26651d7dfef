"""Symmetric Gauss-Seidel and its modified form, at the price of a product with A.

The preconditioner is (D + L) D^-1 (D + U), where L and U are the strict triangles of A itself.
Scaled so that D = I, the preconditioned matrix (I + L)^-1 A (I + U)^-1 can be applied by the two
sweeps alone, since A is the sum of the two triangles and a diagonal (Eisenstat 1981).

The rows are eliminated from both ends toward the middle (van der Vorst 1987). That gives two
threads a half each and, unlike block Jacobi, costs no iterations.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mcsparse._cpu.krylov.packing import Packed, relax_pivots
from mcsparse._cpu.krylov.system import WORK_PER_THREAD, System, Vectors, work
from mcsparse._cpu.krylov.twist import twist_by_distance, twist_by_number
from mcsparse._cpu.parallel.team import Team
from mcsparse._krylov.interface import Traits
from mcsparse._operators.algebra import Product
from mcsparse._operators.base import Operator
from mcsparse._sparse.csr import INDEX_LIMIT, Csr
from mcsparse._sparse.triangular import lu_inverse

_OVER_RELAXATION = 1.2  # saves a tenth of the iterations on finite elements; more can lose


class Order(NamedTuple):
    """Two halves that do not touch each other, then the rows that join them."""

    rows: np.ndarray
    rank: np.ndarray  # the inverse of `rows`
    bounds: tuple[int, int, int, int]
    depth: float  # roughly, the number of steps across the matrix's graph in this order


class Splitting(Operator):
    """A linear operator that applies the inverse of (D + L) D^-1 (D + U)."""

    def __init__(
        self, A: Csr, team: Team, order: Order, pivots: np.ndarray, traits: Traits
    ) -> None:
        super().__init__(A.data.dtype, (A.n, A.n))
        self._backend, self.order, self.fingerprint = A.backend, order, traits.fingerprint
        self.packed = Packed(team, A, order, pivots, _group_size(A))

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
        b, result = self._scratch, np.zeros(len(residual), residual.dtype)
        self._vectors.gather(self.team, residual, self._packed.left, self._M.order.rows, b)
        self._products.sweep_forward(self.team, self._packed, b, result, b, b)
        return result

    def leave(self, solution: np.ndarray) -> np.ndarray:
        """The correction of A's unknowns that this solution stands for."""
        t, result = self._scratch, np.empty_like(solution)
        self._products.sweep_back(self.team, self._packed, solution, t)
        self._vectors.gather(self.team, t, self._packed.right, self._M.order.rank, result)
        return result

    def precondition(self, x: np.ndarray, out: np.ndarray) -> None:
        """Apply the splitting alone, for a matrix that it was not made from."""
        out[:] = self.leave(self.enter(x))


def separator_size(A: Csr) -> int:
    """How many rows it takes to cut A's graph in half."""
    return A.n - twist_by_distance(*A.pattern)[2][2]


def split(A: Csr, system: System, traits: Traits) -> Splitting:
    """The splitting that suits `A`."""
    order, pivots = _choose_order(A, traits), traits.pivots
    is_mesh = traits.diffusive and traits.dominance > 0.9 and order.depth > 8
    if is_mesh or traits.band <= 2:
        # Keeping row sums pays on smooth errors, and more so the finer the mesh.
        # A tridiagonal matrix has no fill, so these pivots are those of its LU factors.
        pivots = pivots.copy()
        relax_pivots(system.team, A, order, max(1 - 1.5 / order.depth, 0), traits.hermitian, pivots)
    elif traits.hermitian and 0.9 < traits.dominance < 3:
        pivots = pivots / _OVER_RELAXATION
    return Splitting(A, system.team, order, pivots, traits)


def _choose_order(A: Csr, traits: Traits) -> Order:
    n, depth = A.n, 2 * A.n / max(traits.band, 1)
    if work(A) >= 2 * WORK_PER_THREAD:
        (rows, rank, bounds), dead_ends = twist_by_number(*A.pattern)
        if n - bounds[2] < n // 8 and (dead_ends < n // 50 or traits.dominance < 0.9):
            return Order(rows, rank, bounds, depth)
        rows, rank, bounds = twist_by_distance(*A.pattern)
        if n - bounds[2] < n // 4:
            return Order(rows, rank, bounds, n / max(n - bounds[2], math.sqrt(n)))
    rows = np.arange(n, dtype=np.int32)
    return Order(rows, rows, (0, n, n, n), depth)


def _group_size(A: Csr) -> int:
    """Padding rows to fours pays unless they are short, or no longer than a 7-point stencil's."""
    if len(A.data) < 6.5 * A.n or len(A.data) + 6 * A.n >= INDEX_LIMIT:
        return 1
    return 4 if (A.indptr[1::97] - A.indptr[:-1:97]).max() > 7 else 1
