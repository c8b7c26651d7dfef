"""Banded solves on the GPU, as `mcsparse._banded.band.Kernels` describes them.

From a call to its instructions:

    layout       reduces the arrays' shapes and strides to a few numbers
    strategy     picks the kernels, and a `Variant` of each to compile
    shapes       lists the sizes that it may give their programs
    plan         prepares their launches, once for each shape
    kernels      holds their loops and branches
    leaves       many threads for each system, which `tree` joins by cyclic reduction
    ragged       the same for rings without pivoting, where the last thread may have fewer rows
    sweep        or else one thread for each system
    elimination  the three methods, on the few rows that a thread holds

Beneath those, `tile` and `access` find a thread's data, and `numbers`, `tracing` and `ptx` turn
Python's arithmetic into instructions.
"""

import math

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._banded.band import Band
from mcsparse._cuda import launch
from mcsparse._cuda.banded.layout import Layout
from mcsparse._cuda.banded.plan import make_plan


def solve(band: Band, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
    layout, flags = _queue(band, B, out)
    return layout.unflatten(flags[:-1]) if report and flags[-1] else None


class Factorization:
    """Keeps the band and eliminates again, which reads no more memory than factors would."""

    nbytes = 0

    def __init__(self, band: Band) -> None:
        self._band = band
        main = band.diagonals[len(band.diagonals) // 2]
        zeros = CUDA.xp.zeros_like(CUDA.xp.broadcast_to(main, (*band.batch_shape, band.m)))
        layout, flags = _queue(band, zeros, zeros)
        self.status = layout.unflatten(flags[:-1])

    def solve(self, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
        return solve(self._band, B, out, workers, report)


def factor(band: Band, workers: int | None) -> Factorization:
    return Factorization(band)


def _queue(band: Band, B: Array, out: Array) -> tuple[Layout, Array]:
    """Queue the solve. The flags will say which systems failed, and last whether any did."""
    arrays = (*band.diagonals, B, out)
    geometry = tuple([(array.shape, array.strides) for array in arrays])
    device = launch.current_device()
    addresses = [launch.address(array, device) for array in arrays]
    plan = make_plan(geometry, out.dtype, band.method, band.periodic, device)
    if math.gcd(plan.stride_divisor, *addresses) % out.itemsize:
        raise ValueError(
            f"the entries of a {out.dtype} array on the GPU must lie at multiples of "
            f"{out.itemsize} bytes, and those of one argument do not; pass an aligned array"
        )
    flags = CUDA.xp.zeros(plan.layout.systems + 1, bool)
    scratch = CUDA.xp.empty(plan.scratch_bytes, np.uint8) if plan.scratch_bytes else flags
    memory = (*addresses, launch.address(flags, device), launch.address(scratch, device))
    for queue in plan.launches:
        queue(memory)
    return plan.layout, flags
