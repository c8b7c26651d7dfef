"""Set up the numerical elimination of eliminate.pyx, and share it among threads."""

import functools
from typing import NamedTuple

import numpy as np

from mcsparse._cpu import isa
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.supernodal import panels
from mcsparse._cpu.supernodal.structure import Layout, cut_tasks, dot, inverse, queue_by, widths_of

REPLACED, FAILED = 1, 2  # what became of a pivot
_STOPPED = 16  # in the counters

# Work is estimated in nanoseconds, of which only the ratios matter.
_WORK_PER_THREAD = 250e3
_MIN_TASK_WORK = 30e3
_N_SUBTREES = 256
_MAX_CHAINS = 4096


class ScaledMatrix(NamedTuple):
    """``row_scale[:, None] * A * column_scale``, to be factored as ``[rows][:, columns]`` of it."""

    by_rows: tuple[np.ndarray, np.ndarray, np.ndarray]  # indptr, indices and doubles
    by_columns: tuple[np.ndarray, np.ndarray, np.ndarray] | None  # None if it is symmetric
    is_hermitian: bool
    row_scale: np.ndarray
    column_scale: np.ndarray
    rows: np.ndarray
    columns: np.ndarray


class Rules(NamedTuple):
    """What to drop, and what to do with small pivots."""

    drop_tol: float = 0.0
    max_entries: float = np.inf
    modified: float = 0.0
    shift: float = 0.0
    is_presumed_definite: bool = False  # a zero pivot marks a null vector
    must_be_definite: bool = False  # so does that, and a negative one is a failure


class Problem:
    """The state that the threads of one elimination share, and then its result."""

    def __init__(self, A: ScaledMatrix, layout: Layout, rules: Rules, dtype: np.dtype) -> None:
        n, n_panels = len(A.rows), len(layout.heights)
        self.matrix, self.layout, self.rules = A, layout, rules
        self.conjugates = A.is_hermitian and dtype.kind == "c"
        self.epsilon = float(np.finfo(dtype).eps)
        columns = A.by_columns or A.by_rows
        self.lines = [(*columns, A.columns, inverse(A.rows), A.column_scale, A.row_scale)]
        if A.by_columns is not None:
            self.lines.append((*A.by_rows, A.rows, inverse(A.columns), A.row_scale, A.column_scale))
        self.widths = widths = widths_of(layout.starts)
        self.max_width = int(widths.max(initial=1))
        self.max_slots = self.max_width + int(layout.heights.max(initial=0))
        self.allowances = _allowances(widths, layout.heights, rules.max_entries, len(self.lines))
        self.kept_vector = self.compensation = None
        if rules.modified:
            self.kept_vector = 1 / A.column_scale[A.columns]
            self.compensation = np.zeros(2 * n, np.int64)
        self.panels, self.inboxes = panels.new_table(n_panels), np.zeros(n_panels, np.int64)
        self.pivots, self.outcomes = np.empty(n, dtype), np.zeros(n, np.int8)
        self.row_pivots, self.column_pivots = np.empty(n, np.int32), np.empty(n, np.int32)
        self.counters = np.zeros(2 * _STOPPED, np.int64)
        self.memory: list[np.ndarray] = []  # of the panels
        self.scratch: list[np.ndarray] = []

    def run(self, workers: int | None) -> int | None:
        """Eliminate. Returns the place of a pivot that failed: the first, if `workers` is 1."""
        heights, work = self._estimate()
        total = float(work.sum())
        n_threads = threads.count(workers, int(total / _WORK_PER_THREAD))
        self.task_starts, levels = self.cut_tasks(work) if n_threads > 1 else self._one_task()
        self.queue, self.finished = queue_by(levels), np.zeros(len(levels), np.int64)
        values = dot(self.widths, heights + self.widths / 2) * self.pivots.itemsize / n_threads
        sizes = values, values, 4 * heights.sum() / n_threads, 8 * len(heights) / n_threads
        self.block_bytes = [int(min(size, 2**26)) + 1024 for size in sizes]
        precision = "double" if self.epsilon < 1e-10 else "single"
        kernel = isa.load(f"mcsparse._cpu.supernodal.eliminate_{precision}").eliminate
        threads.run(functools.partial(kernel, self), n_threads)
        self.scratch.clear()
        return int((self.outcomes == FAILED).argmax()) if self.counters[_STOPPED] else None

    def cut_tasks(self, work: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = work.sum()
        subtree_work = max(total / _N_SUBTREES, _MIN_TASK_WORK)
        chain_work = max(total / _MAX_CHAINS, _MIN_TASK_WORK / 2)
        return cut_tasks(self.layout.lowest, work, subtree_work, chain_work)

    def _one_task(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([0, len(self.panels)], np.int32), np.zeros(1, np.int32)

    def _estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """Each panel's likely height and work."""
        heights = self.layout.heights.astype(float)
        if self.rules.drop_tol:
            heights = np.minimum(heights, 4 * self.rules.drop_tol**-0.3)
        if self.allowances is not None:
            heights = np.minimum(heights, self.allowances / self.widths)
        size = heights + self.widths / 2
        weight = len(self.lines) * (3 if self.pivots.dtype.kind == "c" else 1)
        return heights, 100 + 15 * size + weight * self.widths * size * (2 + size / 40)


def _allowances(
    widths: np.ndarray, heights: np.ndarray, max_entries: float, n_sides: int
) -> np.ndarray | None:
    """Share out the entries by one limit on all heights; None if the complete factor fits.

    A panel leaves what it does not use to its parent, so the outcome never depends on timing.
    """
    if max_entries == np.inf:
        return None
    budget = max((max_entries - widths.sum()) / n_sides - dot(widths, widths - 1) / 2, 0)
    if dot(widths, heights) <= budget:
        return None
    columns_of_height = np.bincount(heights, widths)
    columns_reaching = np.cumsum(columns_of_height[::-1])[::-1]
    entries_up_to = np.cumsum(columns_reaching) - columns_reaching[0]
    limit = np.interp(budget, entries_up_to, np.arange(len(entries_up_to)))
    return (widths * np.minimum(heights, limit)).astype(np.int64)
