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
