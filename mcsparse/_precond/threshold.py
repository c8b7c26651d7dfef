"""Factorization with dropping by size, on the host."""

from typing import Any

import numpy as np

from mcsparse._backends import CPU
from mcsparse._cpu.supernodal.elimination import Problem, Rules
from mcsparse._cpu.supernodal.factor import PanelFactor
from mcsparse._cpu.supernodal.structure import Layout
from mcsparse._errors import ZeroPivotError
from mcsparse._operators.factor import FactorOperator, PermutedFactor
from mcsparse._precond.options import stored_dtype
from mcsparse._precond.threshold_analysis import Elimination, scaled_matrix
from mcsparse._sparse.csr import Csr

WIDTH = [96]


class Eliminated(FactorOperator):
    def __init__(self, factor: PanelFactor, shift: float, workers: int | None) -> None:
        super().__init__(
            PermutedFactor(factor, factor.rows, factor.columns), len(factor.rows), CPU, workers
        )
        self.factor, self.shift, self.entries = factor, shift, factor.entries
        self.n_replaced = len(factor.replaced)
        self.n_negative = int(np.count_nonzero(factor.inverse_pivots.real < 0))


def eliminate(
    A: Csr,
    elimination: Elimination,
    drop_tol: float = 0.0,
    max_entries: float = np.inf,
    dtype: Any = None,
    workers: int | None = None,
    definite: bool = False,
    modified: float = 0.0,
) -> Eliminated:
    dtype = stored_dtype(dtype, A.data.dtype)
    matrix, diagonal = scaled_matrix(A, elimination)
    presumed = matrix.is_hermitian and bool((diagonal.real > 0).all())
    rules = Rules(drop_tol, max_entries, modified, 0.0, presumed, definite)
    layout = Layout.of(elimination.supernodes, WIDTH[0] // (1 + (dtype.kind == "c")))
    problem = Problem(matrix, layout, rules, dtype)
    if (place := problem.run(workers)) is not None:
        raise ZeroPivotError("failed", place, problem.pivots[place], "negative")
    return Eliminated(PanelFactor(problem), 0.0, workers)
