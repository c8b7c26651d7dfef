"""Drive sampled elimination: rounds in which the pieces of a graph work side by side."""

import threading
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mcsparse._cpu.laplacian import sampling
from mcsparse._cpu.laplacian.sampling import MAX_PIECES, Columns, Piece
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.parallel.mapping import thread_map
from mcsparse._sparse.csr import Csr

_LINKS_PER_PIECE = 4000
_LINKS_PER_THREAD = 20_000
_LEAST_CHOSEN = 0.3  # of the candidates; with fewer, too many links cross between the pieces
_SPARE_LINKS = 0.6  # of the first links, times the root of the share of vertices that is left


class Findings(NamedTuple):
    """What reading a matrix shows."""

    unmirrored: int  # the first entry that is not Hermitian; past the last one if all are
    n_not_dominant: int  # rows
    n_negative_sums: int
    positive: float  # the mean over the rows of their positive entries' sum over their diagonal


class Vertices:
    """The arrays that all pieces share."""

    def __init__(self, n: int, is_complex: bool, shift: int) -> None:
        self.is_complex, self.shift = is_complex, shift
        self.ground, self.newest = np.empty(n), np.full(n, -1, np.int32)
        self.is_gone, self.is_candidate = np.zeros((2, n), np.uint8)


class Graph:
    """A matrix in float64 or complex128, as a graph from which vertices are eliminated.

    `order` numbers the vertices. With `keeps_order` they go in that order, in one serial round.
    """

    def __init__(
        self, A: Csr, order: np.ndarray | None, keeps_order: bool, workers: int | None
    ) -> None:
        self._A, self._order, self._keeps_order = A, order, keeps_order
        self._workers = threads.count(workers, MAX_PIECES)
        count = 1 if keeps_order else min(len(A.data) // _LINKS_PER_PIECE + 1, MAX_PIECES)
        shift = (max(A.n - 1, 0) // count).bit_length()
        self._vertices = Vertices(A.n, A.data.dtype.kind == "c", shift)
        bounds = [*range(0, max(A.n, 1), 1 << shift), A.n]
        self._pieces = [
            Piece(self._vertices, first, stop, stop - first) for first, stop in pairwise(bounds)
        ]
        self._scratch = threading.local()
        self.diagonal = np.empty(A.n)
        self.work = self.span = 0  # in links handled: by all pieces, and by each round's busiest

    def read(self, epsilon: float, lumps: bool) -> Findings:
        """Take in the matrix. Row sums within a few `epsilon` of zero count as zero."""
        place = None if self._order is None else inverse(self._order)
        read = partial(sampling.read, self._A, self._order, place, epsilon, lumps, self.diagonal)
        found = thread_map(read, self._pieces, self._count_threads(len(self._A.data)))
        unmirrored, not_dominant, negative_sums, positive = zip(*found, strict=True)
        mean_positive = sum(positive) / max(self._A.n, 1)
        return Findings(min(unmirrored), sum(not_dominant), sum(negative_sums), mean_positive)

    def eliminate(self, seed: int, dtype: np.dtype) -> tuple[list[list[Columns]], np.ndarray]:
        """Eliminate every vertex. Return each round's part of the factor, and the pivots."""
        rounds = []
        n_live, n_links = self._A.n, sum(piece.n_links for piece in self._pieces)
        spare_links = _SPARE_LINKS * n_links / max(n_live, 1) ** 0.5
        while n_live:
            pieces, n_threads = self._pieces, self._count_threads(n_links)
            if self._keeps_order:
                self._vertices.is_candidate[:], n_candidates = True, n_live
            else:
                n_candidates = sum(thread_map(Piece.nominate, pieces, n_threads))
            # Late rounds are cheap and decide the smooth error, so they can afford more samples.
            samples = 2 if n_links < spare_links * n_live**0.5 else 1
            rounds.append(
                thread_map(partial(self._eliminate, seed, samples, dtype), pieces, n_threads)
            )
            work = thread_map(self._collect, pieces, n_threads)
            self.work, self.span = self.work + sum(work), self.span + max(work)
            count = sum(len(columns.vertices) for columns in rounds[-1])
            n_live, n_links = n_live - count, sum(piece.n_links for piece in pieces)
            if 2 * n_links < _LINKS_PER_PIECE * len(pieces) or count < _LEAST_CHOSEN * n_candidates:
                pairs = zip(pieces[::2], pieces[1::2], strict=False)
                self._pieces = [a.joined(b) for a, b in pairs] + pieces[len(pieces) // 2 * 2 :]
        self._pieces = []
        return rounds, self._vertices.ground

    def _eliminate(self, seed: int, samples: int, dtype: np.dtype, piece: Piece) -> Columns:
        return piece.eliminate(seed, samples, self._keeps_order, self._places(), dtype)

    def _collect(self, piece: Piece) -> int:
        return piece.collect(self._pieces, self._places())

    def _places(self) -> np.ndarray:
        if not hasattr(self._scratch, "places"):
            self._scratch.places = np.zeros(self._A.n, np.int32)
        return self._scratch.places

    def _count_threads(self, n_links: int) -> int:
        return threads.count(self._workers, n_links // _LINKS_PER_THREAD)


def inverse(order: np.ndarray) -> np.ndarray:
    place = np.empty_like(order)
    place[order] = np.arange(len(order), dtype=order.dtype)
    return place
