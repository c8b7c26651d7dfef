"""Parts of a matrix that nothing holds in place, as in a pure Neumann problem or a Markov chain.

Where a component's columns sum to zero, so must b. Where its rows do, x is fixed only up to a
constant.
"""

from typing import NamedTuple

from mcsparse._arguments import Array
from mcsparse._krylov.interface import Traits
from mcsparse._krylov.stopping import EPS
from mcsparse._sparse.csr import Csr, as_csr

BALANCE = 16 * EPS  # a sum this small, over the sizes of its terms, is zero


class Imbalance(NamedTuple):
    """What it took to make one column of b sum to zero in each part."""

    norm: float
    scaled_norm: float  # with each row divided by its diagonal, and relative to b
    first_row: int  # of the worst part
    n_rows: int


class FloatingParts:
    """The components whose rows or columns sum to zero."""

    def __init__(
        self, A: Csr, labels: Array, by_rows: Array, by_columns: Array, pivots: Array
    ) -> None:
        """`by_rows` and `by_columns` mark the first rows of the parts whose such sums vanish."""
        self._A, self._labels, self._sizes = A, labels, abs(pivots)
        self._pivots, self._is_floating = pivots, by_rows | by_columns
        # The rows of such a part sum to zero, but what b must satisfy there is unknown.
        self.has_untested_part = bool((by_rows & ~by_columns).any())
        self._centred = self._averager(by_rows, A.backend.xp.ones(A.n))
        # Large rows take most of what is removed, since most of the rounding is theirs.
        self._balanced = self._averager(by_columns, self._sizes)

    def _averager(self, is_chosen: Array, weights: Array) -> tuple[Array, Array] | None:
        """A matrix that sums over each chosen part, and one that spreads such sums by `weights`."""
        xp, make = self._A.backend.xp, self._A.backend.sparse.csr_matrix
        rows = xp.flatnonzero(is_chosen[self._labels])
        if not len(rows):
            return None
        parts = (xp.cumsum(is_chosen) - 1)[self._labels[rows]]
        shares = weights[rows] / xp.bincount(parts, weights[rows])[parts]
        shape = int(is_chosen.sum()), self._A.n
        total = make((xp.ones(len(rows)), (parts, rows)), shape=shape)
        return total, make((shares, (rows, parts)), shape=shape[::-1])

    def centre(self, x: Array) -> None:
        """Give x a mean of zero wherever a constant may be added to it."""
        if self._centred:
            total, spread = self._centred
            x -= spread @ (total @ x)

    def balanced(self, r: Array) -> Array:
        """`r` with the sums removed that no x can give."""
        if not self._balanced:
            return r
        total, spread = self._balanced
        return r - spread @ (total @ r)

    def imbalance(self, b: Array, b_eps: float) -> Imbalance | None:
        """Of a vector. None if it is no more than rounding, in double precision or in b's own."""
        if not self._balanced:
            return None
        (total, spread), xp = self._balanced, self._A.backend.xp
        sums = total @ b
        sums *= abs(sums) > max(BALANCE, b_eps) * (total @ abs(b))
        removed = abs(spread @ sums)
        if not removed.any():
            return None
        scaled, norm = removed / self._sizes, xp.linalg.norm
        first = int(self._labels[scaled.argmax()])
        relative = float(norm(scaled) / norm(b / self._sizes))
        return Imbalance(float(norm(removed)), relative, first, int((self._labels == first).sum()))

    def pinned(self, A: Csr) -> Csr:
        """`A` with each part tied down at its largest row. Its inverse solves balanced systems."""
        xp, labels = A.backend.xp, self._labels
        largest = xp.zeros(A.n)
        xp.maximum.at(largest, labels, self._sizes)
        rows = xp.flatnonzero(self._is_floating[labels] & (self._sizes == largest[labels]))
        rows = rows[xp.unique(labels[rows], return_index=True)[1]]
        ties = A.backend.sparse.csr_matrix((self._pivots[rows], (rows, rows)), shape=(A.n, A.n))
        return as_csr(A.to_library() + ties)._replace(base=A.base)


def find_floating_parts(A: Csr, labels: Array, traits: Traits) -> FloatingParts | None:
    """`labels` gives, for each row, the first row of its component."""
    xp, ones = A.backend.xp, A.backend.xp.ones(A.n)
    values, sizes = A.to_library(), A._replace(data=abs(A.data)).to_library()

    def vanishing(values: Array, sizes: Array) -> Array:
        is_balanced = labels == xp.arange(A.n)
        is_balanced[labels[abs(values @ ones) > BALANCE * (sizes @ ones)]] = False
        return is_balanced

    by_rows = vanishing(values, sizes)
    by_columns = by_rows if traits.hermitian else vanishing(values.T, sizes.T)
    if not (by_rows.any() or by_columns.any()):
        return None
    return FloatingParts(A, labels, by_rows, by_columns, traits.pivots)
