"""A solver that keeps its preconditioner from one system to the next."""

import os
import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from mcsparse._arguments import Array, check_choice, check_dtype, check_flag
from mcsparse._backends import CPU
from mcsparse._errors import ConvergenceError
from mcsparse._krylov.block import solve_block
from mcsparse._krylov.engine import Engine
from mcsparse._krylov.matrix import LinearMap, Matrix
from mcsparse._krylov.matrix_free import MatrixFree
from mcsparse._krylov.settings import (
    Settings,
    check_preconditioner,
    check_settings,
    check_vectors,
    operator_backend,
)
from mcsparse._krylov.solution import Solution
from mcsparse._operators.base import Operator
from mcsparse._sparse.csr import Csr, as_csr
from mcsparse._stored import Content, Stored

_REAL, _COMPLEX = np.dtype(float), np.dtype(complex)
_SYMMETRY_TOLERANCE = {"f": 1.2e-6, "F": 1.2e-6, "d": 1e-10, "D": 1e-10}


class LinearSolver(Stored, Operator, tag="linear solver"):
    """A linear operator for the inverse of a matrix; see `linear_solver`."""

    def __init__(self, A: Any, settings: Settings, copies: bool = True) -> None:
        """Without `copies`, the caller must leave `A` alone while the solver lives."""
        self._settings, self._process, self._own_lock = settings, os.getpid(), threading.RLock()
        self._A: Any = None
        self._engines: dict[tuple[np.dtype, str], Engine] = {}
        self._stale: dict[tuple[np.dtype, str], Engine] = {}
        self._adopt(self._checked_matrix(A, copies))
        check_preconditioner(settings.M, self.shape[0], self._backend)

    def solve(  # type: ignore[override]
        self,
        b: Any,
        *,
        x0: Any = None,
        rtol: float | None = None,
        atol: float | None = None,
        trans: str = "N",
        callback: Callable[[Array], object] | None = None,
        progress: bool = False,
    ) -> Solution:
        """Solve ``A @ x = b``, with the result and the errors of `solve`.

        Parameters
        ----------
        b, x0, trans, callback, progress
            As for `solve`.
        rtol, atol : float, optional
            Tolerances for this call alone, in place of the solver's own.
        """
        settings = self._settings
        if rtol is not None or atol is not None:
            settings = check_settings(*settings._replace(rtol=rtol, atol=atol or 0.0))
        check_choice(trans, "trans", ("N", "T", "H"))
        progress = check_flag(progress, "progress")
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback is {callback!r}; it must be a function or None")
        b, x0 = check_vectors(self.shape[0], self._backend, b, x0)
        is_complex = b.dtype.kind == "c" or (x0 is not None and x0.dtype.kind == "c")
        dtype = _COMPLEX if is_complex else self.dtype
        if not len(b):
            method = "cg" if settings.method == "auto" else settings.method
            x, residuals = self._backend.xp.zeros(b.shape, dtype), np.zeros((1, *b.shape[1:]))
            return Solution(x, 0, residuals, method, settings.M, None, 0.0)
        with self._lock, np.errstate(all="ignore"):
            engine = self._engine(dtype, trans)
            result = solve_block(engine.A, engine.search, settings, b, x0, callback, progress)
            solution = Solution._of(result, engine.search.option.method, engine.M)
        if result.failure:
            raise ConvergenceError(result.failure, solution)
        return solution

    def update(self, A: Any) -> Self:
        """Take a new matrix of the same shape, with any values and pattern.

        The next solve reuses the ordering and the preconditioner as far as they still pay.

        Returns
        -------
        This solver. After an exception it still holds the old matrix.
        """
        with self._lock:
            checked = self._checked_matrix(A, copies=True)
            if _shape_of(checked) != self.shape:
                raise ValueError(f"A has shape {_shape_of(checked)}; it must be {self.shape}")
            if _backend_of(checked) is not self._backend:
                raise TypeError("A and the solver must both be on the host, or both on the GPU")
            self._stale, self._engines = self._engines or self._stale, {}
            self._adopt(checked)
        return self

    def __matmul__(self, x: Any) -> Any:
        return self.solve(x).x if self._backend.sparse.issparse(x) else super().__matmul__(x)

    def __repr__(self) -> str:
        return f"<{self.shape[0]}x{self.shape[0]} LinearSolver with dtype={self.dtype}>"

    @property
    def _lock(self) -> Any:
        """After a fork, the thread that held the lock is gone, and its search is left half done."""
        if self._process != os.getpid():
            if not self._own_lock.acquire(blocking=False):
                self._engines, self._stale = {}, {}
            self._process, self._own_lock = os.getpid(), threading.RLock()
        return self._own_lock

    def _checked_matrix(self, A: Any, copies: bool) -> Any:
        if hasattr(A, "matvec") and hasattr(A, "shape"):
            A = aslinearoperator(A) if operator_backend(A) is CPU else A
            if len(A.shape) != 2 or A.shape[0] != A.shape[1]:
                raise ValueError(f"A has shape {A.shape}; it must be a square matrix")
            check_dtype(np.dtype(A.dtype), "A")
            return A
        csr = as_csr(A, self._A.pattern if isinstance(self._A, Csr) else None)
        if not copies:
            return csr
        csr.require_finite()
        is_known = isinstance(self._A, Csr) and csr.indices is self._A.indices
        return (csr if is_known else csr.owned())._replace(data=csr.data.copy())

    def _adopt(self, A: Any) -> None:
        self._A, self._backend, self.shape = A, _backend_of(A), _shape_of(A)
        kind = np.dtype(A.data.dtype if isinstance(A, Csr) else A.dtype).kind
        self.dtype = _COMPLEX if kind == "c" else _REAL

    def _engine(self, dtype: np.dtype, trans: str) -> Engine:
        key = dtype, "T" if trans == "H" and self.dtype is _REAL else trans
        if key not in self._engines:
            sibling = next((e for (d, _), e in self._engines.items() if d == dtype), None)
            related = sibling or self._stale.get(key)
            A = self._A if trans == "N" else _transposed(self._A, key[1])
            if A is self._A and trans != "N":
                self._engines[key] = self._engine(dtype, "N")
            else:
                matrix = self._linear_map(A, dtype)
                self._engines[key] = Engine(matrix, self._settings, key[1], related, not sibling)
                self._stale = {}
        return self._engines[key]

    def _linear_map(self, A: Any, dtype: np.dtype) -> LinearMap:
        if isinstance(A, Csr):
            return Matrix(A, dtype, self._settings.workers, _SYMMETRY_TOLERANCE[A.data.dtype.char])
        return MatrixFree(A, dtype, self._backend, self._settings.workers)

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        x = self._checked(x, out)
        found = self.solve(x.conj()).x.conj() if trans == "C" else self.solve(x, trans=trans).x
        return self._delivered(found, out)

    def _content(self) -> Content:
        A = self._A
        if isinstance(A, Csr):
            A = A.data, A.indices + A.base, A.indptr + A.base
        return {"A": A, "settings": self._settings._asdict()}

    def _restore(self, content: Content) -> None:
        LinearSolver.__init__(self, content["A"], Settings(**content["settings"]))


def _transposed(A: Any, trans: str) -> Any:
    """The transpose or adjoint. It is `A` itself where the two are exactly equal."""
    if not isinstance(A, Csr):
        return getattr(A, trans)
    A.require_finite()
    flipped = as_csr(A.to_library().T.tocsr())._replace(base=A.base)
    flipped = flipped._replace(data=flipped.data.conj()) if trans == "H" else flipped
    return A if all(map(A.backend.xp.array_equal, A[:3], flipped[:3])) else flipped


def _shape_of(A: Any) -> tuple[int, int]:
    return (A.n, A.n) if isinstance(A, Csr) else tuple(A.shape)


def _backend_of(A: Any) -> Any:
    return A.backend if isinstance(A, Csr) else operator_backend(A)
