"""Dask arrays stay lazy, and give what NumPy arrays give."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import mcsparse
from mcsparse._cpu.parallel import threads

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


@pytest.mark.parametrize("p", [1, 3])
@pytest.mark.parametrize("trans", ["N", "T"])
def test_blocks(da, p, trans, periodic, rng):
    d, B = uniform(rng, (6, 7, 1, p, p)) + 12 * np.eye(p), uniform(rng, (6, 7, 4, p))
    dl, du, options = uniform(rng, (7, p, p)), np.eye(p), {"axis": 1, "periodic": periodic}
    expected = mcsparse.solve_block_tridiagonal(dl, d, du, B, trans=trans, **options)
    lazy_d, lazy_B = da.from_array(d, (4, -1, 1, 1, 2)), da.from_array(B, (2, -1, 3, 2))
    factor = mcsparse.factor_block_tridiagonal(dl, lazy_d, du, **options)
    with dask.config.set(scheduler=never_computed):
        x = mcsparse.solve_block_tridiagonal(dl, lazy_d, du, lazy_B, trans=trans, **options)
        y = factor.solve(lazy_B, trans=trans)
    assert_close(x.compute(), expected)
    assert_close(y.compute(), expected)


@pytest.mark.parametrize("rhs", [(9,), (9, 4), (6, 9, 4)])
def test_any_width(da, rhs, periodic, rng):
    ab, b = uniform(rng, (6, 5, 9)), uniform(rng, rhs)
    ab[:, 1] += 9
    expected = mcsparse.solve_banded((3, 1), ab, b, periodic=periodic)
    lazy_ab, lazy_b = (
        da.from_array(ab, (4, 2, -1)),
        da.from_array(b, (3, -1, 3)[-max(b.ndim, 2) :][: b.ndim]),
    )
    for x in (
        mcsparse.solve_banded((3, 1), lazy_ab, b, periodic=periodic),
        mcsparse.solve_banded((3, 1), ab, lazy_b, periodic=periodic),
        mcsparse.factor_banded((3, 1), ab, periodic=periodic).solve(lazy_b),
    ):
        assert_close(x.compute(), expected)


def test_masked_entries_are_refused(da):
    d = da.ma.masked_equal(da.from_array(np.array([4.0, 0, 4])), 0)
    with pytest.raises(TypeError, match="d has masked"):
        mcsparse.factor_tridiagonal(1, d, 1)
    with pytest.raises(TypeError, match="d has masked"):
        mcsparse.solve_tridiagonal(1, d, 1, np.ones(3)).compute()


def test_a_broadcast_diagonal_is_not_expanded(da):
    B = da.ones((500, 400, 50), chunks=(100, 100, -1))
    d = np.broadcast_to(np.linspace(3, 4, 500 * 50).reshape(500, 1, 50), B.shape)
    tracemalloc.start()
    x = mcsparse.solve_tridiagonal(-1, d, -1, B, axis=-1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < B.nbytes / 20
    assert_close(x[321, 123].compute(), mcsparse.solve_tridiagonal(-1, d[321, 0], -1, np.ones(50)))


def test_each_block_takes_one_thread(da, monkeypatch):
    counts, run = [], threads.run
    monkeypatch.setattr(threads, "run", lambda task, n: counts.append(n) or run(task, n))
    B = da.ones((4000, 300), chunks=(2000, -1))
    mcsparse.solve_tridiagonal(1, 4, 1, B, axis=1).compute(scheduler="threads")
    assert counts == [1, 1]


QUERY_PLANNING = """
import dask
dask.config.set({"array.query-planning": True})
import dask.array as da, numpy as np, mcsparse
B, d = np.random.default_rng(0).random((2, 5, 6, 7))
x = mcsparse.solve_tridiagonal(1, 4 + d[:1], 1, da.from_array(B, (2, -1, 3)), axis=1)
assert isinstance(x, da.Array)
assert np.allclose(x.compute(), mcsparse.solve_tridiagonal(1, 4 + d[:1], 1, B, axis=1))
ab, b = d[:, :3, :6] + [[0], [4], [0]], da.from_array(B, (2, -1, 3))
for x in mcsparse.solve_banded((1, 1), ab, b), mcsparse.factor_banded((1, 1), ab).solve(b):
    assert np.allclose(x.compute(), mcsparse.solve_banded((1, 1), ab, B))
"""


def test_query_planning():
    run = subprocess.run(
        [sys.executable, "-P", "-c", QUERY_PLANNING], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr


def test_a_lazy_data_array_stays_lazy(da):
    B = pytest.importorskip("xarray").DataArray(da.ones((6, 8), chunks=(3, -1)), dims=["x", "z"])
    with dask.config.set(scheduler=never_computed):
        x = mcsparse.solve_tridiagonal(1, 3 + B, 1, B, axis=1)
    assert_close(x.compute(), mcsparse.solve_tridiagonal(1, 4, 1, np.ones((6, 8)), axis=1))


def test_dimension_names_must_agree(rng):
    xr = pytest.importorskip("xarray")
    B = xr.DataArray(rng.random((4, 4, 4)), dims=["z", "y", "x"], coords={"y": range(4)})
    d, solve = 4 + B, mcsparse.solve_tridiagonal
    staggered = xr.DataArray(np.ones(3), dims="face")
    assert_close(solve(staggered, d, 1, B, axis=0), solve(1, d.values, 1, B.values, axis=0))
    factor = mcsparse.factor_tridiagonal(1, d, 1, axis=0)
    assert_close(
        factor.solve(B.transpose("y", "x", "z"), axis=2), np.moveaxis(factor.solve(B), 0, 2)
    )
    for call, message in [
        (lambda: solve(1, d.transpose("z", "x", "y"), 1, B, axis=0), "matched by position"),
        (lambda: solve(1, d[0, 0], 1, B, axis=0), "matched by position"),
        (lambda: solve(1, d.rename(x="time"), 1, B, axis=0), "matched by position"),
        (lambda: solve(1, d[:, ::-1], 1, B, axis=0), "different coordinates along 'y'"),
        (lambda: mcsparse.factor_tridiagonal(B.T, d, 1, axis=0), "matched by position"),
        (lambda: factor.solve(B.transpose("z", "x", "y")), "matched by position"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
