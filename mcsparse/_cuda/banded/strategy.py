"""Which kernels serve a call, and how they divide it. The thresholds were measured on an H100."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcsparse._cuda import launch
from mcsparse._cuda.banded.layout import Layout
from mcsparse._cuda.banded.shapes import MOST_REGISTERS, MOST_ROWS, TileShape, tile_shapes
from mcsparse._cuda.banded.tracing import WARP
from mcsparse._cuda.banded.variant import SECTOR, Variant
from mcsparse._cuda.launch import ceil_div

SHORT = 8  # rows: too few to divide among threads
WIDE = 3000  # systems: enough to give each a single thread
LARGE = 2**21  # unknowns: enough to fill the device, and to repay more launches
SWEEP_SHARED_BYTES = 64 * 1024  # three programs fit on a multiprocessor
LINE = 128  # bytes: what memory delivers best
_REGISTERS = 2**16  # on a multiprocessor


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
    registers: int = MOST_REGISTERS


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
    return _tile_step(variant, step.tiling.systems, links, width, MOST_REGISTERS)


def _suits_sweep(variant: Variant, layout: Layout) -> bool:
    """Pivoting on five diagonals is too much arithmetic for tiles, which do it twice."""
    wide = layout.systems >= WIDE and (not layout.along or variant.dtype.kind == "c")
    return not variant.periodic and (layout.m <= SHORT or (variant.reloads and wide))


def _repays_dominance_check(direct: Step, layout: Layout) -> bool:
    """The check adds idle passes, so it pays only where rotations lag far behind memory."""
    variant, large = direct.variant, layout.m > SHORT and layout.m * layout.systems >= LARGE
    is_slow = variant.dtype.itemsize == 16 or int(direct.tiling.tiles) > 1
    return large and variant.pivots and (variant.reach > 1 or (layout.along and is_slow))


def _block_rows(variant: Variant) -> int:
    """As many as a thread's registers hold twice over."""
    return 2 if variant.dtype.itemsize == 16 else 8


def _bundle(variant: Variant, layout: Layout) -> int:
    many = layout.systems > 1 and layout.m * layout.systems >= LARGE
    return 2 if many and variant.reach == 1 and layout.has_one_matrix else 1


def _sweep(variant: Variant, layout: Layout) -> Step:
    itemsize = variant.dtype.itemsize
    variant = replace(variant, threads=WARP, rows=_block_rows(variant))
    blocks = ceil_div(layout.m, variant.rows)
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
    # Plain elimination would pivot on only part of the entry of a ring with one row.
    if variant.method == "pivot" or (variant.periodic and m < variant.reach):
        variant = replace(variant, method="qr")
    ragged = variant.periodic and not variant.pads_ring and m % MOST_ROWS > 0
    variant = replace(variant, staged=layout.along, ragged=ragged, bundle=_bundle(variant, layout))
    narrowest = 1 if layout.along else min(SECTOR // itemsize, systems)

    def shaped(shape: TileShape) -> Variant:
        return replace(variant, rows=shape.rows, threads=shape.threads)

    def width(shape: TileShape) -> int:
        return shape.threads // ceil_div(m, shape.rows) // narrowest * narrowest

    def merit(shape: TileShape) -> float:
        """Less for idle threads, and where neighbouring threads would fetch only scraps."""
        fits = shaped(shape).plane_bytes * variant.bundle < launch.shared_limit()
        share = min(width(shape), systems) * m / (shape.threads * shape.rows)
        run = (ceil_div(m, shape.rows) if layout.along else width(shape)) * itemsize
        useful = 1 if run >= 2 * SECTOR else 0.75 if run >= SECTOR else 0.6
        return fits * share * useful * shape.speed

    shapes = tile_shapes(variant)
    best = max(shapes, key=merit) if any(map(merit, shapes)) else shapes[0]
    across = width(best) or (1 if layout.along else min(LINE // itemsize, systems))
    return _tile_step(shaped(best), systems, ceil_div(m, best.rows), across, best.registers)


def _tile_step(variant: Variant, systems: int, leaves: int, width: int, registers: int) -> Step:
    tiling = _tiling(variant, systems, leaves, width, _REGISTERS // (registers * variant.threads))
    links = systems * int(tiling.tiles) * variant.link_size * variant.dtype.itemsize
    return Step("tiles", variant, tiling, variant.plane_bytes * variant.bundle, links, registers)


def _tiling(variant: Variant, systems: int, leaves: int, width: int, programs: int) -> Tiling:
    """`programs` run at a time on each multiprocessor."""
    depth = min(leaves, variant.threads // width)
    groups, tiles = ceil_div(systems, width * variant.bundle), ceil_div(leaves, depth)
    resident = programs * launch.multiprocessors()
    return Tiling(systems, leaves, *map(np.int32, (groups, tiles, width, depth, resident)))
