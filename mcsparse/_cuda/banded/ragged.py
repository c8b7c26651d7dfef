"""Chunks that can stop early, for periodic systems without pivoting.

Rows that pad a ring have no diagonal entry, so here the last chunk stops before them, and
its link reaches straight to the ring's first window.
"""

from mcsparse._cuda.banded.elimination import RHS, Row, Unknowns, renumber, select_row, substitute
from mcsparse._cuda.banded.leaves import Chunks
from mcsparse._cuda.banded.numbers import ZERO, Number, select


class RaggedChunks(Chunks):
    def _link_of(self, rows: list[Row], links: dict[int, list[Row]]) -> list[Row]:
        links |= {count: self._short_link(rows[:count]) for count in range(1, self.variant.window)}
        chosen = links.pop(len(rows))
        for count, link in links.items():
            is_last = self.access.own_rows().equals(count)
            chosen = [select_row(is_last, *pair) for pair in zip(link, chosen, strict=True)]
        return chosen

    def _short_link(self, rows: list[Row]) -> list[Row]:
        """More equations say that the two windows overlap. Each stands where it will pivot."""
        lower, window, one = self.variant.lower, self.variant.window, Number(self.tile.constant(1))
        overlap = window - len(rows)
        equal = [{len(rows) + j: -one, window + j: one, RHS: ZERO} for j in range(overlap)]
        rows = [renumber(row, window, overlap) for row in rows]
        return rows[:lower] + equal[lower:] + equal[:lower] + rows[lower:]

    def _back_substitute(self, solved: dict[int, Row], known: Unknowns) -> Unknowns:
        """The right window starts where the rows end. Solved rows need only its first half."""
        variant, count = self.variant, self.access.own_rows()
        x = {j: known[j] for j in range(variant.window)}
        first, rest = known[variant.rows], known[variant.rows + variant.lower - 1]
        for j in reversed(range(variant.window, variant.rows + variant.lower)):
            beyond = select(count.equals(j), first, rest)
            x[j] = (
                select(count > j, substitute(solved[j], x)[RHS], beyond) if j in solved else beyond
            )
        return x
