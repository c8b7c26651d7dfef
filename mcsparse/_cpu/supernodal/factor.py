"""A finished factor in panels, and its application to vectors and blocks."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from mcsparse._cpu import isa
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.supernodal import panels
from mcsparse._cpu.supernodal.elimination import Problem
from mcsparse._cpu.supernodal.structure import cut_tasks, queue_by
from mcsparse._cpu.supernodal.symbolic import inverse

# A sweep's work is counted in entries.
_ROW_WORK = 2
_PANEL_WORK = 24
_WORK_PER_THREAD = 600_000
_MIN_TASK_WORK = 20_000
_N_SUBTREES = 128
_COUNTERS = 16  # before those of the tasks


class SweepTasks(NamedTuple):
    """Ranges of panels, and the copies of rows through which they meet; see panels.pyx."""

    starts: np.ndarray
    copy_starts: np.ndarray
    copied_rows: np.ndarray
    holders: np.ndarray
    arrivals: np.ndarray
    senders: np.ndarray
    arrival_starts: np.ndarray
    queue: np.ndarray


_NONE, _ZEROS = np.zeros(0, np.int32), np.zeros(2, np.int32)


class PanelFactor:
    """L D U of the scaled ``A[rows][:, columns]``, which applies the unscaled one's inverse."""

    def __init__(self, problem: Problem) -> None:
        A = problem.matrix
        self.table, self.starts = problem.panels, problem.layout.starts
        self.dtype, self.n_sides = problem.pivots.dtype, len(problem.lines)
        self.parts, self.conjugates = 1 + (self.dtype.kind == "c"), problem.conjugates
        self._memory = problem.memory
        if problem.rules.is_narrowed:
            self._narrow()
        self.inverse_pivots = 1 / problem.pivots
        self.pivot_places = problem.row_pivots, problem.column_pivots
        self.rows = A.rows.take(problem.row_pivots)
        self.columns = A.columns.take(problem.column_pivots)
        self.scales = A.row_scale.take(self.rows), A.column_scale.take(self.columns)
        self.replaced = self.rows[problem.outcomes != 0]
        n_values, self._n_rows = panels.measure(self.table)
        self.entries = len(self.rows) + self.n_sides * n_values
        self._total_work = n_values + _ROW_WORK * self._n_rows + _PANEL_WORK * len(self.table)
        self.tasks = self._make_tasks(problem.layout.lowest)

    def panel_work(self) -> np.ndarray:
        widths, heights = self.table["width"], self.table["height"]
        return widths * (heights + (widths - 1) / 2) + _ROW_WORK * heights + _PANEL_WORK

    def _narrow(self) -> None:
        """Store the values in single precision, freeing each block of doubles in turn."""
        self.dtype = np.dtype(self.dtype.char.translate(str.maketrans("dD", "fF")))
        for side, blocks in enumerate(self._memory[: self.n_sides]):
            pointers = self.table["pointers"][:, side].copy()
            for k in range(len(blocks)):
                offsets = pointers - np.uintp(blocks[k].__array_interface__["data"][0])
                inside = np.flatnonzero(offsets < len(blocks[k])).astype(np.int32)
                blocks[k] = panels.narrow(self.table, side, self.parts, inside)

    def _make_tasks(self, lowest: np.ndarray) -> SweepTasks:
        if self._total_work < 2 * _WORK_PER_THREAD:
            starts = np.array([0, len(self.table)], np.int32)
            return SweepTasks(starts, _ZEROS, _NONE, _NONE, _NONE, _NONE, _ZEROS, _ZEROS[:1])
        subtree_work = max(self._total_work / _N_SUBTREES, _MIN_TASK_WORK)
        starts = cut_tasks(lowest, self.panel_work(), subtree_work, subtree_work / 4)[0]
        copies = panels.separate_tasks(self.table, self.starts, starts)
        *links, levels = panels.link_tasks(self.starts, starts, *copies)
        return SweepTasks._make([starts, *copies, *links, queue_by(levels)])

    @property
    def nbytes(self) -> int:
        """Memory that was reserved but never touched is not counted."""
        arrays = self.table, self.starts, self.inverse_pivots
        held = sum(a.nbytes for a in (*arrays, *self.pivot_places, *self.scales, *self.tasks))
        return held + self.entries * self.dtype.itemsize + 4 * self._n_rows

    def apply(
        self,
        b: np.ndarray,
        out: np.ndarray,
        adjoint: bool,
        b_rows: np.ndarray | None,
        out_rows: np.ndarray | None,
        workers: int | None,
    ) -> None:
        """Set ``out[out_rows]`` to the inverse, or its adjoint, times ``b[b_rows]``."""
        conjugates = adjoint and self.parts == 2 and not self.conjugates
        result = out
        if conjugates or b.dtype.char in "fF":
            b = b.astype(np.promote_types(b.dtype, np.float64))
            result = np.empty_like(b) if b.dtype != out.dtype else out
        if conjugates:
            np.conjugate(b, out=b)
        self._sweep(adjoint, b, result, b_rows, out_rows, workers)
        if conjugates:
            np.conjugate(result, out=result)
        if result is not out:
            with np.errstate(over="ignore", under="ignore", invalid="ignore"):
                out[...] = result

    def _sweep(
        self,
        transposed: bool,
        b: np.ndarray,
        out: np.ndarray,
        b_rows: np.ndarray | None,
        out_rows: np.ndarray | None,
        workers: int | None,
    ) -> None:
        """Sweep the columns in groups, as doubles: a real factor sees a complex column as two."""
        kernels, tasks, n = isa.load("mcsparse._cpu.supernodal.sweep"), self.tasks, len(b)
        total = b.nbytes // (8 * n)
        group = min(total, kernels.BLOCK_PITCH)
        x = np.empty((n + len(tasks.copied_rows)) * kernels.row_pitch(group, self.parts) + 8)
        x = x[-x.__array_interface__["data"][0] % 64 // 8 :] if group > self.parts else x
        shares = int(self._total_work * (3 + group) / (4 * _WORK_PER_THREAD))
        n_threads = threads.count(workers, min(shares, len(tasks.queue)))
        for start in range(0, total, group):
            counters = np.zeros(_COUNTERS + len(tasks.queue), np.int64)
            span = min(group, total - start)
            arguments = self, transposed, b, out, b_rows, out_rows, start, span, x, counters
            if n_threads == 1:
                kernels.sweep(*arguments)
            else:
                threads.run(functools.partial(kernels.sweep, *arguments), n_threads)

    def count_nonzeros(self, side: int) -> int:
        """The entries of `strict_side`."""
        return panels.count_nonzeros(self.table, side % self.n_sides, self.dtype)

    def strict_side(self, side: int) -> csc_array:
        """The non-zeros under the diagonal of L (side 0) or of the transpose of U (side 1)."""
        places = inverse(self.pivot_places[side])
        places = np.concatenate([places, places[self.tasks.copied_rows]])
        arrays = panels.copy_columns(self.table, side % self.n_sides, places, self.dtype)
        matrix = csc_array(arrays, shape=(len(self.rows),) * 2)
        matrix.eliminate_zeros()
        return matrix.conj(copy=False) if side and self.conjugates else matrix
