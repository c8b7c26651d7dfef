"""Vectors and a matrix on the GPU, where scalars stay on the device until they are read."""

import functools
import math
from typing import Any

import numpy as np
import triton

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import ceil_div, launch, multiprocessors
from mcsparse._cuda.sparse.pattern import entry_rows
from mcsparse._cuda.vectors import matrix, updates
from mcsparse._cuda.vectors.components import label_components
from mcsparse._krylov.interface import (
    FLOOR,
    Measures,
    Ratio,
    Scalar,
    Traits,
    Units,
    column_maxima,
    measure_arrays,
)
from mcsparse._sparse.csr import Csr

_WARPS = 8
_PROGRAMS_PER_MULTIPROCESSOR = 4
_SLOTS = 256  # of a program in the product: its rows times their lanes
_LANE_ENTRIES = 12  # of a mean row
_MOST_STEPS = 256  # for one lane along one row; cuSPARSE shares longer rows among programs


class Vectors:
    """The operations that do not involve the matrix."""

    check_interval = 16

    def __init__(self, n: int, dtype: np.dtype, workers: int | None, lanes: int = 1) -> None:
        self._n, self._dtype, self._parts = n, dtype, scalars.parts(dtype)
        most = min(_PROGRAMS_PER_MULTIPROCESSOR * multiprocessors(), updates.MOST_PROGRAMS.value)
        self._programs = min(ceil_div(n * lanes, _SLOTS), most)

    def read(self, scalars: list[Scalar]) -> list[list[complex]]:
        return CUDA.xp.concatenate(scalars).reshape(len(scalars), 1, -1).sum(axis=2).tolist()

    def dot(self, x: Array, y: Array) -> Scalar:
        self._launch(updates.dot, x, y, result := self._scalar())
        return result

    def update_x_r(self, alpha: Ratio, p: Array, q: Array, x: Array, r: Array) -> Scalar:
        self._launch(updates.update_x_r, alpha, p, q, x, r, square := self._scalar())
        return square

    def xpby(self, z: Array, beta: Ratio, p: Array) -> None:
        self._launch(updates.xpby, z, beta, p)

    def bicgstab_update_p(self, gamma: Ratio, delta: Ratio, r: Array, v: Array, p: Array) -> None:
        self._launch(updates.bicgstab_update_p, (gamma, delta), r, v, p)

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

    def column_dots(self, X: Array, Y: Array) -> Array:
        return CUDA.xp.ones(self._n, X.dtype).dot(X.conj() * Y)  # faster than CuPy's own sum

    def column_axpby(self, a: Array, X: Array, b: Array, Y: Array) -> None:
        CUDA.xp.add(a * X, b * Y, out=Y)

    def _scalar(self) -> Scalar:
        return CUDA.xp.empty(self._programs, self._dtype)

    def _launch(self, kernel: Any, *arguments: Any, **constants: int) -> None:
        n, parts = self._n, self._parts
        launch(kernel, self._programs, n, *arguments, PARTS=parts, num_warps=_WARPS, **constants)


class System(Vectors):
    """Multiplies by the caller's own CSR arrays."""

    def __init__(self, A: Csr, workers: int | None) -> None:
        self._A = A
        self._lanes = min(triton.next_power_of_2(len(A.data) // (_LANE_ENTRIES * A.n) + 1), 32)
        super().__init__(A.n, A.data.dtype, workers, self._lanes)
        self._is_skewed = int((A.indptr[1:] - A.indptr[:-1]).max()) > _MOST_STEPS * self._lanes

    def survey(self, tolerance: float) -> Traits:
        xp, (_, indices, data) = CUDA.xp, self._A[:3]
        diagonal, sums = xp.zeros(self._A.n, data.dtype), xp.empty((self._programs, 3))
        arguments = len(data), self._rows, indices, data, diagonal, sums
        launch(matrix.survey, self._programs, *arguments, PARTS=self._parts, num_warps=_WARPS)
        asymmetry, coupling, trace = sums.sum(axis=0).tolist()
        nnz = max(len(data), 1)
        typical_sum = (coupling + math.ulp(1.0) / tolerance * trace) / math.sqrt(nnz)
        is_hermitian = abs(asymmetry) <= tolerance * typical_sum
        return Traits(diagonal, (coupling + trace) / nnz, is_hermitian, *self._row_means(diagonal))

    def _row_means(self, diagonal: Array) -> list[float]:
        xp, size = CUDA.xp, abs(diagonal)
        weight = xp.where(size > 0, 1 / size, 0)
        sums = self._row_sums.real * diagonal.real * weight * weight
        others = (self._sizes[1] - size) * weight
        terms = others, (others + sums - 1) / 2, sums < -0.02, xp.log(xp.maximum(sums, 1e-6))
        *means, log_surplus = xp.stack([term.mean() for term in terms]).tolist()
        return [*means, math.exp(log_surplus)]

    def multiply(self, x: Array, y: Array) -> None:
        if x.ndim == 1 and not self._is_skewed:
            self._multiply(x, y, None, None, None)
        else:
            y[...] = self._library @ x

    def multiply_dot(self, x: Array, y: Array, w: Array) -> tuple[Scalar, Scalar]:
        if self._is_skewed:
            self.multiply(x, y)
            return self.dot(w, y), self.dot(y, y)
        products = self._scalar(), self._scalar()
        self._multiply(x, y, w, *products)
        return products

    def measure(
        self, b: Array, x: Array, previous: Array | None, r: Array, units: Units | None
    ) -> list[Measures]:
        xp, (absolute, norms, largest) = CUDA.xp, self._sizes
        self.multiply(x, r)
        xp.subtract(b, r, out=r)
        blocks = tuple(v if v is None else v.reshape(self._n, -1) for v in (b, x, previous, r))
        sizes = abs(x).reshape(self._n, -1)
        floors = FLOOR * norms[:, None] * column_maxima(xp, sizes)
        if units is not None:
            in_units = column_maxima(xp, sizes / units.sizes[:, None])
            floors = xp.minimum(floors, units.floor * (absolute @ units.sizes)[:, None] * in_units)
        return measure_arrays(xp, blocks, (absolute @ abs(x)).reshape(self._n, -1), floors, largest)

    def equilibrium(self) -> Array:
        absolute, _, largest = self._sizes
        scaled = absolute.data / (largest + (largest == 0))[self._rows]
        return CUDA.xp.stack([largest, self._maxima(self._A.indices, scaled)])

    def _maxima(self, places: Array, sizes: Array) -> Array:
        """Compared as integers, since CuPy's atomic maximum of doubles rounds them to single."""
        maxima = CUDA.xp.zeros(self._n)
        CUDA.xp.maximum.at(maxima.view(np.uint64), places, sizes.view(np.uint64))
        return maxima

    def components(self, hermitian: bool, tolerance: float) -> Array | None:
        A, (absolute, norms, _), ones = self._library, self._sizes, CUDA.xp.ones(self._n)
        is_zero = abs(self._row_sums) <= tolerance * norms
        if not hermitian:
            is_zero |= abs(A.T @ ones) <= tolerance * (absolute.T @ ones)
        if not is_zero.any():
            return None
        is_edge = self._A.data != 0
        return label_components(CUDA.xp, self._n, self._rows[is_edge], self._A.indices[is_edge])

    def diagonal_rows(self) -> Array:
        is_diagonal = CUDA.xp.ones(self._n, bool)
        is_diagonal[self._rows[(self._rows != self._A.indices) & (self._A.data != 0)]] = False
        return is_diagonal

    @functools.cached_property
    def _rows(self) -> Array:
        return entry_rows(self._A.indptr, len(self._A.data))

    @functools.cached_property
    def _row_sums(self) -> Array:
        return self._library @ CUDA.xp.ones(self._n)

    @functools.cached_property
    def _library(self) -> Any:
        return self._A.to_library()

    @functools.cached_property
    def _sizes(self) -> tuple[Any, Array, Array]:
        """|A|, and the sum and the largest entry of each of its rows."""
        xp, absolute = CUDA.xp, self._A._replace(data=abs(self._A.data)).to_library()
        largest = self._maxima(self._rows, absolute.data)
        return absolute, absolute @ xp.ones(self._n), largest

    def _multiply(self, *arguments: Array | None) -> None:
        rows = _SLOTS // self._lanes
        self._launch(matrix.multiply, self._A[:3], *arguments, ROWS=rows, LANES=self._lanes)
