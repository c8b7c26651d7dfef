"""Which preconditioners and methods `solve` tries, cheapest first."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mcsparse._backends import CPU
from mcsparse._krylov import preconditioners as kinds
from mcsparse._krylov.attempt import Preconditioned
from mcsparse._krylov.problem import Matrix


class Recipe(NamedTuple):
    method: str
    name: str
    build: Callable[[], Preconditioned]


def recipes_with(A: Matrix, M: Any, method: str) -> Iterator[Recipe]:
    """For a preconditioner that the caller chose."""
    name = "no preconditioner" if M is None else "the given M"
    for each in [_first_method(A), "gmres"] if method == "auto" else [method]:
        yield Recipe(each, name, lambda: kinds.with_operator(A, M, A.exponent))


def automatic_recipes(A: Matrix, method: str, max_fill: float) -> Iterator[Recipe]:
    for suited, name, make, options in _ladder(A, method):
        if options:
            name += f"({', '.join(f'{key}={value!r}' for key, value in options.items())})"
            make = functools.partial(make, max_fill=max_fill, **options)
        yield Recipe(
            suited if method == "auto" else method, name, functools.partial(_build, A, make)
        )


def _build(A: Matrix, make: Callable[[Matrix], Any]) -> Preconditioned:
    return kinds.with_operator(A, make(A))


def _ladder(
    A: Matrix, method: str
) -> Iterator[tuple[str, str, Callable[..., Any], dict[str, Any]]]:
    """The method that suits each preconditioner, its name, its maker and the maker's options."""
    first, traits = _first_method(A), A.traits
    is_definite = first == "cg" and method in ("auto", "cg")
    cheapest: tuple[str, Callable[..., Any]] = "Jacobi", kinds.jacobi
    if A.csr.backend is CPU:
        cheapest = "symmetric Gauss-Seidel", kinds.gauss_seidel
    # Where the rows have few gaps, a factor with little fill is nearly complete.
    gaps = traits.band * A.csr.n / max(len(A.csr.data), 1)
    fill = 2 if 1 < gaps < 2 else 0

    if gaps < 2 and is_definite:
        yield "cg", "ichol", kinds.cholesky, {"fill": fill}
    elif gaps >= 2 and traits.has_full_diagonal:
        yield first, *cheapest, {}
    if is_definite:
        for level in (1, 4, 16):
            yield "cg", "ichol", kinds.cholesky, {"fill": level, "ordering": "rcm"}
    if method != "cg":
        if gaps < 2 or (traits.has_full_diagonal and not is_definite):
            yield "bicgstab", "ilu", kinds.lu, {"fill": fill}
        for level in (1, 4):
            yield "gmres", "ilu", kinds.lu, {"fill": level, "matching": True, "ordering": "rcm"}
        for drop_tol in (1e-5, 0.0):
            yield "gmres", "spilu", kinds.pivoting_lu, {"drop_tol": drop_tol}
    # What is left may be singular but consistent, as with the empty rows of unused unknowns.
    if traits.hermitian and not traits.has_full_diagonal:
        yield "cg", *cheapest, {}
    yield "gmres", *cheapest, {}


def _first_method(A: Matrix) -> str:
    return "cg" if A.traits.hermitian and A.traits.sign else "bicgstab"
