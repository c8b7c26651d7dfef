"""How a thread reaches its rows of the caller's arrays."""

from typing import Any

import triton.language as tl

from mcsparse._cuda.banded import ptx, singularity
from mcsparse._cuda.banded.elimination import RHS, Row, equilibrate, substitute
from mcsparse._cuda.banded.flags import Flags
from mcsparse._cuda.banded.numbers import ZERO, Number, magnitude, select
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, barrier, minimum, where
from mcsparse._cuda.banded.variant import SECTOR

Run = list[Number]  # what one thread moves of one operand


class Access:
    """Moves a chunk of rows for each thread between the operands and its registers.

    An operand is an address and its `layout.Strides`. Where rows are neighbours in memory, the
    threads of a system take turns over its rows, and trade them through shared memory.
    """

    def __init__(self, tile: Tile, memory: tuple, layout: tuple) -> None:
        self.tile, self.variant, self.memory, self.layout = tile, tile.variant, memory, layout
        (shape, strides), (*addresses, _flags, _scratch) = layout, memory
        *self.diagonals, self.rhs, self.out = zip(addresses, strides, strict=True)
        self.m, self.start = shape[0], tile.first_leaf * self.variant.rows
        self.step: Any = 1
        self.lane, self.leaf, self.first = tile.lane, tile.rank, tile.rank * self.variant.rows
        if self.variant.staged:
            self.lane, self.leaf = tile.thread // tile.depth, tile.thread % tile.depth
            self.first, self.step = self.leaf, tile.depth
        self.system = tile.system(self.lane)
        self.present = (self.system < tile.systems) & (self.lane < tile.width)
        self.flags = Flags(tile, memory, self.system)
        self.position = [self.system]
        for size in shape[1:-1]:
            outer = self.position[-1] // size
            self.position[-1:] = self.position[-1] - outer * size, outer

    def has_work(self) -> tl.tensor | bool:
        """Go on with only the systems that this kernel serves. Whether there are any."""
        if self.variant.serves == "all":
            return True
        self.present = self.flags.is_served(self.present)
        return self.tile.any_thread(self.present).tensor

    def address(self, operand: tuple, row: Value | int) -> Value:
        address, (shift, row_stride, strides, _) = operand
        terms = [i * stride for i, stride in zip(self.position, strides, strict=True)]
        return sum(terms, address + shift) + row * row_stride

    def point(self, place: Value) -> Value:
        """The point in this place of the order. A folded ring takes them from its ends in turn."""
        if not self.variant.folded:
            return place
        return where((place & 1) > 0, self.m - 1 - (place >> 1), place >> 1)

    def entries(self, row: Value) -> list[Number]:
        """One row of the matrix, all of whose entries must exist."""
        addresses = [self.address(diagonal, row) for diagonal in self.diagonals]
        return [self.tile.read(_first(at), 0, _first(self.present)) for at in addresses]

    def prefetch_successor(self) -> None:
        """Keep memory busy while this program computes. One thread asks for each sector."""
        variant, later = self.variant, Access(self.tile.successor(), self.memory, self.layout)
        later.step = SECTOR // self.tile.itemsize
        later.first = later.leaf * variant.rows + (0 if variant.staged else later.lane % later.step)
        for operand in [*later.diagonals * (variant.bundle == 1), later.rhs]:
            for turn in later._turns(operand, max(variant.rows // later.step, 1), 0):
                ptx.prefetch(*turn)

    def rows(self, withholds: Value) -> tuple[list[Row], Value]:
        """The thread's rows, equilibrated, and the magnitude of what they are given.

        Row `i` starts in column `i`. Rows past the end are padding: the identity, or in a ring,
        rows that pass a window on. For a doubtful system, the right-hand side is a perturbation.
        """
        variant, runs, end = self.variant, self._fetch(), self.own_rows()
        ptx.issue_loads()
        *diagonals, rhs = [self.trade(run, to_chunks=True) for run in runs]
        padding = {0: -2, variant.window: 2} if variant.pads_ring else {variant.lower: 2}
        for k, value in padding.items():
            filler = Number(self.tile.constant(value))
            diagonals[k] = [select(end > i, entry, filler) for i, entry in enumerate(diagonals[k])]
        rows = [
            equilibrate({i + k: each[i] for k, each in enumerate(diagonals)} | {RHS: rhs[i]})
            for i in range(variant.rows)
        ]
        if variant.serves != "doubtful":
            return rows, magnitude(row[RHS] for row in rows)
        first = self.start + self.leaf * variant.rows
        x = self.answer(first, variant.rows)
        has_rhs = self.rhs[0].differs(self.out[0])  # unless solved in place
        residuals = [substitute(row, dict(enumerate(x)))[RHS] for row in rows]
        if variant.pivots:
            is_misled = singularity.is_misled(rows, x, residuals, variant.lower, end)
            is_misled &= self.present & has_rhs
            self.flags.withhold(is_misled & (withholds > 0))
            # NaN spreads through the trial, and so fails the system.
            residuals[0] = select(is_misled & withholds.equals(0), self.tile.nan(), residuals[0])
        for i, row in enumerate(rows):
            change = singularity.perturbation(row, x, i + variant.lower, first + i, self.tile.trial)
            change += select(has_rhs, residuals[i], ZERO)
            row[RHS] = select(end > i, change, ZERO)
        return rows, magnitude(x)

    def answer(self, first: Value, count: int) -> list[Number]:
        """The stored unknowns in the columns of `count` points from `first` on. Columns wrap."""
        variant, point_strides = self.variant, self.out[1][-1]
        place, x = (first + (self.m - 1) * variant.lower) % self.m, []
        for _ in range(count + variant.lower + variant.upper):
            start = self.address(self.out, self.point(place))
            addresses = [start + a * sum(point_strides) for a in range(variant.block)]
            x += [self.tile.read(address, 0, self.present) for address in addresses]
            place = where(place < self.m - 1, place + 1, 0)
        return x

    def own_rows(self) -> Value:
        """How many of the thread's rows are not padding."""
        rows = self.variant.rows
        return minimum(self._rows_before(self.m) - self.leaf * rows, rows)

    def store(self, run: Run) -> None:
        for (address, mask), value in zip(self._turns(self.out, len(run), 0), run, strict=True):
            self.tile.write(address, 0, value, mask)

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

    def _fetch(self) -> list[Run]:
        """Load the thread's turns of each diagonal and of the right-hand side."""
        runs, count = [], self.variant.rows
        for offset, diagonal in enumerate(self.diagonals, -self.variant.lower):
            turns = self._turns(diagonal, count, 0 if self.variant.periodic else offset)
            runs.append([self.tile.read(_first(at), 0, _first(mask)) for at, mask in turns])
        return [
            *runs,
            [self.tile.read(at, 0, mask) for at, mask in self._turns(self.rhs, count, 0)],
        ]

    def _rows_before(self, row: Value) -> Value:
        """How many of the tile's rows lie before `row`."""
        return minimum(row - self.start, self.tile.depth * self.variant.rows).to(tl.int32)

    def _turns(self, operand: tuple, count: int, offset: int) -> list[tuple[Value, Value]]:
        """Addresses, and whether the diagonal `offset` places from the main one has such a row."""
        row = self.start + self.first
        address, jump = self.address(operand, row), operand[1][1] * self.step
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
