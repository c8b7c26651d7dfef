"""CG, BiCGSTAB and GMRES, written once for every back end, and for vectors and blocks alike.

Each solves A x = r from x = 0, and takes over `r` as its work space. The columns of a block iterate
in step, so that they share each product and sweep; their Krylov spaces stay apart.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np
import scipy.linalg

from mcsparse._arguments import Array
from mcsparse._krylov.interface import Multiplier, Scalar, Updates, Vectors

Precondition = Callable[[Array, Array], None]  # (x, out)
Norms = list[float]  # one for each column

_EPS = float(np.finfo(float).eps)


class Space(NamedTuple):
    """What a method works with."""

    xp: ModuleType
    vectors: Vectors
    updates: Updates
    A: Multiplier
    precondition: Precondition | None = None


def _roots(squares: list[complex]) -> Norms:
    return [math.sqrt(square.real) for square in squares]


class Method:
    """One run of a Krylov method, from a residual of `norms` until it has `ended`."""

    def __init__(self, space: Space, r: Array) -> None:
        self._space, self._r, self._x = space, r, space.xp.zeros(r.shape, r.dtype)
        self._square = space.updates.dot(r, r)
        self.norms = _roots(space.updates.read([self._square])[0])
        self.ended = self.indefinite = False
        self._start()

    def _start(self) -> None:
        raise NotImplementedError

    def iterate(self, count: int) -> list[Norms]:
        """Make up to `count` iterations, and return the residual norms after each."""
        raise NotImplementedError

    def solution(self) -> Array:
        """The current x, valid until the next iteration."""
        return self._x

    def _preconditioned(self, x: Array, spare: Array) -> Array:
        if self._space.precondition is None:
            return x
        self._space.precondition(x, spare)
        return spare


class ConjugateGradients(Method):
    """Hestenes and Stiefel (1952). A and M may be positive or negative definite."""

    def _start(self) -> None:
        xp, r = self._space.xp, self._r
        self._p, self._q = xp.zeros(r.shape, r.dtype), xp.empty_like(r)
        self._rho = self._square  # any finite value, since p is zero
        self._signs: tuple[bool, bool] | None = None

    def iterate(self, count: int) -> list[Norms]:
        updates, x, r, p, q = self._space.updates, self._x, self._r, self._p, self._q
        scalars: list[Scalar] = []
        for _ in range(count):
            z = self._preconditioned(r, q)
            rho = self._square if z is r else updates.dot(r, z)
            updates.xpby(z, (rho, self._rho), p)
            curvature, _ = self._space.A.multiply_dot(p, q, p)
            self._rho, self._square = rho, updates.update_x_r((rho, curvature), p, q, x, r)
            scalars += rho, curvature, self._square
        values, norms = updates.read(scalars), []
        for first in range(0, len(values), 3):
            norms.append(_roots(values[first + 2]))
            columns = zip(values[first], values[first + 1], norms[-1], self.norms, strict=True)
            for rho, curvature, norm, first_norm in columns:
                if norm > _EPS**2 * first_norm:  # past that, the signs are noise
                    signs = rho.real > 0, curvature.real > 0
                    self._signs = self._signs or signs
                    if signs != self._signs or not (rho and curvature):
                        self.ended = self.indefinite = True
        return norms


class BiCGStab(Method):
    """Van der Vorst (1992)."""

    def _start(self) -> None:
        r = self._r
        self._shadow, self._p, self._rho = r.copy(), r.copy(), self._square
        self._v, self._t, self._z = (self._space.xp.empty_like(r) for _ in range(3))

    def iterate(self, count: int) -> list[Norms]:
        updates, A = self._space.updates, self._space.A
        x, r, p, v, t = self._x, self._r, self._p, self._v, self._t
        scalars: list[Scalar] = []
        for _ in range(count):
            z = self._preconditioned(p, self._z)
            sigma, _ = A.multiply_dot(z, v, self._shadow)
            updates.update_x_r((self._rho, sigma), z, v, x, r)
            z = self._preconditioned(r, self._z)
            rt, tt = A.multiply_dot(z, t, r)
            tr = rt.conjugate()
            square = updates.update_x_r((tr, tt), z, t, x, r)
            self._rho = updates.dot(self._shadow, r)
            updates.bicgstab_update_p((self._rho, sigma), (tt, tr), r, v, p)
            scalars += square, self._rho, sigma, tr
        values = updates.read(scalars)
        self.ended = any(last[0] and not all(last) for last in zip(*values[-4:], strict=True))
        return [_roots(squares) for squares in values[::4]]


class Gmres(Method):
    """One cycle of GMRES, preconditioned on the right (Saad and Schultz 1986)."""

    def _start(self) -> None:
        r = self._r
        self._size, self._most = 0, min(len(r), max(30, min(200, 2_000_000 // r.size)))
        self._columns = [
            _Arnoldi(self._space, column, norm, self._most)
            for column, norm in zip(r.reshape(len(r), -1).T, self.norms, strict=True)
        ]

    def iterate(self, count: int) -> list[Norms]:
        first, stop = self._size, min(self._size + count, self._most)
        for j in range(first, stop):
            self._multiply(j)
            for column in self._columns:
                column.orthogonalize(j)
        found = [column.norms(first, stop) for column in self._columns]
        self._size = stop
        self.ended = stop == self._most or all(column.is_over for column in self._columns)
        return [list(norms) for norms in zip(*found, strict=True)]

    def _multiply(self, j: int) -> None:
        """Extend each basis by the preconditioned matrix times its vector `j`."""
        A, bases = self._space.A, [column.basis for column in self._columns]
        if self._r.ndim == 1:
            return A.multiply(self._preconditioned(bases[0][j], self._r), bases[0][j + 1])
        block = self._space.xp.stack([basis[j] for basis in bases], axis=1)
        A.multiply(self._preconditioned(block, self._r), self._x)
        for basis, product in zip(bases, self._x.T, strict=True):
            basis[j + 1] = product

    def solution(self) -> Array:
        block = self._x.reshape(len(self._x), -1)
        for index, column in enumerate(self._columns):
            block[:, index] = column.solution()
        return self._preconditioned(self._x, self._r)


class _Arnoldi:
    """One column's Krylov basis, its Hessenberg matrix H, and the least-squares problem on them."""

    def __init__(self, space: Space, r: Array, norm: float, most: int) -> None:
        self._space, self._norm, xp = space, norm, space.xp
        self.basis = xp.empty((most + 1, len(r)), r.dtype)
        xp.divide(r, norm or 1.0, out=self.basis[0])
        self._columns = xp.zeros((most, most + 1), r.dtype)  # of H
        self._host_columns = np.zeros((most, most + 1), r.dtype)
        # With null @ H = 0 and null[0] = 1, the least residual is `norm` over the norm of `null`.
        self._null = np.ones(most + 1, r.dtype)
        self._null_norm, self._size, self.is_over = 1.0, 0, not norm

    def orthogonalize(self, j: int) -> None:
        self._space.vectors.orthogonalize(self.basis[: j + 2], self._columns[j, : j + 2])

    def norms(self, first: int, stop: int) -> Norms:
        """Take in these columns of H, and return the residual norm after each."""
        columns = self._columns[first:stop]
        self._host_columns[first:stop] = columns if self._space.xp is np else columns.get()
        return [self._add_column() for _ in range(first, stop)]

    def _add_column(self) -> float:
        size = self._size + 1
        if not self.is_over:
            column = self._host_columns[size - 1, : size + 1]
            largest = abs(column).max()
            self.is_over = not abs(column[-1]) > _EPS * largest
            if not math.isfinite(largest):
                self._null_norm = math.nan
            elif not column[-1]:
                self._size, self._null_norm = size, math.inf
            else:
                self._null[size] = entry = -(self._null[:size] @ column[:-1]) / column[-1]
                self._size, self._null_norm = size, math.hypot(self._null_norm, abs(entry))
        return self._norm / self._null_norm

    def solution(self) -> Array:
        size, xp = self._size, self._space.xp
        result = xp.zeros_like(self.basis[0])
        if size:
            hessenberg, rhs = self._host_columns[:size, : size + 1].T, np.zeros(size + 1)
            rhs[0] = self._norm
            weights = scipy.linalg.lstsq(hessenberg, rhs, lapack_driver="gelsy", check_finite=False)
            self._space.vectors.combine(xp.asarray(weights[0]), self.basis[:size], result)
        return result


METHODS = {"cg": ConjugateGradients, "bicgstab": BiCGStab, "gmres": Gmres}
