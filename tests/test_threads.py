"""The thread pool, and the default number of workers."""

import gc
import math
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mcsparse._cpu.parallel import cores, threads


class ExhaustedPool:
    """Does what the real pool does when no thread can start: queues the work, then raises."""

    def __init__(self, on_submit):
        self.queued, self.on_submit = [], on_submit

    def submit(self, work):
        self.queued.append(work)
        self.on_submit(work)
        raise RuntimeError("can't start new thread")


def test_work_that_an_old_thread_takes_from_a_refusing_pool_is_waited_for(monkeypatch):
    begun, caller_is_done, caller = threading.Event(), threading.Event(), threading.get_ident()

    def take(work):
        threading.Thread(target=work).start()
        begun.wait()

    def task():
        if threading.get_ident() == caller:
            return "caller"
        begun.set()
        return "too late" if caller_is_done.wait(0.1) else "helper"

    monkeypatch.setattr(threads, "_pool", lambda: ExhaustedPool(take))
    results = threads.run(task, 2)
    caller_is_done.set()
    assert results == ["caller", "helper"]


def test_work_left_in_the_queue_neither_runs_later_nor_holds_memory(monkeypatch):
    pool, out = ExhaustedPool(lambda work: None), np.zeros(1)
    monkeypatch.setattr(threads, "_pool", lambda: pool)
    threads.run(lambda out=out: np.add(out, 1, out=out), 3)
    for work in pool.queued:
        work()
    assert out[0] == 1
    reference = weakref.ref(out)
    del out
    gc.collect()
    assert reference() is None


def test_a_helpers_exception_reaches_the_caller():
    both, caller = threading.Barrier(2), threading.get_ident()

    def task():
        both.wait(30)
        if threading.get_ident() != caller:
            raise MemoryError("in the helper")

    with pytest.raises(MemoryError, match="in the helper"):
        threads.run(task, 2)


V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "800000 100000"}, 2),
        ("5:cpu,cpuacct:/docker/1", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n"}, 0.5),
        ("6:cpuset:/\n5:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_a_containers_quota_is_read(tmp_path, groups, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.cpu_quota(str(tmp_path)) == quota


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "cpu_quota", lambda: math.inf)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def test_the_default_keeps_to_each_limit(eight_cores, monkeypatch):
    assert threads.count(None, 100) == 8
    monkeypatch.setattr(cores, "cpu_quota", lambda: 2.5)
    assert (threads.count(None, 100), threads.count(6, 100)) == (3, 6)
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert threads.count(None, 100) == 2


def counts():
    return threads.count(None, 100), threads.count(3, 100)


def test_dasks_threads_get_one_worker_each(eight_cores):
    dask = pytest.importorskip("dask")
    assert dask.delayed(counts)().compute(scheduler="threads") == (1, 3)
    assert dask.delayed(counts)().compute(scheduler="synchronous") == (8, 3)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(counts).result() == (8, 3)


NO_NEW_THREADS = """
import threading, numpy as np, mcsparse

B, ready, wrong = np.ones((200, 2000)), threading.Barrier(3), []

def solve():
    return mcsparse.solve_tridiagonal(-1.0, 3 * B, -1.0, B, axis=0, out=0 * B, workers=2)

def call_often():
    ready.wait()
    wrong.extend((solve()[::-50] != wanted).any() for _ in range(20))

wanted = solve()[::-50]
callers = [threading.Thread(target=call_often) for _ in range(2)]
for caller in callers:
    caller.start()
threading.stack_size(1 << 46)
ready.wait()
for caller in callers:
    caller.join()
print(len(wrong), sum(wrong))
"""


@pytest.mark.caps_memory
def test_every_result_is_whole_when_no_thread_can_start():
    run = subprocess.run([sys.executable, "-P", "-c", NO_NEW_THREADS], capture_output=True)
    assert run.stdout.split() == [b"40", b"0"], run.stderr
