"""The operator that applies the inverse of a stored factor."""

from typing import Any, NamedTuple

import numpy as np

from mcsparse._arguments import Array, check_out, may_overlap, plain_array
from mcsparse._backends import Backend
from mcsparse._cuda.streams import capturable
from mcsparse._operators.base import Operator
from mcsparse._sparse.interface import Sweeps


class PermutedFactor(NamedTuple):
    """A factor of ``A[rows][:, columns]``. One tuple, so that no thread sees half a `refactor`."""

    factor: Sweeps
    rows: Array | None = None
    columns: Array | None = None


class FactorOperator(Operator):
    """Applies the inverse of a permuted factor, in A's own numbering."""

    def __init__(
        self, permuted: PermutedFactor, n: int, backend: Backend, workers: int | None
    ) -> None:
        super().__init__(permuted.factor.dtype, (n, n))
        self._permuted, self._backend, self._workers = permuted, backend, workers

    def _factor_for(self, dtype: np.dtype) -> PermutedFactor:
        return self._permuted

    def _apply(self, x: Array, out: Array) -> None:
        factor, rows, columns = self._factor_for(x.dtype)
        factor.apply(x, out, False, rows, columns, self._workers)

    @capturable
    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        xp = self._backend.xp
        b = self._checked(x, out)
        target = None if out is None else check_out(out, b.shape, b.dtype, self._backend)
        is_direct = target is not None and plain_array(target, b.dtype, xp) is target
        result: Array = target if is_direct else xp.empty(b.shape, b.dtype)
        conjugates = trans in "TC" and self.dtype.kind == "c"
        factor, rows, columns = self._factor_for(b.dtype)
        if conjugates:
            b = b.conj()
        elif is_direct and (b is not result or rows is not None) and may_overlap(b, result):
            b = b.copy()
        if trans in "TH":
            rows, columns = columns, rows
        if b.size:
            factor.apply(b, result, trans in "TH", rows, columns, self._workers)
        if conjugates:
            xp.conjugate(result, out=result)
        if target is None:
            return result
        if not is_direct:
            target[...] = result
        return out
