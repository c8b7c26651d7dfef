"""The kernels: their loops and branches. The objects that they call emit all else.

`memory` holds the addresses of the diagonals, the right-hand side, the result, the flags and the
scratch. Nothing else changes between calls of one shape. `CODE` is the class of the object.
"""

import triton.language as tl
from triton.experimental import gluon

from mcsparse._cuda.banded import singularity
from mcsparse._cuda.banded import wide as wide_band
from mcsparse._cuda.banded.access import Access
from mcsparse._cuda.banded.elimination import is_dominant
from mcsparse._cuda.banded.flags import PENDING
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, begin

# A system that fits in a tile takes one pass. A longer one takes a pass that leaves a link for each
# tile, a solve of the system of those links, and a pass that starts from the tiles' windows.
WHOLE, TO_LINKS, FROM_WINDOWS = map(tl.constexpr, range(3))
SOLVE_AND_TRIALS = tl.constexpr(1 + singularity.TRIALS)
ROWS_AT_ONCE = tl.constexpr(wide_band.ROWS_AT_ONCE)


@gluon.jit
def run(
    memory: tl.tuple,
    arguments: tl.tuple,
    control: tl.tuple,
    programs: tl.tensor,
    gate: tl.tensor,
    BODY: tl.constexpr,
    CODE: tl.constexpr,
) -> None:
    """Run `BODY` once in each program, or else share so many `programs` among the grid.

    A small grid lets a kernel that has nothing to do end in microseconds. That is so when `gate`,
    the number of a kind of flag, names a kind that no system is of.
    """
    if programs is None:
        BODY(memory, tl.program_id(0), arguments, control, CODE)
    else:
        if gate is not None:
            header = memory[len(memory) - 2].to(tl.pointer_type(tl.int8))
            programs *= tl.load(header + gate).to(tl.int32)
        for program in range(tl.program_id(0), programs, tl.num_programs(0)):
            BODY(memory, program, arguments, control, CODE)
            tl.debug_barrier()


@gluon.jit
def solve_tile(
    memory: tl.tuple, program: tl.tensor, arguments: tl.tuple, control: tl.tuple, CODE: tl.constexpr
) -> None:
    stage, levels = control
    leaves: tl.constexpr = begin(CODE, memory, program, arguments)
    tree: tl.constexpr = leaves.tree
    if leaves.has_work():
        leaves.reduce()
        tl.debug_barrier()
        for level in range(levels):
            if tree.is_merging(level):
                tree.merge(level)
            tl.debug_barrier()
        if stage == TO_LINKS:
            if tree.is_root():
                leaves.export()
        else:
            if tree.is_root():
                if stage == WHOLE:
                    tree.close()
                else:
                    tree.import_windows()
            tl.debug_barrier()
            for level in range(levels - 1, -1, -1):
                if tree.is_merging(level):
                    tree.split(level)
                tl.debug_barrier()
            leaves.finish()


@gluon.jit
def sweep_systems(
    memory: tl.tuple, program: tl.tensor, arguments: tl.tuple, control: tl.tuple, CODE: tl.constexpr
) -> None:
    """The stage holds `length` steps. The `last` of its fillings stays there for the way back."""
    m, last, length, last_length, diagonal_turns, rhs_turns = control
    sweep: tl.constexpr = begin(CODE, memory, program, arguments)
    if sweep.has_work():
        verdict = sweep.no_verdict()
        for trial in range(SOLVE_AND_TRIALS):
            if sweep.is_open(verdict):
                down = sweep.first_rows()
                for filling in range(last + 1):
                    first, steps = filling * length, last_length if filling == last else length
                    if sweep.variant.folded:
                        for step in range(length):
                            sweep.clear(step)
                        tl.debug_barrier()
                    for turn in range(diagonal_turns):
                        sweep.load_diagonals(first, turn)
                    for turn in range(rhs_turns * (trial == 0)):
                        sweep.load_rhs(first, turn)
                    for turn in range(rhs_turns * (trial > 0)):
                        sweep.load_unknowns(first, turn)
                    sweep.stage.wait()
                    if trial > 0:
                        unknowns = sweep.first_unknowns(first)
                        for step in range(steps):
                            unknowns = sweep.perturb(first, step, trial, unknowns)
                    for step in range(steps):
                        down = sweep.eliminate(first, step, down, filling == last)
                    tl.debug_barrier()
                up = sweep.last_unknowns(down)
                for filling in range(last, -1, -1):
                    first, steps = filling * length, last_length if filling == last else length
                    for step in range(steps * (filling < last)):
                        sweep.recall(first, step)
                    sweep.stage.wait()
                    for step in range(steps - 1, -1, -1):
                        up = sweep.substitute(step, up)
                    tl.debug_barrier()
                    for turn in range(rhs_turns * (trial == 0)):
                        sweep.store_unknowns(first, turn, down)
                    tl.debug_barrier()
                verdict = sweep.judge(trial, verdict, down, up)
        for point in range(m * sweep.report(verdict)):
            sweep.store_nan(point, verdict)


@gluon.jit
def solve_wide(
    memory: tl.tuple, program: tl.tensor, arguments: tl.tuple, control: tl.tuple, CODE: tl.constexpr
) -> None:
    """Loops with a step of `threads` give each thread its own row or column."""
    n, entries, below, beyond = control
    wide: tl.constexpr = begin(CODE, memory, program, arguments)
    threads: tl.constexpr = wide.threads
    verdict = wide.no_verdict()
    for trial in range(SOLVE_AND_TRIALS):
        if wide.is_open(verdict):
            given, inverses, result = wide.no_magnitudes()
            for top in range(0, n, threads):
                sums = wide.no_sums()
                for entry in range(entries):
                    sums = wide.measure(top, entry, sums)
                for place in range(below + 1 + beyond):
                    wide.copy_entry(top, place, sums)
                given = wide.copy_rhs(top, sums, trial, given)
            tl.debug_barrier()
            for column in range(n):
                best = wide.no_pivot()
                for row in range(0, (below + 1) * wide.searches, ROWS_AT_ONCE):
                    best = wide.search(column, row, best)
                for first in range(0, beyond + 1, threads):
                    rows = wide.pivot_row(column, first, best)
                    for row in range(1, below + 1, ROWS_AT_ONCE):
                        rows = wide.update(column, first, row, best, rows)
                    inverses = wide.keep_solved(column, first, rows, inverses)
                tl.debug_barrier()
            for column in range(n - 1, -1, -1):
                for first in range(0, beyond + 1, threads):
                    result = wide.substitute(column, first, trial, inverses, result)
                tl.debug_barrier()
            verdict = wide.judge(trial, verdict, given, inverses, result)
    for top in range(0, n * wide.report(verdict), threads):
        wide.store_nan(top)


@gluon.jit
def construct(
    memory: tl.tuple, program: tl.tensor, arguments: tl.tuple, control: tl.tuple, CODE: tl.constexpr
) -> None:
    """For code that has no loop or branch."""
    begin(CODE, memory, program, arguments)


class SampleDominance:
    """Marks most systems that are not dominant as pending, from two of their rows."""

    def __init__(self, memory: tuple, program: Value, tile: tuple, layout: tuple) -> None:
        access = Access(Tile(program, *tile), memory, layout)
        first, second = [access.entries(access.m // 2 + i) for i in range(2)]
        access.flags.mark(PENDING, access.present & ~(is_dominant(first) & is_dominant(second)))


class FillFailed:
    """Fills with NaN the systems that failed in any of their tiles."""

    def __init__(self, memory: tuple, program: Value, tile: tuple, layout: tuple) -> None:
        access = Access(Tile(program, *tile), memory, layout)
        access.present = access.flags.is_served(access.present)
        access.store([access.tile.nan()] * access.variant.rows)
