"""A matrix's pattern with its ordering, and the patterns derived from them for factoring."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcsparse._arguments import Array, as_array, check_choice
from mcsparse._backends import Backend, backend_of
from mcsparse._sparse.csr import SIDES, Csr, Pattern, as_csr
from mcsparse._sparse.fill import fill_pattern
from mcsparse._sparse.interface import PatternPlan, Rearranged, sparse_kernels
from mcsparse._sparse.ordering import amd, dissection, rcm

SCHEDULES = "auto", "serial", "levels"
ORDERINGS = "natural", "rcm", "color", "amd", "dissection"


class Permutations(NamedTuple):
    """The factored matrix is ``A[rows][:, columns]``."""

    rows: Array
    columns: Array
    name: str  # one of ORDERINGS, "given" or "matched"


class Structure(NamedTuple):
    """A pattern to factor, and where its values come from."""

    plan: PatternPlan
    sources: Array | None  # as in `Rearranged`; None where they are A's own


class OrderedPattern:
    """What an `Analysis` holds. It only ever gains structures, so factorizations can share it."""

    def __init__(
        self,
        pattern: Pattern,
        backend: Backend,
        base: int,
        order: Permutations | None,
        schedule: str,
    ) -> None:
        self.pattern, self.backend, self.base = pattern, backend, base
        self.order, self.schedule = order, schedule
        self.n = len(pattern.indptr) - 1
        self._structures: dict[tuple[str, bool, str | int], Structure] = {}

    @classmethod
    def of(cls, A: Csr, order: Permutations | None, schedule: str = "auto") -> "OrderedPattern":
        return cls(A.owned().pattern, A.backend, A.base, order, schedule)

    def take(self, A: Any) -> Csr:
        """`A` as a `Csr` of this size and back end; on this pattern's arrays, if it is equal."""
        csr = as_csr(A, self.pattern)
        if csr.backend is not self.backend:
            raise TypeError("A and its analysis must both be on the host, or both on the GPU")
        if csr.n != self.n:
            raise ValueError(f"A has {csr.n} rows but the analysed pattern has {self.n}")
        return csr

    @property
    def permutations(self) -> tuple[Array | None, Array | None]:
        """The order of the rows and of the columns; None for the natural one."""
        return (None, None) if self.order is None else (self.order.rows, self.order.columns)

    @property
    def ordering_name(self) -> str:
        return "natural" if self.order is None else self.order.name

    def callers_rows(self, rows: Any) -> Any:
        return rows if self.order is None else self.order.rows[rows]

    @property
    def nbytes(self) -> int:
        """The bytes held here, each array counted once."""
        structures = list(self._structures.values())
        arrays = [*self.pattern, *self.permutations]
        for plan, sources in structures:
            arrays += [plan.indptr, plan.indices, sources]
        distinct = {id(array): array.nbytes for array in arrays if array is not None}
        return sum(distinct.values()) + sum(plan.nbytes for plan, _ in structures)

    def spread(self, A: Csr, part: str) -> Array | tuple[int, int]:
        """A's data on this pattern, or the first (row, column) of its `part` that does not fit."""
        if A.indices is self.pattern.indices:
            return A.data
        kernels = sparse_kernels(self.backend)
        sources, outside = kernels.locate(*A.pattern, None, *self.pattern, SIDES[part])
        return kernels.gather(A.data, sources) if outside is None else tuple(outside)

    def structure(self, part: str, modified: bool = False, schedule: str = "auto") -> Structure:
        """The zero-fill structure for ILU ("full") or for IC of one triangle."""
        if part == "full" or (part == "lower" and self.order is None and not modified):
            part, modified = "full", False  # IC just skips the upper triangle
        key = part, modified, self.schedule if schedule == "auto" else schedule
        if key not in self._structures:
            arrays = self.rearranged(part, both_triangles=modified)
            self._structures[key] = self._planned(arrays, key[-1])
        return self._structures[key]

    def filled_structure(
        self, part: str, modified: bool, level: int, max_entries: float
    ) -> Structure:
        """The structure for ILU(k) or IC(k). The pattern is found on the host."""
        key = part, modified, level
        if key not in self._structures:
            self._structures[key] = self._filled(*key, max_entries)
        return self._structures[key]

    def _filled(self, part: str, modified: bool, level: int, max_entries: float) -> Structure:
        kernels, xp = sparse_kernels(self.backend), self.backend.xp
        arrays = self.rearranged(part, both_triangles=False)
        indptr, indices = map(self.backend.to_host, arrays[:2])
        filled = fill_pattern(indptr, indices, level, max_entries, hermitian=part != "full")
        filled = xp.asarray(filled[0]), xp.asarray(filled[1])
        if modified and part != "full":
            arrays = self.rearranged(part, both_triangles=True)
            filled = kernels.mirror(*filled, True)[:2]
        return self._planned((*filled, kernels.locate(*arrays, *filled, 0)[0]), self.schedule)

    def rearranged(self, part: str, both_triangles: bool) -> Rearranged:
        kernels = sparse_kernels(self.backend)
        arrays: Rearranged = (*self.pattern, None)
        if part != "full" and (both_triangles or part == "upper" or self.order is not None):
            arrays = kernels.mirror(*self.pattern, part == "lower")
        if self.order is not None:
            arrays = kernels.permute(*arrays, self.order.rows, self.order.columns)
        if part != "full" and not both_triangles:
            arrays = kernels.lower_triangle(*arrays)
        return arrays

    def _planned(self, arrays: Rearranged, schedule: str) -> Structure:
        indptr, indices, sources = arrays
        return Structure(
            sparse_kernels(self.backend).PatternPlan(indptr, indices, schedule), sources
        )


def find_order(
    pattern: Pattern, backend: Backend, part: str, ordering: Any, workers: int | None = None
) -> Permutations | None:
    """The symmetric permutation that `ordering` asks for, or None for the natural order."""
    if not isinstance(ordering, str):
        order = check_permutation(ordering, len(pattern.indptr) - 1, backend)
        return Permutations(order, order, "given")
    check_choice(ordering, "ordering", ORDERINGS)
    if ordering == "natural":
        return None
    kernels = sparse_kernels(backend)
    graph = pattern if part == "full" else kernels.mirror(*pattern, part == "lower")[:2]
    if ordering == "color":
        order = kernels.multicolor(*graph)
    else:
        on_host: dict[str, Callable[..., np.ndarray]] = {
            "rcm": rcm,
            "amd": amd,
            "dissection": functools.partial(dissection, workers=workers),
        }
        order = backend.xp.asarray(on_host[ordering](*map(backend.to_host, graph)))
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
