"""Elimination by each of the three methods, on the few rows that one thread holds.

A row maps columns to its entries that are not known to be zero, and `RHS` to its right-hand side.
"""

import functools
import operator
from collections import deque

from mcsparse._cuda.banded import ptx
from mcsparse._cuda.banded.numbers import ZERO, Number, select, sum_of_squares, unit_scale
from mcsparse._cuda.banded.tracing import Value, constant, maximum, minimum, where

Row = dict[int, Number]
Unknowns = dict[int, Number]

RHS = -1
INVERSE_PIVOT = -2  # only in a solved row
_OCTAGON_SLOPE = 0.4143  # just over tan(pi / 8)
_NEGLIGIBLE = 2.0**-120  # beside the square of any non-zero number times its `unit_scale`


def equilibrate(row: Row, measured: Row | None = None) -> Row:
    """`row` times a power of two, so that no choice of pivot or rotation depends on its units.

    A copy of it may be `measured` instead, to leave its deferred entries so.
    """
    entries = _without(measured or row, RHS).values()
    scale = unit_scale([part for entry in entries for part in entry.parts])
    return {j: entry.scaled(scale) for j, entry in row.items()}


def eliminate(rows: list[Row], column: int, method: str, diagonal: int) -> tuple[Row, list[Row]]:
    """Solve one of `rows` for `column` and remove that column from the others.

    Returns the solved row, divided by its pivot and less that entry, and the other rows.
    "nopivot" solves `rows[diagonal]`. A zero pivot makes the solved row non-finite.
    """
    if method == "nopivot":
        pivot, others = rows[diagonal], rows[:diagonal] + rows[diagonal + 1 :]
    else:
        pivot, others = tournament(rows, column, method)
    inverse = pivot[column].reciprocal()
    rest = _without(pivot, column)
    others = [
        _add_multiple(_without(row, column), -(row[column] * inverse), rest)
        if column in row
        else row
        for row in others
    ]
    return {j: entry * inverse for j, entry in rest.items()} | {INVERSE_PIVOT: inverse}, others


def back_substitute(solved: dict[int, Row], known: Unknowns) -> Unknowns:
    """The `known` unknowns, and those of the rows that `eliminate` solved in this order."""
    x = dict(known)
    for column, row in reversed(solved.items()):
        x[column] = substitute(row, x)[RHS]
    return x


def substitute(row: Row, known: Unknowns) -> Row:
    """`row` with the known unknowns moved to the right-hand side, the latest last."""
    rhs = row[RHS]
    for column, value in known.items():
        rhs = rhs.plus_product(-row.get(column, ZERO), value)
    return {j: entry for j, entry in row.items() if j not in known} | {RHS: rhs}


def is_dominant(entries: list[Number]) -> Value:
    """Whether the middle entry is surely as large in modulus as the others together."""
    others = list(entries)
    diagonal = functools.reduce(maximum, map(abs, others.pop(len(entries) // 2).parts))
    return diagonal >= functools.reduce(operator.add, map(_modulus_or_more, others))


def renumber(row: Row, start: int, shift: int) -> Row:
    """`row` with the columns from `start` on moved by `shift`."""
    return {j + shift * (j >= start): entry for j, entry in row.items()}


def select_row(condition: Value, first: Row, second: Row) -> Row:
    return {j: select(condition, a, b) for j, (a, b) in _pairs(first, second).items()}


def _modulus_or_more(number: Number) -> Value:
    """At most 9% more, and exact for a real or imaginary number."""
    sizes = [abs(part) for part in number.parts]
    if len(sizes) == 1:
        return sizes[0]
    return maximum(*sizes) + minimum(*sizes) * constant(_OCTAGON_SLOPE, sizes[0].dtype)


def tournament(rows: list[Row], column: int, method: str) -> tuple[Row, list[Row]]:
    """The pivot row for `column`, and the others: exchange or rotate pairs until one is left.

    The newest row goes first: it waits for no earlier column, so successive columns overlap.
    """
    match = _rotate if method == "qr" else _exchange
    winners, losers = deque(rows), deque[Row]()
    while len(winners) > 1:
        later, earlier = winners.pop(), winners.pop()
        winner, loser = match(earlier, later, column)
        winners.appendleft(winner)
        losers.appendleft(loser)
    return winners[0], list(losers)


def _exchange(pivot: Row, other: Row, column: int) -> tuple[Row, Row]:
    """The row with the larger entry in `column`, and the other."""
    swap = other[column].size() > pivot[column].size()
    return select_row(swap, other, pivot), select_row(swap, pivot, other)


def _rotate(pivot: Row, other: Row, column: int) -> tuple[Row, Row]:
    """The rows after the Givens rotation that removes `column` from `other`."""
    pairs = _pairs(pivot, other)
    a, b = pairs.pop(column)
    factor = unit_scale(a.parts + b.parts)
    cosine, sine = a.scaled(factor), b.scaled(factor)
    square = sum_of_squares(cosine.parts + sine.parts, _NEGLIGIBLE)
    # An estimate will do: its error scales both rows alike, and by next to nothing.
    shrink = ptx.estimate("rsqrt", square)
    both_zero = Number(where(square > _NEGLIGIBLE, constant(0, square.dtype), 1))
    cosine, sine = both_zero.plus_product(cosine, Number(shrink)), sine.scaled(shrink)
    top, bottom = (cosine.conjugate(), sine.conjugate()), (-sine, cosine)
    length = Number((top[0] * a).plus_product(top[1], b).parts[0])
    return (
        {j: (top[0] * a).plus_product(top[1], b) for j, (a, b) in pairs.items()} | {column: length},
        {j: (bottom[0] * a).plus_product(bottom[1], b) for j, (a, b) in pairs.items()},
    )


def _pairs(first: Row, second: Row) -> dict[int, tuple[Number, Number]]:
    return {j: (first.get(j, ZERO), second.get(j, ZERO)) for j in first | second}


def _without(row: Row, column: int) -> Row:
    return {j: entry for j, entry in row.items() if j != column}


def _add_multiple(row: Row, factor: Number, other: Row) -> Row:
    return row | {j: row.get(j, ZERO).plus_product(factor, entry) for j, entry in other.items()}
