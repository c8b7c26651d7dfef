"""Banded solves on the CPU: by tiles of systems, from a stored factor, or by partition."""

import numpy as np

from mcsparse._banded.band import Band, Factorization
from mcsparse._cpu.banded import partition, tiles

Array = np.ndarray

_LONGEST_STORED = 130_000  # beyond, the partitioned solve is faster than a stored factor


def solve(band: Band, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
    """See `Kernels.solve`."""
    systems = B.size // band.m
    if systems >= 8 and B.size >= 8192 and tiles.is_one_matrix(band):
        failed = tiles.solve(band, B, out, workers, tiles.record(band))
    elif systems <= 4 and band.m >= 24_000 * systems:  # too few for the lanes, long enough to cut
        failed = partition.solve(band, B, out, workers)
    else:
        failed = tiles.solve(band, B, out, workers)
    return _is_nan(out) if failed else None


def factor(band: Band, workers: int | None) -> Factorization:
    """See `Kernels.factor`."""
    if band.m <= _LONGEST_STORED and tiles.is_one_matrix(band):
        return _Stored(band)
    return _Recomputed(band, workers)


def _is_nan(solutions: Array) -> Array:
    return np.isnan(solutions[..., :1])[..., 0]


class _Stored:
    """The steps and the upper factor of one matrix."""

    def __init__(self, band: Band) -> None:
        self._band = band
        self._stored = steps, upper = tiles.record(band)
        self.nbytes = steps.nbytes + upper.nbytes
        healthy = np.isfinite(steps[:, 0]).all() and np.isfinite(upper).all()
        self.failed = np.full(band.batch_shape, not healthy)

    def solve(self, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
        failed = tiles.solve(self._band, B, out, workers, self._stored)
        return _is_nan(out) if failed else None


class _Recomputed:
    """A batch's factors are larger than its matrices, and slower to read than to compute again."""

    nbytes = 0

    def __init__(self, band: Band, workers: int | None) -> None:
        self._band = band
        # A zero right-hand side gives NaN for just the bad matrices; one entry of each is kept.
        entries = np.zeros(band.batch_shape, band.diagonals[0].dtype)
        shape = (*entries.shape, band.m)
        out = np.lib.stride_tricks.as_strided(entries, shape, (*entries.strides, 0))
        solve(band, np.broadcast_to(entries.dtype.type(0), shape), out, workers, False)
        self.failed = _is_nan(out)

    def solve(self, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
        return solve(self._band, B, out, workers, report)
