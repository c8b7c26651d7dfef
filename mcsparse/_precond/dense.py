"""LAPACK's LU factorization, for matrices too small to gain from sparsity."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from mcsparse._arguments import Array
from mcsparse._backends import CPU
from mcsparse._cpu.vectors.dense import equilibrated
from mcsparse._operators.base import Operator
from mcsparse._sparse.csr import Csr
from mcsparse._stored import Content, Stored, require

MOST_ROWS = 150  # from here, sparse elimination is faster
_ROUTINES = {
    "d": (lapack.dgetrf, lapack.dgetrs, lapack.dgecon),
    "D": (lapack.zgetrf, lapack.zgetrs, lapack.zgecon),
}
_EPS = float(np.finfo(float).eps)


class DenseLU(Stored, Operator, tag="dense lu"):
    """A linear operator for the inverse of a matrix, by partial pivoting on equilibrated rows."""

    _backend = CPU

    def __init__(self, A: Csr) -> None:
        dense, scale, self.may_be_definite = equilibrated(A)
        factors, pivots, zero_pivot = _ROUTINES[dense.dtype.char][0](dense, overwrite_a=True)
        if zero_pivot:  # the rest is factored, and still serves a consistent system
            np.fill_diagonal(factors, np.where(factors.diagonal(), factors.diagonal(), _EPS))
        self._adopt(factors, pivots, scale)

    def _adopt(self, factors: np.ndarray, pivots: np.ndarray, scale: np.ndarray) -> None:
        self.dtype, self.shape = factors.dtype, factors.shape
        self._factors, self._pivots, self._scale = factors, pivots, scale

    def condition(self) -> float:
        """An estimate for the equilibrated matrix, whose rows' 1-norms are taken to be 2."""
        reciprocal = _ROUTINES[self.dtype.char][2](self._factors, 2.0, "I")[0]
        return 1 / reciprocal if reciprocal else np.inf

    def _apply(self, x: Array, out: Array) -> None:
        out[...] = self._substituted((self._scale * x.T).T, 0)

    def _solve(self, x: Any, out: Array | None, trans: str) -> Array:
        x = self._checked(x, out)
        x = x.conj() if trans in "CH" else x
        if trans in "NC":
            result = self._substituted((self._scale * x.T).T, 0)
        else:
            result = (self._scale * self._substituted(x, 1).T).T
        return self._delivered(result.conj() if trans in "CH" else result, out)

    def _substituted(self, x: np.ndarray, transposed: int) -> np.ndarray:
        substitute = _ROUTINES[x.dtype.char][1]
        # SciPy's wrapper changes the pivots while it runs, which other threads must not see.
        return substitute(self._factors, self._pivots.copy(), x, transposed)[0] if x.size else x

    def _content(self) -> Content:
        return {"factors": self._factors, "pivots": self._pivots, "scale": self._scale}

    def _restore(self, content: Content) -> None:
        pivots, n = content["pivots"], len(content["factors"])
        require(pivots.shape == (n,) and ((pivots >= 0) & (pivots < n)).all(), "a pivot is wrong")
        self._adopt(**content)
