"""Differentiable banded and sparse solves for JAX. It needs the `jax` extra."""

import functools
from collections.abc import Callable

import jax

from mcsparse._autodiff import banded_functions, sparse_functions
from mcsparse._autodiff.jax_library import Jax
from mcsparse._autodiff.public import publish

__all__ = [
    "solve",
    "solve_banded",
    "solve_block_tridiagonal",
    "solve_pentadiagonal",
    "solve_triangular",
    "solve_tridiagonal",
]

_LIBRARY = Jax()


def _public(function: Callable) -> Callable[..., jax.Array]:
    return publish(functools.partial(function, _LIBRARY), function, __name__)


solve_tridiagonal = _public(banded_functions.solve_tridiagonal)
solve_pentadiagonal = _public(banded_functions.solve_pentadiagonal)
solve_banded = _public(banded_functions.solve_banded)
solve_block_tridiagonal = _public(banded_functions.solve_block_tridiagonal)
solve_triangular = _public(sparse_functions.solve_triangular)
solve = _public(sparse_functions.solve)
