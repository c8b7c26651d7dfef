"""Run the tile kernels of the right precision and instruction set."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcsparse._banded.band import SOLVED, Band
from mcsparse._cpu import isa
from mcsparse._cpu.parallel import threads

if TYPE_CHECKING:
    from mcsparse._cpu.banded.job import Job

Array = np.ndarray

_MODULES = {
    np.dtype(code): f"mcsparse._cpu.banded.job_{precision}"
    for precision, codes in {"single": "fF", "double": "dD"}.items()
    for code in codes
}


class Stored(NamedTuple):
    """The recorded factor of one matrix."""

    steps: Array
    upper: Array
    width: int  # beyond it, the rows of U are zero

    @property
    def nbytes(self) -> int:
        return self.steps.nbytes + self.upper.nbytes


def kernels(dtype: np.dtype, widest: str) -> Any:
    """The build of job.pyx for `dtype`."""
    return isa.load(_MODULES[dtype], widest)


def new_job(band: Band, B: Array, out: Array, report: bool = False) -> "Job":
    """AVX-512 pays only where arithmetic is the limit: it doubles the streams from memory."""
    dtype, widest = out.dtype, "avx2"
    if out.ndim > 1 and out.size > 4 * band.m * band.block:
        width = len(band.diagonals) * band.block
        if band.method == "qr" or width > (3 if dtype.char == "D" else 5):
            widest = "avx512"
    return isa.load(_MODULES[dtype], widest).Job(band, B, out, report)


def run(job: "Job", workers: int | None) -> Array | None:
    """Do `job`, and return the status of its systems, unless all are solved."""
    shares = job.prepare()
    if shares < 2:
        job.work()
    else:
        threads.run(job.work, threads.count(workers, shares))
    return job.status()


def replay(
    band: Band, stored: Stored, B: Array, out: Array, workers: int | None, report: bool
) -> Array | None:
    """Solve with the recorded factor of the one matrix of `band`."""
    job = new_job(band, B, out, report)
    job.replay(*stored)
    return run(job, workers)


def zeros(band: Band, batch: tuple[int, ...]) -> Array:
    """Right-hand sides that take no memory."""
    shape, dtype = (*batch, band.m, *band.point_shape), band.diagonals[0].dtype
    return np.ndarray(shape, dtype, bytes(dtype.itemsize), strides=[0] * len(shape))


def matrix_job(band: Band) -> "Job":
    """A job with zero right-hand sides, which only finds the status of the matrices."""
    nothing = zeros(band, band.batch_shape)
    job = new_job(band, nothing, nothing)
    job.drop_result()
    return job


def record(band: Band) -> tuple[Stored, int]:
    """The elimination steps and the upper factor of the one matrix of `band`, and its status."""
    job = matrix_job(matrix_at(band, ()))
    steps, upper = job.record(band.diagonals[0].dtype)
    status, rows = int(run(job, 1) or SOLVED), upper.reshape(len(upper) * band.block, -1)
    unfilled = ((band.upper << band.periodic) + 1) * band.block - 1
    is_filled = rows.shape[1] <= 4 or rows[:, unfilled:].any()  # the narrowest ignore the width
    return Stored(steps, upper, rows.shape[1] if is_filled else max(unfilled, 1)), status


def batch_of(band: Band, B: Array) -> tuple[int, ...]:
    """The batch axes of right-hand sides."""
    return B.shape[: -1 - (band.block > 1)]


def is_one_matrix(band: Band) -> bool:
    """Whether all systems share their matrix."""
    core = 3 if band.block > 1 else 1
    return not any(
        step and size > 1
        for diagonal in band.diagonals
        if diagonal.ndim > core
        for step, size in zip(diagonal.strides[:-core], diagonal.shape, strict=False)
    )


def matrix_at(band: Band, index: tuple[int, ...]) -> Band:
    """The matrix at a batch position. Leading axes that `index` lacks are taken at 0."""
    core = 3 if band.block > 1 else 1

    def select(diagonal: Array) -> Array:
        own = diagonal.shape[:-core]
        places = ((0,) * len(own) + index)[-len(own) :]
        return diagonal[tuple([place % n for place, n in zip(places, own, strict=True)])]

    diagonals = [each if each.ndim <= core else select(each) for each in band.diagonals]
    return Band(tuple(diagonals), *band[1:])
