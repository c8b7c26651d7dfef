"""Differentiable banded and sparse solves for PyTorch. It needs the `torch` extra."""

import functools
from collections.abc import Callable

import torch

from mcsparse._autodiff import banded_functions, sparse_functions, torch_operation
from mcsparse._autodiff.public import publish
from mcsparse._autodiff.torch_library import Torch

__all__ = [
    "solve",
    "solve_banded",
    "solve_block_tridiagonal",
    "solve_pentadiagonal",
    "solve_triangular",
    "solve_tridiagonal",
]

_LIBRARY = Torch()
torch_operation.register_gradient(_LIBRARY)


def _public(function: Callable) -> Callable[..., torch.Tensor]:
    """`torch.compile` traces it with fake tensors or, given objects, runs it as it is."""
    unread = torch.compiler.disable(functools.partial(function, _LIBRARY))
    return torch.compiler.allow_in_graph(publish(unread, function, __name__))


solve_tridiagonal = _public(banded_functions.solve_tridiagonal)
solve_pentadiagonal = _public(banded_functions.solve_pentadiagonal)
solve_banded = _public(banded_functions.solve_banded)
solve_block_tridiagonal = _public(banded_functions.solve_block_tridiagonal)
solve_triangular = _public(sparse_functions.solve_triangular)
solve = _public(sparse_functions.solve)
