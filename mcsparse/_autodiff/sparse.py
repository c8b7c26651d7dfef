"""Sparse matrices as a `System`."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import mcsparse
from mcsparse._arguments import Array
from mcsparse._autodiff import reuse
from mcsparse._autodiff.task import Library, Task, Tensor, part, sum_to
from mcsparse._backends import backend_of

_COLUMNS_AT_ONCE = 4  # bounds the scratch of `gradients`: a value for each entry and column


@dataclasses.dataclass(frozen=True, eq=False)
class Objects:
    """The arguments of `solve` that are Python objects. They need not be hashable."""

    M: Any
    callback: Callable[[Array], object] | None


class SparseSystem(NamedTuple):
    """Its operands are ``(data, indices, indptr)`` or ``(data, rows, columns)``.

    `B` has shape ``(..., n, k)``, and the operands have its batch axes, or length 1 there.
    """

    format: str  # "csr" or "coo"
    is_triangular: bool
    keywords: tuple[tuple[str, Any], ...]  # of `solve_triangular` or `linear_solver`
    has_spare_room: bool = False  # JAX pads its matrices with entries that lie outside them
    progress: bool = False
    objects: Objects | None = None

    @property
    def axes(self) -> tuple[int, ...]:
        return (-2,)

    @property
    def holds_objects(self) -> bool:
        return self.objects is not None

    def solve(
        self, task: Task, B: Array, x0: Array | None, operands: Sequence[Array], out: Array | None
    ) -> Array:
        """One solve for each distinct matrix, with all of that matrix's right-hand sides."""
        xp, n = backend_of(B=B).xp, B.shape[-2]
        matrices = np.broadcast_shapes(*(each.shape[:-1] for each in operands))
        operands = [xp.broadcast_to(each, (*matrices, each.shape[-1])) for each in operands]
        out = xp.empty(B.shape, B.dtype) if out is None else out
        x0 = None if x0 is None else xp.broadcast_to(x0, B.shape)
        for place in itertools.product(*map(range, matrices)) if B.size else ():
            own = tuple(slice(None) if matrices[a] == 1 else k for a, k in enumerate(place))
            columns, target = (xp.moveaxis(x[own], -2, 0) for x in (B, out))
            guess = None if x0 is None else xp.moveaxis(x0[own], -2, 0).reshape(n, -1)
            arrays = [each[place] for each in operands]
            x = self._solve_columns(task, arrays, columns.reshape(n, -1), guess)
            target[...] = x.reshape(target.shape)
        return out

    def _solve_columns(self, task: Task, arrays: list[Array], B: Array, x0: Array | None) -> Array:
        """A column that fails is NaN, unless the task raises; it never spoils another."""
        xp, may_raise = backend_of(B=B).xp, task.errors == "raise"
        failure = xp.full_like(B, math.nan) if task.is_derivative or not may_raise else None
        if failure is not None and not self.is_triangular:
            finite = xp.isfinite(B if x0 is None else B + 0 * x0).all(axis=0)
            if not (finite.any() and xp.isfinite(arrays[0]).all()):
                return failure
            if not finite.all():
                guess = None if x0 is None else x0[:, finite]
                failure[:, finite] = self._solve_columns(task, arrays, B[:, finite], guess)
                return failure
        try:
            return self._solve_or_raise(task, arrays, B, x0)
        except np.linalg.LinAlgError:
            if may_raise:
                raise
        except ValueError:  # also how a triangle reports NaN in the part that it uses
            if may_raise or xp.isfinite(arrays[0]).all():
                raise
        assert failure is not None
        for k in range(B.shape[1]) if B.shape[1] > 1 and not self.is_triangular else ():
            guess = None if x0 is None else x0[:, k : k + 1]
            failure[:, k : k + 1] = self._solve_columns(task, arrays, B[:, k : k + 1], guess)
        return failure

    def _solve_or_raise(self, task: Task, arrays: list[Array], B: Array, x0: Array | None) -> Array:
        n, keywords, trans = len(B), dict(self.keywords), "T" if task.transposed else "N"
        if B.shape[1] == 1:
            B, x0 = B[:, 0], None if x0 is None else x0[:, 0]
        if self.is_triangular:
            x = mcsparse.solve_triangular(self._matrix(arrays, n), B, trans=trans, **keywords)
            return x.reshape(n, -1)
        if self.objects:
            keywords["M"] = self.objects.M
        if keywords["atol"]:
            task = task._replace(is_differentiated=False)
            if task.is_derivative:  # whose right-hand side has other units
                keywords |= {"atol": 0.0, "rtol": keywords["rtol"] or None}

        def build(arrays: list[Array]) -> Any:
            return mcsparse.linear_solver(self._matrix(arrays, n), **keywords)

        solver = reuse.solver_for(task, n, arrays, build)
        if task.is_derivative:
            return solver.solve(B, trans=trans).x.reshape(n, -1)
        callback = self.objects and self.objects.callback
        x = solver.solve(B, x0=x0, trans=trans, callback=callback, progress=self.progress).x
        return x.reshape(n, -1)

    def _matrix(self, arrays: list[Array], n: int) -> Any:
        """The matrix as the top-level functions take it."""
        if self.format == "csr":
            data, indices, indptr = arrays
            stored = int(indptr[-1]) if self.has_spare_room else None
            return data[:stored], indices[:stored], indptr
        data, rows, columns = arrays
        if self.has_spare_room:
            inside = (rows < n) & (columns < n)
            data, rows, columns = data[inside], rows[inside], columns[inside]
        return backend_of(data=data).sparse.coo_matrix((data, (rows, columns)), shape=(n, n))

    def multiply(
        self, library: Library, values: Sequence, operands: Sequence, x: Tensor, transposed: bool
    ) -> Tensor:
        rows, columns, is_used = self._entries(library, operands, x.shape[-2])
        sources, targets = (rows, columns) if transposed else (columns, rows)
        data = values[0] if is_used is None else library.xp.where(is_used, values[0], 0)
        products = data[..., None] * library.take_rows(x, sources)
        return library.add_rows(products, targets, x.shape[-2])

    def gradients(
        self, library: Library, wanted: Sequence[bool], operands: Sequence, u: Tensor, v: Tensor
    ) -> list[Tensor | None]:
        rows, columns, is_used = self._entries(library, operands, v.shape[-2])
        total = None
        for k in range(0, max(v.shape[-1], 1), _COLUMNS_AT_ONCE):
            left, right = (part(x, k, k + _COLUMNS_AT_ONCE, -1) for x in (u, v))
            products = library.take_rows(-left, rows) * library.take_rows(right, columns)
            products = products[..., 0] if products.shape[-1] == 1 else products.sum(-1)
            total = products if total is None else total + products
        total = total if is_used is None else library.xp.where(is_used, total, 0)
        return [sum_to(total, operands[0].shape), None, None]

    def _entries(
        self, library: Library, operands: Sequence, n: int
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The row and column of each stored entry, and which of them count, unless all do."""
        xp, (_, rows, columns) = library.xp, operands
        if self.format == "csr":
            _, indices, indptr = operands
            base, stored = indptr[..., :1], indices.shape[-1]
            ends = indptr[..., 1:] - base
            row_ends = library.add_rows(xp.ones_like(ends)[..., None], ends, stored + 1)
            rows, columns = row_ends[..., :stored, 0].cumsum(-1), indices - base
        conditions = [rows < n, columns < n] if self.has_spare_room else []
        keywords = dict(self.keywords)
        if keywords.get("unit_diagonal"):
            conditions.append(rows != columns)
        if keywords.get("lower") is not None:
            conditions.append(rows >= columns if keywords["lower"] else rows <= columns)
        return rows, columns, math.prod(conditions[1:], start=conditions[0]) if conditions else None
