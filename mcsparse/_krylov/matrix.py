"""The matrix of a solve, with what the methods and the stopping test ask of it."""

import functools
import math
from typing import Any

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CPU, Backend
from mcsparse._krylov.columns import ColumnUpdates, UnfusedMultiplier
from mcsparse._krylov.floating import BALANCE, FloatingParts, find_floating_parts
from mcsparse._krylov.interface import FLOOR, Measures, Traits, Units, Vectors, vector_kernels
from mcsparse._krylov.methods import Space
from mcsparse._sparse.csr import Csr

SAFE_SIZE = 1e40  # sizes from its inverse up to it leave room for inner products


def times_power_of_two(value: Array, exponent: int) -> Array:
    """Exact unless the result is out of range; 2 ** exponent itself may be."""
    while exponent:
        part = max(-1000, min(exponent, 1000))
        value, exponent = value * 2.0**part, exponent - part
    return value


def exponent_of(array: Array) -> int:
    """The power of two of the largest real or imaginary part."""
    parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
    return math.frexp(max(float(abs(part).max()) for part in parts))[1] if array.size else 0


class LinearMap:
    """The caller's matrix over ``2 ** exponent``, for vectors of `dtype`."""

    n: int
    dtype: np.dtype
    backend: Backend
    vectors: Vectors
    traits: Traits
    exponent = 0
    is_real_as_complex = False
    least_guard = 0.0  # the backward error that its products' own noise allows

    def multiply(self, x: Array, y: Array) -> None:
        """y = A x, for a vector or a block."""
        raise NotImplementedError

    def measure(
        self, b: Array, x: Array, previous: Array | None, r: Array, is_precise: bool
    ) -> list[Measures]:
        """r = b - A x, in twice the working precision if `is_precise` and A is stored."""
        raise NotImplementedError

    @property
    def row_sizes(self) -> Array:
        """About the largest entry of each row."""
        raise NotImplementedError

    @property
    def floating(self) -> FloatingParts | None:
        return None

    @property
    def fixed_rows(self) -> Array | None:
        """The rows that hold a diagonal entry alone, if they are all that spoils A's symmetry."""
        return None

    @property
    def model(self) -> "LinearMap":
        """The matrix to iterate on, which acts as this one does where `fixed_rows` are zero."""
        return self

    def space(self, is_block: bool) -> Space:
        xp = self.backend.xp
        updates = ColumnUpdates(self.vectors, xp) if is_block else self.vectors
        return Space(xp, self.vectors, updates, UnfusedMultiplier(self.multiply, updates))

    def norms(self, block: Array) -> list[float]:
        """Of each column."""
        vectors = self.vectors
        if block.ndim == 1:
            return [math.sqrt(vectors.read([vectors.dot(block, block)])[0][0].real)]
        return [math.sqrt(square.real) for square in vectors.column_dots(block, block).tolist()]


class Matrix(LinearMap):
    """A stored matrix."""

    def __init__(self, A: Csr, dtype: np.dtype, workers: int | None, tolerance: float) -> None:
        """It counts as Hermitian if it is so to the relative `tolerance`."""
        self.n, self.dtype, self.backend = A.n, dtype, A.backend
        self.workers, self.tolerance = workers, tolerance
        self.is_real_as_complex = A.data.dtype.kind != dtype.kind
        self._adopt(A if A.data.dtype == dtype else A._replace(data=A.data.astype(dtype)))
        if not 1 / SAFE_SIZE < self.traits.magnitude < SAFE_SIZE:
            A.require_finite()
            self.exponent = exponent_of(self.csr.data)
            self._adopt(A._replace(data=times_power_of_two(self.csr.data, -self.exponent)))

    def _adopt(self, A: Csr) -> None:
        self.csr = A
        self.vectors = self.system = vector_kernels(A.backend).System(A, self.workers)
        self.traits = self.system.survey(self.tolerance)

    def like(self, A: Csr) -> "Matrix":
        """Another matrix with this one's settings."""
        return Matrix(A, A.data.dtype, self.workers, self.tolerance)

    def multiply(self, x: Array, y: Array) -> None:
        self.system.multiply(x, y)

    def space(self, is_block: bool) -> Space:
        system = self.system
        return super().space(True) if is_block else Space(self.backend.xp, system, system, system)

    def measure(
        self, b: Array, x: Array, previous: Array | None, r: Array, is_precise: bool
    ) -> list[Measures]:
        if not is_precise:
            return self.system.measure(b, x, previous, r, self._units)
        host_r = np.empty(r.shape, r.dtype)
        operands = [
            None if each is None else self.backend.to_host(each) for each in (b, x, previous)
        ]
        host: Any = self.on_host
        measures = host.system.measure(*operands, host_r, host._units, compensated=True)
        r[...] = self.backend.xp.asarray(host_r)
        return measures

    @functools.cached_property
    def _units(self) -> Units | None:
        if not self.traits.is_badly_scaled:
            return None
        if self.traits.may_be_definite:
            return Units(1 / self.backend.xp.sqrt(abs(self.traits.diagonal)), FLOOR)
        return Units(1 / self._equilibrium[1], FLOOR / 1000)  # since these are only a guess

    @property
    def row_sizes(self) -> Array:
        return self._equilibrium[0]

    @functools.cached_property
    def _equilibrium(self) -> Array:
        maxima = self.system.equilibrium()
        maxima[maxima == 0] = 1
        return maxima

    @functools.cached_property
    def floating(self) -> FloatingParts | None:
        labels = self.system.components(self.traits.hermitian, BALANCE)
        return None if labels is None else find_floating_parts(self.csr, labels, self.traits)

    @property
    def fixed_rows(self) -> Array | None:
        return self._without_fixed_rows and self._without_fixed_rows[0]

    @property
    def model(self) -> "Matrix":
        return self._without_fixed_rows[1] if self._without_fixed_rows else self

    @functools.cached_property
    def _without_fixed_rows(self) -> "tuple[Array, Matrix] | None":
        """Boundary conditions that replace rows leave their columns behind. Drop those too."""
        if self.traits.hermitian or self.n < 100:
            return None
        xp, diagonal = self.backend.xp, self.traits.diagonal
        is_fixed = self.system.diagonal_rows() & (diagonal != 0)
        if not is_fixed.any():
            return None
        rows, columns = self.csr.pattern.rows(xp), self.csr.indices
        A = self.csr.select((rows == columns) | ~(is_fixed[rows] | is_fixed[columns]))
        sign = -1 if (diagonal.real[~is_fixed] < 0).all() else 1
        A.data[A.indptr[:-1][is_fixed]] = sign * abs(diagonal[is_fixed])
        model = self.like(A)
        is_fit = model.traits.hermitian and not model.exponent
        return (xp.flatnonzero(is_fixed), model) if is_fit else None

    @property
    def on_host(self) -> "Matrix":
        return self if self.backend is CPU else self._host_copy

    @functools.cached_property
    def _host_copy(self) -> "Matrix":
        indptr, indices, data = map(self.backend.to_host, self.csr[:3])
        return self.like(Csr(indptr, indices, data, CPU, self.csr.base, True))
