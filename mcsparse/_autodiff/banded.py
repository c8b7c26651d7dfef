"""Banded and block matrices as a `System`."""

from collections.abc import Sequence
from typing import NamedTuple

import mcsparse
from mcsparse._arguments import Array
from mcsparse._autodiff.task import Library, Task, Tensor, part, sum_to


class BandedSystem(NamedTuple):
    """Each diagonal has the axes of `B`, and blocks have one more. `ab` stacks the diagonals."""

    function: str  # the name of the top-level function that solves it
    lower: int
    upper: int
    axis: int  # of the systems in `B`, counted from the end
    method: str
    periodic: bool
    workers: int | None
    stack_axis: int | None = None  # of the diagonals in `ab`, counted from the end
    check_finite: bool = True

    @property
    def has_blocks(self) -> bool:
        return self.function == "solve_block_tridiagonal"

    @property
    def axes(self) -> tuple[int, ...]:
        return (self.axis, -1) if self.has_blocks else (self.axis,)

    @property
    def holds_objects(self) -> bool:
        return False

    def solve(
        self, task: Task, B: Array, x0: Array | None, operands: Sequence[Array], out: Array | None
    ) -> Array:
        if self.stack_axis is None:
            arguments = (*operands, B)
        else:
            ab = self._diagonals(operands)[::-1]
            arguments = (self.lower, self.upper), ab, B, False, False, self.check_finite
        return getattr(mcsparse, self.function)(
            *arguments,
            axis=self.axis,
            method=self.method,
            periodic=self.periodic,
            trans="T" if task.transposed else "N",
            # The matrix has passed already, and a cotangent that overflowed must flow on as NaN.
            errors="nan" if task.is_derivative else task.errors,
            out=out,
            workers=self.workers,
        )

    def multiply(
        self, library: Library, values: Sequence, operands: Sequence, x: Tensor, transposed: bool
    ) -> Tensor:
        m, axis, products = x.shape[self.axis], self.axis, []
        diagonal_axis = axis - self.has_blocks
        for offset, diagonal in enumerate(self._diagonals(values), -self.lower):
            if diagonal is None:
                continue
            row, column, length = self._placement(offset, diagonal.shape[diagonal_axis], m)
            source, target = (row, column) if transposed else (column, row)
            if self.periodic:
                entries = library.xp.roll(x, -source, axis)
            else:  # entries outside the matrix may hold NaN, so they must not meet a zero
                first, count = max(0, -row, -column), max(m - abs(offset), 0)
                if diagonal.shape[diagonal_axis] == length:
                    diagonal = part(diagonal, first, first + count, diagonal_axis)
                entries = part(x, first + source, first + source + count, axis)
            if not self.has_blocks:
                product = diagonal * entries
            elif transposed:
                product = (diagonal * entries[..., None]).sum(-2)
            else:
                product = (diagonal * entries[..., None, :]).sum(-1)
            if self.periodic:
                products.append(library.xp.roll(product, target, axis))
            else:
                before = min(first + target, m)
                products.append(library.pad(product, before, m - count - before, axis))
        return sum(products[1:], products[0])

    def gradients(
        self, library: Library, wanted: Sequence[bool], operands: Sequence, u: Tensor, v: Tensor
    ) -> list[Tensor | None]:
        axis, has_blocks, is_stacked = self.axis, self.has_blocks, self.stack_axis is not None
        m, reach, u = v.shape[axis], max(self.lower, self.upper), -u
        padded: dict[int, Tensor] = {}

        def shifted(x: Tensor, shift: int, length: int) -> Tensor:
            """Entry `t` is ``x[t + shift]``, or zero beyond the ends."""
            if self.periodic or (shift == 0 and length == m):
                return library.xp.roll(x, -shift, axis) if shift else x
            if 0 <= shift <= m - length:
                return part(x, shift, shift + length, axis)
            if id(x) not in padded:
                padded[id(x)] = library.pad(x, reach, reach, axis)
            return part(padded[id(x)], reach + shift, reach + shift + length, axis)

        products: list[Tensor | None] = []
        for k, diagonal in enumerate(self._diagonals(operands)):
            if not wanted[0 if is_stacked else k]:
                products.append(None)
                continue
            shape = diagonal.shape
            row, column, length = self._placement(k - self.lower, shape[axis - has_blocks], m)
            left, right = shifted(u, row, length), shifted(v, column, length)
            product = left[..., None] * right[..., None, :] if has_blocks else left * right
            products.append(sum_to(product, shape))
        return [library.xp.stack(products[::-1], self.stack_axis)] if is_stacked else products

    def _diagonals(self, values: Sequence) -> Sequence:
        """The lowest first."""
        if self.stack_axis is None:
            return values
        after = (slice(None),) * (-1 - self.stack_axis)
        return [values[0][(..., k, *after)] for k in range(self.lower + self.upper, -1, -1)]

    def _placement(self, offset: int, length: int, m: int) -> tuple[int, int, int]:
        """The row and column of a diagonal's first entry, and the entries that it stands for."""
        if length != m and not self.periodic and length == max(m - abs(offset), 0):
            return max(0, -offset), max(0, offset), length
        return (0, offset, m) if self.stack_axis is None else (-offset, 0, m)
