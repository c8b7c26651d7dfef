"""The base of every operator and preconditioner, and the views that its own algebra gives."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from mcsparse._arguments import Array, as_array, check_out, plain_array, value_dtype
from mcsparse._backends import CPU, Backend, backend_of, is_on_device
from mcsparse._cuda.streams import capturable
from mcsparse._stored import Content, Stored

_OPERATIONS = {
    "sum": LinearOperator.__add__,
    "product": LinearOperator.dot,
    "power": LinearOperator.__pow__,
}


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

    def _applier(self, vectors: Any) -> Callable[[Array, Array], None]:
        """`_apply`, for a method whose `vectors` have threads that it may borrow."""
        return self._apply

    def _fused_with(self, vectors: Any, traits: Any) -> Any:
        """This preconditioner and a matrix as one operator, if that is cheaper than the two."""
        return None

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

    def _multiply(self, x: Any, name: str, ndim: int, trans: str) -> Any:
        """Skip SciPy's method `name` where we can: it is slow, drops masks and refuses the GPU."""
        if type(x) is not np.ndarray and not is_on_device(x):
            x = _unmasked(x)
        is_array = type(x) is np.ndarray or is_on_device(x)
        if is_array and (0 < x.ndim <= ndim or (is_on_device(x) and x.shape[1:] == (1,))):
            return self._solve(x, None, trans)
        return getattr(super(), name)(x)

    def _combined(self, operation: str, other: Any) -> Any:
        """A result of SciPy's algebra, as one of our own operators if it can be one."""
        result = _OPERATIONS[operation](self, other)
        fits = getattr(result, "shape", None) == self.shape and self._backend is CPU
        return Composite(operation, self, other) if fits else result

    def dot(self, x: Any) -> Any:
        """Apply the operator to an array, or multiply it by an operator or a scalar."""
        if isinstance(x, LinearOperator):
            return self._combined("product", x)
        return Scaled(self, x) if np.isscalar(x) else self._multiply(x, "dot", 2, "N")

    def __matmul__(self, x: Any) -> Any:
        return self._multiply(x, "__matmul__", 2, "N")

    def __rmul__(self, x: Any) -> Any:
        return Scaled(self, x) if np.isscalar(x) else super().__rmul__(_unmasked(x))

    def __rmatmul__(self, x: Any) -> Any:
        return super().__rmatmul__(_unmasked(x))

    def __truediv__(self, x: Any) -> Any:
        is_number = isinstance(x, int | float | complex | np.number)
        return Scaled(self, 1 / x) if is_number else super().__truediv__(x)

    def __neg__(self) -> "Operator":
        return Scaled(self, -1)

    def __add__(self, x: Any) -> Any:
        return self._combined("sum", x)

    def __pow__(self, p: Any) -> Any:
        return self._combined("power", p)

    def matvec(self, x: Any) -> Array:
        """Apply the operator to a vector."""
        return self._multiply(x, "matvec", 1, "N")

    def rmatvec(self, x: Any) -> Array:
        """Apply the adjoint to a vector."""
        return self._multiply(x, "rmatvec", 1, "H")

    def matmat(self, X: Any) -> Array:
        """Apply the operator to the columns of a block."""
        return self._multiply(X, "matmat", 2, "N")

    def rmatmat(self, X: Any) -> Array:
        """Apply the adjoint to the columns of a block."""
        return self._multiply(X, "rmatmat", 2, "H")

    def _delivered(self, result: Array, out: Array | None) -> Array:
        """`result`, or `out` with its contents."""
        if out is None:
            return result
        check_out(out, result.shape, result.dtype, self._backend)[...] = result
        return out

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


def _unmasked(x: Any) -> Any:
    """A dense operand as a checked array. SciPy's own rules hold for any other, and `np.matrix`."""
    is_other = isinstance(x, LinearOperator | np.matrix) or hasattr(x, "tocsr") or np.isscalar(x)
    return x if is_other else as_array(x, "x", backend_of(x=x))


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


class Scaled(Stored, Operator, tag="scaled"):
    """A multiple of an operator. It is a view too."""

    def __init__(self, parent: Operator, alpha: Any) -> None:
        super().__init__(value_dtype(parent.dtype, alpha), parent.shape)
        self._parent, self._alpha, self._backend = parent, alpha, parent._backend

    @capturable
    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        result = self._parent._solve(self._checked(x, out), None, trans)
        result *= self._alpha.conjugate() if trans in "HC" else self._alpha
        return self._delivered(result, out)

    def _content(self) -> Content:
        return {"parent": self._parent, "alpha": self._alpha}

    def _restore(self, content: Content) -> None:
        Scaled.__init__(self, **content)


class Composite(Stored, Operator, tag="composite"):
    """A sum, product or power from SciPy's algebra, which by itself would not check operands."""

    _backend = CPU

    def __init__(self, operation: str, left: Operator, right: Any) -> None:
        self._inner = _OPERATIONS[operation](left, right)
        super().__init__(self._inner.dtype, self._inner.shape)
        self._parts = {"operation": operation, "left": left, "right": right}

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        inner = self._inner.H if trans in "HC" else self._inner
        inner = inner.T if trans in "TC" else inner
        return self._delivered(inner @ self._checked(x, out), out)

    def _content(self) -> Content:
        return self._parts  # SciPy's own objects do not open in other releases of SciPy

    def _restore(self, content: Content) -> None:
        Composite.__init__(self, **content)
