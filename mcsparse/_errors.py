"""Numerical failures. Bad arguments raise plain ValueError or TypeError."""

from typing import Any

from numpy.linalg import LinAlgError


class _NumericalError(LinAlgError):
    def __reduce__(self) -> tuple[Any, ...]:
        # The default calls __init__ with the message alone.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class ZeroPivotError(_NumericalError):
    """A factorization or triangular solve met a pivot that it cannot use.

    Attributes
    ----------
    row : int
        The first bad row, in the caller's numbering and index base.
    value : float or complex
        The pivot.
    kind : {"structural", "zero", "negative", "nonfinite"}
        ``"structural"`` means that the row stores no diagonal entry.
    problem, cure : str
        The two halves of the message: what went wrong, and what to try. The cure may be empty.
    """

    def __init__(self, problem: str, row: int, value: complex, kind: str, cure: str = "") -> None:
        super().__init__(f"{problem}; {cure}" if cure else problem)
        self.problem = problem
        self.cure = cure
        self.row = row
        self.value = value
        self.kind = kind


class SingularMatrixError(_NumericalError):
    """Banded systems are singular to rounding, or gave a non-finite result.

    Attributes
    ----------
    systems : ndarray
        The failed positions, as `numpy.argwhere` gives them over the batch axes.
    """

    def __init__(self, message: str, systems: Any) -> None:
        super().__init__(message)
        self.systems = systems


class ConvergenceError(_NumericalError):
    """`solve` did not reach its tolerance.

    Attributes
    ----------
    solution : Solution
        The best result of all attempts. It does not meet the tolerance.
    """

    def __init__(self, message: str, solution: Any) -> None:
        super().__init__(message)
        self.solution = solution
