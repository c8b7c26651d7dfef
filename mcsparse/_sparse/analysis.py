"""What depends on a matrix's pattern alone: its ordering, and the patterns that get factored."""

from typing import Any, NamedTuple

import numpy as np

from mcsparse import _stored
from mcsparse._arguments import Array, as_array, check_choice, check_dtype, value_dtype
from mcsparse._backends import Backend, backend_of
from mcsparse._sparse.csr import SIDES, Csr, Pattern, as_csr
from mcsparse._sparse.fill import fill_pattern
from mcsparse._sparse.interface import Plan
from mcsparse._sparse.ordering import rcm

SCHEDULES = "auto", "serial", "levels"
ORDERINGS = "natural", "rcm", "color"


class Permutations(NamedTuple):
    """The factored matrix is ``A[rows][:, columns]``."""

    rows: Array
    columns: Array
    name: str  # one of ORDERINGS, "given" or "matched"


class Structure(NamedTuple):
    """A pattern to factor, and where its values come from."""

    plan: Plan
    sources: Array | None  # as in _cpu/sparse/rearrange.pyx; None where they are A's own


class Analysis:
    """The part of a zero-fill factorization that depends on the pattern alone.

    Make one with `analyze`, and pass it to `ichol0` or `ilu0` as ``analysis=``.
    """

    def __init__(
        self,
        pattern: Pattern,
        backend: Backend,
        base: int,
        order: Permutations | None,
        schedule: str,
    ) -> None:
        self._pattern, self._backend, self._base = pattern, backend, base
        self._order, self._schedule = order, schedule
        self._n = len(pattern.indptr) - 1
        self._structures: dict[tuple[str, bool, str], Structure] = {}

    @classmethod
    def _of(cls, A: Csr, order: Permutations | None, schedule: str) -> "Analysis":
        return cls(A.owned().pattern, A.backend, A.base, order, schedule)

    @property
    def structural_zero(self) -> int | None:
        """The first row to be factored that stores no diagonal entry, or None."""
        row = self._structure("full").plan.structural_zero
        return None if row is None else int(self._callers_rows(row)) + self._base

    @property
    def n_levels(self) -> int:
        """The number of dependency levels in the lower triangle, after ordering."""
        return self._structure("full").plan.n_levels

    def buffer_size(self, dtype: Any) -> int:
        """An upper bound on the bytes that a zero-fill factorization in `dtype` allocates."""
        check_dtype(np.dtype(dtype), "dtype")
        # A single-precision factor may be computed in double precision first.
        itemsize = np.promote_types(value_dtype(dtype), np.float64).itemsize
        nnz = len(self._pattern.indices)
        return nnz * (5 * itemsize + 32) + self._n * (6 * itemsize + 128) + 2**16

    def __repr__(self) -> str:
        return (
            f"<Analysis of {self._n} rows and {len(self._pattern.indices)} entries, "
            f"ordering={self._ordering_name!r}, schedule={self._schedule!r}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        order = None if self._order is None else tuple(self._order)
        state = _stored.save(
            pattern=tuple(self._pattern), base=self._base, order=order, schedule=self._schedule
        )
        return object.__new__, (Analysis,), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        _stored.check_format(state)
        pattern = Pattern(*state["pattern"])
        order = state["order"] and Permutations(*state["order"])
        backend = backend_of(indptr=pattern.indptr)
        Analysis.__init__(self, pattern, backend, state["base"], order, state["schedule"])

    @property
    def _ordering_name(self) -> str:
        return "natural" if self._order is None else self._order.name

    def _callers_rows(self, rows: Any) -> Any:
        return rows if self._order is None else self._order.rows[rows]

    def _nbytes(self, also: Structure) -> int:
        """The bytes held here and in one more structure, each array counted once."""
        structures = {id(s.plan): s for s in (*list(self._structures.values()), also)}.values()
        arrays = [*self._pattern, *(self._order or ())[:2]]
        for plan, sources in structures:
            arrays += [plan.indptr, plan.indices, sources]
        distinct = {id(array): array.nbytes for array in arrays if array is not None}
        return sum(distinct.values()) + sum(plan.nbytes for plan, _ in structures)

    def _values(self, A: Csr, part: str) -> Array:
        """A's data spread over this pattern. Entries outside `part` need not fit it."""
        if A.backend is not self._backend:
            raise TypeError("A and its analysis must both be on the host, or both on the GPU")
        if A.n != self._n:
            raise ValueError(f"A has {A.n} rows but the analysed pattern has {self._n}")
        if A.indices is self._pattern.indices:
            return A.data
        kernels = self._backend.kernels("sparse")
        sources, outside = kernels.locate(*A.pattern, None, *self._pattern, SIDES[part])
        if outside is not None:
            row, column = (index + A.base for index in outside)
            raise ValueError(
                f"A has an entry in row {row}, column {column}, outside the analysed pattern; "
                "factor it anew, or analyse a pattern that holds every entry that can occur"
            )
        return kernels.gather(A.data, sources)

    def _structure(self, part: str, modified: bool = False, schedule: str = "auto") -> Structure:
        """The zero-fill structure for ILU ("full") or for IC of one triangle."""
        if part == "full" or (part == "lower" and self._order is None and not modified):
            part, modified = "full", False  # IC just skips the upper triangle
        key = part, modified, self._schedule if schedule == "auto" else schedule
        if key not in self._structures:
            arrays = self._rearranged(part, both_triangles=modified)
            self._structures[key] = self._planned(arrays, key[-1])
        return self._structures[key]

    def _filled_structure(
        self, part: str, modified: bool, level: int, max_entries: float
    ) -> Structure:
        """The structure for ILU(k) or IC(k). The pattern is found on the host."""
        kernels, xp = self._backend.kernels("sparse"), self._backend.xp
        arrays = self._rearranged(part, both_triangles=False)
        indptr, indices = map(self._backend.to_host, arrays[:2])
        filled = fill_pattern(indptr, indices, level, max_entries, hermitian=part != "full")
        filled = tuple(map(xp.asarray, filled))
        if modified and part != "full":
            arrays = self._rearranged(part, both_triangles=True)
            filled = kernels.mirror(*filled, True)[:2]
        return self._planned((*filled, kernels.locate(*arrays, *filled, 0)[0]), self._schedule)

    def _rearranged(self, part: str, both_triangles: bool) -> tuple[Array, ...]:
        kernels = self._backend.kernels("sparse")
        arrays: tuple[Array, ...] = (*self._pattern, None)
        if part != "full" and (both_triangles or part == "upper" or self._order is not None):
            arrays = kernels.mirror(*self._pattern, part == "lower")
        if self._order is not None:
            arrays = kernels.permute(*arrays, self._order.rows, self._order.columns)
        if part != "full" and not both_triangles:
            arrays = kernels.lower_triangle(*arrays)
        return arrays

    def _planned(self, arrays: tuple[Array, ...], schedule: str) -> Structure:
        indptr, indices, sources = arrays
        return Structure(self._backend.kernels("sparse").Plan(indptr, indices, schedule), sources)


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
    analysis = Analysis._of(csr, find_order(csr.pattern, csr.backend, "full", ordering), schedule)
    analysis._structure("full").plan.prepare()
    return analysis


def find_order(pattern: Pattern, backend: Backend, part: str, ordering: Any) -> Permutations | None:
    """The symmetric permutation that `ordering` asks for, or None for the natural order."""
    if not isinstance(ordering, str):
        order = check_permutation(ordering, len(pattern.indptr) - 1, backend)
        return Permutations(order, order, "given")
    check_choice(ordering, "ordering", ORDERINGS)
    if ordering == "natural":
        return None
    kernels = backend.kernels("sparse")
    graph = pattern if part == "full" else kernels.mirror(*pattern, part == "lower")[:2]
    if ordering == "color":
        order = kernels.multicolor(*graph)
    else:
        order = backend.xp.asarray(rcm(*map(backend.to_host, graph)))
    return Permutations(order, order, ordering)


def check_permutation(ordering: Any, n: int, backend: Backend) -> Array:
    """A copy of `ordering` as int32 on the back end."""
    owner = backend_of(ordering=ordering)
    order = (
        np.empty(()) if ordering is None else owner.to_host(as_array(ordering, "ordering", owner))
    )
    if order.shape != (n,) or (n and order.dtype.kind not in "iu"):
        raise ValueError(
            f"ordering must be one of {', '.join(map(repr, ORDERINGS))} or an integer array of "
            f"shape ({n},); it has shape {order.shape} and dtype {order.dtype}"
        )
    seen = np.zeros(n, bool)
    seen[order[(order >= 0) & (order < n)].astype(np.intp)] = True
    if not seen.all():
        raise ValueError(f"ordering lacks {seen.argmin()}; it must hold each of 0 to {n - 1} once")
    return backend.xp.array(order, dtype=np.int32)
