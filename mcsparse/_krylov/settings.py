"""The arguments of `solve` and `linear_solver`, checked."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mcsparse._arguments import (
    Array,
    as_array,
    check_choice,
    check_count,
    check_dtype,
    check_workers,
)
from mcsparse._backends import CPU, CUDA, Backend, backend_of
from mcsparse._krylov.methods import METHODS

DEFAULT_MAXITER = 20_000
_METHOD_NAMES = "auto", *METHODS


class Settings(NamedTuple):
    """Pickles hold these fields by name."""

    M: Any
    method: str
    rtol: float | None
    atol: float
    maxiter: int
    max_fill: float
    workers: int | None

    @property
    def is_automatic(self) -> bool:
        return isinstance(self.M, str)


def check_settings(
    M: Any, method: Any, rtol: Any, atol: Any, maxiter: Any, max_fill: Any, workers: Any
) -> Settings:
    """`M` is checked only once A is known."""
    check_choice(method, "method", _METHOD_NAMES)
    return Settings(
        M,
        method,
        None if rtol is None else _check_number(rtol, "rtol", 0),
        _check_number(atol, "atol", 0),
        DEFAULT_MAXITER if maxiter is None else check_count(maxiter, "maxiter", 0),
        _check_number(max_fill, "max_fill", 1, may_be_infinite=True),
        check_workers(workers),
    )


def _check_number(value: Any, name: str, minimum: float, may_be_infinite: bool = False) -> float:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} is {value!r}; it must be a real number")
    if not (float(value) >= minimum and (may_be_infinite or math.isfinite(value))):
        raise ValueError(f"{name} is {value}; it must be a finite number of at least {minimum}")
    return float(value)


def check_vectors(n: int, backend: Backend, b: Any, x0: Any) -> tuple[Array, Array | None]:
    """`b` and `x0` as finite arrays of the matrix's back end."""
    if type(b) is not np.ndarray or backend is not CPU or x0 is not None:
        backend_of(A=backend.xp.empty(0), b=b, x0=x0)
        b = b.toarray() if backend.sparse.issparse(b) else b
    b = _check_finite(b, "b", backend)
    if not 0 < b.ndim < 3 or len(b) != n:
        raise ValueError(f"b has shape {b.shape}; it must be ({n},) or ({n}, k)")
    if x0 is not None:
        x0 = _check_finite(x0, "x0", backend)
        if x0.shape != b.shape:
            raise ValueError(f"x0 has shape {x0.shape}; it must have b's shape, {b.shape}")
    return b, x0


def _check_finite(value: Any, name: str, backend: Backend) -> Array:
    array = as_array(value, name, backend)
    finite = backend.xp.isfinite(array)
    if array.ndim and not finite.all():
        place = tuple(backend.xp.argwhere(~finite)[0].tolist())
        raise ValueError(f"{name} has {array[place]} in row {place[0]}; its values must be finite")
    return array


def operator_backend(A: Any) -> Backend:
    """Where a linear operator takes its vectors."""
    is_cupy = any(base.__module__.startswith("cupyx.") for base in type(A).__mro__)
    return getattr(A, "_backend", CUDA if is_cupy else CPU)


def check_preconditioner(M: Any, n: int, backend: Backend) -> None:
    if isinstance(M, str):
        return check_choice(M, "M", ("auto",))
    if M is None:
        return
    if not (callable(M) or any(hasattr(M, name) for name in ("matvec", "__matmul__", "solve"))):
        raise TypeError(
            f'M is a {type(M).__name__}; it must be "auto", None, a matrix, a linear operator, '
            "a function or an object with a solve method"
        )
    if tuple(getattr(M, "shape", (n, n))) != (n, n):
        raise ValueError(f"M has shape {M.shape}; it must have A's shape, {(n, n)}")
    check_dtype(np.dtype(getattr(M, "dtype", None)), "M")
    if hasattr(M, "__matmul__") and not hasattr(M, "matvec"):
        backend_of(A=backend.xp.empty(0), M=M)
    elif getattr(M, "_backend", backend) is not backend:
        raise TypeError("A and M must both be on the host, or both on the GPU")
