"""Block Jacobi for PETSc, with an mcsparse factorization of each MPI rank's diagonal block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcsparse._errors import ZeroPivotError
from mcsparse._precond.level_fill_api import ilu0
from mcsparse._sparse.analysis import ordered_pattern

__all__ = ["BlockJacobi"]


class BlockJacobi:
    """The context of a PETSc Python preconditioner.

    Parameters
    ----------
    factor : callable
        `ilu0`, `ichol0`, or any other of the factorizations.
    **options
        Its keywords. `workers` defaults to 1, since the ranks already fill the cores.

    Attributes
    ----------
    M : IncompleteLU or IncompleteCholesky
        This rank's factorization, once PETSc has set the preconditioner up.
    error : Exception or None
        Why this rank's last factorization failed. PETSc then reports ``DIVERGED_PC_FAILED``.
    """

    def __init__(self, factor: Callable[..., Any] = ilu0, **options: Any) -> None:
        self._factor, self._options = factor, {"workers": 1, **options}
        self.M: Any = None
        self.error: Exception | None = None
        # Bad keywords must raise here, on every rank; `setUp` cannot raise them.
        fit_any_size = {
            name: value
            for name, value in self._options.items()
            if name != "analysis" and (name != "ordering" or isinstance(value, str))
        }
        factor(np.ones((1, 1), complex if "boost" in options else float), **fit_any_size)

    def setUp(self, pc: Any) -> None:
        """Called by PETSc whenever the matrix has changed."""
        block = pc.getOperators()[1].getDiagonalBlock()
        if "sbaij" in block.getType():
            raise TypeError("the matrix stores one triangle (SBAIJ); convert it to AIJ")
        # A rank that raised alone would leave the others waiting for ever, and inside another
        # preconditioner we cannot even reach them. So fail as PETSc's own factorizations do.
        reasons, self.error = pc.FailedReason, None
        reason = reasons.NOERROR
        try:
            self.M = self._factored(*block.getValuesCSR())
        except Exception as error:
            self.error = error
            reason = getattr(reasons, _reason_for(error))
        n_failed = _count_ranks(pc.getComm(), self.error is not None)
        pc.setFailedReason(reason or (reasons.SUBPC_ERROR if n_failed else reasons.NOERROR))

    def apply(self, pc: Any, b: Any, x: Any) -> None:
        """Called by PETSc to set x to the inverse times b."""
        self._solve(b, x, "N")

    def applyTranspose(self, pc: Any, b: Any, x: Any) -> None:
        """The same with the transpose, which for complex scalars is not the adjoint."""
        self._solve(b, x, "T")

    def _solve(self, b: Any, x: Any, trans: str) -> None:
        if self.error is None:
            self.M._solve(b.array_r, x.array_w, trans)
        else:
            x.array_w[:] = np.inf  # the solver's next norm tells every rank

    def _factored(self, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray) -> Any:
        known = None if self.M is None else ordered_pattern(self.M.analysis).pattern
        if known and all(map(np.array_equal, known, (indptr, indices))):
            return self.M.refactor((data, indices, indptr))
        return self._factor((data, indices, indptr), **self._options)


def _reason_for(error: Exception) -> str:
    if isinstance(error, ZeroPivotError):
        kind = "STRUCT" if error.kind == "structural" else "NUMERIC"
        return f"FACTOR_{kind}_ZEROPIVOT"
    return "FACTOR_OUTMEMORY" if isinstance(error, MemoryError) else "FACTOR_OTHER"


def _count_ranks(communicator: Any, condition: bool) -> int:
    from petsc4py import PETSc

    votes = PETSc.Vec().createMPI((1, None), comm=communicator)
    votes.array_w[0] = condition
    count = round(votes.sum().real)
    votes.destroy()
    return count
