"""A factor in panels, as the operators and their pickles need it."""

import functools

import numpy as np
from scipy.sparse import diags_array

from mcsparse._backends import CPU
from mcsparse._cpu.supernodal.factor import PanelFactor
from mcsparse._operators.factor import FactorOperator, PermutedFactor
from mcsparse._precond.factorization import StoredFactor, csr_factor, scaled_form
from mcsparse._precond.threshold_analysis import Elimination
from mcsparse._sparse import breakdown
from mcsparse._sparse.csr import Csr, stored_pattern, stored_permutation, stored_values
from mcsparse._stored import Content, Stored

_FINDINGS = "shift", "entries", "n_replaced", "n_negative", "is_definite"


class ThresholdFactor:
    """A `StoredFactor` in panels, with the analysis that `refactor` uses again."""

    def __init__(self, panels: PanelFactor, kind: str, elimination: Elimination | None) -> None:
        self.panels, self._kind, self.elimination = panels, kind, elimination
        self.dtype, self.apply = panels.dtype, panels.apply

    @property
    def nbytes(self) -> int:
        supernodes = self.elimination.supernodes[:4] if self.elimination else ()
        return self.panels.nbytes + sum(array.nbytes for array in supernodes)

    @functools.cached_property
    def nnz(self) -> int:
        sides = range(2 if self._kind == "ilu" else 1)
        return len(self.panels.rows) + sum(map(self.panels.count_nonzeros, sides))

    def export(self) -> Csr:
        panels, wide = self.panels, self.panels.inverse_pivots.dtype
        n, (left, right) = len(panels.rows), panels.scales
        pivots = 1 / panels.inverse_pivots
        factors = panels.strict_side(0).astype(wide, copy=False)
        identity = diags_array(np.ones(n), format="csc") if n else factors
        with np.errstate(over="ignore", under="ignore", invalid="ignore", divide="ignore"):
            if self._kind == "ic":
                factors = factors + identity
                factors.data *= np.repeat(np.sqrt(pivots), np.diff(factors.indptr))
                scaled = scaled_form(factors, "ic", left)
            else:
                upper = panels.strict_side(1).astype(wide, copy=False) + identity
                upper.data *= np.repeat(pivots, np.diff(upper.indptr))
                scaled = scaled_form(upper.T + factors, "ilu", left, right)
            narrow = scaled._replace(data=scaled.data.astype(self.dtype, copy=False))
            row_scale = narrow.diagonal()
            is_bad = ~np.isfinite(row_scale) | ~np.isfinite(1 / row_scale)
        is_bad[narrow.pattern.rows(np)[~np.isfinite(narrow.data)]] = True
        if is_bad.any():
            place = int(is_bad.argmax())
            pivot = complex(pivots[place]) / float(left[place]) / float(right[place])
            raise breakdown.narrowing_error(int(panels.rows[place]), pivot, self.dtype)
        return narrow


class Eliminated(Stored, FactorOperator, tag="eliminated"):
    """The inverse of a factor, with what its elimination found. A pickle reopens on CSR sweeps."""

    def __init__(
        self, panels: PanelFactor, shift: float, is_hermitian: bool, workers: int | None
    ) -> None:
        self.panels, self.shift = panels, shift
        self.entries, self.n_replaced = panels.entries, len(panels.replaced)
        self.n_negative = int(np.count_nonzero(panels.inverse_pivots.real < 0))
        self.is_definite = is_hermitian and not self.n_negative
        factor = ThresholdFactor(panels, "ic" if self.is_definite else "ilu", None)
        self._adopt(factor, panels.rows, panels.columns, workers)

    def _adopt(
        self, factor: StoredFactor, rows: np.ndarray, columns: np.ndarray, workers: int | None
    ) -> None:
        self._factor = factor
        super().__init__(PermutedFactor(factor, rows, columns), len(rows), CPU, workers)

    def _content(self) -> Content:
        return {
            "findings": {name: getattr(self, name) for name in _FINDINGS},
            "scaled_factor": self._factor.export()[:3],
            "permutations": self._permuted[1:],
            "workers": self._workers,
        }

    def _restore(self, content: Content) -> None:
        for name in _FINDINGS:
            setattr(self, name, content["findings"][name])
        indptr, indices, data = content["scaled_factor"]
        scaled = Csr(*stored_pattern(indptr, indices), stored_values(data, len(indices)), CPU)
        rows, columns = (stored_permutation(order, scaled.n) for order in content["permutations"])
        factor = csr_factor(scaled, "ic" if self.is_definite else "ilu", CPU)
        self._adopt(factor, rows, columns, content["workers"])
