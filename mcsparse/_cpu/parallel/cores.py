"""How many cores a call may use when the caller does not say."""

import functools
import inspect
import math
import os
import sys
import threading
from pathlib import Path, PurePosixPath


def default_workers() -> int:
    """This process's cores, capped by OMP_NUM_THREADS; or 1 where Dask already fills them."""
    if "dask" in sys.modules and _is_in_dask_worker():
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = available_cores()
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


def available_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_quota()))


@functools.cache
def cpu_quota(root: str = "/") -> float:
    """The cores' worth of time that Linux's control groups allow; inf if there is no limit."""
    quota = math.inf
    for line in _read(Path(root, "proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        # Each ancestor's limit binds too, and a container sees its own group as the top one.
        path = PurePosixPath(group.lstrip("/"))
        for level in path, *path.parents:
            folder = Path(root, "sys/fs/cgroup", controllers, level)
            words = " ".join(_read(folder / name) for name in names).split()
            if len(words) == 2 and words[0].isdecimal():  # no limit reads "max" or "-1"
                quota = min(quota, int(words[0]) / int(words[1]))
    return quota


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _is_in_dask_worker() -> bool:
    """Dask's local schedulers leave no mark on their workers, other than the call stack."""
    processes = sys.modules.get("multiprocessing")
    is_child = processes is not None and processes.parent_process() is not None
    if threading.current_thread() is threading.main_thread() and not is_child:
        return False
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(("dask.", "distributed.")):
            return True
        frame = frame.f_back
    return False
