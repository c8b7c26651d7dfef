"""Randomized Cholesky: unbiased, quick to converge, and a full `IncompleteCholesky`."""

import os
import pickle
import signal
import threading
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
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg

from mcsparse import IncompleteCholesky, rchol
from mcsparse._cpu.laplacian import rounds

CASES = int(os.environ.get("MCSPARSE_TEST_CASES", "60"))


def dominant(rng, n, m, signs):
    """A Hermitian dominant matrix, whose links have the given signs or phases."""
    heads, tails = rng.integers(n, size=(2, m))
    weights = 10 ** rng.uniform(-1, 1, m) * rng.choice(signs, m) * (heads != tails)
    links = sp.csr_array((weights, (heads, tails)), shape=(n, n))
    links = links + links.conj().T
    return sp.csr_array(links + sp.diags_array(abs(links).sum(axis=1) + 0.1 * rng.random(n) + 0.01))


def product(M):
    """``L @ L^H`` in A's numbering."""
    place = np.argsort(M.row_perm)
    return (M.L @ M.U).toarray()[place][:, place]


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(1)
    return shuffled(rng, grounded(finite_volumes(np.exp(2 * field(rng, 36, 34, 32)))))


@pytest.mark.parametrize("signs", [[-1], [-1, 1], [-1, 1j, np.exp(2j)]])
@pytest.mark.parametrize("links_per_piece", [30, 4000])
def test_the_mean_over_seeds_is_the_matrix(rng, monkeypatch, signs, links_per_piece):
    monkeypatch.setattr(rounds, "_LINKS_PER_PIECE", links_per_piece)
    A = dominant(rng, 16, 90, signs)
    errors = np.array([product(rchol(A, seed=seed)) - A for seed in range(300)])
    assert errors.std() > 0.01
    assert (abs(errors.mean(axis=0)) <= 5 * errors.std(axis=0) / np.sqrt(300) + 0.01).all()


def test_a_tree_is_factored_exactly(rng, dtype):
    children = np.arange(1, 300)
    A = grounded(laplacian(300, children, children // 2, rng.random(299) + 0.5)).astype(dtype)
    M = rchol(A)
    assert isinstance(M, IncompleteCholesky)
    assert M.dtype == M.L.dtype == dtype
    assert_allclose(product(M), A.toarray(), atol=200 * np.finfo(dtype).eps)


def test_row_sums_are_kept_and_the_operator_inverts_its_factor(rng, monkeypatch):
    for _ in range(CASES):
        monkeypatch.setattr(rounds, "_LINKS_PER_PIECE", int(rng.choice([5, 50, 4000])))
        n = int(rng.integers(1, 150))
        A = dominant(rng, n, int(n * rng.choice([0, 1, 3, 60])), [-1])
        M, X = rchol(A, seed=int(rng.integers(99))), rng.random((n, 3))
        assert_allclose(product(M).sum(axis=1), A.sum(axis=1), rtol=1e-8)
        assert_allclose(product(M) @ (M @ X), X, atol=1e-8)


@pytest.mark.parametrize("scale", [1, 1e-150])
@pytest.mark.parametrize("kind", DEFINITE)
def test_cg_converges_quickly(rng, kind, scale):
    A = scale * DEFINITE[kind](rng)
    assert iterations(A, rchol(A), rng.random(A.shape[0])) <= (80 if kind == "triangles" else 40)


def test_singular_parts_have_one_replaced_pivot_each(rng):
    parts = [finite_volumes(np.exp(3 * field(rng, m, m))) for m in (50, 3, 20)]
    A = sp.block_diag([*parts, sp.csr_array((1, 1)), sp.eye_array(2)], "csr")
    M, part = rchol(A), connected_components(A)[1]
    assert_array_equal(part[M.boosted], range(4))
    b = A @ rng.random(A.shape[0])
    x, info = cg(A, b, M=M, rtol=1e-10, maxiter=60)
    assert info == 0
    assert_allclose(A @ x, b, atol=1e-8 * abs(b).max())


@pytest.mark.parametrize("kind", ["power law", "star", "clique", "random"])
def test_the_factor_stays_sparse_on_graphs_that_are_not_meshes(rng, kind):
    n = 20_000
    A = {
        "power law": lambda: power_law(rng, n),
        "star": lambda: laplacian(n, np.arange(n), np.full(n, 7), np.ones(n)),
        "clique": lambda: sp.csr_array(400 * np.eye(400) - 1),
        "random": lambda: dominant(rng, n, 4 * n, [-1]),
    }[kind]()
    assert rchol(A).nnz < 5 * A.nnz


@pytest.mark.parametrize("vector_dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("shape", [(), (1,), (5,)])
def test_members_agree_with_the_factor(rng, dtype, vector_dtype, shape):
    A = dominant(rng, 60, 200, [-1, 1j] if dtype.kind == "c" else [-1, 1]).astype(dtype)
    M = rchol(A)
    x = rng.random((60, *shape)) * (1 - 2j if vector_dtype is np.complex128 else 1)
    x, inverse = x.astype(vector_dtype), np.linalg.inv(product(M).astype(complex))
    first, second = M.split()
    in_place = x.astype(np.result_type(dtype, x))
    M.solve(in_place, out=in_place)
    for found, expected in [
        (M @ x, inverse),
        (M.H @ x, inverse),
        (M.T @ x, inverse.T),
        (second @ (first @ x), inverse),
        (in_place, inverse),
        (pickle.loads(pickle.dumps(M)) @ x, inverse),
    ]:
        assert found.dtype == in_place.dtype
        assert_allclose(found, expected @ x, atol=3000 * np.finfo(dtype).eps)
    assert M.nnz == M.L.nnz
    assert_array_equal(M.row_perm, M.col_perm)


def test_one_seed_gives_one_factor_on_any_threads(rng, large):
    b = rng.random(large.shape[0])
    M, threaded = rchol(large, workers=1), rchol(large, workers=3)
    assert cg(large, b, M=M, rtol=1e-6, maxiter=40)[1] == 0
    assert (M.L != threaded.L).nnz == 0
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(threaded.matvec, [b] * 4):
            assert_array_equal(found, M @ b)
    assert not np.array_equal(rchol(large, seed=2**80) @ b, M @ b)


def test_single_precision_keeps_a_high_contrast(rng):
    A = DEFINITE["inclusions"](rng)
    M = rchol(A, dtype=np.float32)
    assert M.dtype == np.float32
    assert iterations(A, M, rng.random(A.shape[0])) <= 40


def test_refactor_keeps_the_order_on_a_grown_pattern(rng):
    A = DEFINITE["groundwater"](rng)
    n, M = A.shape[0], rchol(A)
    order = M.row_perm
    B = DEFINITE["groundwater"](rng) + laplacian(n, *rng.integers(n, size=(2, 50)), np.ones(50))
    assert M.refactor(B) is M
    assert_array_equal(M.row_perm, order)
    assert iterations(B, M, rng.random(n)) <= 50


@pytest.mark.parametrize("part", [sp.tril, sp.triu])
def test_one_triangle_stands_for_both(rng, part):
    A = dominant(rng, 50, 200, [-1, 1j])
    assert_array_equal(product(rchol(part(A))), product(rchol(A)))


@pytest.mark.parametrize("n", [0, 1, 2])
def test_tiny_sizes(n):
    M = rchol(4 * np.eye(n))
    assert_allclose(M @ np.ones(n), np.full(n, 0.25))
    assert_allclose(M.L.toarray(), 2 * np.eye(n))


def band(*values):
    offsets = np.arange(len(values)) - len(values) // 2
    return sp.diags_array(values, offsets=offsets, shape=(40, 40), dtype=np.result_type(*values))


@pytest.mark.parametrize(
    ("A", "message"),
    [
        (band(1.0, -3.9, 6, -3.9, 1) + band(1.0, 0, 0, 0, 1), "use icholt"),
        (band(-1.0, 1.9, -1), "use icholt"),
        (band(-1j, 1.5, 1j), "use icholt"),
        (band(1.0, -2, 1), "factor -A"),
        (band(-1.0, 0, -1), "0.0 on the diagonal in row 0"),
        (band(-1.0, 3, -2), "not Hermitian: it has -2.0 in row 0, column 1"),
        (band(-1.0, 3 + 1j, -1), "not Hermitian"),
        (band(-1.0, np.nan, -1), "nan in row 0"),
        (band(-1e-320, 3e-320, -1e-320), "outside the range"),
    ],
)
def test_unsuitable_matrices_are_refused(A, message):
    with pytest.raises(ValueError, match=message):
        rchol(A)


@pytest.mark.parametrize("seed", [-1, 0.5, None])
def test_bad_seeds(seed):
    with pytest.raises((TypeError, ValueError), match="seed"):
        rchol(np.eye(2), seed=seed)


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="no signals")
def test_an_interrupt_stops_the_rounds(ctrl_c, large, monkeypatch):
    calls, collect = [], rounds.Graph._collect

    def interrupted(graph, piece):
        calls.append(piece)
        if len(calls) == 1:
            signal.raise_signal(signal.SIGINT)
        return collect(graph, piece)

    monkeypatch.setattr(rounds.Graph, "_collect", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rchol(large, workers=2)
    assert len(calls) <= rounds.MAX_PIECES
