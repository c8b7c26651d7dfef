"""Turn each kind of preconditioner into a system that the methods can run on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from scipy.sparse.linalg import spilu

from mcsparse._arguments import Array, as_array
from mcsparse._backends import CPU
from mcsparse._krylov.attempt import Preconditioned
from mcsparse._krylov.operators import Diagonal, Product, lu_inverse
from mcsparse._krylov.problem import Matrix, times_power_of_two
from mcsparse._sparse.factorizations import ichol, ilu
from mcsparse._sparse.fill import FillLimitError
from mcsparse._sparse.matching import max_product_matching
from mcsparse._sparse.operator import FactorOperator

_SUPERLU_ENTRIES = 2**29  # it reserves its whole allowance at once, and counts in 32 bits


def with_operator(A: Matrix, M: Any, exponent: int = 0) -> Preconditioned:
    """`M` approximates the inverse of ``2 ** exponent * A.csr``."""
    backend = A.csr.backend
    if M is None:
        return Preconditioned(None, A.system)
    is_ours = isinstance(M, FactorOperator | Diagonal) and np.can_cast(M.dtype, A.csr.data.dtype)
    if not exponent and is_ours:
        return Preconditioned(M, A.system, M._apply)
    if not exponent and backend is CPU and _is_splitting_of(A, M):
        space = CPU.kernels("krylov").SplitSystem(M, A.system)
        return Preconditioned(M, space, None, space.enter, space.leave)
    apply = M.matvec if hasattr(M, "matvec") else M.__matmul__

    def precondition(x: Array, out: Array) -> None:
        result = apply(times_power_of_two(x.copy(), exponent // 2))
        result = as_array(result, "M @ x", backend)
        if result.size != x.size:
            raise ValueError(f"M gave shape {result.shape} for a vector of shape {x.shape}")
        result = result if x.dtype.kind == "c" else result.real  # the inverse of a real A is real
        out[:] = times_power_of_two(result.reshape(-1), exponent - exponent // 2)

    return Preconditioned(M, A.system, precondition)


def _is_splitting_of(A: Matrix, M: Any) -> bool:
    return (
        isinstance(M, CPU.kernels("krylov").Splitting)
        and M.dtype == A.csr.data.dtype
        and M.fingerprint == A.traits.fingerprint
    )


def gauss_seidel(A: Matrix) -> Any:
    return CPU.kernels("krylov").split(A.csr, A.system, A.traits)


def jacobi(A: Matrix) -> Diagonal:
    return Diagonal(1 / A.traits.pivots)


def cholesky(A: Matrix, max_fill: float, **options: Any) -> Any:
    if A.traits.sign > 0:
        return ichol(A.csr, shift="auto", max_fill=max_fill, workers=A.workers, **options)
    negated = A.csr._replace(data=-A.csr.data)
    M = ichol(negated, shift="auto", max_fill=max_fill, workers=A.workers, **options)
    return Product(M, Diagonal(A.xp.full(A.csr.n, -1.0)))


def lu(A: Matrix, max_fill: float, **options: Any) -> Any:
    return ilu(A.csr, shift="auto", max_fill=max_fill, workers=A.workers, **options)


def pivoting_lu(A: Matrix, max_fill: float, drop_tol: float) -> Any:
    """SuperLU's threshold ILU of the matrix scaled by its matching. It is computed on the host."""
    backend, xp = A.csr.backend, A.xp
    indptr, indices, data = map(backend.to_host, A.csr[:3])
    _, row_scale, column_scale = max_product_matching(indptr, indices, data)
    data = data * np.repeat(row_scale, np.diff(indptr)) * column_scale[indices]
    scaled = CPU.sparse.csr_array((data, indices, indptr), shape=(A.csr.n, A.csr.n)).tocsc()
    room = min(max_fill, 2 + A.csr.n**2 / len(data), max(_SUPERLU_ENTRIES / len(data), 1))
    L, U, *ranks = _interruptibly(lambda: _superlu(scaled, drop_tol, room))
    if L.nnz + U.nnz - A.csr.n > max_fill * len(data):
        raise FillLimitError("it needs more entries than max_fill allows")
    L, U = backend.sparse.csr_matrix(L), backend.sparse.csr_matrix(U)
    rows, columns = (xp.asarray(np.argsort(rank).astype(np.int32)) for rank in ranks)
    left, right = xp.asarray(row_scale), xp.asarray(column_scale)
    return lu_inverse(L, U, rows, columns, left, right, A.workers)


def _superlu(A: Any, drop_tol: float, fill_factor: float) -> tuple[Any, ...]:
    """SuperLU's object can be neither pickled nor freed by another thread, so return its parts."""
    try:
        factor = spilu(A, drop_tol=drop_tol, fill_factor=fill_factor)
    except RuntimeError as error:
        raise np.linalg.LinAlgError("it met a zero pivot within max_fill") from error
    return factor.L.tocsr(), factor.U.tocsr(), factor.perm_r.copy(), factor.perm_c.copy()


def _interruptibly(task: Callable[[], Any]) -> Any:
    """Run a task that ignores signals in a thread, which Ctrl-C leaves to finish alone."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result()
