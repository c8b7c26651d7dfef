"""One thread for each system, in the natural order: the least arithmetic, given a wide batch."""

import itertools
from collections.abc import Iterable

import triton.language as tl

from mcsparse._cuda.banded import ptx
from mcsparse._cuda.banded.access import Access
from mcsparse._cuda.banded.elimination import RHS, Row, back_substitute, eliminate, renumber
from mcsparse._cuda.banded.numbers import ZERO, Number, nan_unless_finite
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, constant, maximum


class Sweep:
    """Goes down the rows and back up, a block at a time. Tuples carry state between blocks.

    A solved row leaves its right-hand side in the result, and its other entries in the scratch from
    byte `start` on, or else in shared memory. Columns count from the first of the block.
    """

    def __init__(self, memory: tuple, tile: tuple, layout: tuple, start: Value | None) -> None:
        self.tile = own = Tile(*tile)
        self.variant, self.access = own.variant, Access(own, memory, layout)
        self.access.keep_served()
        self.block_size = self.variant.rows * self.variant.window * self.variant.threads
        self.scratch = own.address(own.thread)
        if start is not None:
            first = own.group.to(tl.int64) * own.leaves * self.block_size
            self.scratch = memory[-1] + start + (first + own.thread) * own.itemsize

    def fetch_top(self) -> tl.tuple:
        return self._pack(itertools.chain(*self._at(Value(0)).fetch(self.variant.reach)))

    def first_rows(self, top: tl.tuple) -> tl.tuple:
        reach = self.variant.reach
        return self._pack_rows(self._at(Value(0)).rows(self._unpack(top, reach)), reach)

    def fetch(self, block: tl.tensor) -> tl.tuple:
        """The rows that enter while the columns of `block` are eliminated."""
        runs = self._at(Value(block), self.variant.reach).fetch(self.variant.rows)
        return self._pack(itertools.chain(*runs))

    def eliminate(self, block: tl.tensor, carried: tl.tuple, fetched: tl.tuple) -> tl.tuple:
        variant, window = self.variant, self.variant.window
        rows, results = self._unpack_rows(carried), []
        runs = self._unpack(fetched, variant.rows)
        for i, new in enumerate(self._at(Value(block), variant.reach).rows(runs)):
            solved, rows = eliminate([*rows, new], i, variant.method, 0)
            results.append(solved[RHS])
            for k in range(window):
                self.tile.write(*self._place(Value(block), i, k), solved.get(i + 1 + k, ZERO))
        self._at(Value(block)).store(results)
        return self._pack_rows(rows, variant.rows)

    def last_unknowns(self) -> tl.tuple:
        self.access.prefetch_successor()
        return self._pack([ZERO] * self.variant.window)

    def recall(self, block: tl.tensor) -> tl.tuple:
        """The solved rows of `block`."""
        index, access = maximum(Value(block), 0), self.access
        results = self._at(index).load(access.out, self.variant.rows)
        numbers = []
        for i, result in enumerate(results):
            places = [self._place(index, i, k) for k in range(self.variant.window)]
            numbers += [*(self.tile.read(*place) for place in places), result]
        return self._pack(numbers)

    def substitute(self, block: tl.tensor, unknowns: tl.tuple, recalled: tl.tuple) -> tl.tuple:
        ptx.issue_loads()
        count, window = self.variant.rows, self.variant.window
        solved = {i: renumber(row, 0, i + 1) for i, row in enumerate(self._unpack_rows(recalled))}
        (below,) = self._unpack(unknowns, window)
        x = back_substitute(solved, {count + k: below[k] for k in reversed(range(window))})
        self._at(Value(block)).store([x[i] for i in range(count)])
        return self._pack(x[i] for i in range(window))

    def keep_failed(self, unknowns: tl.tuple) -> None:
        """What is not finite anywhere has spread to the first unknowns."""
        access = self.access
        failed = nan_unless_finite(*self._unpack(unknowns, self.variant.window)).differs(0)
        access.report(failed)
        access.present &= failed
        ptx.exit_unless_any(access.present)

    def store_nan(self, block: tl.tensor) -> None:
        self._at(Value(block)).store_nan()

    def _at(self, block: Value, ahead: int = 0) -> Access:
        self.access.start = self._times(block, self.variant.rows) + ahead
        return self.access

    def _place(self, block: Value, row: int, entry: int) -> tuple[Value, int]:
        offset = self._times(block, self.block_size * self.tile.itemsize).to(self.scratch.dtype)
        return self.scratch + offset, (row * self.variant.window + entry) * self.variant.threads

    def _times(self, block: Value, factor: int) -> Value:
        return constant(factor, tl.int64) * block

    def _pack_rows(self, rows: list[Row], first: int) -> tl.tuple:
        columns = [*range(first, first + self.variant.window), RHS]
        return self._pack(row.get(j, ZERO) for row in rows for j in columns)

    def _unpack_rows(self, tensors: tl.tuple) -> list[Row]:
        columns = [*range(self.variant.window), RHS]
        return [dict(zip(columns, row, strict=True)) for row in self._unpack(tensors, len(columns))]

    def _pack(self, numbers: Iterable[Number]) -> tl.tuple:
        return tl.tuple([part.tensor for number in numbers for part in self.tile.filled(number)])

    def _unpack(self, tensors: tl.tuple, length: int) -> list[list[Number]]:
        """The numbers, in lists of this length."""
        values, parts = [Value(tensor) for tensor in tensors], self.tile.parts
        numbers = [Number(*values[k : k + parts]) for k in range(0, len(values), parts)]
        return [numbers[k : k + length] for k in range(0, len(numbers), length)]
