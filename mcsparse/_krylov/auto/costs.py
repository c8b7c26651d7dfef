"""What each option would cost, in nanoseconds of a two-core machine.

They come from the matrix alone: choices that depended on a clock or on `workers` would make results
vary from run to run. Each `Option.cost` here yields cheap bounds before it pays for a closer one.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsparse._backends import CPU
from mcsparse._cpu.gauss_seidel.slabs import level_order
from mcsparse._krylov.matrix import Matrix
from mcsparse._krylov.search import logger
from mcsparse._krylov.settings import Settings
from mcsparse._precond.threshold_analysis import Elimination, analyze_elimination, find_symmetry
from mcsparse._sparse.csr import Csr

_SMALLEST_REFUSED = 64e6  # bytes of a factor
_METHOD_WORK = {"cg": 1.0, "bicgstab": 2.0, "gmres": 2.0}  # over that of CG
_THRESHOLD_ITERATIONS = 100


class Costs:
    """The cost model of one matrix. It keeps what it learns, for the factorization to use."""

    def __init__(self, A: Matrix, settings: Settings) -> None:
        # A small residual is reached sooner than a small error, often with no plateau at all.
        self._effort = 1.0 if settings.rtol is None and not settings.atol else 0.4
        self.A, self._nnz = A, len(A.csr.data)
        self._weight = 2.5 if A.dtype.kind == "c" else 1.0
        self.max_entries = max(settings.max_fill * self._nnz, _SMALLEST_REFUSED / A.dtype.itemsize)
        work = self._weight * (self._nnz + 5 * A.n)
        self._host_iteration = 0.3 * work + 0.2 * min(work, 1e5) + 14_000
        self._iteration = self._host_iteration if A.backend is CPU else 0.015 * work + 120_000
        self._levels: tuple[np.ndarray, int, int] | None = None
        self._previous: Elimination | None = None
        self._analysis = 10 * self._nnz + 280 * A.n + 600_000

    def inherit(self, other: "Costs") -> None:
        """Keep what depends on the pattern alone, if that is the same."""
        known = vars(other)
        if "factored" not in known or self.A.n != other.A.n:
            return
        if all(map(np.array_equal, self.factored.pattern, other.factored.pattern)):
            self._previous = known.get("elimination", other._previous)
            self._levels = other._levels

    # What the estimates rest on.

    @functools.cached_property
    def factored(self) -> Csr:
        """The matrix to factor: on the host, with floating parts pinned, and real if it can be."""
        A = self.A.on_host
        csr = A.csr if A.floating is None else A.floating.pinned(A.csr)
        return csr._replace(data=csr.data.real.copy()) if self.A.is_real_as_complex else csr

    @functools.cached_property
    def symmetry(self) -> str:
        if self.A.traits.hermitian:
            return "hermitian"
        return "general" if self.A.dtype.kind == "f" else find_symmetry(self.factored)

    @property
    def is_diffusion(self) -> bool:
        """Whether constants are the smooth error, as multigrid needs."""
        traits = self.A.traits
        is_real = self.A.dtype.kind == "f" or self.A.is_real_as_complex
        positives = 0.32 if traits.hermitian else 0.02
        return (
            is_real
            and traits.deficient_rows < min(0.15, 0.01 + traits.positives)
            and traits.positives < positives
        )

    @functools.cached_property
    def is_all_diffusion(self) -> bool:
        """Whether that holds in every row, so that no soft mode can hide from multigrid."""
        system: Any = self.A.on_host.system
        return not system.count_non_diffusive_rows()

    def levels(self) -> tuple[np.ndarray, int, int]:
        """The rows breadth first, the steps across A's graph, and the rows that cut it in half."""
        self._levels = self._levels or level_order(*self.A.on_host.csr.pattern)
        return self._levels

    @property
    def _depth(self) -> int:
        return self.levels()[1]

    @property
    def _guessed_flops(self) -> float:
        """Right for a 3-D mesh, and high for others."""
        return 0.3 * self._weight * self._nnz * self.levels()[2] ** 1.5

    @functools.cached_property
    def elimination(self) -> Elimination:
        return self.analyze(matching=None)

    def analyze(self, matching: bool | None) -> Elimination:
        logger.info("solve: ordering A, and counting the entries of its factor")
        options = "auto", matching, self.A.workers, self._previous
        return analyze_elimination(self.factored, self.symmetry, *options)

    # The estimates.

    def usual_iterations(self, iterations: int) -> float:
        """A weak preconditioner carries news a step or so across the graph in each iteration."""
        if self.A.backend is CPU:
            return 4 * self._effort * self._depth
        # Finding the depth takes a copy to the host, which a quick solve should not pay for.
        return 8 * self._depth if iterations * self._iteration > 5 * self._host_iteration else 0

    def weak_iteration(self, method: str) -> float:
        return _METHOD_WORK[method] * self._iteration

    def weak(self, method: str, n_columns: int) -> Iterator[float]:
        """It is a hopeful estimate, since trying tells more and costs little."""
        iterations = self._effort * self._hoped_iterations()
        yield 300_000 + 8 * self._iteration + n_columns * iterations * self.weak_iteration(method)

    def _hoped_iterations(self) -> float:
        traits = self.A.traits
        by_surplus = 7 / math.sqrt(traits.surplus)  # which bounds the eigenvalues from below
        if by_surplus < 50:
            return by_surplus
        if self.is_diffusion and traits.contrast > 100:  # each patch adds a tiny eigenvalue
            return min(by_surplus, 5 * math.sqrt(self.A.n))
        if self.A.backend is not CPU or traits.band <= 2:
            return 2 if traits.band <= 2 else 50
        if 8 * traits.band < self.A.n and traits.is_m_matrix and traits.contrast < 3:
            return min(by_surplus, 5 * math.sqrt(2 * self.A.n / traits.band))  # modified pivots
        return min(by_surplus, 3 * self._depth)

    def multigrid_iteration(self, method: str) -> float:
        return _METHOD_WORK[method] * (4 * self._host_iteration + self._iteration)

    def multigrid(self, method: str, n_columns: int) -> Iterator[float]:
        cycles = (6 + 9 * self._effort) * _together(n_columns) * self.multigrid_iteration(method)
        yield 500_000 + 50 * self._host_iteration + cycles

    def complete_iteration(self) -> float:
        return self._weight * self.elimination.entries * 0.7 + 20 * self.A.n + self._host_iteration

    def complete(self, n_columns: int) -> Iterator[float]:
        if "elimination" not in vars(self) and self._previous is None:
            least = (
                self._analysis + 10 * self._nnz + 3 * self._host_iteration * _together(n_columns)
            )
            least *= 1 if self.A.traits.hermitian else 1.5  # LU has two sides
            yield least
            # The guess can be far too high, so analyse once that costs little beside iterating.
            yield min(least + self._guessed_flops / 200, 6 * least)
        entries, flops = self.elimination.entries, self.elimination.flops
        sweeps = (1 + _together(n_columns)) * self.complete_iteration()
        cost = (
            5 * self._nnz
            + 50 * self.A.n
            + 2 * self._weight * entries
            + flops / 60
            + sweeps
            + 400_000
        )
        yield cost if entries <= self.max_entries else math.inf

    def threshold_iteration(self, fill: float) -> float:
        return (2 + 2 * fill) * self._host_iteration

    def threshold(self, fill: float, n_columns: int) -> Iterator[float]:
        """For a factor of about `fill` times A's entries."""
        iterations = _THRESHOLD_ITERATIONS * _together(n_columns) * self.threshold_iteration(fill)
        yield self._analysis + 20 * fill**2 * self._weight * self._nnz + iterations


def _together(n_columns: int) -> float:
    """Columns that share their sweeps cost this many single ones."""
    return 1 + (n_columns - 1) / 3
