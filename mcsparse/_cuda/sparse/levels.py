"""The dependency level of each row of a triangle."""

from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._cuda.launch import ceil_div, launch
from mcsparse._cuda.sparse import exchange, warps
from mcsparse._cuda.sparse.pattern import Triangle
from mcsparse._cuda.sparse.warps import PATIENCE, WARP, WARP_BITS

TEAM = 16
_UNKNOWN = tl.constexpr(2**31 - 1)
_BATCH = tl.constexpr(4)


class Levels(NamedTuple):
    of_rows: Array
    n_levels: int


def find_levels(triangle: Triangle) -> Levels:
    """0 for a row that depends on none, else one more than the highest among its columns."""
    firsts, stops, indices, _, is_lower = triangle
    n, step = len(firsts), np.int32(1 if is_lower else -1)
    levels, grid = exchange.unset(n + 1, np.int32), ceil_div(n, TEAM * WARP.value)
    launch(_find_levels, grid, firsts, stops, indices, np.int32(n), step, levels, num_warps=TEAM)
    return Levels(levels[:n], n - levels[n].item() if n else 0)


@triton.jit
def _find_levels(
    firsts: tl.tensor,
    stops: tl.tensor,
    indices: tl.tensor,
    n: tl.tensor,
    step: tl.tensor,
    levels: tl.tensor,
) -> None:
    """A warp takes consecutive rows, a lane each. They may depend on each other, so none blocks.

    A row's link to its neighbour is followed by a scan across the lanes, not through memory.
    The slot after the last row's gets n less the number of levels.
    """
    lane, before = warps.lane(), tl.program_id(0) * warps.team() * WARP
    own = tl.where(step > 0, before, n - 1 - before)  # the program's first row
    is_open = warps.warp() * WARP + lane < n - before
    row = own + step * (warps.warp() * WARP + lane)
    first = tl.load(firsts + row, is_open, other=0)
    left = tl.load(stops + row, is_open, other=0) - first
    entry = tl.where(step > 0, first, first + left - 1)  # the farthest from the diagonal
    nearest = tl.load(indices + entry + step * (left - 1), left > 0)
    is_linked = (left > 0) & (nearest == row - step) & (lane > 0)
    left -= is_linked.to(tl.int32)
    head = _running_max(tl.where(is_linked, 0, lane), lane * 0)
    least, level, polls, columns = lane * 0, -lane, 0, ()
    for _ in tl.static_range(_BATCH):
        columns += (least - 1,)  # those whose levels are awaited
    while warps.any_lane(is_open) & (polls < PATIENCE):
        is_idle, refilled = _highest(columns) < 0, ()
        for t in tl.static_range(_BATCH):
            refilled += (tl.load(indices + entry + step * t, is_idle & (t < left), columns[t]),)
        entry += tl.where(is_idle & (left > 0), step * _BATCH, 0)
        left -= tl.where(is_idle & (left > 0), _BATCH, 0)
        columns, least = _polled(levels, refilled, least, own, step)
        is_known = (_highest(columns) < 0) & (left <= 0)
        level = _running_max(tl.where(is_known, least - lane, _UNKNOWN), head)
        warps.write(levels + row, level + lane, is_open & (level < _UNKNOWN))
        is_open &= level >= _UNKNOWN
        # Idle warps would crowd out those with work, so they watch just one column in each lane.
        awaited = _highest(columns)
        is_stuck = warps.any_lane(is_open) & ~warps.any_lane((awaited < 0) & (left > 0))
        while is_stuck & (polls < PATIENCE):
            is_stuck = ~warps.any_lane(_level_of(levels, awaited, own, step) >= 0)
            polls += 1
    warps.trap(warps.any_lane(is_open))
    warps.write_minimum(levels + n, n - 1 - warps.maximum(level + lane), lane == 0)


@triton.jit
def _polled(
    levels: tl.tensor, columns: tl.tuple, least: tl.tensor, own: tl.tensor, step: tl.tensor
) -> tl.tuple:
    """The columns whose levels are still unknown, and the least level that the others allow."""
    found, remaining = [_level_of(levels, column, own, step) for column in columns], ()
    for t in tl.static_range(_BATCH):
        least = tl.maximum(least, found[t] + 1)
        remaining += (tl.where(found[t] < 0, columns[t], -1),)
    return remaining, least


@triton.jit
def _level_of(levels: tl.tensor, column: tl.tensor, own: tl.tensor, step: tl.tensor) -> tl.tensor:
    """-1 while it is unknown, and for column -1."""
    level, is_own = tl.full((), -1, tl.int32), (column - own) * step >= 0
    level = warps.read(levels + column, (column >= 0) & is_own, level, "cta")
    return warps.read(levels + column, (column >= 0) & ~is_own, level, "gpu")


@triton.jit
def _highest(values: tl.tuple) -> tl.tensor:
    highest = values[0]
    for t in tl.static_range(1, len(values)):
        highest = tl.maximum(highest, values[t])
    return highest


@triton.jit
def _running_max(value: tl.tensor, head: tl.tensor) -> tl.tensor:
    """The maximum over the lanes from `head` to this one."""
    for bit in tl.static_range(WARP_BITS):
        source = tl.maximum(warps.lane() - (1 << bit), head)
        value = tl.maximum(value, warps.shuffle(value, source, "idx"))
    return value
