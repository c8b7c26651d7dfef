"""A triangle's layout, together with the ways to share a pass over it among threads."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from mcsparse._cpu.parallel import threads
from mcsparse._cpu.sparse.layout import Layout
from mcsparse._cpu.sparse.survey import Survey
from mcsparse._cpu.sparse.tasks import Queue, plan_tasks

Result = TypeVar("Result")

# In entries. Smaller tasks cost more to hand over than to do; larger ones gain nothing.
_LEAST_TASK_WORK, _MOST_TASK_WORK = 512, 16384
_MOST_FACTOR_WORK = 4096  # an entry takes longer to factor than to sweep
_TASKS_PER_BAND = 8


class _Tasks(NamedTuple):
    table: np.ndarray
    parallelism: float
    counts_rows: bool


class Triangle:
    def __init__(self, pattern: Survey, lower: bool, schedule: str) -> None:
        self.layout = Layout(pattern, lower)
        self._pattern = pattern
        self._fewest_threads = 2 if schedule == "levels" else 1
        self._tasks: dict[str, _Tasks] = {}

    @property
    def nbytes(self) -> int:
        tables = {id(tasks.table): tasks.table for tasks in list(self._tasks.values())}
        return sum(array.nbytes for array in (*self.layout.arrays, *tables.values()))

    def share(
        self, kernel: Callable[[Queue | None], Result], purpose: str, n_threads: int
    ) -> list[Result]:
        """Make one pass to "gather", "scatter" or "factor", on as many threads as it keeps busy."""
        if n_threads > 1:
            tasks = self._tasks_for(purpose)
            n_threads = min(n_threads, max(round(tasks.parallelism), self._fewest_threads))
        if n_threads == 1:
            return [kernel(None)]
        queue = Queue(tasks.table, tasks.counts_rows)
        return threads.run(lambda: kernel(queue), n_threads)

    def _tasks_for(self, purpose: str) -> _Tasks:
        if purpose not in self._tasks:
            if purpose != "factor":
                self._tasks[purpose] = _plan(self.layout, None, purpose == "scatter")
            elif self.layout.is_mostly_sorted:
                # Sorted tiles follow one another, but ranges of rows in their own order overlap.
                self._tasks[purpose] = _plan(self.layout, self._pattern, False)
            else:
                self._tasks[purpose] = self._tasks_for("gather")
        return self._tasks[purpose]


def _plan(layout: Layout, rows: Survey | None, scatters: bool) -> _Tasks:
    # A band of rows depends on the one before, so only its parts can run side by side.
    band_work = layout.mean_bandwidth * (layout.n_entries / layout.n + 2)
    most = _MOST_TASK_WORK if rows is None else _MOST_FACTOR_WORK
    task_work = min(max(int(band_work / _TASKS_PER_BAND), _LEAST_TASK_WORK), most)
    return _Tasks(*plan_tasks(layout, rows, task_work, scatters), rows is not None)
