"""The leaves of a tile's tree: chunks of rows, or the links left by a pass over long systems."""

import functools
import operator

from mcsparse._cuda.banded import ptx
from mcsparse._cuda.banded.access import Access
from mcsparse._cuda.banded.elimination import (
    RHS,
    Row,
    Unknowns,
    back_substitute,
    eliminate,
    is_dominant,
    renumber,
    substitute,
)
from mcsparse._cuda.banded.numbers import ZERO, Number, nan_unless_finite
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, barrier, minimum, where
from mcsparse._cuda.banded.tree import Tree


class Chunks:
    """Each thread eliminates the unknowns that only its own few rows hold.

    Columns count from the first of the window before the chunk. Shared memory starts with a flag
    for each system, which is zero or, once it has failed, NaN.
    """

    def __init__(self, memory: tuple, tile: tuple, tree: tuple, layout: tuple) -> None:
        self.tile = Tile(*tile)
        self.tree, self.variant = Tree(self.tile, memory[-1], *tree), self.tile.variant
        self.access = Access(self.tile, memory, layout)
        self.access.keep_served()

    def reduce(self) -> None:
        tile, access, variant = self.tile, self.access, self.variant
        rows = access.rows(access.fetch(variant.rows))
        if variant.serves == "dominant":
            self._leave_unless_dominant(rows)
        self.solved, links = self._eliminate(rows)
        link = self._link_of(rows, links)
        for row in () if variant.reloads else self.solved.values():
            # Left alone, the compiler finishes these after the tree, and keeps all they need.
            row.update({j: Number(*map(ptx.pinned, entry.parts)) for j, entry in row.items()})
        if variant.staged:
            barrier()
        tile.write(tile.planes(tile.address(tile.thread)), 0, ZERO)
        own, spare = self.tree.slot(access.lane, access.leaf), self.tree.slot(tile.thread, 0)
        self.tree.put_link(where(access.lane < tile.width, own, spare), link)
        access.prefetch_successor()

    def finish(self) -> None:
        tile, access, variant = self.tile, self.access, self.variant
        if variant.serves == "dominant":
            access.keep_served()
        values, flag_address = self._unknowns(), tile.planes(tile.address(access.lane))
        probe = nan_unless_finite(values)
        bad = probe.differs(0) & (access.leaf < tile.height)
        tile.write(flag_address, 0, Number(*[probe] * tile.parts), bad)
        values = access.trade(values, to_chunks=False)
        if not variant.staged:
            barrier()
        flag = tile.read(flag_address, 0)
        access.store([value + flag for value in values])
        access.report(bad)

    def _unknowns(self) -> list[Number]:
        tile, access, variant = self.tile, self.access, self.variant
        lane, leaf = minimum(access.lane, tile.width - 1), minimum(access.leaf, tile.height - 1)
        ends = dict(enumerate(self.tree.windows(lane, leaf, leaf + 1)))
        known = renumber(ends, variant.window, variant.rows - variant.window)
        solved = self.solved
        if variant.reloads:
            access.first = ptx.pinned(access.first)  # or all addresses would stay in registers
            rows = access.rows(access.fetch(variant.rows))
            solved, _ = self._eliminate([substitute(row, known) for row in rows])
        x = self._back_substitute(solved, known)
        return [x[variant.reach + i] for i in range(variant.rows)]

    def _eliminate(self, rows: list[Row]) -> tuple[dict[int, Row], dict[int, list[Row]]]:
        """The solved rows, and the link of the first rows, by their number."""
        variant, window, solved = self.variant, self.variant.window, {}
        link = rows[:window]
        links = {window: link}
        for column in range(window, variant.rows):
            active = [*link, rows[column]]
            solved[column], link = eliminate(active, column, variant.method, variant.reach)
            links[column + 1] = [renumber(row, window, window - column - 1) for row in link]
        return solved, links

    def _link_of(self, rows: list[Row], links: dict[int, list[Row]]) -> list[Row]:
        return links[len(rows)]

    def _back_substitute(self, solved: dict[int, Row], known: Unknowns) -> Unknowns:
        return back_substitute(solved, known)

    def _leave_unless_dominant(self, rows: list[Row]) -> None:
        checks = [is_dominant([row[j] for j in row if j != RHS]) for row in rows]
        other = functools.reduce(operator.and_, checks).equals(False)
        self.access.flag(self.access.pending, other, other)


class Links:
    """Each thread brings one link from global memory, and takes its windows back there."""

    def __init__(self, memory: tuple, tile: tuple, tree: tuple, links: Value) -> None:
        self.tile = own = Tile(*tile)
        self.tree, system = Tree(own, memory[-1], *tree), own.system(own.lane)
        index = system * own.leaves + own.first_leaf + own.rank
        self.address = memory[-1] + links + index * own.variant.link_size * own.itemsize
        self.present = (system < own.systems) & (own.rank < own.height)

    def reduce(self) -> None:
        tile = self.tile
        link = [tile.read(self.address, k, self.present) for k in range(tile.variant.link_size)]
        self.tree.put(self.tree.slot(tile.lane, tile.rank), link)

    def finish(self) -> None:
        tile = self.tile
        for k, value in enumerate(self.tree.windows(tile.lane, tile.rank, tile.rank + 1)):
            tile.write(self.address, k, value, self.present)
