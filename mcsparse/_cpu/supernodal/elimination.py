"""Set up the numerical elimination of eliminate.pyx, and share it among threads."""

import functools
from typing import NamedTuple

import numpy as np

from mcsparse._cpu import isa
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.supernodal import panels
from mcsparse._cpu.supernodal.structure import (
    Layout,
    Supernodes,
    cut_tasks,
    dot,
    queue_by,
    widths_of,
)
from mcsparse._cpu.supernodal.symbolic import inverse

_ENLARGED, _FAILED = 2, 3  # what became of a pivot, as in workspace.pxi
_STOPPED = 16  # in the counters

_MAX_SPAN = 96  # as in layout.pxd
_WIDTHS = (0.05, 2), (5e-3, 4), (5e-5, 8), (5e-7, 16), (0, 32)  # from each drop_tol up

# Work is estimated in nanoseconds, of which only the ratios matter.
_WORK_PER_THREAD = 500e3
_MIN_TASK_WORK = 30e3
_N_SUBTREES = 256
_MAX_CHAINS = 4096
_FIRST_TASK = np.zeros(1, np.int32)


Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # indptr, indices and doubles


class ScaledMatrix(NamedTuple):
    """``row_scale[:, None] * A * column_scale``, to be factored as ``[rows][:, columns]`` of it."""

    by_rows: Arrays
    by_columns: Arrays | None  # None if it is symmetric
    row_scale: np.ndarray
    column_scale: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    is_hermitian: bool = False
    has_positive_diagonal: bool = False  # as well, so that a zero pivot may mark a null vector


class Rules(NamedTuple):
    """What to drop, and how to treat the diagonal."""

    drop_tol: float
    max_entries: float
    modified: float
    shift: float
    must_be_definite: bool
    is_narrowed: bool  # whether the factor will be stored in single precision


class Problem:
    """The state that the threads of one elimination share, and then its result."""

    def __init__(self, A: ScaledMatrix, supernodes: Supernodes, rules: Rules) -> None:
        n, dtype = len(A.rows), A.by_rows[2].dtype
        layout = Layout.of(supernodes, _max_width(supernodes, rules, A))
        n_panels = len(layout.heights)
        self.matrix, self.layout, self.rules = A, layout, rules
        self.conjugates = A.is_hermitian and dtype.kind == "c"
        places = inverse(A.rows)
        self.lines = [
            (*(A.by_columns or A.by_rows), A.columns, places, A.column_scale, A.row_scale)
        ]
        if A.by_columns is not None:
            places = places if A.rows is A.columns else inverse(A.columns)
            self.lines.append((*A.by_rows, A.rows, places, A.row_scale, A.column_scale))
        self.max_width = layout.max_width
        self.max_slots = layout.max_width + layout.max_height
        self._entries, self.allowances = supernodes.entries, None
        if rules.max_entries < n + len(self.lines) * supernodes.entries:
            widths = widths_of(layout.starts)
            budget = (rules.max_entries - n) / len(self.lines) - dot(widths, widths - 1) / 2
            self.allowances = _allowances(widths, layout.heights, budget)
        self._weight = len(self.lines) * (3 if dtype.kind == "c" else 1)
        self._work = 15 * n + self._weight * (4 * supernodes.entries + supernodes.products / 20)
        self.kept_vector = self.compensation = None
        if rules.modified:
            self.kept_vector = 1 / A.column_scale[A.columns]
            self.compensation = np.zeros(2 * n, np.int64)
        self.panels, self.inboxes = panels.new_table(n_panels), np.zeros(n_panels, np.int64)
        self.pivots, self.outcomes = np.empty(n, dtype), np.zeros(n, np.int8)
        self.row_pivots, self.column_pivots = np.empty(n, np.int32), np.empty(n, np.int32)
        self.counters = np.zeros(2 * _STOPPED, np.int64)
        self.memory: list[list[np.ndarray]] = [[], [], [], []]  # for each side, rows and scratch

    def run(self, workers: int | None) -> int | None:
        """Eliminate. Returns the place of a pivot that failed: the first, if `workers` is 1."""
        n_threads, n_panels = (
            threads.count(workers, int(self._work / _WORK_PER_THREAD)),
            len(self.panels),
        )
        entries, rows = float(self._entries), self._entries / 2
        self.task_starts, self.queue = np.array([0, n_panels], np.int32), _FIRST_TASK
        if self._work > 2 * _WORK_PER_THREAD:
            entries, rows, work = self._estimate()
            n_threads = min(n_threads, int(work.sum() / _WORK_PER_THREAD) or 1)
        if n_threads > 1:
            self.task_starts, levels = self.cut_tasks(work)
            self.queue = queue_by(levels)
        self.finished = np.zeros(len(self.queue), np.int64)
        values = entries * self.pivots.itemsize
        sizes = values, values, 4 * rows, 8 * n_panels
        share = 0.25 if self.rules.is_narrowed else 1  # blocks are then freed one by one
        self.block_bytes = [int(size * share / n_threads) + 1024 for size in sizes]
        kernel = isa.load("mcsparse._cpu.supernodal.eliminate").eliminate
        if n_threads == 1:
            kernel(self)
        else:
            threads.run(functools.partial(kernel, self), n_threads)
        self.memory.pop()
        return int((self.outcomes == _FAILED).argmax()) if self.counters[_STOPPED] else None

    def enlarged_columns(self) -> np.ndarray:
        """Those whose pivots were too small for their rows and columns."""
        return self.matrix.columns[self.column_pivots[self.outcomes == _ENLARGED]]

    def cut_tasks(self, work: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = work.sum()
        subtree_work = max(total / _N_SUBTREES, _MIN_TASK_WORK)
        chain_work = max(total / _MAX_CHAINS, _MIN_TASK_WORK / 2)
        return cut_tasks(self.layout.lowest, work, subtree_work, chain_work)

    def _estimate(self) -> tuple[float, float, np.ndarray]:
        """The likely entries on a side, the full rows, and each panel's work."""
        widths, heights = widths_of(self.layout.starts), self.layout.heights.astype(float)
        if self.rules.drop_tol:
            heights = np.minimum(heights, 4 * self.rules.drop_tol**-0.3)
        if self.allowances is not None:
            heights = np.minimum(heights, self.allowances / widths)
        size = heights + widths / 2
        work = 100 + 15 * size + self._weight * widths * size * (2 + size / 40)
        return dot(widths, size), heights.sum(), work


def _max_width(supernodes: Supernodes, rules: Rules, A: ScaledMatrix) -> int:
    """Wide panels are fast, but a row that is kept for one entry brings all its others along."""
    width = _MAX_SPAN * 8 // A.by_rows[2].itemsize
    if rules.drop_tol:
        width = min(width, next(w for least, w in _WIDTHS if rules.drop_tol >= least))
    n, n_sides = len(A.rows), 1 + (A.by_columns is not None)
    if rules.max_entries < n + n_sides * supernodes.entries:
        width = min(width, max(int(rules.max_entries / (n * n_sides * 4)), 1))
    return width


def _allowances(widths: np.ndarray, heights: np.ndarray, budget: float) -> np.ndarray:
    """Share out the entries of the full rows, by one limit on all heights.

    A panel leaves what it does not use to its parent, so the outcome never depends on timing.
    """
    columns_of_height = np.bincount(heights, widths)
    columns_reaching = np.cumsum(columns_of_height[::-1])[::-1]
    entries_up_to = np.cumsum(columns_reaching) - columns_reaching[0]
    limit = np.interp(budget, entries_up_to, np.arange(len(entries_up_to)))
    return (widths * np.minimum(heights, limit)).astype(np.int64)
