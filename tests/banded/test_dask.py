"""Dask arrays stay lazy, and give what NumPy arrays give."""

import numpy as np
import pytest

import mcsparse

from .oracle import assert_close, dense_solve, random_band, uniform

dask = pytest.importorskip("dask")


@pytest.fixture
def da():
    return pytest.importorskip("dask.array")


def never_computed(*args, **kwargs):
    raise AssertionError("a Dask array was computed")


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_mixed_operands(da, periodic, axis, rng):
    diagonals, B = random_band(rng, 2, (6, 10, 7), np.float32), uniform(rng, (6, 10, 7), np.float32)
    diagonals[:3] = 0.5, diagonals[1][0, 0], diagonals[2][:, :1]
    expected = np.moveaxis(dense_solve(diagonals, B, periodic), -1, axis)
    ds, dl, d, du, dw = diagonals
    du, dw = da.from_array(du, (2, 3, -1)), da.from_array(dw, (4, -1, -1))
    for rhs in (B, da.from_array(B, (3, 4, -1))):
        arrays = [np.moveaxis(each, -1, axis) for each in (d, du, dw, rhs)]
        with dask.config.set(scheduler=never_computed):
            x = mcsparse.solve_pentadiagonal(ds, dl, *arrays, axis=axis, periodic=periodic)
        assert x.dtype == x.compute().dtype == np.float32
        assert_close(x.compute(), expected)


@pytest.mark.parametrize("shape", [(5,), (5, 4), (5, 0), (1, 3)])
def test_plain_case_with_true_lengths(da, shape, rng):
    B, off = uniform(rng, shape), [1] * (shape[0] - 1)
    x = mcsparse.solve_tridiagonal(
        off, da.from_array(np.array(4j)), off, da.from_array(B, (-1, 3)[: B.ndim])
    )
    assert_close(x.compute(), mcsparse.solve_tridiagonal(1, 4j, 1, B))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_scalar_diagonals(da, axis, rng):
    B = uniform(rng, (4, 5, 6))
    x = mcsparse.solve_tridiagonal(1, 4, 1, da.from_array(B, 2).rechunk({axis: -1}), axis=axis)
    assert_close(x.compute(), mcsparse.solve_tridiagonal(1, 4, 1, B, axis=axis))


@pytest.mark.parametrize("batch", [(), (8,)])
def test_factor(da, batch, rng):
    diagonals, B = random_band(rng, 1, (*batch, 9), complex), uniform(rng, (3, 8, 9))
    factor = mcsparse.factor_tridiagonal(*diagonals, axis=-1)
    with dask.config.set(scheduler=never_computed):
        x = factor.solve(da.from_array(B, (2, 3, -1)), trans="H")
    assert_close(x.compute(), factor.solve(B, trans="H"))


def test_refusals(da):
    B = da.ones((6, 8), chunks=(3, 8))
    with pytest.raises(ValueError, match=r"B\.rechunk\(\{0: -1\}\)"):
        mcsparse.solve_tridiagonal(1, 4, 1, B, axis=0)
    with pytest.raises(ValueError, match=r"d\.rechunk\(\{0: -1\}\)"):
        mcsparse.solve_tridiagonal(1, da.ones(8, chunks=4), 1, B, axis=1)
    with pytest.raises(ValueError, match="length 8"):
        mcsparse.solve_tridiagonal(1, np.ones(6), 1, B, axis=1)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        mcsparse.solve_tridiagonal(1, 4, 1, B[B[:, 0] > 0], axis=1)
    with pytest.raises(TypeError, match="out"):
        mcsparse.solve_tridiagonal(1, 4, 1, B, axis=1, out=np.ones((6, 8)))


def test_on_a_cluster(da, rng):
    distributed = pytest.importorskip("distributed")
    (dl, d, du), B = random_band(rng, 1, (12, 10, 20)), uniform(rng, (12, 10, 20))
    expected = dense_solve((dl, d, du), B)
    d[9, 7, 3] = expected[9, 7] = np.nan
    arrays = [da.from_array(np.moveaxis(each, -1, 0), (-1, 4, 5)) for each in (dl, d, du, B)]
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster),
    ):
        x = mcsparse.solve_tridiagonal(*arrays, axis=0, errors="nan").compute()
        with pytest.raises(mcsparse.SingularMatrixError, match=r"\(9, 7\)") as caught:
            mcsparse.solve_tridiagonal(*arrays, axis=0).compute()
    np.testing.assert_allclose(np.moveaxis(x, 0, -1), expected, atol=1e-14)
    assert caught.value.systems.tolist() == [[9, 7]]
