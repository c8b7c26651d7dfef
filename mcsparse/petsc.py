"""Block Jacobi for PETSc, with an mcsparse factorization of each MPI rank's diagonal block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcsparse._precond.level_fill_api import ilu0
from mcsparse._sparse.analysis import ordered_pattern

__all__ = ["BlockJacobi"]


class BlockJacobi:
    """The context of a PETSc Python preconditioner.

    Parameters
    ----------
    factor : callable
        `ilu0`, `ichol0`, `ilu` or `ichol`.
    **options
        Its keywords. `workers` defaults to 1, since the ranks already fill the cores.

    Attributes
    ----------
    M : IncompleteLU or IncompleteCholesky
        This rank's factorization, once PETSc has set the preconditioner up.
    """

    def __init__(self, factor: Callable[..., Any] = ilu0, **options: Any) -> None:
        self._factor, self._options = factor, {"workers": 1, **options}
        self.M: Any = None

    def setUp(self, pc: Any) -> None:
        """Called by PETSc whenever the matrix has changed."""
        failure = None
        try:
            self.M = self._factored(pc.getOperators()[1].getDiagonalBlock())
        except Exception as error:
            failure = error
        # A rank that raised alone would leave the others waiting for it for ever.
        n_failed = _count_ranks(pc.getComm(), failure is not None)
        if failure is not None:
            raise failure
        if n_failed:
            raise np.linalg.LinAlgError(f"the factorization failed on {n_failed} other rank(s)")

    def apply(self, pc: Any, b: Any, x: Any) -> None:
        """Called by PETSc to set x to the inverse times b."""
        self.M.solve(b.array_r, out=x.array_w)

    def applyTranspose(self, pc: Any, b: Any, x: Any) -> None:
        """The same with the transpose, which for complex scalars is not the adjoint."""
        self.M.T.solve(b.array_r, out=x.array_w)

    def _factored(self, block: Any) -> Any:
        if "sbaij" in block.getType():
            raise TypeError("the matrix stores one triangle (SBAIJ); convert it to AIJ")
        indptr, indices, data = block.getValuesCSR()
        known = None if self.M is None else ordered_pattern(self.M.analysis).pattern
        if known and all(map(np.array_equal, known, (indptr, indices))):
            return self.M.refactor((data, indices, indptr))
        return self._factor((data, indices, indptr), **self._options)


def _count_ranks(communicator: Any, condition: bool) -> int:
    from petsc4py import PETSc

    votes = PETSc.Vec().createMPI((1, None), comm=communicator)
    votes.array_w[0] = condition
    count = round(votes.sum().real)
    votes.destroy()
    return count
