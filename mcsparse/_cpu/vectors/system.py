"""Vectors and a matrix on the CPU, where the scalars of one column are Python numbers."""

import math

import numpy as np

from mcsparse._cpu import isa
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.parallel.team import Team
from mcsparse._cpu.vectors import components
from mcsparse._krylov.interface import FLOOR, Measures, Ratio, Traits, Units
from mcsparse._sparse.csr import Csr

WORK_PER_THREAD = 40_000  # in matrix entries; a row of the vectors counts as five
_ORTHOGONAL = 1e-7  # smaller overlaps do not slow GMRES, and are not worth another pass


def _divide(numerator: complex, denominator: complex) -> complex:
    return numerator / denominator if denominator else 0.0


class Vectors:
    """The primitives that do not involve the matrix."""

    check_interval = 1

    def __init__(self, n: int, dtype: np.dtype, workers: int | None, entries: int = 0) -> None:
        n_threads = threads.count(workers, (entries + 5 * n) // WORK_PER_THREAD)
        self.team = Team(n, dtype.kind == "c", n_threads)
        self._vectors = isa.load("mcsparse._cpu.vectors.updates")

    def __del__(self) -> None:
        if hasattr(self, "team"):
            self.team.dismiss()

    def read(self, scalars: list[complex]) -> list[list[complex]]:
        return [[scalar] for scalar in scalars]

    def dot(self, x: np.ndarray, y: np.ndarray) -> complex:
        return self._vectors.dot(self.team, x, y)

    def update_x_r(
        self, alpha: Ratio, p: np.ndarray, q: np.ndarray, x: np.ndarray, r: np.ndarray
    ) -> float:
        return self._vectors.update_x_r(self.team, _divide(*alpha), p, q, x, r)

    def xpby(self, z: np.ndarray, beta: Ratio, p: np.ndarray) -> None:
        self._vectors.xpby(self.team, z, _divide(*beta), p)

    def bicgstab_update_p(
        self, gamma: Ratio, delta: Ratio, r: np.ndarray, v: np.ndarray, p: np.ndarray
    ) -> None:
        factor = _divide(*gamma)
        self._vectors.xpby(self.team, r, factor * _divide(*delta), p, factor, v)

    def orthogonalize(self, V: np.ndarray, h: np.ndarray) -> None:
        project, w = self._vectors.project, V[-1]
        first, second = np.zeros((2, self.team.n_blocks, len(V)), V.dtype)
        project(self.team, V, w, None, first)
        first.sum(axis=0, out=h)
        project(self.team, V, w, h[:-1], second)
        overlaps = second.sum(axis=0)
        square = overlaps[-1].real
        if np.vdot(overlaps[:-1], overlaps[:-1]).real > _ORTHOGONAL**2 * square:
            project(self.team, V, w, overlaps[:-1], None)
            h += overlaps
            square = self.dot(w, w).real
        h[-1] = norm = math.sqrt(square)
        w *= _divide(1, norm)

    def combine(self, c: np.ndarray, V: np.ndarray, out: np.ndarray) -> None:
        out.fill(0)
        self._vectors.project(self.team, V, out, -c, None)

    def column_dots(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return self._vectors.column_dots(self.team, X, Y)

    def column_axpby(self, a: np.ndarray, X: np.ndarray, b: np.ndarray, Y: np.ndarray) -> None:
        self._vectors.column_axpby(self.team, a, X, b, Y)


class System(Vectors):
    """Multiplies by the caller's own CSR arrays."""

    def __init__(self, A: Csr, workers: int | None) -> None:
        super().__init__(A.n, A.data.dtype, workers, len(A.data))
        self._A, self._products = A, isa.load("mcsparse._cpu.vectors.products")
        self._n_free_rows = math.inf

    def multiply(self, x: np.ndarray, y: np.ndarray) -> None:
        if x.ndim == 1:
            self.multiply_dot(x, y, x)
        else:
            self._products.multiply_columns(self.team, self._A, x, y)

    def multiply_dot(self, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> tuple[complex, float]:
        return self._products.multiply(self.team, self._A, x, y, w)

    def survey(self, tolerance: float) -> Traits:
        A, nnz = self._A, max(len(self._A.data), 1)
        diagonal = np.empty(A.n, A.data.dtype)
        sums = isa.load("mcsparse._cpu.vectors.traits").survey(self.team, A, diagonal, tolerance)
        asymmetry, _, coupling, trace, self._n_free_rows, *means = sums
        positives, deficient, log_surplus, dominance, span = [s / means[0] for s in means[1:]]
        return Traits(
            diagonal=diagonal,
            magnitude=(coupling + trace) / nnz,
            # Random weights add like a random walk: to about the square root of their number.
            hermitian=abs(asymmetry) <= tolerance * coupling / math.sqrt(nnz),
            dominance=dominance,
            positives=positives,
            deficient_rows=deficient,
            surplus=math.exp(log_surplus),
            band=span,
            fingerprint=tuple(sums),
        )

    def measure(
        self,
        b: np.ndarray,
        x: np.ndarray,
        previous: np.ndarray | None,
        r: np.ndarray,
        units: Units | None,
        compensated: bool = False,
    ) -> list[Measures]:
        """`compensated` sums give r as if in twice the precision. Only the CPU has them."""
        measure = isa.load("mcsparse._cpu.vectors.residual").measure
        columns = measure(self.team, self._A, b, x, previous, r, FLOOR, units, compensated)
        return list(map(Measures._make, columns))

    def count_non_diffusive_rows(self) -> int:
        """Only the CPU has this, as it alone has multigrid."""
        return isa.load("mcsparse._cpu.vectors.traits").count_non_diffusive_rows(self.team, self._A)

    def equilibrium(self) -> np.ndarray:
        return isa.load("mcsparse._cpu.vectors.traits").equilibrium(self._A)

    def components(self, hermitian: bool, tolerance: float) -> np.ndarray | None:
        # A component's first row is joined to no earlier one, so the survey may have settled it.
        if hermitian and not self._n_free_rows:
            return None
        may_float = components.may_float(self._A, hermitian, tolerance)
        return components.label_components(self._A) if may_float else None

    def diagonal_rows(self) -> np.ndarray:
        return components.diagonal_rows(self._A)
