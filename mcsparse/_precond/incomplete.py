"""The public operators that every incomplete factorization returns."""

from typing import Any, ClassVar, Self

import numpy as np

from mcsparse._arguments import Array
from mcsparse._operators.factor import FactorOperator, PermutedFactor
from mcsparse._precond.factorization import Factorization, Strategy
from mcsparse._precond.level_fill import LevelFill
from mcsparse._sparse.analysis import Analysis, ordered_pattern
from mcsparse._sparse.csr import Csr, as_csr
from mcsparse._sparse.triangular import TriangularSolver
from mcsparse._stored import Content, Stored


class _IncompleteFactorization(Stored, FactorOperator):
    _kind: ClassVar[str]

    def __init__(
        self, strategy: Strategy, result: Factorization, analysis: Analysis | None = None
    ) -> None:
        ordered = result.ordered
        permuted = PermutedFactor(result.factor, *ordered.permutations)
        super().__init__(permuted, ordered.n, ordered.backend, strategy.workers)
        self._strategy, self._result = strategy, result
        self._analysis = analysis or Analysis(ordered)

    def refactor(self, A: Any) -> Self:
        """Factor new values with the same options, in place.

        Parameters
        ----------
        A : sparse matrix, 2-D array or (data, indices, indptr)
            Of the same shape. The analysis is used again, unless the pattern has grown.

        Returns
        -------
        This operator. After any exception it still applies the old factor.
        """
        previous = self._result
        csr = previous.ordered.take(A)
        if csr.data.dtype.kind == "c" and self.dtype.kind != "c":
            raise ValueError("A is complex but this factor is real; make a new factorization")
        result = self._result = self._strategy.refactor(csr, previous)
        self._permuted = PermutedFactor(result.factor, *result.ordered.permutations)
        if result.ordered is not previous.ordered:
            self._analysis = Analysis(result.ordered)
        return self

    def split(self) -> tuple[TriangularSolver, TriangularSolver]:
        """The inverses of `L` and `U` as operators, with ``M2 @ (M1 @ x)`` equal to ``M @ x``.

        Like `L` and `U`, they are copies, which a later `refactor` leaves as they are.
        """
        rows, columns = self._result.ordered.permutations
        how = self._result.ordered.schedule, self._workers
        return (
            TriangularSolver(as_csr(self.L), True, False, *how, (rows, columns)),
            TriangularSolver(as_csr(self.U), False, False, *how, (columns, columns)),
        )

    def condest(self) -> float:
        """The max norm of ``M @ ones``: huge where the sweeps are unstable, whatever the pivots."""
        sizes = abs(self @ self._backend.xp.ones(self.shape[0], self.dtype))
        largest = float(sizes.max()) if sizes.size else 0.0
        return np.inf if np.isnan(largest) else largest

    @property
    def L(self) -> Any:
        """A sparse copy of the lower factor of ``A[row_perm][:, col_perm]``."""
        raise NotImplementedError

    @property
    def U(self) -> Any:
        """A sparse copy of the upper factor."""
        raise NotImplementedError

    @property
    def analysis(self) -> Analysis:
        """The analysis of A's own pattern, for further zero-fill factorizations."""
        return self._analysis

    @property
    def shift(self) -> float:
        """The shift that was used."""
        return self._result.shift

    @property
    def drop_tol(self) -> float | None:
        """The drop tolerance that was used, or None if entries were not dropped by size."""
        return self._result.drop_tol

    @property
    def boosted(self) -> Array:
        """The rows whose pivots were replaced."""
        rows = self._result.boosted
        return self._backend.xp.empty(0, np.intp) if rows is None else rows.copy()

    @property
    def row_perm(self) -> Array:
        """The rows of A in the order in which they were factored."""
        return self._permutation(self._permuted.rows)

    @property
    def col_perm(self) -> Array:
        """The same for its columns; it differs from `row_perm` only after a matching."""
        return self._permutation(self._permuted.columns)

    @property
    def nnz(self) -> int:
        """The number of entries in `factors`."""
        return self._result.factor.nnz

    @property
    def nbytes(self) -> int:
        """The bytes that this operator holds, its analysis included."""
        return self._result.factor.nbytes + self._result.ordered.nbytes

    def __repr__(self) -> str:
        ordered = self._result.ordered
        settings = self._strategy.settings() | {
            "drop_tol": self.drop_tol,
            "shift": self.shift,
            "ordering": ordered.order and ordered.ordering_name,
            "boosted": len(self.boosted),
        }
        details = "".join(f", {name}={value!r}" for name, value in settings.items() if value)
        n = self.shape[0]
        return f"<{n}x{n} {type(self).__name__} with dtype={self.dtype}, nnz={self.nnz}{details}>"

    def _content(self) -> Content:
        return {
            "strategy": self._strategy,
            "analysis": self._analysis,
            "scaled_factor": self._strategy.save_factor(self._result.factor),
            "shift": self.shift,
            "boosted": self._result.boosted,
            "drop_tol": self.drop_tol,
        }

    def _restore(self, content: Content) -> None:
        # Format 1 knew level fill alone, and held its keywords.
        strategy = content.get("strategy") or LevelFill(**content["options"])
        ordered = ordered_pattern(content["analysis"])
        factor = strategy.load_factor(content["scaled_factor"], ordered, self._kind)
        report = content["shift"], content["boosted"], content.get("drop_tol")
        result = Factorization(ordered, factor, *report)
        _IncompleteFactorization.__init__(self, strategy, result, content["analysis"])

    def _permutation(self, order: Array | None) -> Array:
        xp = self._backend.xp
        return xp.arange(self.shape[0], dtype=np.int32) if order is None else order.copy()

    def _textbook(self) -> tuple[Csr, Array]:
        """The factors with the row scale multiplied out, and the row of each entry."""
        factors = self._result.factor.export()
        rows, columns, values = factors.pattern.rows(self._backend.xp), *factors[1:3]
        on_diagonal = rows == columns
        pivots = 1 / values[on_diagonal]
        values[on_diagonal] = 1
        values *= pivots[rows]
        if self._kind == "ilu":
            is_lower = columns < rows
            values[is_lower] /= pivots[columns[is_lower]]
        return factors, rows


class IncompleteCholesky(_IncompleteFactorization, tag="cholesky"):
    """A linear operator that applies the inverse of ``L @ L.conj().T``; see `ichol0`."""

    _kind = "ic"

    @property
    def L(self) -> Any:
        """A sparse copy of the factor of ``A[row_perm][:, col_perm]``."""
        return self._textbook()[0].to_library()

    @property
    def U(self) -> Any:
        """``L.conj().T``."""
        return self.L.conj().T.tocsr()

    @property
    def factors(self) -> Any:
        """The same as `L`."""
        return self.L


class IncompleteLU(_IncompleteFactorization, tag="lu"):
    """A linear operator that applies the inverse of ``L @ U``; see `ilu0`."""

    _kind = "ilu"

    @property
    def L(self) -> Any:
        """A sparse copy of the unit lower factor of ``A[row_perm][:, col_perm]``."""
        factors, rows = self._textbook()
        factors.data[rows == factors.indices] = 1
        return factors.select(factors.indices <= rows).to_library()

    @property
    def U(self) -> Any:
        """A sparse copy of the upper factor."""
        factors, rows = self._textbook()
        return factors.select(factors.indices >= rows).to_library()

    @property
    def factors(self) -> Any:
        """Strict `L` and `U` in one sparse copy on the factored pattern."""
        return self._textbook()[0].to_library()
