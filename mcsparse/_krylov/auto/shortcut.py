"""One dense factorization for a tiny system, where setting a search up would take far longer."""

import math
from typing import Any

import numpy as np

from mcsparse._arguments import plain_array
from mcsparse._backends import CPU
from mcsparse._krylov.interface import vector_kernels
from mcsparse._krylov.matrix import SAFE_SIZE
from mcsparse._krylov.search import logger
from mcsparse._krylov.settings import Settings, check_vectors
from mcsparse._krylov.solution import Solution
from mcsparse._krylov.stopping import ERROR, WEAK_GUARD, Condition, StoppingTest
from mcsparse._precond import dense
from mcsparse._sparse.csr import Csr


def solve_at_once(A: Any, b: Any, settings: Settings) -> Solution | None:
    """Solve a tiny system by dense LU. None unless LAPACK's condition estimate leaves no doubt."""
    if not (isinstance(A, Csr) and A.backend is CPU and 0 < A.n <= dense.MOST_ROWS):
        return None
    b = check_vectors(A.n, CPU, b, None)[0]
    if b.ndim > 1:
        return None
    dtype = np.result_type(A.data, b, float)
    b = plain_array(b, dtype, np)
    A = A if A.data.dtype == dtype else A._replace(data=A.data.astype(dtype))
    system = vector_kernels(A.backend).System(A, 1)
    b_norm = math.sqrt(system.dot(b, b).real)
    if not 1 / SAFE_SIZE < b_norm < SAFE_SIZE:
        return None
    logger.info("solve: setting up dense LU, for one step")
    M, x, r = dense.DenseLU(A), np.empty_like(b), np.empty_like(b)
    condition = M.condition()
    if not condition < ERROR / WEAK_GUARD:
        return None
    M._apply(b, x)
    test = StoppingTest(b_norm, settings.rtol, settings.atol)
    test.condition = Condition(condition, condition, is_tested=True)
    measures = system.measure(b, x, None, r, None)[0]
    verdict = test.judge(measures, WEAK_GUARD)
    if not verdict.gap <= 1 or test.doubts(measures):
        return None
    method = "cg" if M.may_be_definite else "gmres"
    residuals = np.array([b_norm, verdict.residual])
    return Solution(x, 1, residuals, method, M, verdict.error, verdict.backward_error)
