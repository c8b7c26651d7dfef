"""From a matrix's values to a stored factor: precision, shifts and the report of a breakdown."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcsparse._arguments import Array
from mcsparse._errors import ZeroPivotError
from mcsparse._sparse import breakdown
from mcsparse._sparse.analysis import Analysis, Structure
from mcsparse._sparse.csr import Csr, Pattern
from mcsparse._sparse.interface import Breakdown, Factor, Factored, Recipe
from mcsparse._sparse.options import Options

_FIRST_SHIFT = 1e-3


class Outcome(NamedTuple):
    factor: Factor
    shift: float
    boosted: Array  # in the caller's numbering and base


def factorize(
    A: Csr, analysis: Analysis, structure: Structure, options: Options, dtype: np.dtype
) -> Outcome:
    """Factor in the wider of A's precision and `dtype`, and store the result as `dtype`."""
    kernels, xp = A.backend.kernels("sparse"), A.backend.xp
    data = analysis._values(A, options.part)
    if options.part != "full":
        _require_right_triangle(A, options.part == "lower")
    if structure.sources is not None:
        data = kernels.gather(data, structure.sources)
    data = data.astype(np.promote_types(data.dtype, dtype), copy=False)
    recipe = options.recipe()
    result = structure.plan.factor(data, recipe, options.workers)
    if isinstance(result, Breakdown):
        error, is_curable = _diagnose(A, analysis, options.part, recipe, result, data.dtype)
        for shift in _shifts(data.dtype) if is_curable and options.shift == "auto" else ():
            recipe = recipe._replace(shift=shift)
            result = structure.plan.factor(data, recipe, options.workers)
            if isinstance(result, Factored) or result.pivot is None:
                break
        if isinstance(result, Breakdown):
            raise _without_cure(error) if is_curable and options.shift == "auto" else error
    factor, boosted = result
    if factor.dtype != dtype:
        factor = _narrowed(factor, dtype, A, analysis, structure, recipe)
    if boosted is None:
        return Outcome(factor, recipe.shift, xp.empty(0, np.intp))
    rows = xp.sort(analysis._callers_rows(boosted)).astype(np.intp)
    return Outcome(factor, recipe.shift, rows + A.base)


def _require_right_triangle(A: Csr, lower: bool) -> None:
    has_nonzero = A.backend.kernels("sparse").has_nonzero
    if not has_nonzero(*A.pattern, A.data, lower) and has_nonzero(*A.pattern, A.data, not lower):
        read, other = ("lower", "upper") if lower else ("upper", "lower")
        raise ValueError(
            f"A's {read} triangle is empty off the diagonal but its {other} one is not, so the "
            f"factor would be diagonal; pass lower={not lower} to read the {other} triangle"
        )


def _diagnose(
    A: Csr, analysis: Analysis, part: str, recipe: Recipe, failure: Breakdown, dtype: np.dtype
) -> tuple[ZeroPivotError, bool]:
    """The error for a breakdown, and whether a shift might avoid it. Bad input raises."""
    A.require_finite(part)
    row = int(analysis._callers_rows(failure.row))
    if recipe.kind == "ilu":
        return breakdown.lu_error(row + A.base, failure.pivot, dtype), failure.pivot is not None
    diagonal = breakdown.diagonal_of(A).astype(dtype)
    breakdown.require_real(diagonal, A.base)
    error = breakdown.cholesky_error(row, A.base, failure.pivot, diagonal, recipe.shift)
    return error, bool((diagonal.real > 0).all())


def _shifts(dtype: np.dtype) -> Iterator[float]:
    """Doubling finds a small shift; past 1000, squaring ends a hopeless search quickly."""
    shift = _FIRST_SHIFT
    while shift < float(np.finfo(dtype).max):
        yield shift
        shift *= 2 if shift < 1000 else shift


def _without_cure(error: ZeroPivotError) -> ZeroPivotError:
    message = str(error).partition(";")[0] + "; no shift avoids a breakdown, so try boost="
    return ZeroPivotError(f"{message} or ilu(A, matching=True)", error.row, error.value, error.kind)


def _narrowed(
    factor: Factor,
    dtype: np.dtype,
    A: Csr,
    analysis: Analysis,
    structure: Structure,
    recipe: Recipe,
) -> Factor:
    """The factor in single precision, if that can hold it."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        narrow = factor.astype(dtype)
        row = narrow.first_unusable_row()
    if row is None:
        return narrow
    plan = structure.plan
    stored = Csr(*Pattern(plan.indptr, plan.indices), factor.export(), A.backend)
    pivot = complex(breakdown.diagonal_of(stored)[row]) ** (-2 if recipe.kind == "ic" else -1)
    raise breakdown.narrowing_error(int(analysis._callers_rows(row)) + A.base, pivot, dtype)
