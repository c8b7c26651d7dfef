"""Wide bands that are too few to fill the lanes, one matrix at a time; see columns.pxi."""

import math

import numpy as np
from scipy.linalg import get_lapack_funcs

from mcsparse._banded.band import FAILED, SOLVED, UNSOLVED, Band
from mcsparse._cpu.banded import tiles

Array = np.ndarray

_UPDATES_PER_MATRIX = 60  # in one row: each matrix of a batch makes the lanes pay up to here,
_MOST_UPDATES = 12_000  # until their window outgrows the cache
_WIDEST_UNBLOCKED = 64  # rows below the diagonal; beyond, LAPACK's blocked factorization wins


def pays(band: Band, batch: tuple[int, ...]) -> bool:
    """Whether this is the faster way, for right-hand sides with these batch axes."""
    updates = (band.lower + (band.block > 1) / 2) * len(band.diagonals) * band.block**2
    if updates < _UPDATES_PER_MATRIX or band.periodic or band.method != "pivot":
        return False
    matrices = 1 if not batch or tiles.is_one_matrix(band) else math.prod(batch)
    return updates >= min(_UPDATES_PER_MATRIX * matrices**3, _MOST_UPDATES)


def solve(band: Band, B: Array, out: Array, equilibrates: bool = True) -> Array | None:
    """As `BandedKernels.solve`."""
    batch = tiles.batch_of(band, B)
    if not batch:
        return Factor(band, equilibrates).solve(B, out)
    if tiles.is_one_matrix(band):
        return Factor(tiles.matrix_at(band, ()), equilibrates).solve(B, out)
    status = np.zeros(batch, np.uint8)
    for index in np.ndindex(batch):
        factor = Factor(tiles.matrix_at(band, index), equilibrates)
        status[index] = factor.solve(B[index], out[index]) or SOLVED
    return status if status.any() else None


class Factor:
    """The factors of one matrix, whose diagonals have no batch axes."""

    def __init__(self, band: Band, equilibrates: bool = True) -> None:
        dtype = band.diagonals[0].dtype
        kernels, nothing = tiles.kernels(dtype, "avx2"), tiles.zeros(band, ())
        job = kernels.Job(band, nothing, nothing, False)
        if not equilibrates:
            job.keep_scales()
        is_blocked = band.lower * band.block > _WIDEST_UNBLOCKED
        gbtrf = get_lapack_funcs("gbtrf", dtype=dtype) if is_blocked else None
        self._band, self._equilibrates = band, equilibrates
        self._factor = kernels.ColumnFactor(job, dtype, gbtrf)
        self.status: int = self._factor.status
        if not equilibrates and self.status != FAILED:
            self.status = SOLVED

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self._factor.arrays)

    def solve(self, B: Array, out: Array) -> Array | None:
        """As `BandedKernels.solve`."""
        x, is_finite = B, True
        if self.status == FAILED:
            out[...] = np.nan
        elif self.status != UNSOLVED:
            x = B.copy()
            is_finite = self._factor.solve(x) or not self._equilibrates
            if is_finite:
                out[...] = x
        if is_finite and self.status == SOLVED:
            return None
        status = np.full(tiles.batch_of(self._band, B), self.status, np.uint8)
        if not is_finite:
            good = np.isfinite(x).reshape(*status.shape, -1).all(-1)
            out[good], status[~good] = x[good], UNSOLVED
        return status
