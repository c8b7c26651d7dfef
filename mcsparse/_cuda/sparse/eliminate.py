"""IC(0) and ILU(0) in the stored form of `mcsparse._sparse.interface`, on the CSR pattern.

A warp takes one task. A row's entries go round its lanes, into a few slots in each. One that is too
long for the slots of a whole warp goes in chunks, which wait in a stash for its pivot.
"""

from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import launch
from mcsparse._cuda.scalars import Number
from mcsparse._cuda.sparse import exchange, pivots, updates, warps
from mcsparse._cuda.sparse.levels import Levels
from mcsparse._cuda.sparse.schedule import LaneRequirement, Schedule, piece_rows, row_at, share
from mcsparse._cuda.sparse.structure import Structure
from mcsparse._cuda.sparse.warps import WARP
from mcsparse._sparse.interface import DIAGONAL_ROUNDING, PIVOT_ROUNDING, FactorSpec

LONGEST_ROW = 1024  # a row's time grows with the square of its length
TEAM = 8
_LONG_MEAN_ROW = 48
_LEAD_LEVELS = 14  # enough that each row is ready when its last source arrives


class FactorSchedule:
    """The schedule that IC and ILU share, and the slots that each of them needs in a lane."""

    def __init__(self, structure: Structure, levels: Levels) -> None:
        lower, upper = structure.survey.lower, structure.survey.upper
        mean_row = len(structure.indices) / max(structure.n, 1)
        few, many = 1, 2
        if mean_row > _LONG_MEAN_ROW:
            few, many = 2, 3 if structure.longest_row["ilu"] <= 3 * WARP.value else 4
        self.slots = {"ic": few, "ilu": many}
        requirements = (
            LaneRequirement(lower.firsts, lower.stops, few),
            LaneRequirement(lower.firsts, upper.stops, many),
        )
        self.schedule = Schedule(levels, requirements)
        self.lead = min(
            _LEAD_LEVELS * structure.n // max(levels.n_levels, 1) + WARP.value, structure.n
        )


class Elimination(NamedTuple):
    """Arrays that are complete, up to any structural zero, once the device has caught up."""

    factor: Array
    first_bad: Array  # one row, or -1 if none is bad
    bad_pivots: Array
    is_boosted: Array | None


def eliminate(
    structure: Structure, order: FactorSchedule, data: Array, spec: FactorSpec
) -> Elimination:
    xp, is_ic = CUDA.xp, spec.kind == "ic"
    limit = structure.n if structure.structural_zero is None else structure.structural_zero
    slots = order.slots[spec.kind]
    first_bad, bad_pivots = exchange.unset(1, np.int32), xp.empty(structure.n, data.dtype)
    stash = xp.empty_like(data) if structure.longest_row[spec.kind] > slots * WARP.value else None
    is_boosted = xp.zeros(structure.n, np.int32) if spec.boost else None
    tolerance, value = spec.boost or (0.0, 0j)
    epsilon = float(np.finfo(data.dtype).eps)
    factor = exchange.unset(len(data), data.dtype)
    # IC has no use for the upper triangle, so it keeps the adjoint there if the pattern allows.
    partners = structure.diagonal, structure.survey.upper.stops, structure.indices, factor
    if is_ic and (own_pattern := structure.adjoint(True).own_pattern):
        indptr, indices = own_pattern
        partners = indptr, indptr[1:], indices, exchange.unset(len(indices), data.dtype)
    launch(
        _eliminate,
        order.schedule.programs(0, TEAM),
        *(order.schedule.arguments, np.int32(order.lead), np.int32(limit)),
        *(
            (structure.indptr, structure.diagonal, structure.indices),
            partners,
            data,
            1.0 + spec.shift,
        ),
        *(factor, stash),
        (PIVOT_ROUNDING * epsilon, DIAGONAL_ROUNDING * epsilon),
        *((float(tolerance), value.real, value.imag), is_boosted, first_bad, bad_pivots),
        IS_IC=is_ic,
        SLOTS=slots,
        PARTS=scalars.parts(data.dtype),
        num_warps=TEAM,
        maxnreg=_registers(slots, data.dtype, is_ic),
    )
    return Elimination(factor, first_bad, bad_pivots, is_boosted)


def _registers(slots: int, dtype: np.dtype, is_ic: bool) -> int:
    """Measured. Left to itself, the assembler spills some, which lengthens each row's wait."""
    if dtype.kind == "c":
        return 80 if slots == 1 else 128
    return {(1, True): 64, (2, False): 80}.get((slots, is_ic), 128)


@triton.jit
def _eliminate(
    schedule: tl.tuple,
    lead: tl.tensor,
    limit: tl.tensor,
    pattern: tl.tuple,
    partners: tl.tuple,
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
    SLOTS: tl.constexpr,
    PARTS: tl.constexpr,
) -> None:
    indptr, diagonal, indices = pattern
    first_task, stop_task, _own = share(schedule, tl.program_id(0), 0)
    bits, position, has_row, row = piece_rows(schedule, first_task, stop_task, 0)
    has_row &= row < limit
    member = warps.member(bits)
    first = tl.load(indptr + row, has_row, other=0)
    middle = tl.load(diagonal + row, has_row, other=0)
    stop = middle if IS_IC else tl.load(indptr + row + 1, has_row, other=0)
    on_diagonal = exchange.load(data, middle, has_row, PARTS)
    start = scalars.scale(on_diagonal, diagonal_factor.to(data.dtype.element_ty))

    diagonals, _stops, _columns, published = partners
    gate = _gate(schedule, position, has_row, lead, limit, diagonals)
    scale_slot = tl.load(diagonals + row, has_row, other=0)
    pivot, entries = start, _slots(first + member, bits, SLOTS)
    w = [start for _ in entries]
    n_chunks = 1 if stash is None else tl.cdiv(warps.maximum(stop - first), SLOTS * WARP)
    for chunk in range(n_chunks):
        entries = _slots(first + chunk * SLOTS * WARP + member, bits, SLOTS)
        columns = [tl.load(indices + entry, entry < stop, other=-1) for entry in entries]
        w = [exchange.load(data, entry, entry < stop, PARTS) for entry in entries]
        if not IS_IC:
            w = _with_diagonal(w, entries, middle, start)
        if stash is not None:
            owner = row, bits, gate
            n_stashed = warps.maximum(tl.minimum(entries[0] - member, middle) - first)
            for done in range(0, n_stashed, WARP):
                entry = first + done + member
                source = tl.load(indices + entry, entry < middle, other=-1)
                stashed = exchange.load(stash, entry, entry < middle, PARTS)
                w = updates.subtract(w, columns, source, stashed, owner, partners, IS_IC)
        for slot in tl.static_range(SLOTS):
            k = tl.where(entries[slot] < middle, columns[slot], -1)
            owner = row, bits, gate
            rest = updates.subtract(w[slot:], columns[slot:], k, None, owner, partners, IS_IC)
            w, gate = w[:slot] + rest, updates.opened(gate)
        pivot = _pivot_after(pivot, w, middle - (entries[0] - member), bits, IS_IC)
        if stash is not None:
            for slot in tl.static_range(SLOTS):
                exchange.store(stash, entries[slot], w[slot], entries[slot] < stop)
            warps.synchronize()

    if is_boosted is not None:
        pivot = pivots.boosted(pivot, boost, is_boosted + row, has_row & (member == 0))
    scale, is_good = pivots.row_scale(pivot, IS_IC), scalars.is_finite(pivot)
    if IS_IC:
        exchange.publish(published, scale_slot, scale, has_row & (member == 0))
        exchange.publish(factor, middle, scale, has_row & (member == 0))
        is_good &= pivots.suits_cholesky(pivot[0], start[0], on_diagonal, roundings)
        is_good &= scalars.is_finite(scale)
    for slot in tl.static_range(SLOTS):
        is_good &= _finish(w[slot], entries[slot], middle, stop, pivot, scale, factor, IS_IC)
    if stash is not None:
        for done in range(0, (n_chunks - 1) * SLOTS * WARP, WARP):
            early = first + done + member
            kept = exchange.load(stash, early, early < stop, PARTS)
            is_good &= _finish(kept, early, middle, stop, pivot, scale, factor, IS_IC)

    reported = pivots.as_parts(pivot[0], PARTS) if IS_IC else pivot
    exchange.store(bad_pivots, row, reported, has_row & ~is_good)
    warps.write_minimum(first_bad, row, has_row & ~is_good)


@triton.jit
def _gate(
    schedule: tl.tuple,
    position: tl.tensor,
    has_row: tl.tensor,
    lead: tl.tensor,
    limit: tl.tensor,
    diagonals: tl.tensor,
) -> tl.tensor:
    """In the first lane, the slot for the scale of the row `lead` positions earlier; else -1.

    Rows that polled long before their turn would crowd out the others' loads. So each warp first
    watches just that one number.
    """
    is_gated = has_row & (warps.lane() == 0) & (position >= lead)
    leader = row_at(schedule, position - lead, is_gated)
    return tl.load(diagonals + leader, is_gated & (leader < limit), other=-1)


@triton.jit
def _slots(entry: tl.tensor, bits: tl.tensor, SLOTS: tl.constexpr) -> tl.tuple:
    entries = []
    for slot in tl.static_range(SLOTS):
        entries += [entry + (slot << bits)]
    return entries


@triton.jit
def _with_diagonal(w: tl.tuple, entries: tl.tuple, middle: tl.tensor, value: Number) -> tl.tuple:
    result = []
    for slot in tl.static_range(len(w)):
        result += [scalars.where(entries[slot] == middle, value, w[slot])]
    return result


@triton.jit
def _pivot_after(
    pivot: Number, w: tl.tuple, place: tl.tensor, bits: tl.tensor, IS_IC: tl.constexpr
) -> Number:
    """The pivot, given one more finished chunk, in which the diagonal would have this `place`."""
    if IS_IC:
        squares = scalars.abs2(w[0])
        for slot in tl.static_range(1, len(w)):
            squares += scalars.abs2(w[slot])
        total = exchange.lane_total((squares,), 0, bits)
        return scalars.sub(pivot, pivots.as_parts(total[0], len(pivot)))
    else:
        held, mask = pivot, (1 << bits) - 1
        for slot in tl.static_range(len(w)):
            held = scalars.where(place >> bits == slot, w[slot], held)
        return exchange.from_lane(held, (warps.lane() & ~mask) + (place & mask))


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
        quotient = pivots.quotient(w[0].to(tl.float64), pivot[0].to(tl.float64))
        value = (tl.where(entry == middle, scale[0], quotient.to(w[0].dtype)),)
    else:
        is_pivot = scalars.abs1(scalars.sub(w, pivot)) == 0
        value = scalars.where(is_pivot, scalars.constant(1, w), scalars.mul(scale, w))
        value = scalars.where(entry == middle, scale, value)
    exchange.publish(factor, entry, value, entry < stop)
    return scalars.is_finite(value) | (entry >= stop)
