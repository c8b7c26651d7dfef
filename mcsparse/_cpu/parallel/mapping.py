"""Apply a function to independent items on several threads."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from mcsparse._cpu.parallel import threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int | None
) -> list[Result]:
    """`function` of each item. An exception or Ctrl-C drops the items that have not begun."""
    n_threads = threads.count(workers, len(items))
    if n_threads == 1:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    waiting = deque([*range(len(items)), *[-1] * n_threads])

    def work() -> None:
        try:
            while (index := waiting.popleft()) >= 0:
                results[index] = function(items[index])
        except BaseException:
            waiting.extendleft([-1] * n_threads)
            raise

    threads.run(work, n_threads)
    return [results[index] for index in range(len(items))]
