"""Incomplete factorizations, sparse triangular solves and batched banded solvers for SciPy."""

from mcsparse._errors import ConvergenceError, SingularMatrixError, ZeroPivotError

__all__ = [
    "ConvergenceError",
    "SingularMatrixError",
    "ZeroPivotError",
]
