"""Diagonal operators, and products of operators."""

from typing import Any

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import backend_of
from mcsparse._cuda.streams import capturable
from mcsparse._operators.base import Operator
from mcsparse._stored import Content, Stored


class Diagonal(Stored, Operator, tag="diagonal"):
    """A linear operator that multiplies each row by its entry of `factors`."""

    def __init__(self, factors: Array) -> None:
        super().__init__(factors.dtype, (len(factors), len(factors)))
        self._factors, self._backend = factors, backend_of(factors=factors)

    def _apply(self, x: Array, out: Array) -> None:
        self._backend.xp.multiply(self._factors, x.T, out=out.T)

    @capturable
    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        factors = self._factors.conj() if trans in "HC" else self._factors
        return self._delivered((factors * self._checked(x, out).T).T, out)

    def _content(self) -> Content:
        return {"factors": self._factors}

    def _restore(self, content: Content) -> None:
        Diagonal.__init__(self, **content)


class Product(Stored, Operator, tag="product"):
    """A linear operator that applies `first`, then `second`."""

    def __init__(self, first: Operator, second: Operator) -> None:
        super().__init__(np.result_type(first.dtype, second.dtype), first.shape)
        self._first, self._second, self._backend = first, second, first._backend

    def _apply(self, x: Array, out: Array) -> None:
        middle = self._backend.xp.empty_like(x)
        self._first._apply(x, middle)
        self._second._apply(middle, out)

    @capturable
    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        first, second = (self._first, self._second)[:: -1 if trans in "TH" else 1]
        return second._solve(first._solve(x, None, trans), out, trans)

    def _content(self) -> Content:
        return {"first": self._first, "second": self._second}

    def _restore(self, content: Content) -> None:
        Product.__init__(self, **content)
