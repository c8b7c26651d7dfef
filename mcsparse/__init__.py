"""Incomplete factorizations, sparse triangular solves and batched banded solvers for SciPy."""

from mcsparse._banded.factor import BandedFactor
from mcsparse._banded.public import (
    factor_pentadiagonal,
    factor_tridiagonal,
    solve_pentadiagonal,
    solve_tridiagonal,
)
from mcsparse._errors import ConvergenceError, SingularMatrixError, ZeroPivotError

__all__ = [
    "BandedFactor",
    "ConvergenceError",
    "SingularMatrixError",
    "ZeroPivotError",
    "factor_pentadiagonal",
    "factor_tridiagonal",
    "solve_pentadiagonal",
    "solve_tridiagonal",
]
