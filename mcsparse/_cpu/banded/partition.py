"""One long system, cut into chunks that fill the lanes and the threads.

The inner unknowns of a chunk appear in no other chunk's rows. A first pass eliminates them, which
leaves two or four equations in the unknowns around the chunk's two ends. Those make a small
banded system. With its solution, a second pass repeats the elimination and substitutes.

This is the chosen method applied to the matrix with its columns reordered (Arbenz and Hegland's
scheme). Only the spikes, the columns of each chunk's first unknowns, can grow more than in the
natural order. They are watched, and rotations, which cannot grow, take over if they do.
"""

import numpy as np

from mcsparse._banded.band import DOUBTFUL, FAILED, MARGIN, SOLVED, Band
from mcsparse._cpu.banded import tiles

Array = np.ndarray

_CHUNK_ROWS = 1000
_CHUNKS_AT_ONCE = 32
_MAX_GROWTH = 8
_MOST_SYSTEMS = 4  # more of them fill the lanes by themselves
_FEWEST_ROWS = 6000
_AMPLIFICATION, _PROBE_SIZE, _SPIKE_SIZE = range(3)  # as in recurrences.pxd


def pays(band: Band, systems: int) -> bool:
    """Whether the systems are so few and long that cutting them is the faster way."""
    if systems > _MOST_SYSTEMS or band.m < _FEWEST_ROWS * systems:
        return False
    if (len(band.diagonals), band.lower, band.block) not in ((3, 1, 1), (5, 2, 1)):
        return False
    # Measured: each of these doubles the rows from which cutting gains more than its set-up costs.
    delays = (not band.periodic, band.diagonals[0].dtype.kind == "f", band.method != "pivot")
    return band.m >= _FEWEST_ROWS * systems * 2 ** sum(delays)


def solve(band: Band, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
    """As `BandedKernels.solve`, one system after another."""
    status = np.zeros(B.shape[:-1], np.uint8)
    for index in np.ndindex(status.shape):
        one, b = tiles.matrix_at(band, index), B[index]
        x = b if out is B else out[index]
        with np.errstate(all="ignore"):
            own = _solve_one(one, b, x, workers)
        if own is None:  # the natural order has the last word on all that looks amiss
            own = int(tiles.run(tiles.new_job(one, b, x, report), workers) or SOLVED)
        status[index] = own
    return status if status.any() else None


def _solve_one(band: Band, b: Array, x: Array, workers: int | None) -> int | None:
    """The status of the system, or None, with nothing written."""
    chunks = _Chunks(band, b, workers)
    end, growth = chunks.reduce()
    if band.method == "pivot" and growth > _MAX_GROWTH:
        return _solve_one(band._replace(method="qr"), b, x, workers)
    kept = chunks.solve_reduced(end) if np.isfinite(growth) else None
    return None if kept is None else chunks.substitute(kept, x)


def _equilibrate(rows: Array) -> None:
    """Scale rows, which have their diagonals and then their right-hand side along axis 0."""
    rows *= np.ldexp(rows.real.dtype.type(1), 2 - np.frexp(abs(rows[:-1]).max(0))[1])


class _Chunks:
    """`count` chunks of `length` rows. Half a bandwidth or more at each end belongs to none."""

    def __init__(self, band: Band, b: Array, workers: int | None) -> None:
        self.band, self.b, self.workers = band, b, workers
        self.half = half = band.lower
        self.limit = 1 / (MARGIN * np.finfo(b.dtype).eps)
        self.count = _CHUNKS_AT_ONCE * -(-band.m // (_CHUNK_ROWS * _CHUNKS_AT_ONCE))
        self.length = (band.m - 2 * half) // self.count
        self.stop = half + self.count * self.length
        self.lines = [
            each if each.ndim else np.broadcast_to(each, band.m) for each in band.diagonals
        ]
        # For each diagonal, and then for b, the row of its first entry.
        self.shifts = [
            max(-offset, 0) if len(line) < band.m else 0
            for offset, line in zip(band.offsets, self.lines, strict=True)
        ] + [0]
        self.lines.append(b)
        self.chunks = [self.cut(*each) for each in zip(self.lines, self.shifts, strict=True)]
        self.start = self.first_windows()

    def cut(self, vector: Array, shift: int = 0) -> Array:
        """A view with one chunk in each row."""
        return vector[self.half - shift : self.stop - shift].reshape(self.count, self.length)

    def first_windows(self) -> Array:
        """Each chunk's first rows, by (chunk, column, row) as recurrences.pxd orders them."""
        n = 2 * self.half
        rows = np.array([each[:, :n].T for each in self.chunks])
        _equilibrate(rows)
        windows = np.zeros((2 * n + 2, n, self.count), self.b.dtype)
        for row in range(n):
            place = (row + self.half) % n
            windows[n + 2 + row :, place] = rows[: n - row, row]
            windows[: row + 1, place] = rows[n - row : -1, row]
            windows[n, place] = rows[-1, row]
        return windows.transpose(2, 0, 1).copy()

    def run(self, start: Array, end: Array | None, out: Array) -> Array:
        """Eliminate the rows after those in the `start` windows, and return the chunks' gauges."""
        *diagonals, b = (each[:, 2 * self.half :] for each in self.chunks)
        band = Band(tuple(diagonals), b.shape[1], False, self.band.method, self.half)
        job, gauges = tiles.new_job(band, b, out), np.empty((self.count, 3), b.dtype)
        job.use_chunks(start.reshape(self.count, -1), end, gauges)
        tiles.run(job, self.workers)
        return gauges.real

    def reduce(self) -> tuple[Array, float]:
        """The last windows, and the most that any chunk's spikes grew: NaN after a poor pivot."""
        end = np.empty_like(self.start)
        gauges = self.run(self.start, None, end.reshape(self.count, -1))
        first, last = (
            abs(each[:, 2 * self.half + 2 :]).sum(1).max(1) for each in (self.start, end)
        )
        peak = np.maximum(gauges[:, _SPIKE_SIZE], last)
        growth = (peak / (first + np.finfo(first.dtype).tiny)).max()
        if self.band.method == "pivot" and not growth <= _MAX_GROWTH:
            return end, np.inf
        return end, growth if gauges[:, _AMPLIFICATION].max() < self.limit else np.nan

    def outer_rows(self) -> Array:
        """The equilibrated rows of no chunk, those before the first and those after the last."""
        half, tail = self.half, self.band.m - self.stop
        rows = np.zeros((len(self.lines), half + tail), self.b.dtype)
        for target, line, shift in zip(rows, self.lines, self.shifts, strict=True):
            last = line[self.stop - shift :]
            target[shift:half], target[half : half + len(last)] = line[: half - shift], last
        for k in range(0 if self.band.periodic else half):  # outside the matrix
            rows[k, : half - k] = rows[-2 - k, k - half :] = 0
        _equilibrate(rows)
        return rows

    def solve_reduced(self, end: Array) -> Array | None:
        """The unknowns outside the chunks' interiors, or None if they are not well determined."""
        band, half, n = self.band, self.half, 2 * self.half
        wide, tail = 3 * half - 1, band.m - self.stop
        size = half + self.count * n + tail
        diagonals, rhs = np.zeros((2 * wide + 1, size), end.dtype), np.ones((2, size), end.dtype)
        for row in range(n):
            rows = slice(half + row, size - tail, n)
            diagonals[n - 1 - row : 2 * n - 1 - row, rows] = end[:, n + 2 :, row].T
            diagonals[2 * n - 1 - row : 3 * n - 1 - row, rows] = end[:, :n, row].T
            rhs[0, rows], rhs[1, rows] = end[:, n, row], 1 + abs(end[:, n + 1, row])
        outer = self.outer_rows()
        for rows, part in (slice(half), outer[:, :half]), (slice(-tail, None), outer[:, half:]):
            diagonals[wide - half : wide + half + 1, rows], rhs[0, rows] = part[:-1], part[-1]
        # The probe goes on as a second right-hand side, which shows a matrix close to singular.
        job = tiles.new_job(Band(tuple(diagonals), size, band.periodic, "pivot", wide), rhs, rhs)
        job.keep_scales()
        status = tiles.run(job, 1)
        return rhs[0] if status is None and abs(rhs[1]).max() < self.limit else None

    def substitute(self, kept: Array, x: Array) -> int:
        """Find all of `x` from the `kept` unknowns, and return the status."""
        start, half, n = self.start, self.half, 2 * self.half
        ends = kept[: (self.count + 1) * n].reshape(-1, n)
        start[:, n] -= np.einsum("csr,cs->cr", start[:, n + 2 :], ends[:-1])
        rows = half if self.band.method == "nopivot" else n
        gauges = self.run(start[:, : n + 2, :rows], ends[1:], self.cut(x)[:, n:]).max(0)
        x[: self.stop - half].reshape(self.count, -1)[:, :n] = ends[:-1]
        x[self.stop - half :] = kept[self.count * n :]
        if not np.isfinite(x[n : self.stop - half : self.length]).all():  # where any fault ends up
            x[...] = np.nan
            return FAILED
        return SOLVED if gauges[_PROBE_SIZE] < self.limit else DOUBTFUL
