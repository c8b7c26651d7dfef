"""One triangular sweep: each row waits for the unknowns that it needs, and nothing else."""

from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import ceil_div, launch
from mcsparse._cuda.scalars import Number
from mcsparse._cuda.sparse import exchange, warps
from mcsparse._cuda.sparse.layout import DEPTH, Layout
from mcsparse._cuda.sparse.schedule import MOST_PIECE_BITS, piece_rows, share

TEAM = 32
_ONE_COLUMN = tl.constexpr(1), tl.constexpr(0)

# The bits of the kernel's `options`. They are not constants, so that one compilation serves all.
_SCALES_FIRST, _SCALES_LAST, _MAPS_B, _MAPS_OUT = (tl.constexpr(1 << bit) for bit in range(4))


class Sweep(NamedTuple):
    """A unit triangle, and a scale by position to apply before it is solved, or after."""

    layout: Layout
    values: Array
    scale: Array | None
    scales_last: bool = False

    def run(
        self, b: Array, b_rows: Array | None, out: Array, out_rows: Array | None, work: Array
    ) -> None:
        """`b`, `out` and the unset `work` have the same size: n rows of some columns."""
        layout, options = self.layout, 0
        scale, maps = self.values, [layout.rows, layout.rows]  # stand-ins, which are not read
        if self.scale is not None:
            scale, options = self.scale, (_SCALES_LAST if self.scales_last else _SCALES_FIRST).value
        if b_rows is not None:
            maps[0], options = b_rows, options | _MAPS_B.value
        if out_rows is not None:
            maps[1], options = out_rows, options | _MAPS_OUT.value
        n_columns = b.size // len(layout.rows)
        column_bits = min((n_columns - 1).bit_length(), MOST_PIECE_BITS.value)
        block = (np.int32(n_columns), np.int32(column_bits)) if n_columns > 1 else _ONE_COLUMN
        launch(
            _sweep,
            layout.schedule.programs(column_bits, TEAM) * ceil_div(n_columns, 1 << column_bits),
            *(layout.schedule.arguments, layout.starts, layout.columns, self.values, scale),
            *(b, out, *maps, work, np.int32(options), *block),
            PARTS=scalars.parts(self.values.dtype),
            num_warps=TEAM,
        )


@triton.jit
def _sweep(
    schedule: tl.tuple,
    starts: tl.tensor,
    columns: tl.tensor,
    values: tl.tensor,
    scales: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    b_rows: tl.tensor,
    out_rows: tl.tensor,
    work: tl.tensor,
    options: tl.tensor,
    n_columns: tl.tensor,
    column_bits: tl.tensor,
    PARTS: tl.constexpr,
) -> None:
    """The unknowns pass between rows through `work`, by position, where polls coalesce.

    Neighbouring lanes take ``2**column_bits`` columns of a block; further programs take the rest.
    """
    n_groups = ((n_columns - 1) >> column_bits) + 1
    column = (tl.program_id(0) % n_groups << column_bits) + warps.member(column_bits)
    b, out, work = b + column * PARTS, out + column * PARTS, work + column * PARTS
    first, stop, own = share(schedule, tl.program_id(0) // n_groups, column_bits)
    for start in range(first, stop, warps.team()):
        bits, position, has_row, row = piece_rows(schedule, start, stop, column_bits)
        entry = tl.load(starts + position, has_row, other=0)
        end = tl.load(starts + position + 1, has_row, other=0)
        member = warps.member(bits) >> column_bits
        leads = has_row & (column < n_columns) & (member == 0)
        entry += member
        left, spacing = tl.where(column < n_columns, end - entry, 0), 1 << (bits - column_bits)
        source = tl.load(b_rows + row, leads & ((options & _MAPS_B) != 0), other=row)
        target = tl.load(out_rows + row, leads & ((options & _MAPS_OUT) != 0), other=row)
        given = exchange.load(b, exchange.spaced(source, n_columns), leads, PARTS)
        is_scaled = (options & (_SCALES_FIRST | _SCALES_LAST)) != 0
        scale = _load_as(scales, position, leads & is_scaled, given)
        needed, weights = _entries(columns, values, entry, left, spacing, given)
        x = scalars.where((options & _SCALES_FIRST) != 0, scalars.mul(scale, given), given)
        while warps.any_lane(left > DEPTH * spacing):
            x = _reduced(x, weights, exchange.wait(work, n_columns, needed, own, PARTS))
            entry, left = entry + DEPTH * spacing, left - DEPTH * spacing
            needed, weights = _entries(columns, values, entry, left, spacing, given)
        x = _reduced(x, weights, exchange.wait(work, n_columns, needed, own, PARTS))
        x = exchange.lane_total(x, column_bits, bits)
        exchange.publish(work, exchange.spaced(position, n_columns), x, leads)
        x = scalars.where((options & _SCALES_LAST) != 0, scalars.mul(scale, x), x)
        exchange.store(out, exchange.spaced(target, n_columns), x, leads)


@triton.jit
def _entries(
    columns: tl.tensor,
    values: tl.tensor,
    entry: tl.tensor,
    left: tl.tensor,
    spacing: tl.tensor,
    like: Number,
) -> tl.tuple:
    needed, weights = (), ()
    for t in tl.static_range(DEPTH):
        needed += (tl.load(columns + (entry + t * spacing), t * spacing < left, other=-1),)
        weights += (_load_as(values, entry + t * spacing, t * spacing < left, like),)
    return needed, weights


@triton.jit
def _reduced(x: Number, weights: tl.tuple, known: tl.tuple) -> Number:
    for t in tl.static_range(DEPTH):
        x = scalars.sub_product(x, weights[t], known[t])
    return x


@triton.jit
def _load_as(pointer: tl.tensor, index: tl.tensor, mask: tl.tensor, like: Number) -> Number:
    return scalars.cast(exchange.load(pointer, index, mask, len(like)), like[0].dtype)
