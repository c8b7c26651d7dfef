"""The multigrid cycle: its convergence, and the properties that Krylov methods rely on."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from laplacian_matrices import (
    DEFINITE,
    field,
    finite_volumes,
    grounded,
    iterations,
    laplacian,
    power_law,
    shuffled,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator, gmres, spsolve

from mcsparse._precond.multigrid import Multigrid
from mcsparse._sparse.csr import as_csr

CASES = int(os.environ.get("MCSPARSE_TEST_CASES", "60"))


def multigrid(A, workers=None, **keywords):
    return Multigrid(as_csr(A), workers, **keywords)


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(1)
    return shuffled(rng, grounded(finite_volumes(np.exp(2 * field(rng, 210, 200)))))


@pytest.mark.parametrize("scale", [1, -1e-150, 1e150])
@pytest.mark.parametrize("kind", DEFINITE)
def test_cg_converges_quickly(rng, kind, scale):
    A = scale * DEFINITE[kind](rng)
    assert iterations(A, multigrid(A), rng.random(A.shape[0])) <= 35


def test_the_cycle_is_symmetric_and_contracts_on_any_graph(rng):
    for _ in range(CASES):
        n = int(rng.integers(1, 120))
        m = int(n * rng.choice([0, 1, 2, 8]))
        A = laplacian(n, *rng.integers(n, size=(2, m)), 10 ** rng.uniform(-3, 3, m))
        A = grounded(A, slice(None), 10 ** rng.uniform(-5, rng.choice([-4, 4]), n))
        root = np.linalg.cholesky(A.toarray())
        preconditioned = root.T @ (multigrid(A) @ root)
        assert_allclose(preconditioned, preconditioned.T, atol=1e-5)
        spectrum = np.linalg.eigvalsh(preconditioned)
        assert 0.05 < spectrum[0] <= spectrum[-1] < 1 + 1e-4


def test_singular_parts_of_any_contrast(rng):
    parts = [finite_volumes(np.where(field(rng, m, m) > 1, 1e9, 1.0)) for m in (40, 9, 25)]
    A = sp.block_diag([*parts, sp.csr_array((1, 1))], "csr")
    M = multigrid(A)
    part = np.repeat(range(4), [1600, 81, 625, 1])

    def centred(v):
        return v - (np.bincount(part, v) / np.bincount(part))[part]

    b, pins = centred(rng.random(len(part))), [0, 1600, 1681, 2306]
    x = centred(spsolve(sp.csc_array(grounded(A, pins)), b))
    centring = sp.linalg.LinearOperator(A.shape, centred)
    assert iterations(A, centring @ M @ centring, b, x, 1e-4) <= 20


def test_identity_rows_beside_tiny_negative_ones(rng):
    held = np.arange(3600) < 60
    A = sp.diags_array(-1e-14 * ~held) @ finite_volumes(np.ones((60, 60)))
    A = sp.csr_array(A + sp.diags_array(1.0 * held))
    M, x = multigrid(A, symmetric=False), np.zeros(3600)
    for _ in range(40):
        x += M @ (held - A @ x)
    assert_allclose(x, 1, atol=1e-6)


@pytest.mark.parametrize("trans", ["N", "T"])
def test_mild_convection(rng, trans):
    upwind = sp.kron(sp.eye_array(60), sp.eye_array(60) - sp.eye_array(60, k=-1))
    A = sp.csr_array(grounded(finite_volumes(np.ones((60, 60))), slice(60)) + 0.1 * upwind)
    M, b = multigrid(A, symmetric=False), rng.random(3600)
    A, M = (A, M) if trans == "N" else (A.T, M.T)
    x, info = gmres(aslinearoperator(A) @ M, b, rtol=1e-9, restart=30, maxiter=1)
    assert info == 0
    assert_allclose(M @ x, spsolve(sp.csc_array(A), b), rtol=1e-6)


def test_a_power_law_graph_keeps_its_levels_sparse(rng):
    A = grounded(power_law(rng, 50_000))
    assert multigrid(A).nnz < 4 * A.nnz


@pytest.mark.parametrize("k", [0, 1, 2, 3, 4, 7])
@pytest.mark.parametrize("renumbered", [False, True])
def test_blocks_and_complex_vectors_match_single_columns(rng, large, k, renumbered):
    A = large if renumbered else DEFINITE["layers"](rng)
    M, X = multigrid(A), rng.random((A.shape[0], k)) + 1j * rng.random((A.shape[0], k))
    expected = np.empty_like(X)
    for column, x in enumerate(X.T):
        expected[:, column] = M @ x.real + 1j * (M @ x.imag)
    assert_allclose(M @ X, expected, rtol=1e-12)
    assert_allclose(M @ X.real, expected.real, rtol=1e-12)


def test_workers_callers_and_pickles_give_the_same_bits(rng, large):
    b = rng.random(large.shape[0])
    M = multigrid(large, 1)
    expected = M @ b
    assert iterations(large, M, b) <= 20
    assert_array_equal(pickle.loads(pickle.dumps(M)) @ b, expected)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(multigrid(large, 3).matvec, [b] * 6):
            assert_array_equal(found, expected)


def test_an_empty_matrix():
    assert (multigrid(sp.csr_array((0, 0))) @ np.zeros(0)).shape == (0,)


def test_too_wide_a_range_is_refused(rng):
    A = DEFINITE["line"](rng)
    with pytest.raises(np.linalg.LinAlgError, match="too wide a range"):
        multigrid(sp.block_diag([A, 1e80 * A], "csr"))
