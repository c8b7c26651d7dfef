"""`mcsparse._krylov.interface.System` for the CPU, where scalars are Python numbers."""

import math

import numpy as np

from mcsparse._cpu import isa
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.parallel.team import Team
from mcsparse._krylov.interface import Ratio, Traits
from mcsparse._sparse.csr import Csr

WORK_PER_THREAD = 40_000  # see `work`
_ORTHOGONAL = 1e-7  # smaller overlaps do not slow GMRES, and are not worth another pass


def work(A: Csr) -> int:
    """The cost of an iteration, in matrix entries."""
    return len(A.data) + 5 * A.n


def _divide(numerator: complex, denominator: complex) -> complex:
    return numerator / denominator if denominator else 0.0


class Vectors:
    """The primitives that do not involve the matrix."""

    check_interval = 1

    def __init__(self, team: Team) -> None:
        self.team = team
        self._vectors = isa.load("mcsparse._cpu.krylov.vectors")
        self._products = isa.load("mcsparse._cpu.krylov.products")

    def read(self, scalars: list[complex]) -> list[complex]:
        return scalars

    def dot(self, x: np.ndarray, y: np.ndarray) -> complex:
        return self._vectors.dot(self.team, x, y)

    def step(
        self, alpha: Ratio, p: np.ndarray, q: np.ndarray, x: np.ndarray, r: np.ndarray
    ) -> float:
        return self._vectors.step(self.team, _divide(*alpha), p, q, x, r)

    def turn(self, beta: Ratio, z: np.ndarray, p: np.ndarray) -> None:
        self._vectors.turn(self.team, z, _divide(*beta), p)

    def turn_stabilized(
        self, gamma: Ratio, delta: Ratio, r: np.ndarray, v: np.ndarray, p: np.ndarray
    ) -> None:
        factor = _divide(*gamma)
        self._vectors.turn(self.team, r, factor * _divide(*delta), p, factor, v)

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


class System(Vectors):
    """Multiplies by the caller's own CSR arrays."""

    def __init__(self, A: Csr, workers: int | None) -> None:
        n_threads = threads.count(workers, work(A) // WORK_PER_THREAD)
        super().__init__(Team(A.n, A.data.dtype.kind == "c", n_threads))
        self._A = A

    def __del__(self) -> None:
        if hasattr(self, "team"):
            self.team.dismiss()

    def multiply(self, x: np.ndarray, y: np.ndarray) -> None:
        self.multiply_dot(x, y, x)

    def multiply_dot(self, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> tuple[complex, float]:
        return self._products.multiply(self.team, self._A, x, y, w)

    def survey(self, tolerance: float) -> Traits:
        A, nnz = self._A, max(len(self._A.data), 1)
        diagonal = np.empty(A.n, A.data.dtype)
        sums = isa.load("mcsparse._cpu.krylov.survey").survey(self.team, A, diagonal, tolerance)
        asymmetry, _, coupling, trace, sampled, misfit, dominance, reach = sums
        return Traits(
            diagonal=diagonal,
            magnitude=(coupling + trace) / nnz,
            # Random weights add like a random walk: to about the square root of their number.
            hermitian=abs(asymmetry) <= tolerance * coupling / math.sqrt(nnz),
            dominance=dominance / sampled,
            diffusive=misfit <= 0.1 * dominance,
            band=reach / sampled,
            fingerprint=tuple(sums),
        )
