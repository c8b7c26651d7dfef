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
TILE_THREADS = (128, 256)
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
    registers: int = 255  # the most for each thread


def choose(layout: Layout, dtype: np.dtype, method: str, periodic: bool) -> list[Step]:
    """The steps that solve a batch, in order."""
    variant = Variant(layout.reach, method, periodic, dtype)
    solve = _sweep if _suits_sweep(variant, layout) else _tiles
    if not _repays_dominance_check(variant, layout):
        return [solve(variant, layout)]
    sample = Step("sample", variant, _tiling(variant, layout.systems, 1, variant.threads, 1))
    dominant = _tiles(replace(variant, method="nopivot", serves="dominant"), layout)
    return [sample, dominant, solve(replace(variant, serves="rest"), layout)]


def above(step: Step) -> Step:
    """The step that solves the system of the links that the tiles of `step` leave."""
    below, links = step.variant, int(step.tiling.tiles)
    variant = Variant(below.reach, below.method, below.periodic, below.dtype, ragged=below.ragged)
    return _tile_step(variant, step.tiling.systems, links, max(variant.threads // links, 1))


def _is_costly(variant: Variant) -> bool:
    """Rotations keep up with memory on three diagonals, but not on five."""
    return variant.reach > 1 and variant.method != "nopivot"


def _suits_sweep(variant: Variant, layout: Layout) -> bool:
    wide = layout.systems >= WIDE and (not layout.along or variant.dtype.kind == "c")
    return not variant.periodic and (layout.m <= SHORT or (_is_costly(variant) and wide))


def _repays_dominance_check(variant: Variant, layout: Layout) -> bool:
    large = layout.m > SHORT and layout.m * layout.systems >= LARGE
    return large and _is_costly(variant)


def _chunk_rows(variant: Variant) -> int:
    """As many as a thread's registers hold."""
    heavy = variant.dtype.itemsize == 16 or (variant.reloads and variant.dtype.kind == "c")
    return 8 if heavy else 16


def _suits_half_chunks(variant: Variant, layout: Layout) -> bool:
    """A system's threads read it together, and too few of them would fetch it in scraps."""
    is_plain = variant.reach == 1 and variant.dtype.kind == "f" and not variant.periodic
    return is_plain and layout.along and layout.m <= (512 if variant.method == "nopivot" else 128)


def _block_rows(variant: Variant) -> int:
    """The same in a sweep, which holds two blocks at a time."""
    return 2 if variant.dtype.itemsize == 16 else 8


def _bundle(variant: Variant, layout: Layout) -> int:
    many = layout.systems > 1 and layout.m * layout.systems >= LARGE
    return 2 if many and variant.reach == 1 and layout.has_one_matrix else 1


def _registers(variant: Variant) -> int:
    is_plain = variant.reach == 1 and variant.dtype.kind == "f" and variant.bundle == 1
    return 128 if is_plain and (variant.dtype == np.float32 or variant.rows == 8) else 255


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
    rows, bundle = _chunk_rows(variant), _bundle(variant, layout)
    if bundle == 1 and _suits_half_chunks(variant, layout):
        rows = 8
    ragged = variant.periodic and not variant.pads_ring and m % rows > 0
    variant = replace(variant, rows=rows, staged=layout.along, ragged=ragged, bundle=bundle)
    leaves = cdiv(m, rows)
    narrowest = 1 if layout.along else min(SECTOR // itemsize, systems)
    small, large = (replace(variant, threads=threads) for threads in TILE_THREADS)

    def width(variant: Variant) -> int:
        return variant.threads // leaves // narrowest * narrowest

    def merit(variant: Variant) -> float:
        """The share of threads with work, less for large programs and for lone sectors."""
        lone = not layout.along and width(variant) * itemsize < 2 * SECTOR
        share = min(width(variant), systems) * leaves / variant.threads
        return share * (0.85 if variant is large else 1) * (0.75 if lone else 1)

    fits = large.plane_bytes * bundle < launch.shared_limit()
    best = max([small, large] if fits else [small], key=merit)
    across = width(best) or (1 if layout.along else min(LINE // itemsize, systems))
    return _tile_step(best, systems, leaves, across)


def _tile_step(variant: Variant, systems: int, leaves: int, width: int) -> Step:
    registers = _registers(variant)
    tiling = _tiling(
        variant, systems, leaves, width, max(_REGISTERS // (registers * variant.threads), 1)
    )
    links = systems * int(tiling.tiles) * variant.link_size * variant.dtype.itemsize
    return Step("tiles", variant, tiling, variant.plane_bytes * variant.bundle, links, registers)


def _tiling(variant: Variant, systems: int, leaves: int, width: int, programs: int) -> Tiling:
    """`programs` run at a time on each multiprocessor."""
    depth = min(leaves, variant.threads // width)
    groups, tiles = cdiv(systems, width * variant.bundle), cdiv(leaves, depth)
    resident = programs * launch.multiprocessors()
    return Tiling(systems, leaves, *map(np.int32, (groups, tiles, width, depth, resident)))
