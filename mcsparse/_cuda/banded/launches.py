"""The launches that serve every call of one shape, prepared once."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl

from mcsparse._cuda import launch
from mcsparse._cuda.banded import flags, kernels, singularity, solved, stage, strategy
from mcsparse._cuda.banded.layout import Geometry, Layout, flatten
from mcsparse._cuda.banded.leaves import Chunks, Links
from mcsparse._cuda.banded.ragged import RaggedChunks
from mcsparse._cuda.banded.strategy import LINE, Step
from mcsparse._cuda.banded.sweep import Sweep
from mcsparse._cuda.banded.tracing import WARP
from mcsparse._cuda.banded.variant import Variant
from mcsparse._cuda.banded.wide import Wide
from mcsparse._cuda.launch import ceil_div


class Launches:
    """Those that come `first`, and `afterwards`, those for failed and doubtful systems only.

    Steps run one after the other, so they all use the same scratch.
    """

    def __init__(self, layout: Layout, arrays: int, may_wait: bool) -> None:
        self._may_wait = may_wait
        self.layout, self.stride_divisor, self._arrays = layout, layout.stride_divisor, arrays
        self.first: list[Callable[[tuple[int, ...]], None]] = []
        self.afterwards: list[Callable[[tuple[int, ...]], None]] = []
        self.scratch_bytes, self.flag_bytes = 0, flags.HEADER + layout.systems

    def add(self, step: Step) -> None:
        layout, variant = self.layout, step.variant
        operands = layout.shape, layout.operands
        if step.kind == "sweep":
            self._add_sweep(step, operands)
        elif step.kind == "tiles":
            rotation = np.int32(-layout.m % variant.rows % variant.window)
            self._add_tiles(RaggedChunks if variant.ragged else Chunks, step, rotation, operands, 0)
            self._need_flags(flags.BYTES_WITH_MAGNITUDES if step.tiling.tiles > 1 else 2)
        else:
            code = kernels.SampleDominance if step.kind == "sample" else kernels.FillFailed
            self.queue(kernels.construct, code, step, (operands,), ())
            self._need_flags(3)

    def queue(
        self, body: Any, code: type, step: Step, arguments: tuple, control: tuple, trials: int = 1
    ) -> None:
        variant, tiling = step.variant, step.tiling
        programs = int(tiling.groups) * int(tiling.tiles) * trials
        gate = flags.KINDS.get(variant.serves)
        takes_turns = gate is not None or step.kind in ("sweep", "wide")
        prepare = functools.partial(
            launch.prepare,
            kernels.run,
            min(programs, int(tiling.resident)) if takes_turns else programs,
            self._arrays + 2,
            ((tl.constexpr(variant), tiling), *arguments),
            control,
            np.int32(programs) if takes_turns else None,
            None if gate is None else np.int32(gate),
            BODY=body,
            CODE=code,
            num_warps=variant.threads // WARP,
            maxnreg=step.registers,
            shared_bytes=step.shared_bytes,
            sanitize_overflow=False,
        )
        if gate in (flags.FAILED, flags.DOUBTFUL):  # most callers never need these compiled
            compiled = functools.cache(prepare)
            self.afterwards.append(lambda memory: compiled()(memory))
        else:
            self.first.append(prepare())

    def screen(self, variant: Variant, unknowns: int) -> tuple[np.int32, np.int32]:
        """The limit on pivots, and whether to withhold answers; see `singularity`."""
        withholds = np.int32(self._may_wait and variant.pivots)
        return singularity.pivot_limit(variant.dtype, unknowns), withholds

    def _add_tiles(
        self, code: type, step: Step, rotation: np.int32, source: Any, used: int
    ) -> None:
        """The first `used` bytes of the scratch hold the links of the levels below."""
        variant, tiling = step.variant, step.tiling
        tree = used, rotation, self.screen(variant, self.layout.m)
        levels = np.int32(int(tiling.depth - 1).bit_length())

        def add(part: tl.constexpr, trials: int = 1) -> None:
            control = np.int32(part.value), levels
            self.queue(kernels.solve_tile, code, step, (tree, source), control, trials)

        if tiling.tiles == 1:
            has_trials = variant.serves == "doubtful" and code is not Links
            add(kernels.WHOLE, singularity.TRIALS if has_trials else 1)
        else:
            links = tiling.systems * int(tiling.tiles) * variant.link_size * variant.dtype.itemsize
            stop = used + ceil_div(links, LINE) * LINE
            self.scratch_bytes = max(self.scratch_bytes, stop)
            add(kernels.TO_LINKS)
            self._add_tiles(Links, strategy.above(step), rotation, used, stop)
            add(kernels.FROM_WINDOWS)

    def _add_sweep(self, step: Step, operands: tuple) -> None:
        variant, tiling, m, p = step.variant, step.tiling, self.layout.m, step.variant.block
        length, steps = step.stage_length, m + variant.lower
        last = (steps - 1) // length
        rhs, entries = solved.scratch_bytes(variant, tiling.systems, last * length)
        programs = int(min(tiling.groups, tiling.resident))
        self.scratch_bytes = max(self.scratch_bytes, programs * (rhs + entries))
        screen = self.screen(variant, m * p)
        sizes = np.int32(length), np.int32(stage.reciprocal(length)), screen, rhs + entries, rhs
        diagonal_turns = ceil_div(length * p * p, WARP if variant.one_matrix else 1)
        counts = map(np.int32, (length, steps - last * length, diagonal_turns, length * p))
        self.queue(kernels.sweep_systems, Sweep, step, (operands, sizes), (m, last, *counts))

    def _need_flags(self, each: int) -> None:
        self.flag_bytes = max(self.flag_bytes, flags.HEADER + each * self.layout.systems)


@functools.lru_cache(maxsize=256)
def prepare_launches(
    arrays: Geometry,
    dtype: np.dtype,
    method: str,
    periodic: bool,
    lower: int,
    block: int,
    may_wait: bool,
    device: int,
) -> Launches | None:
    """For the current device, which `device` names. None if the band must be copied first."""
    variant = Variant(lower, len(arrays) - 3 - lower, block, method, periodic, dtype)
    layout = flatten(arrays, lower, block)
    if not strategy.reads_in_place(variant, layout.m):
        return None
    launches = Launches(layout, len(arrays), may_wait)
    for step in strategy.choose(variant, layout):
        launches.add(step)
    return launches


@functools.lru_cache(maxsize=256)
def prepare_wide(
    batch: tuple[int, ...],
    m: int,
    lower: int,
    upper: int,
    block: int,
    matrices: int,
    dtype: np.dtype,
    method: str,
    may_wait: bool,
    device: int,
) -> Launches:
    """For the arrays that `wide.Wide` describes."""
    launches = Launches(Layout((m,), (), True, batch, tuple(range(len(batch)))), 3, may_wait)
    n, diagonals = m * block, lower + 1 + upper
    below = min((lower + 1) * block, n) - 1
    beyond = min((upper + 1) * block + below * (method != "nopivot"), n) - 1
    room = n * (below + beyond + 2) * dtype.itemsize
    variant = Variant(0, 0, 1, method, False, dtype)
    step = strategy.wide(variant, launches.layout.systems, beyond, room)
    launches.scratch_bytes = room * int(min(step.tiling.groups, step.tiling.resident))
    widths = map(np.int32, (block, diagonals, lower, below, beyond))
    sizes = n, matrices, *widths, *launches.screen(variant, n)
    control = n, *map(np.int32, (diagonals * block, below, beyond))
    launches.queue(kernels.solve_wide, Wide, step, (sizes,), control)
    return launches
