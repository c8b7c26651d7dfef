"""The slow and careful way, for the few systems that a back end could not vouch for.

A tiny pivot or a huge answer has three causes. The matrix may be singular to rounding, and then
the system fails. Its unknowns may differ so much in size that equilibrating the rows misled the
pivoting, and then a better scaling cures it. Or the answer is simply right.
"""

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import Backend
from mcsparse._banded.band import DOUBTFUL, FAILED, UNSOLVED, Band
from mcsparse._banded.systems import Matrices, Selection, reciprocal_power

_STABLE = 16  # units of rounding in the backward error
_RESCALINGS = 3
_NEGLIGIBLE = 1e-100  # beside the largest unknown


def review_solutions(backend: Backend, band: Band, B: Array, X: Array, status: Array) -> np.ndarray:
    """Solve and judge what is left, and say which systems fail. Their `X` stays as it is."""
    failed = np.array(status == FAILED)
    for state in DOUBTFUL, UNSOLVED:
        for part in Selection(backend, band, status.shape, np.argwhere(status == state)).parts():
            with np.errstate(all="ignore"):
                A = part.matrices()
                if state == UNSOLVED:
                    x = solve_carefully(A, part.vectors(B), band.method).astype(A.dtype)
                else:
                    x = part.vectors(X)
                bad = ~_is_finite(x)
                bad[~bad] = is_singular(A.select(~bad), x[~bad].astype(A.entries.dtype))
            failed[None][(np.zeros(len(bad), np.intp), *part.positions.T)] = bad
            if state == UNSOLVED:
                Selection(backend, band, status.shape, part.positions[~bad]).write(X, x[~bad])
    return failed


def review_matrices(backend: Backend, band: Band, status: np.ndarray) -> np.ndarray:
    """Which matrices of a factorization fail."""
    failed = np.array(status == FAILED)
    for part in Selection(backend, band, status.shape, np.argwhere(status > FAILED)).parts():
        with np.errstate(all="ignore"):
            A = part.matrices()
            bad = is_singular(A) | cannot_eliminate(A, band.method)
        failed[None][(np.zeros(len(bad), np.intp), *part.positions.T)] = bad
    return failed


def solve_carefully(A: Matrices, b: np.ndarray, method: str = "pivot") -> np.ndarray:
    """Solutions that are backward stable row by row, where some scaling of the rows gives that.

    The best scaling divides each row by its share of |A||x| + |b| (Skeel, J. ACM 26, 1979). That
    needs an `x`, which comes from the rows equilibrated, or else from an elimination that does not
    depend on the scale of the columns: without pivoting, or with the rows as they are given.
    """
    info = np.finfo(b.dtype)
    scales = A.row_scales()
    A, b = A.scaled(scales), b * scales
    x = A.solve(b, "nopivot" if method == "nopivot" else "pivot")
    error, sizes = _backward_error(A, b, x)
    if method == "nopivot":  # no scaling changes its answer
        x[~(error <= np.sqrt(info.eps))] = np.nan
        return x
    stable = max(_STABLE * info.eps, np.finfo(A.dtype).eps / _STABLE)
    for attempt in range(2 + _RESCALINGS):
        poor = np.isfinite(error) & (error > stable)
        if not poor.any():
            break
        weights = reciprocal_power(sizes[poor] if attempt > 1 else scales[poor])
        weights = np.maximum(weights / _largest(weights)[:, None, None], info.tiny / info.eps**2)
        rescaled = A.select(poor).scaled(weights)
        again = rescaled.solve(b[poor] * weights, "pivot" if attempt else "nopivot")
        new_error, new_sizes = _backward_error(A.select(poor), b[poor], again)
        better = new_error < error[poor]
        if not better.any() and attempt > 1:
            break
        places = np.flatnonzero(poor)[better]
        x[places], error[places], sizes[places] = (
            again[better],
            new_error[better],
            new_sizes[better],
        )
    return x


def is_singular(A: Matrices, x: np.ndarray | None = None) -> np.ndarray:
    """Whether each matrix is singular to rounding: for a random right-hand side, or for its `x`."""
    if not A.entries.size:
        return np.zeros(0, bool)
    scales = A.row_scales()
    equilibrated = A.scaled(scales)
    probe = solve_carefully(A, _probe(A) * np.finfo(scales.dtype).eps / scales)
    singular = _loses_every_digit(equilibrated, probe)
    if (broken := ~_is_finite(probe)).any():
        others = equilibrated.select(broken)
        singular[broken] = cannot_eliminate(others, "pivot") & ~has_huge_inverse(others)
    if x is not None and not singular.all():
        singular[~singular] = _loses_every_digit(equilibrated.select(~singular), x[~singular])
    return singular


def cannot_eliminate(A: Matrices, method: str) -> np.ndarray:
    """Whether `method` meets a pivot that it cannot use."""
    b = A.times(_probe(A)) if method == "nopivot" else 0 * _probe(A)
    return ~_is_finite(solve_carefully(A, b, method))


def has_huge_inverse(A: Matrices) -> np.ndarray:
    """Whether solutions overflow though no pivot is zero. Interchanges may turn that into one."""
    return _is_finite(A.solve(0 * _probe(A), "nopivot")) & ~_is_finite(
        A.solve(_probe(A), "nopivot")
    )


def _loses_every_digit(A: Matrices, x: np.ndarray) -> np.ndarray:
    """The rule of band.py. What overflows tells nothing, and so passes."""
    eps = np.finfo(A.dtype).eps
    x = abs(x)
    x = x / _largest(x)[:, None, None]
    unit = np.zeros(x.shape, A.entries.dtype)
    unit.reshape(len(x), -1)[np.arange(len(x)), x.reshape(len(x), -1).argmax(1)] = 1
    # The rows of the transpose are best scaled by the unknowns that they belong to.
    transposed = A.transposed().scaled(1 / reciprocal_power(np.fmax(x, _NEGLIGIBLE)))
    w = solve_carefully(transposed, unit)
    condition = (abs(w) * A.magnitudes().times(x)).sum((1, 2))
    lost = eps * condition >= 1
    if (broken := ~_is_finite(w)).any():  # a zero pivot leaves no trace in a zero right-hand side
        lost[broken] = cannot_eliminate(transposed.select(broken), "pivot")
    return lost


def _backward_error(A: Matrices, b: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The componentwise backward error of each system, and the size of each row's terms."""
    info = np.finfo(x.dtype)
    sizes = A.magnitudes().times(abs(x)) + abs(b) + info.tiny / info.eps
    return _largest(abs(b - A.times(x)) / sizes), sizes


def _probe(A: Matrices) -> np.ndarray:
    """The same irregular vector for each system."""
    shape = A.entries.shape[1:-1]
    vector = np.random.default_rng(0).uniform(0.5, 1.5, shape[1:]).astype(A.entries.dtype)
    return np.broadcast_to(vector, shape).copy()


def _largest(vectors: np.ndarray) -> np.ndarray:
    return vectors.max((1, 2))


def _is_finite(vectors: np.ndarray) -> np.ndarray:
    return np.isfinite(vectors).all((1, 2))
