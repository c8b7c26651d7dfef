"""Which kernels serve a call, and how they divide it. The thresholds were measured on an H100."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from triton import cdiv

from mcsparse._cuda import launch
from mcsparse._cuda.banded.layout import Layout
from mcsparse._cuda.banded.tracing import WARP
from mcsparse._cuda.banded.variant import SECTOR, Variant

SHORT = 8  # rows: too few to divide among threads
WIDE = 3000  # systems: enough to give each a single thread
LARGE = 2**21  # unknowns: enough to fill the device, and to repay more launches
SWEEP_SHARED_BYTES = 64 * 1024  # three programs fit on a multiprocessor
LINE = 128  # bytes: what memory delivers best
_REGISTERS = 2**16  # on a multiprocessor
_MOST_ROWS = 16  # of a chunk; the others divide it
_MOST_REGISTERS = 255  # of a thread


class Tiling(NamedTuple):
    """See `tile.Tile`."""

    systems: int
    leaves: int
    groups: np.int32
    tiles: np.int32
    width: np.int32
    depth: np.int32
    resident: np.int32


class Step(NamedTuple):
    kind: str  # "tiles", "sweep" or "sample"
    variant: Variant
    tiling: Tiling
    shared_bytes: int = 0
    scratch_bytes: int = 0
    registers: int = _MOST_REGISTERS


class Shape(NamedTuple):
    """Of a program that solves tiles."""

    rows: int  # of each thread
    threads: int
    registers: int
    speed: float  # beside the other shapes, if every thread has work


def choose(layout: Layout, dtype: np.dtype, method: str, periodic: bool) -> list[Step]:
    """The steps that solve a batch, in order."""
    variant = Variant(layout.reach, method, periodic, dtype)
    solve = _sweep if _suits_sweep(variant, layout) else _tiles
    direct = solve(variant, layout)
    if not _repays_dominance_check(direct, layout):
        return [direct]
    sample = Step("sample", variant, _tiling(variant, layout.systems, 1, variant.threads, 1))
    dominant = _tiles(replace(variant, method="nopivot", serves="dominant"), layout)
    return [sample, dominant, solve(replace(variant, serves="rest"), layout)]


def above(step: Step) -> Step:
    """The step that solves the system of the links that the tiles of `step` leave."""
    below, links = step.variant, int(step.tiling.tiles)
    variant = Variant(below.reach, below.method, below.periodic, below.dtype, ragged=below.ragged)
    width = max(variant.threads // links, 1)
    return _tile_step(variant, step.tiling.systems, links, width, _MOST_REGISTERS)


def _is_costly(variant: Variant) -> bool:
    """Rotations keep up with memory on three diagonals, but not on five."""
    return variant.reach > 1 and variant.method != "nopivot"


def _suits_sweep(variant: Variant, layout: Layout) -> bool:
    wide = layout.systems >= WIDE and (not layout.along or variant.dtype.kind == "c")
    return not variant.periodic and (layout.m <= SHORT or (_is_costly(variant) and wide))


def _repays_dominance_check(direct: Step, layout: Layout) -> bool:
    """The check adds idle passes, so it pays only where rotations lag far behind memory."""
    variant, large = direct.variant, layout.m > SHORT and layout.m * layout.systems >= LARGE
    is_heavy = variant.dtype.itemsize == 16 or int(direct.tiling.tiles) > 1
    lags = _is_costly(variant) or (layout.along and is_heavy)
    return large and lags and variant.method != "nopivot"


def _shapes(variant: Variant) -> list[Shape]:
    """The first serves systems that fit in none.

    A thread with few registers lets more run at once, but then a tile holds fewer rows.
    """
    itemsize, is_dense = variant.dtype.itemsize, variant.reach > 1 and variant.has_full_links
    if itemsize == 4 and not is_dense:
        speeds = {(16, 128): 1, (16, 256): 0.9, (16, 512): 0.8, (8, 128): 0.85}
        return [Shape(*size, 128, speed) for size, speed in speeds.items()]
    rows = 8 if itemsize == 16 or (itemsize == 8 and is_dense) else 16
    if variant.dtype == np.float64 and not (variant.staged or variant.periodic):
        rows = 16  # a tile across systems is shallow, and would leave too many links
    small = Shape(rows, 128, 168 if rows * itemsize <= 64 else _MOST_REGISTERS, 1)
    large = Shape(rows, 256, _MOST_REGISTERS, 0.85)
    if is_dense or (itemsize == 16 and (variant.reach > 1 or variant.method != "nopivot")):
        return [small, large]
    return [Shape(rows // 2, 128, 128, 1.1 if variant.staged else 0.9), small, large]


def _block_rows(variant: Variant) -> int:
    """As many as a thread's registers hold twice over."""
    return 2 if variant.dtype.itemsize == 16 else 8


def _bundle(variant: Variant, layout: Layout) -> int:
    many = layout.systems > 1 and layout.m * layout.systems >= LARGE
    return 2 if many and variant.reach == 1 and layout.has_one_matrix else 1


def _sweep(variant: Variant, layout: Layout) -> Step:
    itemsize = variant.dtype.itemsize
    variant = replace(variant, threads=WARP, rows=_block_rows(variant))
    blocks = cdiv(layout.m, variant.rows)
    size = blocks * variant.rows * variant.window * variant.threads * itemsize
    on_chip = size <= SWEEP_SHARED_BYTES
    resident = min(launch.shared_limit() // size, 8) if on_chip else 8
    tiling = _tiling(variant, layout.systems, blocks, variant.threads, resident)
    tiling = tiling._replace(tiles=np.int32(1))
    if on_chip:
        return Step("sweep", variant, tiling, shared_bytes=size)
    return Step("sweep", variant, tiling, scratch_bytes=size * int(tiling.groups))


def _tiles(variant: Variant, layout: Layout) -> Step:
    m, systems, itemsize = layout.m, layout.systems, variant.dtype.itemsize
    # Exchanging rows in the tiles' order of columns lets entries grow exponentially, even for
    # the diagonals (-1, 1, 1). Rotations do not.
    if variant.method == "pivot":
        variant = replace(variant, method="qr")
    ragged = variant.periodic and not variant.pads_ring and m % _MOST_ROWS > 0
    variant = replace(variant, staged=layout.along, ragged=ragged, bundle=_bundle(variant, layout))
    narrowest = 1 if layout.along else min(SECTOR // itemsize, systems)

    def shaped(shape: Shape) -> Variant:
        return replace(variant, rows=shape.rows, threads=shape.threads)

    def width(shape: Shape) -> int:
        return shape.threads // cdiv(m, shape.rows) // narrowest * narrowest

    def merit(shape: Shape) -> float:
        """Less for idle threads, and where neighbouring threads would fetch only scraps."""
        fits = shaped(shape).plane_bytes * variant.bundle < launch.shared_limit()
        share = min(width(shape), systems) * m / (shape.threads * shape.rows)
        run = (cdiv(m, shape.rows) if layout.along else width(shape)) * itemsize
        useful = 1 if run >= 2 * SECTOR else 0.75 if run >= SECTOR else 0.6
        return fits * share * useful * shape.speed

    best = max(_shapes(variant), key=merit)
    across = width(best) or (1 if layout.along else min(LINE // itemsize, systems))
    return _tile_step(shaped(best), systems, cdiv(m, best.rows), across, best.registers)


def _tile_step(variant: Variant, systems: int, leaves: int, width: int, registers: int) -> Step:
    tiling = _tiling(variant, systems, leaves, width, _REGISTERS // (registers * variant.threads))
    links = systems * int(tiling.tiles) * variant.link_size * variant.dtype.itemsize
    return Step("tiles", variant, tiling, variant.plane_bytes * variant.bundle, links, registers)


def _tiling(variant: Variant, systems: int, leaves: int, width: int, programs: int) -> Tiling:
    """`programs` run at a time on each multiprocessor."""
    depth = min(leaves, variant.threads // width)
    groups, tiles = cdiv(systems, width * variant.bundle), cdiv(leaves, depth)
    resident = programs * launch.multiprocessors()
    return Tiling(systems, leaves, *map(np.int32, (groups, tiles, width, depth, resident)))
