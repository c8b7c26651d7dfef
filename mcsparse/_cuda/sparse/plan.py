"""What the GPU derives from a pattern, and the numeric factorizations on it."""

import functools
from typing import cast

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CPU, CUDA
from mcsparse._cuda.sparse.eliminate import LONGEST_ROW, Agenda, eliminate
from mcsparse._cuda.sparse.factors import Factor
from mcsparse._cuda.sparse.layout import Layout
from mcsparse._cuda.sparse.levels import Triangle, find_levels
from mcsparse._cuda.sparse.pattern import entry_rows, find_diagonal
from mcsparse._cuda.sparse.rearrange import by_row
from mcsparse._sparse.interface import Breakdown, Factored, Recipe


class Plan:
    """Rows always run by levels here, whatever the schedule."""

    def __init__(self, indptr: Array, indices: Array, schedule: str) -> None:
        self.indptr, self.indices, self.n = indptr, indices, len(indptr) - 1
        self.diagonal, above = find_diagonal(indptr, indices)
        is_missing = self.diagonal == above
        self.structural_zero = int(is_missing.argmax()) if is_missing.any() else None
        self._layouts: dict[bool, Layout] = {}
        self._adjoint_layouts: dict[bool, tuple[Layout, Array]] = {}

    @property
    def n_levels(self) -> int:
        return self.layout(True).n_levels

    @property
    def nbytes(self) -> int:
        parts = [self.diagonal, *self._layouts.values(), *vars(self).get("lower_adjoint", ())]
        parts += [part for pair in list(self._adjoint_layouts.values()) for part in pair]
        parts += [self.agenda.schedule] if "agenda" in vars(self) else []
        return sum(part.nbytes for part in parts)

    def prepare(self) -> None:
        _ = self.agenda

    def factor(self, data: Array, recipe: Recipe, workers: int | None) -> Factored | Breakdown:
        if recipe.kind in ("lower", "upper"):
            return self._scale_triangle(data, recipe)
        if recipe.modified or self.agenda.longest_row[recipe.kind] > LONGEST_ROW:
            return self._factor_on_host(data, recipe, workers)
        scaled, first_bad, bad_pivots, is_boosted = eliminate(self, data, recipe)
        limit = self.structural_zero
        factor = self.load(scaled, recipe) if limit is None else None  # queued before the wait
        if (row := first_bad.item()) >= 0:
            return Breakdown(row, complex(bad_pivots[row]))
        if factor is None:
            return Breakdown(cast(int, limit), None)
        return Factored(factor, None if is_boosted is None else CUDA.xp.flatnonzero(is_boosted))

    def load(self, data: Array, recipe: Recipe) -> Factor:
        return Factor(self, data, recipe)

    @functools.cached_property
    def agenda(self) -> Agenda:
        """The lower layout is made with it, since finding the levels is the slowest step."""
        triangle = self._triangle(True)
        levels = find_levels(triangle)
        if True not in self._layouts:
            self._layouts[True] = Layout(triangle, levels)
        return Agenda(self, levels, self.n_levels)

    @functools.cached_property
    def lower_adjoint(self) -> tuple[Array, Array]:
        """The pattern that IC's elimination searches."""
        return self._lay_out_adjoint(True)

    def layout(self, is_lower: bool) -> Layout:
        if is_lower not in self._layouts:
            triangle = self._triangle(is_lower)
            self._layouts[is_lower] = Layout(triangle, find_levels(triangle))
        return self._layouts[is_lower]

    def adjoint_layout(self, is_lower: bool) -> tuple[Layout, Array]:
        """The layout of a triangle's adjoint, and the sources of its values."""
        if is_lower not in self._adjoint_layouts:
            self._lay_out_adjoint(is_lower)
        return self._adjoint_layouts[is_lower]

    def pack(self, data: Array, is_lower: bool) -> Array:
        """A strict triangle of `data`, in the order of its layout."""
        edges = self.indptr if is_lower else self.indptr[1:]
        return self.layout(is_lower).pack(data, edges, from_stops=not is_lower)

    def first_row_with(self, is_marked: Array) -> int | None:
        """The row of the first marked entry."""
        return int((self.indptr <= is_marked.argmax()).sum()) - 1 if is_marked.any() else None

    def _lay_out_adjoint(self, is_lower: bool) -> tuple[Array, Array]:
        rows = entry_rows(self.indptr, len(self.indices))
        in_triangle = self.indices < rows if is_lower else self.indices > rows
        entries = CUDA.xp.flatnonzero(in_triangle).astype(np.int32)
        transposed = self.indices.take(entries), rows.take(entries)
        indptr, indices, sources = by_row(self.n, *transposed, ~entries)
        triangle = Triangle(indptr[:-1], indptr[1:], indices, not is_lower)
        layout = Layout(triangle, find_levels(triangle))
        self._adjoint_layouts[is_lower] = layout, layout.pack(sources, indptr)
        return indptr, indices

    def _triangle(self, is_lower: bool) -> Triangle:
        if is_lower:
            return Triangle(self.indptr[:-1], self.diagonal, self.indices, True)
        above = find_diagonal(self.indptr, self.indices)[1]
        return Triangle(above, self.indptr[1:], self.indices, False)

    @np.errstate(all="ignore")
    def _scale_triangle(self, data: Array, recipe: Recipe) -> Factored | Breakdown:
        xp, rows = CUDA.xp, entry_rows(self.indptr, len(self.indices))
        on_diagonal = self.indices == rows
        is_read = self.indices < rows if recipe.kind == "lower" else self.indices > rows
        pivots, scaled = xp.ones(self.n, data.dtype), data
        if not recipe.unit_diagonal:
            is_read |= on_diagonal
            pivots[rows[on_diagonal]] = data[on_diagonal]
            scaled = xp.where(on_diagonal, 1, data) * (1 / pivots)[rows]
        row = self.first_row_with(is_read & ~(xp.isfinite(data) & xp.isfinite(scaled)))
        limit = None if recipe.unit_diagonal else self.structural_zero
        if limit is not None and (row is None or row >= limit):
            return Breakdown(limit, None)
        if row is not None:
            return Breakdown(row, complex(pivots[row]))
        return Factored(self.load(scaled, recipe), None)

    def _factor_on_host(
        self, data: Array, recipe: Recipe, workers: int | None
    ) -> Factored | Breakdown:
        indptr, indices, data = map(CUDA.to_host, (self.indptr, self.indices, data))
        result = CPU.kernels("sparse").Plan(indptr, indices, "auto").factor(data, recipe, workers)
        if isinstance(result, Breakdown):
            return result
        boosted = None if result.boosted is None else CUDA.xp.asarray(result.boosted)
        return Factored(self.load(CUDA.xp.asarray(result.factor.export()), recipe), boosted)
