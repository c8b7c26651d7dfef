"""The updates that finished rows make to a row that is being factored.

For each column k left of the diagonal in turn, every later entry j subtracts the row's entry k
times a finished entry, if the pattern has one: (k, j) for ILU, and the conjugate of (j, k) for IC.
The lanes look for several batches of those before they wait for any, so that little is left to do
once they arrive.

`partners` lists for each k the diagonal, which holds its scale S, and then the columns j, beside
the values. For ILU that is the factor itself. For IC it is the adjoint of the unscaled factor.
"""

import triton
import triton.language as tl

from mcsparse._cuda import scalars
from mcsparse._cuda.scalars import Number
from mcsparse._cuda.sparse import exchange, warps

BATCH = tl.constexpr(4)  # sources that are searched together, and awaited together


@triton.jit
def subtract(
    w: tl.tuple,
    columns: tl.tuple,
    source: tl.tensor,
    multiplier: Number,
    owner: tl.tuple,
    partners: tl.tuple,
    IS_IC: tl.constexpr,
) -> tl.tuple:
    """Update the entries `w` in these `columns` for each lane's `source`, a column k or -1.

    With no `multiplier`, the sources are the entries `w[0]`. IC scales those as their turn comes,
    and publishes them at once: a later row needs this row's first entries for its own first ones.
    `owner` holds the row, its `bits`, and a value to wait for before any other, or -1.
    """
    row, bits, gate = owner
    diagonals, stops, indices, values = partners
    is_source, member = source >= 0, warps.member(bits)
    diagonal = tl.load(diagonals + source, is_source, other=-1)
    count = tl.load(stops + source, is_source, other=0) - diagonal - 1
    low = tl.where(count > 0, diagonal + 1, 0)
    AHEAD: tl.constexpr = 4 if len(w) == 1 else 2  # batches; more would take too many registers
    WIDTH: tl.constexpr = BATCH * len(w)
    SCALES: tl.constexpr = IS_IC and multiplier is None
    if SCALES:
        own_place = _find(indices, [(low, count, row)])[0]
    n_sources = warps.maximum(tl.where(is_source, member + 1, 0))
    for window in range(0, n_sources, AHEAD * BATCH):
        n_batches = tl.minimum(tl.cdiv(n_sources - window, BATCH), AHEAD)
        stack = []  # of places, in registers; the first batch ends on top
        for _ in tl.static_range(AHEAD * WIDTH):
            stack += [low]
        for batch in range(n_batches):
            done = window + (n_batches - 1 - batch) * BATCH
            found = _places(indices, low, count, columns, done, bits)
            stack = found + stack[: (AHEAD - 1) * WIDTH]
        exchange.wait(values, 1, (gate,), None, len(w[0]))
        gate = opened(gate)
        for batch in range(n_batches):
            done = window + batch * BATCH
            places, stack = stack[:WIDTH], stack[WIDTH:] + stack[(AHEAD - 1) * WIDTH :]
            is_due = is_source & (member >= done) & (member < done + BATCH)
            if SCALES:
                places += [tl.where(is_due, diagonal, -1)]
            finished = exchange.wait(values, 1, places, None, len(w[0]))
            for t in tl.static_range(BATCH):
                own = w[0] if multiplier is None else multiplier
                if SCALES:
                    own = scalars.scale(own, finished[WIDTH][0])
                weight = exchange.from_lane(own, warps.lane() - member + done + t)
                w = _minus(w, weight, finished[t * len(w) :], places[t * len(w) :], IS_IC)
            if SCALES:
                scaled = scalars.scale(w[0], finished[WIDTH][0])
                exchange.publish(values, own_place, scaled, is_due)
                w = [scalars.where(is_due, scaled, w[0])] + w[1:]  # noqa: RUF005 (no unpacking)
    return w


@triton.jit
def opened(gate: tl.tensor) -> tl.tensor:
    """-1, in the type that `gate` has, since a loop may not change that."""
    return gate | -1


@triton.jit
def _places(
    indices: tl.tensor,
    low: tl.tensor,
    count: tl.tensor,
    columns: tl.tuple,
    done: tl.tensor,
    bits: tl.tensor,
) -> tl.tuple:
    """The partners of these `columns`, for each source in the batch after the first `done`."""
    holder, searches = (warps.lane() >> bits << bits) + done, []
    for t in tl.static_range(BATCH):
        first = warps.shuffle(low, holder + t, "idx")
        size = tl.where(done + t < 1 << bits, warps.shuffle(count, holder + t, "idx"), 0)
        searches += [(first, size, column) for column in columns]
    return _find(indices, searches)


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
