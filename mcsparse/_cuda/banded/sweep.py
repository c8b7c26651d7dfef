"""One thread for each system, in the natural order: the least arithmetic, given a wide batch."""

import functools

import triton.language as tl

from mcsparse._cuda.banded import singularity
from mcsparse._cuda.banded.access import Access
from mcsparse._cuda.banded.elimination import (
    INVERSE_PIVOT,
    RHS,
    Row,
    back_substitute,
    eliminate,
    equilibrate,
)
from mcsparse._cuda.banded.flags import FAILED
from mcsparse._cuda.banded.numbers import ZERO, Deferred, Number, magnitude, select
from mcsparse._cuda.banded.singularity import Verdict
from mcsparse._cuda.banded.solved import SolvedRows, later_columns
from mcsparse._cuda.banded.stage import Stage
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, barrier, maximum, pack, unpack


class Sweep:
    """Goes down the points and back up, a `Stage` at a time. Tuples carry state between steps.

    Columns count from the first that a step solves. Rows of the identity stand before the first
    point and after the last. The rows that a step does not solve wait for the next in registers.
    Where they are too many they wait in the stage, and a step goes `by_columns`: it finds its
    pivots, and then brings each later column up to date in turn.
    """

    def __init__(
        self, memory: tuple, program: Value, tile: tuple, layout: tuple, sizes: tuple
    ) -> None:
        self.tile = own = Tile(program, *tile)
        self.variant, self.access = own.variant, Access(own, memory, layout)
        length, inverse, (self.pivot_limit, self.withholds), *scratch = sizes
        self.stage = Stage(self.access, length, inverse)
        self.solved = SolvedRows(self.stage, memory[-1], *scratch)

    def has_work(self) -> tl.tensor | bool:
        has_work = self.access.has_work()
        self.stage.locate()
        return has_work

    def no_verdict(self) -> tl.tuple:
        return Verdict.before(self.access.present)

    def is_open(self, verdict: tl.tuple) -> tl.tensor:
        return self.tile.any_thread(Verdict(verdict).is_open).tensor

    def clear(self, step: tl.tensor) -> None:
        self.stage.clear(Value(step))

    def load_diagonals(self, first: tl.tensor, turn: tl.tensor) -> None:
        self.stage.load_diagonals(Value(first), Value(turn))

    def load_rhs(self, first: tl.tensor, turn: tl.tensor) -> None:
        self.stage.load_vector(-2, Value(first), Value(turn))

    def load_unknowns(self, first: tl.tensor, turn: tl.tensor) -> None:
        """For a trial: in each step, the last stored unknowns that its rows reach."""
        self.stage.load_vector(-1, Value(first) + self.variant.upper, Value(turn))

    def store_unknowns(self, first: tl.tensor, turn: tl.tensor, down: tl.tuple) -> None:
        self.stage.store_unknowns(Value(first), Value(turn), self._is_withheld(down))

    def first_unknowns(self, first: tl.tensor) -> tl.tuple:
        """The others that the rows of the stage's first step reach."""
        return self.tile.pack(self.access.answer(Value(first), 0))

    def perturb(
        self, first: tl.tensor, step: tl.tensor, trial: tl.tensor, earlier: tl.tuple
    ) -> tl.tuple:
        """Replace the step's unknowns by the right-hand sides of a trial."""
        point, p = Value(first) + Value(step), self.variant.block
        x = self.tile.unpack(earlier)
        x += [self.tile.read(self.stage.rhs(Value(step), a), 0) for a in range(p)]
        for a in range(p):
            row, diagonal = self._staged_row(Value(step), a, False), self.variant.lower * p + a
            change = singularity.perturbation(row, x, diagonal, point * p + a, Value(trial))
            self.tile.write(self.stage.rhs(Value(step), a), 0, change)
        return self.tile.pack(x[p:])

    def first_rows(self) -> tl.tuple:
        """The rows that wait in registers, and the magnitudes of right-hand sides and pivots."""
        two = Number(self.tile.constant(2))
        rows = [{i: two} for i in range(self.variant.lower * self.variant.block)]
        for j in range(self.variant.window):
            self._put_waiting(rows, j, 0)
        return tl.tuple([self._pack_waiting(rows, 0), pack([self.tile.integer(0)] * 2)])

    def eliminate(
        self, first: tl.tensor, step: tl.tensor, state: tl.tuple, is_last: tl.tensor
    ) -> tl.tuple:
        variant, p, (given, inverses) = self.variant, self.variant.block, unpack(state[1])
        point = Value(first) + Value(step)
        new = [self._new_row(point, Value(step), a) for a in range(p)]
        rows, solved = self._waiting_rows(state[0]) + new, {}
        for a in range(p):
            solved[a], rows = eliminate(rows, a, variant.method, 0)
        if variant.one_matrix:  # all threads have read what they now overwrite
            barrier()
        for j in range(RHS, variant.window + p):
            self._put_waiting(rows, j - p, p)  # first, since it reads what the next overwrites
            self.solved.put(point, Value(step), solved, j, ~Value(is_last))
        given = maximum(given, magnitude(row[RHS] for row in new))
        inverses = maximum(inverses, magnitude(row[INVERSE_PIVOT] for row in solved.values()))
        return tl.tuple([self._pack_waiting(rows, p), pack([given, inverses])])

    def last_unknowns(self, down: tl.tuple) -> tl.tuple:
        """The unknowns after a step's own, and the magnitude of all so far."""
        self.stage.withhold(self._is_withheld(down))
        zeros = [ZERO] * later_columns(self.variant)
        return tl.tuple([self.tile.pack(zeros), self.tile.integer(0).tensor])

    def recall(self, first: tl.tensor, step: tl.tensor) -> None:
        self.solved.recall(Value(first) + Value(step), Value(step))

    def substitute(self, step: tl.tensor, state: tl.tuple) -> tl.tuple:
        p, known = self.variant.block, self.tile.unpack(state[0])
        x = back_substitute(self.solved.read(Value(step)), dict(reversed([*enumerate(known, p)])))
        for a in range(p):
            self.tile.write(self.stage.rhs(Value(step), a), 0, x[a])
        result = maximum(Value(state[1]), magnitude(x[a] for a in range(p)))
        return tl.tuple([self.tile.pack(x[j] for j in range(len(known))), result.tensor])

    def judge(self, trial: tl.tensor, verdict: tl.tuple, down: tl.tuple, up: tl.tuple) -> tl.tuple:
        (given, inverses), result, real = unpack(down[1]), Value(up[1]), self.tile.real
        is_doubtful = (inverses > self.pivot_limit) | singularity.is_huge(result, given, real)
        known = Verdict(verdict).withhold(self._is_withheld(down), self.access.flags)
        return known.after(Value(trial), result, is_doubtful, real)

    def report(self, verdict: tl.tuple) -> tl.tensor:
        """Whether any system has failed."""
        has_failed = Verdict(verdict).has_failed
        self.access.flags.mark(FAILED, has_failed)
        return self.tile.any_thread(has_failed).tensor

    def store_nan(self, point: tl.tensor, verdict: tl.tuple) -> None:
        access, has_failed = self.access, Verdict(verdict).has_failed
        for a in range(self.variant.block):
            address = access.address(access.out, Value(point)) + a * sum(access.out[1][-1])
            self.tile.write(address, 0, self.tile.nan(), has_failed)

    def _is_withheld(self, down: tl.tuple) -> Value:
        inverses, real = unpack(down[1])[1], self.tile.real
        return singularity.is_past(inverses, singularity.small_pivot(real), real) & (
            self.withholds > 0
        )

    def _read(self, address: Value, j: int, may_defer: bool) -> Number:
        read = functools.partial(self.tile.read, address, 0)
        return Deferred(read) if may_defer and j >= self.variant.block else read()

    def _staged_row(self, step: Value, a: int, may_defer: bool) -> Row:
        columns = range(RHS, self.variant.window + self.variant.block)
        return {j: self._read(self.stage.place(step, a, j), j, may_defer) for j in columns}

    def _new_row(self, point: Value, step: Value, a: int) -> Row:
        diagonal, two = self.variant.lower * self.variant.block + a, Number(self.tile.constant(2))
        copies = [self._staged_row(step, a, False)]
        copies += [self._staged_row(step, a, True)] if self.variant.by_columns else []
        for row in copies:
            row[diagonal] = select(point < self.access.m, row[diagonal], two)
        return equilibrate(copies[-1], copies[0])

    def _waiting_columns(self) -> list[range]:
        """Those that may not be zero, in each row that waits for a later step."""
        variant, p = self.variant, self.variant.block
        stops = [(variant.upper + 1 + i // p) * p for i in range(variant.lower * p)]
        return [range(RHS, variant.window if variant.pivots else stop) for stop in stops]

    def _has_register(self, j: int) -> bool:
        return j == RHS or not self.variant.by_columns

    def _put_waiting(self, rows: list[Row], j: int, shift: int) -> None:
        """Write column ``j + shift`` to the stage as column `j`, if it belongs there."""
        if j >= 0 and not self._has_register(j):
            places = [i for i, columns in enumerate(self._waiting_columns()) if j in columns]
            for i, number in [(i, Number(*rows[i].get(j + shift, ZERO).parts)) for i in places]:
                self.tile.write(self.stage.waiting(i, j), 0, number)

    def _pack_waiting(self, rows: list[Row], shift: int) -> tl.tuple:
        return self.tile.pack(
            row.get(j if j == RHS else j + shift, ZERO)
            for row, columns in zip(rows, self._waiting_columns(), strict=True)
            for j in filter(self._has_register, columns)
        )

    def _waiting_rows(self, tensors: tl.tuple) -> list[Row]:
        held = iter(self.tile.unpack(tensors))
        return [
            {
                j: next(held)
                if self._has_register(j)
                else self._read(self.stage.waiting(i, j), j, True)
                for j in columns
            }
            for i, columns in enumerate(self._waiting_columns())
        ]
