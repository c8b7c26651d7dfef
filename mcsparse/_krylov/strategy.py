"""Which preconditioners and methods `solve` tries, cheapest first."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mcsparse._backends import CPU
from mcsparse._krylov import preconditioners as kinds
from mcsparse._krylov.attempt import Preconditioned
from mcsparse._krylov.problem import Matrix
from mcsparse._sparse.incomplete import IncompleteCholesky


class Recipe(NamedTuple):
    method: str
    name: str  # of the preconditioner
    build: Callable[[], Preconditioned]
    is_final: bool = False  # nothing later would be faster, so let it take its time


def recipes_with(A: Matrix, M: Any, method: str) -> Iterator[Recipe]:
    """For a preconditioner that the caller chose."""
    name = "no preconditioner" if M is None else "the given M"
    build = functools.partial(kinds.with_operator, A, M, A.exponent)
    if method != "auto":
        yield Recipe(method, name, build, is_final=True)
        return
    if A.traits.may_be_definite:
        yield Recipe("cg", name, build, is_final=M is None or isinstance(M, IncompleteCholesky))
    else:
        yield Recipe("bicgstab", name, build)
    yield Recipe("gmres", name, build)


def automatic_recipes(A: Matrix, method: str, max_fill: float) -> Iterator[Recipe]:
    def recipe(suited: str, name: str, make: Callable[..., Any], **options: Any) -> Recipe:
        if options:
            name += "(" + ", ".join(f"{key}={value!r}" for key, value in options.items()) + ")"
            options["max_fill"] = max_fill
        chosen = suited if method == "auto" else method
        return Recipe(chosen, name, lambda: kinds.with_operator(A, make(A, **options)))

    traits = A.traits
    is_definite = traits.may_be_definite and method in ("auto", "cg")
    # In a narrow band with few gaps, a factor with little fill is nearly complete.
    is_band = traits.band < min(64, 2 * len(A.csr.data) / A.csr.n)
    cheapest: tuple[str, Callable[..., Any]] = "Jacobi", kinds.jacobi
    if A.csr.backend is CPU:
        cheapest = "Gauss-Seidel", kinds.gauss_seidel
        is_band &= traits.band > 2  # its modified form is exact for a tridiagonal matrix

    if traits.has_full_diagonal and not is_band and (is_definite or traits.dominance < 2):
        yield recipe("cg" if is_definite else "bicgstab", *cheapest)
    if is_definite:
        if is_band:
            yield recipe("cg", "ichol", kinds.cholesky, fill=2)
        for fill in (1, 4, 16):
            yield recipe("cg", "ichol", kinds.cholesky, fill=fill, ordering="rcm")
    if method != "cg":
        if is_band:
            yield recipe("bicgstab", "ilu", kinds.lu, fill=2)
        elif not traits.has_full_diagonal:
            # In a saddle-point matrix, fill supplies the missing pivots better than matching does.
            yield recipe("gmres", "ilu", kinds.lu, fill=1)
        elif is_definite:
            yield recipe("gmres", *cheapest)
        else:
            yield recipe("bicgstab", "ilu", kinds.lu, fill=0)
        for fill in (1, 4):
            yield recipe("gmres", "ilu", kinds.lu, fill=fill, matching=True, ordering="rcm")
        for drop_tol in (1e-5, 0.0):
            yield recipe("gmres", "spilu", kinds.pivoting_lu, drop_tol=drop_tol)
    # What is left may be singular but consistent, as with the empty rows of unused unknowns.
    if traits.hermitian and not traits.has_full_diagonal and method == "auto":
        yield recipe("cg", *cheapest)
    yield recipe("gmres", *cheapest)
