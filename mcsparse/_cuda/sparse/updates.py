"""The updates that finished rows make to a row that is being factored.

For each column k left of the diagonal in turn, every later entry j subtracts the row's entry k
times a finished entry, if the pattern has one: (k, j) for ILU, and the conjugate of (j, k) for IC.
The lanes look for a batch of those before they wait for them, so that little is left to do once
they arrive.

`partners` lists the columns j of each k, beside the values. For ILU that is the factor itself. For
IC it is the adjoint of the unscaled factor, and from `first_scale` on, each row's S.
"""

import triton
import triton.language as tl

from mcsparse._cuda import scalars
from mcsparse._cuda.scalars import Number
from mcsparse._cuda.sparse import exchange, warps

_SEARCHES = tl.constexpr(8)  # at once; each takes several registers


@triton.jit
def subtract(
    w: tl.tuple,
    columns: tl.tuple,
    source: tl.tensor,
    multiplier: Number,
    row: tl.tensor,
    bits: tl.tensor,
    partners: tl.tuple,
    IS_IC: tl.constexpr,
) -> tl.tuple:
    """Update the entries `w` in these `columns` for each lane's `source`, a column k or -1.

    With no `multiplier`, the sources are the entries `w[0]`. IC scales those as their turn comes,
    and publishes them at once: a later row needs this row's first entries for its own first ones.
    """
    firsts, stops, indices, values, first_scale = partners
    is_source, member = source >= 0, warps.lane() & ((1 << bits) - 1)
    low = tl.load(firsts + source, is_source, other=0) + (0 if IS_IC else 1)
    count = tl.load(stops + source, is_source, other=low) - low
    low = tl.where(count > 0, low, 0)
    BATCH: tl.constexpr = min(4, _SEARCHES // len(w))
    SCALES: tl.constexpr = IS_IC and multiplier is None
    if SCALES:
        own_place = _find(indices, [(low, count, row)])[0]
    for done in range(0, warps.maximum(tl.where(is_source, member + 1, 0)), BATCH):
        holder, searches = warps.lane() - member + done, []
        for t in tl.static_range(BATCH):
            first = warps.shuffle(low, holder + t, "idx")
            size = tl.where(done + t < 1 << bits, warps.shuffle(count, holder + t, "idx"), 0)
            searches += [(first, size, column) for column in columns]
        places = _find(indices, searches)
        is_due = is_source & (member >= done) & (member < done + BATCH)
        if SCALES:
            places += [tl.where(is_due, first_scale + source, -1)]
        finished = exchange.wait(values, 1, places, None, len(w[0]))
        for t in tl.static_range(BATCH):
            own = w[0] if multiplier is None else multiplier
            if SCALES:
                own = scalars.scale(own, finished[len(places) - 1][0])
            weight = exchange.from_lane(own, holder + t)
            w = _minus(w, weight, finished[t * len(w) :], places[t * len(w) :], IS_IC)
        if SCALES:
            scaled = scalars.scale(w[0], finished[len(places) - 1][0])
            exchange.publish(values, own_place, scaled, is_due)
            w = [scalars.where(is_due, scaled, w[0])] + w[1:]  # noqa: RUF005 (Triton cannot unpack)
    return w


@triton.jit
def _minus(
    w: tl.tuple, weight: Number, finished: tl.tuple, places: tl.tuple, IS_IC: tl.constexpr
) -> tl.tuple:
    """An entry without a partner stays as it is, even if the weight is not finite."""
    result = []
    for slot in tl.static_range(len(w)):
        other = scalars.conj(finished[slot]) if IS_IC else finished[slot]
        reduced = scalars.sub_product(w[slot], weight, other)
        result += [scalars.where(places[slot] >= 0, reduced, w[slot])]
    return result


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
        tl.where(tl.load(indices + search[0], search[1] > 0, other=-2) == search[2], search[0], -1)
        for search in searches
    ]


@triton.jit
def _halved(indices: tl.tensor, search: tl.tuple) -> tl.tuple:
    low, count, target = search
    half = count >> 1
    return (
        tl.where(tl.load(indices + (low + half)) <= target, low + half, low),
        count - half,
        target,
    )
