"""Which kernels serve a call, and how they divide it. The thresholds were measured on an H100."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcsparse._cuda import launch
from mcsparse._cuda.banded.layout import Layout
from mcsparse._cuda.banded.shapes import MOST_REGISTERS, MOST_ROWS, TileShape, tile_shapes
from mcsparse._cuda.banded.stage import MOST_STEPS, StageShape
from mcsparse._cuda.banded.tracing import WARP
from mcsparse._cuda.banded.variant import SECTOR, Variant
from mcsparse._cuda.launch import ceil_div

SHORT = 8  # rows: too few to divide among threads
FITS_STAGE = 32  # rows: few enough for many sweeps to keep their systems on the chip
WIDE = 3000  # systems: enough to give each a single thread
LARGE = 2**21  # unknowns: enough to fill the device, and to repay more launches
LINE = 128  # bytes: what memory delivers best
SWEEP_WORDS = 700  # of the rows that a sweep holds; more take too long to compile
FEWEST_WARPS = 4  # of a sweep on each multiprocessor, that keep the memory busy
WIDE_SCRATCH = 2**30  # bytes, unless one system needs more
_REGISTERS = 2**16  # on a multiprocessor
_RESERVED_SHARED = 1024 + 16  # bytes of shared memory that each program costs beside its own
_ASYNC_COPIES = 80  # compute capability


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
    kind: str  # "tiles", "sweep", "wide", "sample" or "fill"
    variant: Variant
    tiling: Tiling
    shared_bytes: int = 0
    registers: int = MOST_REGISTERS
    stage_length: int = 0


def reads_in_place(variant: Variant, m: int) -> bool:
    """Whether `choose` has steps for such a band."""
    return _has_tiles(variant) or _has_sweep(variant, m)


def choose(variant: Variant, layout: Layout) -> list[Step]:
    """The steps that solve a batch, in order."""
    if not _has_tiles(variant):
        return [_sweep(variant, layout)]
    solve = _sweep if _suits_sweep(variant, layout) else _tiles
    steps = [solve(variant, layout)]
    if _repays_dominance_check(steps[0], layout):
        sample = Step("sample", variant, _tiling(variant, layout.systems, 1, variant.threads, 1))
        dominant = _tiles(replace(variant, method="nopivot", serves="dominant"), layout)
        steps = [sample, dominant, solve(replace(variant, serves="pending"), layout)]
    if any(step.kind == "tiles" for step in steps):  # a sweep makes its own trials
        steps.append(_tiles(replace(variant, serves="doubtful"), layout))
    divided = [step for step in steps if step.tiling.tiles > 1]
    return steps + [_fill(step) for step in divided[:1]]


def above(step: Step) -> Step:
    """The step that solves the system of the links that the tiles of `step` leave."""
    links = int(step.tiling.tiles)
    variant = _shrunk(replace(step.variant, threads=128, rows=1, staged=False, bundle=1))
    width = max(variant.threads // links, 1)
    return _tile_step(variant, step.tiling.systems, links, width, MOST_REGISTERS)


def wide(variant: Variant, systems: int, columns: int, room: int) -> Step:
    """Each program eliminates in so many `columns` at a time, and needs `room` bytes of scratch."""
    threads = WARP if columns < 2 * WARP else 128 if columns < 256 else 512
    variant = replace(variant, threads=threads)
    tiling = _tiling(variant, systems, 1, 1, max(_REGISTERS // (128 * threads), 1))
    resident = min(int(tiling.resident), max(WIDE_SCRATCH // room, 1))
    return Step("wide", variant, tiling._replace(resident=np.int32(resident)), registers=128)


def _has_tiles(variant: Variant) -> bool:
    """Whether a system can be divided among threads. Wider links would not fit their registers."""
    return variant.block == 1 and variant.lower == variant.upper and variant.lower in (1, 2)


def _has_sweep(variant: Variant, m: int) -> bool:
    """Entries that meet in a short ring, and rows past an int32, are beyond a stage's folding."""
    if variant.periodic and not variant.lower + variant.upper < m < 2**30:
        return False
    variant = _opened(variant)
    rows = max((variant.lower + 1) * variant.block, 4)
    words = rows * (variant.window + variant.block + 1) * max(variant.dtype.itemsize // 4, 2)
    return words <= SWEEP_WORDS and StageShape(variant).nbytes(1) <= _shared_limit()


def _opened(variant: Variant) -> Variant:
    if not variant.periodic:
        return variant
    return replace(
        variant, lower=2 * variant.lower, upper=2 * variant.upper, periodic=False, folded=True
    )


def _suits_sweep(variant: Variant, layout: Layout) -> bool:
    """Pivoting on five diagonals is too much arithmetic for tiles, which do it twice."""
    is_costly = variant.reloads or (variant.lower > 1 and layout.has_one_matrix)
    is_costly |= layout.m <= FITS_STAGE
    if variant.periodic:  # folded, it has nine diagonals
        is_costly = variant.reloads and variant.dtype.kind == "c"
    gains = (layout.m <= SHORT and not variant.periodic) or (is_costly and layout.systems >= WIDE)
    return gains and _has_sweep(variant, layout.m)


def _repays_dominance_check(direct: Step, layout: Layout) -> bool:
    """The check adds idle passes, so it pays only where rotations lag far behind memory."""
    variant, large = direct.variant, layout.m > SHORT and layout.m * layout.systems >= LARGE
    is_slow = variant.dtype.itemsize == 16 or int(direct.tiling.tiles) > 1
    gains = variant.lower > 1 or (layout.along and is_slow)
    is_lean = direct.kind == "sweep" and (variant.one_matrix or layout.m <= FITS_STAGE)
    return large and variant.pivots and gains and not is_lean


def _bundle(variant: Variant, layout: Layout) -> int:
    many = layout.systems > 1 and layout.m * layout.systems >= LARGE
    shares = variant.lower == 1 and layout.has_one_matrix and variant.serves != "doubtful"
    return 2 if many and shares else 1


def _sweep(variant: Variant, layout: Layout) -> Step:
    variant = _opened(variant)
    # Exchanging real rows in registers takes more instructions than rotating them.
    if variant.by_columns and variant.method == "pivot" and variant.dtype.kind == "f":
        variant = replace(variant, method="qr")
    variant = replace(
        variant,
        threads=WARP,
        staged=layout.along,
        one_matrix=layout.has_one_matrix and not variant.by_columns,
        copies_async=launch.capability() >= _ASYNC_COPIES,
    )
    shape, groups = StageShape(variant), ceil_div(layout.systems, WARP)
    registers = 128 if variant.held_words <= 48 else MOST_REGISTERS
    warps = ceil_div(groups, launch.multiprocessors())
    warps = min(warps, FEWEST_WARPS if variant.by_columns else _REGISTERS // (registers * WARP))
    length = _stage_length(shape, layout.m + variant.lower, warps)
    fit = max(launch.shared_limit() // (shape.nbytes(length) + _RESERVED_SHARED), 1)
    tiling = _tiling(variant, layout.systems, 1, WARP, min(warps, fit))
    return Step("sweep", variant, tiling, shape.nbytes(length), registers, length)


def _stage_length(shape: StageShape, steps: int, warps: int) -> int:
    """As long as so many `warps` have room for. Fewer pay, for less scratch or for longer runs."""
    variant, itemsize = shape.variant, shape.variant.dtype.itemsize

    def room(programs: int) -> int:
        spare = launch.shared_limit() // programs - _RESERVED_SHARED - shape.head_bytes
        return max(min(spare // (shape.step_size * itemsize), MOST_STEPS), 1)

    longest = room(warps if variant.one_matrix else min(warps, FEWEST_WARPS))
    if steps <= 2 * longest:  # the last filling never goes to the scratch
        return ceil_div(steps, ceil_div(steps, longest))
    if not variant.staged:
        return room(warps)
    point = itemsize * variant.block**2  # bytes of a diagonal
    run = (LINE if variant.block > 1 else 2 * LINE) << variant.folded
    length = max(room(warps), min(ceil_div(run, point), longest))
    whole = max((2 * SECTOR << variant.folded) // point, 1) if variant.block == 1 else 1
    return min(max(length // whole, 1) * whole, room(1))


def _tiles(variant: Variant, layout: Layout) -> Step:
    m, systems, itemsize = layout.m, layout.systems, variant.dtype.itemsize
    # Exchanging rows in the tiles' order of columns lets entries grow exponentially, even for
    # the diagonals (-1, 1, 1). Rotations do not.
    # Plain elimination would pivot on only part of the entry of a ring with one row.
    if variant.method == "pivot" or (variant.periodic and m < variant.lower):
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
        share = min(width(shape), systems) * m / (shape.threads * shape.rows)
        run = (ceil_div(m, shape.rows) if layout.along else width(shape)) * itemsize
        useful = 1 if run >= 2 * SECTOR else 0.75 if run >= SECTOR else 0.6
        return share * useful * shape.speed

    first, *others = tile_shapes(variant)
    shapes = [first._replace(threads=_shrunk(shaped(first)).threads)]
    shapes += [shape for shape in others if _fits(shaped(shape))]
    best = max(shapes, key=merit)
    across = width(best) or (1 if layout.along else min(LINE // itemsize, systems))
    return _tile_step(shaped(best), systems, ceil_div(m, best.rows), across, best.registers)


def _fill(step: Step) -> Step:
    """The step that fills with NaN all tiles of a system, if one of them failed."""
    variant = replace(
        step.variant, method="qr", periodic=False, ragged=False, bundle=1, serves="failed"
    )
    sizes = step.tiling.systems, step.tiling.leaves, int(step.tiling.width)
    return Step("fill", variant, _tiling(variant, *sizes, 4), registers=128)


def _shared_limit() -> int:
    return launch.shared_limit() - 16


def _fits(variant: Variant) -> bool:
    return variant.plane_bytes * variant.bundle <= _shared_limit()


def _shrunk(variant: Variant) -> Variant:
    """With fewer threads, if the device has too little shared memory."""
    while variant.threads > WARP and not _fits(variant):
        variant = replace(variant, threads=variant.threads // 2)
    return variant


def _tile_step(variant: Variant, systems: int, leaves: int, width: int, registers: int) -> Step:
    shared_bytes = variant.plane_bytes * variant.bundle
    fit = max(launch.shared_limit() // (shared_bytes + _RESERVED_SHARED), 1)
    programs = min(_REGISTERS // (registers * variant.threads), fit)
    return Step(
        "tiles",
        variant,
        _tiling(variant, systems, leaves, width, programs),
        shared_bytes,
        registers,
    )


def _tiling(variant: Variant, systems: int, leaves: int, width: int, programs: int) -> Tiling:
    """`programs` run at a time on each multiprocessor."""
    depth = min(leaves, variant.threads // width)
    groups, tiles = ceil_div(systems, width * variant.bundle), ceil_div(leaves, depth)
    resident = programs * launch.multiprocessors()
    return Tiling(systems, leaves, *map(np.int32, (groups, tiles, width, depth, resident)))
