"""Banded solves on the CPU: by tiles of systems, from a stored factor, in chunks or by columns."""

import numpy as np

from mcsparse._banded.band import FAILED, SOLVED, Band
from mcsparse._cpu.banded import overlap, partition, tiles, wide

Array = np.ndarray

_SMALL = 6000  # unknowns, below which a narrow band has only one way
_WIDEST_OVERLAPPED = 16  # beyond, lanes along the columns are faster
_FEWEST_SHARING = 8  # right-hand sides, and
_SMALLEST_SHARED = 8192  # unknowns, that pay for recording their one matrix's factor
_LONGEST_REPLAYED = 250_000  # beyond, partition solves for one vector faster than a stored factor


def solve(band: Band, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
    """See `BandedKernels.solve`."""
    if B.size < _SMALL and len(band.diagonals) * band.block <= 5:
        return tiles.run(tiles.new_job(band, B, out, report), workers)
    systems = B.size // (band.m * band.block)
    shares = systems >= _FEWEST_SHARING and B.size >= _SMALLEST_SHARED and tiles.is_one_matrix(band)
    if not shares and band.lower <= _WIDEST_OVERLAPPED and overlap.solve(band, B, out, workers):
        return None
    replays = shares and systems > band.lower * band.block
    if not replays and wide.pays(band, tiles.batch_of(band, B)):
        return wide.solve(band, B, out)
    if shares:
        stored, status = tiles.record(band)
        if status <= FAILED:
            return tiles.replay(band, stored, B, out, workers, report)
    elif partition.pays(band, systems):
        return partition.solve(band, B, out, workers, report)
    return tiles.run(tiles.new_job(band, B, out, report), workers)


def solve_unscaled(band: Band, x: Array) -> None:
    """Solve in place, in the natural order, with the rows as they are. A zero pivot gives NaN."""
    if wide.pays(band, tiles.batch_of(band, x)):
        wide.solve(band, x, x, equilibrates=False)
    else:
        job = tiles.new_job(band, x, x)
        job.keep_scales()
        tiles.run(job, 1)


def factor(band: Band, workers: int | None) -> "Factor":
    """See `BandedKernels.factor`."""
    return Factor(band, workers)


class Factor:
    """Only one matrix's factor is stored: those of a batch are slower to read than to compute."""

    def __init__(self, band: Band, workers: int | None) -> None:
        self._band, self._replays = band, tiles.is_one_matrix(band)
        self._stored: tiles.Stored | None = None
        self._wide: wide.Factor | None = None
        self.status = np.zeros(band.batch_shape, np.uint8)
        if wide.pays(band, self.status.shape):
            for index in [()] if self._replays else np.ndindex(self.status.shape):
                factor = wide.Factor(tiles.matrix_at(band, index))
                self.status[index], self._wide = factor.status, factor if self._replays else None
        elif self._replays and not self._is_long():
            self._stored, self.status[...] = tiles.record(band)
        elif (status := tiles.run(tiles.matrix_job(band), workers)) is not None:
            self.status = status
        # Replaying screens nothing, so it serves only a matrix that is beyond doubt.
        self._replays = self._replays and int(self.status.max()) in (SOLVED, FAILED)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self._stored, self._wide) if each is not None)

    def solve(self, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
        band = self._band
        if self._wide is not None:
            return self._wide.solve(B, out)
        if not self._replays or (B.size == band.m and self._is_long()):
            return solve(band, B, out, workers, report)
        if self._stored is None:
            self._stored = tiles.record(band)[0]
        return tiles.replay(band, self._stored, B, out, workers, report)

    def _is_long(self) -> bool:
        return self._band.m > _LONGEST_REPLAYED and partition.pays(self._band, 1)
