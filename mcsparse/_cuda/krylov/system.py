"""A matrix on the GPU, and the operations that the Krylov methods are written in."""

import math
from typing import Any

import triton

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.krylov import matrix, vectors
from mcsparse._cuda.launch import ceil_div, launch, multiprocessors
from mcsparse._cuda.sparse.pattern import entry_rows
from mcsparse._krylov.interface import Ratio, Scalar, Traits
from mcsparse._sparse.csr import Csr

_WARPS = 8
_PROGRAMS_PER_MULTIPROCESSOR = 4
_SLOTS = 256  # of a program in the product: its rows times their lanes
_LANE_ENTRIES = 12  # of a mean row
_MOST_STEPS = 256  # for one lane along one row; cuSPARSE shares longer rows among programs


class System:
    check_interval = 16

    def __init__(self, A: Csr, workers: int | None) -> None:
        self._A, self._parts = A, scalars.parts(A.data.dtype)
        self._lanes = min(triton.next_power_of_2(len(A.data) // (_LANE_ENTRIES * A.n) + 1), 32)
        most = min(_PROGRAMS_PER_MULTIPROCESSOR * multiprocessors(), vectors.MOST_PROGRAMS.value)
        self._programs = min(ceil_div(A.n * self._lanes, _SLOTS), most)
        longest = int((A.indptr[1:] - A.indptr[:-1]).max())
        self._skewed = A.to_library() if longest > _MOST_STEPS * self._lanes else None

    def survey(self, tolerance: float) -> Traits:
        xp, (indptr, indices, data) = CUDA.xp, self._A[:3]
        diagonal, sums = xp.zeros(self._A.n, data.dtype), xp.empty((self._programs, 3))
        arguments = len(data), entry_rows(indptr, len(data)), indices, data, diagonal, sums
        launch(matrix.survey, self._programs, *arguments, PARTS=self._parts, num_warps=_WARPS)
        asymmetry, coupling, trace = sums.sum(axis=0).tolist()
        nnz = max(len(data), 1)
        typical_sum = (coupling + math.ulp(1.0) / tolerance * trace) / math.sqrt(nnz)
        return Traits(diagonal, (coupling + trace) / nnz, abs(asymmetry) <= tolerance * typical_sum)

    def read(self, scalars: list[Scalar]) -> list[complex]:
        return CUDA.xp.concatenate(scalars).reshape(len(scalars), -1).sum(axis=1).tolist()

    def multiply(self, x: Array, y: Array) -> None:
        if self._skewed is None:
            self._multiply(x, y, None, None, None)
        else:
            y[...] = self._skewed @ x

    def multiply_dot(self, x: Array, y: Array, w: Array) -> tuple[Scalar, Scalar]:
        if self._skewed is not None:
            self.multiply(x, y)
            return self.dot(w, y), self.dot(y, y)
        products = self._scalar(), self._scalar()
        self._multiply(x, y, w, *products)
        return products

    def dot(self, x: Array, y: Array) -> Scalar:
        self._launch(vectors.dot, x, y, result := self._scalar())
        return result

    def step(self, alpha: Ratio, p: Array, q: Array, x: Array, r: Array) -> Scalar:
        self._launch(vectors.step, alpha, p, q, x, r, square := self._scalar())
        return square

    def turn(self, beta: Ratio, z: Array, p: Array) -> None:
        self._launch(vectors.turn, beta, z, p)

    def turn_stabilized(self, gamma: Ratio, delta: Ratio, r: Array, v: Array, p: Array) -> None:
        self._launch(vectors.turn_stabilized, (gamma, delta), r, v, p)

    def orthogonalize(self, V: Array, h: Array) -> None:
        """Classical Gram-Schmidt, twice, in cuBLAS."""
        basis, last = V[:-1], V[-1]
        h[...] = 0
        for _ in range(2 if len(basis) else 0):
            coordinates = basis.dot(last.conj()).conj()
            last -= coordinates.dot(basis)
            h[:-1] += coordinates
        h[-1] = norm = CUDA.xp.sqrt(self.dot(last, last).real.sum())
        last /= norm + (norm == 0)

    def combine(self, c: Array, V: Array, out: Array) -> None:
        c.dot(V, out=out)

    def _scalar(self) -> Scalar:
        return CUDA.xp.empty(self._programs, self._A.data.dtype)

    def _multiply(self, *arguments: Array | None) -> None:
        rows = _SLOTS // self._lanes
        self._launch(matrix.multiply, self._A[:3], *arguments, ROWS=rows, LANES=self._lanes)

    def _launch(self, kernel: Any, *arguments: Any, **constants: int) -> None:
        n, parts = self._A.n, self._parts
        launch(kernel, self._programs, n, *arguments, PARTS=parts, num_warps=_WARPS, **constants)
