"""The error of x, on systems whose residual says little about it."""

import contextlib
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from krylov_matrices import beam, convection, grid, laplacian, line, saddle, shifted, with_unit_rows
from numpy.testing import assert_allclose
from scipy.sparse.linalg import spsolve

import mcsparse
from mcsparse import ConvergenceError


@pytest.fixture(params=["auto", "weak", "multigrid"])
def error_of(request, only, weak, backend, move):
    """Solves, with all options or one iterative one alone, and gives the error in the max norm."""
    if request.param != "auto":
        only(weak if request.param == "weak" else request.param)

    def error_of(A, b, expected, **options):
        solution = mcsparse.solve(move(A), move(b), **options)
        return abs(backend.to_host(solution.x) - expected).max() / np.max(np.abs(expected))

    return error_of


@pytest.mark.parametrize("options", [{}, {"rtol": 1e-9}])
@pytest.mark.parametrize(("m", "penalty"), [(3, 1e8), (30, 1e20), (30, 1e40)])
def test_penalty_rows(error_of, m, penalty, options):
    b = penalty * (np.arange(m * m) < 3)
    assert error_of(laplacian(m) + sp.diags_array(b), b, 1, **options) < 1e-6


def test_unit_rows_beside_tiny_ones(error_of):
    height = np.arange(15**3) // 15**2
    expected, is_face = 0.5 - height / 140, height % 14 == 0
    A = with_unit_rows(1e-14 * laplacian(15, 3), is_face)
    assert error_of(A, expected * is_face, expected) < 1e-6


@pytest.mark.parametrize("sign", [1, -1])
def test_replaced_rows_do_not_cost_a_symmetric_matrix_its_cg(solve, backend, sign):
    is_edge = np.arange(900) < 30
    solution = solve(with_unit_rows(sign * laplacian(30), is_edge), 3.0 * is_edge)
    assert solution.method == "cg"
    assert_allclose(backend.to_host(solution.x), 3)


@pytest.mark.parametrize("m", [20, 100])
def test_unit_rows_beside_huge_ones(move, backend, m):
    stiffness, force, s = 210e9 * 8e-6, 1000.0, np.linspace(0, 1, m + 1)
    b = np.zeros(2 * m + 2)
    b[-2] = force
    x = mcsparse.solve(move(with_unit_rows(beam(m, stiffness), [0, 1])), move(b)).x
    assert_allclose(backend.to_host(x)[::2], force * s**2 * (3 - s) / (6 * stiffness), 1e-6, 1e-18)


def test_two_fields_in_different_units(error_of, rng):
    coupling, x = 0.1 * sp.eye_array(400), 1 + rng.random(800)
    A = sp.block_array([[shifted(grid(20), 0.1), -coupling], [-1e-6 * coupling, 1e-6 * grid(20)]])
    assert error_of(A, A @ x, x) < 1e-6


@pytest.mark.parametrize(("m", "link"), [(4, 1e-10), (40, 1e-10), (40, 1e-6)])
def test_weak_links(error_of, m, link):
    link = 2.0 ** round(np.log2(link))  # so that the rows' sums are exact
    half = m * m // 2
    b = 1.0 * (np.arange(m * m) == 0)
    A = laplacian(m, weights=lambda i, j: np.where((i < half) == (j < half), 1, link))
    assert error_of(A + sp.diags_array(b), b, 1) < 1e-4


def test_a_guess_that_is_wrong_across_a_weak_link(only, weak, backend, move, rng):
    only(weak)
    half, x = 1800, rng.integers(1, 9, 3600).astype(float)
    A = laplacian(60, weights=lambda i, j: np.where((i < half) == (j < half), 1, 2.0**-27))
    A = sp.csr_array(A + sp.diags_array(1.0 * (np.arange(3600) < 60)))
    found = mcsparse.solve(move(A), move(A @ x), x0=move(x + 1e-4 * (np.arange(3600) >= half))).x
    assert_allclose(backend.to_host(found), x, atol=1e-5)


def test_a_soft_mode_that_multigrid_cannot_see(only, backend, move, rng):
    only("multigrid")
    pair = [[1, 1 - 2.0**-30], [1 - 2.0**-30, 1]]
    A = sp.block_diag([grid(20, 3), sp.kron(shifted(grid(9), 1), pair)], "csr")
    x = rng.integers(1, 9, A.shape[0]).astype(float)
    with contextlib.suppress(ConvergenceError):
        assert_allclose(backend.to_host(mcsparse.solve(move(A), move(A @ x)).x), x, atol=1e-4)


def test_an_old_multigrid_is_not_trusted_with_a_new_weak_link(only, backend, move, rng):
    only("multigrid")
    x, ground = (
        rng.integers(1, 9, 8000).astype(float),
        sp.diags_array(1.0 * (np.arange(8000) < 400)),
    )
    solver = mcsparse.linear_solver(move(laplacian(20, 3) + ground))
    solver.solve(move(x))
    A = ground + laplacian(20, 3, lambda i, j: np.where((i < 7600) == (j < 7600), 1, 2.0**-30))
    assert_allclose(backend.to_host(solver.update(move(A)) @ move(A @ x)), x, atol=1e-4)


def test_a_single_precision_b_is_balanced_to_its_own_rounding(backend, move, rng):
    A, b = laplacian(20), rng.random(400, np.float32)
    b -= b.mean()
    assert_allclose(A @ backend.to_host(mcsparse.solve(move(A), move(b)).x), b, atol=1e-6)


def test_the_rounding_floor_is_no_failure(move, backend):
    n = 300
    A = sp.diags_array([1.0, -4, 6, -4, 1], offsets=range(-2, 3), shape=(n, n))
    i = np.arange(1.0, n + 1)
    solution = mcsparse.solve(move(A), move(np.ones(n)))
    assert_allclose(backend.to_host(solution.x), i * (i + 1) * (n + 1 - i) * (n + 2 - i) / 24, 1e-6)
    assert solution.backward_error < 1e-14

    i = np.arange(1.0, 100_001)
    solution = mcsparse.solve(move(line(len(i))), move(np.full(len(i), 0.1)))
    assert_allclose(backend.to_host(solution.x), 0.05 * i * (len(i) + 1 - i), 1e-6)


def test_an_x_that_truly_grows_is_no_failure(solve, backend):
    x = solve(line(200, -2.1, 1.0, 0.0), 1.0 * (np.arange(200) == 0)).x
    assert_allclose(backend.to_host(x), 2.1 ** np.arange(200))


def test_a_small_matrix_with_much_fill(solve, backend, rng):
    rows = np.repeat(np.arange(1000), 11)
    columns = (rows + rng.integers(1, 1000, len(rows))) % 1000
    A, x = sp.csr_array((rng.standard_normal(len(rows)), (rows, columns))), 1 + rng.random(1000)
    assert_allclose(backend.to_host(solve(A, A @ x).x), x, rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"rtol": 1e-8}, {"M": None}])
def test_a_residual_that_rounds_to_zero(solve, each_isa, options):
    A = sp.csr_array([[-0.04000000000000001, 0.2], [-0.03, 0.15]])
    with pytest.raises(ConvergenceError, match="singular"):
        solve(A, np.array([2.0, 0.0]), **options)


def test_a_nearly_balanced_neumann_problem(error_of, move, rng):
    A, x = laplacian(40), rng.standard_normal(1600)
    x -= x.mean()
    b = A @ x
    tilted = b + 1e-9 * np.linalg.norm(b) / 40
    assert error_of(A, tilted, x) < 1e-6
    balanced, nearly = (mcsparse.solve(move(A), move(each)).iterations for each in (b, tilted))
    assert nearly <= balanced + 2


def test_each_floating_part_has_mean_zero(error_of, rng):
    A = sp.block_diag([laplacian(9), grid(7), 1e12 * laplacian(8), sp.csr_array((2, 2))], "csr")
    parts = [rng.standard_normal(n) for n in (81, 49, 64)]
    x = np.concatenate([parts[0] - parts[0].mean(), parts[1], parts[2] - parts[2].mean(), [0, 0]])
    assert error_of(A, A @ x, x) < 1e-6


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_a_floating_part_is_named_before_any_iteration(solve, caplog, is_symmetric):
    floating = laplacian(12, 3) @ sp.diags_array(1 + (not is_symmetric) * np.arange(12.0**3))
    A = sp.block_diag([grid(5), floating], "csr")
    with caplog.at_level(logging.INFO, "mcsparse"), pytest.raises(ConvergenceError) as caught:
        solve(A, np.ones(A.shape[0]))
    assert "no solution: in the part of A that holds row 25 (1728 rows)" in str(caught.value)
    assert (caught.value.solution.iterations, caplog.text) == (0, "")


@pytest.mark.parametrize("options", [{}, {"M": None}])
def test_an_unsupported_body_is_singular(solve, options):
    with pytest.raises(ConvergenceError, match="singular") as caught:
        solve(beam(70, 3.0), np.ones(142), **options)
    assert caught.value.solution.iterations < 10_000


@pytest.mark.parametrize("kind", ["floating flow", "dependent rows"])
def test_a_hopeless_system_fails_without_a_last_resort(solve, kind):
    A = convection(30, 0.5)
    A = A - sp.diags_array(A.sum(axis=1))
    if kind == "dependent rows":
        A = sp.block_diag([saddle(20), [[1.0, 2], [2, 4]]])
    with pytest.raises(ConvergenceError, match="singular") as caught:
        solve(sp.csr_array(A), np.ones(A.shape[0]))
    assert "SuperLU" not in str(caught.value)


def test_the_estimates(solve, backend, rng):
    A, x = grid(30), 1 + rng.random(900)
    b = A @ x
    for options in {}, {"M": None}, {"M": None, "rtol": 1e-4}:
        solution = solve(A, b, **options)
        found = backend.to_host(solution.x)
        sizes = abs(A) @ (abs(found) + 0.1 * abs(found).max()) + abs(b)
        assert_allclose(solution.backward_error, max(abs(b - A @ found) / sizes), 0.01, 3e-16)
        if "rtol" in options:
            assert solution.error is None
        else:
            assert abs(found - x).max() / x.max() / 100 < solution.error < 1e-6


def test_real_matrices(rng):
    folders = filter(None, os.environ.get("MCSPARSE_MATRICES", "").split(os.pathsep))
    paths = [path for folder in folders for path in sorted(Path(folder).glob("*.[mn][tp][xz]*"))]
    if not paths:
        pytest.skip("MCSPARSE_MATRICES is not set")
    for path in paths:
        A = sp.load_npz(path) if path.suffix == ".npz" else scipy.io.mmread(path, spmatrix=False)
        x = 1 + rng.standard_normal(A.shape[0])
        b = A @ x
        try:
            error = abs(mcsparse.solve(A, b).x - x).max() / abs(x).max()
        except ConvergenceError as failure:
            assert "singular" in str(failure), path
            error = 1.0
        if error > 1e-5:
            with warnings.catch_warnings(action="ignore"):
                peer = abs(spsolve(sp.csc_array(A), b) - x).max() / abs(x).max()
            assert not error > 100 * peer, path
