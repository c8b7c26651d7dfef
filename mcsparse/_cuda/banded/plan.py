"""The launches that serve every call of one shape, prepared once."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl

from mcsparse._cuda import launch
from mcsparse._cuda.banded import kernels, strategy
from mcsparse._cuda.banded.layout import Geometry, Layout, flatten
from mcsparse._cuda.banded.leaves import Chunks, Links
from mcsparse._cuda.banded.ragged import RaggedChunks
from mcsparse._cuda.banded.strategy import LINE, Step
from mcsparse._cuda.banded.sweep import Sweep
from mcsparse._cuda.banded.tracing import WARP
from mcsparse._cuda.launch import ceil_div


class Plan:
    def __init__(self, layout: Layout, steps: list[Step]) -> None:
        self.layout, self.scratch_bytes = layout, 0
        self.stride_divisor = math.gcd(*itertools.chain(*layout.operands))
        self.launches: list[Callable[[tuple[int, ...]], None]] = []
        operands = layout.shape, layout.operands
        for step in steps:
            if step.kind == "sample":
                self._reserve(layout.systems)  # the scratch starts with the pending flags
                self._add(kernels.run_once, kernels.SampleDominance, step, (operands,))
            elif step.kind == "sweep":
                start = self._reserve(step.scratch_bytes) if step.scratch_bytes else None
                self._add(kernels.sweep_systems, Sweep, step, (operands, start), step.tiling.leaves)
            else:
                rotation = np.int32(-layout.m % step.variant.rows % step.variant.window)
                chunks = RaggedChunks if step.variant.ragged else Chunks
                self._add_tiles(chunks, step, rotation, operands)
                if step.tiling.tiles > 1:
                    self._add(kernels.run_once, kernels.FillFailed, step, (operands,))

    def _add_tiles(self, code: type, step: Step, rotation: np.int32, source: Any) -> None:
        def add(stage: tl.constexpr, roots: int) -> None:
            control = np.int32(stage.value), np.int32(int(step.tiling.depth - 1).bit_length())
            self._add(kernels.solve_tiles, code, step, ((roots, rotation), source), *control)

        if step.tiling.tiles == 1:
            add(kernels.WHOLE, 0)
        else:
            links = self._reserve(step.scratch_bytes)
            add(kernels.TO_LINKS, links)
            self._add_tiles(Links, strategy.above(step), rotation, links)
            add(kernels.FROM_WINDOWS, links)

    def _add(self, kernel: Any, code: type, step: Step, arguments: tuple, *control: Any) -> None:
        queue = launch.prepare(
            kernel,
            int(step.tiling.groups) * int(step.tiling.tiles),
            len(self.layout.operands) + 2,
            ((tl.constexpr(step.variant), step.tiling), *arguments),
            *control,
            CODE=code,
            num_warps=step.variant.threads // WARP,
            maxnreg=step.registers,
            shared_bytes=step.shared_bytes if kernel is not kernels.run_once else 0,
            sanitize_overflow=False,
        )
        self.launches.append(queue)

    def _reserve(self, size: int) -> int:
        """The first of `size` more bytes of scratch."""
        start = self.scratch_bytes
        self.scratch_bytes += ceil_div(size, LINE) * LINE
        return start


@functools.lru_cache(maxsize=256)
def make_plan(arrays: Geometry, dtype: np.dtype, method: str, periodic: bool, device: int) -> Plan:
    """The plan for the current device, which `device` names."""
    layout = flatten(arrays)
    return Plan(layout, strategy.choose(layout, dtype, method, periodic))
