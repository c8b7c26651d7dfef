"""The keywords of a factorization, checked."""

import cmath
import math
from numbers import Complex, Real
from typing import Any, NamedTuple

import numpy as np

from mcsparse._arguments import VALUE_DTYPES, check_choice, check_count, check_workers
from mcsparse._sparse.analysis import SCHEDULES
from mcsparse._sparse.interface import Recipe


class Options(NamedTuple):
    """What `refactor` repeats. Pickles hold these fields by name."""

    part: str  # "lower" or "upper" for IC, "full" for ILU
    shift: Any  # a float or "auto"
    modified: float
    boost: tuple[float, complex] | None
    fill: int | None  # None keeps A's own pattern; 0 adds the diagonal to it
    schedule: str
    workers: int | None

    def recipe(self) -> Recipe:
        shift = 0.0 if self.shift == "auto" else self.shift
        return Recipe("ilu" if self.part == "full" else "ic", shift, self.modified, self.boost)


def check_options(
    part: str, shift: Any, modified: Any, boost: Any, schedule: Any, workers: Any
) -> Options:
    if not (isinstance(shift, str) and shift == "auto"):
        if isinstance(shift, bool | np.bool_):
            raise TypeError(f'shift is {shift}; it must be a finite number or "auto"')
        shift = _check_real(shift, "shift", -math.inf, math.inf, 'a finite number or "auto"')
    modified = _check_real(modified, "modified", 0, 1, "a number from 0 to 1")
    check_choice(schedule, "schedule", SCHEDULES)
    boost = None if boost is None else _check_boost(boost)
    return Options(part, shift, modified, boost, None, schedule, check_workers(workers))


def check_fill(fill: Any, max_fill: Any) -> tuple[int, float]:
    if not (isinstance(max_fill, Real) and max_fill == math.inf):
        max_fill = _check_real(max_fill, "max_fill", math.ulp(0), math.inf, "a positive number")
    return check_count(fill, "fill", 0), float(max_fill)


def stored_dtype(requested: Any, given: np.dtype, boost: tuple[float, complex] | None) -> np.dtype:
    """The factor's dtype: A's, or the requested precision. Complex stays complex."""
    dtype = given
    if requested is not None:
        try:
            dtype = np.dtype(requested)
        except TypeError:
            raise TypeError(f"dtype is {requested!r}, which is not a data type") from None
        if dtype not in VALUE_DTYPES:
            raise TypeError(
                f"dtype is {dtype}; it must be float32, float64, complex64 or complex128"
            )
    if given.kind == "c":
        dtype = np.promote_types(dtype, np.complex64)
    if boost is not None and boost[1].imag and dtype.kind != "c":
        raise ValueError(f"boost's value {boost[1]} is complex but the factor is real")
    return dtype


def _check_boost(boost: Any) -> tuple[float, complex]:
    try:
        tolerance, value = boost
    except (TypeError, ValueError):
        raise TypeError(f"boost is {boost!r}; it must be a pair (tol, value)") from None
    tolerance = _check_real(tolerance, "boost's tol", 0, math.inf, "a finite number, at least 0")
    if not isinstance(value, Complex) or value == 0 or not cmath.isfinite(value):
        raise ValueError(f"boost's value is {value!r}; it must be a finite, non-zero number")
    return tolerance, complex(value)


def _check_real(value: Any, name: str, low: float, high: float, wanted: str) -> float:
    if not isinstance(value, float | Real | np.bool_):
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} is {value!r}; it must be {wanted}")
    if not (low <= float(value) <= high and math.isfinite(value)):
        raise ValueError(f"{name} is {value}; it must be {wanted}")
    return float(value)
