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
from mcsparse._krylov.problem import Matrix, times_power_of_two
from mcsparse._operators.algebra import Diagonal, Product
from mcsparse._operators.factor import FactorOperator
from mcsparse._precond.level_fill_api import ichol, ilu, ilu0
from mcsparse._sparse.fill import FillLimitError
from mcsparse._sparse.matching import max_product_matching
from mcsparse._sparse.ordering import constraints_late
from mcsparse._sparse.triangular import lu_inverse

_SUPERLU_ENTRIES = 2**29  # it reserves its whole allowance at once, and counts in 32 bits
_BRIEF_ENTRIES = 20_000  # factoring so few is over before anyone could interrupt it
# For the error of A M on a vector, relative to the vector. It falls steeply as the shift grows.
_UNSTABLE, _STABLE = 1e4, 3
_STABILIZING_SHIFTS = 0.1, 0.3, 1, 3, 10, 30, 100


def with_operator(A: Matrix, M: Any, exponent: int = 0) -> Preconditioned:
    """`M` approximates the inverse of ``2 ** exponent * A.csr``."""
    backend = A.csr.backend
    if M is None:
        return Preconditioned(None, A.system)
    is_ours = isinstance(M, FactorOperator | Diagonal) and np.can_cast(M.dtype, A.csr.data.dtype)
    if not exponent and is_ours:
        return Preconditioned(M, A.system, M._apply)
    if not exponent and backend is CPU and _is_splitting_for(A, M):
        space = CPU.kernels("krylov").SplitSystem(M, A.system)
        if M.fingerprint == A.traits.fingerprint:
            return Preconditioned(M, space, None, space.enter, space.leave)
        return Preconditioned(M, A.system, space.precondition)
    apply = M.matvec if hasattr(M, "matvec") else M.__matmul__

    def precondition(x: Array, out: Array) -> None:
        result = apply(times_power_of_two(x.copy(), exponent // 2))
        result = as_array(result, "M @ x", backend)
        if result.size != x.size:
            raise ValueError(f"M gave shape {result.shape} for a vector of shape {x.shape}")
        result = result if x.dtype.kind == "c" else result.real  # the inverse of a real A is real
        out[:] = times_power_of_two(result.reshape(-1), exponent - exponent // 2)

    return Preconditioned(M, A.system, precondition)


def _is_splitting_for(A: Matrix, M: Any) -> bool:
    return isinstance(M, CPU.kernels("krylov").Splitting) and M.dtype == A.csr.data.dtype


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


def lu(A: Matrix, shift: float | str = "auto", **options: Any) -> Any:
    return ilu(A.csr, shift=shift, workers=A.workers, **options)


def stable_lu(A: Matrix) -> Any:
    """ILU(0), shifted if its sweeps blow up, as they do under strong convection."""
    M = ilu0(A.csr, shift="auto", workers=A.workers)
    if _error_of(A, M) < _UNSTABLE:
        return M
    for shift in _STABILIZING_SHIFTS:
        shifted = ilu0(A.csr, shift=M.shift + shift, analysis=M.analysis, workers=A.workers)
        if _error_of(A, shifted) < _STABLE:
            return shifted
    return M


def _error_of(A: Matrix, M: FactorOperator) -> float:
    probe = A.traits.diagonal
    solved, product = A.xp.empty_like(probe), A.xp.empty_like(probe)
    M._apply(probe, solved)
    A.system.multiply(solved, product)
    product -= probe
    return A.norm(product) / (A.norm(probe) or 1.0)


def saddle_point_lu(A: Matrix, **options: Any) -> Any:
    """Fill supplies the missing pivots of a saddle-point matrix better than a matching does."""
    arrays = *A.csr.pattern, A.traits.diagonal == 0
    return lu(A, 0.0, ordering=constraints_late(*map(A.csr.backend.to_host, arrays)), **options)


def pivoting_lu(A: Matrix, max_fill: float, drop_tol: float) -> Any:
    """SuperLU's threshold ILU of the matrix scaled by its matching. It is computed on the host."""
    backend, xp = A.csr.backend, A.xp
    indptr, indices, data = map(backend.to_host, A.csr[:3])
    _, row_scale, column_scale = max_product_matching(indptr, indices, data)
    data = data * np.repeat(row_scale, np.diff(indptr)) * column_scale[indices]
    scaled = CPU.sparse.csr_array((data, indices, indptr), shape=(A.csr.n, A.csr.n)).tocsc()
    room = min(max_fill, 2 + A.csr.n**2 / len(data), max(_SUPERLU_ENTRIES / len(data), 1))
    L, U, *ranks = _superlu(scaled, drop_tol, room)
    if L.nnz + U.nnz - A.csr.n > max_fill * len(data):
        raise FillLimitError("it needs more entries than max_fill allows")
    L, U = backend.sparse.csr_matrix(L), backend.sparse.csr_matrix(U)
    rows, columns = (xp.asarray(np.argsort(rank).astype(np.int32)) for rank in ranks)
    left, right = xp.asarray(row_scale), xp.asarray(column_scale)
    return lu_inverse(L, U, rows, columns, left, right, A.workers)


def _superlu(A: Any, drop_tol: float, fill_factor: float) -> tuple[Any, ...]:
    """SuperLU's object cannot be pickled, so return its parts."""
    try:
        factor = spilu(A, drop_tol=drop_tol, fill_factor=fill_factor)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise MemoryError(f"SuperLU: {error}") from error  # its other failures are allocations
        raise np.linalg.LinAlgError("it met a zero pivot within max_fill") from error
    return factor.L.tocsr(), factor.U.tocsr(), factor.perm_r.copy(), factor.perm_c.copy()


def interruptibly(make: Callable[..., Any], A: Matrix, **options: Any) -> Any:
    """Kernels ignore signals, so factor in a thread, which Ctrl-C leaves to finish alone."""
    # Another thread would not have the caller's GPU and stream.
    if A.csr.backend is not CPU or len(A.csr.data) < _BRIEF_ENTRIES:
        return make(A, **options)
    future: Future[Any] = Future()

    def run() -> None:
        try:
            with np.errstate(all="ignore"):
                future.set_result(make(A, **options))
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError:  # no thread can be started
        run()
    return future.result()
