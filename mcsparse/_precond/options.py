"""The keywords of a factorization, checked."""

import cmath
import math
from numbers import Complex, Real
from typing import Any

import numpy as np

from mcsparse._arguments import VALUE_DTYPES


def check_shift(shift: Any) -> Any:
    """`shift` as a float, or "auto"."""
    if isinstance(shift, str) and shift == "auto":
        return shift
    if isinstance(shift, bool | np.bool_):
        raise TypeError(f'shift is {shift}; it must be a finite number or "auto"')
    return check_real(shift, "shift", -math.inf, math.inf, 'a finite number or "auto"')


def check_max_fill(max_fill: Any) -> float:
    """`max_fill` as a positive float, which may be infinite."""
    if isinstance(max_fill, Real) and max_fill == math.inf:
        return math.inf
    return check_real(max_fill, "max_fill", math.ulp(0), math.inf, "a positive number")


def stored_dtype(
    requested: Any, given: np.dtype, boost: tuple[float, complex] | None = None
) -> np.dtype:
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


def check_boost(boost: Any) -> tuple[float, complex]:
    try:
        tolerance, value = boost
    except (TypeError, ValueError):
        raise TypeError(f"boost is {boost!r}; it must be a pair (tol, value)") from None
    tolerance = check_real(tolerance, "boost's tol", 0, math.inf, "a finite number, at least 0")
    if not isinstance(value, Complex) or value == 0 or not cmath.isfinite(value):
        raise ValueError(f"boost's value is {value!r}; it must be a finite, non-zero number")
    return tolerance, complex(value)


def check_real(value: Any, name: str, low: float, high: float, wanted: str) -> float:
    if not isinstance(value, float | Real | np.bool_):
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} is {value!r}; it must be {wanted}")
    if not (low <= float(value) <= high and math.isfinite(value)):
        raise ValueError(f"{name} is {value}; it must be {wanted}")
    return float(value)
