"""Carries a sparse solver, and so its preconditioner, from the forward pass to the backward one.

A traced graph can pass on only arrays, so a solver is found again by the contents of its matrix. It
is dropped once each solve that promised a derivative has had it. Only the latest few are kept, so a
long chain of different matrices costs set-up time on the way back rather than memory.
"""

import dataclasses
import os
import threading
from collections.abc import Callable
from typing import Any

from mcsparse._arguments import Array
from mcsparse._autodiff.task import Task

CAPACITY = 2


@dataclasses.dataclass(eq=False)
class _Entry:
    key: tuple
    arrays: list[Array]
    solver: Any
    awaited: int = 0  # derivative solves


_entries: list[_Entry] = []
_lock = threading.Lock()


def solver_for(task: Task, n: int, arrays: list[Array], build: Callable[[list[Array]], Any]) -> Any:
    """The kept solver of this matrix, or else ``build(arrays)``."""
    if not (task.is_differentiated or task.is_derivative):
        return build(arrays)
    key = task.system, n, str(arrays[0].device), [(each.shape, each.dtype) for each in arrays]
    entry = next((each for each in _entries[::-1] if _holds(each, key, arrays)), None)
    if entry is None:
        if not task.is_differentiated:
            return build(arrays)
        arrays = [each.copy() for each in arrays]  # their owner may change or free them
        entry = _Entry(key, arrays, build(arrays))
    with _lock:
        entry.awaited = max(entry.awaited - task.is_derivative, 0) + task.is_differentiated
        others = [each for each in _entries if each is not entry]
        _entries[:] = [*others, entry][-CAPACITY:] if entry.awaited else others
    return entry.solver


def _holds(entry: _Entry, key: tuple, arrays: list[Array]) -> bool:
    pairs = zip(entry.arrays, arrays, strict=True)
    return entry.key == key and all((kept == given).all() for kept, given in pairs)


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
