"""Whether to give each program a tile of consecutive rows.

A result reaches another program several times more slowly than a warp of its own. Tiles keep most
steps of a long chain inside one program, but pay only if many of them are at work at once.
"""

import functools

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda.launch import ceil_div, multiprocessors
from mcsparse._cuda.sparse.levels import Levels

# Microseconds on an H100; only their ratios matter.
_BETWEEN_PROGRAMS = 1.0
_WITHIN_PROGRAM = 0.2
_TASK = 0.08  # of a busy multiprocessor

_FEWEST_ENTRIES = 4096  # in a tile, counting the diagonal
_ENTRIES_PER_TASK = 100
_SAMPLES = 32  # from each tile


def tile_rows(levels: Levels, n_entries: int) -> int | None:
    """The rows in a tile, or None where it is faster to go level by level."""
    n, n_levels = len(levels.of_rows), levels.n_levels
    work = n_entries + n
    n_tiles = min(multiprocessors(), ceil_div(work, _FEWEST_ENTRIES), n)
    busy_time = _TASK * work / _ENTRIES_PER_TASK
    untiled = max(n_levels * _BETWEEN_PROGRAMS, busy_time / multiprocessors())
    if n_levels <= n_tiles:
        return None
    overlap = max(_spans(levels.of_rows, n_tiles).sum() / n_levels, 1)
    tiled = n_tiles * _BETWEEN_PROGRAMS + max(n_levels * _WITHIN_PROGRAM, busy_time / overlap)
    return ceil_div(n, n_tiles) if tiled < untiled else None


def _spans(levels: Array, n_tiles: int) -> np.ndarray:
    """About how many levels each tile is at work for. Quartiles ignore its stray rows."""
    rows = (_fractions(n_tiles * _SAMPLES) * len(levels)).astype(np.int32)
    sample = CUDA.to_host(levels.take(CUDA.xp.asarray(rows))).reshape(n_tiles, _SAMPLES)
    sample.sort(axis=1)
    return 2 * (sample[:, 3 * _SAMPLES // 4] - sample[:, _SAMPLES // 4]) + 1


@functools.cache
def _fractions(count: int) -> np.ndarray:
    """Spread over [0, 1) with a jitter, since a regular stride could fall in step with a grid."""
    steps = np.arange(count)
    return (steps + steps * steps * 0.618034 % 1) / count
