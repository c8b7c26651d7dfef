"""IC(0) and ILU(0) in the stored form of `mcsparse._sparse.interface`, on the CSR pattern.

Each entry of a row has a lane. For each column k left of the diagonal in turn, the lane of every
later column j subtracts the row's entry k times a finished entry, if the pattern has one: (k, j)
for ILU, and the conjugate of (j, k) for IC. The lanes look for a batch of those entries before
they wait for them, so that little is left to do once they arrive.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import launch
from mcsparse._cuda.scalars import Number
from mcsparse._cuda.sparse import exchange, pivots, warps
from mcsparse._cuda.sparse.layout import piece_rows, share
from mcsparse._cuda.sparse.warps import WARP
from mcsparse._sparse.breakdown import DIAGONAL_ROUNDING, PIVOT_ROUNDING
from mcsparse._sparse.interface import Recipe

if TYPE_CHECKING:
    from mcsparse._cuda.sparse.plan import Plan

LONGEST_ROW = 1024  # a row's time grows with the square of its length
TEAM = 32
BATCH = 4  # TUNE


class Elimination(NamedTuple):
    """Arrays that are complete, up to any structural zero, once the device has caught up."""

    factor: Array
    first_bad: Array  # one row: n if none is bad
    bad_pivots: Array
    is_boosted: Array | None


def eliminate(plan: "Plan", data: Array, recipe: Recipe) -> Elimination:
    xp, layout, is_ic = CUDA.xp, plan.layout(True), recipe.kind == "ic"
    limit = plan.n if plan.structural_zero is None else plan.structural_zero
    factor = exchange.unset(len(data), data.dtype)
    first_bad, bad_pivots = xp.full(1, plan.n, np.int32), xp.empty(plan.n, data.dtype)
    stash = xp.empty_like(data) if plan.longest_row(recipe.kind) > WARP.value else None
    is_boosted = xp.zeros(plan.n, np.int32) if recipe.boost else None
    tolerance, value = recipe.boost or (0.0, 0j)
    epsilon, piece_bits = float(np.finfo(data.dtype).eps), 2 if is_ic else 3
    team = TEAM if data.dtype.kind == "f" else triton.cdiv(TEAM, 2)  # for twice the registers
    launch(
        _eliminate,
        layout.programs(piece_bits, team),
        *(layout.schedule, np.int32(limit)),
        *((plan.indptr, plan.diagonal, plan.indices), data, 1.0 + recipe.shift, factor, stash),
        (PIVOT_ROUNDING * epsilon, DIAGONAL_ROUNDING * epsilon),
        *((float(tolerance), value.real, value.imag), is_boosted, first_bad, bad_pivots),
        IS_IC=is_ic,
        PIECE_BITS=piece_bits,
        BATCH=BATCH,
        PARTS=scalars.parts(data.dtype),
        num_warps=team,
    )
    return Elimination(factor, first_bad, bad_pivots, is_boosted)


@triton.jit
def _eliminate(
    schedule: tl.tuple,
    limit: tl.tensor,
    pattern: tl.tuple,
    data: tl.tensor,
    diagonal_factor: tl.tensor,
    factor: tl.tensor,
    stash: tl.tensor,
    roundings: tl.tuple,
    boost: tl.tuple,
    is_boosted: tl.tensor,
    first_bad: tl.tensor,
    bad_pivots: tl.tensor,
    IS_IC: tl.constexpr,
    PIECE_BITS: tl.constexpr,
    BATCH: tl.constexpr,
    PARTS: tl.constexpr,
) -> None:
    """A row longer than a warp goes in chunks, which wait in `stash` for its pivot."""
    indptr, diagonal, _ = pattern
    first_piece, stop_piece, first_row = share(schedule, tl.program_id(0), PIECE_BITS)
    own = tl.load(indptr + first_row)
    for piece in range(first_piece, stop_piece, warps.team()):
        bits, _position, has_row, row = piece_rows(schedule, piece, stop_piece, PIECE_BITS)
        has_row &= row < limit
        if warps.any_lane(has_row):
            member = warps.lane() & ((1 << bits) - 1)
            first = tl.load(indptr + row, has_row, other=0)
            middle = tl.load(diagonal + row, has_row, other=0)
            stop = middle if IS_IC else tl.load(indptr + row + 1, has_row, other=0)
            on_diagonal = exchange.load(data, middle, has_row, PARTS)
            start = scalars.scale(on_diagonal, diagonal_factor.to(data.dtype.element_ty))

            pivot, w, entry, bounds = start, start, first + member, (first, middle, stop)
            n_chunks = 1 if stash is None else tl.cdiv(warps.maximum(stop - first), WARP)
            for chunk in range(n_chunks):
                entry = first + chunk * WARP + member
                w = exchange.load(data, entry, entry < stop, PARTS)
                if not IS_IC:
                    w = scalars.where(entry == middle, start, w)
                w = _updated(w, pattern, bounds, entry, factor, own, stash, IS_IC, BATCH)
                if IS_IC:
                    squares = exchange.lane_total((scalars.abs2(w),), 0, bits)
                    pivot = scalars.sub(pivot, pivots.as_parts(squares[0], PARTS))
                else:
                    holder = middle - entry + warps.lane()
                    is_held = (holder >= 0) & (holder < WARP)
                    pivot = scalars.where(is_held, exchange.from_lane(w, holder), pivot)
                if stash is not None:
                    exchange.store(stash, entry, w, entry < stop)
                    warps.synchronize()

            if is_boosted is not None:
                pivot = pivots.boosted(pivot, boost, is_boosted + row, has_row & (member == 0))
            scale = pivots.row_scale(pivot, IS_IC)
            is_good = _finish(w, entry, middle, stop, pivot, scale, factor, IS_IC)
            if IS_IC:
                exchange.publish(factor, middle, scale, has_row & (member == 0))
                is_good &= pivots.suits_cholesky(pivot[0], start[0], on_diagonal, roundings)
                is_good &= scalars.is_finite(scale)
            if stash is not None:
                for chunk in range(n_chunks - 1):
                    entry = first + chunk * WARP + member
                    w = exchange.load(stash, entry, entry < stop, PARTS)
                    is_good &= _finish(w, entry, middle, stop, pivot, scale, factor, IS_IC)

            is_bad = has_row & ~(is_good & scalars.is_finite(pivot))
            reported = pivots.as_parts(pivot[0], PARTS) if IS_IC else pivot
            exchange.store(bad_pivots, row, reported, is_bad)
            warps.write_minimum(first_bad, row, is_bad)


@triton.jit
def _updated(
    w: Number,
    pattern: tl.tuple,
    bounds: tl.tuple,
    entry: tl.tensor,
    factor: tl.tensor,
    own: tl.tensor,
    stash: tl.tensor,
    IS_IC: tl.constexpr,
    BATCH: tl.constexpr,
) -> Number:
    """A chunk of each row after all its updates. For IC, entry j is also scaled by row j's S."""
    indptr, diagonal, indices = pattern
    first, middle, stop = bounds
    lane = warps.lane()
    column = tl.load(indices + entry, entry < stop, other=0)
    if IS_IC:
        given, w = w, scalars.constant(0, w)
        own_first = tl.load(indptr + column, entry < stop, other=0)
        own_middle = tl.load(diagonal + column, entry < stop, other=0)
    for done in range(0, warps.maximum(tl.minimum(middle, entry + 1) - first), BATCH):
        searches = ()
        for t in tl.static_range(BATCH):
            source = first + done + t
            takes_part = (source < middle) & (source < entry) & (entry < stop)
            k = tl.load(indices + source, takes_part, other=0)
            if IS_IC:
                searches += ((own_first, tl.where(takes_part, own_middle - own_first, 0), k),)
            else:
                low = tl.load(diagonal + k, takes_part, other=-1) + 1
                searches += ((low, tl.load(indptr + k + 1, takes_part, other=0) - low, column),)
        places = _find(indices, searches)
        if IS_IC:
            is_due = (entry - first >= done) & (entry - first < done + BATCH) & (entry < stop)
            places += (tl.where(is_due, own_middle, -1),)
        finished = exchange.wait(factor, 1, places, own, len(w))
        if IS_IC:
            w = scalars.add(w, scalars.scale(given, finished[BATCH][0]))
        for t in tl.static_range(BATCH):
            source = first + done + t
            holder = source - entry + lane
            multiplier = exchange.from_lane(w, holder)
            if stash is not None:
                is_stashed = (holder < 0) & (places[t] >= 0)
                stashed = exchange.load(stash, source, is_stashed, len(w))
                multiplier = scalars.where(is_stashed, stashed, multiplier)
            other = scalars.conj(finished[t]) if IS_IC else finished[t]
            w = scalars.where(places[t] >= 0, scalars.sub_product(w, multiplier, other), w)
    return w


@triton.jit
def _find(indices: tl.tensor, searches: tl.tuple) -> tl.tuple:
    """For each (low, count, target), where that stretch of `indices` holds the target, or -1.

    The binary searches go in step, so that their loads overlap.
    """
    counts = searches[0][1]
    for t in tl.static_range(1, len(searches)):
        counts = tl.maximum(counts, searches[t][1])
    longest = warps.maximum(counts)
    while longest > 1:
        searches = [_halved(indices, search) for search in searches]
        longest -= longest >> 1
    return [
        tl.where(tl.load(indices + search[0], search[1] > 0, other=-1) == search[2], search[0], -1)
        for search in searches
    ]


@triton.jit
def _halved(indices: tl.tensor, search: tl.tuple) -> tl.tuple:
    low, count, target = search
    half = count >> 1
    probe = tl.load(indices + (low + half), half > 0, other=0)
    return tl.where(probe <= target, low + half, low), count - half, target


@triton.jit
def _finish(
    w: Number,
    entry: tl.tensor,
    middle: tl.tensor,
    stop: tl.tensor,
    pivot: Number,
    scale: Number,
    factor: tl.tensor,
    IS_IC: tl.constexpr,
) -> tl.tensor:
    """Publish a chunk of each row, scaled. Returns whether each lane's entry is finite."""
    if IS_IC:
        value = scalars.mul(scale, w)
    elif len(w) == 1:  # equal rows must cancel exactly, so that their zero pivot is seen
        numerator = tl.where(entry == middle, 1.0, w[0].to(tl.float64))
        value = ((numerator / pivot[0].to(tl.float64)).to(w[0].dtype),)
    else:
        is_pivot = scalars.abs1(scalars.sub(w, pivot)) == 0
        value = scalars.where(is_pivot, scalars.constant(1, w), scalars.mul(scale, w))
        value = scalars.where(entry == middle, scale, value)
    exchange.publish(factor, entry, value, entry < stop)
    return scalars.is_finite(value) | (entry >= stop)
