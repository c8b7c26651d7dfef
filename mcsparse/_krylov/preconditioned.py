"""Join a matrix and a preconditioner into the system that a method runs on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcsparse._arguments import Array, as_array
from mcsparse._krylov.columns import UnfusedMultiplier
from mcsparse._krylov.matrix import LinearMap, times_power_of_two
from mcsparse._krylov.methods import Space
from mcsparse._operators.base import Operator


def _copy(vector: Array) -> Array:
    return vector.copy()


class Preconditioned(NamedTuple):
    """A system for a method, and the ways into and out of it, which return new arrays."""

    M: Any
    space: Space
    transform_rhs: Callable[[Array], Array] = _copy  # from a residual of A
    recover_solution: Callable[[Array], Array] = _copy  # to a correction of x


def precondition(A: LinearMap, M: Operator | None, method: str, is_block: bool) -> Preconditioned:
    """Choose how to iterate on `A` with its approximate inverse `M`: fused, plain or scaled."""
    space = A.space(is_block)
    fused = None if M is None or is_block else M._fused_with(A.vectors, A.traits)
    if fused is not None:
        return Preconditioned(
            M, space._replace(A=fused), fused.transform_rhs, fused.recover_solution
        )
    plain = None if M is None else M._applier(A.vectors)
    if method == "cg" or not A.traits.is_badly_scaled:  # CG's iterates do not depend on units
        return Preconditioned(M, space._replace(precondition=plain))

    def row_sizes() -> Array:
        return A.row_sizes[:, None] if is_block else A.row_sizes

    def multiply(x: Array, y: Array) -> None:
        A.multiply(x, y)
        y /= row_sizes()

    def apply(x: Array, out: Array) -> None:
        assert plain is not None
        plain(x * row_sizes(), out)

    space = space._replace(A=UnfusedMultiplier(multiply, space.updates))
    space = space._replace(precondition=None if M is None else apply)
    return Preconditioned(M, space, lambda r: r / row_sizes())


def as_preconditioner(M: Any, A: LinearMap) -> Operator | None:
    """The caller's `M`, for the scaled matrix and its dtype."""
    if M is None or (isinstance(M, Operator) and not A.exponent and np.can_cast(M.dtype, A.dtype)):
        return M
    return _Foreign(M, A)


class _Foreign(Operator):
    """A matrix, a linear operator, a function, or an object with `solve`."""

    def __init__(self, M: Any, A: LinearMap) -> None:
        super().__init__(A.dtype, (A.n, A.n))
        self._M, self._backend, self._exponent = M, A.backend, A.exponent
        self._is_for_real = A.is_real_as_complex

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        out = self._backend.xp.empty_like(x) if out is None else out
        half = self._exponent // 2  # the whole factor may be out of range
        for column, target in zip(*(v.reshape(len(x), -1).T for v in (x, out)), strict=True):
            column = times_power_of_two(column.conj() if trans == "T" else column.copy(), half)
            result = self._applied(column, is_adjoint=trans != "N")
            result = as_array(result, "M @ x", self._backend)
            if result.size != len(x):
                raise ValueError(
                    f"M gave shape {result.shape} for a vector of shape {column.shape}"
                )
            result = result.conj() if trans == "T" else result
            result = result if x.dtype.kind == "c" else result.real  # a real A's inverse is real
            target[...] = times_power_of_two(result.reshape(-1), self._exponent - half)
        return out

    def _applied(self, x: Array, is_adjoint: bool) -> Any:
        M = self._M
        if hasattr(M, "matvec"):
            return M.rmatvec(x) if is_adjoint else M.matvec(x)
        if hasattr(M, "__matmul__"):
            return (x.conj() @ M).conj() if is_adjoint else M @ x
        if x.dtype.kind == "c" and self._is_for_real:  # SuperLU's real factors refuse it
            real, imaginary = (self._applied(part.copy(), is_adjoint) for part in (x.real, x.imag))
            return real + 1j * imaginary
        if hasattr(M, "solve"):
            return M.solve(x, trans="H") if is_adjoint else M.solve(x)
        if is_adjoint:
            raise TypeError("M is a function, which has no transpose; pass a linear operator")
        return M(x)
