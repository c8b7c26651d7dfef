"""Long, diagonally dominant systems, cut into chunks that overlap.

In such a system an unknown soon stops feeling the others. So each chunk is solved by itself with
a halo of rows on both sides, in one pass, and all but the halo is kept. The result then meets
every equation but those at the separators between chunks. If it meets those to rounding too, it
is as good as any other; if not, the caller goes the long way.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from mcsparse._banded.band import Band
from mcsparse._cpu.banded import tiles

Array = np.ndarray

_SAMPLES = 61
_FEWEST_ENTRIES = 80_000  # in the diagonals of all systems, to pay for the set-up
_FILLS_LANES = 8  # systems
_LONGEST_CACHED = 20_000  # rows: chunks of longer systems pay even where the lanes are full
_ROWS_PER_HALO = 24
_RESIDUAL = 4  # units of rounding in each term of a row


def solve(band: Band, B: Array, out: Array, workers: int | None) -> bool:
    """Whether this way suits the systems and has solved them all. `B` never changes."""
    m, systems = band.m, B.size // band.m
    if (
        B is out
        or band.periodic
        or band.block > 1
        or B.size * len(band.diagonals) < _FEWEST_ENTRIES
    ):
        return False
    if systems >= _FILLS_LANES and m <= _LONGEST_CACHED:
        return False
    diagonals = _at_true_length(band)
    with np.errstate(all="ignore"):
        halo = _halo(band, diagonals)
    if not 0 < halo * 4 * _FILLS_LANES <= m * min(systems, _FILLS_LANES) or 6 * halo > m:
        return False
    together = -(-_FILLS_LANES // systems)
    count = together * -(-m // (together * halo * _ROWS_PER_HALO))
    length = (m - 2 * halo) // count
    length -= 1 - length % 2  # odd, so that the lanes do not meet in the cache
    stop = halo + count * length

    def solve_part(first: int, rows: int, count: int, kept: tuple[int, int]) -> bool:
        parts = [
            _chunks(each, first, rows - abs(offset), length, count) if each.ndim else each
            for offset, each in zip(band.offsets, diagonals, strict=True)
        ]
        b, x = (_chunks(each, first, rows, length, count) for each in (B, out))
        job = tiles.new_job(band._replace(diagonals=tuple(parts), m=rows), b, x)
        job.keep_rows(*kept)
        return tiles.run(job, workers) is None

    tail = m - stop + halo
    return (
        solve_part(0, 2 * halo, 1, (0, halo))
        and solve_part(m - tail, tail, 1, (halo, tail))
        and solve_part(0, length + 2 * halo, count, (halo, halo + length))
        and _separators_hold(band, diagonals, B, out, halo, length, count + 1)
    )


def _at_true_length(band: Band) -> list[Array]:
    return [
        each[..., max(-k, 0) : band.m - max(k, 0)] if each.shape[-1:] == (band.m,) else each
        for k, each in zip(band.offsets, band.diagonals, strict=True)
    ]


def _chunks(array: Array, first: int, rows: int, step: int, count: int) -> Array:
    """A view with one more batch axis: `count` runs of `rows`, `step` apart from `first` on."""
    *batch, stride = array.strides
    shape = (*array.shape[:-1], count, rows)
    return as_strided(array[..., first:], shape, (*batch, step * stride, stride))


def _halo(band: Band, diagonals: list[Array]) -> int:
    """The rows after which a disturbance is lost in rounding, judged by a sample; 0 if never."""
    half = max(band.lower, band.upper)
    sample = slice(half, band.m - half, max(band.m // _SAMPLES, 1))
    sizes = [
        abs(each[..., sample.start + min(k, 0) : sample.stop + min(k, 0) : sample.step])
        if each.ndim
        else abs(each)
        for k, each in zip(band.offsets, diagonals, strict=True)
    ]
    main = sizes.pop(band.lower)
    ratio = max(float(np.max(sum(sizes) / main)), 0.1)
    if not ratio < 1:
        return 0
    # The slowest decay of a symmetric stencil. Drift may be slower, which the separators show.
    decay = ratio / (1 + math.sqrt(1 - ratio**2))
    return half * (4 + math.ceil(1.2 * math.log(np.finfo(main.dtype).eps) / math.log(decay)))


def _separators_hold(
    band: Band, diagonals: list[Array], B: Array, x: Array, first: int, step: int, count: int
) -> bool:
    """Whether the rows that reach across the separators have a residual of rounding's size."""
    rows, first = band.lower + band.upper, first - band.upper
    near = _chunks(x, first - band.lower, 2 * rows, step, count)
    residual = _chunks(B, first, rows, step, count).copy()
    with np.errstate(all="ignore"):
        size = abs(residual)
        for k, each in enumerate(diagonals):
            start = first + min(k - band.lower, 0)
            term = _chunks(each, start, rows, step, count) if each.ndim else each
            term = term * near[..., k : k + rows]
            residual -= term
            size += abs(term)
        info = np.finfo(size.dtype)
        return bool((abs(residual) <= _RESIDUAL * info.eps * size + info.tiny).all())
