"""Factor objects."""

import doctest
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse.linalg

import mcsparse

from .oracle import assert_close, dense, dense_solve, random_band, uniform


@pytest.mark.parametrize("m", [1, 2, 3, 4, 5, 30])
def test_transposes(solver, half_bandwidth, method, periodic, m, rng):
    diagonals = random_band(rng, half_bandwidth, (3, m), np.complex128)
    diagonals[0] = 0.5 - 0.25j
    B, A = uniform(rng, (3, m), np.complex128), dense(diagonals, m, periodic)
    factor = solver.factor(diagonals, axis=-1, method=method, periodic=periodic)
    for trans, matrix in {"N": A, "T": A.mT, "H": A.mT.conj()}.items():
        expected = np.linalg.solve(matrix, B[..., None])[..., 0]
        assert_close(solver.apply(factor, B, trans=trans), expected)
        options = {"method": method, "periodic": periodic, "trans": trans}
        assert_close(solver.solve(diagonals, B, axis=-1, **options), expected)


@pytest.mark.parametrize("batch", [(1, 1), (5, 1), (1, 19), (5, 19)])
def test_batch_axes_broadcast(solver, half_bandwidth, batch, rng):
    diagonals, B = random_band(rng, half_bandwidth, (*batch, 12)), uniform(rng, (2, 5, 19, 12))
    expected = dense_solve(diagonals, B)
    factor = solver.factor(diagonals, axis=-1)
    assert factor.shape == (*batch, 12, 12)
    assert factor.failed.shape == batch
    assert_close(solver.apply(factor, B), expected)
    assert_close(solver.apply(factor, B[0]), expected[0])
    x = solver.apply(factor, np.moveaxis(B[0], -1, 0).copy(), axis=0)
    assert_close(np.moveaxis(x, 0, -1), expected[0])


def test_one_matrix_takes_any_axis(solver, rng):
    diagonals, B = random_band(rng, 1, 6), uniform(rng, (6, 6, 6))
    factor = solver.factor(diagonals)
    assert_close(solver.apply(factor, B[0]), dense_solve(diagonals, B[0].T).T)
    assert_close(solver.apply(factor, B, axis=1), dense_solve(diagonals, B.mT).mT)
    x = solver.apply(solver.factor(diagonals, axis=2), B)
    assert_close(x, dense_solve(diagonals, B))
    with pytest.raises(ValueError, match="axis is required"):
        solver.apply(factor, B)


def test_wider_right_hand_sides(solver, rng):
    diagonals, B = random_band(rng, 1, 20, np.float32), uniform(rng, 20, np.complex128)
    x = solver.apply(solver.factor(diagonals), B)
    assert x.dtype == np.complex128
    assert_close(x, dense_solve(diagonals, B))


@pytest.mark.parametrize("shape", [(30,), (20, 30), (70_000,)])
def test_owns_its_data_and_pickles(solver, half_bandwidth, periodic, shape, rng):
    diagonals = [solver.put(each) for each in random_band(rng, half_bandwidth, shape)]
    B = uniform(rng, shape)
    factor = solver.factor(diagonals, axis=-1, periodic=periodic)
    expected = solver.solve(diagonals, B, axis=-1, periodic=periodic)
    for each in diagonals:
        each[...] = 0
    assert factor.nbytes >= len(diagonals) * B.nbytes
    for each in (factor, pickle.loads(pickle.dumps(factor))):
        in_place = solver.put(B.copy())
        assert_close(solver.apply(each, in_place, out=in_place), expected)


@pytest.mark.parametrize(
    ("diagonals", "options", "message"),
    [
        ((1, 4, 1), {}, "every diagonal is a scalar"),
        ((np.ones(4), 4, np.ones(4)), {}, "both m = 4 and m = 5"),
        ((1, np.ones((4, 4)), 1), {}, "axis is required"),
        ((np.ones(2), np.ones(4), 1), {}, "length 3 or 4"),
        ((np.ones((2, 4)), np.ones((3, 4)), 1), {"axis": 1}, "one length"),
    ],
)
def test_bad_diagonals(diagonals, options, message):
    with pytest.raises(ValueError, match=message):
        mcsparse.factor_tridiagonal(*diagonals, **options)


@pytest.mark.parametrize("shape", [(4,), (5, 3), (4, 2), (4, 3, 3)])
def test_bad_right_hand_sides(solver, shape):
    factor = solver.factor((1, np.full((4, 3), 4.0), 1), axis=0)
    with pytest.raises(ValueError, match="order 4 and batch shape"):
        solver.apply(factor, np.ones(shape))


@pytest.mark.parametrize("shape", [(0,), (0, 4), (4, 0)])
def test_empty(solver, shape):
    factor = solver.factor((1, np.ones(shape), 1), axis=-1)
    assert solver.apply(factor, np.ones(shape)).shape == shape


@pytest.mark.parametrize("name", ["bicg", "gmres", "qmr", "bicgstab"])
def test_as_preconditioner(name, rng):
    diagonals, b = random_band(rng, 1, 50, np.complex128), uniform(rng, 50, np.complex128)
    factor = mcsparse.factor_tridiagonal(*diagonals)
    options = (
        {"M1": factor, "M2": scipy.sparse.linalg.aslinearoperator(np.eye(50))}
        if name == "qmr"
        else {"M": factor}
    )
    x, info = getattr(scipy.sparse.linalg, name)(dense(diagonals, 50), b, maxiter=2, **options)
    assert info == 0
    assert_close(x, dense_solve(diagonals, b))


def test_stored_pickle_opens():
    """Format 1: the periodic case of test_cases.py and a singular matrix, along axis 0."""
    stored = Path(__file__).parents[1] / "pickles" / "banded-1.pickle"
    factor = pickle.loads(stored.read_bytes())
    x = factor.solve(np.outer([14, 14, 24, 34], [1, 1]))
    assert factor.failed.tolist() == [False, True]
    assert_close(x[:, 0], [1, 2, 3, 4])
    assert np.isnan(x[:, 1]).all()


def test_as_preconditioner_of_lobpcg(rng):
    m = 200
    A = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m))
    M = mcsparse.factor_tridiagonal(-1, np.full(m, 2.0), -1)
    values, _ = scipy.sparse.linalg.lobpcg(A, rng.random((m, 3)), M=M, largest=False, maxiter=60)
    np.testing.assert_allclose(values, 2 - 2 * np.cos(np.pi * np.arange(1, 4) / (m + 1)), 1e-5)


def test_the_example_in_the_docstring_runs():
    example = doctest.DocTestParser().get_doctest(mcsparse.BandedFactor.__doc__, {}, "", None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried > 0 == failed
