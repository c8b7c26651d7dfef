"""The shapes that a program of tiles can take. Their speeds were measured on an H100.

A thread with few registers lets more programs run at once, but then a tile holds fewer rows.
"""

from typing import NamedTuple

import numpy as np

from mcsparse._cuda.banded.variant import Variant

MOST_ROWS = 16  # the others divide it
MOST_REGISTERS = 255


class TileShape(NamedTuple):
    rows: int  # of each thread
    threads: int
    registers: int  # of each thread
    speed: float  # beside the others in its list, if every thread has work


_FLOAT32 = [
    TileShape(16, 128, 128, 1),
    TileShape(16, 256, 128, 0.9),
    TileShape(16, 512, 128, 0.8),
    TileShape(8, 128, 128, 0.85),
]


def tile_shapes(variant: Variant) -> list[TileShape]:
    """The first is also the one for systems that take several tiles."""
    itemsize = variant.dtype.itemsize
    has_wide_rows = variant.lower > 1 and variant.has_full_links
    if itemsize == 4 and not has_wide_rows:
        return _FLOAT32
    rows = 8 if itemsize == 16 or (itemsize == 8 and has_wide_rows) else 16
    if variant.dtype == np.float64 and not (variant.staged or variant.periodic):
        rows = 16  # a tile across systems is shallow, and would leave too many links
    three_programs = 168  # registers that let so many share a multiprocessor
    small = TileShape(rows, 128, three_programs if rows * itemsize <= 64 else MOST_REGISTERS, 1)
    large = TileShape(rows, 256, MOST_REGISTERS, 0.85)
    if has_wide_rows or (itemsize == 16 and (variant.lower > 1 or variant.pivots)):
        return [small, large]
    light = TileShape(rows // 2, 128, 128, 1.1 if variant.staged else 0.9)
    huge = TileShape(rows, 512, 128, 0.5)  # it spills registers, but saves a second pass
    return [light, small, large, huge] if itemsize == 16 else [light, small, large]
