"""Cut a right-hand side into panels, and gather what the search makes of them."""

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcsparse._arguments import Array, plain_array
from mcsparse._krylov.failure import explain
from mcsparse._krylov.interface import MAX_WIDTH
from mcsparse._krylov.matrix import LinearMap
from mcsparse._krylov.panel import Panel
from mcsparse._krylov.progress import progress_bar
from mcsparse._krylov.search import Search
from mcsparse._krylov.settings import Settings
from mcsparse._krylov.stopping import Verdict

_PANEL_ENTRIES = 2**22  # a method holds several arrays of a panel's size


class Result(NamedTuple):
    x: Array
    residuals: np.ndarray
    verdicts: list[Verdict]
    failure: str | None


def solve_block(
    A: LinearMap,
    search: Search,
    settings: Settings,
    b: Array,
    x0: Array | None,
    callback: Callable[[Array], object] | None,
    progress: bool,
) -> Result:
    """Solve for each column of `b`. After a failure, the later ones keep their guesses."""
    xp, n_columns = A.backend.xp, 1 if b.ndim == 1 else b.shape[1]
    x = None if b.ndim == 1 else xp.zeros(b.shape, A.dtype)
    if x is not None and x0 is not None:
        x[...] = x0
    b_eps = float(np.finfo(np.float32).eps) if b.dtype.char in "fF" else 0.0
    verdicts: list[Verdict] = []
    histories, failure = [], None
    with progress_bar(n_columns) if progress else contextlib.nullcontext() as show:
        while (first := len(verdicts)) < n_columns:
            width = _width(A.n, n_columns - first, search)
            columns = first if width == 1 else slice(first, first + width)
            part, guess = (_part(A, array, columns) for array in (b, x0))
            panel = Panel(A, part, guess, settings.rtol, settings.atol, b_eps)
            panel.callback = callback
            if callback is not None and x is not None:
                panel.callback = functools.partial(_call_back, callback, x, columns)
            panel.progress = show and functools.partial(show, first)
            if not failure:
                search.solve(panel, n_columns - first)
            found, history = panel.finish()
            if b.ndim == 1:
                x = found
            elif x is not None:
                x[:, columns] = found
            histories.append(history)
            verdicts += panel.best.verdicts
            if panel.progress:
                panel.progress(panel)
            if not (failure or panel.is_solved):
                column, reason = explain(panel, search.findings, settings.maxiter)
                where = f" on column {first + column}" if b.ndim == 2 else ""
                failure = f"solve failed{where}: {reason}"
    residuals = histories[0][:, 0] if b.ndim == 1 else _side_by_side(histories)
    return Result(x, residuals, verdicts, failure)


def _width(n: int, columns_left: int, search: Search) -> int:
    if columns_left == 1 or not search.choose(columns_left).serves_blocks:
        return 1
    return min(columns_left, MAX_WIDTH, 8 * max(_PANEL_ENTRIES // (8 * n), 1))


def _part(A: LinearMap, array: Array | None, columns: int | slice) -> Array | None:
    if array is None:
        return None
    return plain_array(array if array.ndim == 1 else array[:, columns], A.dtype, A.backend.xp)


def _call_back(
    callback: Callable[[Array], object], x: Array, columns: int | slice, current: Array
) -> None:
    """The callback sees the result's own array. What it writes there is overwritten or refused."""
    x[:, columns] = current
    view = x.view()
    if isinstance(view, np.ndarray):
        view.flags.writeable = False
    callback(view)


def _side_by_side(histories: list[np.ndarray]) -> np.ndarray:
    """Panels that finish early repeat their last values."""
    length = max(map(len, histories), default=1)
    rows = np.arange(length)
    return np.hstack([np.empty((length, 0)), *(h[rows.clip(max=len(h) - 1)] for h in histories)])
