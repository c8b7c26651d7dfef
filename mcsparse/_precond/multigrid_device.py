"""A multigrid cycle made of sparse products alone, which suits the GPU."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mcsparse._arguments import Array, value_dtype
from mcsparse._backends import CPU, CUDA, Backend
from mcsparse._cpu.laplacian.hierarchy import Level, cycle
from mcsparse._operators.base import Operator
from mcsparse._sparse.csr import Pattern
from mcsparse._stored import Content, Stored

_DENSE_ROWS = 500  # below this, a level costs no more than its launches
# Of Chebyshev's quadratic of the fourth kind (Lottes 2023), for a spectrum within (0, 1].
_ROOTS = np.sin(2 * np.pi / 5) ** 2, np.sin(np.pi / 5) ** 2


class _Grid(NamedTuple):
    A: Any
    steps: list[Array]  # of l1-Jacobi, one for each root
    interpolation: Any
    restriction: Any


class PolynomialCycle(Stored, Operator, tag="polynomial cycle"):
    """A V-cycle with Chebyshev smoothing on the levels of `host`, a `Multigrid`."""

    def __init__(self, host: Any, backend: Backend) -> None:
        super().__init__(host.dtype, host.shape)
        xp = backend.xp
        self._host, self._backend = host, backend
        self._order = None if host._order is None else xp.asarray(host._order)
        self._grids = [_grid(level, backend) for level in host._levels if level.n > _DENSE_ROWS]
        small = host._levels[len(self._grids) :]
        self._coarsest = xp.asarray(_as_dense(small)) if small else None

    def _apply(self, x: Array, out: Array) -> None:
        if not x.size:
            return
        b, result = (array.reshape(len(x), -1).view(np.float64) for array in (x, out))
        if b.shape[1] == 1:  # a product with a vector is the faster one
            b, result = b[:, 0], result[:, 0]
        rows = slice(None) if self._order is None else self._order
        result[rows] = self._visit(0, b[rows] * self._host._scale)

    def _visit(self, depth: int, b: Array) -> Array:
        if depth == len(self._grids):
            return self._coarsest @ b
        A, steps, interpolation, restriction = self._grids[depth]
        first, second = (step if b.ndim == 1 else step[:, None] for step in steps)
        x = first * b
        x += second * (b - A @ x)
        if interpolation is not None:
            x += interpolation @ self._visit(depth + 1, restriction @ (b - A @ x))
        x += second * (b - A @ x)
        x += first * (b - A @ x)
        return x

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        xp = self._backend.xp
        x = self._checked(x, out)
        x = xp.ascontiguousarray(x, value_dtype(x.dtype, self.dtype))
        result = xp.empty_like(x)
        (self if self._host._symmetric or trans in "NC" else self._for_transpose)._apply(x, result)
        return self._delivered(result, out)

    @cached_property
    def _for_transpose(self) -> "PolynomialCycle":
        return PolynomialCycle(self._host._for_transpose, self._backend)

    def _content(self) -> Content:
        return {"host": self._host, "is_on_device": self._backend is not CPU}

    def _restore(self, content: Content) -> None:
        PolynomialCycle.__init__(self, content["host"], CUDA if content["is_on_device"] else CPU)


def _grid(level: Level, backend: Backend) -> _Grid:
    xp, n = backend.xp, level.n

    def matrix(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> Any:
        return backend.sparse.coo_matrix((values, (rows, columns)), shape=shape).tocsr()

    indptr, columns, values = map(xp.asarray, level.export())
    rows, own = Pattern(indptr, columns).rows(xp), xp.arange(n, dtype=np.int32)
    values, ones = values.astype(np.float64), xp.ones(n)
    links = matrix(values, rows, columns, (n, n))
    diagonal = xp.asarray(level.row_sums) - links @ ones
    bound = diagonal + xp.copysign(abs(links) @ ones, diagonal)
    inverse = (bound != 0) / xp.where(bound == 0, 1.0, bound)
    values, rows, columns = map(xp.concatenate, ([values, diagonal], [rows, own], [columns, own]))
    A = matrix(values, rows, columns, (n, n))
    steps = [inverse / root for root in _ROOTS]
    if level.coarser is None:
        return _Grid(A, steps, None, None)
    coarse, weights = (xp.asarray(table).ravel() for table in level.export_interpolation())
    kept = xp.flatnonzero(weights)
    weights, fine, coarse = weights[kept].astype(np.float64), own[kept // 4], coarse[kept]
    interpolation = matrix(weights, fine, coarse, (n, level.n_coarse))
    return _Grid(A, steps, interpolation, matrix(weights, coarse, fine, (level.n_coarse, n)))


def _as_dense(levels: list[Level]) -> np.ndarray:
    """The host's cycle on these last levels, as a matrix."""
    n = levels[0].n
    dense, scratch = np.empty((n, n)), np.empty(12 * sum(level.n for level in levels))
    if n:
        cycle(levels[0], None, np.eye(n), dense, n, 1.0, None, scratch)
    return dense
