"""Factorization with dropping by size, on the host: shifts, and the report of a breakdown."""

import cmath
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcsparse._cpu.supernodal.elimination import Problem, Rules, ScaledMatrix
from mcsparse._cpu.supernodal.factor import PanelFactor
from mcsparse._errors import ZeroPivotError
from mcsparse._precond.options import stored_dtype
from mcsparse._precond.threshold_analysis import FREE_ORDERINGS, Elimination, defer, scaled_matrix
from mcsparse._precond.threshold_factor import Eliminated
from mcsparse._sparse import breakdown
from mcsparse._sparse.csr import Csr

_LEAST_SHIFT = 2.0**-24
_DEFERRALS = 3
_DEFERRAL_GROWTH = 4


def eliminate(
    A: Csr,
    elimination: Elimination,
    drop_tol: float = 0.0,
    max_entries: float = np.inf,
    dtype: Any = None,
    workers: int | None = None,
    definite: bool = False,
    modified: float = 0.0,
    shift: Any = "auto",
    few_pivots: int = 4,
) -> Eliminated:
    """Factor a finite matrix on the host, and store the values in the precision of `dtype`.

    If the factor must be `definite`, a negative pivot calls for a `shift`, or is an error.
    Otherwise pivots that are too small are deferred, unless they are few: each costs an iteration.
    """
    matrix = scaled_matrix(A, elimination)
    is_narrowed = stored_dtype(dtype, A.data.dtype).char in "fF"
    if definite and not matrix.has_positive_diagonal:
        raise _diagonal_error(A)
    shifts = [0.0] if not definite else _shifts(drop_tol) if shift == "auto" else [shift]
    for amount in shifts:
        rules = Rules(drop_tol, max_entries, modified, amount, definite, is_narrowed)
        problem = Problem(matrix, elimination.supernodes, rules)
        if problem.run(workers) is None:
            panels = PanelFactor(_with_deferrals(A, problem, elimination, few_pivots, workers))
            return Eliminated(panels, amount, matrix.is_hermitian, workers)
        del problem
    raise _breakdown_error(A, matrix, elimination, rules)


def _with_deferrals(
    A: Csr, problem: Problem, elimination: Elimination, few_pivots: int, workers: int | None
) -> Problem:
    """Eliminate again with the pivots that had to be enlarged last, while that stays cheap."""
    matrix, rules, is_late = problem.matrix, problem.rules, None
    for _ in range(_DEFERRALS):
        enlarged = problem.enlarged_columns()
        if len(enlarged) <= few_pivots or elimination.ordering_name not in FREE_ORDERINGS:
            break
        is_late = np.zeros(A.n, bool) if is_late is None else is_late
        is_late[enlarged] = True
        supernodes = defer(A, elimination, is_late)
        if supernodes.entries > _DEFERRAL_GROWTH * elimination.supernodes.entries or (
            elimination.entries <= rules.max_entries < A.n + len(problem.lines) * supernodes.entries
        ):
            break
        order = supernodes.order
        rows = order if elimination.matched_rows is None else elimination.matched_rows[order]
        attempt = Problem(matrix._replace(rows=rows, columns=order), supernodes, rules)
        if attempt.run(workers) is not None or len(attempt.enlarged_columns()) >= len(enlarged):
            break
        problem = attempt
    return problem


def _shifts(drop_tol: float) -> Iterator[float]:
    """Dropping seldom needs a shift far above its tolerance. Squaring ends a hopeless search."""
    yield 0.0
    shift = max(drop_tol / 16, _LEAST_SHIFT)
    while shift < np.inf:
        yield shift
        shift *= max(4, shift)


def _diagonal_error(A: Csr) -> ZeroPivotError:
    diagonal = A.diagonal()
    row = int((diagonal.real <= 0).argmax())
    is_stored = row in A.indices[A.indptr[row] : A.indptr[row + 1]]
    pivot = complex(diagonal[row]) if is_stored else None
    return breakdown.cholesky_error(row, A.base, pivot, diagonal, 0.0)


def _breakdown_error(
    A: Csr, matrix: ScaledMatrix, elimination: Elimination, rules: Rules
) -> ZeroPivotError:
    """Eliminate again on one thread, so as to name the first bad pivot and no other."""
    problem = Problem(matrix, elimination.supernodes, rules)
    place = problem.run(workers=1) or 0
    row, column = matrix.rows[problem.row_pivots[place]], matrix.columns[place]
    pivot = complex(problem.pivots[place])
    if cmath.isfinite(pivot):
        pivot = pivot / float(matrix.row_scale[row]) / float(matrix.column_scale[column])
    if rules.must_be_definite:
        return breakdown.cholesky_error(int(row), A.base, pivot, A.diagonal(), rules.shift)
    value = pivot if A.data.dtype.kind == "c" else pivot.real
    problem_text = f"incomplete LU failed: row {row + A.base} of the factor overflows"
    return ZeroPivotError(
        problem_text, int(row) + A.base, value, "nonfinite", "try a smaller drop_tol"
    )
