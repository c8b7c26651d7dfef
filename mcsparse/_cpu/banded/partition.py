"""One long system, cut into chunks that fill the lanes and the threads.

The inner unknowns of a chunk appear in no other chunk's rows. A first pass eliminates them, which
leaves 2 * reach equations in the unknowns around the chunk's two ends. Those equations are a small
banded system. With its solution, a second pass repeats the elimination and substitutes.

This is the chosen method applied to the matrix with its columns reordered (Arbenz and Hegland's
scheme). Only the spikes, the columns of each chunk's first unknowns, can grow more than in the
natural order. They are watched, and rotations, which cannot grow, take over if they do.
"""

import numpy as np

from mcsparse._banded.band import Band
from mcsparse._cpu.banded import tiles

Array = np.ndarray

_CHUNK_ROWS = 1000
_CHUNKS_AT_ONCE = 32
_MAX_GROWTH = 8
_MOST_SYSTEMS = 4  # more of them fill the lanes by themselves
_FEWEST_ROWS = 6000


def pays(band: Band, systems: int) -> bool:
    """Whether the systems are so few and long that cutting them is the faster way."""
    if systems > _MOST_SYSTEMS or band.m < _FEWEST_ROWS * systems:
        return False
    # Measured: each of these doubles the rows from which cutting gains more than its set-up costs.
    delays = (not band.periodic, band.diagonals[0].dtype.kind == "f", band.method != "pivot")
    return band.m >= _FEWEST_ROWS * systems * 2 ** sum(delays)


def solve(band: Band, B: Array, out: Array, workers: int | None) -> bool:
    """Solve the systems one after another, and say whether any failed."""
    batch = B.shape[:-1]
    diagonals = [
        np.broadcast_to(each, batch + (each.shape[-1:] or (band.m,))) for each in band.diagonals
    ]
    failed = False
    for index in np.ndindex(batch):
        one = band._replace(diagonals=tuple(each[index] for each in diagonals))
        with np.errstate(all="ignore"):
            failed |= _solve_one(one, B[index], out[index], workers)
    return failed


def _solve_one(band: Band, b: Array, x: Array, workers: int | None) -> bool:
    chunks = _Chunks(band, b, workers)
    end, growth = chunks.reduce()
    if band.method == "pivot" and not growth <= _MAX_GROWTH:
        return _solve_one(band._replace(method="qr"), b, x, workers)
    kept = chunks.solve_reduced(end) if np.isfinite(growth) else None
    if kept is None:  # nothing is written yet; the natural order has the last word on failure
        return tiles.solve(band, b, x, workers)
    failed = chunks.substitute(kept, x)
    if failed:
        x[...] = np.nan
    return failed


class _Chunks:
    """`count` chunks of `length` rows. `reach` rows or more before and after belong to none."""

    def __init__(self, band: Band, b: Array, workers: int | None) -> None:
        self.band, self.b, self.workers = band, b, workers
        self.reach = reach = len(band.diagonals) // 2
        self.count = _CHUNKS_AT_ONCE * -(-band.m // (_CHUNK_ROWS * _CHUNKS_AT_ONCE))
        self.length = (band.m - 2 * reach) // self.count
        self.stop = reach + self.count * self.length
        # For each diagonal, the row of its first entry.
        self.shifts = [
            max(-offset, 0) if len(diagonal) < band.m else 0
            for offset, diagonal in zip(band.offsets, band.diagonals, strict=True)
        ]
        self.diagonals = [self.cut(*each) for each in zip(band.diagonals, self.shifts, strict=True)]
        self.start = self.first_windows()

    def cut(self, vector: Array, shift: int = 0) -> Array:
        """A view with one chunk in each row."""
        return vector[self.reach - shift : self.stop - shift].reshape(self.count, self.length)

    def first_windows(self) -> Array:
        """Each chunk's first rows, by (chunk, column, row) as recurrences.pxd orders them."""
        n = 2 * self.reach
        windows = np.zeros((self.count, 2 * n + 1, n), self.b.dtype)
        for row in range(n):
            place = (row + self.reach) % n
            windows[:, n, place] = self.cut(self.b)[:, row]
            for column, diagonal in enumerate(self.diagonals, row):
                windows[:, column - n if column >= n else n + 1 + column, place] = diagonal[:, row]
        return windows

    def run(self, start: Array, end: Array | None, out: Array) -> bool:
        """Eliminate the rows after those in the `start` windows; see `Job.use_chunks`."""
        n = 2 * self.reach
        diagonals = tuple(each[:, n:] for each in self.diagonals)
        band = Band(diagonals, self.length - n, False, self.band.method, self.reach)
        job = tiles.new_job(band, self.cut(self.b)[:, n:], out)
        job.use_chunks(start.reshape(self.count, -1), end)
        return tiles.run(job, self.workers)

    def reduce(self) -> tuple[Array, float]:
        """The last windows, and the most that any chunk's spikes grew: NaN after a bad pivot."""
        result = np.empty((self.count, self.start[0].size + 1), self.b.dtype)
        self.run(self.start, None, result)
        end = result[:, :-1].reshape(self.start.shape)
        first, last = (
            abs(each[:, 2 * self.reach + 1 :]).sum(1).max(1) for each in (self.start, end)
        )
        peak = np.maximum(result[:, -1].real, last)
        return end, (peak / (first + np.finfo(first.dtype).tiny)).max()

    def solve_reduced(self, end: Array) -> Array | None:
        """The unknowns outside the chunks' interiors, or None if they are not well determined."""
        band, reach, n = self.band, self.reach, 2 * self.reach
        wide, tail = 3 * reach - 1, band.m - self.stop
        size = reach + self.count * n + tail
        diagonals, rhs = np.zeros((2 * wide + 1, size), end.dtype), np.empty((2, size), end.dtype)
        for row in range(n):
            rows = slice(reach + row, size - tail, n)
            diagonals[n - 1 - row : 2 * n - 1 - row, rows] = end[:, n + 1 :, row].T
            diagonals[2 * n - 1 - row : 3 * n - 1 - row, rows] = end[:, :n, row].T
            rhs[0, rows] = end[:, n, row]
        rhs[0, :reach], rhs[0, -tail:] = self.b[:reach], self.b[-tail:]
        for offset, diagonal, shift in zip(band.offsets, band.diagonals, self.shifts, strict=True):
            diagonals[wide + offset, shift:reach] = diagonal[: reach - shift]
            last = diagonal[self.stop - shift :]
            diagonals[wide + offset, size - tail :][: len(last)] = last
        # A second right-hand side shows whether the matrix is singular to rounding. The natural
        # order may then meet an exact zero, as it does in a pure Neumann problem.
        rhs[1] = abs(diagonals[wide])
        tiles.solve(Band(tuple(diagonals), size, band.periodic, "pivot", wide), rhs, rhs, 1)
        well_determined = abs(rhs[1]).max() * np.finfo(rhs.dtype).eps < 1e-3
        return rhs[0] if well_determined and np.isfinite(rhs[0, 0]) else None

    def substitute(self, kept: Array, x: Array) -> bool:
        """Find all of `x` from the `kept` unknowns, and say whether that failed."""
        start, reach, n = self.start, self.reach, 2 * self.reach
        ends = kept[: (self.count + 1) * n].reshape(-1, n)
        start[:, n] -= np.einsum("csr,cs->cr", start[:, n + 1 :], ends[:-1])
        rows = reach if self.band.method == "nopivot" else n
        failed = self.run(start[:, : n + 1, :rows], ends[1:], self.cut(x)[:, n:])
        x[: self.stop - reach].reshape(self.count, -1)[:, :n] = ends[:-1]
        x[self.stop - reach :] = kept[self.count * n :]
        return failed
