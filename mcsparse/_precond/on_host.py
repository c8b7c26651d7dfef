"""A preconditioner for GPU arrays that does its work on the host."""

from typing import Any

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._operators.base import Operator
from mcsparse._stored import Content, Stored


class OnHost(Stored, Operator, tag="on host"):
    """A linear operator that copies its operand to the host, applies `M`, and copies back.

    Strong preconditioners are made on the host and applied only a few times, so moving them
    would cost more than it saves.
    """

    _backend = CUDA

    def __init__(self, M: Operator) -> None:
        super().__init__(M.dtype, M.shape)
        self._M = M

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        result = self._M._solve(CUDA.to_host(self._checked(x, out)), None, trans)
        return self._delivered(CUDA.xp.asarray(result), out)

    def _content(self) -> Content:
        return {"M": self._M}

    def _restore(self, content: Content) -> None:
        OnHost.__init__(self, **content)
