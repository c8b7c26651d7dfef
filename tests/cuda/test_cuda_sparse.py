"""The sparse and Krylov kernels on inputs that are small enough for Triton's interpreter."""

import contextlib
from unittest import mock

import emulation
import numpy as np
import one_warp
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from mcsparse import ZeroPivotError, ichol0, ilu0, solve, triangular_solver
from mcsparse._backends import CPU, CUDA
from mcsparse._cuda import launch
from mcsparse._cuda.sparse import eliminate, tiling
from mcsparse._cuda.sparse.levels import Levels

host = CUDA.to_host


@pytest.fixture
def move(xp):
    """Puts a host array or matrix on the device."""
    with one_warp.installed() if xp is np else contextlib.nullcontext():
        yield lambda A: CUDA.sparse.csr_matrix(A) if sp.issparse(A) else xp.asarray(A)


def definite(pattern, dtype, rng):
    values = rng.uniform(-1, 1, pattern.shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(-1, 1, pattern.shape)
    A = np.tril(values * pattern, -1)
    A = A + A.conj().T
    return (A + np.diag(abs(A).sum(axis=1) + 1)).astype(dtype)


def scattered(n, dtype, rng):
    return definite(rng.random((n, n)) < 3 / n, dtype, rng)


def dense(matrix):
    return (matrix if sp.issparse(matrix) else matrix.get()).toarray()


def close(found, wanted):
    assert_allclose(found, wanted, rtol=0, atol=100 * np.finfo(found.dtype).eps * abs(wanted).max())


def check_factor(M, A, move, columns):
    order, L, U = host(M.row_perm), dense(M.L), dense(M.U)
    A = A[np.ix_(order, order)]
    close((L @ U) * (A != 0), A)
    x = np.random.default_rng(1).random((len(A), *columns)).astype(A.dtype)
    close(L @ U @ host(M @ move(x))[order], x[order])


@pytest.mark.parametrize("factor", [ichol0, ilu0])
@pytest.mark.parametrize(("dtype", "tile_rows"), [(np.float32, None), (np.complex128, 4)])
def test_factors_and_their_inverses(move, factor, dtype, tile_rows, rng, monkeypatch):
    monkeypatch.setattr(tiling, "tile_rows", lambda *_: tile_rows)
    A = scattered(11, dtype, rng)
    check_factor(factor(move(sp.csr_array(A))), A, move, (3,) if tile_rows else ())


@pytest.mark.parametrize("factor", [ichol0, ilu0])
@pytest.mark.parametrize("long_mean_row", [0, 100])
def test_a_row_longer_than_a_warps_slots(move, factor, long_mean_row, rng, monkeypatch):
    monkeypatch.setattr(eliminate, "_LONG_MEAN_ROW", long_mean_row)
    pattern = np.zeros((73, 73), bool)
    pattern[70], pattern[:, 2] = True, True
    pattern[[35, 35, 66, 66, 66, 66, 66, 72, 72], [2, 34, 2, 20, 34, 35, 65, 2, 66]] = True
    A = definite(pattern, np.float64, rng)
    check_factor(factor(move(sp.csr_array(A))), A, move, ())


@pytest.mark.parametrize("factor", [ichol0, ilu0])
def test_rows_that_fill_several_slots(move, factor, rng, monkeypatch):
    monkeypatch.setattr(eliminate, "_LONG_MEAN_ROW", 0)
    A = definite(np.ones((13, 13), bool), np.float64, rng)
    check_factor(factor(move(sp.csr_array(A))), A, move, ())


@pytest.mark.parametrize("extra", [[], [(0, 8)], [(0, 8), (7, 1)]], ids=["same", "more", "other"])
def test_adjoints_whether_or_not_the_pattern_is_symmetric(move, extra, rng):
    A = definite(np.eye(9, k=-1) + np.eye(9, k=-3), np.complex128, rng)
    for entry in extra:
        A[entry] = 0.1
    M, x = ilu0(move(sp.csr_array(A))), rng.random(9) + 0j
    close((dense(M.L) @ dense(M.U)).conj().T @ host(M.H @ move(x)), x)
    check_factor(ichol0(move(sp.csr_array(A))), np.tril(A) + np.tril(A, -1).conj().T, move, ())


def test_the_schedule_reaches_what_is_factored_on_the_host(move, rng):
    A, kernels = scattered(6, np.float64, rng), CPU.kernels("sparse")
    with mock.patch.object(kernels, "PatternPlan", wraps=kernels.PatternPlan) as host_plan:
        ilu0(move(sp.csr_array(A)), modified=1.0, schedule="serial")
    assert host_plan.call_args.args[2] == "serial"


def test_colours_are_first_fit(move, rng):
    A, colors = scattered(12, np.float64, rng), []
    for i, row in enumerate(A):
        colors.append(min(set(range(12)) - {colors[j] for j in np.flatnonzero(row[:i])}))
    M = ilu0(move(sp.csr_array(A)), ordering="color")
    assert_array_equal(host(M.row_perm), np.argsort(colors, kind="stable"))
    assert M.analysis.n_levels == max(colors) + 1
    check_factor(M, A, move, (9,))


def test_adjoints_multiples_and_wider_vectors(move, rng):
    A = np.triu(scattered(8, np.float32, rng))
    T, x = triangular_solver(move(sp.csr_array(A))), rng.random((8, 1)) + 1j
    close(A.T @ host((2j * T).H @ move(x)), -2j * x)


def test_breakdowns_and_boosts(move):
    A = np.array([[1.0, 1, 0, 0], [1, 1, 0, 0], [0, 0, -1, 1], [0, 0, 1, 0]])
    for factor, keywords, row, kind in [
        (ichol0, {}, 1, "zero"),
        (ichol0, {"shift": 1}, 2, "negative"),
        (ilu0, {}, 1, "zero"),
        (ilu0, {"boost": (0, 1)}, 3, "structural"),
    ]:
        with pytest.raises(ZeroPivotError) as caught:
            factor(move(sp.csr_array(A)), **keywords)
        assert (caught.value.row, caught.value.kind) == (row, kind)
    assert_array_equal(host(ilu0(move(sp.csr_array(A[:3, :3])), boost=(0, 1)).boosted), [1])


@pytest.mark.parametrize("lower", [False, True])
def test_a_triangle_is_all_that_is_read(move, lower, rng):
    A, x = definite(np.ones((4, 4)), np.complex64, rng), rng.random(4)
    T = np.tril(A) if lower else np.triu(A)
    A[T == 0] = np.nan
    close(T @ host(triangular_solver(move(sp.csr_array(A)), lower=lower) @ move(x)), x)
    A = sp.csr_array(A)
    A[[1, 2], [1, 2]] = 0
    with pytest.raises(ZeroPivotError) as caught:
        triangular_solver(move(A), lower=lower)
    assert (caught.value.row, caught.value.kind) == (1, "zero")
    np.fill_diagonal(T, 1)
    close(T @ host(triangular_solver(move(A), lower=lower, unit_diagonal=True) @ move(x)), x)


def test_a_nan_that_looks_unset_is_passed_on(move, dtype):
    A = np.tril(np.ones((3, 3), dtype))
    x = np.full(3 * dtype.itemsize, -1, np.int8).view(dtype)
    assert np.isnan(host(triangular_solver(move(sp.csr_array(A))) @ move(x))).all()


def test_tiles_are_for_long_chains_that_overlap(move, monkeypatch):
    monkeypatch.setattr(tiling, "multiprocessors", lambda: 100)
    row = np.arange(10**6)
    assert tiling.tile_rows(Levels(move(row // 1000 + row % 1000), 1999), 2 * 10**6) == 10**4
    assert tiling.tile_rows(Levels(move(row // 5000), 200), 10**8) is None
    assert tiling.tile_rows(Levels(move(row % 2), 2), 10**6) is None


@pytest.mark.parametrize(
    ("method", "dtype"), [("cg", float), ("bicgstab", complex), ("gmres", float)]
)
def test_solve(move, method, dtype, rng):
    A, b = scattered(6, dtype, rng), rng.random(6)
    solution = solve(move(sp.csr_array(A)), move(b), method=method)
    assert_allclose(A @ host(solution.x), b, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_the_kernels_compile(dtype):
    """Warps that run apart must meet no barrier, nor a store that only one thread would make."""
    A, b = sp.csr_array(np.array([[2, 1], [1, 2]], dtype)), np.ones(2, dtype)
    with (
        emulation.interpreted(),
        one_warp.installed(),
        mock.patch.object(launch, "_bind", wraps=launch._bind) as launches,
    ):
        ichol0(A, ordering="color").refactor(A) @ b
        M = ilu0(A, boost=(0, 1))
        M._result.factor._plan.longest_row["ilu"] = 100  # for the kernel with a stash
        M.refactor(A) @ np.ones((2, 2))
        triangular_solver(A, lower=True)
        for method in "cg", "bicgstab":
            solve(A, b, method=method, callback=len)
    distinct = {
        (k, launch.describe(a, []), (*c.items(),)) for (k, _, a, c), _ in launches.call_args_list
    }
    assert len(distinct) > 20
    for kernel, types, constants in distinct:
        runs_apart = ("num_warps", 1) in constants
        team = {"num_warps": 32} if runs_apart else {}
        compiled = launch.compile_kernel(kernel, types, dict(constants) | team, 80)
        if runs_apart:
            assert "bar.sync" not in compiled.asm["ptx"]
            assert "tt.store" not in compiled.asm["ttir"]


def test_an_upper_row_longer_than_a_task(move, rng):
    """It is stored from its far end, in several steps."""
    A, x = np.eye(140), rng.random(140)
    A[0, 1:] = rng.random(139)
    T = triangular_solver(move(sp.csr_array(A)), lower=False)
    close(A @ host(T @ move(x)), x)
