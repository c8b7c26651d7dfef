"""SciPy's "matrix diagonal ordered form": ``ab[u + i - j, j] == A[i, j]``."""

import functools
from typing import Any

import numpy as np

from mcsparse._arguments import VALUE_DTYPES, as_array, check_count
from mcsparse._backends import CPU, backend_of
from mcsparse._banded import driver, labels, lazy
from mcsparse._banded.band import Band
from mcsparse._banded.shapes import Kind, Shape, shape_of


def half_bandwidths(l_and_u: Any) -> tuple[int, int]:
    """The checked numbers of diagonals below and above the main one."""
    try:
        lower, upper = l_and_u
    except (TypeError, ValueError):
        raise TypeError(
            f"l_and_u is {l_and_u!r}; it must be a pair (l, u), the numbers of diagonals below "
            "and above the main one"
        ) from None
    if type(lower) is int and type(upper) is int and lower >= 0 and upper >= 0:
        return lower, upper
    return check_count(np.asarray(lower)[()], "l", 0), check_count(np.asarray(upper)[()], "u", 0)


@functools.lru_cache(maxsize=64)
def kind(lower: int, upper: int) -> Kind:
    """The rows of `ab`, from the last to the first."""
    return Kind(tuple(f"ab[{k}]" for k in range(lower + upper, -1, -1)), lower, by_columns=True)


def is_plain(l_and_u: Any, ab: Any, b: Any) -> bool:
    """Whether this is SciPy's usual call: one contiguous matrix, and nothing to convert."""
    if not (type(ab) is type(b) is np.ndarray and ab.dtype is b.dtype and 0 < b.ndim < 3):
        return False
    lower, upper = half_bandwidths(l_and_u)
    fits = ab.shape == (lower + upper + 1, len(b))
    return fits and b.size > 0 and ab.flags.c_contiguous and ab.dtype in VALUE_DTYPES


def solve_plain(l_and_u: Any, ab: np.ndarray, b: np.ndarray, options: driver.Options) -> np.ndarray:
    """Cutting each row of `ab` takes longer than a small solve. One skewed view aligns them all."""
    (lower, upper), m, item = half_bandwidths(l_and_u), len(b), ab.itemsize
    lowest = ((lower + upper) * m - lower) * item
    skewed = np.ndarray(ab.shape, ab.dtype, ab, lowest, ((1 - m) * item, item))
    band, x = Band(tuple(skewed), m, False, options.method, lower), np.empty_like(b)
    driver.solve_band(kind(lower, upper), CPU, band, b.T, x.T, options)
    return x


def rows(l_and_u: Any, ab: Any) -> tuple[Kind, list[Any]]:
    """The diagonals, the lowest first, of an array or a sequence that has them along axis 0."""
    lower, upper = half_bandwidths(l_and_u)
    if not isinstance(ab, list | tuple):
        ab = ab if labels.is_labelled(ab) else _operand(ab, "ab")
        check_rows(lower, upper, ab.shape[0] if ab.ndim else 0, f"shape {ab.shape}", "first")
        return kind(lower, upper), [ab[k, ...] for k in range(lower + upper, -1, -1)]
    check_rows(lower, upper, len(ab), f"length {len(ab)}", "first")
    return kind(lower, upper), list(ab[::-1])


def stacked_rows(l_and_u: Any, ab: Any) -> tuple[Kind, list[Any]]:
    """The diagonals, the lowest first, of an array of shape ``(..., l + u + 1, m)``."""
    lower, upper = half_bandwidths(l_and_u)
    ab = _operand(labels.unlabelled(ab), "ab")
    check_rows(
        lower, upper, ab.shape[-2] if ab.ndim > 1 else 0, f"shape {ab.shape}", "last but one"
    )
    if type(ab) is np.ndarray and ab.ndim == 2:
        return kind(lower, upper), list(ab[::-1])
    return kind(lower, upper), [ab[..., k, :] for k in range(lower + upper, -1, -1)]


def stacked_system(l_and_u: Any, ab: Any, b: Any) -> tuple[Kind, list[Any], int]:
    """The operands and the system axis, for arguments as `scipy.linalg.solve_banded` has them."""
    own, diagonals = stacked_rows(l_and_u, ab)
    shape = diagonals[0].shape
    B = stacked_vectors(shape[:-1], shape[-1], b)
    if len(shape) == 1:
        return own, [*diagonals, B], max(B.ndim - 2, 0)
    has_columns = len(shape_of(b)) > 1
    if labels.is_labelled(ab) and labels.is_labelled(b):
        placed = [
            labels.Labels.of(name, each, dict(enumerate(each.dims[-3::-1])))
            for name, each in (("ab", ab), ("b", b))
        ]
        labels.refuse_conflicts(placed, -1 - has_columns)
    index = (None,) * (B.ndim - has_columns - len(shape)) + (...,) + (None,) * has_columns
    return own, [*(each[index] for each in diagonals), B], B.ndim - 1 - has_columns


def stacked_shape(batch: Shape, m: int, shape: Shape) -> Shape:
    """The shape of the result, for a `b` of this shape and a batch of matrices of order `m`."""
    core = shape[-2:]
    if core[:1] != (m,):
        raise ValueError(
            f"b has shape {shape}, but the matrix has order {m}; b must have shape ({m},) or "
            f"(..., {m}, k). For one vector to each matrix of a batch, pass b[..., None]"
        )
    if not batch:
        return shape
    try:
        return np.broadcast_shapes(batch, shape[:-2]) + core
    except ValueError:
        raise ValueError(
            f"b has shape {shape}, whose axes before the last two do not broadcast with the "
            f"batch shape {batch} of the matrices"
        ) from None


def stacked_vectors(batch: Shape, m: int, b: Any) -> Any:
    """`b`, of shape ``(m,)`` or ``(..., m, k)``, broadcast against a batch of matrices."""
    b = _operand(labels.unlabelled(b), "b")
    shape, core = stacked_shape(batch, m, b.shape), b.shape[-2:]
    if shape == b.shape:
        return b
    if lazy.is_lazy(b):  # not every Dask has a `broadcast_to`
        return b + np.zeros(shape[: -len(core)] + (1,) * len(core), b.dtype)
    return backend_of(b=b).xp.broadcast_to(b, shape)


def _operand(value: Any, name: str) -> Any:
    if lazy.is_lazy(value):
        return lazy.check_operand(value, name)
    return as_array(value, name, backend_of(value=value))


def check_rows(lower: int, upper: int, found: int, description: str, place: str) -> None:
    """Refuse an `ab` with the wrong number of diagonals."""
    if found != lower + upper + 1:
        raise ValueError(
            f"ab has {description}, but (l, u) = ({lower}, {upper}) needs l + u + 1 = "
            f"{lower + upper + 1} diagonals along its {place} axis. Without axis=, ab has shape "
            "(..., l + u + 1, m), as in SciPy; with it, each ab[k] is a diagonal"
        )
