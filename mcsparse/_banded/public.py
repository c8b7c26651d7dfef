"""The public solvers for three and five diagonals."""

from typing import Any

from mcsparse._arguments import Array
from mcsparse._banded import dispatch
from mcsparse._banded.driver import check_options
from mcsparse._banded.factor import BandedFactor
from mcsparse._banded.shapes import PENTADIAGONAL, TRIDIAGONAL


def solve_tridiagonal(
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
    """Solve one tridiagonal system, or a batch of them along any axis.

    Parameters
    ----------
    dl, d, du : array_like
        The sub-diagonal, diagonal and super-diagonal. Each is a scalar, 1-D (shared by all
        systems), or has ``B.ndim`` axes and broadcasts to `B`. `dl` and `du` have length ``m - 1``,
        or length `m` with ``dl[i] = A[i, i-1]`` and ``du[i] = A[i, i+1]``; the ends outside the
        matrix are then ignored.
    B : array_like
        The right-hand sides: a NumPy, CuPy or Dask array.
    axis : int, optional
        The axis of `B` along which the systems run. It may be left out only for scalar or 1-D
        diagonals with `B` of shape ``(m,)`` or ``(m, k)``.
    method : {"pivot", "qr", "nopivot"}, optional
        Partial pivoting, Givens rotations, or plain elimination, which is stable only for
        diagonally dominant or definite matrices.
    periodic : bool, optional
        Wrap the indices: ``dl[0] = A[0, m-1]``. Diagonals must then have length `m` or be scalars.
    trans : {"N", "T", "H"}, optional
        Solve with `A`, its transpose or its conjugate transpose.
    errors : {"raise", "nan"}, optional
        Whether a failed system raises, or comes back as all NaN. It never affects another system.
    out : ndarray, optional
        Receives the result, and has exactly its shape and dtype. ``out=B`` solves in place.
    workers : int, optional
        The most threads to use; by default all available cores. It does not change the result.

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
    factor_tridiagonal, solve_pentadiagonal

    Examples
    --------
    >>> import mcsparse
    >>> mcsparse.solve_tridiagonal([3, 5], [2, 4, 6], [1, 1], [4, 14, 28]).round(12)
    array([1., 2., 3.])

    Two systems, one in each row, that share their off-diagonals:

    >>> d = [[2, 2, 2], [3, 3, 3]]
    >>> mcsparse.solve_tridiagonal(-1, d, -1, [[1, 0, 1], [1, 2, 7]], axis=-1).round(12)
    array([[1., 1., 1.],
           [1., 2., 3.]])
    """
    options = check_options(axis, method, periodic, trans, errors, workers)
    return dispatch.solve(TRIDIAGONAL, (dl, d, du, B), options, out)


def solve_pentadiagonal(
    ds: Any,
    dl: Any,
    d: Any,
    du: Any,
    dw: Any,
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
    """Solve one pentadiagonal system, or a batch of them along any axis.

    Parameters
    ----------
    ds, dl, d, du, dw : array_like
        The five diagonals, the lowest first, shaped as for `solve_tridiagonal`. `ds` and `dw` have
        length ``m - 2``, or length `m` with ``ds[i] = A[i, i-2]`` and ``dw[i] = A[i, i+2]``.
    B, axis, method, periodic, trans, errors, out, workers
        As for `solve_tridiagonal`.

    Returns
    -------
    ndarray
        The solutions, in the shape of `B`.

    Raises
    ------
    SingularMatrixError
        If a system is singular to rounding, or it or its solution is not finite.

    Examples
    --------
    >>> import mcsparse
    >>> off = [-2, -4, -4, -2]
    >>> mcsparse.solve_pentadiagonal(1, off, [2, 6, 7, 6, 2], off, 1, [0, 0, 24, 0, 0]).round(12)
    array([ 1.,  6., 10.,  6.,  1.])
    """
    options = check_options(axis, method, periodic, trans, errors, workers)
    return dispatch.solve(PENTADIAGONAL, (ds, dl, d, du, dw, B), options, out)


def factor_tridiagonal(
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
    """Factor one tridiagonal matrix or a batch of them, for repeated solves.

    Parameters
    ----------
    dl, d, du : array_like
        As for `solve_tridiagonal`. At least one must be an array that fixes the order `m`.
    axis : int, optional
        The axis along which the systems run; required if a diagonal has several axes. It is also
        the default for `BandedFactor.solve`.
    method, periodic, errors, workers
        As for `solve_tridiagonal`. They hold for later solves too.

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
    >>> factor = mcsparse.factor_tridiagonal(-1, [2, 2, 2], -1)
    >>> factor.solve([1, 0, 1]).round(12)
    array([1., 1., 1.])
    """
    options = check_options(axis, method, periodic, "N", errors, workers)
    return BandedFactor(TRIDIAGONAL, (dl, d, du), options)


def factor_pentadiagonal(
    ds: Any,
    dl: Any,
    d: Any,
    du: Any,
    dw: Any,
    *,
    axis: int | None = None,
    method: str = "pivot",
    periodic: bool = False,
    errors: str = "raise",
    workers: int | None = None,
) -> BandedFactor:
    """Factor one pentadiagonal matrix or a batch of them, for repeated solves.

    Parameters
    ----------
    ds, dl, d, du, dw : array_like
        As for `solve_pentadiagonal`. At least one must be an array that fixes the order `m`.
    axis, method, periodic, errors, workers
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
    >>> off = [-2, -4, -4, -2]
    >>> factor = mcsparse.factor_pentadiagonal(1, off, [2, 6, 7, 6, 2], off, 1)
    >>> factor.solve([0, 0, 24, 0, 0]).round(12)
    array([ 1.,  6., 10.,  6.,  1.])
    """
    options = check_options(axis, method, periodic, "N", errors, workers)
    return BandedFactor(PENTADIAGONAL, (ds, dl, d, du, dw), options)
