"""Rows in the order of work: by tile if there are tiles, then by level.

A row's place in that order is its position. The rows of a task, which is one warp's work, share a
level and a width: each gets ``2**bits`` lanes, enough to hold it at `depth` entries a lane, or else
the whole warp. A kernel that wants more lanes for each row cuts each task into pieces.
"""

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda.launch import ceil_div, launch
from mcsparse._cuda.sparse import warps
from mcsparse._cuda.sparse.pattern import BLOCK, block_of_indices, blocks, first_at_least
from mcsparse._cuda.sparse.warps import WARP, WARP_BITS

MOST_PIECE_BITS = tl.constexpr(3)


class Schedule:
    """Tiles have `tile_rows` consecutive rows, and start at the last row unless `is_lower`."""

    def __init__(
        self,
        levels: Array,
        widths: Array,
        depth: int,
        tile_rows: int | None = None,
        is_lower: bool = True,
    ) -> None:
        xp, n = CUDA.xp, len(levels)
        keys, begins_task = xp.empty(n, np.int64), xp.empty(n + 1, bool)
        launch(_make_keys, blocks(n), n, levels, widths, depth, int(is_lower), tile_rows or n, keys)
        self.rows = xp.argsort(keys).astype(np.int32)
        keys = keys.take(self.rows)
        launch(_mark_tasks, blocks(n + 1), keys, np.int32(n), begins_task)
        self.tasks = xp.flatnonzero(begins_task).astype(np.int32)
        self.bits = keys.take(self.tasks[:-1]).astype(np.int8)
        self._tiles = xp.empty(0, np.int64)
        if tile_rows:
            edges = np.append(np.arange(0, n, tile_rows), n).astype(np.int32)
            self._tiles = xp.searchsorted(self.tasks, xp.asarray(edges))
        sizes = len(self.bits), np.int32(bool(tile_rows))
        self.arguments = self.tasks, self.bits, self.rows, self._tiles, *sizes

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.tasks, self.bits, self.rows, self._tiles))

    def programs(self, piece_bits: int, team: int) -> int:
        """One for each tile, or without tiles, a warp for each piece."""
        if len(self._tiles):
            return len(self._tiles) - 1
        return ceil_div(len(self.bits) << piece_bits, team)


@triton.jit
def share(schedule: tl.tuple, program: tl.tensor, piece_bits: tl.tensor) -> tl.tuple:
    """The range of a program's pieces, and its tile's first position (past all, without tiles)."""
    tasks, _, _, tiles, n_tasks, is_tiled = schedule
    if is_tiled != 0:
        first_task = tl.load(tiles + program)
        first, stop = first_task << piece_bits, tl.load(tiles + program + 1) << piece_bits
    else:
        first_task, first = n_tasks, program.to(tl.int64) * warps.team()
        stop = tl.minimum(first + warps.team(), n_tasks << piece_bits)
    return first, stop, tl.load(tasks + first_task)


@triton.jit
def piece_rows(
    schedule: tl.tuple, start: tl.tensor, stop: tl.tensor, piece_bits: tl.tensor
) -> tl.tuple:
    """Each lane's `bits`, position, whether it has a row, and the row, in the round from `start`.

    The last pieces of a small task are empty. To spread the others evenly, the warps swap places
    in each round, by the round's number with its bits reversed.
    """
    tasks, all_bits, rows = schedule[0], schedule[1], schedule[2]
    turn = (tl.cast(start, tl.uint32) // warps.team().to(tl.uint32)).to(tl.int32) & 7
    swap = ((0o73516240 >> 3 * turn) & 7) >> (MOST_PIECE_BITS - piece_bits)
    piece = tl.cast(start, tl.int64) + ((warps.warp() ^ swap) & (warps.team() - 1))
    task, part = piece >> piece_bits, piece.to(tl.int32) & ((1 << piece_bits) - 1)
    bits = tl.load(all_bits + task, piece < stop, other=0).to(tl.int32)
    bits = tl.minimum(bits + piece_bits, WARP_BITS)
    position = tl.load(tasks + task, piece < stop, other=0) + ((part * WARP + warps.lane()) >> bits)
    has_row = position < tl.load(tasks + task + 1, piece < stop, other=0)
    return bits, position, has_row, tl.load(rows + position, has_row, other=0)


@triton.jit
def _make_keys(
    n: tl.tensor,
    levels: tl.tensor,
    widths: tl.tensor,
    depth: tl.tensor,
    is_lower: tl.tensor,
    tile_rows: tl.tensor,
    keys: tl.tensor,
) -> None:
    """From the top: the tile, 32 bits of level, and a byte for `bits`."""
    row = block_of_indices()
    tile = tl.where(is_lower != 0, row, n - 1 - row) // tile_rows
    key = (tile << 40) + (tl.load(levels + row, row < n).to(tl.int64) << 8)
    width = tl.load(widths + row, row < n)
    for bit in tl.static_range(WARP_BITS):
        key += (width > (depth << bit)).to(tl.int64)
    tl.store(keys + row, key, row < n)


@triton.jit
def _mark_tasks(keys: tl.tensor, n: tl.tensor, begins_task: tl.tensor) -> None:
    """A last mark ends the last task."""
    position = block_of_indices()
    key = tl.load(keys + position, position < n, other=0)
    low = tl.zeros((BLOCK,), tl.int32)
    rank = position - first_at_least(keys, low, low + n, key)
    is_marked = ((rank << (key & 7)) % WARP == 0) | (position == n)
    tl.store(begins_task + position, is_marked, position <= n)
