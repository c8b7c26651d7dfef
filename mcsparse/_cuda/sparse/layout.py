"""A triangle's rows in the order of work: by tile if there are tiles, then by level.

A row's place in that order is its position. The rows of a task, which is one warp's work, share a
level and a width: each gets ``2**bits`` lanes, enough to hold it at `DEPTH` entries a lane, or else
the whole warp. A kernel that wants more lanes for each row cuts each task into pieces.
"""

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import launch
from mcsparse._cuda.sparse import tiling, warps
from mcsparse._cuda.sparse.levels import Triangle, find_levels
from mcsparse._cuda.sparse.pattern import BLOCK, block_of_indices, blocks, first_at_least
from mcsparse._cuda.sparse.warps import WARP, WARP_BITS

DEPTH = tl.constexpr(4)
MOST_PIECE_BITS = tl.constexpr(3)
_PACKED_TASKS = tl.constexpr(4)


class Layout:
    """Given `indptr`, each row also gets room for all its entries there in twice the lanes."""

    def __init__(self, triangle: Triangle, indptr: Array | None = None) -> None:
        xp, (firsts, stops, indices, is_lower) = CUDA.xp, triangle
        n, levels = len(firsts), find_levels(triangle)
        self.n_levels = int(levels.max()) + 1 if n else 0
        self.n_entries = int((stops - firsts).sum())
        tile_rows = tiling.tile_rows(levels, self.n_levels, self.n_entries)

        keys, sorted_keys = xp.empty(n, np.int64), xp.empty(n, np.int64)
        tiles = int(is_lower), tile_rows or n
        launch(_make_keys, blocks(n), n, levels, firsts, stops, indptr, *tiles, keys)
        self.rows, positions = xp.empty(n, np.int32), xp.empty(n, np.int32)
        lengths, begins_task = xp.zeros(n + 1, np.int32), xp.ones(n + 1, bool)
        sorted_arrays = self.rows, positions, lengths, sorted_keys
        launch(_arrange, blocks(n), n, xp.argsort(keys), keys, firsts, stops, *sorted_arrays)
        launch(_mark_tasks, blocks(n), sorted_keys, np.int32(n), begins_task)
        self.starts = lengths.cumsum(dtype=np.int32)
        self.tasks = xp.flatnonzero(begins_task).astype(np.int32)
        self.bits = sorted_keys.take(self.tasks[:-1]).astype(np.int8)
        self.columns = positions.take(self.pack(indices, firsts))

        edges = np.append(np.arange(0, n, tile_rows), n) if tile_rows else np.empty(0)
        self.tiles = xp.searchsorted(self.tasks, xp.asarray(edges.astype(np.int32)))
        sizes = len(self.bits), np.int32(bool(tile_rows))
        self.schedule = self.tasks, self.bits, self.rows, self.tiles, *sizes

    @property
    def nbytes(self) -> int:
        arrays = self.tasks, self.bits, self.rows, self.tiles, self.starts, self.columns
        return sum(array.nbytes for array in arrays)

    def programs(self, piece_bits: int, team: int) -> int:
        """One for each tile, or without tiles, a warp for each piece."""
        if len(self.tiles):
            return len(self.tiles) - 1
        return triton.cdiv(len(self.bits) << piece_bits, team)

    def pack(self, data: Array, edges: Array, from_stops: bool = False) -> Array:
        """The triangle's part of CSR `data`, in this order. `edges` are its firsts or stops."""
        packed = CUDA.xp.empty(self.n_entries, data.dtype)
        arguments = self.tasks, self.bits, self.rows, self.starts, data, edges, np.int32(from_stops)
        grid, parts = triton.cdiv(len(self.bits), _PACKED_TASKS.value), scalars.parts(data.dtype)
        launch(_pack, grid, *arguments, len(self.bits), packed, PARTS=parts)
        return packed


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
    firsts: tl.tensor,
    stops: tl.tensor,
    indptr: tl.tensor,
    is_lower: tl.tensor,
    tile_rows: tl.tensor,
    keys: tl.tensor,
) -> None:
    """From the top: the tile, 32 bits of level, and a byte for `bits`."""
    row = block_of_indices()
    tile = tl.where(is_lower != 0, row, n - 1 - row) // tile_rows
    key = (tile << 40) + (tl.load(levels + row, row < n).to(tl.int64) << 8)
    width = tl.load(stops + row, row < n) - tl.load(firsts + row, row < n)
    if indptr is not None:
        length = tl.load(indptr + row + 1, row < n) - tl.load(indptr + row, row < n)
        width = tl.maximum(width, tl.cdiv(length, 2))
    for bit in tl.static_range(WARP_BITS):
        key += (width > (DEPTH << bit)).to(tl.int64)
    tl.store(keys + row, key, row < n)


@triton.jit
def _arrange(
    n: tl.tensor,
    order: tl.tensor,
    keys: tl.tensor,
    firsts: tl.tensor,
    stops: tl.tensor,
    rows: tl.tensor,
    positions: tl.tensor,
    lengths: tl.tensor,
    sorted_keys: tl.tensor,
) -> None:
    position = block_of_indices()
    inside = position < n
    row = tl.load(order + position, inside, other=0)
    tl.store(rows + position, row, inside)
    tl.store(positions + row, position, inside)
    tl.store(lengths + position + 1, tl.load(stops + row) - tl.load(firsts + row), inside)
    tl.store(sorted_keys + position, tl.load(keys + row), inside)


@triton.jit
def _mark_tasks(keys: tl.tensor, n: tl.tensor, begins_task: tl.tensor) -> None:
    position = block_of_indices()
    key = tl.load(keys + position, position < n, other=0)
    low = tl.zeros((BLOCK,), tl.int32)
    rank = position - first_at_least(keys, low, low + n, key)
    tl.store(begins_task + position, (rank << (key & 7)) % WARP == 0, position < n)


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
