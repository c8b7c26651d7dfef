"""Shapes, dtypes, `out=` and the messages for bad arguments."""

import numpy as np
import pytest

import mcsparse

from .oracle import assert_close, dense_solve, random_band, uniform

ones = np.ones


@pytest.mark.parametrize(
    ("diagonals", "B", "options", "message"),
    [
        ((1, ones((4, 4)), 1), ones((4, 4)), {}, r"axis is required.*\(4, 4\).*axis=-1"),
        ((1, 4, 1), ones((4, 4, 4)), {}, "axis is required"),
        ((1, 4, 1), ones((4, 4)), {"axis": 2}, "out of range"),
        ((1, ones(5), 1), ones((4, 5)), {}, r"d has shape \(5,\).*\(4, 5\).*axis="),
        ((ones(2), 4, 1), ones(4), {}, "dl.*length 3 or 4"),
        ((1, 4, ones(3)), ones(4), {"periodic": True}, "periodic.*du.*length 4"),
        ((1, ones((3, 4)), 1), ones((2, 3, 4)), {"axis": -1}, "as many axes as B"),
        ((1, ones((3, 4)), 1), ones((1, 4)), {"axis": -1}, "broadcast_to"),
        ((1, ones((3, 2)), 1), ones((3, 4)), {"axis": -1}, "length 4"),
        ((1, ones(1), 1), 1.0, {}, "B"),
        ((1, 4, 1), ones(4), {"method": "lu"}, "method.*'pivot'"),
        ((1, 4, 1), ones(4), {"errors": "ignore"}, "errors"),
        ((1, 4, 1), ones(4), {"workers": 0}, "workers"),
    ],
)
def test_bad_values(solver, diagonals, B, options, message):
    with pytest.raises(ValueError, match=message):
        solver.solve(diagonals, B, **options)


@pytest.mark.parametrize(
    ("d", "options", "message"),
    [
        (ones(3, np.longdouble) if np.longdouble().itemsize > 8 else "x", {}, "d has dtype"),
        (ones(3, object), {}, "d has dtype"),
        (None, {}, "d has dtype"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), {}, "d has masked"),
        (4, {"axis": 0.0}, "axis"),
        (4, {"periodic": "no"}, "periodic"),
        (4, {"out": [0, 0, 0]}, "out"),
        (4, {"out": ones(3, np.float32)}, "out has dtype"),
    ],
)
def test_bad_types(d, options, message):
    with pytest.raises(TypeError, match=message):
        mcsparse.solve_tridiagonal(1, d, 1, ones(3), **options)


@pytest.mark.parametrize(
    ("d", "B", "expected"),
    [
        (4.0, ones(3, "f4"), "f4"),
        (4j, ones(3, "f4"), "c8"),
        (np.float64(4), ones(3, "f4"), "f8"),
        (np.full(3, 4, "f2"), ones(3, "f2"), "f4"),
        (np.full(3, 4, "f8"), ones(3, "c8"), "c16"),
        (np.full(3, 4, "i1"), ones(3, "?"), "f8"),
        (np.full(3, 4, ">f8"), ones(3, ">f8"), "f8"),
    ],
)
def test_result_type(solver, d, B, expected):
    x = solver.solve((1, d, 1), B)
    assert x.dtype == np.dtype(expected)
    assert_close(x, dense_solve((1, d, 1), B.astype(expected)))


@pytest.mark.parametrize("m", [3, 4, 9])
def test_rows_of_ab_are_refused(solver, half_bandwidth, m, rng):
    ab = np.array(random_band(rng, half_bandwidth, (2, m)))
    for k in range(1, half_bandwidth + 1):
        ab[half_bandwidth - k, :, :k] = ab[half_bandwidth + k, :, -k:] = 0
    B = uniform(rng, (2, m))
    with pytest.raises(ValueError, match=r"ambiguous.*dl\[:-1\]"):
        solver.solve(ab[::-1], B, axis=1)
    with pytest.raises(ValueError, match="ambiguous"):
        solver.factor(ab[::-1], axis=1)
    ab[-1, 1, 0] = np.nan  # no longer in every system
    assert_close(solver.solve(ab[::-1], B, axis=1), dense_solve(ab[::-1], B))


@pytest.mark.parametrize("shape", [(50,), (37, 50), (70_000,)])
@pytest.mark.parametrize("dominant", [True, False])
def test_out_may_overlap_anything(solver, half_bandwidth, periodic, shape, dominant, rng):
    arrays = np.array(
        [*random_band(rng, half_bandwidth, shape, dominant=dominant), uniform(rng, shape)]
    )
    options = {"axis": -1, "periodic": periodic}
    expected = solver.solve(arrays[:-1], arrays[-1], **options)
    size = expected.size
    for start in (0, half_bandwidth * size, arrays.size - size, arrays.size - size - 1):
        for step in (1, -1):
            memory = solver.put(arrays.copy())
            out = memory.reshape(-1)[start : start + size][::step].reshape(shape)
            x = solver.solve(memory[:-1], memory[-1], out=out, **options)
            assert solver.xp is not np or x is out
            np.testing.assert_array_equal(x, solver.get(out))
            assert_close(x, expected, 1e6)


def test_out_is_the_transpose_of_B(solver, rng):
    B = uniform(rng, (40, 40))
    memory = solver.put(B.copy())
    assert_close(solver.solve((1, 4, 1), memory, out=memory.T), solver.solve((1, 4, 1), B))


def test_argument_errors_come_before_any_write(solver):
    out = solver.put(np.full(3, 7.0))
    with pytest.raises(ValueError, match="ambiguous"):
        solver.solve(([1, 1, 0], 4, [0, 1, 1]), ones(3), out=out)
    with pytest.raises(ValueError, match="out has shape"):
        solver.solve((1, 4, 1), ones(4), out=out)
    assert (out == 7).all()


@pytest.mark.parametrize("m", [1, 2, 3, 40])
def test_length_one_is_constant_in_each_system(solver, half_bandwidth, periodic, m, rng):
    diagonals, B = random_band(rng, half_bandwidth, (1, 5)), uniform(rng, (m, 5))
    expected = dense_solve([each.T for each in diagonals], B.T, periodic).T
    assert_close(solver.solve(diagonals, B, axis=0, periodic=periodic), expected)
