"""CG, BiCGSTAB and GMRES, written once for every back end.

Each solves A x = r from x = 0, and takes over `r` as its work space.
"""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np
import scipy.linalg

from mcsparse._arguments import Array
from mcsparse._krylov.interface import Scalar, Space

Precondition = Callable[[Array, Array], None]  # (x, out)

_EPS = float(np.finfo(float).eps)


class Method:
    """`norm` is that of the first residual. Once it has `ended`, only a restart can go on."""

    def __init__(
        self, space: Space, precondition: Precondition | None, r: Array, xp: ModuleType
    ) -> None:
        self._space, self._precondition, self._xp = space, precondition, xp
        self._r, self._x, self._square = r, xp.zeros(len(r), r.dtype), space.dot(r, r)
        self.norm = math.sqrt(space.read([self._square])[0].real)
        self.ended = self.indefinite = False
        self._start()

    def _start(self) -> None:
        raise NotImplementedError

    def iterate(self, count: int) -> list[float]:
        """Make up to `count` iterations, and return the residual norm after each."""
        raise NotImplementedError

    def solution(self) -> Array:
        """The current x, valid until the next iteration."""
        return self._x

    def _preconditioned(self, x: Array, spare: Array) -> Array:
        if self._precondition is None:
            return x
        self._precondition(x, spare)
        return spare


class ConjugateGradients(Method):
    """Hestenes and Stiefel (1952). A and M may be positive or negative definite."""

    def _start(self) -> None:
        self._p, self._q = self._x.copy(), self._xp.empty_like(self._r)
        self._rho = self._square  # any finite value, since p is zero
        self._signs: tuple[bool, bool] | None = None

    def iterate(self, count: int) -> list[float]:
        space, x, r, p, q = self._space, self._x, self._r, self._p, self._q
        scalars: list[Scalar] = []
        for _ in range(count):
            z = self._preconditioned(r, q)
            rho = self._square if z is r else space.dot(r, z)
            space.turn((rho, self._rho), z, p)
            curvature, _ = space.multiply_dot(p, q, p)
            self._rho, self._square = rho, space.step((rho, curvature), p, q, x, r)
            scalars += rho, curvature, self._square
        values, norms = space.read(scalars), []
        for first in range(0, len(values), 3):
            rho, curvature, square = values[first : first + 3]
            signs = rho.real > 0, curvature.real > 0
            self._signs = self._signs or signs
            norms.append(math.sqrt(square.real))
            if not square:
                break
            if signs != self._signs or not (rho and curvature):
                self.ended = self.indefinite = True
        return norms


class BiCGStab(Method):
    """Van der Vorst (1992)."""

    def _start(self) -> None:
        r = self._r
        self._shadow, self._p, self._rho = r.copy(), r.copy(), self._square
        self._v, self._t, self._z = (self._xp.empty_like(r) for _ in range(3))

    def iterate(self, count: int) -> list[float]:
        space, x, r, p, v, t = self._space, self._x, self._r, self._p, self._v, self._t
        scalars: list[Scalar] = []
        for _ in range(count):
            z = self._preconditioned(p, self._z)
            sigma, _ = space.multiply_dot(z, v, self._shadow)
            space.step((self._rho, sigma), z, v, x, r)
            z = self._preconditioned(r, self._z)
            rt, tt = space.multiply_dot(z, t, r)
            tr = rt.conjugate()
            square = space.step((tr, tt), z, t, x, r)
            self._rho = space.dot(self._shadow, r)
            space.turn_stabilized((self._rho, sigma), (tt, tr), r, v, p)
            scalars += square, self._rho, sigma, tr
        values = space.read(scalars)
        self.ended = not all(values)
        return [math.sqrt(square.real) for square in values[::4]]


class Gmres(Method):
    """One cycle of GMRES, preconditioned on the right (Saad and Schultz 1986)."""

    def _start(self) -> None:
        xp, r = self._xp, self._r
        size = min(len(r), max(30, min(200, 2_000_000 // len(r))))
        self._basis = xp.empty((size + 1, len(r)), r.dtype)
        xp.divide(r, self.norm, out=self._basis[0])
        self._columns = xp.zeros((size, size + 1), r.dtype)  # of the Hessenberg matrix H
        self._host_columns = np.zeros((size, size + 1), r.dtype)
        # With null @ H = 0 and null[0] = 1, the least residual is `norm` over the norm of `null`.
        self._null = np.ones(size + 1, r.dtype)
        self._null_norm, self._size = 1.0, 0

    def iterate(self, count: int) -> list[float]:
        space, basis, first = self._space, self._basis, self._size
        stop = min(first + count, len(self._columns))
        for j in range(first, stop):
            space.multiply(self._preconditioned(basis[j], self._r), basis[j + 1])
            space.orthogonalize(basis[: j + 2], self._columns[j, : j + 2])
        columns = self._columns[first:stop]
        self._host_columns[first:stop] = columns if self._xp is np else columns.get()
        norms: list[float] = []
        while self._size < stop and not self.ended:
            norms.append(self._add_column())
        return norms

    def _add_column(self) -> float:
        size = self._size + 1
        column = self._host_columns[size - 1, : size + 1]
        largest = abs(column).max()
        if not math.isfinite(largest):
            self.ended = True
            return math.nan
        self._size = size
        self.ended = size == len(self._columns) or abs(column[-1]) <= _EPS * largest
        if not column[-1]:
            return 0.0
        self._null[size] = entry = -(self._null[:size] @ column[:-1]) / column[-1]
        self._null_norm = math.hypot(self._null_norm, abs(entry))
        return self.norm / self._null_norm

    def solution(self) -> Array:
        size = self._size
        if not size:
            return self._x
        hessenberg, rhs = self._host_columns[:size, : size + 1].T, np.zeros(size + 1)
        rhs[0] = self.norm
        weights = scipy.linalg.lstsq(hessenberg, rhs, lapack_driver="gelsy", check_finite=False)[0]
        self._space.combine(self._xp.asarray(weights), self._basis[:size], self._x)
        return self._preconditioned(self._x, self._r)


METHODS = {"cg": ConjugateGradients, "bicgstab": BiCGStab, "gmres": Gmres}
