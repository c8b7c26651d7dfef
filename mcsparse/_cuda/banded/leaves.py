"""The leaves of a tile's tree: chunks of rows, or the links left by a pass over long systems."""

import functools
import operator

import triton.language as tl

from mcsparse._cuda.banded import ptx, singularity
from mcsparse._cuda.banded.access import Access
from mcsparse._cuda.banded.elimination import (
    INVERSE_PIVOT,
    RHS,
    Row,
    Unknowns,
    back_substitute,
    eliminate,
    is_dominant,
    renumber,
    substitute,
)
from mcsparse._cuda.banded.flags import DOUBTFUL, FAILED, PENDING
from mcsparse._cuda.banded.numbers import ZERO, Number, infinite, magnitude
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, barrier, maximum, minimum, where
from mcsparse._cuda.banded.tree import Tree


class Chunks:
    """Each thread eliminates the unknowns that only its own few rows hold.

    Columns count from the first of the window before the chunk. Shared memory starts with a flag
    for each system, which is zero or, once it has failed, NaN. It ends with the magnitude of what
    each system is given, for `singularity` to compare its answer with, or else `Tree.alarm`.
    """

    def __init__(
        self, memory: tuple, program: Value, tile: tuple, tree: tuple, layout: tuple
    ) -> None:
        self.tile = Tile(program, *tile)
        self.tree, self.variant = Tree(self.tile, memory, *tree), self.tile.variant
        self.access = Access(self.tile, memory, layout)

    def has_work(self) -> tl.tensor | bool:
        return self.access.has_work()

    def reduce(self) -> None:
        tile, access, variant = self.tile, self.access, self.variant
        ptx.store_shared(self.tree.given(tile.thread), 0, [tile.integer(0)], None)
        barrier()  # here, where no warp has to wait for another's loads
        earlier = access.flags.given(access.present & (tile.tiles > 1))
        rows, given = access.rows(self.tree.withholds)
        if variant.serves == "dominant":
            self._leave_unless_dominant(rows)
        given = minimum(given, infinite(tile.real))
        if variant.pivots and variant.serves != "doubtful":
            has_mixed_units = singularity.has_mixed_units(rows, variant.lower, tile.real)
            given = maximum(given, has_mixed_units.to(tl.int32) * (infinite(tile.real) + 1))
        self.solved, links = self._eliminate(rows)
        link = self._link_of(rows, links)
        given = maximum(given, earlier)
        if self.solved and variant.serves != "doubtful":
            given = maximum(given, self.tree.alarm(self.solved, singularity.small_pivot(tile.real)))
        ptx.raise_to(self.tree.given(access.lane), given, access.present)
        for row in () if variant.reloads else self.solved.values():
            # Left alone, the compiler finishes these after the tree, and keeps all they need.
            del row[INVERSE_PIVOT]
            row.update({j: Number(*map(ptx.pinned, entry.parts)) for j, entry in row.items()})
        if variant.staged:
            barrier()
        tile.write(tile.planes(tile.address(tile.thread)), 0, ZERO)
        own, spare = self.tree.slot(access.lane, access.leaf), self.tree.slot(tile.thread, 0)
        self.tree.put_link(where(access.lane < tile.width, own, spare), link)
        if variant.serves != "doubtful":
            access.prefetch_successor()

    def export(self) -> None:
        """In the root's threads: leave what the passes after this one need."""
        (given,) = ptx.load_shared(self.tree.given(self.tile.lane), 0, tl.int32, 1)
        self.tree.flags.add_given(given, self.tile.rank.equals(0))
        self.tree.export_link()

    def finish(self) -> None:
        tile, access, variant = self.tile, self.access, self.variant
        if variant.serves == "dominant":
            access.present = access.flags.is_served(access.present)
        values, flag_address = self._unknowns(), tile.planes(tile.address(access.lane))
        (given,) = ptx.load_shared(self.tree.given(access.lane), 0, tl.int32, 1)
        result, counts = magnitude(values), access.present & (access.leaf < tile.height)
        bad = result >= infinite(tile.real)
        if variant.serves == "doubtful":
            bad |= singularity.is_lost(result, given, tile.real)
        else:
            has_small_pivot = given > infinite(tile.real)
            if variant.pivots:
                is_withheld = has_small_pivot & (self.tree.withholds > 0)
                access.flags.withhold(counts & is_withheld)
                access.flags.clear(DOUBTFUL, counts & is_withheld)
                access.present, counts = access.present & ~is_withheld, counts & ~is_withheld
            is_doubtful = has_small_pivot | singularity.is_huge(result, given, tile.real)
            access.flags.mark(DOUBTFUL, counts & is_doubtful & ~bad)
        access.flags.mark(FAILED, counts & bad)
        tile.write(flag_address, 0, tile.nan(), counts & bad)
        values = access.trade(values, to_chunks=False)
        if not variant.staged:
            barrier()
        flag = tile.read(flag_address, 0)
        if variant.serves == "doubtful":  # these values are errors; the answer is stored already
            access.present &= flag.parts[0].differs(0)
        access.store([value + flag for value in values])

    def _unknowns(self) -> list[Number]:
        tile, access, variant = self.tile, self.access, self.variant
        lane, leaf = minimum(access.lane, tile.width - 1), minimum(access.leaf, tile.height - 1)
        ends = dict(enumerate(self.tree.windows(lane, leaf, leaf + 1)))
        known = renumber(ends, variant.window, variant.rows - variant.window)
        solved = self.solved
        if variant.reloads:
            access.first = ptx.pinned(access.first)  # or all addresses would stay in registers
            rows, _ = access.rows(self.tree.withholds)
            solved, _ = self._eliminate([substitute(row, known) for row in rows])
        x = self._back_substitute(solved, known)
        return [x[variant.lower + i] for i in range(variant.rows)]

    def _eliminate(self, rows: list[Row]) -> tuple[dict[int, Row], dict[int, list[Row]]]:
        """The solved rows, and the link of the first rows, by their number."""
        variant, window, solved = self.variant, self.variant.window, {}
        link = rows[:window]
        links = {window: link}
        for column in range(window, variant.rows):
            active = [*link, rows[column]]
            solved[column], link = eliminate(active, column, variant.method, variant.lower)
            links[column + 1] = [renumber(row, window, window - column - 1) for row in link]
        return solved, links

    def _link_of(self, rows: list[Row], links: dict[int, list[Row]]) -> list[Row]:
        return links[len(rows)]

    def _back_substitute(self, solved: dict[int, Row], known: Unknowns) -> Unknowns:
        return back_substitute(solved, known)

    def _leave_unless_dominant(self, rows: list[Row]) -> None:
        checks = [is_dominant([row[j] for j in row if j != RHS]) for row in rows]
        other = ~functools.reduce(operator.and_, checks)
        self.access.flags.mark(PENDING, self.access.present & other)


class Links:
    """Each thread brings one link from global memory, and takes its windows back there."""

    def __init__(
        self, memory: tuple, program: Value, tile: tuple, tree: tuple, links: Value
    ) -> None:
        self.tile = own = Tile(program, *tile)
        self.tree, system = Tree(own, memory, *tree), own.system(own.lane)
        index = system * own.leaves + own.first_leaf + own.rank
        self.address = memory[-1] + links + index * own.variant.link_size * own.itemsize
        self.present = (system < own.systems) & (own.rank < own.height)

    def has_work(self) -> bool:
        return True

    def export(self) -> None:
        self.tree.export_link()

    def reduce(self) -> None:
        tile = self.tile
        link = [tile.read(self.address, k, self.present) for k in range(tile.variant.link_size)]
        self.tree.put(self.tree.slot(tile.lane, tile.rank), link)

    def finish(self) -> None:
        tile = self.tile
        for k, value in enumerate(self.tree.windows(tile.lane, tile.rank, tile.rank + 1)):
            tile.write(self.address, k, value, self.present)
