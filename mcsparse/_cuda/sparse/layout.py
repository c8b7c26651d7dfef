"""A triangle's entries, stored in the order in which a sweep takes its rows."""

from typing import Any

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import ceil_div, launch
from mcsparse._cuda.sparse import tiling
from mcsparse._cuda.sparse.blockwise import first_at_least, raise_flag
from mcsparse._cuda.sparse.levels import Levels
from mcsparse._cuda.sparse.pattern import Triangle
from mcsparse._cuda.sparse.schedule import LaneRequirement, Schedule
from mcsparse._cuda.sparse.warps import WARP

DEPTH = tl.constexpr(4)
_TASK_SLOTS = tl.constexpr(WARP.value * DEPTH.value)
_PACKED_TASKS = tl.constexpr(4)


class Layout:
    """CSR arrays, `starts` and `columns`, in which positions stand for rows and columns.

    Each row starts far from the diagonal, so that a long one is nearly done when the last unknown
    that it needs arrives.
    """

    def __init__(self, triangle: Triangle, levels: Levels) -> None:
        xp, (firsts, stops, indices, n_entries, is_lower) = CUDA.xp, triangle
        self.n_levels, self.n_entries = levels.n_levels, n_entries
        self._direction = np.int32(1 if is_lower else -1)
        positions, self.starts = xp.empty_like(firsts), xp.empty(len(firsts) + 1, np.int32)
        requirements = (LaneRequirement(firsts, stops, DEPTH.value),)
        tile_rows = tiling.tile_rows(levels, n_entries)
        self.schedule = Schedule(levels, requirements, tile_rows, is_lower, positions, self.starts)
        self.rows = self.schedule.rows
        self.columns = self.pack(indices, firsts, positions)

    @property
    def nbytes(self) -> int:
        return self.schedule.nbytes + self.starts.nbytes + self.columns.nbytes

    def pack(self, data: Array, firsts: Array, table: Array | None = None) -> Array:
        """The triangle's part of CSR `data`, or of ``table[data]``, in this order."""
        packed = CUDA.xp.empty(self.n_entries, data.dtype)
        self._launch(_pack, firsts, data, table, packed, PARTS=scalars.parts(data.dtype))
        return packed

    def mirror_images(self, own: Triangle, other: Triangle) -> Array | None:
        """Sources for the adjoint of the `other` triangle, if its pattern is this `own` one."""
        sources, is_missing = CUDA.xp.empty(self.n_entries, np.int32), CUDA.xp.zeros(1, np.int32)
        self._launch(_find_images, own.firsts, other[:3], sources, is_missing)
        return None if is_missing.item() else sources

    def _launch(self, kernel: Any, firsts: Array, *arguments: Any, **constants: Any) -> None:
        tasks, bits, rows, _, n_tasks, _ = self.schedule.arguments
        layout = tasks, bits, rows, n_tasks, self.starts, firsts, self._direction
        launch(kernel, ceil_div(n_tasks, _PACKED_TASKS.value), layout, *arguments, **constants)


@triton.jit
def _own_entries(layout: tl.tuple) -> tl.tuple:
    """Each slot's row, its entry in CSR order and in this one, and how many are left from there.

    Nothing here waits, so a program takes several tasks. Only a row that has a whole task goes on
    past its slots, in steps of `_TASK_SLOTS`, which take its entry in the layout's direction.
    """
    tasks, all_bits, rows, n_tasks, starts, firsts, direction = layout
    slot = tl.arange(0, _PACKED_TASKS * _TASK_SLOTS)
    task = tl.program_id(0) * _PACKED_TASKS + slot // _TASK_SLOTS
    width = (1 << tl.load(all_bits + task, task < n_tasks, other=0).to(tl.int32)) * DEPTH
    position = tl.load(tasks + task, task < n_tasks, other=0) + slot % _TASK_SLOTS // width
    has_row = position < tl.load(tasks + task + 1, task < n_tasks, other=0)
    row, offset = tl.load(rows + position, has_row, other=0), (slot % width).to(tl.int64)
    place = tl.load(starts + position, has_row, other=0) + offset
    left = tl.load(starts + position + 1, has_row, other=0) - place
    entry = tl.load(firsts + row) + tl.where(direction > 0, offset, left - 1)
    return row, entry, place, left.to(tl.int32), direction


@triton.jit
def _pack(
    layout: tl.tuple, data: tl.tensor, table: tl.tensor, packed: tl.tensor, PARTS: tl.constexpr
) -> None:
    _row, entry, place, left, direction = _own_entries(layout)
    for done in range(0, tl.max(left), _TASK_SLOTS):
        value = scalars.load(data, entry + direction * done, done < left, PARTS)
        if table is not None:
            value = (tl.load(table + value[0]),)
        scalars.store(packed, place + done, value, done < left)


@triton.jit
def _find_images(
    layout: tl.tuple, other: tl.tuple, sources: tl.tensor, is_missing: tl.tensor
) -> None:
    firsts, stops, indices = other
    row, entry, place, left, direction = _own_entries(layout)
    for done in range(0, tl.max(left), _TASK_SLOTS):
        column = tl.load(indices + entry + direction * done, done < left, other=0)
        stop = tl.load(stops + column, done < left, other=0)
        image = first_at_least(indices, tl.load(firsts + column, done < left, other=0), stop, row)
        is_found = tl.load(indices + image, image < stop, other=-1) == row
        raise_flag(is_missing, (done < left) & ~is_found)
        tl.store(sources + place + done, -1 - image, done < left)
