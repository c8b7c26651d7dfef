"""Incomplete factorizations, sparse triangular solves and batched banded solvers for SciPy."""

from mcsparse._banded.factor import BandedFactor
from mcsparse._banded.general import (
    factor_banded,
    factor_block_tridiagonal,
    solve_banded,
    solve_block_tridiagonal,
)
from mcsparse._banded.public import (
    factor_pentadiagonal,
    factor_tridiagonal,
    solve_pentadiagonal,
    solve_tridiagonal,
)
from mcsparse._errors import ConvergenceError, SingularMatrixError, ZeroPivotError
from mcsparse._krylov.public import linear_solver, solve
from mcsparse._krylov.solution import Solution
from mcsparse._krylov.solver import LinearSolver
from mcsparse._precond.incomplete import IncompleteCholesky, IncompleteLU
from mcsparse._precond.level_fill_api import ichol, ichol0, ilu, ilu0
from mcsparse._precond.randomized import rchol
from mcsparse._precond.threshold_api import icholt, ilut
from mcsparse._sparse.analysis import Analysis, analyze
from mcsparse._sparse.triangular import TriangularSolver, solve_triangular, triangular_solver

__all__ = [
    "Analysis",
    "BandedFactor",
    "ConvergenceError",
    "IncompleteCholesky",
    "IncompleteLU",
    "LinearSolver",
    "SingularMatrixError",
    "Solution",
    "TriangularSolver",
    "ZeroPivotError",
    "analyze",
    "factor_banded",
    "factor_block_tridiagonal",
    "factor_pentadiagonal",
    "factor_tridiagonal",
    "ichol",
    "ichol0",
    "icholt",
    "ilu",
    "ilu0",
    "ilut",
    "linear_solver",
    "rchol",
    "solve",
    "solve_banded",
    "solve_block_tridiagonal",
    "solve_pentadiagonal",
    "solve_triangular",
    "solve_tridiagonal",
    "triangular_solver",
]
