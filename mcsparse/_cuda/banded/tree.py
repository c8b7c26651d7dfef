"""Cyclic reduction of the links of a tile, in shared memory.

A *window* is the `lower + upper` unknowns around the border between two stretches of rows. Removing
all other unknowns from a stretch leaves its *link*: as many equations in its two windows. Two
links merge into one by eliminating the window between them. All this is plain elimination with
the columns reordered, so it keeps the stability of the chosen method.
"""

from collections.abc import Iterable

import triton.language as tl

from mcsparse._cuda.banded import ptx, singularity
from mcsparse._cuda.banded.elimination import (
    INVERSE_PIVOT,
    RHS,
    Row,
    back_substitute,
    eliminate,
    renumber,
)
from mcsparse._cuda.banded.flags import DOUBTFUL, Flags
from mcsparse._cuda.banded.numbers import ZERO, Number, infinite, magnitude, octave, select
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, constant, maximum, minimum, where


class Tree:
    """A slot for each leaf holds in turn its link, the rows solved at its border, and its window.

    From byte `roots` of the scratch on, each tile of each system has room for a link, which its
    two windows later overwrite.
    """

    def __init__(
        self, tile: Tile, memory: tuple, roots: Value, rotation: Value, screen: tuple
    ) -> None:
        self.tile, self.variant, self.window = tile, tile.variant, tile.variant.window
        self.roots, self.rotation = memory[-1] + roots, rotation
        self.pivot_limit, self.withholds = screen
        self.flags = Flags(tile, memory, tile.system(tile.lane))

    def given(self, lane: Value) -> Value:
        """The address of a system's magnitude."""
        start = self.variant.plane_bytes - 4 * self.variant.threads
        return self.tile.planes(self.tile.shared + start + lane * 4)

    def alarm(self, solved: dict[int, Row], limit: Value | int) -> Value:
        """A magnitude above any other if an inverse pivot is past `limit`, else zero."""
        inverses, real = magnitude(row[INVERSE_PIVOT] for row in solved.values()), self.tile.real
        return singularity.is_past(inverses, limit, real).to(tl.int32) * (infinite(real) + 1)

    def put_link(self, slot: Value, link: list[Row]) -> None:
        self._put_rows(slot, dict(enumerate(link)), self.variant.link_entries)

    def put(self, slot: Value, fields: Iterable[Number]) -> None:
        for k, field in enumerate(fields):
            self.tile.write(self.tile.planes(slot), k * self.variant.slots, field)

    def windows(self, lane: Value, left: Value, right: Value) -> list[Number]:
        """The windows before leaves `left` and `right`. The last one shares the first's slot."""
        tile, stride = self.tile, self.variant.slots
        last = self.slot(lane, 0) + self.window * stride * tile.itemsize
        slots = self.slot(lane, left), where(right < tile.height, self.slot(lane, right), last)
        return [tile.read(tile.planes(at), k * stride) for at in slots for k in range(self.window)]

    def slot(self, lane: Value, leaf: Value | int) -> Value:
        index = leaf * self.tile.width + lane
        return self.tile.address(self.variant.threads + index + (index >> 4))

    def is_merging(self, level: tl.tensor) -> tl.tensor:
        pairs = (self.tile.height + _span(level) - 1) >> Value(level) >> 1
        return ptx.first_threads(pairs * self.tile.width).tensor

    def is_root(self) -> tl.tensor:
        return ptx.first_threads(self.tile.width).tensor

    def merge(self, level: tl.tensor) -> None:
        """Merge neighbouring links of `2 ** level` leaves each."""
        first = self.tile.rank * 2 * _span(level)
        left, right = (self.slot(self.tile.lane, leaf) for leaf in (first, first + _span(level)))
        window, variant = self.window, self.variant
        rows = self._link(left) + [renumber(row, 0, window) for row in self._link(right)]
        solved = {}
        for column in range(window, 2 * window):
            solved[column], rows = eliminate(rows, column, variant.method, variant.lower)
        self._put_rows(right, solved, variant.solved_entries)
        if variant.serves != "doubtful":
            # A derivative of order `window` makes pivots fall with that power of a link's length.
            real = self.tile.real
            small = singularity.small_pivot(real)
            limit = small + (Value(level) + 2) * window * octave(real)
            alarm = self.alarm(solved, maximum(minimum(limit, self.pivot_limit), small))
            ptx.raise_to(self.given(self.tile.lane), alarm, alarm > 0)
        self.put_link(left, [renumber(row, window, -window) for row in rows])

    def split(self, level: tl.tensor) -> None:
        """Find the window that `merge` eliminated."""
        first, window = self.tile.rank * 2 * _span(level), self.window
        middle = self.slot(self.tile.lane, first + _span(level))
        ends = self.windows(self.tile.lane, first, first + 2 * _span(level))
        known = renumber(dict(enumerate(ends)), window, window)
        x = back_substitute(self._rows(middle, self.variant.solved_entries), known)
        self.put(middle, [x[window + j] for j in range(window)])

    def close(self) -> None:
        """Solve the link of a whole system, whose two windows are the same unknowns."""
        root, window, variant = self.slot(self.tile.lane, 0), self.window, self.variant
        rows = []
        for row in self._link(root):
            right = self._rotated([row.get(window + j, ZERO) for j in range(window)], -1)
            rows.append({j: row.get(j, ZERO) + right[j] for j in range(window)} | {RHS: row[RHS]})
        solved = {}
        for j in range(window):
            solved[j], rows = eliminate(rows, j, variant.method, variant.lower % len(rows))
        x = back_substitute(solved, {})
        left = [x[j] for j in range(window)]
        self.put(root, left + self._rotated(left, 1))
        if variant.serves != "doubtful":
            is_tiny = self.alarm(solved, self.pivot_limit) > 0
            self.flags.mark(DOUBTFUL, self.flags.is_served(is_tiny & self.tile.rank.equals(0)))

    def export_link(self) -> None:
        address, mask = self._root()
        link = self._link(self.slot(self.tile.lane, 0))
        for k, (i, j) in enumerate(self.variant.link_entries):
            self.tile.write(address, k, link[i][j], mask)

    def import_windows(self) -> None:
        address, mask = self._root()
        fields = [self.tile.read(address, k, mask) for k in range(2 * self.window)]
        self.put(self.slot(self.tile.lane, 0), fields)

    def _root(self) -> tuple[Value, Value]:
        tile = self.tile
        system = tile.system(tile.lane)
        index = system * tile.tiles + tile.index
        present = (system < tile.systems) & tile.rank.equals(0)
        return self.roots + index * self.variant.link_size * tile.itemsize, present

    def _rotated(self, window: list[Number], direction: int) -> list[Number]:
        """Each row that pads a periodic system turns the window by one place."""
        for bit in range(1, self.variant.lower + 1) if self.variant.pads_ring else ():
            turned = window[direction * bit :] + window[: direction * bit]
            chosen = (self.rotation & bit) > 0
            window = [select(chosen, a, b) for a, b in zip(turned, window, strict=True)]
        return window

    def _link(self, slot: Value) -> list[Row]:
        return list(self._rows(slot, self.variant.link_entries).values())

    def _rows(self, slot: Value, entries: list[tuple[int, int]]) -> dict[int, Row]:
        rows: dict[int, Row] = {}
        for k, (i, j) in enumerate(entries):
            rows.setdefault(i, {})[j] = self.tile.read(*self._field(slot, k, j))
        return rows

    def _put_rows(self, slot: Value, rows: dict[int, Row], entries: list[tuple[int, int]]) -> None:
        for k, (i, j) in enumerate(entries):
            self.tile.write(*self._field(slot, k, j), rows[i].get(j, ZERO))

    def _field(self, slot: Value, index: int, column: int) -> tuple[Value, int]:
        return self.tile.planes(slot) if column == RHS else slot, index * self.variant.slots


def _span(level: tl.tensor) -> Value:
    return constant(1, tl.int32) << Value(level)
