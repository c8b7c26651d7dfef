"""The multicolour ordering: the same as the CPU's, with independent rows coloured at once."""

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda.launch import launch
from mcsparse._cuda.sparse import exchange, warps
from mcsparse._cuda.sparse.layout import DEPTH, Layout
from mcsparse._cuda.sparse.levels import find_levels
from mcsparse._cuda.sparse.pattern import Triangle, entry_rows
from mcsparse._cuda.sparse.rearrange import inverse
from mcsparse._cuda.sparse.schedule import piece_rows, share

TEAM = 32
_WINDOW = tl.constexpr(32)  # the colours that one bit mask covers


def multicolor(indptr: Array, indices: Array) -> Array:
    """Rows by colour, then by number. Each gets the lowest colour that no earlier neighbour has."""
    xp, n = CUDA.xp, len(indptr) - 1
    graph = _earlier_neighbours(indptr, indices)
    layout = Layout(graph, find_levels(graph))
    colors = exchange.unset(n, np.int32)
    arguments = layout.schedule.arguments, layout.starts, layout.columns, colors
    launch(_first_fit, layout.schedule.programs(0, TEAM), *arguments, num_warps=TEAM)
    return xp.argsort(colors[inverse(layout.rows)], kind="stable").astype(np.int32)


def _earlier_neighbours(indptr: Array, indices: Array) -> Triangle:
    xp, n = CUDA.xp, len(indptr) - 1
    rows = entry_rows(indptr, len(indices))
    later, earlier = xp.maximum(rows, indices), xp.minimum(rows, indices)
    edges = xp.unique((later.astype(np.int64) << 32 | earlier)[later != earlier])
    starts = xp.searchsorted(edges, xp.arange(n + 1, dtype=np.int64) << 32).astype(np.int32)
    return Triangle(starts[:-1], starts[1:], edges.astype(np.int32), len(edges), True)


@triton.jit
def _first_fit(
    schedule: tl.tuple, starts: tl.tensor, columns: tl.tensor, colors: tl.tensor
) -> None:
    first, stop, own = share(schedule, tl.program_id(0), 0)
    for start in range(first, stop, warps.team()):
        bits, position, is_open, _row = piece_rows(schedule, start, stop, 0)
        member = warps.member(bits)
        entry = tl.load(starts + position, is_open, other=0) + member
        left = tl.load(starts + position + 1, is_open, other=0) - entry
        lowest = 0
        while warps.any_lane(is_open):
            taken = member * 0
            for done in range(0, warps.maximum(left), (1 << bits) * DEPTH):
                needed = ()
                for t in tl.static_range(DEPTH):
                    offset = done + (t << bits)
                    needed += (tl.load(columns + entry + offset, offset < left, other=-1),)
                known = exchange.wait(colors, 1, needed, own, 1)
                for t in tl.static_range(DEPTH):
                    place = known[t][0] - lowest
                    counts = (needed[t] >= 0) & (place >= 0) & (place < _WINDOW)
                    taken |= counts.to(tl.int32) << (place & (_WINDOW - 1))
            for bit in range(bits):
                taken |= warps.shuffle(taken, tl.cast(1 << bit, tl.int32), "bfly")
            free = (taken.to(tl.uint32) + 1) & (taken ^ -1).to(tl.uint32)  # the lowest clear bit
            exponent = (free.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127
            warps.write(colors + position, lowest + exponent, is_open & (free != 0) & (member == 0))
            is_open &= free == 0
            lowest += _WINDOW
