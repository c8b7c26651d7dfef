"""One pool of threads for all nogil kernels. OpenMP would hang a forked child."""

import contextlib
import functools
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from mcsparse._cpu.parallel.cores import default_workers

Result = TypeVar("Result")


def count(workers: int | None, shares: int) -> int:
    """How many threads to use for work that is worth splitting in at most `shares` parts."""
    return 1 if shares < 2 else min(workers or default_workers(), shares)


def run(task: Callable[[], Result], n_threads: int) -> list[Result]:
    """Call `task` on up to `n_threads` threads at once, this one included.

    `task` must draw its work from a shared ticket counter until none is left: a busy pool then
    costs no waiting, since this thread does all that the others have not begun.
    """
    # The futures are our own: a pool that cannot start a thread returns none, yet keeps the work.
    helpers: list[Future[Result]] = [Future() for _ in range(n_threads - 1)]
    offered = [task]

    def help_with(helper: Future[Result]) -> None:
        if helper.set_running_or_notify_cancel():
            try:
                helper.set_result(offered[0]())
            except BaseException as error:
                helper.set_exception(error)

    try:
        for helper in helpers:
            start(functools.partial(help_with, helper))
        own = task()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        for helper in started:
            helper.exception()  # waits
        offered.clear()  # work that is still queued must not keep the caller's arrays
    return [own, *(helper.result() for helper in started)]


def start(task: Callable[[], object]) -> None:
    """Offer `task` to another thread. Nothing may depend on its ever being run."""
    with contextlib.suppress(RuntimeError):  # at interpreter exit, or if no thread can start
        _pool().submit(task)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(os.cpu_count() or 1, 4), thread_name_prefix="mcsparse")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
