"""Turn each kind of preconditioner into a system that the methods can run on."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import spilu

from mcsparse._arguments import Array, as_array
from mcsparse._backends import CPU
from mcsparse._krylov.attempt import Preconditioned
from mcsparse._krylov.operators import Diagonal, lu_inverse
from mcsparse._krylov.problem import Matrix, times_power_of_two
from mcsparse._sparse.factorizations import ichol, ilu
from mcsparse._sparse.fill import FillLimitError
from mcsparse._sparse.matching import max_product_matching
from mcsparse._sparse.operator import FactorOperator


def with_operator(A: Matrix, M: Any, exponent: int = 0) -> Preconditioned:
    """`M` approximates the inverse of ``2 ** exponent * A.csr``."""
    backend = A.csr.backend
    if M is None:
        return Preconditioned(None, A.system)
    if not exponent and isinstance(M, FactorOperator | Diagonal):
        return Preconditioned(M, A.system, M._apply)
    if not exponent and backend is CPU and _is_splitting_of(A, M):
        space = CPU.kernels("krylov").SplitSystem(M, A.system)
        return Preconditioned(M, space, None, space.enter, space.leave)
    apply = M.matvec if hasattr(M, "matvec") else M.__matmul__

    def precondition(x: Array, out: Array) -> None:
        result = apply(times_power_of_two(x.copy(), exponent // 2))
        result = as_array(result, "M @ x", backend)
        if result.size != x.size or not np.can_cast(result.dtype, x.dtype):
            raise ValueError(
                f"M gave a {result.dtype} array of shape {result.shape} for a {x.dtype} vector "
                f"of shape {x.shape}; it must give the same shape, and values of its dtype"
            )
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
    """Of -A where the diagonal is negative: the sign of M does not matter to CG."""
    csr = A.csr if A.traits.sign > 0 else A.csr._replace(data=-A.csr.data)
    return ichol(csr, shift="auto", max_fill=max_fill, workers=A.workers, **options)


def lu(A: Matrix, max_fill: float, **options: Any) -> Any:
    return ilu(A.csr, shift="auto", max_fill=max_fill, workers=A.workers, **options)


def pivoting_lu(A: Matrix, max_fill: float, drop_tol: float) -> Any:
    """SuperLU's threshold ILU of the matrix scaled by its matching. It is computed on the host."""
    backend, xp = A.csr.backend, A.xp
    indptr, indices, data = map(backend.to_host, A.csr[:3])
    _, row_scale, column_scale = max_product_matching(indptr, indices, data)
    data = data * np.repeat(row_scale, np.diff(indptr)) * column_scale[indices]
    scaled = CPU.sparse.csr_array((data, indices, indptr), shape=(A.csr.n, A.csr.n)).tocsc()
    try:
        factor = spilu(scaled, drop_tol=drop_tol, fill_factor=min(max_fill, A.csr.n))
    except RuntimeError as error:
        raise np.linalg.LinAlgError("it met an exactly zero pivot") from error
    L, U = (backend.sparse.csr_matrix(part.tocsr()) for part in (factor.L, factor.U))
    if L.nnz + U.nnz - A.csr.n > max_fill * len(data):
        raise FillLimitError("it needs more entries than max_fill allows")
    orders = (np.argsort(rank).astype(np.int32) for rank in (factor.perm_r, factor.perm_c))
    rows, columns, left, right = map(xp.asarray, (*orders, row_scale, column_scale))
    return lu_inverse(L, U, rows, columns, left, right, A.workers)
