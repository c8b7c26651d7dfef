"""Fixtures that spread one test over dtypes and instruction sets."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

ROOT = Path(__file__).resolve().parents[1]

# `python -m pytest` puts the source tree, which has no compiled kernels, before the package.
if not any((ROOT / "mcsparse" / "_cpu").glob("cpuid.cp*")):
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the sparse and Krylov tests on a GPU")


def pytest_configure(config):
    if config.getoption("--gpu"):
        import device_adaptor

        device_adaptor.install()


def pytest_collection_modifyitems(items):
    for item in items:
        if "fork" in item.name:  # JAX warns at every fork, once another test has started it
            item.add_marker(pytest.mark.filterwarnings(r"ignore:os\.fork:RuntimeWarning"))


def pytest_runtest_setup(item):
    if "fork" in item.name and not hasattr(os, "fork"):
        pytest.skip("needs fork")
    if item.get_closest_marker("caps_memory") and sys.platform != "linux":
        pytest.skip("needs Linux's limit on the address space")
    if item.config.getoption("--gpu"):
        import device_adaptor

        if any(part in item.nodeid for part in device_adaptor.HOST_ONLY):
            pytest.skip("tests the host alone")


@pytest.fixture(params=[np.float32, np.float64, np.complex64, np.complex128])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def each_isa(request):
    from mcsparse._cpu import isa

    if request.param not in isa.SUPPORTED:
        pytest.skip(f"this CPU has no {request.param}")
    if request.config.getoption("--gpu") and request.param != "baseline":
        pytest.skip("the GPU has one instruction set")
    before = isa.selected
    isa.select(request.param)
    yield request.param
    isa.select(before)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def matrix_folder():
    """The first folder of Matrix Market files that MCSPARSE_MATRICES names."""
    folder = os.environ.get("MCSPARSE_MATRICES")
    if not folder:
        pytest.skip("MCSPARSE_MATRICES is not set")
    return Path(folder.split(os.pathsep)[0])


@pytest.fixture
def ctrl_c():
    """A shell's background jobs start with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
