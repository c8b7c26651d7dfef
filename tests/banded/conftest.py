"""One fixture that runs each test on every back end."""

import functools

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

import mcsparse


class Solver:
    """The public functions for either bandwidth, taking and giving NumPy arrays.

    Tests of `out=` place their arrays with `put` first; what is in place is passed on as it is.
    """

    def __init__(self, xp):
        self.xp = xp

    def put(self, value):
        """`value` on the back end, with the strides it has."""
        if self.xp is np or not isinstance(value, np.ndarray | list):
            return value
        array = np.asarray(value)
        if not array.size or not array.dtype.isnative or not array.flags.aligned:
            return self.xp.asarray(array.astype(array.dtype.newbyteorder("=")))
        low, high = byte_bounds(array)
        lowest = array[(..., *(slice(None, None, -1 if s < 0 else 1) for s in array.strides))]
        span = np.lib.stride_tricks.as_strided(
            lowest, ((high - low) // array.itemsize,), (array.itemsize,)
        )
        start = self.xp.asarray(span).data + (array.ctypes.data - low)
        return self.xp.ndarray(array.shape, array.dtype, start, array.strides)

    def get(self, array):
        assert isinstance(array, self.xp.ndarray)
        return array if self.xp is np else array.get()

    def solve(self, diagonals, B, **options):
        solve = {3: mcsparse.solve_tridiagonal, 5: mcsparse.solve_pentadiagonal}[len(diagonals)]
        return self.get(solve(*map(self.put, diagonals), self.put(B), **options))

    def factor(self, diagonals, **options):
        factor = {3: mcsparse.factor_tridiagonal, 5: mcsparse.factor_pentadiagonal}[len(diagonals)]
        return factor(*map(self.put, diagonals), **options)

    def call(self, name, *arguments, **options):
        """Any public function. A tuple among the arguments is a sequence of operands."""
        placed = [tuple(map(self.put, x)) if type(x) is tuple else self.put(x) for x in arguments]
        result = getattr(mcsparse, name)(*placed, **options)
        return self.get(result) if name.startswith("solve") else result

    def apply(self, factor, B, **options):
        return self.get(factor.solve(self.put(B), **options))


@functools.cache
def _cupy():
    try:
        import cupy

        return cupy if cupy.cuda.runtime.getDeviceCount() else None
    except (ImportError, RuntimeError):
        return None


@pytest.fixture(scope="module", params=["baseline", "avx2", "avx512", "cuda"])
def solver(request):
    if request.param == "cuda":
        yield Solver(_cupy() or pytest.skip("no GPU"))
        return
    from mcsparse._cpu import isa

    if request.param not in isa.SUPPORTED:
        pytest.skip(f"this CPU has no {request.param}")
    before = isa.selected
    isa.select(request.param)
    yield Solver(np)
    isa.select(before)


@pytest.fixture
def solver_on_host():
    return Solver(np)


@pytest.fixture(params=["pivot", "qr", "nopivot"])
def method(request):
    return request.param


@pytest.fixture(params=[1, 2], ids=["tri", "penta"])
def half_bandwidth(request):
    """The number of diagonals on each side of the main one."""
    return request.param


@pytest.fixture(params=[False, True], ids=["open", "periodic"])
def periodic(request):
    return request.param
