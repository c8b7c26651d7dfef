"""What a back end's "krylov" kernels provide: a class `System`.

Vectors are contiguous, not empty, and float64 or complex128 like the matrix.
<x, y> is ``sum(conj(x) * y)``.
"""

import dataclasses
import functools
from typing import Any, Protocol

from mcsparse._arguments import Array

# A number that may stay on the device. The methods only pass it back, `read` it, or call its
# `conjugate()`, all within `check_interval + 1` iterations.
Scalar = Any
# Numerator and denominator. It counts as 0 where the denominator is 0, so that it is safe to
# iterate past convergence.
Ratio = tuple[Scalar, Scalar]


@dataclasses.dataclass(frozen=True)
class Traits:
    """What `solve` knows about a matrix."""

    diagonal: Array
    magnitude: float  # of a typical entry; not finite if any entry is not
    hermitian: bool
    # Hints, which a back end may leave out.
    dominance: float = 1.0  # the mean over rows of sum(abs(off-diagonal)) / abs(diagonal)
    diffusive: bool = False  # nearly a diagonally dominant M-matrix, up to the signs of its rows
    band: float = float("inf")  # the mean distance from a row's first column to its last
    fingerprint: object = None  # differs between matrices

    @functools.cached_property
    def sign(self) -> int:
        """1 or -1 if the whole diagonal's real part has that sign, else 0."""
        real = self.diagonal.real
        return 1 if real.min() > 0 else -1 if real.max() < 0 else 0

    @property
    def may_be_definite(self) -> bool:
        return self.hermitian and self.sign != 0

    @property
    def has_full_diagonal(self) -> bool:
        return bool(self.sign or self.diagonal.all())

    @property
    def pivots(self) -> Array:
        """The diagonal, with a typical entry in place of each zero."""
        if self.has_full_diagonal:
            return self.diagonal
        return self.diagonal + (self.diagonal == 0) * (self.magnitude or 1.0)


class Space(Protocol):
    """A matrix A and the fused vector operations that the methods are written in."""

    check_interval: int  # iterations between calls of `read`

    def read(self, scalars: list[Scalar]) -> list[complex]:
        """The scalars as Python numbers. No other primitive waits for the device."""

    def multiply(self, x: Array, y: Array) -> None:
        """y = A x"""

    def multiply_dot(self, x: Array, y: Array, w: Array) -> tuple[Scalar, Scalar]:
        """y = A x; return <w, y> and <y, y>. `w` may be `x`."""

    def dot(self, x: Array, y: Array) -> Scalar:
        """<x, y>"""

    def step(self, alpha: Ratio, p: Array, q: Array, x: Array, r: Array) -> Scalar:
        """x += alpha p; then r -= alpha q; return <r, r>. `p` may be `r`."""

    def turn(self, beta: Ratio, z: Array, p: Array) -> None:
        """p = z + beta p"""

    def turn_stabilized(self, gamma: Ratio, delta: Ratio, r: Array, v: Array, p: Array) -> None:
        """p = r + gamma (delta p - v)"""

    def orthogonalize(self, V: Array, h: Array) -> None:
        """Make the last row of V orthonormal to the others, or zero if it is in their span.

        `h` receives the old row's coordinates in the new rows.
        """

    def combine(self, c: Array, V: Array, out: Array) -> None:
        """out = c @ V"""


class System(Space, Protocol):
    """``System(A: Csr, workers)``"""

    def survey(self, tolerance: float) -> Traits:
        """A counts as Hermitian if it is so to this relative tolerance."""
