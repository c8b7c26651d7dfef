"""The kernels: their loops and branches. The objects that they call emit all else.

`memory` holds the addresses of the diagonals, the right-hand side, the result, the flags of failed
systems and the scratch. Nothing else changes between calls of one shape.
"""

import triton.language as tl
from triton.experimental import gluon

from mcsparse._cuda.banded.access import Access
from mcsparse._cuda.banded.elimination import is_dominant
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import begin

# A system that fits in a tile takes one pass. A longer one takes a pass that leaves a link for each
# tile, a solve of the system of those links, and a pass that starts from the tiles' windows.
WHOLE, TO_LINKS, FROM_WINDOWS = map(tl.constexpr, range(3))


@gluon.jit
def solve_tiles(
    memory: tl.tuple, arguments: tl.tuple, stage: tl.tensor, levels: tl.tensor, CODE: tl.constexpr
) -> None:
    leaves: tl.constexpr = begin(CODE, memory, arguments)
    tree: tl.constexpr = leaves.tree
    leaves.reduce()
    tl.debug_barrier()
    for level in range(levels):
        if tree.is_merging(level):
            tree.merge(level)
        tl.debug_barrier()
    if stage == TO_LINKS:
        if tree.is_root():
            tree.export_link()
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
    memory: tl.tuple, arguments: tl.tuple, blocks: tl.tensor, CODE: tl.constexpr
) -> None:
    """Each loop loads its next block before it works on the present one."""
    sweep: tl.constexpr = begin(CODE, memory, arguments)
    top = sweep.fetch_top()
    ahead = sweep.fetch(0)
    rows = sweep.first_rows(top)
    for block in range(blocks):
        fetched = ahead
        ahead = sweep.fetch(block + 1)
        rows = sweep.eliminate(block, rows, fetched)
    unknowns = sweep.last_unknowns()
    behind = sweep.recall(blocks - 1)
    for block in range(blocks - 1, -1, -1):
        recalled = behind
        behind = sweep.recall(block - 1)
        unknowns = sweep.substitute(block, unknowns, recalled)
    sweep.keep_failed(unknowns)
    for block in range(blocks):
        sweep.store_nan(block)


@gluon.jit
def run_once(memory: tl.tuple, arguments: tl.tuple, CODE: tl.constexpr) -> None:
    begin(CODE, memory, arguments)


class SampleDominance:
    """Marks most systems that are not dominant as pending, from two of their rows."""

    def __init__(self, memory: tuple, tile: tuple, layout: tuple) -> None:
        access = Access(Tile(*tile), memory, layout)
        first, second = [access.entries(access.m // 2 + i) for i in range(2)]
        other = (is_dominant(first) & is_dominant(second)).equals(False)
        access.flag(access.pending, other, access.present)


class FillFailed:
    """Fills with NaN the systems that failed in any of their tiles."""

    def __init__(self, memory: tuple, tile: tuple, layout: tuple) -> None:
        access = Access(Tile(*tile), memory, layout)
        access.keep(access.failed, True)
        access.store_nan()
