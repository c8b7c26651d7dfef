"""The result of `solve`."""

import dataclasses
from typing import Any

import numpy as np

from mcsparse._arguments import Array
from mcsparse._krylov.block import Result
from mcsparse._stored import Stored


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Solution(Stored, tag="solution"):
    """What `solve` found, and how.

    Attributes
    ----------
    x : ndarray
        The solution, in double precision and with the shape of `b`.
    iterations : int
        The total over all attempts; for a block, that of the slowest column.
    residuals : ndarray, shape (iterations + 1,) or (iterations + 1, k)
        The norm of ``b - A @ x`` at the start and after each iteration. The first and last are
        computed from `x`; the others are the method's estimates.
    method : {"cg", "bicgstab", "gmres"}
        The method that gave `x`.
    M : LinearOperator
        The preconditioner that gave `x`. Pass it to `solve` again to skip the search and set-up.
        It is still None or "auto" if `solve` was given that and built none.
    error : float or None
        An estimate of the error of `x` in the max norm, relative to `x`; for a block, that of the
        worst column. None where `rtol` or `atol` was given, or no iteration was needed.
    backward_error : float
        The largest ``abs(b - A @ x) / (abs(A) @ y + abs(b))``, where `y` is ``abs(x)`` plus a tenth
        of its maximum. It is NaN in a result that an earlier release stored.
    """

    x: Array
    iterations: int
    residuals: np.ndarray
    method: str
    M: Any
    error: float | None = None
    backward_error: float = float("nan")

    @classmethod
    def _of(cls, result: Result, method: str, M: Any) -> "Solution":
        errors = [verdict.error for verdict in result.verdicts if verdict.error is not None]
        backward = max([verdict.backward_error for verdict in result.verdicts], default=0.0)
        iterations = len(result.residuals) - 1
        return cls(
            result.x, iterations, result.residuals, method, M, max(errors, default=None), backward
        )

    def __repr__(self) -> str:
        return (
            f"<Solution of shape {self.x.shape} by {self.method} in {self.iterations} iterations, "
            f"backward error {self.backward_error:.1e}>"
        )
