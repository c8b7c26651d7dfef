"""A few systems of a batch, copied to the host, and plain array arithmetic on them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import Backend
from mcsparse._banded import arrange
from mcsparse._banded.band import Band
from mcsparse._cpu.banded import solve_unscaled

_ENTRIES_AT_ONCE = 1 << 18


class Matrices(NamedTuple):
    """Banded matrices in one array. Their vectors have the axes (system, row, unknown)."""

    # By (diagonal, system, row of blocks, row, column); zero outside the matrix.
    entries: np.ndarray
    lower: int
    periodic: bool
    dtype: np.dtype  # the caller's; the entries are in double precision, which has room to spare

    def select(self, systems: np.ndarray) -> "Matrices":
        """`systems` is a mask."""
        return self if systems.all() else self._replace(entries=self.entries[:, systems])

    def magnitudes(self) -> "Matrices":
        return self._replace(entries=abs(self.entries))

    def scaled(self, factors: np.ndarray) -> "Matrices":
        """With each row multiplied by its entry of the vectors `factors`."""
        return self._replace(entries=self.entries * factors[..., None])

    def row_scales(self) -> np.ndarray:
        """The powers of two that equilibrate the rows."""
        return reciprocal_power(abs(self.entries).max(0).max(-1))

    def transposed(self) -> "Matrices":
        moved = [np.roll(each, k, 1) for k, each in enumerate(self.entries, -self.lower)]
        entries = np.stack(moved[::-1]).swapaxes(-1, -2)
        return self._replace(entries=entries, lower=len(moved) - 1 - self.lower)

    def times(self, x: np.ndarray) -> np.ndarray:
        count, _, m, _, _ = self.entries.shape
        padded = x.take(np.arange(-self.lower, m + count - 1 - self.lower), 1, mode="wrap")
        shifted = np.ndarray(
            (count, *x.shape), x.dtype, padded, 0, (padded.strides[1], *padded.strides)
        )
        return np.einsum("ksmij,ksmj->smi", self.entries, shifted)

    def solve(self, b: np.ndarray, method: str) -> np.ndarray:
        """Eliminate with the rows as they are. A system with a zero pivot gives NaN."""
        _, _, m, block, _ = self.entries.shape
        diagonals = self.entries if block > 1 else self.entries[..., 0, 0]
        band = Band(tuple(diagonals), m, self.periodic, method, self.lower, block)
        x = np.array(b, self.entries.dtype, order="C")
        solve_unscaled(arrange.to_solve(np, band, "N"), x if block > 1 else x[..., 0])
        return x


def reciprocal_power(sizes: np.ndarray) -> np.ndarray:
    """The powers of two that take `sizes` to between 1 and 2, as far as their type allows."""
    exponents = np.frexp(np.maximum(sizes, np.finfo(sizes.dtype).smallest_normal))[1]
    return np.ldexp(sizes.dtype.type(1), 1 - exponents)


class Selection:
    """Some systems of a batch: `positions` has one row for each, as `numpy.argwhere` gives it."""

    def __init__(
        self, backend: Backend, band: Band, batch: tuple[int, ...], positions: Array
    ) -> None:
        self._backend, self._band, self._batch, self.positions = backend, band, batch, positions
        self._wide_dtype = np.promote_types(band.diagonals[0].dtype, np.float64)
        # A first axis of length 1 lets a batch without axes be indexed like any other.
        columns = (np.zeros(len(positions), np.intp), *positions.T)
        self._index = tuple(map(backend.xp.asarray, columns))

    def parts(self) -> Iterator["Selection"]:
        """Pieces of a size that is safe to copy."""
        band = self._band
        count = max(_ENTRIES_AT_ONCE // (len(band.diagonals) * band.m * band.block**2), 1)
        for start in range(0, len(self.positions), count):
            yield Selection(self._backend, band, self._batch, self.positions[start : start + count])

    def matrices(self) -> Matrices:
        band, m, p = self._band, self._band.m, self._band.block
        shape = (len(band.diagonals), len(self.positions), m, p, p)
        entries, point = np.zeros(shape, self._wide_dtype), 2 * band.point_shape
        for offset, diagonal, target in zip(band.offsets, band.diagonals, entries, strict=True):
            length = diagonal.shape[-1 - len(point)] if diagonal.ndim > len(point) else m
            values = self._take(diagonal, (length, *point)).reshape(shape[1], length, p, p)
            inside = slice(None) if band.periodic else slice(max(-offset, 0), max(m - offset, 0))
            target[:, inside] = values[:, inside] if length == m else values
        return Matrices(entries, band.lower, band.periodic, band.diagonals[0].dtype)

    def vectors(self, array: Array) -> np.ndarray:
        band = self._band
        values = self._take(array, (band.m, *band.point_shape))
        return values.reshape(-1, band.m, band.block).astype(self._wide_dtype, copy=False)

    def write(self, array: Array, vectors: np.ndarray) -> None:
        values = vectors if self._band.block > 1 else vectors[..., 0]
        array[None][self._index] = self._backend.xp.asarray(values)

    def _take(self, array: Array, core: tuple[int, ...]) -> np.ndarray:
        whole = self._backend.xp.broadcast_to(array, (1, *self._batch, *core))
        return self._backend.to_host(whole[self._index])
