"""Threads, forks and memory."""

import gc
import multiprocessing
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sparse_oracles import PATTERNS, box, dominant, laplacian

from mcsparse import analyze, ichol0, ilu0
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.parallel.tuner import Tuner

BOTH = pytest.mark.parametrize("factor", [ichol0, ilu0])


@BOTH
def test_one_operator_serves_many_threads_while_it_is_refactored(factor, schedule, rng):
    A = laplacian(280)
    M, x = factor(A, schedule=schedule, workers=2), rng.random(A.shape[0])
    either = M @ x, M.refactor(4 * A) @ x

    def work(turn):
        if turn % 10 == 0:
            M.refactor(A if turn % 20 else 4 * A)
        return M @ x

    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(work, range(60)):
            assert any(np.array_equal(result, wanted) for wanted in either)


@BOTH
def test_levels_run_on_threads(factor, monkeypatch):
    counts, run = [], threads.run
    monkeypatch.setattr(threads, "run", lambda task, n: counts.append(n) or run(task, n))
    factor(laplacian(60), schedule="levels", workers=2) @ np.ones(3600)
    assert counts == [2, 2, 2]  # the factorization and both sweeps
    factor(laplacian(400), schedule="serial", workers=2) @ np.ones(160_000)
    factor(laplacian(400), schedule="levels", workers=1) @ np.ones(160_000)
    assert counts == [2, 2, 2]


@pytest.mark.parametrize("threaded_seconds", [0.6, 1.5])
def test_the_tuner_settles_on_the_faster_way_and_follows_a_change(threaded_seconds):
    tuner = Tuner()
    for seconds in threaded_seconds, 1 / threaded_seconds:
        choices = []
        for _ in range(1500):
            choices.append(tuner.uses_threads())
            tuner.record(seconds if choices[-1] else 1.0)
        assert np.mean(choices[600:]) == pytest.approx(float(seconds < 1), abs=0.02)


def test_the_tuner_leaves_a_brief_solve_alone():
    tuner = Tuner()
    for _ in range(50):
        assert not tuner.uses_threads()
        tuner.record(1e-4)


def _apply_and_compare(M, A, wanted):
    assert_array_equal(M.refactor(A) @ np.ones(A.shape[0]), wanted)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_threads():
    A = laplacian(100)
    M = ilu0(A, schedule="levels", workers=2)
    arguments = M, A, M @ np.ones(10_000)
    child = multiprocessing.get_context("fork").Process(target=_apply_and_compare, args=arguments)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@BOTH
def test_memory_does_not_grow(factor):
    A, x = laplacian(8), np.ones(64)
    M = factor(A)
    tracemalloc.start()
    sizes = []
    for repeats in 200, 10_000:
        for _ in range(repeats):
            M.refactor(A) @ x
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 10_000


@BOTH
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("keywords", [{}, {"modified": 1, "dtype": np.float32}])
@pytest.mark.parametrize("ordering", ["natural", "color"])
def test_buffer_size_bounds_a_factorization(factor, pattern, keywords, ordering, rng):
    A = dominant(pattern, np.float64, rng, hermitian=True)
    analysis, given = analyze(A, ordering=ordering, schedule="levels"), sp.coo_array(A)
    tracemalloc.start()
    factor(given, analysis=analysis, **keywords)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= analysis.buffer_size(keywords.get("dtype", np.float64))


@BOTH
def test_nbytes_is_what_an_operator_holds(factor, rng):
    A = dominant(box(40), np.float64, rng, hermitian=True)
    factor(A)
    tracemalloc.start()
    M = factor(A)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert M.nbytes == pytest.approx(held, rel=0.02)


OUT_OF_MEMORY = """
import resource, numpy as np, scipy.sparse as sp, mcsparse
A = sp.diags_array([-1.0, 4.0, -1.0], offsets=[-1, 0, 1], shape=(2**22, 2**22), format="csr")
M, x, out = mcsparse.ilu0(A, workers=1), np.ones(2**22), np.empty(2**22)
wanted = M @ x
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**24, resource.getrlimit(resource.RLIMIT_AS)[1]))
for call in lambda: M.refactor(A), lambda: mcsparse.ichol0(A), lambda: M @ x:
    try:
        call()
    except MemoryError:
        print("refused")
print(np.array_equal(M.solve(x, out=out), wanted))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.caps_memory
def test_a_failed_allocation_leaves_the_operator_whole():
    command = [sys.executable, "-P", "-c", OUT_OF_MEMORY]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.stdout.split() == ["refused"] * 3 + ["True"], result.stderr
