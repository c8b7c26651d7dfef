"""What `solve` returns, on every back end. The `solve` fixture checks each true residual."""

import logging
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from krylov_matrices import FAMILIES, convection, grid, line, magnetic, shifted
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import cg, gmres

import mcsparse


def product(A, rng, *columns):
    return A @ rng.standard_normal((A.shape[0], *columns))


@pytest.mark.parametrize("name", FAMILIES)
def test_solves_each_family_and_again_with_its_preconditioner(solve, rng, name):
    make, method = FAMILIES[name]
    A = make()
    solution = solve(A, product(A, rng))
    assert method in (None, solution.method)
    assert solution.residuals.shape == (solution.iterations + 1,)
    M = pickle.loads(pickle.dumps(solution)).M
    for each in (solution.M, M):
        again = solve(A, product(A, rng), M=each, method=solution.method)
        assert again.M is each
        assert again.iterations <= 1.5 * solution.iterations + 5


@pytest.mark.parametrize("M", [None, "auto", "ilu0"])
@pytest.mark.parametrize("method", ["cg", "bicgstab", "gmres"])
@pytest.mark.parametrize("make", [grid, magnetic])
def test_each_method(solve, move, rng, make, method, M):
    A = make(12)
    M = mcsparse.ilu0(move(A)) if M == "ilu0" else M
    assert solve(A, product(A, rng), method=method, M=M, rtol=1e-12).method == method


def test_cg_and_gmres_follow_scipy(solve, backend, rng):
    A, b, iterates, norms = grid(12), rng.random(144), [], []
    cg(A, b, rtol=1e-8, callback=lambda x: iterates.append(x.copy()))
    found = []
    solve(A, b, M=None, rtol=1e-8, callback=lambda x: found.append(backend.to_host(x)))
    assert_allclose(found, iterates, rtol=1e-6)

    A = convection(12, 0.5)
    gmres(A, b, rtol=1e-8, restart=144, callback=norms.append, callback_type="pr_norm")
    residuals = solve(A, b, M=None, method="gmres").residuals
    assert_allclose(residuals[1:21] / residuals[0], norms[:20], rtol=1e-6)


def test_modified_cholesky_takes_the_published_iterations(solve, move):
    A, b = grid(98), np.ones(98**2)
    for modified, expected in [(0, [59]), (1, [37, 38])]:
        M = mcsparse.ichol0(move(A), modified=modified)
        residuals = solve(A, b, M=M, rtol=1e-6).residuals
        assert np.argmax(residuals <= 1e-6 * residuals[0]) in expected


def test_symmetry_to_rounding_picks_cg(solve):
    P = np.array([[4, -1, -1, 0], [-1, 4, 1e-17, -1], [-1, 0, 4, -1], [0, -1, -1, 4]])
    assert solve(sp.csr_array(P), np.full(4, 2.0)).method == "cg"


@pytest.mark.parametrize("M", ["auto", None])
def test_negative_curvature_moves_to_gmres(solve, rng, caplog, only, weak, M):
    only(weak)
    with caplog.at_level(logging.INFO, "mcsparse"):
        assert solve(shifted(grid(10), -1.5), rng.random(100), M=M).method == "gmres"
    assert "non-positive curvature" in caplog.text


def test_a_failing_preconditioner_gives_way_to_a_factor(solve, rng, caplog, weak):
    A = shifted(convection(24, 0.1, 3), -2.5)
    with caplog.at_level(logging.INFO, "mcsparse"):
        solve(A, product(A, rng))
    first, *_, last = (text for text in caplog.messages if "iterations" in text)
    assert f"bicgstab with {weak}" in first and "converged after" not in first
    assert "a complete factor converged after" in last


@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("make", [grid, lambda m: -grid(m), magnetic, lambda m: convection(m, 0.3)])
@pytest.mark.parametrize(
    "name", ["weak", "dense", "multigrid", "drop_tol", "complete", "matching", "SuperLU"]
)
def test_each_option_alone(solve, backend, rng, only, weak, name, make, shape):
    only(weak if name == "weak" else name)
    A = make(14)
    x = rng.standard_normal((196, *shape))
    solution = solve(A, A @ x)
    assert_allclose(backend.to_host(solution.x), x, atol=1e-8)
    M = pickle.loads(pickle.dumps(solution.M))
    assert solve(A, A @ x, M=M).iterations <= 1.5 * solution.iterations + 5


def test_bicgstab_breakdown_moves_to_gmres(solve):
    rotation = sp.csr_array([[0.0, 1.0], [-1.0, 0.0]])
    assert solve(rotation, np.array([1.0, 0.0]), M=None).method == "gmres"


@pytest.mark.parametrize("b_dtype", [np.int8, np.float32, np.complex64])
def test_x_is_double_precision(solve, rng, dtype, b_dtype):
    solution = solve(grid(9).astype(dtype), rng.integers(1, 9, 81).astype(b_dtype))
    assert solution.x.dtype == np.result_type(dtype, b_dtype, float)


def test_a_complex_preconditioner_keeps_a_real_problem_real(solve, rng):
    A, b = grid(9), rng.random(81)
    assert solve(A, b, M=solve(A, 1j * b).M).x.dtype == float


@pytest.mark.parametrize("M", ["auto", None])
@pytest.mark.parametrize("make", [grid, lambda m: convection(m, 0.5), magnetic])
@pytest.mark.parametrize(
    ("a", "b"),
    [(1e300, 1e300), (1e-300, 1e-300), (1e300, 1e20), (1e-300, 1), (1, 1e300), (1, 1e-300)],
)
def test_extreme_scales(solve, rng, make, a, b, M):
    A, rhs = make(8), rng.random(64)
    solution = solve(a * A, b * rhs, M=M)
    assert solution.iterations <= solve(A, rhs, M=M).iterations + 2
    assert_allclose(solution.residuals[0], b * np.linalg.norm(rhs))
    assert solve(a * A, b * rhs, M=solution.M).iterations <= solution.iterations + 8


@pytest.mark.parametrize("k", [0, 1, 3])
def test_blocks_meet_the_tolerance_in_each_column(solve, backend, rng, k):
    A = grid(10)
    B = np.asfortranarray(product(A, rng, k) * [1, 0, 1e-200][:k])
    solution = solve(A, B, x0=np.ones_like(B))
    assert solution.residuals.shape == (solution.iterations + 1, k)
    assert not backend.to_host(solution.x)[:, 1:2].any()


def test_zero_b_gives_zero(solve):
    solution = solve(grid(5), np.zeros(25), x0=np.ones(25))
    assert (solution.iterations, solution.M, bool(solution.x.any())) == (0, "auto", False)


def test_a_good_guess_is_returned_as_a_copy(solve, move, rng):
    A, x = grid(5), rng.random(25)
    x0 = move(x)
    solution = solve(A, A @ x, x0=x0)
    assert solution.iterations == 0
    solution.x[:] = 0
    assert x0.all()


def test_a_wild_guess_does_no_harm(solve, rng):
    for size in (1e10, 1e300):
        solve(grid(8), rng.random(64), x0=size * rng.random(64))


def test_atol(solve, rng):
    A, b = grid(20), rng.random(400)
    assert solve(A, b, M=None, rtol=0, atol=1.0).iterations < solve(A, b, M=None).iterations / 2


@pytest.mark.parametrize("n", [0, 1, 2])
@pytest.mark.parametrize("method", ["auto", "cg", "bicgstab", "gmres"])
def test_tiny_sizes(solve, n, method):
    solve(line(3)[:n, :n], np.arange(1.0, n + 1), method=method)


@pytest.mark.parametrize("method", ["cg", "bicgstab", "gmres"])
@pytest.mark.parametrize("shape", [(100,), (100, 2)])
def test_callback_gets_each_x(solve, backend, rng, method, shape):
    A, b, seen = grid(10), 1e-100 * rng.random(shape), []
    solution = solve(
        A, b, M=None, method=method, callback=lambda x: seen.append(backend.to_host(x).copy())
    )
    assert len(seen) == solution.iterations
    assert_array_equal(seen[-1], backend.to_host(solution.x))
    assert not np.allclose(seen[0], seen[-1], atol=0)


def test_progress_is_shown_only_on_request(solve, capsys):
    solve(grid(10), np.ones(100))
    assert capsys.readouterr() == ("", "")
    solve(grid(10), np.ones((100, 2)), progress=True)
    assert "solve: 100%" in capsys.readouterr().err
