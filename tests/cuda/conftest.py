"""Kernel tests run on the GPU where there is one, else in Triton's interpreter."""

import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("triton") else ["*"]


@pytest.fixture
def xp():
    """The module that makes device arrays: CuPy, or NumPy with the interpreter switched on."""
    try:
        import cupy

        has_gpu = cupy.cuda.is_available()
    except ImportError:
        has_gpu = False
    if has_gpu:
        yield cupy
    else:
        import emulation
        import numpy

        with emulation.interpreted():
            yield numpy


@pytest.fixture
def steps(monkeypatch):
    """The steps that banded calls have planned, by kind and by the systems that they serve."""
    from mcsparse._cuda.banded import launches

    found, queue = {}, launches.Launches.queue

    def record(self, body, code, step, *rest):
        found.setdefault((step.kind, step.variant.serves), step)
        queue(self, body, code, step, *rest)

    monkeypatch.setattr(launches.Launches, "queue", record)
    caches = launches.prepare_launches, launches.prepare_wide
    for cache in caches:
        cache.cache_clear()
    yield found
    for cache in caches:
        cache.cache_clear()


@pytest.fixture
def thresholds(steps, monkeypatch):
    """Changes the sizes from which a kernel is chosen."""
    from mcsparse._cuda.banded import strategy

    return lambda **values: [monkeypatch.setattr(strategy, *item) for item in values.items()]
