"""The factors of `icholt` and `ilut` against their definitions."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from threshold_oracles import (
    CASES,
    graph_laplacian,
    grid,
    iterations,
    line,
    permuted,
    random_matrix,
    random_values,
    reference_lu,
    saddle_point,
)

import mcsparse

ORDERINGS = "auto", "amd", "dissection", "natural", "rcm", "color"


def assert_reproduces(A, M):
    """To within the rounding of the products that make each entry."""
    L, U = M.L.toarray(), M.U.toarray()
    assert not np.triu(L, 1).any() and not np.tril(U, -1).any()
    bound = 200 * np.finfo(M.dtype).eps * (abs(L) @ abs(U)).max(initial=0)
    assert abs(L @ U - permuted(A, M)).max(initial=0) <= bound


@pytest.mark.parametrize("n", [0, 1, 2, 9, 330])
def test_no_dropping_reproduces_a_definite_matrix(n, dtype, rng, each_isa):
    A = random_matrix(n, "hermitian", dtype, rng)
    M = mcsparse.icholt(A, drop_tol=0)
    assert (M.dtype, M.L.dtype, M.shift, M.drop_tol, M.nnz) == (dtype, dtype, 0, 0, M.L.nnz)
    assert_reproduces(A, M)


@pytest.mark.parametrize("symmetry", ["hermitian", "symmetric", "general"])
@pytest.mark.parametrize("n", [0, 1, 2, 9, 330])
def test_no_dropping_reproduces_any_matrix(n, symmetry, dtype, rng, each_isa):
    A = random_matrix(n, symmetry, dtype, rng, dominance=0)
    M = mcsparse.ilut(A, drop_tol=0)
    assert (M.dtype, M.nnz, M.boosted.size) == (dtype, M.factors.nnz, 0)
    assert_reproduces(A, M)


@pytest.mark.parametrize("seed", range(CASES))
def test_every_way_to_apply_agrees_with_the_factors(seed, each_isa):
    rng = np.random.default_rng(seed)
    n, dtype = int(rng.integers(1, 260)), rng.choice(list("dD"))
    symmetry = rng.choice(["hermitian", "symmetric", "general"])
    A = random_matrix(n, symmetry, dtype, rng, rng.choice([0.3, 1.1]), int(rng.integers(1, 5)))
    M = mcsparse.ilut(
        A,
        drop_tol=rng.choice([0, 1e-6, 1e-3, 0.03]),
        ordering=str(rng.choice(ORDERINGS)),
        dtype=rng.choice(list("fd")),
    )
    product = np.empty((n, n), dtype)
    product[np.ix_(M.row_perm, M.col_perm)] = (M.L.astype(dtype) @ M.U.astype(dtype)).toarray()
    size = 1e3 * np.finfo(M.dtype).eps * (abs(M.L) @ abs(M.U)).max()
    for columns in (), (1,), (2,), (13,), (27,):
        b = random_values((n, *columns), rng.choice(list("dD")), rng)
        for operator, matrix in (M, product), (M.T, product.T), (M.H, product.conj().T):
            x = operator @ b
            assert abs(matrix @ x - b).max() <= size * abs(x).max()


@pytest.mark.parametrize("modified", [0.0, 0.7])
@pytest.mark.parametrize("drop_tol", [0.06, 0.011, 1.1e-3, 1.1e-5])
@pytest.mark.parametrize("ordering", ["amd", "natural"])
def test_factors_match_the_reference(ordering, drop_tol, modified, rng, each_isa):
    keywords = {"drop_tol": drop_tol, "modified": modified, "ordering": ordering}
    for symmetry, dtype in (
        ("hermitian", "d"),
        ("general", "d"),
        ("symmetric", "D"),
        ("general", "D"),
    ):
        A = random_matrix(90, symmetry, dtype, rng, dominance=1.5)
        M = (mcsparse.icholt if symmetry == "hermitian" else mcsparse.ilut)(A, **keywords)
        if not hasattr(M, "_result"):
            pytest.skip("needs the host's panels")
        panels = M._result.factor.panels
        L, U = reference_lu(permuted(A, M), panels.starts, *panels.scales, drop_tol, modified)
        if symmetry == "hermitian":
            L, U = L * np.sqrt(U.diagonal()), U / np.sqrt(U.diagonal())[:, None]
        assert_allclose(M.L.toarray(), L, atol=1e-12)
        assert_allclose(M.U.toarray(), U, atol=1e-12)


@pytest.mark.parametrize("drop_tol", [1e-2, 1e-4])
def test_only_small_entries_of_the_scaled_matrix_are_lost(drop_tol, rng):
    units = 10 ** rng.uniform(-6, 6, 512)
    A = sp.csr_array(grid(8, 3) * units * units[:, None])
    M = mcsparse.icholt(A, drop_tol=drop_tol, modified=0)
    roots = np.sqrt(A.diagonal())[M.row_perm]
    error = abs((M.L @ M.U).toarray() - permuted(A, M)) / roots / roots[:, None]
    assert drop_tol / 2 < error.max() <= drop_tol
    assert M.nnz < mcsparse.icholt(A, drop_tol=0).nnz


@pytest.mark.parametrize("wind", [0, 0.5])
def test_full_modification_keeps_row_sums(wind):
    A = grid(9, 3, wind)
    M = (mcsparse.ilut if wind else mcsparse.icholt)(A, drop_tol=0.02, modified=1)
    assert_allclose(M @ A.sum(axis=1), 1, rtol=1e-10)


def test_a_given_order_is_kept(rng):
    A, order = grid(12), rng.permutation(144)
    assert_array_equal(mcsparse.icholt(A, ordering=order).row_perm, order)
    M = mcsparse.icholt(A, ordering="natural", drop_tol=0)
    assert_allclose(M.L.toarray(), np.linalg.cholesky(A.toarray()), atol=1e-14)


@pytest.mark.parametrize("lower", [True, False])
def test_icholt_reads_one_triangle(lower, dtype, rng):
    A = random_matrix(60, "hermitian", dtype, rng)
    half, other = (sp.tril(A), sp.triu(A, 1)) if lower else (sp.triu(A), sp.tril(A, -1))
    for given in half, half + 5 * other, half + np.nan * other:
        assert_reproduces(A, mcsparse.icholt(given, lower=lower))


@pytest.mark.parametrize("spread", [1, 8])
def test_scaling_hardly_changes_the_iterations(spread, rng):
    A, B = grid(11, 3), grid(11, 3, wind=0.8)
    left, right = 10 ** rng.uniform(-spread, spread, (2, A.shape[0]))
    for factor, matrix, rows in (mcsparse.icholt, A, right), (mcsparse.ilut, B, left):
        scaled = factor(sp.csr_array(rows[:, None] * matrix * right), drop_tol=3e-3)
        unscaled = sp.linalg.LinearOperator(
            A.shape, lambda x, M=scaled, r=rows: right * (M @ (r * x))
        )
        assert iterations(matrix, unscaled) <= iterations(matrix, factor(matrix, drop_tol=3e-3)) + 4


HARD = {
    "saddle point": lambda: saddle_point(24),
    "Oseen": lambda: saddle_point(24, wind=2),
    "shuffled rows": lambda: grid(20, wind=0.9)[np.random.default_rng(1).permutation(400)],
    "no diagonal": lambda: sp.block_array([[None, grid(15)], [grid(15), None]], format="csr"),
    "Helmholtz": lambda: grid(40) - (0.3 - 0.01j) * sp.eye_array(1600),
    "indefinite": lambda: grid(11, 3) - 1.3 * sp.eye_array(1331),
    "strong wind": lambda: grid(40, wind=30),
    "skew": lambda: line(200, -1.0, 0.0, 1.0),
    "quasi-definite": lambda: saddle_point(16) - 1e-9 * sp.eye_array(735),
}


@pytest.mark.parametrize("drop_tol", [None, 1e-5])
@pytest.mark.parametrize("name", HARD)
def test_ilut_needs_no_keywords(name, drop_tol):
    A = sp.csr_array(HARD[name]())
    assert iterations(A, mcsparse.ilut(A, drop_tol=drop_tol)) <= (3 if drop_tol is None else 15)


def test_an_unsymmetric_saddle_point_fills_like_a_symmetric_one():
    assert mcsparse.ilut(saddle_point(30, wind=1.5)).nnz < 1.1 * mcsparse.ilut(saddle_point(30)).nnz


def test_pivots_that_cancel_are_deferred():
    """Each pair of leaves has a singular block, which only its neighbours can cure."""
    pairs = sp.kron(sp.eye_array(30), np.ones((2, 2)))
    links = sp.kron(sp.eye_array(30), np.array([[1.0], [-1.0]])) @ sp.eye_array(
        30, 900, format="csr"
    )
    A = sp.block_array([[pairs, links], [links.T, grid(30)]], format="csr")
    M = mcsparse.ilut(A)
    assert M.boosted.size == 0
    assert_reproduces(A, M)


def test_the_default_drops_where_the_complete_factor_is_dear(rng):
    A = random_matrix(2500, "general", float, rng, per_row=5)
    M = mcsparse.ilut(A)
    assert M.drop_tol > 0 and iterations(A, M) < 10
    assert M.nnz < mcsparse.ilut(A, drop_tol=0, max_fill=np.inf).nnz / 2
    assert_array_equal(mcsparse.ilut(A, drop_tol=M.drop_tol).L.data, M.L.data)


@pytest.mark.parametrize("factor", [mcsparse.icholt, mcsparse.ilut])
def test_a_semidefinite_matrix_is_pinned(factor, rng):
    A = sp.block_diag([graph_laplacian(m) for m in (2, 3, 30)], format="csr")
    M = factor(A)
    assert M.shift == 0 and M.boosted.size >= 2
    assert iterations(A, M, True, A @ rng.normal(size=A.shape[0])) <= 2


def test_icholt_shifts_no_more_than_it_must():
    A = sp.csr_array(grid(20) - 0.2 * sp.eye_array(400))
    least = -np.linalg.eigvalsh(A.toarray())[0] / 3.8
    M = mcsparse.icholt(A, drop_tol=0)
    assert least < M.shift <= 4 * least
    assert_reproduces(A + M.shift * sp.diags_array(A.diagonal()), M)
    assert_reproduces(A + sp.diags_array(A.diagonal()), mcsparse.icholt(A, shift=1))


def test_single_precision_keeps_an_ill_conditioned_factor_strong():
    A = sp.csr_array(grid(70) @ grid(70))
    M = mcsparse.icholt(A, dtype=np.float32)
    assert M.shift == 0 and iterations(A, M, True) <= 4
    assert M.nbytes < 0.75 * mcsparse.icholt(A).nbytes


@pytest.mark.parametrize("max_fill", [0.01, 0.7, 2, 4])
@pytest.mark.parametrize("drop_tol", [None, 0])
def test_max_fill_drops_more(max_fill, drop_tol):
    for factor, A in (mcsparse.icholt, grid(12, 3)), (mcsparse.ilut, grid(12, 3, wind=0.3)):
        M = factor(A, drop_tol=drop_tol, max_fill=max_fill)
        assert M.nnz <= max(max_fill * A.nnz, A.shape[0])
        assert drop_tol is None or M.nnz > 0.5 * max_fill * A.nnz
        assert iterations(A, M) < 90
