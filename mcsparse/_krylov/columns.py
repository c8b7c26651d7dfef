"""The methods' operations for a block of columns, each with its own scalars."""

from collections.abc import Callable
from types import ModuleType

from mcsparse._arguments import Array
from mcsparse._krylov.interface import Ratio, Scalar, Updates, Vectors


class ColumnUpdates:
    """`Updates` for blocks."""

    def __init__(self, vectors: Vectors, xp: ModuleType) -> None:
        self._axpby, self._dots, self._xp = vectors.column_axpby, vectors.column_dots, xp
        self.check_interval = vectors.check_interval

    def read(self, scalars: list[Scalar]) -> list[list[complex]]:
        return self._xp.stack(scalars).tolist()

    def dot(self, x: Array, y: Array) -> Scalar:
        return self._dots(x, y)

    def update_x_r(self, alpha: Ratio, p: Array, q: Array, x: Array, r: Array) -> Scalar:
        step = self._divide(alpha)
        ones = self._xp.ones_like(step)
        self._axpby(step, p, ones, x)
        self._axpby(-step, q, ones, r)
        return self._dots(r, r)

    def xpby(self, z: Array, beta: Ratio, p: Array) -> None:
        self._axpby(self._xp.ones_like(beta[0]), z, self._divide(beta), p)

    def bicgstab_update_p(self, gamma: Ratio, delta: Ratio, r: Array, v: Array, p: Array) -> None:
        self._axpby(-self._xp.ones_like(gamma[0]), v, self._divide(delta), p)
        self.xpby(r, gamma, p)

    def _divide(self, ratio: Ratio) -> Array:
        return self._xp.where(ratio[1] == 0, 0, ratio[0] / ratio[1])


class UnfusedMultiplier:
    """A `Multiplier` from any function that sets y = A x."""

    def __init__(self, multiply: Callable[[Array, Array], None], updates: Updates) -> None:
        self._multiply, self._dot = multiply, updates.dot

    def multiply(self, x: Array, y: Array) -> None:
        self._multiply(x, y)

    def multiply_dot(self, x: Array, y: Array, w: Array) -> tuple[Scalar, Scalar]:
        self._multiply(x, y)
        return self._dot(w, y), self._dot(y, y)
