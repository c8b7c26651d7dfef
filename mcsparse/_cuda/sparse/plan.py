"""What the GPU derives from a pattern, and the numeric factorizations on it."""

import functools
from typing import cast

from mcsparse._arguments import Array
from mcsparse._backends import CPU, CUDA
from mcsparse._cuda.sparse.eliminate import LONGEST_ROW, FactorSchedule, eliminate
from mcsparse._cuda.sparse.factors import SparseFactor
from mcsparse._cuda.sparse.layout import Layout
from mcsparse._cuda.sparse.levels import find_levels
from mcsparse._cuda.sparse.pattern import entry_rows
from mcsparse._cuda.sparse.scaling import scale_triangle
from mcsparse._cuda.sparse.structure import Structure
from mcsparse._sparse.interface import Breakdown, Factored, FactorSpec, sparse_kernels


class PatternPlan(Structure):
    """Rows always run by levels here. The schedule is for what is factored on the host."""

    def __init__(self, indptr: Array, indices: Array, schedule: str) -> None:
        super().__init__(indptr, indices)
        self._schedule = schedule

    @property
    def n_levels(self) -> int:
        with self.building():
            return self.layout(True).n_levels

    @property
    def nbytes(self) -> int:
        parts = [self.diagonal, self.survey.upper.firsts, *self._layouts.values()]
        for layout, sources, pattern in list(self._adjoints.values()):
            parts += [layout, sources, *pattern]
        parts += [self.factor_schedule.schedule] if "factor_schedule" in vars(self) else []
        return sum({id(part): part.nbytes for part in parts}.values())

    def prepare(self) -> None:
        with self.building():
            _ = self.factor_schedule

    def factor(self, data: Array, spec: FactorSpec, workers: int | None) -> Factored | Breakdown:
        if spec.kind in ("lower", "upper"):
            return self._scale_triangle(data, spec)
        if spec.modified or self.longest_row[spec.kind] > LONGEST_ROW:
            return self._factor_on_host(data, spec, workers)
        with self.building():
            scaled, first_bad, bad_pivots, is_boosted = eliminate(
                self, self.factor_schedule, data, spec
            )
            limit = self.structural_zero
            factor = SparseFactor(self, scaled, spec) if limit is None else None
        if (row := first_bad.item()) >= 0:
            return Breakdown(row, complex(bad_pivots[row]))
        if factor is None:
            return Breakdown(cast(int, limit), None)
        return Factored(factor, None if is_boosted is None else CUDA.xp.flatnonzero(is_boosted))

    def load(self, data: Array, spec: FactorSpec) -> SparseFactor:
        with self.building():
            return SparseFactor(self, data, spec)

    @functools.cached_property
    def factor_schedule(self) -> FactorSchedule:
        """The lower layout is made with it, since finding the levels is the slowest step."""
        levels = find_levels(self.survey.lower)
        if True not in self._layouts:
            self._layouts[True] = Layout(self.survey.lower, levels)
        return FactorSchedule(self, levels)

    def _scale_triangle(self, data: Array, spec: FactorSpec) -> Factored | Breakdown:
        rows, is_lower = entry_rows(self.indptr, len(self.indices)), spec.kind == "lower"
        scaled, row = scale_triangle(self.survey, rows, data, is_lower, spec.unit_diagonal)
        limit = None if spec.unit_diagonal else self.structural_zero
        if limit is not None and (row is None or row >= limit):
            return Breakdown(limit, None)
        if row is not None:
            return Breakdown(row, 1 if spec.unit_diagonal else complex(data[self.diagonal[row]]))
        return Factored(self.load(scaled, spec), None)

    def _factor_on_host(
        self, data: Array, spec: FactorSpec, workers: int | None
    ) -> Factored | Breakdown:
        indptr, indices, data = map(CUDA.to_host, (self.indptr, self.indices, data))
        plan = sparse_kernels(CPU).PatternPlan(indptr, indices, self._schedule)
        result = plan.factor(data, spec, workers)
        if isinstance(result, Breakdown):
            return result
        boosted = None if result.boosted is None else CUDA.xp.asarray(result.boosted)
        return Factored(self.load(CUDA.xp.asarray(result.factor.export()), spec), boosted)
