"""The exception for failed systems, which names what is wrong with the first."""

from collections.abc import Sequence

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import Backend
from mcsparse._banded import review
from mcsparse._banded.band import Band
from mcsparse._banded.systems import Matrices, Selection
from mcsparse._errors import SingularMatrixError

_SYSTEMS_SHOWN = 5


def failure(systems: np.ndarray, cause: str) -> SingularMatrixError:
    """The exception for failures at these batch positions."""
    count, ndim = systems.shape
    shown = ", ".join(str(tuple(position)) for position in systems[:_SYSTEMS_SHOWN].tolist())
    shown += ", ..." * (count > _SYSTEMS_SHOWN)
    which = f"{count} of the systems failed, at batch position {shown}. In the first,"
    return SingularMatrixError(
        f"{which if ndim else 'the system failed:'} {cause}. "
        "errors='nan' returns failed systems as NaN",
        systems,
    )


def find_cause(
    backend: Backend, band: Band, names: Sequence[str], trans: str, B: Array | None, failed: Array
) -> str:
    """Why the first of the `failed` systems did. `B` is None where it is unknown or lost."""
    first = Selection(backend, band, failed.shape, np.argwhere(failed)[:1])
    A = first.matrices()
    b = None if B is None else first.vectors(B)
    for name, values in (*zip(names, A.entries, strict=True), ("B", b)):
        if values is not None and len(bad := np.argwhere(~np.isfinite(values))):
            value = "NaN" if np.isnan(values[tuple(bad[0])]) else "inf"
            return f"{name} holds {value} in {'block ' * (band.block > 1)}row {bad[0, 1]}"
    if trans != "N":
        A = A.transposed()
        b = b.conj() if trans == "H" and b is not None else b
    with np.errstate(all="ignore"):
        return _numerical_cause(A, b, band.method)


def has_finite_input(backend: Backend, band: Band, B: Array, failed: np.ndarray) -> np.ndarray:
    """Which of the `failed` systems hold neither NaN nor inf."""
    finite = np.array(failed)
    finite[failed] = np.concatenate(
        [
            np.isfinite(part.matrices().entries).all((0, 2, 3, 4))
            & np.isfinite(part.vectors(B)).all((1, 2))
            for part in Selection(backend, band, failed.shape, np.argwhere(failed)).parts()
        ]
    )
    return finite


def _numerical_cause(A: Matrices, b: np.ndarray | None, method: str) -> str:
    singular = review.cannot_eliminate(A, "pivot")[0]
    if singular and review.has_huge_inverse(A.scaled(A.row_scales()))[0]:
        return f"a solution grows along the system until it overflows {A.dtype}"
    singular = singular or review.is_singular(A)[0]
    if not singular and method == "nopivot" and review.cannot_eliminate(A, method)[0]:
        return "the matrix needs pivoting, which method='nopivot' forbids; use method='pivot'"
    if not singular and b is None:
        return "B, which out has overwritten, held NaN or inf, or the solution is out of range"
    if (
        not singular
        and b is not None
        and not np.isfinite(review.solve_carefully(A, b).astype(A.dtype)).all()
    ):
        return f"the solution overflows {A.dtype}"
    if len(empty := np.argwhere(~A.entries.any((0, 1, 4)))):
        row = (
            empty[0, 0] if A.entries.shape[-1] == 1 else f"{empty[0, 1]} of block row {empty[0, 0]}"
        )
        return f"the matrix is singular, since row {row} is zero; give it a diagonal entry of 1"
    return (
        f"the matrix is singular to {A.dtype} rounding, so no digit of a solution would be "
        "right. If a constant can be added to the solution, as with Neumann or periodic ends, pin "
        "one unknown: replace its equation by x[i] = 0"
    )
