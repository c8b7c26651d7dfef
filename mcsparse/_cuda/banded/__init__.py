"""Banded solves on the GPU, as `mcsparse._banded.band` describes them.

From a call to its instructions:

    layout       reduces the arrays' shapes and strides to a few numbers
    strategy     picks the kernels, and a `Variant` of each to compile
    shapes       lists the sizes that it may give their programs
    launches     prepares their launches, once for each shape
    kernels      holds their loops and branches
    leaves       many threads for each system, which `tree` joins by cyclic reduction
    ragged       the same for rings without pivoting, where the last thread may have fewer rows
    sweep        or else one thread for each system, fed by a `stage` in shared memory
    solved       where a sweep keeps its solved rows
    wide         or else a program for each system, on one of the `copies` of the band
    elimination  the three methods, on the few rows that a thread holds
    singularity  the test for systems that are singular to rounding

Beneath those, `tile`, `access` and `flags` find a thread's data, and `numbers`, `tracing` and `ptx`
turn Python's arithmetic into instructions.
"""

import math
from collections.abc import Callable
from typing import cast

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._banded.band import DOUBTFUL, Band
from mcsparse._cuda import launch, streams
from mcsparse._cuda.banded import copies, flags
from mcsparse._cuda.banded.launches import Launches, prepare_launches, prepare_wide

Status = Callable[[], Array]  # makes the view of the statuses, which most calls never need


def solve(band: Band, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
    status = _queue(band, B, out, may_wait=report)
    return status() if report and status else None


class Factorization:
    """Keeps the band and eliminates again, which reads no more memory than factors would."""

    nbytes = 0

    def __init__(self, band: Band) -> None:
        self._band, main = band, band.diagonals[band.lower]
        # The diagonal is a right-hand side that has the scale of each row, and costs no copy.
        probe = main.diagonal(0, -2, -1) if band.block > 1 else main
        probe = CUDA.xp.broadcast_to(probe, (*band.batch_shape, band.m, *band.point_shape))
        status = _queue(band, probe, CUDA.xp.empty_like(probe), may_wait=False)
        # What has failed may only have overflowed for this right-hand side.
        self.status = cast(Status, status)() * np.uint8(DOUBTFUL)
        self._readers = streams.Readers(band)

    def solve(self, B: Array, out: Array, workers: int | None, report: bool) -> Array | None:
        status = solve(self._band, B, out, workers, report)
        self._readers.add()
        return status


def factor(band: Band, workers: int | None) -> Factorization:
    return Factorization(band)


def _queue(band: Band, B: Array, out: Array, may_wait: bool) -> Status | None:
    """Queue the solve. If it `may_wait`, None says that all systems are solved."""
    arrays, device = (*band.diagonals, B, out), launch.current_device()
    geometry = tuple([(array.shape, array.strides) for array in arrays])
    addresses = [launch.address(array, device) for array in arrays]
    launches = prepare_launches(
        geometry, out.dtype, band.method, band.periodic, band.lower, band.block, may_wait, device
    )
    if math.gcd(launches.stride_divisor if launches else 0, *addresses) % out.itemsize:
        raise ValueError(
            f"the entries of a {out.dtype} array on the GPU must lie at multiples of "
            f"{out.itemsize} bytes, and those of one argument do not; pass an aligned array"
        )
    if launches:
        return _run(launches, addresses, may_wait, device)
    return (_queue_folded if band.periodic else _queue_wide)(band, B, out, may_wait)


def _queue_folded(band: Band, B: Array, out: Array, may_wait: bool) -> Status | None:
    band, points, places = copies.folded(band)
    axis = B.ndim - 1 - len(band.point_shape)
    x = B.take(points, axis)
    status = _queue(band, x, x, may_wait)
    out[...] = x.take(places, axis)
    return status


def _queue_wide(band: Band, B: Array, out: Array, may_wait: bool) -> Status | None:
    xp, device, batch = CUDA.xp, launch.current_device(), B.shape[: -1 - len(band.point_shape)]
    matrices = xp.arange(math.prod(band.batch_shape), dtype=np.int64).reshape(band.batch_shape)
    arrays = copies.stacked(band), xp.broadcast_to(matrices, batch).copy(), B.copy("C")
    sizes = band.m, band.lower, band.upper, band.block, matrices.size
    launches = prepare_wide(batch, *sizes, out.dtype, band.method, may_wait, device)
    status = _run(launches, [launch.address(array, device) for array in arrays], may_wait, device)
    out[...] = arrays[-1]
    return status


def _run(launches: Launches, addresses: list[int], may_wait: bool, device: int) -> Status | None:
    marks = CUDA.xp.zeros(launches.flag_bytes, np.uint8)
    scratch = CUDA.xp.empty(launches.scratch_bytes, np.uint8) if launches.scratch_bytes else marks
    memory = (*addresses, launch.address(marks, device), launch.address(scratch, device))
    for queue in launches.first:
        queue(memory)
    if may_wait and not any(_header(marks)[: flags.PENDING]):
        return None
    for queue in launches.afterwards:
        queue(memory)
    if may_wait and not _header(marks)[flags.FAILED]:
        return None
    layout = launches.layout
    return lambda: layout.unflatten(marks[flags.HEADER : flags.HEADER + layout.systems])


def _header(marks: Array) -> list[int]:
    return marks[: flags.HEADER].tolist()
