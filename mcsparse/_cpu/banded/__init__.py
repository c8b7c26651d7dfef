"""Banded solves on the CPU: by tiles of systems, from a stored factor, or by partition."""

import numpy as np

from mcsparse._banded.band import Band
from mcsparse._cpu.banded import partition, tiles

Array = np.ndarray

_FEWEST_SHARING = 8  # right-hand sides, and
_SMALLEST_SHARED = 8192  # unknowns, that pay for recording their one matrix's factor
_LONGEST_REPLAYED = 250_000  # beyond, partition solves for one vector faster than a stored factor


def solve(band: Band, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
    """See `BandedKernels.solve`."""
    systems = B.size // band.m
    if systems >= _FEWEST_SHARING and B.size >= _SMALLEST_SHARED and tiles.is_one_matrix(band):
        failed = tiles.solve(band, B, out, workers, tiles.record(band))
    elif partition.pays(band, systems):
        failed = partition.solve(band, B, out, workers)
    else:
        failed = tiles.solve(band, B, out, workers)
    return _is_nan(out) if failed else None


def solve_unscaled(band: Band, x: Array) -> None:
    """Solve in place, in the natural order, with the rows as they are."""
    tiles.solve(band, x, x, 1)


def factor(band: Band, workers: int | None) -> "Factor":
    """See `BandedKernels.factor`."""
    return Factor(band, workers)


class Factor:
    """Only one matrix's factor is stored: those of a batch are slower to read than to compute."""

    def __init__(self, band: Band, workers: int | None) -> None:
        self._band, self._is_one_matrix = band, tiles.is_one_matrix(band)
        self._stored: tiles.Stored | None = None
        # A zero right-hand side gives NaN for just the bad matrices; one entry of each is kept.
        entries = np.zeros(band.batch_shape, band.diagonals[0].dtype)
        shape = (*entries.shape, band.m)
        zeros = np.ndarray(shape, entries.dtype, bytes(entries.itemsize), strides=[0] * len(shape))
        out = np.ndarray(shape, entries.dtype, entries, strides=(*entries.strides, 0))
        self.solve(zeros, out, workers, False)
        self.status = _is_nan(out)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self._stored or ())

    def solve(self, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
        band = self._band
        if not self._is_one_matrix or B.size == band.m > _LONGEST_REPLAYED:
            return solve(band, B, out, workers, report)
        if self._stored is None:
            self._stored = tiles.record(band)
        return _is_nan(out) if tiles.solve(band, B, out, workers, self._stored) else None


def _is_nan(solutions: Array) -> Array:
    return np.isnan(solutions[..., :1])[..., 0]
