"""Wide bands that are too few to fill the lanes go to LAPACK, one matrix at a time."""

import math

import numpy as np
from scipy.linalg import get_lapack_funcs

from mcsparse._banded.band import DOUBTFUL, FAILED, MARGIN, SOLVED, UNSOLVED, Band
from mcsparse._cpu.banded import tiles

Array = np.ndarray

_UPDATES_PER_MATRIX = 200  # in one row: each matrix of a batch makes the lanes pay up to here,
_MOST_UPDATES = 12_000  # until their window outgrows the cache


def pays(band: Band, batch: tuple[int, ...]) -> bool:
    """Whether LAPACK is the faster way, for right-hand sides with these batch axes."""
    updates = (band.lower + (band.block > 1) / 2) * len(band.diagonals) * band.block**2
    if updates < _UPDATES_PER_MATRIX or band.periodic or band.method != "pivot":
        return False
    matrices = 1 if tiles.is_one_matrix(band) else math.prod(batch)
    return updates >= min(_UPDATES_PER_MATRIX * matrices**2, _MOST_UPDATES)


def solve(band: Band, B: Array, out: Array, equilibrates: bool = True) -> Array | None:
    """As `BandedKernels.solve`."""
    if tiles.is_one_matrix(band):
        return Factor(tiles.matrix_at(band, ()), equilibrates).solve(B, out)
    status = np.zeros(tiles.batch_of(band, B), np.uint8)
    for index in np.ndindex(status.shape):
        factor = Factor(tiles.matrix_at(band, index), equilibrates)
        status[index] = factor.solve(B[index], out[index]) or SOLVED
    return status if status.any() else None


class Factor:
    """The factors of one equilibrated matrix."""

    def __init__(self, band: Band, equilibrates: bool = True) -> None:
        dtype, p = band.diagonals[0].dtype, band.block
        self._band, self._equilibrates, self._eps = band, equilibrates, np.finfo(dtype).eps
        self._widths = lower, upper = (band.lower + 1) * p - 1, (band.upper + 1) * p - 1
        ab = np.zeros((band.m * p, 2 * lower + upper + 1), dtype)
        self._scales = np.zeros(band.m * p, self._eps.dtype)
        job = tiles.matrix_job(band)
        if not equilibrates:
            job.keep_scales()
        job.pack(ab, self._scales)
        gbtrf, self._gbtrs = get_lapack_funcs(("gbtrf", "gbtrs"), dtype=dtype)
        self._lu, self._swaps, _ = gbtrf(ab.T, lower, upper, overwrite_ab=True)
        self.nbytes = ab.nbytes + self._scales.nbytes + self._swaps.nbytes
        self.status = self._screen() if equilibrates else SOLVED
        if not self._lu[lower + upper].all():
            self.status = FAILED

    def _screen(self) -> int:
        """The status of the matrix, from its pivots and an irregular right-hand side."""
        probe = np.sin(np.arange(len(self._scales), dtype=float) ** 2) + 1
        largest = abs(self._substitute(probe[:, None].astype(self._lu.dtype))).max()
        if not np.isfinite(largest) and not np.isfinite(self._lu).all():
            return FAILED
        if abs(self._lu[sum(self._widths)]).min() < np.sqrt(self._eps):
            return UNSOLVED
        return SOLVED if largest < 1 / (MARGIN * self._eps) else DOUBTFUL

    def _substitute(self, columns: Array) -> Array:
        return self._gbtrs(self._lu, *self._widths, columns, self._swaps, overwrite_b=True)[0]

    def solve(self, B: Array, out: Array) -> Array | None:
        """As `BandedKernels.solve`."""
        status = np.full(tiles.batch_of(self._band, B), self.status, np.uint8)
        if self.status == FAILED:
            out[...] = np.nan
        if self.status in (FAILED, UNSOLVED):
            return status
        with np.errstate(all="ignore"):
            b = np.multiply(B.reshape(-1, len(self._scales)), self._scales, order="C")
        x = self._substitute(b.T).T
        finite = np.isfinite(x).all(1).reshape(status.shape)
        if finite.all() or not self._equilibrates:
            out[...] = x.reshape(out.shape)
            return status if self.status else None
        out[finite], status[~finite] = x.reshape(out.shape)[finite], UNSOLVED
        return status
