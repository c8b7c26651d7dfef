"""Bands and blocks too wide for a thread's registers: a program for each system, in global memory.

No width is compiled in. A block matrix counts as a scalar band, which the program copies to its
scratch as LAPACK would hold it, but by rows: `below` entries, the diagonal one, `beyond` more, and
the right-hand side. Each thread then eliminates in a column of its own.
"""

from typing import NamedTuple

import triton.language as tl

from mcsparse._cuda.banded import singularity
from mcsparse._cuda.banded.elimination import (
    INVERSE_PIVOT,
    RHS,
    Row,
    eliminate,
    select_row,
    tournament,
)
from mcsparse._cuda.banded.flags import FAILED, Flags
from mcsparse._cuda.banded.numbers import Number, magnitude, select, unit_scale
from mcsparse._cuda.banded.singularity import Verdict
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, call, load_global, maximum, pack, unpack, where

ROWS_AT_ONCE = 4  # so that their loads overlap


class Sizes(NamedTuple):
    n: Value  # unknowns of a system
    matrices: Value
    block: Value
    diagonals: Value
    lower: Value
    below: Value
    beyond: Value
    pivot_limit: Value
    withholds: Value


class Wide:
    """`memory` starts with three contiguous arrays.

    They are the diagonals, shaped (diagonals, matrices, m, block, block) with zeros outside the
    matrix; each system's matrix, as an int64; and the right-hand sides, which are solved in place.
    """

    def __init__(self, memory: tuple, program: Value, tile: tuple, sizes: tuple) -> None:
        self.tile = own = Tile(program, *tile)
        self.sizes = size = Sizes(*sizes)
        self.method, self.threads = own.variant.method, own.variant.threads
        self.searches = int(self.method == "pivot")
        system = own.system(own.lane)
        self.flags = Flags(own, memory, system)
        (matrix,) = load_global(memory[1] + system * 8, 0, tl.int64, 1, None)
        self.matrix = memory[0] + matrix * size.n * size.block * own.itemsize
        self.x = memory[2] + system * size.n * own.itemsize
        self.last_place = size.below + 1 + size.beyond
        room = size.n * (self.last_place + 1) * own.itemsize
        self.work = memory[-1] + call(tl.program_id, 0) * room

    def no_verdict(self) -> tl.tuple:
        return Verdict.before(self.tile.integer(1) > 0)

    def is_open(self, verdict: tl.tuple) -> tl.tensor:
        return self.tile.any_thread(Verdict(verdict).is_open).tensor

    def no_magnitudes(self) -> tl.tuple:
        return pack([self.tile.integer(0)] * 3)

    def no_sums(self) -> tl.tuple:
        """Of a row: its largest part, and its rounding error in a product with the answer."""
        return pack([self.tile.constant(0)] * 2)

    def measure(self, first: tl.tensor, entry: tl.tensor, sums: tl.tuple) -> tl.tuple:
        (largest, error), row, size = unpack(sums), self._own(first), self.sizes
        value = self._given(row, Value(entry))
        column = (row // size.block - size.lower) * size.block + Value(entry)
        for part in value.parts:
            largest = maximum(largest, abs(part))
        return pack([largest, error + singularity.term(value, self._unknown(column))])

    def copy_entry(self, first: tl.tensor, place: tl.tensor, sums: tl.tuple) -> None:
        row, size = self._own(first), self.sizes
        entry = Value(place) - size.below + size.lower * size.block + row % size.block
        value = self._given(row, entry).scaled(unit_scale([Value(sums[0])]))
        self.tile.write(self._address(row, Value(place)), 0, value, row < size.n)

    def copy_rhs(
        self, first: tl.tensor, sums: tl.tuple, trial: tl.tensor, given: tl.tensor
    ) -> tl.tensor:
        (largest, error), row, size = unpack(sums), self._own(first), self.sizes
        stored, diagonal = (
            self._unknown(row),
            self._given(row, size.lower * size.block + row % size.block),
        )
        change = singularity.direction(diagonal, stored, row, Value(trial)).scaled(error)
        rhs = select(Value(trial) > 0, change, stored).scaled(unit_scale([largest]))
        self.tile.write(self._address(row, self.last_place), 0, rhs, row < size.n)
        return maximum(Value(given), magnitude([rhs])).tensor

    def no_pivot(self) -> tl.tuple:
        """The size of the best pivot so far, and how far it is below the diagonal."""
        return pack([self.tile.constant(0), self.tile.integer(0)])

    def search(self, column: tl.tensor, first: tl.tensor, best: tl.tuple) -> tl.tuple:
        largest, chosen = unpack(best)
        for down in [Value(first) + k for k in range(ROWS_AT_ONCE)]:
            size = self._leading(Value(column), down).size()
            chosen, largest = (
                where(size > largest, down.to(tl.int32), chosen),
                maximum(size, largest),
            )
        return pack([largest, chosen])

    def pivot_row(self, column: tl.tensor, first: tl.tensor, best: tl.tuple) -> tl.tuple:
        """It, and the row whose place it takes."""
        downs = Value(best[1]), self.tile.integer(0)
        return self._pack([self._row(Value(column), first, down) for down in downs])

    def update(
        self, column: tl.tensor, first: tl.tensor, start: tl.tensor, best: tl.tuple, rows: tl.tuple
    ) -> tl.tuple:
        pivot, displaced = self._unpack(rows)
        downs = [Value(start) + k for k in range(ROWS_AT_ONCE)]
        for down, row in [(down, self._row(Value(column), first, down)) for down in downs]:
            if self.method == "qr":
                pivot, (row,) = tournament([pivot, row], 0, "qr")
            else:
                row = select_row(Value(best[1]).equals(down), displaced, row)
                _, (row,) = eliminate([pivot, row], 0, "nopivot", 0)
            address, exists = self._place(Value(column), first, down)
            self.tile.write(address, 0, row[RHS], exists)
        return self._pack([pivot, displaced])

    def keep_solved(
        self, column: tl.tensor, first: tl.tensor, rows: tl.tuple, inverses: tl.tensor
    ) -> tl.tensor:
        solved, _ = eliminate(self._unpack(rows)[:1], 0, "nopivot", 0)
        address, exists = self._place(Value(column), first, self.tile.integer(0))
        self.tile.write(address, 0, solved[RHS], exists)
        return maximum(Value(inverses), magnitude([solved[INVERSE_PIVOT]])).tensor

    def substitute(
        self,
        column: tl.tensor,
        first: tl.tensor,
        trial: tl.tensor,
        inverses: tl.tensor,
        result: tl.tensor,
    ) -> tl.tensor:
        """Move a known unknown to the right-hand sides of the rows above its own."""
        tile, size, known, up = self.tile, self.sizes, Value(column), self._own(first)
        x = tile.read(self._address(known + up * 0, self.last_place), 0)
        exists = (up > 0) & (up < size.beyond + 1) & (known >= up)
        entry = tile.read(self._address(known - up, size.below + up), 0, exists)
        rhs = self._address(known - up, self.last_place)
        tile.write(rhs, 0, tile.read(rhs, 0, exists).plus_product(-entry, x), exists)
        stores = up.equals(0) & Value(trial).equals(0) & ~self._is_withheld(inverses)
        tile.write(self.x + known * tile.itemsize, 0, x, stores)
        return maximum(Value(result), magnitude([x])).tensor

    def judge(
        self,
        trial: tl.tensor,
        verdict: tl.tuple,
        given: tl.tensor,
        inverses: tl.tensor,
        result: tl.tensor,
    ) -> tl.tuple:
        real = self.tile.real
        is_huge = ~self.tile.any_thread(~singularity.is_huge(Value(result), Value(given), real))
        is_doubtful = (Value(inverses) > self.sizes.pivot_limit) | is_huge
        known = Verdict(verdict).withhold(self._is_withheld(inverses), self.flags)
        return known.after(Value(trial), Value(result), is_doubtful, real)

    def report(self, verdict: tl.tuple) -> tl.tensor:
        has_failed = Verdict(verdict).has_failed
        self.flags.mark(FAILED, has_failed)
        return self.tile.any_thread(has_failed).tensor

    def store_nan(self, first: tl.tensor) -> None:
        row = self._own(first)
        self.tile.write(self.x + row * self.tile.itemsize, 0, self.tile.nan(), row < self.sizes.n)

    def _is_withheld(self, inverses: tl.tensor) -> Value:
        limit, real = singularity.small_pivot(self.tile.real), self.tile.real
        return singularity.is_past(Value(inverses), limit, real) & (self.sizes.withholds > 0)

    def _own(self, first: tl.tensor) -> Value:
        return self.tile.thread.to(tl.int64) + Value(first)

    def _given(self, row: Value, entry: Value) -> Number:
        """The row's entry, counting from the first of its lowest block."""
        size = self.sizes
        index = (
            entry // size.block * size.matrices * size.n + row
        ) * size.block + entry % size.block
        exists = (row < size.n) & (entry >= 0) & (entry < size.diagonals * size.block)
        return self.tile.read(self.matrix + index * self.tile.itemsize, 0, exists)

    def _unknown(self, index: Value) -> Number:
        exists = (index >= 0) & (index < self.sizes.n)
        return self.tile.read(self.x + index * self.tile.itemsize, 0, exists)

    def _address(self, row: Value, place: Value) -> Value:
        return self.work + (row * (self.last_place + 1) + place) * self.tile.itemsize

    def _has_row(self, column: Value, down: Value) -> Value:
        return (down < self.sizes.below + 1) & (column + down < self.sizes.n)

    def _leading(self, column: Value, down: Value) -> Number:
        """The entry of `column` so far below the diagonal, in all threads."""
        down = down + self.tile.integer(0)
        address = self._address(column + down, self.sizes.below - down)
        return self.tile.read(address, 0, self._has_row(column, down))

    def _place(self, column: Value, first: tl.tensor, down: Value) -> tuple[Value, Value]:
        """The thread's entry in that row, and whether it has one. The last thread has `RHS`."""
        size, own = self.sizes, self._own(first)
        place = where(own < size.beyond, size.below - down + 1 + own, self.last_place)
        return self._address(column + down, place), self._has_row(column, down) & (
            size.beyond >= own
        )

    def _row(self, column: Value, first: tl.tensor, down: Value) -> Row:
        """To each thread, its own column is a right-hand side."""
        address, exists = self._place(column, first, down)
        return {0: self._leading(column, down), RHS: self.tile.read(address, 0, exists)}

    def _pack(self, rows: list[Row]) -> tl.tuple:
        return self.tile.pack(row[j] for row in rows for j in (0, RHS))

    def _unpack(self, tensors: tl.tuple) -> list[Row]:
        numbers = self.tile.unpack(tensors)
        return [{0: numbers[k], RHS: numbers[k + 1]} for k in (0, 2)]
