"""Weigh more iterations against the pivoting factorization that would end the search.

Work is counted in products with A, and estimated from sizes alone: choices that depended on a
clock would make results vary from run to run.
"""

import functools
import math

from mcsparse._backends import CPU
from mcsparse._krylov.problem import Matrix

_SET_UP = 40
_DIRECT_SOLVE = 60  # of one column, given the factors


class Budget:
    """Once iterating has cost as much as factoring, factoring can at most double the total."""

    def __init__(self, A: Matrix, may_factor: bool) -> None:
        # The factorization runs on the host, so beside a GPU's iterations it is never cheap.
        self._A, self.is_open = A, may_factor and A.csr.backend is CPU
        self.renew(1)

    def renew(self, n_columns: int) -> None:
        """Start on the first of `n_columns` that one factorization would serve."""
        self._spent, self._n_columns = 0.0, n_columns

    def close(self) -> None:
        """The factorization has had its turn."""
        self.is_open = False

    def spend(self, work: float) -> None:
        """Take note of a failed attempt."""
        self._spent += work + _SET_UP

    def covers(self, work: float) -> bool:
        """Whether this much more iterating is still the cheaper choice."""
        if not self.is_open:
            return True
        work = (self._spent + work - _DIRECT_SOLVE) * self._n_columns
        return work < self._price(0) or work < self._price(self._separator)

    @functools.cached_property
    def _separator(self) -> int:
        return CPU.kernels("krylov").separator_size(self._A.csr)

    def _price(self, separator: int) -> float:
        """SuperLU's time, in which the separator's dense block dominates, over a product's."""
        n, nnz = self._A.csr.n, len(self._A.csr.data)
        nanoseconds = 300 * nnz + min(12 * math.pow(separator, 3), math.pow(n, 3) / 20)
        return nanoseconds / (0.55 * (nnz + 5 * n) + 5000)
