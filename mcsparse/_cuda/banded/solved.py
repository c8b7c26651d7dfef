"""The rows that a sweep has solved: in its stage, and in the scratch when that is full."""

import triton.language as tl

from mcsparse._cuda.banded.elimination import RHS, Row
from mcsparse._cuda.banded.numbers import Number
from mcsparse._cuda.banded.stage import Stage
from mcsparse._cuda.banded.tracing import WARP, Value, call, minimum
from mcsparse._cuda.banded.variant import Variant
from mcsparse._cuda.launch import ceil_div


def later_columns(variant: Variant) -> int:
    """How many later unknowns a solved point needs. Pivoting fills `lower` more diagonals."""
    return variant.window if variant.pivots else variant.upper * variant.block


def scratch_bytes(variant: Variant, systems: int, steps: int) -> tuple[int, int]:
    """What a program needs for the right-hand sides of so many steps, and for their entries."""
    lines, itemsize = ceil_div(steps * min(systems, WARP), WARP) * WARP, variant.dtype.itemsize
    entries = steps * variant.fields if variant.one_matrix else lines * len(_entries(variant))
    return lines * variant.block * itemsize, ceil_div(entries, WARP) * WARP * itemsize


class SolvedRows:
    """Each number takes the place in the stage of the one that it came from.

    Each resident program has `room` bytes of scratch, with the entries from byte `entries` on. A
    line there holds a number for each thread, and in a smaller batch, for successive steps. One
    shared matrix is kept once, as it lies in the stage.
    """

    def __init__(self, stage: Stage, scratch: Value, room: Value, entries: Value) -> None:
        self.stage, self.tile, self.variant = stage, stage.tile, stage.variant
        self.rhs_start = scratch + call(tl.program_id, 0) * room
        self.entry_start, self.entries = self.rhs_start + entries, _entries(self.variant)
        self.places = [(a, RHS) for a in range(self.variant.block)] + self.entries
        self.width = minimum(self.tile.systems, WARP).to(tl.int32)

    def put(
        self, point: Value, step: Value, rows: dict[int, Row], column: int, keeps: Value
    ) -> None:
        """Write one column of the solved rows; to the scratch too if it `keeps` them."""
        tile, variant = self.tile, self.variant
        threads = 1 if variant.one_matrix and column != RHS else self.width
        # What is deferred may still read the places that these overwrite.
        numbers = {a: Number(*rows[a][j].parts) for a, j in self.places if j == column}
        for a, number in numbers.items():
            tile.write(self.stage.place(step, a, column), 0, number)
            tile.write(self._kept(point, a, column), 0, number, keeps & (tile.thread < threads))

    def recall(self, point: Value, step: Value) -> None:
        stage, variant, always = self.stage, self.variant, self.tile.integer(1) > 0
        for a, j in self.places[: variant.block if variant.one_matrix else None]:
            stage.copy(stage.place(step, a, j), self._kept(point, a, j), always)
        for first in range(0, variant.fields * variant.one_matrix, WARP):
            field = self.tile.thread + first
            source = self.entry_start + (point * variant.fields + field) * self.tile.itemsize
            exists = field < variant.fields
            stage.copy(stage.entry(step, field), source, exists, exists)

    def read(self, step: Value) -> dict[int, Row]:
        rows: dict[int, Row] = {}
        for a, j in self.places:
            rows.setdefault(a, {})[j] = self.tile.read(self.stage.place(step, a, j), 0)
        return rows

    def _kept(self, point: Value, a: int, j: int) -> Value:
        variant, tile = self.variant, self.tile
        if j == RHS:
            start, fields, field = self.rhs_start, variant.block, a
        elif variant.one_matrix:
            index = point * variant.fields + tile.integer(self.stage.field(a, j))
            return self.entry_start + index * tile.itemsize
        else:
            start, fields, field = self.entry_start, len(self.entries), self.entries.index((a, j))
        slot = point * self.width + minimum(tile.thread, self.width - 1)
        first = start + ((slot >> 5) * (fields * WARP) + (slot & (WARP - 1))) * tile.itemsize
        return first + field * WARP * tile.itemsize


def _entries(variant: Variant) -> list[tuple[int, int]]:
    """Row and column of each entry that a step solves, column by column."""
    p = variant.block
    return [(a, j) for j in range(p + later_columns(variant)) for a in range(min(j, p))]
