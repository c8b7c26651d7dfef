"""The public `solve`: its arguments and its result."""

import contextlib
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from mcsparse._arguments import (
    Array,
    as_array,
    check_choice,
    check_count,
    check_dtype,
    check_flag,
    check_workers,
)
from mcsparse._backends import Backend, backend_of
from mcsparse._errors import ConvergenceError
from mcsparse._krylov.block import Block
from mcsparse._krylov.budget import Budget
from mcsparse._krylov.methods import METHODS
from mcsparse._krylov.operators import Diagonal, Product
from mcsparse._krylov.problem import Matrix, times_power_of_two
from mcsparse._krylov.progress import progress_bar
from mcsparse._krylov.search import Search
from mcsparse._krylov.solution import Solution
from mcsparse._krylov.strategy import Ladder, recipes_with
from mcsparse._sparse.csr import Csr, as_csr

DEFAULT_MAXITER = 20_000


def solve(
    A: Any,
    b: Any,
    *,
    M: Any = "auto",
    method: str = "auto",
    x0: Any = None,
    rtol: float = 1e-8,
    atol: float = 0.0,
    maxiter: int | None = None,
    max_fill: float = 50.0,
    callback: Callable[[Array], object] | None = None,
    progress: bool = False,
    workers: int | None = None,
) -> Solution:
    """Solve ``A @ x = b`` by a preconditioned Krylov method, choosing both by default.

    It returns only if the true residual meets ``norm(b - A @ x) <= max(rtol * norm(b), atol)``.
    What it tried goes to the ``mcsparse`` logger at level INFO.

    Parameters
    ----------
    A : sparse matrix, 2-D array or (data, indices, indptr)
        A square matrix, in any form that `ilu0` takes.
    b : array_like, shape (n,) or (n, k)
        The tolerance and `maxiter` hold for each column.
    M : "auto", None or linear operator
        An approximate inverse of `A`. "auto" starts with the cheapest that fits, and moves to
        stronger ones on breakdown, instability or slow progress.
    method : {"auto", "cg", "bicgstab", "gmres"}
        "auto" starts with CG if `A` is Hermitian to rounding and its diagonal has one sign, else
        with BiCGSTAB. Both give way to GMRES if they fail.
    x0 : array_like, optional
        A first guess, with the shape of `b`.
    rtol, atol : float
        The relative and absolute tolerance.
    maxiter : int, optional
        The most iterations, over all attempts. The default is 20,000.
    max_fill : float
        No automatic factorization holds more than this many times A's entries.
    callback : callable, optional
        Called with the current `x` after each iteration.
    progress : bool
        Show a progress bar. This needs tqdm.
    workers : int, optional
        The most threads to use. It does not change the result.

    Returns
    -------
    Solution
        Its `x` is float64 or complex128, whatever the precision of the input.

    Raises
    ------
    ConvergenceError
        If the tolerance is not met. It lists the attempts and holds the best `.solution`.

    Examples
    --------
    >>> import numpy as np, scipy.sparse as sp, mcsparse
    >>> line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(50, 50))
    >>> A, b = sp.kronsum(line, line, format="csr"), np.ones(2500)
    >>> solution = mcsparse.solve(A, b)
    >>> solution.method
    'cg'
    >>> bool(np.linalg.norm(b - A @ solution.x) <= 1e-8 * np.linalg.norm(b))
    True
    """
    check_choice(method, "method", ("auto", *METHODS))
    rtol, atol = _check_number(rtol, "rtol", 0), _check_number(atol, "atol", 0)
    max_fill = _check_number(max_fill, "max_fill", 1, may_be_infinite=True)
    maxiter = DEFAULT_MAXITER if maxiter is None else check_count(maxiter, "maxiter", 0)
    progress, workers = check_flag(progress, "progress"), check_workers(workers)
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback is {callback!r}; it must be a function or None")
    csr = as_csr(A)
    b, x0 = _check_vectors(csr, b, x0)
    is_automatic = _check_preconditioner(M, csr)
    is_complex = any(each is not None and each.dtype.kind == "c" for each in (csr.data, b, x0))
    dtype, xp = np.dtype(complex if is_complex else float), csr.backend.xp
    if not csr.n:
        method = "cg" if method == "auto" else method
        return Solution(xp.zeros(b.shape, dtype), 0, np.zeros((1, *b.shape[1:])), method, M)

    with np.errstate(all="ignore"), contextlib.ExitStack() as stack:
        matrix = Matrix(csr, dtype, workers)
        budget = Budget(matrix, may_factor=is_automatic)
        if is_automatic:
            search = Search(iter(Ladder(matrix, method, max_fill, budget)), budget, maxiter)
        else:
            search = Search(recipes_with(matrix, M, method), budget, maxiter)
        block = Block(matrix, b, x0, callback)
        show = stack.enter_context(progress_bar(block.width)) if progress else None
        failure = block.solve(search, rtol, atol, show)
        if is_automatic and search.system:
            M = _unscaled(search.system.M, matrix)
    residuals = block.residuals()
    solution = Solution(block.x, len(residuals) - 1, residuals, search.recipe.method, M)
    if failure:
        raise ConvergenceError(failure, solution)
    return solution


def _unscaled(M: Any, A: Matrix) -> Any:
    if not A.exponent:
        return M
    # In two halves, since the whole factor may be out of range.
    ones, half = A.xp.ones(A.csr.n), A.exponent // 2
    before, after = (Diagonal(times_power_of_two(ones, -k)) for k in (half, A.exponent - half))
    return Product(Product(before, M), after)


def _check_number(value: Any, name: str, minimum: float, may_be_infinite: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}; it must be a real number")
    if not (float(value) >= minimum and (may_be_infinite or math.isfinite(value))):
        raise ValueError(f"{name} is {value}; it must be a finite number of at least {minimum}")
    return float(value)


def _check_vectors(A: Csr, b: Any, x0: Any) -> tuple[Array, Array | None]:
    backend = backend_of(A=A.data, b=b, x0=x0)
    b = _check_finite(b, "b", backend)
    if not 0 < b.ndim < 3 or len(b) != A.n:
        raise ValueError(f"b has shape {b.shape}; it must be ({A.n},) or ({A.n}, k)")
    if x0 is not None:
        x0 = _check_finite(x0, "x0", backend)
        if x0.shape != b.shape:
            raise ValueError(f"x0 has shape {x0.shape}; it must have b's shape, {b.shape}")
    return b, x0


def _check_finite(value: Any, name: str, backend: Backend) -> Array:
    array = as_array(value, name, backend)
    finite = backend.xp.isfinite(array)
    if array.ndim and not finite.all():
        place = tuple(backend.xp.argwhere(~finite)[0].tolist())
        raise ValueError(f"{name} has {array[place]} in row {place[0]}; its values must be finite")
    return array


def _check_preconditioner(M: Any, A: Csr) -> bool:
    """Whether M is "auto"."""
    if isinstance(M, str):
        check_choice(M, "M", ("auto",))
        return True
    if M is None:
        return False
    if not (hasattr(M, "shape") and (hasattr(M, "matvec") or hasattr(M, "__matmul__"))):
        raise TypeError(
            f'M is a {type(M).__name__}; it must be "auto", None, a matrix or a linear operator'
        )
    if tuple(M.shape) != (A.n, A.n):
        raise ValueError(f"M has shape {M.shape}; it must have A's shape, {(A.n, A.n)}")
    check_dtype(np.dtype(getattr(M, "dtype", None)), "M")
    if not hasattr(M, "matvec"):
        backend_of(A=A.data, M=M)
    elif getattr(M, "_backend", A.backend) is not A.backend:
        raise TypeError("A and M must both be on the host, or both on the GPU")
    return False
