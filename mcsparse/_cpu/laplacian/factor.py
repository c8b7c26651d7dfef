"""A randomized Cholesky factor, kept in the batches in which it was made."""

import time

import numpy as np
from scipy.sparse import csc_array, diags_array

from mcsparse._backends import CPU
from mcsparse._cpu.laplacian.rounds import inverse
from mcsparse._cpu.laplacian.sampling import Columns, Schedule
from mcsparse._cpu.laplacian.teams import team_of
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.parallel.tuner import Tuner
from mcsparse._sparse.csr import Csr

_LINKS_PER_THREAD = 100_000


class SampledFactor:
    """A `StoredFactor` for ``U^H diag(pivots) U``. Vertex `v` is the matrix's row ``order[v]``."""

    def __init__(
        self,
        rounds: list[list[Columns]],
        pivots: np.ndarray,
        order: np.ndarray | None,
        dtype: np.dtype,
    ) -> None:
        self._batches = [columns for batches in rounds for columns in batches]
        self._inverse_pivots, self._order, self.dtype = 1 / pivots[self.vertices()], order, dtype
        self._place = None if order is None else inverse(order)
        self.schedule = Schedule(rounds, self._inverse_pivots, dtype)
        self.nnz = len(pivots) + self.schedule.work // 2
        numberings = 0 if order is None else 2 * order.nbytes
        self.nbytes = self.nnz * (4 + dtype.itemsize) + pivots.nbytes + numberings
        self._tuner = Tuner(prefers_threads=True)

    def vertices(self) -> np.ndarray:
        """In their order of elimination."""
        return self._joined("vertices", np.int32)

    def _joined(self, name: str, dtype: np.typing.DTypeLike) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *(getattr(one, name) for one in self._batches)])

    def apply(
        self,
        b: np.ndarray,
        out: np.ndarray,
        adjoint: bool,
        b_rows: np.ndarray | None,
        out_rows: np.ndarray | None,
        workers: int | None,
    ) -> None:
        """See `Sweeps`. The operator is Hermitian, and the batches hold its permutation."""
        wide = np.promote_types(b.dtype, np.float64)  # the sweeps sum in double precision
        if self._order is not None:
            x = b.take(self._order, axis=0, mode="clip").astype(wide, copy=False)
        else:
            x = out if out.dtype == wide else np.empty(b.shape, wide)
            x[...] = b
        width = x.nbytes // (len(x) * (16 if self.dtype.kind == "c" else 8))
        n_threads = threads.count(workers, self.nnz // _LINKS_PER_THREAD)
        start = time.perf_counter()
        with team_of(n_threads if self._tuner.uses_threads() else 1) as team:
            self.schedule.solve(team, x, width)
        self._tuner.record((time.perf_counter() - start) / width)
        if self._place is not None:
            x.astype(out.dtype, copy=False).take(self._place, axis=0, out=out, mode="clip")
        elif x is not out:
            out[...] = x

    def export(self) -> Csr:
        """See `StoredFactor`."""
        scale, lengths = np.sqrt(self._inverse_pivots), self._joined("lengths", np.int32)
        rows = inverse(self.vertices())[self._joined("columns", np.int32)]
        values = self._joined("values", self.dtype).conj() * scale[rows] / scale.repeat(lengths)
        starts = np.concatenate([[0], lengths.cumsum()])
        L = csc_array((values, rows, starts), shape=(len(scale),) * 2).tocsr() + diags_array(scale)
        return Csr(
            L.indptr.astype(np.int32), L.indices.astype(np.int32), L.data.astype(self.dtype), CPU
        )
