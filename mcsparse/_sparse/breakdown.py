"""Say why a factorization stopped, and which keyword would cure it."""

import cmath

import numpy as np

from mcsparse._arguments import Array
from mcsparse._errors import ZeroPivotError
from mcsparse._sparse.interface import DIAGONAL_ROUNDING, PIVOT_ROUNDING

_PROBLEMS = {
    "structural": "row {row} stores no diagonal entry",
    "zero": "the pivot of row {row} is zero",
    "negative": "the pivot of row {row} is negative ({value:.6g})",
    "nonfinite": "row {row} of the factor overflows (its pivot is {value:.6g})",
}
_NOT_DEFINITE = "A is not positive definite, so no shift can help; use ilut or ilu0"
_NEGATIVE = "all of A's diagonal is negative, so change the sign: factor -A, and solve (-A) x = -b"
_CURES = {
    "ic": 'try shift="auto"',
    "ilu": 'try boost=(tol, value), shift="auto", ilu(A, matching=True) or ilut',
    "triangle": "pass unit_diagonal=True if the diagonal is meant to be 1",
}


def require_real(diagonal: Array, base: int) -> None:
    """IC takes A as Hermitian; a complex diagonal shows that it is not."""
    tolerance = DIAGONAL_ROUNDING * np.finfo(diagonal.dtype).eps
    is_complex = abs(diagonal.imag) > tolerance * abs(diagonal.real)
    if is_complex.any():
        row = int(is_complex.argmax())
        raise ValueError(
            f"A has {diagonal[row]} on the diagonal in row {row + base}, so it is not Hermitian; "
            "incomplete Cholesky needs a real diagonal, and ilu0 does not"
        )


def cholesky_error(
    row: int, base: int, pivot: complex | None, diagonal: Array, shift: float
) -> ZeroPivotError:
    """`row` is 0-based and in A's numbering, as `diagonal` is."""
    rounding = PIVOT_ROUNDING * float(np.finfo(diagonal.dtype).eps)
    kind = _kind(pivot)
    if pivot is not None and cmath.isfinite(pivot):
        if abs(pivot) <= rounding * abs(float(diagonal[row].real) * (1 + shift)):
            kind = "zero"
        elif pivot.real < 0:
            kind = "negative"
    return _error("incomplete Cholesky", row + base, (pivot or 0).real, kind, _ic_cure(diagonal))


def _ic_cure(diagonal: Array) -> str:
    if (diagonal.real > 0).all():
        return _CURES["ic"]
    return _NEGATIVE if (diagonal.real < 0).all() else _NOT_DEFINITE


def lu_error(row: int, pivot: complex | None, dtype: np.dtype) -> ZeroPivotError:
    cure = _CURES["ilu"]
    if pivot is None:
        cure = "try ilut or ilu(A, matching=True); ilu(A, fill=0) takes the missing entry as zero"
    return _error("incomplete LU", row, _as_value(pivot, dtype), _kind(pivot), cure)


def triangle_error(row: int, pivot: complex | None, dtype: np.dtype) -> ZeroPivotError:
    kind = _kind(pivot)
    cure = "scale A, or use a wider dtype" if kind == "nonfinite" else _CURES["triangle"]
    return _error("the triangular solve", row, _as_value(pivot, dtype), kind, cure)


def narrowing_error(row: int, pivot: complex, dtype: np.dtype) -> ZeroPivotError:
    cure = "scale A, or leave out dtype="
    return _error(f"storing the factor as {dtype}", row, _as_value(pivot, dtype), "nonfinite", cure)


def _kind(pivot: complex | None) -> str:
    if pivot is None:
        return "structural"
    return "zero" if pivot == 0 else "nonfinite"


def _as_value(pivot: complex | None, dtype: np.dtype) -> complex:
    return complex(pivot or 0) if dtype.kind == "c" else float((pivot or 0).real)


def _error(task: str, row: int, value: complex, kind: str, cure: str) -> ZeroPivotError:
    problem = _PROBLEMS[kind].format(row=row, value=value)
    return ZeroPivotError(f"{task} failed: {problem}", row, value + 0.0, kind, cure)
