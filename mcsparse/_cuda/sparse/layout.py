"""A triangle's entries, stored in the order in which a sweep takes its rows."""

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import ceil_div, launch
from mcsparse._cuda.sparse import tiling
from mcsparse._cuda.sparse.levels import Triangle
from mcsparse._cuda.sparse.pattern import block_of_indices, blocks
from mcsparse._cuda.sparse.schedule import Schedule
from mcsparse._cuda.sparse.warps import WARP

DEPTH = tl.constexpr(4)
_PACKED_TASKS = tl.constexpr(4)


class Layout:
    """CSR arrays, `starts` and `columns`, in which positions stand for rows and columns."""

    def __init__(self, triangle: Triangle, levels: Array) -> None:
        xp, (firsts, stops, indices, is_lower) = CUDA.xp, triangle
        n, widths = len(firsts), stops - firsts
        self.n_levels, self.n_entries = int(levels.max()) + 1 if n else 0, int(widths.sum())
        tile_rows = tiling.tile_rows(levels, self.n_levels, self.n_entries)
        self.schedule = Schedule(levels, widths, DEPTH.value, tile_rows, is_lower)
        self.rows = self.schedule.rows
        positions, lengths = xp.empty(n, np.int32), xp.zeros(n + 1, np.int32)
        launch(_arrange, blocks(n), n, self.rows, widths, positions, lengths)
        self.starts = lengths.cumsum(dtype=np.int32)
        self.columns = positions.take(self.pack(indices, firsts))

    @property
    def nbytes(self) -> int:
        return self.schedule.nbytes + self.starts.nbytes + self.columns.nbytes

    def pack(self, data: Array, edges: Array, from_stops: bool = False) -> Array:
        """The triangle's part of CSR `data`, in this order. `edges` are its firsts or stops."""
        packed, schedule = CUDA.xp.empty(self.n_entries, data.dtype), self.schedule
        arrays, n_tasks = (
            (schedule.tasks, schedule.bits, self.rows, self.starts),
            len(schedule.bits),
        )
        arguments = *arrays, data, edges, np.int32(from_stops), n_tasks, packed
        launch(
            _pack,
            ceil_div(n_tasks, _PACKED_TASKS.value),
            *arguments,
            PARTS=scalars.parts(data.dtype),
        )
        return packed


@triton.jit
def _arrange(
    n: tl.tensor, rows: tl.tensor, widths: tl.tensor, positions: tl.tensor, lengths: tl.tensor
) -> None:
    position = block_of_indices()
    row = tl.load(rows + position, position < n, other=0)
    tl.store(positions + row, position, position < n)
    tl.store(lengths + position + 1, tl.load(widths + row), position < n)


@triton.jit
def _pack(
    tasks: tl.tensor,
    all_bits: tl.tensor,
    rows: tl.tensor,
    starts: tl.tensor,
    data: tl.tensor,
    edges: tl.tensor,
    from_stops: tl.tensor,
    n_tasks: tl.tensor,
    packed: tl.tensor,
    PARTS: tl.constexpr,
) -> None:
    """Nothing here waits, so a program takes several tasks, with an entry for each lane."""
    slot = tl.arange(0, _PACKED_TASKS * WARP * DEPTH)
    task = tl.program_id(0) * _PACKED_TASKS + slot // (WARP * DEPTH)
    width = (1 << tl.load(all_bits + task, task < n_tasks, other=0).to(tl.int32)) * DEPTH
    position = tl.load(tasks + task, task < n_tasks, other=0) + slot % (WARP * DEPTH) // width
    has_row = position < tl.load(tasks + task + 1, task < n_tasks, other=0)
    start = tl.load(starts + position, has_row, other=0)
    length = tl.load(starts + position + 1, has_row, other=0) - start
    first = tl.load(edges + tl.load(rows + position, has_row, other=0)) - from_stops * length
    for done in range(0, tl.max(length), WARP * DEPTH):
        offset = (done + slot % width).to(tl.int64)
        inside = offset < length
        value = scalars.load(data, first + offset, inside, PARTS)
        scalars.store(packed, start + offset, value, inside)
