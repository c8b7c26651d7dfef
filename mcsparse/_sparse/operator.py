"""A stored factor as a SciPy LinearOperator that applies its inverse."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from mcsparse._arguments import Array, as_array, check_out, value_dtype
from mcsparse._backends import CPU, Backend, backend_of, is_on_device
from mcsparse._sparse.csr import plain_array
from mcsparse._sparse.interface import Factor


class _Solver(LinearOperator):
    """Routes every way to apply an operator to `_solve`."""

    _backend: Backend

    def solve(self, x: Any, out: Array | None = None) -> Array:
        """Apply the operator to a vector or to the columns of a block.

        Parameters
        ----------
        x : array_like, shape (n,) or (n, k)
        out : ndarray, optional
            Where to put the result, with exactly its shape and dtype. It may be `x`.

        Returns
        -------
        ndarray
            In the wider of the operator's and `x`'s dtypes.
        """
        return self._solve(x, out, "N")

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        """`trans` is "N", "T", "H", or "C" for the conjugate."""
        raise NotImplementedError

    def _takes_directly(self, x: Any, ndim: int) -> bool:
        """Whether to skip SciPy's wrappers, which are slow, drop masks and refuse GPU arrays."""
        is_array = type(x) in (np.ndarray, np.ma.MaskedArray) or is_on_device(x)
        return is_array and (x.ndim <= ndim or (is_on_device(x) and x.shape[1:] == (1,)))

    def __matmul__(self, x: Any) -> Any:
        return self._solve(x, None, "N") if self._takes_directly(x, 2) else super().__matmul__(x)

    def dot(self, x: Any) -> Any:
        """Apply the operator to an array, or multiply it by an operator or a scalar."""
        if self._backend is not CPU and np.isscalar(x):
            return _Scaled(self, x)
        is_direct = self._takes_directly(x, 2) and x.ndim
        return self._solve(x, None, "N") if is_direct else super().dot(x)

    def __rmul__(self, x: Any) -> Any:
        return self.dot(x) if np.isscalar(x) else super().__rmul__(x)

    def matvec(self, x: Any) -> Array:
        """Apply the operator to a vector."""
        return self._solve(x, None, "N") if self._takes_directly(x, 1) else super().matvec(x)

    def rmatvec(self, x: Any) -> Array:
        """Apply the adjoint to a vector."""
        return self._solve(x, None, "H") if self._takes_directly(x, 1) else super().rmatvec(x)

    def matmat(self, X: Any) -> Array:
        """Apply the operator to the columns of a block."""
        return self._solve(X, None, "N") if self._takes_directly(X, 2) else super().matmat(X)

    def rmatmat(self, X: Any) -> Array:
        """Apply the adjoint to the columns of a block."""
        return self._solve(X, None, "H") if self._takes_directly(X, 2) else super().rmatmat(X)

    def _matvec(self, x: Array) -> Array:
        return self._solve_along(x, -1 if x.shape[-1] == self.shape[0] else 0, "N")

    def _rmatvec(self, x: Array) -> Array:
        return self._solve_along(x, -1 if x.shape[-1] == self.shape[0] else 0, "H")

    def _matmat(self, X: Array) -> Array:
        return self._solve_along(X, -2, "N")

    def _rmatmat(self, X: Array) -> Array:
        return self._solve_along(X, -2, "H")

    def _solve_along(self, x: Any, axis: int, trans: str) -> Array:
        x = np.moveaxis(as_array(x, "x"), axis, 0)
        block = x.reshape(len(x), np.prod(x.shape[1:], dtype=int))
        return np.moveaxis(self._solve(block, None, trans).reshape(x.shape), 0, axis)

    def _adjoint(self) -> "_Solver":
        return _Transposed(self, "H")

    def _transpose(self) -> "_Solver":
        return _Transposed(self, "T")


class _Transposed(_Solver):
    """A view, so it follows a `refactor`."""

    _FLAGS = "NTCH"  # bit 0 of a position transposes and bit 1 conjugates

    def __init__(self, parent: _Solver, trans: str) -> None:
        super().__init__(parent.dtype, parent.shape)
        self._parent, self._trans, self._backend = parent, trans, parent._backend

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        combined = self._FLAGS.index(self._trans) ^ self._FLAGS.index(trans)
        return self._parent._solve(x, out, self._FLAGS[combined])

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._parent, self._trans)


class _Scaled(_Solver):
    """A multiple of a GPU operator, since SciPy's own would take only host arrays."""

    def __init__(self, parent: _Solver, alpha: Any) -> None:
        super().__init__(value_dtype(parent.dtype, alpha), parent.shape)
        self._parent, self._alpha, self._backend = parent, alpha, parent._backend

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        alpha = self._alpha.conjugate() if trans in "HC" else self._alpha
        x = as_array(x, "x", backend_of(x=x))
        return self._parent._solve(x.astype(value_dtype(self.dtype, x.dtype)) * alpha, out, trans)


class FactorOperator(_Solver):
    """Applies the inverse of a factor of ``A[row_perm][:, col_perm]``, in A's numbering."""

    def _adopt(
        self,
        factor: Factor,
        n: int,
        backend: Backend,
        permutations: tuple[Array | None, Array | None],
        workers: int | None,
    ) -> None:
        super().__init__(factor.dtype, (n, n))
        self._factor, self._backend = factor, backend
        self._permutations, self._workers = permutations, workers

    def _factor_for(self, dtype: np.dtype) -> Factor:
        return self._factor

    def _apply(self, x: Array, out: Array) -> None:
        """`solve` without its checks, for distinct contiguous arrays of the result's dtype."""
        self._factor_for(x.dtype).apply(x, out, False, *self._permutations, self._workers)

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        xp = self._backend.xp
        b = self._checked(x, out)
        target = None if out is None else check_out(out, b.shape, b.dtype, self._backend)
        is_direct = target is not None and plain_array(target, b.dtype, xp) is target
        result: Array = target if is_direct else xp.empty(b.shape, b.dtype)
        conjugates = trans in "TC" and self.dtype.kind == "c"
        rows, columns = self._permutations
        if conjugates:
            b = b.conj()
        elif is_direct and (b is not result or rows is not None) and xp.may_share_memory(b, result):
            b = b.copy()
        if trans in "TH":
            rows, columns = columns, rows
        if b.size:
            self._factor_for(b.dtype).apply(b, result, trans in "TH", rows, columns, self._workers)
        if conjugates:
            xp.conjugate(result, out=result)
        if target is None:
            return result
        if not is_direct:
            target[...] = result
        return out

    def _checked(self, x: Any, out: Array | None) -> Array:
        """`x` as a plain array of the result's dtype."""
        backend = self._backend
        if type(x) is not backend.xp.ndarray or out is not None or x.dtype != self.dtype:
            if backend_of(x=x, out=out) is not backend:
                raise TypeError("the operator and x must both be on the host, or both on the GPU")
            x = as_array(x, "x", backend)
        if not 0 < x.ndim < 3 or len(x) != self.shape[0]:
            n = self.shape[0]
            raise ValueError(
                f"the right-hand side has shape {x.shape}; it must be ({n},) or ({n}, k)"
            )
        dtype = self.dtype if x.dtype == self.dtype else value_dtype(self.dtype, x.dtype)
        return plain_array(x, dtype, backend.xp)
