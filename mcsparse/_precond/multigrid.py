"""Algebraic multigrid, which `solve` uses for diffusion problems and graph Laplacians."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from mcsparse._arguments import Array, value_dtype
from mcsparse._backends import CPU
from mcsparse._cpu.graph.orderings import breadth_first_if_scattered
from mcsparse._cpu.laplacian import hierarchy
from mcsparse._cpu.laplacian.hierarchy import Level
from mcsparse._cpu.laplacian.teams import team_of
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.parallel.mapping import thread_map
from mcsparse._cpu.parallel.team import Team
from mcsparse._operators.base import Operator
from mcsparse._sparse.csr import Csr, as_csr, stored_permutation
from mcsparse._stored import Content, Stored, require

_ENTRIES_PER_THREAD = 40_000
_DAMPING = 0.8  # of the Jacobi step that smooths the interpolation
_NO_SMOOTHING = 1e-9


class Multigrid(Stored, Operator, tag="multigrid"):
    """One cycle of smoothed-aggregation multigrid, for a real host matrix of either sign.

    It works where constants are the smooth error: rows sum to about zero, or the diagonal
    dominates. For a symmetric definite matrix it is symmetric and definite, and it stays finite on
    a singular Laplacian. If A is not `symmetric`, its transpose is the cycle for A's transpose.
    Raises `LinAlgError` if the off-diagonal entries span over about sixty orders of magnitude.
    """

    def __init__(self, A: Csr, workers: int | None = None, *, symmetric: bool = True) -> None:
        A = A._replace(data=np.ascontiguousarray(A.data, np.float64))
        sample = np.sort(abs(A.data[:: 1 + len(A.data) // 61]))
        sample = sample[sample > 0]
        exponent = np.frexp(sample[len(sample) // 2])[1] if sample.size else 0
        scale = 2.0 ** -int(np.clip(exponent, -1000, 1000))
        order, number = breadth_first_if_scattered(A.indptr, A.indices) or (None, None)
        finest = _read(A, scale, order, number, workers)
        self._set_up(finest, scale, order, symmetric, workers)

    def _set_up(
        self, finest: Level, scale: float, order: Array, symmetric: bool, workers: int | None
    ) -> None:
        super().__init__(np.dtype(np.float64), (finest.n, finest.n))
        self._backend, self._workers, self._symmetric = CPU, workers, symmetric
        self._scale, self._order = scale, order
        self._levels = [finest]
        while coarse := _coarsen(self._levels[-1], workers):
            self._levels.append(coarse)
        cheap = 0.3 * finest.nnz  # it falls faster than the visits double, which bounds their cost
        for level, coarse in pairwise(self._levels[:-1]):
            if coarse.nnz < cheap:
                level.visits, cheap = 2, cheap / 2.5
        self._spare_scratch: list[np.ndarray] = []

    @property
    def nnz(self) -> int:
        """The entries of the matrices on all levels."""
        return sum(level.nnz for level in self._levels)

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self._levels)

    def _apply(self, x: Array, out: Array, team: Team | None = None) -> None:
        """As `Operator._apply`. A caller whose own `team` is spinning should lend it."""
        if not x.size:
            return
        n_columns = x.nbytes // (8 * len(x))
        size = 3 * sum(level.n for level in self._levels) * (n_columns if n_columns < 3 else 4)
        try:
            scratch = self._spare_scratch.pop()
        except IndexError:  # this is the first call, or another thread has it
            scratch = np.empty(size)
        if len(scratch) < size:
            scratch = np.empty(size)
        finest = self._levels[0]
        with team_of(1 if team else _count_threads(self._workers, finest.nnz)) as own_team:
            team = team or own_team
            hierarchy.cycle(finest, team, x, out, n_columns, self._scale, self._order, scratch)
        self._spare_scratch.append(scratch)

    def _applier(self, vectors: Any) -> Callable[[Array, Array], None]:
        return partial(self._apply, team=vectors.team)

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        x = self._checked(x, out)
        x = np.ascontiguousarray(x, value_dtype(x.dtype, self.dtype))
        result = np.empty_like(x)
        (self if self._symmetric or trans in "NC" else self._for_transpose)._apply(x, result)
        return self._delivered(result, out)

    @cached_property
    def _for_transpose(self) -> "Multigrid":
        finest = self._levels[0]
        links = csr_array(finest.export()[::-1], self.shape, np.float64)
        A = (links + diags_array(finest.row_sums - links.sum(axis=1))) / self._scale
        if self._order is not None:
            number = np.argsort(self._order)
            A = A[number][:, number]
        return Multigrid(as_csr(A.T), self._workers)

    def _content(self) -> Content:
        """The matrix as the finest level holds it, from which the others follow."""
        return {
            "links": self._levels[0].export(),
            "row_sums": self._levels[0].row_sums,
            "scale": self._scale,
            "order": self._order,
            "symmetric": self._symmetric,
            "workers": self._workers,
        }

    def _restore(self, content: Content) -> None:
        indptr, indices = (np.array(array, np.int32) for array in content["links"][:2])
        data, n = np.array(content["links"][2], np.float64), len(content["row_sums"])
        require(len(indptr) == n + 1 and indptr[0] == 0, "row pointers of the wrong size")
        require((np.diff(indptr) >= 0).all(), "row pointers that fall")
        require(indptr[-1] == len(indices) == len(data), "links of the wrong number")
        require(((indices >= 0) & (indices < n)).all(), "a column out of range")
        order, workers = content["order"], content["workers"]
        finest = _read(Csr(indptr, indices, data, CPU), 1.0, None, None, workers)
        finest.row_sums[:] = content["row_sums"]
        order = None if order is None else stored_permutation(order, n)
        self._set_up(finest, content["scale"], order, content["symmetric"], workers)


def _count_threads(workers: int | None, entries: int) -> int:
    return threads.count(workers, entries // _ENTRIES_PER_THREAD)


def _read(A: Csr, scale: float, order: Array, number: Array, workers: int | None) -> Level:
    level = Level(A.n)
    read = partial(level.read, A, scale, order, number)
    if not all(thread_map(read, range(level.n_blocks), _count_threads(workers, len(A.data)))):
        raise np.linalg.LinAlgError("the entries of A span too wide a range for multigrid")
    return level


def _coarsen(level: Level, workers: int | None) -> Level | None:
    """Finish `level`, and return the next one if it needs any."""
    n_threads, blocks = _count_threads(workers, level.nnz), range(level.n_blocks)
    level.color()
    thread_map(level.arrange, blocks, n_threads)
    hierarchy.gather_round_roots(level)
    thread_map(partial(hierarchy.join_neighbours, level), blocks, n_threads)
    hierarchy.number_aggregates(level)
    coarse = None
    # On graphs that are not meshes, smoothing can make the coarse matrix denser than the fine one.
    for damping in (_DAMPING, _NO_SMOOTHING) if level.n_coarse else ():
        thread_map(partial(hierarchy.interpolate, level, damping), blocks, n_threads)
        parts = range(n_threads)  # the result is the same for any number
        thread_map(partial(hierarchy.count_restriction, level, n_threads), parts, n_threads)
        hierarchy.allocate_restriction(level)
        thread_map(partial(hierarchy.fill_restriction, level, n_threads), parts, n_threads)
        coarse = Level(level.n_coarse)
        limit = min(level.nnz, 4 * level.nnz // coarse.n_blocks) if damping == _DAMPING else -1
        multiply = partial(hierarchy.galerkin, level, coarse, limit)
        if all(thread_map(multiply, range(coarse.n_blocks), n_threads)) and coarse.nnz < level.nnz:
            break
    hierarchy.attach(level, coarse)
    return coarse
