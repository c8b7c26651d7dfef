"""Run the tile kernels of the right precision and instruction set."""

from typing import TYPE_CHECKING

import numpy as np

from mcsparse._banded.band import Band
from mcsparse._cpu import isa
from mcsparse._cpu.parallel import threads

if TYPE_CHECKING:
    from mcsparse._cpu.banded.job import Job

Array = np.ndarray
Stored = tuple[Array, Array]

_MODULES = {
    np.dtype(code): f"mcsparse._cpu.banded.job_{precision}"
    for precision, codes in {"single": "fF", "double": "dD"}.items()
    for code in codes
}


def new_job(band: Band, B: Array, out: Array) -> "Job":
    """AVX-512 pays only where arithmetic is the limit: it doubles the streams from memory."""
    dtype = out.dtype
    is_heavy = band.method == "qr" or (len(band.diagonals) > 3 and dtype.char == "D")
    return isa.load(_MODULES[dtype], "avx512" if is_heavy else "avx2").Job(band, B, out)


def run(job: "Job", workers: int | None) -> bool:
    """Do `job`, and say whether any system failed."""
    shares = job.prepare()
    if shares < 2:
        job.work()
    else:
        threads.run(job.work, threads.count(workers, shares))
    return job.failed


def solve(
    band: Band, B: Array, out: Array, workers: int | None, stored: Stored | None = None
) -> bool:
    """Solve with one system in each lane, and say whether any failed."""
    job = new_job(band, B, out)
    if stored is not None:
        job.replay(*stored)
    return run(job, workers)


def is_one_matrix(band: Band) -> bool:
    """Whether all systems share their matrix."""
    return not any(
        step and size > 1
        for diagonal in band.diagonals
        for step, size in zip(diagonal.strides[:-1], diagonal.shape, strict=False)
    )


def record(band: Band) -> Stored:
    """The elimination steps and the upper factor of the one matrix of `band`."""
    diagonals = tuple([each[(0,) * (each.ndim - 1) + (...,)] for each in band.diagonals])
    nothing = np.empty(0, diagonals[0].dtype)
    job = new_job(band._replace(diagonals=diagonals), nothing, nothing)
    stored = job.record(nothing.dtype)
    run(job, 1)
    return stored
