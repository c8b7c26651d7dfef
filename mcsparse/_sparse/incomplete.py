"""The results of the incomplete factorizations."""

from typing import Any, Self

import numpy as np

from mcsparse import _stored
from mcsparse._arguments import Array
from mcsparse._sparse.analysis import Analysis, Structure
from mcsparse._sparse.csr import Csr, Pattern, as_csr
from mcsparse._sparse.numeric import Outcome, factorize
from mcsparse._sparse.operator import FactorOperator
from mcsparse._sparse.options import Options
from mcsparse._sparse.triangular import TriangularSolver


class _IncompleteFactorization(FactorOperator):
    def __init__(
        self, analysis: Analysis, structure: Structure, options: Options, outcome: Outcome
    ) -> None:
        self._analysis, self._structure, self._options = analysis, structure, options
        order = analysis._order
        permutations = (None, None) if order is None else (order.rows, order.columns)
        self._adopt(outcome.factor, analysis._n, analysis._backend, permutations, options.workers)
        self._outcome = outcome

    def refactor(self, A: Any) -> Self:
        """Factor new values with the same analysis and options, in place.

        Parameters
        ----------
        A : sparse matrix, 2-D array or (data, indices, indptr)
            Its pattern must be the original one or a subset of it.

        Returns
        -------
        This operator. After any exception it still applies the old factor.
        """
        csr = as_csr(A, self._analysis._pattern)
        if csr.data.dtype.kind == "c" and self.dtype.kind != "c":
            raise ValueError("A is complex but this factor is real; make a new factorization")
        outcome = factorize(csr, self._analysis, self._structure, self._options, self.dtype)
        self._factor, self._outcome = outcome.factor, outcome
        return self

    def split(self) -> tuple[TriangularSolver, TriangularSolver]:
        """The inverses of `L` and `U` as operators, with ``M2 @ (M1 @ x)`` equal to ``M @ x``.

        Like `L` and `U`, they are copies, which a later `refactor` leaves as they are.
        """
        rows, columns = self._permutations
        schedule = self._options.schedule
        return (
            TriangularSolver(as_csr(self.L), True, False, schedule, self._workers, (rows, columns)),
            TriangularSolver(as_csr(self.U), False, False, schedule, self._workers, (columns,) * 2),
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
        return self._outcome.shift

    @property
    def boosted(self) -> Array:
        """The rows whose pivots `boost` replaced."""
        return self._outcome.boosted.copy()

    @property
    def row_perm(self) -> Array:
        """The rows of A in the order in which they were factored."""
        return self._permutation(0)

    @property
    def col_perm(self) -> Array:
        """The same for its columns; it differs from `row_perm` only after a matching."""
        return self._permutation(1)

    @property
    def nnz(self) -> int:
        """The number of entries in `factors`."""
        return int(self._stored_entries()[1].sum())

    @property
    def nbytes(self) -> int:
        """The bytes that this operator holds, its analysis included."""
        return self._factor.nbytes + self._analysis._nbytes(self._structure)

    def __repr__(self) -> str:
        options = self._options
        settings = {
            "fill": options.fill,
            "shift": self.shift,
            "modified": options.modified,
            "ordering": self._analysis._order and self._analysis._ordering_name,
            "boosted": len(self._outcome.boosted),
        }
        details = "".join(f", {name}={value!r}" for name, value in settings.items() if value)
        n = self.shape[0]
        return f"<{n}x{n} {type(self).__name__} with dtype={self.dtype}, nnz={self.nnz}{details}>"

    def __getstate__(self) -> dict[str, Any]:
        factor, shift, boosted = self._outcome
        return _stored.save(
            analysis=self._analysis,
            options=self._options._asdict(),
            scaled_factor=factor.export()[self._stored_entries()[1]],
            shift=shift,
            boosted=boosted,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        _stored.check_format(state)
        analysis, options = state["analysis"], Options(**state["options"])
        self._analysis, self._options = analysis, options
        self._structure = structure = structure_for(analysis, options, np.inf)
        is_stored = self._stored_entries()[1]
        data = analysis._backend.xp.zeros(len(is_stored), state["scaled_factor"].dtype)
        data[is_stored] = state["scaled_factor"]
        factor = structure.plan.load(data, options.recipe())
        outcome = Outcome(factor, state["shift"], state["boosted"])
        _IncompleteFactorization.__init__(self, analysis, structure, options, outcome)

    def _permutation(self, which: int) -> Array:
        order = self._permutations[which]
        xp = self._backend.xp
        return xp.arange(self.shape[0], dtype=np.int32) if order is None else order.copy()

    def _stored_entries(self) -> tuple[Array, Array]:
        """The row of each entry in the plan's pattern, and whether the factor stores it."""
        plan = self._structure.plan
        rows = Pattern(plan.indptr, plan.indices).rows(self._analysis._backend.xp)
        return rows, (plan.indices <= rows) | (self._options.part == "full")

    def _scaled(self) -> tuple[Array, Array, Array, Array]:
        """Rows, columns and values of the unit triangles, and the inverse of the row scale."""
        rows, columns = self._stored_entries()[0], self._structure.plan.indices
        values, on_diagonal = self._factor.export(), rows == columns
        pivots = 1 / values[on_diagonal]
        values[on_diagonal] = 1
        return rows, columns, values, pivots

    def _matrix(self, values: Array, keep: Array) -> Any:
        """A sparse array on some of the plan's entries, which keeps its zeros."""
        plan, backend = self._structure.plan, self._backend
        kept_before = backend.xp.zeros(len(keep) + 1, np.int32)
        kept_before[1:] = keep.cumsum()
        return Csr(kept_before[plan.indptr], plan.indices[keep], values[keep], backend).to_library()


class IncompleteCholesky(_IncompleteFactorization):
    """A linear operator that applies the inverse of ``L @ L.conj().T``; see `ichol0`."""

    @property
    def L(self) -> Any:
        """A sparse copy of the factor of ``A[row_perm][:, col_perm]``."""
        rows, columns, values, diagonal = self._scaled()
        return self._matrix(values * diagonal[rows], columns <= rows)

    @property
    def U(self) -> Any:
        """``L.conj().T``."""
        return self.L.conj().T.tocsr()

    @property
    def factors(self) -> Any:
        """The same as `L`."""
        return self.L


class IncompleteLU(_IncompleteFactorization):
    """A linear operator that applies the inverse of ``L @ U``; see `ilu0`."""

    @property
    def L(self) -> Any:
        """A sparse copy of the unit lower factor of ``A[row_perm][:, col_perm]``."""
        rows, columns, values = self._textbook()
        values[rows == columns] = 1
        return self._matrix(values, columns <= rows)

    @property
    def U(self) -> Any:
        """A sparse copy of the upper factor."""
        rows, columns, values = self._textbook()
        return self._matrix(values, columns >= rows)

    @property
    def factors(self) -> Any:
        """Strict `L` and `U` in one sparse copy on the factored pattern."""
        rows, _, values = self._textbook()
        return self._matrix(values, rows >= 0)

    def _textbook(self) -> tuple[Array, Array, Array]:
        rows, columns, values, pivots = self._scaled()
        values *= pivots[rows]
        is_lower = columns < rows
        values[is_lower] /= pivots[columns[is_lower]]
        return rows, columns, values


def structure_for(analysis: Analysis, options: Options, max_entries: float) -> Structure:
    is_modified = bool(options.modified)
    if options.fill is None:
        return analysis._structure(options.part, is_modified, options.schedule)
    return analysis._filled_structure(options.part, is_modified, options.fill, max_entries)
