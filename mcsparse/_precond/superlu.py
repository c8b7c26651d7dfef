"""SuperLU's factorization with partial pivoting: slow, but the most robust of all."""

import threading
from concurrent.futures import Future
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spilu

from mcsparse._operators.base import Operator
from mcsparse._sparse.csr import Csr
from mcsparse._sparse.matching import max_product_matching
from mcsparse._sparse.triangular import lu_inverse

_MOST_ENTRIES = 2**29  # it reserves its whole allowance at once, and counts in 32 bits
_BRIEF_ENTRIES = 20_000  # factoring so few is over before anyone could interrupt it


def superlu(A: Csr, max_entries: float, workers: int | None) -> Operator:
    """The inverse of `A`, scaled by its matching. It drops only to stay within `max_entries`."""
    _, left, right = max_product_matching(*A[:3], base=A.base)
    data = A.data * np.repeat(left, np.diff(A.indptr)) * right[A.indices]
    scaled = sp.csr_array((data, A.indices, A.indptr), shape=(A.n, A.n)).tocsc()
    entries = max(int(min(max_entries, 2 * len(data) + A.n**2, _MOST_ENTRIES)), len(data))
    # SuperLU prints when it runs out of memory, so find that out first. Its two triangles each
    # reserve values and indices for the whole allowance.
    np.empty(2 * entries * (data.itemsize + 4) + 1024 * A.n, np.uint8)
    factor = _factor if len(data) < _BRIEF_ENTRIES else _factor_interruptibly
    L, U, *ranks = factor(scaled, entries / len(data))
    rows, columns = (np.argsort(rank).astype(np.int32) for rank in ranks)
    return lu_inverse(L, U, rows, columns, left, right, workers)


def _factor(A: Any, fill_factor: float) -> tuple[Any, ...]:
    """SuperLU's object cannot be pickled, so return its parts."""
    try:
        factor = spilu(A, drop_tol=0.0, fill_factor=fill_factor, diag_pivot_thresh=1.0)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise MemoryError(f"SuperLU: {error}") from error  # its other failures are allocations
        raise np.linalg.LinAlgError("it met a zero pivot within max_fill") from error
    return factor.L.tocsr(), factor.U.tocsr(), factor.perm_r.copy(), factor.perm_c.copy()


def _factor_interruptibly(A: Any, fill_factor: float) -> tuple[Any, ...]:
    """SuperLU ignores signals, so factor in a thread, which Ctrl-C leaves to finish alone."""
    future: Future[tuple[Any, ...]] = Future()

    def run() -> None:
        try:
            future.set_result(_factor(A, fill_factor))
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError:  # no thread can be started
        run()
    return future.result()
