"""The loop over right-hand sides."""

import functools
from collections.abc import Callable

import numpy as np

from mcsparse._arguments import Array, plain_array
from mcsparse._krylov.problem import Column, Matrix
from mcsparse._krylov.search import Search


class Block:
    """The columns of `b`, solved one after another."""

    def __init__(
        self, A: Matrix, b: Array, x0: Array | None, callback: Callable[[Array], object] | None
    ) -> None:
        self._A, self._b, self._x0, self._callback = A, b, x0, callback
        self._dtype = A.csr.data.dtype
        self._histories: list[np.ndarray] = []
        self.width = 1 if b.ndim == 1 else b.shape[1]
        self.x = A.xp.zeros(b.shape if b.ndim == 2 else 0, self._dtype)
        if b.ndim == 2 and x0 is not None:
            self.x[...] = x0

    def solve(
        self, search: Search, rtol: float, atol: float, show: Callable[[int, Column], None] | None
    ) -> str | None:
        """Why the first column that failed did so. The later ones are left at their guesses."""
        failure = None
        for index in range(self.width):
            b, x0 = (self._column_of(array, index) for array in (self._b, self._x0))
            column = Column(self._A, b, x0, rtol, atol)
            if self._callback is not None:
                column.callback = functools.partial(self._call_back, self._callback, index)
            column.progress = show and functools.partial(show, index)
            if not failure:
                search.solve(column, self.width - index)
            x, history = column.finish()
            self._store(index, x)
            self._histories.append(history)
            if column.progress:
                column.progress(column)
            if not (failure or column.is_solved):
                where = f" on column {index}" if self._b.ndim == 2 else ""
                failure = f"solve failed{where}: {search.explain(column)}"
        return failure

    def residuals(self) -> np.ndarray:
        """Columns that finish early repeat their last value."""
        if self._b.ndim == 1:
            return self._histories[0]
        table = np.empty((max(map(len, self._histories), default=1), self.width))
        for index, history in enumerate(self._histories):
            table[: len(history), index], table[len(history) :, index] = history, history[-1]
        return table

    def _column_of(self, array: Array | None, index: int) -> Array:
        if array is None:
            return None
        return plain_array(array if array.ndim == 1 else array[:, index], self._dtype, self._A.xp)

    def _store(self, index: int, x: Array) -> None:
        if self._b.ndim == 1:
            self.x = x
        else:
            self.x[:, index] = x

    def _call_back(self, callback: Callable[[Array], object], index: int, x: Array) -> None:
        self._store(index, x)
        callback(self.x.copy())
