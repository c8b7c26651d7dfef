"""Sparse triangular solves against dense ones."""

import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sparse_oracles import assert_close, dominant, random_values

from mcsparse import ZeroPivotError, ilu0, solve_triangular, triangular_solver


@pytest.mark.parametrize("pattern", ["band", "blocks", "shuffled mesh", "arrow middle"])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("unit_diagonal", [True, False])
def test_against_a_dense_solve(pattern, lower, unit_diagonal, dtype, rng):
    A = dominant(pattern, dtype, rng)
    A = A / abs(A).max()
    keywords = {"lower": lower, "unit_diagonal": unit_diagonal}
    T = pickle.loads(pickle.dumps(triangular_solver(A, schedule="levels", workers=2, **keywords)))
    for shape in (A.shape[0],), (A.shape[0], 3):
        B = random_values(shape, dtype, rng)
        for number, (trans, view) in enumerate({"N": T, "T": T.T, "H": T.H}.items()):
            wanted = scipy.linalg.solve_triangular(A.toarray(), B, trans=number, **keywords)
            assert_close(view @ B, wanted, dtype)
            assert_close(solve_triangular(A, B, trans=trans, **keywords), wanted, dtype)


def test_a_single_precision_triangle_solves_in_the_vectors_precision(rng):
    A = sp.csr_array(sp.tril(dominant("band", np.float32, rng)))
    b = random_values(300, np.float64, rng)
    wanted = np.linalg.solve(A.toarray().astype(np.float64), b)
    assert_close(solve_triangular(A, b), wanted)
    assert_close(pickle.loads(pickle.dumps(triangular_solver(A))) @ b, wanted)


def test_the_occupied_triangle_is_found():
    assert_array_equal(solve_triangular([[2, 0], [1, 4]], [2, 9]), [1, 2])
    assert_array_equal(solve_triangular([[2, 1], [0, 4]], [4, 8]), [1, 2])
    assert_array_equal(solve_triangular(([2, 1, 0, 4], [0, 1, 0, 1], [0, 2, 4]), [4, 8]), [1, 2])
    with pytest.raises(ValueError, match="lower="):
        solve_triangular([[2, 1], [1, 4]], [1, 1])


@pytest.mark.parametrize("trans", ["N", "T"])
@pytest.mark.parametrize("A", [[[np.inf, 0], [1, 1]], [[1, 0], [np.nan, 1]], [[1, 0], [np.inf, 1]]])
def test_values_that_are_read_must_be_finite(A, trans):
    out = np.zeros(2)
    with pytest.raises(ValueError, match="finite"):
        solve_triangular(A, [0, 0], trans=trans, out=out)
    assert not out.any()


def test_what_is_not_read_may_hold_anything():
    A = [[np.nan, np.inf], [3, 0]]
    assert_array_equal(solve_triangular(A, [1, 5], lower=True, unit_diagonal=True), [1, 2])
    assert_array_equal(solve_triangular(np.zeros((2, 2)), [1, 5], unit_diagonal=True), [1, 5])


def test_both_halves_of_ilu_factors(rng):
    M = ilu0(dominant("stencil", np.float64, rng))
    b = random_values(M.shape[0], np.float64, rng)
    x = solve_triangular(M.factors, b, lower=True, unit_diagonal=True)
    assert solve_triangular(M.factors, x, lower=False, out=x) is x
    assert_close(x, M @ b)


@pytest.mark.parametrize("lower", [True, False])
def test_a_missing_or_zero_diagonal(lower):
    for A, kind in (np.diag([1, 0, 0]), "structural"), (([1, 0, 0], [0, 1, 2], range(4)), "zero"):
        with pytest.raises(ZeroPivotError) as caught:
            solve_triangular(A, np.ones(3), lower=lower)
        assert (caught.value.row, caught.value.kind) == (1, kind)


@pytest.mark.parametrize("keywords", [{"trans": "C"}, {"lower": "yes"}, {"unit_diagonal": None}])
def test_bad_keywords_are_named(keywords):
    with pytest.raises((ValueError, TypeError), match=next(iter(keywords))):
        solve_triangular(np.eye(2), np.ones(2), **keywords)
