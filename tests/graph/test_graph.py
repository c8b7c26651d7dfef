"""Orderings, level fill and matching against dense references."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import structural_rank

from mcsparse import ZeroPivotError
from mcsparse._cpu.graph.coloring import multicolor
from mcsparse._sparse.fill import FillLimitError, fill_pattern
from mcsparse._sparse.matching import max_product_matching
from mcsparse._sparse.ordering import rcm


def pattern(A):
    A = sp.csr_array(A)
    A.sum_duplicates()
    arrays = A.indptr.astype(np.int32), A.indices.astype(np.int32)
    for array in arrays:
        array.flags.writeable = False
    return arrays


def grid(m):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m))
    return sp.csr_array(sp.kronsum(line, line, format="csr"))


def arrow(n, hub):
    spoke = sp.coo_array((np.ones(n), (np.full(n, hub), np.arange(n))), shape=(n, n))
    return sp.csr_array(spoke + spoke.T + sp.eye_array(n))


def dense_levels(mask):
    levels = np.where(mask | np.eye(len(mask), dtype=bool), 0, np.inf)
    for k in range(len(mask)):
        rest = levels[k + 1 :, k + 1 :]
        np.minimum(rest, levels[k + 1 :, k, None] + levels[k, k + 1 :] + 1, out=rest)
    return levels


@pytest.mark.parametrize("hermitian", [False, True])
@pytest.mark.parametrize("level", [0, 1, 2, 5, 10**12])
@pytest.mark.parametrize("n", [0, 1, 2, 30, 64, 150])
def test_fill_matches_the_definition(rng, n, level, hermitian):
    mask = rng.random((n, n)) < 3 / (n + 3)
    kept = dense_levels(mask | mask.T if hermitian else mask) <= level
    if hermitian:
        mask, kept = np.tril(mask | mask.T), np.tril(kept)
    result = fill_pattern(*pattern(mask), level, kept.sum(), hermitian=hermitian)
    for found, expected in zip(result, pattern(kept), strict=True):
        assert found.dtype == np.int32
        assert_array_equal(found, expected)
    if n:
        with pytest.raises(FillLimitError, match="max_fill"):
            fill_pattern(*pattern(mask), level, kept.sum() - 1, hermitian=hermitian)


@pytest.mark.parametrize("hermitian", [False, True])
def test_fill_of_arrows(hermitian):
    n = 300_000
    part = sp.tril if hermitian else sp.csr_array
    last = pattern(part(arrow(n, n - 1)))
    assert_array_equal(fill_pattern(*last, 3, np.inf, hermitian=hermitian)[1], last[1])
    for hub in (0, n // 2):
        with pytest.raises(FillLimitError):
            fill_pattern(*pattern(part(arrow(n, hub))), 3, 150 * n, hermitian=hermitian)


@pytest.mark.parametrize("hermitian", [False, True])
def test_far_too_much_fill_is_refused_before_any_elimination(monkeypatch, hermitian):
    monkeypatch.setattr("mcsparse._sparse.fill.Elimination", None)
    A = sp.kronsum(grid(60), grid(60)[:60, :60], format="csr")
    structure = pattern(sp.tril(A) if hermitian else A)
    with pytest.raises(FillLimitError, match="fill=50"):
        fill_pattern(*structure, 50, 50 * len(structure[1]), hermitian=hermitian)


@pytest.mark.parametrize("hermitian", [False, True])
def test_high_fill_that_just_fits_is_accepted(hermitian):
    structure = pattern(sp.tril(grid(60)) if hermitian else grid(60))
    indices = fill_pattern(*structure, 9, np.inf, hermitian=hermitian)[1]
    assert_array_equal(fill_pattern(*structure, 9, len(indices), hermitian=hermitian)[1], indices)


@pytest.mark.parametrize("order", [rcm, multicolor])
@pytest.mark.parametrize("n", [0, 1, 2, 200])
@pytest.mark.parametrize("density", [0, 0.02, 1])
def test_orderings_are_permutations(rng, order, n, density):
    p = order(*pattern(rng.random((n, n)) < density))
    assert p.dtype == np.int32
    assert_array_equal(np.sort(p), np.arange(n))


def test_rcm_finds_the_band_behind_a_dense_row(rng):
    shuffle = rng.permutation(900)
    A = grid(30)[shuffle][:, shuffle] + arrow(900, 17)
    p = rcm(*pattern(sp.tril(A)))
    assert p[-1] == 17
    assert np.ptp(sp.dia_array(A[p[:-1]][:, p[:-1]]).offsets) <= 4 * 30


@pytest.mark.parametrize("part", [sp.tril, sp.triu, sp.csr_array])
def test_a_grid_is_coloured_red_and_black(part):
    assert_array_equal(multicolor(*pattern(part(grid(5)))), np.r_[0:25:2, 1:25:2])


@pytest.mark.parametrize("n", [0, 1, 2, 10, 80])
@pytest.mark.parametrize("spread", [0, 1, 10])
def test_matching_maximises_the_product(rng, dtype, n, spread):
    mask = (rng.random((n, n)) < 0.1) | np.eye(n, dtype=bool)[rng.permutation(n)]
    dense = (mask * 10 ** rng.uniform(-spread, spread, (n, n))).astype(dtype)
    dense *= 1j if dtype.kind == "c" else -1
    p, row_scale, column_scale = max_product_matching(*pattern(dense), sp.csr_array(dense).data)
    with np.errstate(divide="ignore"):
        logs = np.log(abs(dense).astype(float))
    best = logs[linear_sum_assignment(logs, maximize=True)].sum()
    assert_array_equal(np.sort(p), np.arange(n))
    assert_allclose(np.trace(logs[p]), best, atol=1e-9)
    scaled = abs(row_scale[:, None] * dense * column_scale)
    assert_allclose(np.diag(scaled[p]), 1)
    assert (scaled <= 1 + 1e-9).all()


def test_matching_keeps_a_diagonal_that_ties():
    A = sp.csr_array(np.ones((5, 5)))
    assert_array_equal(max_product_matching(*pattern(A), A.data).row_perm, np.arange(5))


@pytest.mark.parametrize("data", [[1, 1, 1, 1, 0, 1, 0], [1, 1, 1, 1, 1, 0, 0]])
def test_stored_zeros_cannot_be_matched(data):
    structure = pattern(np.array([[1, 1, 1], [1, 1, 0], [1, 0, 1]]))
    with pytest.raises(ZeroPivotError, match="structurally singular") as caught:
        max_product_matching(*structure, np.array(data, float))
    assert (caught.value.row, caught.value.kind) == (2, "structural")


def assert_scales(A, matching, leeway):
    p, row_scale, column_scale = matching
    scaled = abs(sp.diags_array(row_scale) @ A @ sp.diags_array(column_scale)).tocsr()
    assert_array_equal(np.sort(p), np.arange(len(p)))
    assert scaled.max() <= 1 + leeway
    return scaled[p].diagonal()


@pytest.mark.parametrize("spread", [0, 1, 8])
def test_matching_a_large_random_matrix_is_nearly_optimal(rng, spread):
    n = 30_000
    columns = np.column_stack([rng.permutation(n), rng.integers(n, size=(n, 3))]).ravel()
    A = sp.csr_array((10 ** rng.uniform(-spread, spread, 4 * n), (np.arange(4 * n) // 4, columns)))
    matching = max_product_matching(*pattern(A), A.data)
    assert_allclose(assert_scales(A, matching, 0.042), 1)  # which proves it, by duality
    assert np.ptp(np.log10(matching.row_scale)) < 1 + 6 * spread


@pytest.mark.parametrize("n", [50, 30_000])
def test_a_singular_matching_is_completed_on_request(rng, n):
    A = sp.csr_array((rng.random(3 * n) + 0.1, rng.integers(n, size=(2, 3 * n))), shape=(n, n))
    A.indptr, A.indices = (array.copy() for array in pattern(A))
    with pytest.raises(ZeroPivotError, match="structurally singular"):
        max_product_matching(*pattern(A), A.data)
    diagonal = assert_scales(A, max_product_matching(*pattern(A), A.data, complete=True), 1e-9)
    assert np.count_nonzero(diagonal) == structural_rank(A)
