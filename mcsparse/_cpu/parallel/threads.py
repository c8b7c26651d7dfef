"""One pool of threads for all nogil kernels. OpenMP would hang a forked child."""

import contextlib
import functools
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def available_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def count(workers: int | None, shares: int) -> int:
    """How many threads to use for work that is worth splitting in at most `shares` parts."""
    if shares < 2:
        return 1
    if workers is None:
        workers = available_cores()
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        if limit.isdecimal() and int(limit) > 0:
            workers = min(workers, int(limit))
    return min(workers, shares)


def run(task: Callable[[], Result], n_threads: int) -> list[Result]:
    """Call `task` on up to `n_threads` threads at once, this one included.

    `task` must draw its work from a shared ticket counter until none is left: a busy pool then
    costs no waiting, since this thread does all that the others have not begun.
    """
    helpers: list[Future[Result]] = []
    try:
        # The pool refuses work at interpreter exit and when no thread can be started.
        with contextlib.suppress(RuntimeError):
            for _ in range(n_threads - 1):
                helpers.append(_pool().submit(task))
        own = task()
    finally:
        started = [helper.result() for helper in helpers if not helper.cancel()]
    return [own, *started]


def start(task: Callable[[], object]) -> None:
    """Offer `task` to another thread. Nothing may depend on its ever being run."""
    with contextlib.suppress(RuntimeError):
        _pool().submit(task)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(os.cpu_count() or 1, 4), thread_name_prefix="mcsparse")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
