"""The matrix and each right-hand side, scaled so that inner products stay within range."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mcsparse._arguments import Array
from mcsparse._krylov.interface import System
from mcsparse._sparse.csr import Csr

_EPS = float(np.finfo(float).eps)
_SAFE = 1e40  # sizes from 1 / _SAFE to _SAFE are left as they are


def times_power_of_two(value: Array, exponent: int) -> Array:
    """Exact unless the result is out of range; 2 ** exponent itself may be."""
    while exponent:
        part = max(-1000, min(exponent, 1000))
        value, exponent = value * 2.0**part, exponent - part
    return value


def _exponent_of(array: Array) -> int:
    return math.frexp(float(abs(array.view(float)).max()))[1] if array.size else 0


class Matrix:
    """`csr` is the caller's matrix over ``2 ** exponent``, in the vectors' dtype."""

    def __init__(self, A: Csr, dtype: np.dtype, workers: int | None) -> None:
        self.workers, self.xp, self.exponent = workers, A.backend.xp, 0
        self._tolerance = max(1e-10, 10 * float(np.finfo(A.data.dtype).eps))
        self._adopt(A._replace(data=A.data.astype(dtype, copy=False)))
        if not 1 / _SAFE < self.traits.magnitude < _SAFE:
            A.require_finite()
            self.exponent = _exponent_of(self.csr.data)
            self._adopt(A._replace(data=times_power_of_two(self.csr.data, -self.exponent)))

    def _adopt(self, A: Csr) -> None:
        self.csr = A
        self.system: System = A.backend.kernels("krylov").System(A, self.workers)
        self.traits = self.system.survey(self._tolerance)

    def norm(self, vector: Array) -> float:
        return math.sqrt(self.system.read([self.system.dot(vector, vector)])[0].real)

    def rounding_error(self, x: Array) -> float:
        """The norm of the residual that rounding `x` alone may leave."""
        sizes = self.csr._replace(data=abs(self.csr.data)).to_library() @ abs(x)
        return _EPS * self.norm(sizes.astype(x.dtype, copy=False))

    @functools.cached_property
    def is_conservative(self) -> bool:
        """Whether each column sums to zero, as in a pure Neumann problem or a Markov chain."""
        ones, sizes = self.xp.ones(self.csr.n), self.csr._replace(data=abs(self.csr.data))
        sums, size_sums = (A.to_library().T @ ones for A in (self.csr, sizes))
        return bool((abs(sums) <= 4 * _EPS * size_sums).all())

    def typical_rounding_error(self, x: Array) -> float:
        """A cheap estimate of `rounding_error`."""
        return _EPS * self.traits.magnitude * len(self.csr.data) / len(x) * self.norm(x)

    def precise_residual(self, b: Array, x: Array) -> Array:
        """In long double, on the host."""
        A, to_host = self.csr, self.csr.backend.to_host
        indptr, indices, data, b, x = map(to_host, (A.indptr, A.indices, A.data, b, x))
        wide = x.astype(np.promote_types(x.dtype, np.longdouble))
        r = b - csr_array((data, indices, indptr), shape=(A.n, A.n)) @ wide
        return self.xp.asarray(r.astype(x.dtype))


class Iterate(NamedTuple):
    """An approximate solution with its true residual."""

    x: Array
    r: Array
    norm: float


class Column:
    """One right-hand side and the progress made on it. `b` is the caller's over 2 ** exponent."""

    def __init__(self, A: Matrix, b: Array, x0: Array | None, rtol: float, atol: float) -> None:
        self.A, self.exponent, self.b_norm = A, 0, A.norm(b)
        if not 1 / _SAFE < self.b_norm < _SAFE:
            self.exponent = _exponent_of(b)
            b = times_power_of_two(b, -self.exponent)
            self.b_norm = A.norm(b)
        self.b = b
        self.target = max(rtol * self.b_norm, times_power_of_two(atol, -self.exponent))
        self.first = Iterate(A.xp.zeros(len(b), b.dtype), b, self.b_norm)
        if x0 is not None:
            guess = self._residual(times_power_of_two(x0, A.exponent - self.exponent).copy())
            if guess.norm < self.b_norm / _EPS:  # a worse guess has drowned b in rounding
                self.first = guess
        self.best, self.history = self.first, [self.first.norm]
        self.is_out_of_range = False
        self.callback: Callable[[Array], object] | None = None
        self.progress: Callable[[Column], None] | None = None

    @property
    def iterations(self) -> int:
        return len(self.history) - 1

    @property
    def is_solved(self) -> bool:
        return self.best.norm <= self.target

    @property
    def is_unbalanced(self) -> bool:
        """Whether the sum of `b` alone proves that no x can meet the target."""
        least_norm = float(abs(self.b.sum())) / math.sqrt(len(self.b))
        return least_norm > max(self.target, 100 * _EPS * self.b_norm) and self.A.is_conservative

    def measure(self, x: Array) -> Iterate:
        """Compute the true residual, and keep `x` if it is the best so far."""
        iterate = self._residual(x)
        if iterate.norm < self.best.norm:
            self.best = iterate
        return iterate

    def unscaled(self, x: Array) -> Array:
        return times_power_of_two(x, self.exponent - self.A.exponent)

    def finish(self) -> tuple[Array, np.ndarray]:
        """The caller's x and residual norms. An x that float64 cannot hold undoes `is_solved`."""
        x = self.unscaled(self.best.x)
        if x is not self.best.x and self.is_solved:
            self.best = self._residual(times_power_of_two(x, self.A.exponent - self.exponent))
            self.is_out_of_range = not self.is_solved
        self.history[-1] = self.best.norm
        return x, times_power_of_two(np.array(self.history), self.exponent)

    def _residual(self, x: Array) -> Iterate:
        r = self.A.xp.empty_like(x)
        self.A.system.multiply(x, r)
        self.A.xp.subtract(self.b, r, out=r)
        norm = self.A.norm(r)
        if norm <= self.target < 10 * self.A.typical_rounding_error(x):
            # With a huge x, as a singular matrix gives, rounding can make r small by chance.
            r = self.A.precise_residual(self.b, x)
            norm = max(norm, self.A.norm(r))
        return Iterate(x, r, norm)
