"""How a thread reaches its rows of the caller's arrays."""

import functools
import operator
from typing import Any

import triton.language as tl

from mcsparse._cuda.banded import ptx
from mcsparse._cuda.banded.elimination import RHS, Row
from mcsparse._cuda.banded.numbers import Number, select
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, barrier, call, maximum, minimum, where
from mcsparse._cuda.banded.variant import SECTOR

Run = list[Number]  # what one thread moves of one operand


class Access:
    """Moves a chunk of rows for each thread between the operands and its registers.

    An operand is an address and a tuple: the bytes from there to row 0, then the stride of the
    rows and of each batch axis. `shape` has the same axes. Where rows are neighbours in memory,
    the threads of a system take turns over its rows, and trade them through shared memory.

    `failed` and `pending` hold a flag for each system; the pending ones are not dominant. One more
    flag after the failed ones says whether there are any.
    """

    def __init__(self, tile: Tile, memory: tuple, layout: tuple) -> None:
        self.tile, self.variant, self.memory, self.layout = tile, tile.variant, memory, layout
        (shape, strides), (*addresses, failed, scratch) = layout, memory
        *self.diagonals, self.rhs, self.out = zip(addresses, strides, strict=True)
        self.failed, self.pending = (at.to(tl.pointer_type(tl.int8)) for at in (failed, scratch))
        self.m, self.start = shape[0], tile.first_leaf * self.variant.rows
        self.step: Any = 1
        self.lane, self.leaf, self.first = tile.lane, tile.rank, tile.rank * self.variant.rows
        if self.variant.staged:
            self.lane, self.leaf = tile.thread // tile.depth, tile.thread % tile.depth
            self.first, self.step = self.leaf, tile.depth
        self.system = tile.system(self.lane)
        self.present = (self.system < tile.systems) & (self.lane < tile.width)
        self.position = [self.system]
        for size in shape[1:-1]:
            outer = self.position[-1] // size
            self.position[-1:] = self.position[-1] - outer * size, outer

    def keep_served(self) -> None:
        if self.variant.serves != "all":
            self.keep(self.pending, self.variant.serves == "rest")

    def keep(self, flags: Value, wanted: bool) -> None:
        """Go on with only those systems whose flag is as wanted."""
        self.present &= call(tl.load, flags + self.system, self.present, 0).equals(int(wanted))
        ptx.exit_unless_any(functools.reduce(operator.or_, map(Value, self.present.tensors)))

    def flag(self, flags: Value, value: Value, mask: Value) -> None:
        call(tl.store, flags + self.system, value.to(tl.int8), self.present & mask)

    def report(self, failed: Value) -> None:
        self.flag(self.failed, failed, failed)
        last = self.failed + (self.system * 0 + self.tile.systems)
        call(tl.store, last, 1, self.present & failed)

    def entries(self, row: Value) -> list[Number]:
        """One row of the matrix, all of whose entries must exist."""
        addresses = [self._address(diagonal, row) for diagonal in self.diagonals]
        return [self.tile.read(_first(at), 0, _first(self.present)) for at in addresses]

    def fetch(self, count: int) -> list[Run]:
        """Load `count` turns of each diagonal and of the right-hand side."""
        runs = []
        for offset, diagonal in enumerate(self.diagonals, -self.variant.reach):
            turns = self._turns(diagonal, count, 0 if self.variant.periodic else offset)
            runs.append([self.tile.read(_first(at), 0, _first(mask)) for at, mask in turns])
        return [*runs, self.load(self.rhs, count)]

    def prefetch_successor(self) -> None:
        """Keep memory busy while this program computes. One thread asks for each sector."""
        variant, later = self.variant, Access(self.tile.successor(), self.memory, self.layout)
        later.step = SECTOR // self.tile.itemsize
        later.first = later.leaf * variant.rows + (0 if variant.staged else later.lane % later.step)
        for operand in [*later.diagonals * (variant.bundle == 1), later.rhs]:
            for turn in later._turns(operand, max(variant.rows // later.step, 1), 0):
                ptx.prefetch(*turn)

    def rows(self, runs: list[Run]) -> list[Row]:
        """The thread's rows from what was fetched. Row `i` starts in column `i`.

        Rows past the end are padding: the identity, or in a ring, rows that pass a window on.
        """
        ptx.issue_loads()
        *diagonals, rhs = [self.trade(run, to_chunks=True) for run in runs]
        end = self.own_rows()
        for k, padding in self._padding().items():
            diagonals[k] = [select(end > i, v, Number(padding)) for i, v in enumerate(diagonals[k])]
        return [
            {i + k: diagonal[i] for k, diagonal in enumerate(diagonals)} | {RHS: rhs[i]}
            for i in range(len(rhs))
        ]

    def own_rows(self) -> Value:
        """How many of the thread's rows are not padding."""
        rows = self.variant.rows
        return minimum(self._rows_before(self.m) - self.leaf * rows, rows)

    def load(self, operand: tuple, count: int) -> Run:
        return [self.tile.read(at, 0, mask) for at, mask in self._turns(operand, count, 0)]

    def store(self, run: Run) -> None:
        for (address, mask), value in zip(self._turns(self.out, len(run), 0), run, strict=True):
            self.tile.write(address, 0, value, mask)

    def store_nan(self) -> None:
        nan = Number(*[self.tile.constant(float("nan"))] * self.tile.parts)
        self.store([nan] * self.variant.rows)

    def trade(self, run: Run, to_chunks: bool) -> Run:
        """From turns to chunks, or back."""
        if not self.variant.staged:
            return run
        tile, rows, stage = self.tile, self.variant.rows, self.variant.threads
        own = tile.address(tile.thread * (rows + 1))  # one spare place keeps the banks apart
        chunks = [(own, stage + k) for k in range(rows)]
        # Threads past the last whole system have no one to trade with.
        alone = self.lane >= tile.width
        first = where(alone, tile.thread * rows, self.lane * tile.depth * rows + self.leaf)
        indices = [first + k * where(alone, 1, tile.depth) for k in range(rows)]
        turns = [(tile.address(i + (i >> (rows.bit_length() - 1))), stage) for i in indices]
        if len(run[0].parts[0].tensors) > 1:
            chunks, turns = ([(tile.planes(at), k) for at, k in each] for each in (chunks, turns))
        source, target = (turns, chunks) if to_chunks else (chunks, turns)
        barrier()
        for place, value in zip(source, run, strict=True):
            tile.write(*place, value)
        barrier()
        return [tile.read(*place) for place in target]

    def _padding(self) -> dict[int, Value]:
        """The entries of a padding row, by diagonal."""
        reach = self.variant.reach
        if not self.variant.pads_ring:
            return {reach: self.tile.constant(1)}
        # These rows mix with real ones, so they take the scale of those that they join.
        edge = [minimum(self.m - 1, i) for i in range(reach)]
        entries = [each for i in edge for row in (i, self.m - 1 - i) for each in self.entries(row)]
        size = functools.reduce(maximum, [abs(part) for each in entries for part in each.parts])
        return {0: -size, 2 * reach: size}

    def _rows_before(self, row: Value) -> Value:
        """How many of the tile's rows lie before `row`."""
        return minimum(row - self.start, self.tile.depth * self.variant.rows).to(tl.int32)

    def _address(self, operand: tuple, row: Value) -> Value:
        address, (shift, row_stride, *strides) = operand
        terms = [i * stride for i, stride in zip(self.position, strides, strict=True)]
        return sum(terms, address + shift) + row * row_stride

    def _turns(self, operand: tuple, count: int, offset: int) -> list[tuple[Value, Value]]:
        """Addresses, and whether the diagonal `offset` places from the main one has such a row."""
        row = self.start + self.first
        address, jump = self._address(operand, row), operand[1][1] * self.step
        end = where(self.present, self._rows_before(self.m - max(offset, 0)), 0) - self.first
        turns = []
        for k in range(count):
            mask = end > k * self.step
            if k < -offset:
                mask &= row + k * self.step >= -offset
            turns.append((address, mask))
            address += jump
        return turns


def _first(value: Value) -> Value:
    """What serves all members of a bundle, since they share their matrix."""
    return Value(value.tensor)
