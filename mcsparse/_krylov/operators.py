"""The preconditioners of `solve` that are not incomplete factorizations of ours."""

from typing import Any

import numpy as np

from mcsparse import _stored
from mcsparse._arguments import Array, as_array, check_out
from mcsparse._backends import backend_of
from mcsparse._sparse.csr import as_csr
from mcsparse._sparse.operator import _Solver
from mcsparse._sparse.triangular import TriangularSolver


class Diagonal(_Solver):
    """A linear operator that multiplies by `factors`."""

    def __init__(self, factors: Array) -> None:
        super().__init__(factors.dtype, (len(factors), len(factors)))
        self._factors, self._backend = factors, backend_of(factors=factors)

    def _apply(self, x: Array, out: Array) -> None:
        self._backend.xp.multiply(self._factors, x, out=out)

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        x = as_array(x, "x", backend_of(M=self._factors, x=x, out=out))
        if not 0 < x.ndim < 3 or len(x) != self.shape[0]:
            raise ValueError(f"x has shape {x.shape} but the operator has shape {self.shape}")
        result = ((self._factors.conj() if trans in "HC" else self._factors) * x.T).T
        if out is None:
            return result
        check_out(out, result.shape, result.dtype, self._backend)[...] = result
        return out

    def __getstate__(self) -> dict[str, Any]:
        return _stored.save(factors=self._factors)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _stored.check_format(state)
        Diagonal.__init__(self, state["factors"])


class Product(_Solver):
    """A linear operator that applies `first`, then `second`."""

    def __init__(self, first: _Solver, second: _Solver) -> None:
        super().__init__(np.result_type(first.dtype, second.dtype), first.shape)
        self._first, self._second, self._backend = first, second, first._backend

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        first, second = (self._first, self._second)[:: -1 if trans in "TH" else 1]
        return second._solve(first._solve(x, None, trans), out, trans)

    def __getstate__(self) -> dict[str, Any]:
        return _stored.save(first=self._first, second=self._second)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _stored.check_format(state)
        Product.__init__(self, state["first"], state["second"])


def lu_inverse(
    L: Any,
    U: Any,
    rows: Array,
    columns: Array,
    left: Array,
    right: Array,
    workers: int | None = None,
) -> Product:
    """The inverse of A, given ``L @ U = (left[:, None] * A * right)[rows][:, columns]``."""
    L, U = as_csr(L), as_csr(U)
    xp = L.backend.xp
    L = L._replace(data=L.data / left[rows][L.pattern.rows(xp)])
    U = U._replace(data=U.data / right[columns][U.indices])
    same = xp.arange(L.n, dtype=np.int32)
    return Product(
        TriangularSolver(L, True, False, "auto", workers, (rows, same)),
        TriangularSolver(U, False, False, "auto", workers, (same, columns)),
    )
