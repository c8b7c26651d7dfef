"""Turns the shared functions into those of one library."""

import inspect
from collections.abc import Callable
from typing import Any

from mcsparse._autodiff.task import Tensor


def publish(call: Callable, shared: Callable, module: str) -> Callable[..., Tensor]:
    """`call` as a member of `module`, described as `shared` is, less its `library` argument."""

    def public(*arguments: Any, **keywords: Any) -> Tensor:
        return call(*arguments, **keywords)

    signature = inspect.signature(shared)
    parameters = list(signature.parameters.values())[1:]
    vars(public)["__signature__"] = signature.replace(parameters=parameters)
    public.__name__ = public.__qualname__ = shared.__name__
    public.__module__, public.__doc__ = module, shared.__doc__
    return public
