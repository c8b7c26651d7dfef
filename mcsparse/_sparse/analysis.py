"""The public analysis of a pattern."""

from typing import Any

import numpy as np

from mcsparse._arguments import check_choice, check_dtype, value_dtype
from mcsparse._backends import backend_of
from mcsparse._sparse.csr import as_csr, stored_pattern, stored_permutation
from mcsparse._sparse.ordered import SCHEDULES, OrderedPattern, Permutations, find_order
from mcsparse._stored import Content, Stored


class Analysis(Stored, tag="analysis"):
    """The part of a zero-fill factorization that depends on the pattern alone.

    Make one with `analyze`, and pass it to `ichol0` or `ilu0` as ``analysis=``.
    """

    def __init__(self, ordered: OrderedPattern) -> None:
        self._ordered = ordered

    @property
    def structural_zero(self) -> int | None:
        """The first row to be factored that stores no diagonal entry, or None."""
        ordered = self._ordered
        row = ordered.structure("full").plan.structural_zero
        return None if row is None else int(ordered.callers_rows(row)) + ordered.base

    @property
    def n_levels(self) -> int:
        """The number of dependency levels in the lower triangle, after ordering."""
        return self._ordered.structure("full").plan.n_levels

    def buffer_size(self, dtype: Any) -> int:
        """An upper bound on the bytes that a zero-fill factorization in `dtype` allocates."""
        check_dtype(np.dtype(dtype), "dtype")
        # A single-precision factor may be computed in double precision first.
        itemsize = np.promote_types(value_dtype(dtype), np.float64).itemsize
        nnz = len(self._ordered.pattern.indices)
        return nnz * (5 * itemsize + 32) + self._ordered.n * (6 * itemsize + 128) + 2**16

    def __repr__(self) -> str:
        ordered = self._ordered
        return (
            f"<Analysis of {ordered.n} rows and {len(ordered.pattern.indices)} entries, "
            f"ordering={ordered.ordering_name!r}, schedule={ordered.schedule!r}>"
        )

    def _content(self) -> Content:
        ordered = self._ordered
        return {
            "pattern": tuple(ordered.pattern),
            "base": ordered.base,
            "order": ordered.order and tuple(ordered.order),
            "schedule": ordered.schedule,
        }

    def _restore(self, content: Content) -> None:
        pattern, order = stored_pattern(*content["pattern"]), content["order"]
        if order is not None:
            rows, columns = (stored_permutation(p, len(pattern.indptr) - 1) for p in order[:2])
            order = Permutations(rows, columns, order[2])
        backend, base = backend_of(indptr=pattern.indptr), content["base"]
        self._ordered = OrderedPattern(pattern, backend, base, order, content["schedule"])


def ordered_pattern(analysis: Any) -> OrderedPattern:
    """The inside of an `analysis=` argument."""
    if not isinstance(analysis, Analysis):
        raise TypeError(f"analysis is a {type(analysis).__name__}; it must come from analyze")
    return analysis._ordered


def analyze(A: Any, *, ordering: Any = "natural", schedule: str = "auto") -> Analysis:
    """Analyse a pattern once, for any number of zero-fill factorizations.

    Parameters
    ----------
    A : sparse matrix, 2-D array or (data, indices, indptr)
        A square matrix. Only its pattern is used.
    ordering, schedule
        As for `ilu0`.

    Returns
    -------
    Analysis

    Examples
    --------
    >>> import numpy as np, mcsparse
    >>> analysis = mcsparse.analyze(np.array([[2.0, 1.0], [1.0, 0.0]]))
    >>> analysis.n_levels, analysis.structural_zero
    (2, 1)
    """
    check_choice(schedule, "schedule", SCHEDULES)
    csr = as_csr(A)
    order = find_order(csr.pattern, csr.backend, "full", ordering)
    ordered = OrderedPattern.of(csr, order, schedule)
    ordered.structure("full").plan.prepare()
    return Analysis(ordered)
