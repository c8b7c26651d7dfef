"""A pattern's triangles and their adjoints, each laid out for sweeps when it is first needed."""

import contextlib
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import launch
from mcsparse._cuda.sparse.layout import Layout
from mcsparse._cuda.sparse.levels import find_levels
from mcsparse._cuda.sparse.pattern import Triangle, entry_rows, survey
from mcsparse._cuda.sparse.rearrange import by_row


class Adjoint(NamedTuple):
    layout: Layout
    sources: Array  # of its values, in the order of its layout
    # CSR arrays whose rows start with their diagonal; none if it is the pattern's other triangle.
    own_pattern: tuple[Array, ...] = ()


class Structure:
    """What factoring and sweeping both need of a pattern."""

    def __init__(self, indptr: Array, indices: Array) -> None:
        self.indptr, self.indices, self.n = indptr, indices, len(indptr) - 1
        self.survey = survey(indptr, indices)
        self.diagonal, self.structural_zero = self.survey.lower.stops, self.survey.structural_zero
        self.longest_row = {"ic": self.survey.longest_lower, "ilu": self.survey.longest_row}
        self._layouts: dict[bool, Layout] = {}
        self._adjoints: dict[bool, Adjoint] = {}
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        """Hides the parts that are made on demand from other streams, until they are finished."""
        with self._lock:
            try:
                yield
            finally:
                launch.finish()

    def triangle(self, is_lower: bool) -> Triangle:
        return self.survey.lower if is_lower else self.survey.upper

    def layout(self, is_lower: bool) -> Layout:
        if is_lower not in self._layouts:
            triangle = self.triangle(is_lower)
            self._layouts[is_lower] = Layout(triangle, find_levels(triangle))
        return self._layouts[is_lower]

    def adjoint(self, is_lower: bool) -> Adjoint:
        if is_lower not in self._adjoints:
            self._adjoints[is_lower] = self._find_adjoint(is_lower)
        return self._adjoints[is_lower]

    def pack(self, data: Array, is_lower: bool) -> Array:
        """A strict triangle of `data`, in the order of its layout."""
        return self.layout(is_lower).pack(data, self.triangle(is_lower).firsts)

    def first_row_with(self, is_marked: Array) -> int | None:
        """The row of the first marked entry."""
        return int((self.indptr <= is_marked.argmax()).sum()) - 1 if is_marked.any() else None

    def _find_adjoint(self, is_lower: bool) -> Adjoint:
        """A symmetric pattern already holds it, which saves a sort."""
        triangle, opposite = self.triangle(is_lower), self.triangle(not is_lower)
        if triangle.n_entries == opposite.n_entries:
            layout = self.layout(not is_lower)
            if (sources := layout.mirror_images(opposite, triangle)) is not None:
                return Adjoint(layout, sources)
        return self._transposed(is_lower)

    def _transposed(self, is_lower: bool) -> Adjoint:
        xp, rows = CUDA.xp, entry_rows(self.indptr, len(self.indices))
        in_triangle = self.indices < rows if is_lower else self.indices > rows
        entries, diagonal = (
            xp.flatnonzero(in_triangle).astype(np.int32),
            xp.arange(self.n, dtype="i4"),
        )
        parts = self.indices.take(entries), rows.take(entries), ~entries
        indptr, indices, sources = by_row(self.n, *(xp.concatenate([diagonal, p]) for p in parts))
        triangle = Triangle(indptr[:-1] + 1, indptr[1:], indices, len(entries), not is_lower)
        layout = Layout(triangle, find_levels(triangle))
        return Adjoint(layout, layout.pack(sources, triangle.firsts), (indptr, indices))
