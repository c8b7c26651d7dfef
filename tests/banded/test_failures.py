"""A failed system is named and harms no other."""

import pickle

import numpy as np
import pytest

from mcsparse import SingularMatrixError

from .oracle import assert_close, random_band, uniform


def test_size_one(solver, method):
    with pytest.raises(SingularMatrixError, match="the system") as caught:
        solver.solve(([], [0], []), [1], method=method)
    assert caught.value.systems.shape == (1, 0)
    assert isinstance(caught.value, np.linalg.LinAlgError)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("fault", ["zero row", "nan", "inf", "nan in B", "inf in B"])
def test_one_bad_column(solver, half_bandwidth, method, periodic, axis, fault, rng):
    diagonals, B = random_band(rng, half_bandwidth, (5, 21, 30)), uniform(rng, (5, 21, 30))
    options = {"axis": axis, "method": method, "periodic": periodic}

    def arrange(array):
        return np.moveaxis(array, -1, axis).copy()

    expected = solver.solve([arrange(each) for each in diagonals], arrange(B), **options)
    bad = [[0, 0], [2, 7], [4, 20]]
    for (i, j), row in zip(bad, (0, 13, 29), strict=True):
        np.moveaxis(expected, axis, -1)[i, j] = np.nan
        if fault == "zero row":
            for each in diagonals:
                each[i, j, row] = 0
        else:
            (B if "B" in fault else diagonals[half_bandwidth])[i, j, row] = float(fault[:3])
    diagonals, B = [arrange(each) for each in diagonals], solver.put(arrange(B))
    x = solver.solve(diagonals, B, errors="nan", **options)
    np.testing.assert_allclose(x, expected, atol=1e-14)
    with pytest.raises(SingularMatrixError, match=r"3 of the systems.*\(2, 7\)") as caught:
        solver.solve(diagonals, B, out=B, **options)
    assert pickle.loads(pickle.dumps(caught.value)).systems.tolist() == bad
    np.testing.assert_array_equal(solver.get(B), x)


@pytest.mark.parametrize("m", [7, 70_000])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bad_entry_anywhere(solver, half_bandwidth, method, dtype, m, value, rng):
    clean = [*random_band(rng, half_bandwidth, m, dtype), uniform(rng, m, dtype)]
    for which in range(len(clean)):
        *diagonals, B = arrays = [each.copy() for each in clean]
        arrays[which][m // 2] = value
        assert np.isnan(solver.solve(diagonals, B, method=method, errors="nan")).all()


def test_shared_matrix(solver, half_bandwidth, method, rng):
    diagonals, B = random_band(rng, half_bandwidth, 40), uniform(rng, (40, 50))
    expected = solver.solve(diagonals, B, method=method)
    B[39, 17] = expected[:, 17] = np.nan
    np.testing.assert_allclose(solver.solve(diagonals, B, method=method, errors="nan"), expected)
    for each in diagonals:
        each[5] = 0
    with pytest.raises(SingularMatrixError) as caught:
        solver.solve(diagonals, B, method=method)
    assert caught.value.systems.tolist() == [[k] for k in range(50)]


def test_zero_pivot_with_a_zero_right_hand_side(solver, method):
    assert np.isnan(solver.solve((0, [1, 0, 1], 0), np.zeros(3), method=method, errors="nan")).all()


def test_nopivot_fails_where_pivot_works(solver):
    with pytest.raises(SingularMatrixError, match="nopivot"):
        solver.solve(([1], [0, 1], [1]), [1, 2], method="nopivot")


def test_failed_factors(solver, half_bandwidth, method, rng):
    diagonals, B = random_band(rng, half_bandwidth, (20, 9)), uniform(rng, (20, 9))
    good = solver.factor(diagonals, axis=1, method=method)
    for each in diagonals:
        each[11, 8] = 0
    with pytest.raises(SingularMatrixError) as caught:
        solver.factor(diagonals, axis=1, method=method)
    assert caught.value.systems.tolist() == [[11]]
    factor = solver.factor(diagonals, axis=1, method=method, errors="nan")
    failed = solver.get(factor.failed)
    assert failed.tolist() == [k == 11 for k in range(20)]
    for trans in "NT":
        x = solver.apply(factor, B, trans=trans)
        assert np.isnan(x[11]).all()
        assert_close(x[~failed], solver.apply(good, B, trans=trans)[~failed])
    B[3, 0] = np.nan
    with pytest.raises(SingularMatrixError) as caught:
        solver.apply(good, B)
    assert caught.value.systems.tolist() == [[3]]


@pytest.mark.parametrize("trans", ["N", "T"])
@pytest.mark.parametrize("shape", [(9,), (20, 9), (70_000,)])
@pytest.mark.parametrize("which", range(4))
def test_the_message_names_the_argument_and_the_row(solver, shape, which, trans, rng):
    *diagonals, B = arrays = [*random_band(rng, 1, shape), uniform(rng, shape)]
    arrays[which][..., 5] = np.nan if which % 2 else np.inf
    cause = f"{['dl', 'd', 'du', 'B'][which]} holds {'NaN' if which % 2 else 'inf'} in row 5"
    B = solver.put(B)
    for out in None, B if solver.xp is np else None:
        with pytest.raises(SingularMatrixError, match=cause) as caught:
            solver.solve(diagonals, B, axis=-1, trans=trans, out=out)
        assert "pivot" not in str(caught.value)


def test_the_message_tells_an_overflow_from_a_singular_matrix(solver):
    with pytest.raises(SingularMatrixError, match="overflows float32"):
        solver.solve((0, np.float32([1, 1e-30]), 0), np.float32([1, 1e30]))
    with pytest.raises(SingularMatrixError, match="overflows float64"):
        solver.solve((-2.1, 1, 0), np.ones(2000))


def test_nopivot_refuses_a_tiny_pivot(each_isa, solver_on_host):
    with pytest.raises(SingularMatrixError, match="needs pivoting"):
        solver_on_host.solve(([1], [1e-20, 1], [1]), [1, 2], method="nopivot")
