"""A triangle's layout, together with the ways to share a pass over it among threads."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from mcsparse._cpu import threads
from mcsparse._cpu.sparse.layout import Layout
from mcsparse._cpu.sparse.tasks import Queue, plan_tasks

Result = TypeVar("Result")

# In entries. Smaller tasks cost more to hand over than to do; larger ones gain nothing.
_TASK_WORK_RANGE = (512, 16384)
_TASKS_PER_BAND = 8


class Triangle:
    def __init__(self, layout: Layout, schedule: str) -> None:
        self.layout = layout
        self._always_shares = schedule == "levels"
        self._task_tables: dict[bool, tuple[np.ndarray, float]] = {}

    @property
    def nbytes(self) -> int:
        tables = (tasks for tasks, _ in list(self._task_tables.values()))
        return sum(array.nbytes for array in (*self.layout.arrays, *tables))

    def share(
        self, kernel: Callable[[Queue | None], Result], n_threads: int, scatters: bool = False
    ) -> list[Result]:
        """Make one pass with `kernel`, on as many of `n_threads` as the levels keep busy."""
        if n_threads > 1:
            tasks, parallelism = self._tasks(scatters)
            n_threads = min(n_threads, max(round(parallelism), 2 if self._always_shares else 1))
        if n_threads == 1:
            return [kernel(None)]
        queue = Queue(tasks)
        return threads.run(lambda: kernel(queue), n_threads)

    def _tasks(self, scatters: bool) -> tuple[np.ndarray, float]:
        if scatters not in self._task_tables:
            layout = self.layout
            # A band of rows depends on the one before, so only its parts can run side by side.
            band_work = layout.mean_reach * (layout.n_entries / layout.n + 2)
            task_work = int(np.clip(band_work / _TASKS_PER_BAND, *_TASK_WORK_RANGE))
            self._task_tables[scatters] = plan_tasks(layout, task_work, scatters)
        return self._task_tables[scatters]
