"""Threads, forks and memory on the CPU."""

import gc
import multiprocessing
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mcsparse
from mcsparse._cpu.parallel import threads

from .oracle import random_band, uniform


@pytest.mark.parametrize("matrix_shape", [(400,), (300, 400)])
def test_many_threads_share_one_factor(matrix_shape, rng):
    """The first transposed solves also race to make the transposed factor."""
    diagonals, B = random_band(rng, 2, matrix_shape), uniform(rng, (16, 300, 400))
    shared, own = (mcsparse.factor_pentadiagonal(*diagonals, axis=-1) for _ in range(2))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda rhs: shared.solve(rhs, trans="T"), B))
    assert np.array_equal(results, [own.solve(rhs, trans="T") for rhs in B])


@pytest.mark.parametrize("shape", [(2000, 300), (600_000,)])
def test_only_large_work_takes_threads(shape, monkeypatch):
    counts, run = [], threads.run
    monkeypatch.setattr(threads, "run", lambda task, n: counts.append(n) or run(task, n))
    mcsparse.solve_tridiagonal(1, 4, 1, np.ones((20, 30)), workers=2)
    assert not counts
    mcsparse.solve_tridiagonal(1, 4, 1, np.ones(shape), axis=-1, workers=2)
    assert set(counts) == {2}


def _solve_and_compare(factor, B, expected):
    assert np.array_equal(factor.solve(B), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_threads(rng):
    B = uniform(rng, (2000, 300))
    factor = mcsparse.factor_tridiagonal(*random_band(rng, 1, B.shape), axis=1, workers=2)
    arguments = factor, B, factor.solve(B)
    child = multiprocessing.get_context("fork").Process(target=_solve_and_compare, args=arguments)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_memory_does_not_grow(rng):
    diagonals, B = random_band(rng, 1, (3, 20)), uniform(rng, (3, 20))
    factor = mcsparse.factor_tridiagonal(*[each[0] for each in diagonals], axis=1)
    references, sizes = sys.getrefcount(B), []
    tracemalloc.start()
    for repeats in 200, 10_000:
        for _ in range(repeats):
            mcsparse.solve_tridiagonal(*diagonals, B, axis=1)
            factor.solve(B, trans="T")
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 10_000
    assert sys.getrefcount(B) == references


@pytest.mark.parametrize(
    ("shape", "axis", "shared"),
    [
        ((8000, 250), 1, False),
        ((250, 8000), 0, False),
        ((40, 250, 200), 1, True),
        ((2 * 10**6,), 0, False),
    ],
)
def test_scratch_is_a_small_part_of_the_problem(shape, axis, shared):
    B, d = np.ones(shape), np.full(shape[axis] if shared else shape, 4.0)
    tracemalloc.start()
    mcsparse.solve_tridiagonal(1, d, 1, B, axis=axis, out=B, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < B.nbytes / 4


OUT_OF_MEMORY = """
import resource, numpy as np, mcsparse
B, out, d = np.ones((64, 100_000)), np.empty((64, 100_000)), np.full((64, 100_000), 4.0)
factor = mcsparse.factor_tridiagonal(1, d, 1, axis=1, workers=1)
expected = factor.solve(B)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**24, resource.getrlimit(resource.RLIMIT_AS)[1]))
for call in lambda: factor.solve(B), lambda: mcsparse.factor_tridiagonal(1, d, 1, axis=1):
    try:
        call()
    except MemoryError:
        print("refused")
print(all(map(np.array_equal, factor.solve(B, out=out), expected)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.caps_memory
def test_a_failed_allocation_leaves_the_factor_whole():
    command = [sys.executable, "-P", "-c", OUT_OF_MEMORY]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.stdout.split() == ["refused", "refused", "True"], result.stderr


def test_import_loads_no_kernels_and_no_dask():
    code = (
        "import sys, mcsparse; print([m for m in sys.modules if 'dask' in m or 'banded.job' in m])"
    )
    run = subprocess.run(
        [sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True
    )
    assert run.stdout == "[]\n"
