"""The public solvers for any bandwidth and for blocks."""

from typing import Any

from mcsparse._arguments import Array, check_flag
from mcsparse._banded import dispatch, ordered_form
from mcsparse._banded.driver import check_options
from mcsparse._banded.factor import BandedFactor
from mcsparse._banded.shapes import BLOCK_TRIDIAGONAL


def solve_banded(
    l_and_u: tuple[int, int],
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    axis: int | None = None,
    method: str = "pivot",
    periodic: bool = False,
    trans: str = "N",
    errors: str = "raise",
    out: Any = None,
    workers: int | None = None,
) -> Array:
    """Solve one banded system of any width, or a batch of them.

    Without `axis`, this takes what `scipy.linalg.solve_banded` takes.

    Parameters
    ----------
    l_and_u : (int, int)
        The numbers `l` and `u` of diagonals below and above the main one.
    ab : array_like
        The diagonals, the highest first and aligned by column: ``ab[u + i - j, j] = A[i, j]``.
        Without `axis`, it has shape ``(..., l + u + 1, m)``. With `axis`, it is an array or a list
        in which each ``ab[k]`` broadcasts to `b` as a diagonal does in `solve_tridiagonal`.
    b : array_like
        The right-hand sides: a NumPy, CuPy or Dask array. Without `axis`, it has shape ``(m,)`` or
        ``(..., m, k)``, and its leading axes broadcast with those of `ab`.
    overwrite_ab, overwrite_b : bool, optional
        SciPy's permissions to destroy the inputs. Neither is needed, since both are read in place
        and stay as they are; ``out=b`` solves in place.
    check_finite : bool, optional
        If false, a system that holds NaN or inf comes back as NaN instead of raising.
    axis : int, optional
        The axis of `b` along which the systems run.
    periodic : bool, optional
        Wrap the rows: ``ab[u + k, j] = A[(j + k) % m, j]``.
    method, trans, errors, out, workers
        As for `solve_tridiagonal`.

    Returns
    -------
    ndarray
        The solutions, in the shape of `b` with any batch axes of `ab`.

    Raises
    ------
    SingularMatrixError
        If a system is singular to rounding, or it or its solution is not finite.

    See Also
    --------
    factor_banded, solve_block_tridiagonal

    Examples
    --------
    >>> import mcsparse
    >>> ab = [[0, 1, 1, 1], [4, 4, 4, 4], [2, 2, 2, 0], [1, 1, 0, 0]]
    >>> mcsparse.solve_banded((2, 1), ab, [6, 13, 21, 24]).round(12)
    array([1., 2., 3., 4.])

    The same constant diagonals, for a system in each row:

    >>> b = [[6, 13, 21, 24], [5, 7, 8, 7]]
    >>> mcsparse.solve_banded((2, 1), [1, 4, 2, 1], b, axis=1).round(12)
    array([[1., 2., 3., 4.],
           [1., 1., 1., 1.]])
    """
    check_flag(overwrite_ab, "overwrite_ab")
    check_flag(overwrite_b, "overwrite_b")
    options = check_options(axis, method, periodic, trans, errors, workers)
    if not check_flag(check_finite, "check_finite"):
        options = options._replace(check_finite=False)
    if axis is None and out is None and not periodic and ordered_form.is_plain(l_and_u, ab, b):
        return ordered_form.solve_plain(l_and_u, ab, b, options)
    if axis is None:
        kind, operands, axis = ordered_form.stacked_system(l_and_u, ab, b)
        options = options._replace(axis=axis)
    else:
        kind, operands = ordered_form.rows(l_and_u, ab)
        operands.append(b)
    return dispatch.solve(kind, tuple(operands), options, out)


def solve_block_tridiagonal(
    dl: Any,
    d: Any,
    du: Any,
    B: Any,
    *,
    axis: int | None = None,
    method: str = "pivot",
    periodic: bool = False,
    trans: str = "N",
    errors: str = "raise",
    out: Any = None,
    workers: int | None = None,
) -> Array:
    """Solve one block-tridiagonal system, or a batch of them along any axis.

    Point `i` has the equations ``dl[i] @ x[i-1] + d[i] @ x[i] + du[i] @ x[i+1] = B[i]``.

    Parameters
    ----------
    dl, d, du : array_like
        The blocks below, on and above the diagonal. Each has shape ``(..., m, ..., p, p)``, with
        one more axis than `B`, to which it broadcasts; or ``(m, p, p)``, shared by all systems; or
        ``(p, p)``, shared by all points. `dl` and `du` may have length ``m - 1`` instead of `m`.
    B : array_like
        The right-hand sides, of shape ``(..., m, ..., p)``: a NumPy, CuPy or Dask array.
    axis : int, optional
        The axis of `B` along which the systems run. It may be left out for shape ``(m, p)``.
    method, periodic, trans, errors, out, workers
        As for `solve_tridiagonal`. Pivoting crosses the blocks, which may each be singular.

    Returns
    -------
    ndarray
        The solutions, in the shape of `B`.

    Raises
    ------
    SingularMatrixError
        If a system is singular to rounding, or it or its solution is not finite.

    See Also
    --------
    factor_block_tridiagonal, solve_banded

    Examples
    --------
    >>> import numpy as np
    >>> import mcsparse
    >>> B = [[4, 5], [3, 4], [4, 5]]
    >>> mcsparse.solve_block_tridiagonal(-np.eye(2), [[4, 1], [2, 4]], -np.eye(2), B).round(12)
    array([[1., 1.],
           [1., 1.],
           [1., 1.]])
    """
    options = check_options(axis, method, periodic, trans, errors, workers)
    return dispatch.solve(BLOCK_TRIDIAGONAL, (dl, d, du, B), options, out)


def factor_banded(
    l_and_u: tuple[int, int],
    ab: Any,
    *,
    axis: int | None = None,
    method: str = "pivot",
    periodic: bool = False,
    errors: str = "raise",
    workers: int | None = None,
) -> BandedFactor:
    """Factor one banded matrix of any width or a batch of them, for repeated solves.

    Parameters
    ----------
    l_and_u, ab, axis, periodic
        As for `solve_banded`. Later right-hand sides are shaped as they would be there.
    method, errors, workers
        As for `factor_tridiagonal`.

    Returns
    -------
    BandedFactor

    Raises
    ------
    SingularMatrixError
        If a matrix is singular to rounding or not finite.

    Examples
    --------
    >>> import mcsparse
    >>> ab = [[0, 1, 1, 1], [4, 4, 4, 4], [2, 2, 2, 0], [1, 1, 0, 0]]
    >>> mcsparse.factor_banded((2, 1), ab).solve([6, 13, 21, 24]).round(12)
    array([1., 2., 3., 4.])
    """
    stacked = axis is None
    options = check_options(-1 if stacked else axis, method, periodic, "N", errors, workers)
    kind, diagonals = (ordered_form.stacked_rows if stacked else ordered_form.rows)(l_and_u, ab)
    return BandedFactor(kind, tuple(diagonals), options, stacked)


def factor_block_tridiagonal(
    dl: Any,
    d: Any,
    du: Any,
    *,
    axis: int | None = None,
    method: str = "pivot",
    periodic: bool = False,
    errors: str = "raise",
    workers: int | None = None,
) -> BandedFactor:
    """Factor one block-tridiagonal matrix or a batch of them, for repeated solves.

    Parameters
    ----------
    dl, d, du : array_like
        As for `solve_block_tridiagonal`. At least one must have the axis of length `m`.
    axis : int, optional
        The axis of a right-hand side along which the systems run; required for a batch.
    method, periodic, errors, workers
        As for `factor_tridiagonal`.

    Returns
    -------
    BandedFactor

    Raises
    ------
    SingularMatrixError
        If a matrix is singular to rounding or not finite.

    Examples
    --------
    >>> import numpy as np
    >>> import mcsparse
    >>> d = np.tile([[4, 1], [2, 4]], (3, 1, 1))
    >>> factor = mcsparse.factor_block_tridiagonal(-np.eye(2), d, -np.eye(2))
    >>> factor.solve([[4, 5], [3, 4], [4, 5]]).round(12)
    array([[1., 1.],
           [1., 1.],
           [1., 1.]])
    """
    options = check_options(axis, method, periodic, "N", errors, workers)
    return BandedFactor(BLOCK_TRIDIAGONAL, (dl, d, du), options)
