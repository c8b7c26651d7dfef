"""A solve as PyTorch and JAX see it: one operation, whose derivatives are that operation again.

For ``x = solve(A, B)``, the tangent is ``solve(A, dB - dA @ x)``. For a cotangent ``g``, that of
`B` is ``u = solve(A.T, g)``, and that of `A` is ``-outer(u, x)`` on A's pattern.

A `System` describes the matrices without their values or sizes. It counts axes from the end, so
`vmap` only has to put one more axis before those of each operand, of length 1 where it is shared.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from mcsparse._arguments import Array

Tensor = Any  # an array of PyTorch or JAX, perhaps a traced one
Shape = tuple[int, ...]


class Library(Protocol):
    """What differs between PyTorch and JAX."""

    xp: Any  # `torch` or `jax.numpy`
    pads_matrices: bool  # with entries that lie outside them

    def arrays(self, values: dict[str, Any], indices: dict[str, Any]) -> list[Tensor]:
        """The named `values` in the result's dtype, and then the `indices`, on one device."""

    def sparse_parts(self, A: Any) -> tuple[str, tuple[Tensor, ...]] | None:
        """The format and three arrays of the library's own CSR or COO matrix, else None."""

    def conjugate(self, x: Tensor) -> Tensor:
        """The complex conjugate, as an ordinary array."""

    def pad(self, x: Tensor, before: int, after: int, axis: int) -> Tensor:
        """`x` between zeros along a negative axis."""

    def take_rows(self, x: Tensor, rows: Tensor) -> Tensor:
        """``x[..., rows, :]``, where the leading axes of `rows` broadcast with those of `x`."""

    def add_rows(self, x: Tensor, rows: Tensor, n: int) -> Tensor:
        """The transpose of `take_rows`: `n` rows, each the sum of those of `x` that name it."""

    def solve(self, task: "Task", B: Tensor, x0: Tensor | None, *operands: Tensor) -> Tensor:
        """Run or trace the differentiable operation."""


class System(Protocol):
    """A batch of matrices, less its `operands`: the arrays of its values and then its indices."""

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes of a right-hand side that one system spans."""

    @property
    def holds_objects(self) -> bool:
        """Whether it holds more than numbers and strings, which a compiled graph could store."""

    def solve(
        self, task: "Task", B: Array, x0: Array | None, operands: Sequence[Array], out: Array | None
    ) -> Array:
        """Solve with NumPy or CuPy arrays, into `out` if that is given."""

    def multiply(
        self, library: Library, values: Sequence, operands: Sequence, x: Tensor, transposed: bool
    ) -> Tensor:
        """``A @ x`` or ``A.T @ x``, for `values` in place of the operands' own. None is zero."""

    def gradients(
        self, library: Library, wanted: Sequence[bool], operands: Sequence, u: Tensor, v: Tensor
    ) -> list[Tensor | None]:
        """``-outer(u, v)`` on the pattern, summed to the shape of each wanted operand.

        JAX has no use for it, since it transposes `multiply` itself.
        """


class Task(NamedTuple):
    """The static part of one solve."""

    system: System
    transposed: bool
    errors: str  # "raise" or "nan"
    is_derivative: bool = False  # a tangent or adjoint solve, rather than the caller's own
    is_differentiated: bool = False  # such a solve will follow this one

    def tangent(self) -> "Task":
        return Task(self.system, self.transposed, self.errors, True)

    def adjoint(self) -> "Task":
        return Task(self.system, not self.transposed, self.errors, True)


def solve(
    library: Library,
    system: System,
    trans: str,
    errors: str,
    B: Tensor,
    operands: Sequence[Tensor],
    x0: Tensor | None = None,
) -> Tensor:
    """The caller's solve. With ``trans="H"``, it conjugates the vectors rather than the matrix."""
    task = Task(system, trans != "N", errors)
    if trans != "H":
        return library.solve(task, B, x0, *operands)
    x0 = None if x0 is None else library.conjugate(x0)
    return library.conjugate(library.solve(task, library.conjugate(B), x0, *operands))


def failed_systems(xp: Any, system: System, x: Tensor) -> Tensor:
    """Which systems of a solution failed, with length 1 along their own axes."""
    for axis in system.axes:
        x = part(x, 0, 1, axis)
    return xp.isnan(x)


def confine_failures(xp: Any, system: System, failed: Tensor, g: Tensor, u: Tensor) -> Tensor:
    """The adjoint solution `u`, but zero for each failed system whose cotangent `g` is zero.

    A loss that ignores a failed system then gives right gradients even for what all systems share.
    One that uses it gives NaN.
    """
    is_used = (g != 0).any(system.axes, keepdims=True)
    return xp.where(failed, xp.where(is_used, math.nan, xp.zeros_like(failed, dtype=u.dtype)), u)


def part(x: Tensor, start: int, stop: int, axis: int) -> Tensor:
    """A slice along a negative axis."""
    if start == 0 and stop >= x.shape[axis]:
        return x
    return x[(..., slice(start, stop), *(slice(None),) * (-1 - axis))]


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """The transpose of broadcasting from `shape`, which has as many axes as `x`."""
    if x.shape == shape:
        return x
    return x.sum(tuple(k for k, size in enumerate(shape) if size != x.shape[k]), keepdims=True)


def batch_first(xp: Any, size: int, arrays: Sequence, axes: Sequence[int | None]) -> list:
    """The rule for `vmap`. The first of `arrays` is `B`, which must have the result's shape."""

    def moved(x: Tensor, axis: int | None) -> Tensor:
        return x if x is None else x[None] if axis is None else xp.moveaxis(x, axis, 0)

    B, *others = map(moved, arrays, axes)
    return [xp.broadcast_to(B, (size, *B.shape[1:])), *others]
