"""The public `solve` and `linear_solver`."""

from collections.abc import Callable
from typing import Any

from mcsparse._arguments import Array
from mcsparse._krylov.auto.shortcut import solve_at_once
from mcsparse._krylov.settings import check_settings
from mcsparse._krylov.solution import Solution
from mcsparse._krylov.solver import LinearSolver
from mcsparse._sparse.csr import as_csr


def solve(
    A: Any,
    b: Any,
    *,
    M: Any = "auto",
    method: str = "auto",
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0.0,
    trans: str = "N",
    maxiter: int | None = None,
    max_fill: float = 50.0,
    callback: Callable[[Array], object] | None = None,
    progress: bool = False,
    workers: int | None = None,
) -> Solution:
    """Solve ``A @ x = b``, choosing the method and the preconditioner by default.

    With no tolerance, it returns once the error of `x` is under about 1e-6 and the relative
    residual under 1e-8, or, where rounding forbids that, once `x` is as good as a direct solver's.
    What it tries goes to the ``mcsparse`` logger at level INFO.

    Parameters
    ----------
    A : sparse matrix, 2-D array, (data, indices, indptr) or linear operator
        A square matrix, in any form that `ilu0` takes, or known only by its products.
    b : array_like or sparse matrix, shape (n,) or (n, k)
        The tolerance and `maxiter` hold for each column.
    M : "auto", None, matrix, linear operator, function, or object with ``.solve``
        An approximate inverse of `A`. "auto" takes what it estimates to be cheapest, from
        Gauss-Seidel to a complete factorization; for a linear operator, it means None.
    method : {"auto", "cg", "bicgstab", "gmres"}
        "auto" starts with CG if `A` is Hermitian to rounding and its diagonal has one sign.
    x0 : array_like, optional
        A first guess, with the shape of `b`.
    rtol, atol : float, optional
        With either, the test is ``norm(b - A @ x) <= max(rtol * norm(b), atol)``, and the same
        reduction with each row divided by its largest entry. Beside `atol`, `rtol` is 1e-8.
    trans : {"N", "T", "H"}
        Solve with `A`, its transpose or its adjoint. A given `M` is transposed with it.
    maxiter : int, optional
        The most iterations, over all attempts. The default is 20,000.
    max_fill : float
        No automatic factor of over 64 MB holds more than this many times A's entries.
    callback : callable, optional
        Called with the current `x` after each iteration. A block is a view, which later changes.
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
        If no `x` passes the test. It names the cause, lists the attempts and holds the best
        `.solution`.

    See Also
    --------
    linear_solver : For several systems with the same or a changing matrix.

    Examples
    --------
    >>> import numpy as np, scipy.sparse as sp, mcsparse
    >>> line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(50, 50))
    >>> A, x = sp.kronsum(line, line, format="csr"), np.linspace(1, 2, 2500)
    >>> solution = mcsparse.solve(A, A @ x)
    >>> solution.method
    'cg'
    >>> bool(abs(solution.x - x).max() < 1e-6)
    True
    """
    settings = check_settings(M, method, rtol, atol, maxiter, max_fill, workers)
    is_plain = x0 is None and callback is None and progress is False and maxiter is None
    if is_plain and settings.is_automatic and (M, method, trans) == ("auto", "auto", "N"):
        A = A if hasattr(A, "matvec") else as_csr(A)
        if solution := solve_at_once(A, b, settings):
            return solution
    solver = LinearSolver(A, settings, copies=False)
    return solver.solve(b, x0=x0, trans=trans, callback=callback, progress=progress)


def linear_solver(
    A: Any,
    *,
    M: Any = "auto",
    method: str = "auto",
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    max_fill: float = 50.0,
    workers: int | None = None,
) -> LinearSolver:
    """Prepare to solve many systems with one matrix, or with one that changes.

    It sets a preconditioner up when it first needs one, and moves to a stronger one once the
    columns and calls would repay that.

    Parameters
    ----------
    A, M, method, rtol, atol, maxiter, max_fill, workers
        As for `solve`. A stored matrix is copied.

    Returns
    -------
    LinearSolver
        A linear operator for the inverse of `A`, with ``.solve`` and ``.update``.

    Examples
    --------
    >>> import numpy as np, mcsparse
    >>> A = np.array([[4.0, 1.0], [2.0, 3.0]])
    >>> solver = mcsparse.linear_solver(A)
    >>> solver.solve([6, 8]).x.round(12)
    array([1., 2.])
    >>> solver.update(2 * A).solve([8, 7], trans="T").x.round(12)
    array([0.5, 1. ])
    """
    return LinearSolver(A, check_settings(M, method, rtol, atol, maxiter, max_fill, workers))
