"""Small systems with known answers, and every path against the defining property."""

import numpy as np
import pytest

from .oracle import assert_close, backward_error, dense_solve, random_band, uniform

T = ([3, 5], [2, 4, 6], [1, 1])
b = np.array([4, 14, 28])


def test_integer_lists(solver, method):
    x = solver.solve(T, list(b), method=method)
    assert x.dtype == np.float64
    assert_close(x, [1, 2, 3])


def test_batch(solver, method):
    diagonals = [np.outer([1, 2], each) for each in T]
    x = solver.solve(diagonals, np.array([b, b]), axis=-1, method=method)
    assert_close(x, [[1, 2, 3], [0.5, 1, 1.5]])


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_any_axis(solver, axis):
    B = np.moveaxis(np.tile(b, (3, 3, 1)), -1, axis).copy()
    x = solver.solve(T, B, axis=axis)
    assert_close(np.moveaxis(x, axis, -1), np.tile([1, 2, 3], (3, 3, 1)))


def test_unused_ends(solver, method):
    diagonals = ([np.nan, 3, 5], [2, 4, 6], [1, 1, np.nan])
    assert_close(solver.solve(diagonals, b, method=method), [1, 2, 3])
    factor = solver.factor(diagonals, method=method)
    assert_close(solver.apply(factor, [8, 24, 20], trans="T"), [1, 2, 3])


@pytest.mark.parametrize("method", ["pivot", "qr"])
@pytest.mark.parametrize("corner", [0, 1e-20])
def test_needs_pivoting(solver, method, corner):
    assert_close(solver.solve(([1], [corner, 1], [1]), [1, 2], method=method), [1, 1])


def test_size_one(solver, method):
    B = solver.put(np.array([1.0]))
    assert_close(solver.solve(([], [2], []), B, method=method), [0.5])
    assert B[0] == 1


def test_smoothing(solver, method):
    off = [-2, -4, -4, -2]
    x = solver.solve((1, off, [2, 6, 7, 6, 2], off, 1), [0, 0, 24, 0, 0], method=method)
    assert_close(x, [1, 6, 10, 6, 1])


def test_periodic(solver, method):
    diagonals = ([2, 1, 1, 1], [4, 5, 6, 7], [1, 1, 1, 3])
    x = solver.solve(diagonals, [14, 14, 24, 34], periodic=True, method=method)
    assert_close(x, [1, 2, 3, 4])


def test_small_orders(solver, half_bandwidth, method, periodic, rng):
    for m in range(12):
        for batch in [(), (0,), (3,)]:
            diagonals = random_band(rng, half_bandwidth, (*batch, m))
            B = uniform(rng, (*batch, m))
            x = solver.solve(diagonals, B, axis=-1, method=method, periodic=periodic)
            assert_close(x, dense_solve(diagonals, B, periodic))


@pytest.mark.parametrize("layout", ["rows", "interleaved", "shared", "shared rows", "long"])
def test_every_path(solver, half_bandwidth, method, periodic, dtype, layout, rng):
    shape = (70_001,) if layout == "long" else (83, 131)
    matrix_shape = shape[-1:] if "shared" in layout else shape
    diagonals = random_band(rng, half_bandwidth, matrix_shape, dtype, dominant=method == "nopivot")
    B = uniform(rng, shape, dtype)
    if layout in ("interleaved", "shared"):
        diagonals, B = [np.asfortranarray(each) for each in diagonals], np.asfortranarray(B)
    options = {"axis": -1, "method": method, "periodic": periodic}
    for x in (
        solver.solve(diagonals, B, **options),
        solver.apply(solver.factor(diagonals, **options), B),
    ):
        assert x.dtype == dtype
        assert backward_error(diagonals, x, B, periodic) < 8


@pytest.mark.parametrize("shape", [(1, 300_007), (3, 100_003), (5000, 67), (40, 4099)])
@pytest.mark.parametrize("dominant", [True, False])
def test_workers_do_not_change_the_result(solver, half_bandwidth, shape, dominant, rng):
    diagonals, B = random_band(rng, half_bandwidth, shape, dominant=dominant), uniform(rng, shape)
    x = solver.solve(diagonals, B, axis=1, workers=1)
    assert backward_error(diagonals, x, B) < 8
    np.testing.assert_array_equal(solver.solve(diagonals, B, axis=1, workers=3), x)
