"""The base of every operator and preconditioner, and the views that its own algebra gives."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from mcsparse._arguments import Array, as_array, plain_array, value_dtype
from mcsparse._backends import CPU, Backend, backend_of, is_on_device


class Operator(LinearOperator):
    """A square SciPy LinearOperator on either back end.

    A subclass sets `_backend` and defines `_solve`, to which every public way of applying it leads.
    It may also define a faster `_apply`, which iterative methods call.
    """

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
        """Apply the operator ("N"), its transpose ("T"), adjoint ("H") or conjugate ("C")."""
        raise NotImplementedError

    def _apply(self, x: Array, out: Array) -> None:
        """`solve` unchecked, for distinct C-contiguous vectors or blocks of the result's dtype."""
        self._solve(x, out, "N")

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

    def _takes_directly(self, x: Any, ndim: int) -> bool:
        """Whether to skip SciPy's wrappers, which are slow, drop masks and refuse GPU arrays."""
        is_array = type(x) in (np.ndarray, np.ma.MaskedArray) or is_on_device(x)
        return is_array and (x.ndim <= ndim or (is_on_device(x) and x.shape[1:] == (1,)))

    def __matmul__(self, x: Any) -> Any:
        return self._solve(x, None, "N") if self._takes_directly(x, 2) else super().__matmul__(x)

    def dot(self, x: Any) -> Any:
        """Apply the operator to an array, or multiply it by an operator or a scalar."""
        if self._backend is not CPU and np.isscalar(x):
            return Scaled(self, x)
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

    def _adjoint(self) -> "Operator":
        return Transposed(self, "H")

    def _transpose(self) -> "Operator":
        return Transposed(self, "T")


class Transposed(Operator):
    """The transpose or adjoint of an operator. It is a view, so it follows a `refactor`."""

    _FLAGS = "NTCH"  # bit 0 of a position transposes and bit 1 conjugates

    def __init__(self, parent: Operator, trans: str) -> None:
        super().__init__(parent.dtype, parent.shape)
        self._parent, self._trans, self._backend = parent, trans, parent._backend

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        combined = self._FLAGS.index(self._trans) ^ self._FLAGS.index(trans)
        return self._parent._solve(x, out, self._FLAGS[combined])

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._parent, self._trans)


class Scaled(Operator):
    """A multiple of a GPU operator, since SciPy's own would take only host arrays."""

    def __init__(self, parent: Operator, alpha: Any) -> None:
        super().__init__(value_dtype(parent.dtype, alpha), parent.shape)
        self._parent, self._alpha, self._backend = parent, alpha, parent._backend

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        alpha = self._alpha.conjugate() if trans in "HC" else self._alpha
        x = as_array(x, "x", backend_of(x=x))
        return self._parent._solve(x.astype(value_dtype(self.dtype, x.dtype)) * alpha, out, trans)
