"""What the CPU derives from a pattern, and the numeric factorizations on it."""

import functools
import time

import numpy as np

from mcsparse._cpu import isa
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.parallel.tuner import Tuner
from mcsparse._cpu.sparse.factors import SparseFactor, Sweep, SweepContext
from mcsparse._cpu.sparse.layout import Layout
from mcsparse._cpu.sparse.pattern_dispatch import count_levels
from mcsparse._cpu.sparse.sharing import band_suits_threads, count_shares
from mcsparse._cpu.sparse.tasks import Queue
from mcsparse._cpu.sparse.triangle import Triangle
from mcsparse._sparse.interface import Breakdown, Factored, FactorSpec

_NODE_ROWS = 4
_ENTRIES_PER_LAYOUT = 40_000  # for it to be worth a thread


class PatternPlan(SweepContext):
    """The layouts of a pattern's triangles, made on demand, and the factorizations on them."""

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, schedule: str) -> None:
        super().__init__(indptr, indices, schedule)
        self.structural_zero = self.survey.structural_zero
        self._triangles: dict[bool, Triangle] = {}
        self._has_factored = False

    @functools.cached_property
    def n_levels(self) -> int:
        return count_levels(self.indptr, self.indices)

    @property
    def nbytes(self) -> int:
        layouts = sum(triangle.nbytes for triangle in list(self._triangles.values()))
        return layouts + sum(array.nbytes for array in self.survey.arrays)

    def prepare(self) -> None:
        self._prepare(None)

    def _prepare(self, workers: int | None) -> None:
        """Lay out both triangles, side by side if they are large."""
        shares = 1 if self.schedule == "serial" else len(self.indices) // _ENTRIES_PER_LAYOUT
        sides = iter((True, False))
        if threads.count(workers, shares) > 1:
            threads.run(lambda: [self._triangle(lower) for lower in sides], 2)
        for lower in sides:
            self._triangle(lower)

    def factor(
        self, data: np.ndarray, spec: FactorSpec, workers: int | None
    ) -> Factored | Breakdown:
        if spec.kind == "ilu" and len(self._triangles) < 2:
            self._prepare(workers)
        sweeps = self._allocate(spec, data.dtype)
        boosted = None if spec.boost is None else np.zeros(self.n, np.uint8)
        needs_diagonal = self.structural_zero is not None and not spec.unit_diagonal
        limit = self.structural_zero if needs_diagonal else self.n
        if not limit:
            failure = None
        elif spec.kind in ("ic", "ilu"):
            failure = self._eliminate(data, spec, sweeps, boosted, limit, workers)
        else:
            triangle, values, scale, _ = sweeps[0]
            failure = isa.load("mcsparse._cpu.sparse.factor").scale_triangle(
                self.survey, data, triangle.layout, values, scale, limit
            )
        if failure is not None:
            return Breakdown(*failure)
        if limit is not None and limit < self.n:
            return Breakdown(limit, None)
        factor = SparseFactor(self, sweeps, spec.kind == "ic")
        return Factored(factor, None if boosted is None else np.flatnonzero(boosted))

    def load(self, data: np.ndarray, spec: FactorSpec) -> SparseFactor:
        sweeps = self._allocate(spec, data.dtype)
        for triangle, values, scale, _ in sweeps:
            values[:-1] = data[triangle.layout.sources(self.survey)]
            if scale is not None:
                scale[:] = data[self.diagonal]
        return SparseFactor(self, sweeps, spec.kind == "ic")

    def _allocate(self, spec: FactorSpec, dtype: np.dtype) -> list[Sweep]:
        """Room for the triangles that a factor stores. The first carries the row scale."""
        first = self._triangle(spec.kind != "upper")
        triangles = [first, self._triangle(False)] if spec.kind == "ilu" else [first]
        sizes = [triangle.layout.n_entries + 1 for triangle in triangles]
        start = 0 if spec.unit_diagonal else self.n
        # One block gets huge pages sooner than three, and page faults can cost half a set-up.
        block = np.empty(start + sum(sizes), dtype)
        sweeps, scale = [], None if spec.unit_diagonal else block[:start]
        for triangle, size in zip(triangles, sizes, strict=True):
            sweeps.append(Sweep(triangle, block[start : start + size], scale))
            start, scale = start + size, None
            block[start - 1] = 0  # this spare slot gives an empty triangle an address
        return sweeps

    def _triangle(self, lower: bool) -> Triangle:
        if lower not in self._triangles:
            self._triangles[lower] = Triangle(self.survey, lower, self.schedule)
        return self._triangles[lower]

    def _eliminate(
        self,
        data: np.ndarray,
        spec: FactorSpec,
        sweeps: list[Sweep],
        boosted: np.ndarray | None,
        limit: int,
        workers: int | None,
    ) -> tuple[int, complex] | None:
        triangle, lower_values, scale, _ = sweeps[0]
        lower = triangle.layout
        upper = upper_values = None
        # A row is built in a dense window of columns, which starts `left` of its diagonal. IC also
        # looks up the columns of the rows that it reads, so it reaches twice as far to the left.
        left = window = 2 * lower.bandwidth
        if spec.kind == "ilu" or spec.modified:
            upper = self._triangle(False).layout
            is_stored = spec.kind == "ilu"
            upper_values = sweeps[1].values if is_stored else np.empty_like(lower_values)
            left, window = lower.bandwidth, lower.bandwidth + upper.bandwidth
        window = min(window + _NODE_ROWS, self.n) * (1 + _NODE_ROWS * lower.has_nodes)
        row_sums = np.empty(self.n, data.dtype) if spec.modified else None
        kernel = isa.load("mcsparse._cpu.sparse.factor").factor

        def eliminate(queue: Queue | None) -> tuple[int, complex] | None:
            return kernel(
                *(self.survey, data, lower, upper),
                *(lower_values, upper_values, scale, row_sums, np.zeros(window, data.dtype)),
                *(left, spec, boosted, limit, queue),
            )

        n_threads, tuner = self._thread_count(lower, window, workers), None
        if n_threads > 1 and self.schedule == "auto":
            key = spec.kind, data.dtype, n_threads
            if key not in self.tuners:
                self.tuners[key] = Tuner(band_suits_threads(lower))
            tuner = self.tuners[key]
            n_threads = n_threads if tuner.uses_threads() else 1
        start = time.perf_counter()
        failures = [*filter(None, triangle.share(eliminate, "factor", n_threads))]
        if tuner and not failures:
            tuner.record(time.perf_counter() - start)
        return min(failures, key=lambda failure: failure[0], default=None)

    def _thread_count(self, lower: Layout, window: int, workers: int | None) -> int:
        shares = count_shares(lower, self.schedule, is_first=not self._has_factored)
        self._has_factored = True
        # Each thread has a window, and together they must stay small beside the matrix.
        return threads.count(workers, min(shares, max(len(self.indices) // (2 * window), 2)))
