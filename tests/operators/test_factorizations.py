"""The defining properties of the factors, for every kernel path."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sparse_oracles import (
    PATTERNS,
    assert_close,
    assert_equal_on_pattern,
    box,
    dominant,
    laplacian,
    mesh,
    random_values,
    scattered,
    textbook_lu,
)

from mcsparse import ichol, ichol0, ilu, ilu0

BOTH = pytest.mark.parametrize("factor", [ichol0, ilu0])


@BOTH
@pytest.mark.parametrize("pattern", PATTERNS)
def test_product_equals_a_and_the_operator_inverts_it(factor, pattern, dtype, each_isa, rng):
    A = dominant(pattern, dtype, rng, hermitian=factor is ichol0)
    M = factor(A)
    assert M.dtype == M.L.dtype == M.U.dtype == dtype
    assert_equal_on_pattern(M, A)
    L, U = M.L, M.U
    for shape in (A.shape[0],), (A.shape[0], 15):
        x = random_values(shape, dtype, rng)
        assert_close(M @ (L @ (U @ x)), x, dtype)
        assert_close(M.T @ (U.T @ (L.T @ x)), x, dtype)
        assert_close(M.H @ (U.T @ (L.T @ x.conj())).conj(), x, dtype)


@BOTH
def test_every_index_type_and_schedule(factor, dtype, index_dtype, schedule, rng):
    A = dominant("mesh", dtype, rng, hermitian=True)
    raw = A.data, A.indices.astype(index_dtype), A.indptr.astype(index_dtype)
    assert_equal_on_pattern(factor(raw, schedule=schedule, workers=2), A)


@BOTH
@pytest.mark.parametrize("ordering", ["natural", "color"])
@pytest.mark.parametrize(
    "pattern", [lambda: laplacian(300), lambda: box(50), lambda: mesh(20_000, ordered=False)]
)
def test_threads_change_no_bit(factor, ordering, pattern, rng):
    A = dominant(pattern(), np.float64, rng, hermitian=True)
    serial = factor(A, ordering=ordering, schedule="serial")
    X = random_values((A.shape[0], 3), np.float64, rng)
    for workers in 2, 5:
        M = factor(A, ordering=ordering, schedule="levels", workers=workers)
        assert_array_equal(M.factors.data, serial.factors.data)
        for x in X, X[:, 0]:
            assert_array_equal(M @ x, serial @ x)
            assert_array_equal(M.H @ x, serial.H @ x)


@pytest.mark.parametrize("modified", [0, 0.5, 1])
@pytest.mark.parametrize("pattern", [scattered(60, 3), laplacian(7), PATTERNS["arrow middle"]()])
def test_ilu_matches_dense_elimination(pattern, modified, dtype, rng):
    A = dominant(pattern, dtype, rng)
    assert_close(ilu0(A, modified=modified).factors.toarray(), textbook_lu(A, modified), dtype)


@pytest.mark.parametrize("modified", [0, 0.5, True])
@pytest.mark.parametrize("lower", [True, False])
def test_ic_matches_dense_elimination_from_either_triangle(lower, modified, rng):
    A = dominant(scattered(60, 3), np.float64, rng, hermitian=True)
    factors = textbook_lu(A, modified)
    wanted = np.triu(factors).T / np.sqrt(np.diag(factors))
    triangle = sp.tril(A) if lower else sp.triu(A)
    assert_close(ichol0(triangle, lower=lower, modified=modified).L.toarray(), wanted)


@pytest.mark.parametrize("factor", [ichol0, ilu0, ichol, ilu])
@pytest.mark.parametrize("ordering", ["natural", "rcm"])
def test_the_modified_factor_keeps_row_sums(factor, ordering, rng):
    A = dominant("shuffled mesh", np.float64, rng, hermitian=True)
    ones = np.ones(A.shape[0])
    assert_close(factor(A, modified=1, ordering=ordering) @ (A @ ones), ones)


@BOTH
def test_a_shift_scales_the_diagonal(factor, dtype, rng):
    A = dominant("box", dtype, rng, hermitian=True)
    M = factor(A, shift=0.25)
    assert M.shift == 0.25
    assert_equal_on_pattern(M, A + 0.25 * sp.diags_array(A.diagonal()))


@pytest.mark.parametrize("factor", [ichol0, ilu0, ichol, ilu])
@pytest.mark.parametrize("ordering", ["rcm", "color", np.random.default_rng(3).permutation(900)])
def test_orderings_act_in_the_callers_numbering(factor, ordering, dtype, rng):
    A = dominant("shuffled mesh", dtype, rng, hermitian=factor in (ichol0, ichol))
    M = factor(A, ordering=ordering)
    p = M.row_perm
    assert_array_equal(p, M.col_perm if isinstance(ordering, str) else ordering)
    assert_equal_on_pattern(M, A)
    plain = factor(A[p][:, p])
    for shape in (900,), (900, 3):
        x = random_values(shape, dtype, rng)
        assert_close((M @ x)[p], plain @ x[p], dtype)
        assert_close((M.H @ x)[p], plain.H @ x[p], dtype)


@pytest.mark.parametrize("factor", [ichol0, ichol])
@pytest.mark.parametrize("ordering", ["natural", "rcm", "color", "amd", "dissection"])
@pytest.mark.parametrize("lower", [True, False])
def test_ic_ignores_the_other_triangle(factor, ordering, lower, rng):
    A = dominant("shuffled mesh", np.complex128, rng, hermitian=True)
    noise = sp.triu(scattered(900, 2), 1) * np.nan
    spoiled = sp.tril(A) + noise if lower else sp.triu(A) + noise.T
    wanted = factor(A, ordering=ordering).L
    assert_close(factor(spoiled, lower=lower, ordering=ordering).L, wanted)


@pytest.mark.parametrize("factor", [ichol, ilu])
def test_enough_fill_gives_the_exact_inverse(factor, dtype, rng):
    A = dominant(laplacian(8), dtype, rng, hermitian=True)
    x = random_values(64, dtype, rng)
    assert_close(factor(A, fill=64) @ (A @ x), x, dtype)


def test_fill_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="max_fill"):
        ilu(laplacian(30), fill=30, max_fill=3)


@pytest.mark.parametrize("ordering", ["natural", "rcm", "color", "amd", "dissection"])
def test_matching_recovers_shuffled_rows(ordering, rng):
    A = dominant(laplacian(9), np.complex128, rng)[rng.permutation(81)]
    M = ilu(A, fill=81, matching=True, ordering=ordering)
    x = random_values(81, np.complex128, rng)
    assert_equal_on_pattern(M, A)
    assert_close(M @ (A @ x), x)
    assert_close(M.H @ (A.conj().T @ x), x)
    first, second = M.split()
    assert_close(second @ (first @ x), M @ x)


@BOTH
@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("kind", [np.float64, np.complex128])
@pytest.mark.parametrize("pattern", ["box", "stencil"])
def test_extreme_scales(factor, scale, kind, pattern, rng):
    A = dominant(pattern, kind, rng, hermitian=True)
    x = random_values(A.shape[0], kind, rng)
    M = factor(A * scale)
    assert_equal_on_pattern(M, A * scale)
    assert_close(M @ (x * scale), factor(A) @ x)


@BOTH
@pytest.mark.parametrize("kind", [np.float64, np.complex128])
def test_single_precision_storage_keeps_the_vectors_precision(factor, kind, rng):
    A = dominant("mesh", kind, rng, hermitian=True)
    M, double = factor(A, dtype=np.float32), factor(A)
    assert M.dtype == (np.float32 if kind is np.float64 else np.complex64)
    assert M.nbytes < double.nbytes
    x, y = random_values((2, A.shape[0]), kind, rng)
    assert (M @ x).dtype == kind
    assert_close(M @ x, double @ x, np.float32)
    assert_close(M @ (x + y), M @ x + M @ y, np.float64)


@pytest.mark.parametrize("factor", [ichol0, ilu0, ichol, ilu])
@pytest.mark.parametrize("ordering", ["natural", "rcm", "color", "amd", "dissection"])
@pytest.mark.parametrize("n", [0, 1, 2])
def test_tiny_sizes(factor, ordering, n, schedule):
    M = factor(sp.csr_array(4 * np.eye(n)), ordering=ordering, schedule=schedule)
    assert_array_equal(M @ np.ones(n), np.full(n, 0.25))
    assert (M.H @ np.ones((n, 0))).shape == (n, 0)
    assert (M.nnz, M.L.shape, M.condest(), M.analysis.n_levels) == (n, (n, n), n and 0.25, n and 1)
