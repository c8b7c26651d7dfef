"""Rows in the order of work: by tile if there are tiles, then by level.

A row's place in that order is its position. The rows of a task, which is one warp's work, share a
level and a width: each gets ``2**bits`` lanes, as many as it requires, or else the whole warp.
A kernel that wants more lanes for each row cuts each task into pieces.
"""

from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda.launch import ceil_div, launch
from mcsparse._cuda.sparse import warps
from mcsparse._cuda.sparse.blockwise import BLOCK, block_of_indices, blocks, first_at_least
from mcsparse._cuda.sparse.levels import Levels
from mcsparse._cuda.sparse.warps import WARP, WARP_BITS

MOST_PIECE_BITS = tl.constexpr(3)
_REVERSED_BITS = tl.constexpr(0o73516240)  # digit k is the three bits of k, reversed
_KEYS_PER_LEVEL = tl.constexpr(8)  # one for each value of `bits`


class LaneRequirement(NamedTuple):
    """Row i's lanes must hold ``stops[i] - firsts[i]`` entries, at `depth` entries each."""

    firsts: Array
    stops: Array
    depth: int


class Schedule:
    """Tiles have `tile_rows` consecutive rows, and start at the last row unless `is_lower`.

    If given, `positions` receives each row's position, and `starts` the sum of the first
    requirement's entries before each position.
    """

    def __init__(
        self,
        levels: Levels,
        requirements: tuple[LaneRequirement, ...],
        tile_rows: int | None = None,
        is_lower: bool = True,
        positions: Array | None = None,
        starts: Array | None = None,
    ) -> None:
        xp, n = CUDA.xp, len(levels.of_rows)
        tile = tile_rows or max(n, 1)
        n_tiles, tile_keys = ceil_div(n, tile), levels.n_levels * _KEYS_PER_LEVEL.value
        # A radix sort takes a pass for each byte.
        keys = xp.empty(n, np.promote_types(np.min_scalar_type(-n_tiles * tile_keys), np.int16))
        tiling = int(is_lower), tile, tile_keys
        launch(_make_keys, blocks(n), n, levels.of_rows, requirements, *tiling, keys)
        self.rows, counts = xp.empty(n, np.int32), xp.empty(n + 1, np.int64)
        arguments = np.int32(n), keys, keys.argsort(), requirements[0], self.rows, positions, counts
        launch(_arrange, blocks(n + 1), *arguments)
        totals = counts.cumsum()
        n_tasks = (totals[n].item() >> 32) - 1
        self.tasks, self.bits = xp.empty(n_tasks + 1, np.int32), xp.empty(n_tasks, np.int8)
        self._tiles = xp.empty(n_tiles + 1, np.int64)
        self._is_tiled = bool(tile_rows)
        arrays = self.tasks, self.bits, self.rows, self._tiles
        launch(_list_tasks, blocks(n + 1), n, keys, totals, tile, arrays, starts)
        self.arguments = *arrays, n_tasks, np.int32(self._is_tiled)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.tasks, self.bits, self.rows, self._tiles))

    def programs(self, piece_bits: int, team: int) -> int:
        """One for each tile, or without tiles, a warp for each piece."""
        if self._is_tiled:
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
    tasks, all_bits = schedule[:2]
    turn = (tl.cast(start, tl.uint32) // warps.team().to(tl.uint32)).to(tl.int32) & 7
    swap = ((_REVERSED_BITS >> 3 * turn) & 7) >> (MOST_PIECE_BITS - piece_bits)
    piece = tl.cast(start, tl.int64) + ((warps.warp() ^ swap) & (warps.team() - 1))
    task, part = piece >> piece_bits, piece.to(tl.int32) & ((1 << piece_bits) - 1)
    bits = tl.load(all_bits + task, piece < stop, other=0).to(tl.int32)
    bits = tl.minimum(bits + piece_bits, WARP_BITS)
    position = tl.load(tasks + task, piece < stop, other=0) + ((part * WARP + warps.lane()) >> bits)
    has_row = position < tl.load(tasks + task + 1, piece < stop, other=0)
    return bits, position, has_row, row_at(schedule, position, has_row)


@triton.jit
def row_at(schedule: tl.tuple, position: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(schedule[2] + position, mask, other=0)


@triton.jit
def _make_keys(
    n: tl.tensor,
    levels: tl.tensor,
    requirements: tl.tuple,
    is_lower: tl.tensor,
    tile_rows: tl.tensor,
    tile_keys: tl.tensor,
    keys: tl.tensor,
) -> None:
    """Keys order the rows by tile, then level, then `bits`."""
    row, lanes = block_of_indices(), tl.zeros((BLOCK,), tl.int32)
    key = tl.where(is_lower != 0, row, n - 1 - row) // tile_rows * tile_keys
    key += tl.load(levels + row, row < n).to(tl.int64) * _KEYS_PER_LEVEL
    for k in tl.static_range(len(requirements)):
        _firsts, _stops, depth = requirements[k]
        lanes = tl.maximum(lanes, tl.cdiv(_size(requirements[k], row, row < n), depth).to(tl.int32))
    for bit in tl.static_range(WARP_BITS):
        key += (lanes > 1 << bit).to(tl.int64)
    tl.store(keys + row, key, row < n)


@triton.jit
def _arrange(
    n: tl.tensor,
    keys: tl.tensor,
    order: tl.tensor,
    requirement: tl.tuple,
    rows: tl.tensor,
    positions: tl.tensor,
    counts: tl.tensor,
) -> None:
    """Two counts share an int64, and so one running sum: tasks that begin, and entries passed.

    A last mark ends the last task.
    """
    position, low = block_of_indices(), tl.zeros((BLOCK,), tl.int32)
    row = tl.load(order + position, position < n, other=0)
    tl.store(rows + position, row, position < n)
    if positions is not None:
        tl.store(positions + row, position, position < n)
    key = tl.load(keys + row, position < n, other=0)
    rank = position - first_at_least(keys, low, low + n, key, order)
    begins_task = ((rank << key % _KEYS_PER_LEVEL) % WARP == 0) | (position == n)
    follows = (position > 0) & (position <= n)
    passed = _size(requirement, tl.load(order + position - 1, follows, other=0), follows)
    tl.store(counts + position, (begins_task.to(tl.int64) << 32) + passed, position <= n)


@triton.jit
def _list_tasks(
    n: tl.tensor,
    keys: tl.tensor,
    totals: tl.tensor,
    tile_rows: tl.tensor,
    schedule: tl.tuple,
    starts: tl.tensor,
) -> None:
    tasks, bits, rows, tiles = schedule
    position = block_of_indices()
    total = tl.load(totals + position, position <= n, other=0)
    if starts is not None:
        tl.store(starts + position, total.to(tl.int32), position <= n)
    task = tl.load(totals + position - 1, (position > 0) & (position <= n), other=0) >> 32
    begins_task = total >> 32 > task
    tl.store(tasks + task, position, begins_task)
    has_row = begins_task & (position < n)
    key = tl.load(keys + tl.load(rows + position, has_row, other=0), has_row, other=0)
    tl.store(bits + task, key % _KEYS_PER_LEVEL, has_row)
    begins_tile = begins_task & ((position % tile_rows == 0) | (position == n))
    tl.store(tiles + tl.cdiv(position, tile_rows), task, begins_tile)


@triton.jit
def _size(requirement: tl.tuple, row: tl.tensor, mask: tl.tensor) -> tl.tensor:
    firsts, stops, _depth = requirement
    return tl.load(stops + row, mask, other=0) - tl.load(firsts + row, mask, other=0)
