"""The adjoint of a strict triangle, which sweeps and IC's elimination read by rows."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda.sparse.layout import Layout
from mcsparse._cuda.sparse.levels import find_levels
from mcsparse._cuda.sparse.pattern import Triangle, entry_rows
from mcsparse._cuda.sparse.rearrange import by_row

if TYPE_CHECKING:
    from mcsparse._cuda.sparse.plan import PatternPlan


class Adjoint(NamedTuple):
    layout: Layout
    sources: Array  # of its values, in the order of its layout
    # CSR arrays whose rows start with their diagonal; none if it is the plan's other triangle.
    own_pattern: tuple[Array, ...] = ()


def find_adjoint(plan: "PatternPlan", is_lower: bool) -> Adjoint:
    """A symmetric pattern already holds it, which saves a sort."""
    triangle, opposite = plan.triangle(is_lower), plan.triangle(not is_lower)
    if triangle.n_entries == opposite.n_entries:
        layout = plan.layout(not is_lower)
        if (sources := layout.mirror_images(opposite, triangle)) is not None:
            return Adjoint(layout, sources)
    return _transposed(plan, is_lower)


def _transposed(plan: "PatternPlan", is_lower: bool) -> Adjoint:
    xp, rows = CUDA.xp, entry_rows(plan.indptr, len(plan.indices))
    in_triangle = plan.indices < rows if is_lower else plan.indices > rows
    entries, diagonal = xp.flatnonzero(in_triangle).astype(np.int32), xp.arange(plan.n, dtype="i4")
    parts = plan.indices.take(entries), rows.take(entries), ~entries
    indptr, indices, sources = by_row(plan.n, *(xp.concatenate([diagonal, p]) for p in parts))
    triangle = Triangle(indptr[:-1] + 1, indptr[1:], indices, len(entries), not is_lower)
    layout = Layout(triangle, find_levels(triangle))
    return Adjoint(layout, layout.pack(sources, triangle.firsts), (indptr, indices))
