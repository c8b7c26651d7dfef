"""Every way in which a factorization can fail names its row and its cure."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sparse_oracles import assert_equal_on_pattern, dominant, laplacian

from mcsparse import ZeroPivotError, ichol, ichol0, ilu, ilu0, triangular_solver


def breakdown(factor, *args, **keywords):
    with pytest.raises(ZeroPivotError) as caught:
        factor(*args, **keywords)
    return caught.value


@pytest.mark.parametrize("pattern", ["stencil", "box", "blocks", "mesh", "shuffled mesh"])
@pytest.mark.parametrize("modified", [0, 0.5])
def test_the_first_of_several_bad_rows_is_reported(pattern, modified, schedule, rng):
    A = dominant(pattern, np.float64, rng, hermitian=True)
    for _ in range(5):
        rows = rng.choice(A.shape[0], 4, replace=False)
        spoiled = A.copy()
        spoiled[rows, rows] = -1
        error = breakdown(ichol0, spoiled, modified=modified, schedule=schedule, workers=3)
        assert (error.row, error.kind) == (rows.min(), "negative")


@pytest.mark.parametrize("factor", [ichol0, ilu0])
def test_a_numerical_zero_before_a_structural_one_comes_first(factor):
    error = breakdown(factor, [[1, 1, 0], [1, 1, 1], [0, 1, 0]])
    assert (error.row, error.kind) == (1, "zero")


@pytest.mark.parametrize("factor", [ichol0, ilu0, triangular_solver])
@pytest.mark.parametrize("base", [0, 1])
def test_rows_use_the_callers_base(factor, base):
    indices, indptr = np.array([0, 1, 2]) + base, np.arange(4) + base
    assert breakdown(factor, ([1.0, 0.0, 1.0], indices, indptr)).row == 1 + base


@pytest.mark.parametrize("factor", [ichol0, ilu0])
def test_rows_use_the_callers_numbering(factor):
    raw = [1.0, 0.0, 1.0, 1.0], np.arange(4), np.arange(5)
    assert breakdown(factor, raw, ordering=[3, 2, 0, 1]).row == 1


def test_boosted_rows_use_the_callers_numbering_and_base(dtype):
    raw = np.array([1, 0, 1, 1e-9], dtype), np.arange(1, 5), np.arange(1, 6)
    M = ilu0(raw, boost=(1e-6, 2), ordering=[3, 2, 0, 1])
    assert_array_equal(M.boosted, [2, 4])
    assert_allclose(M @ np.ones(4), [1, 0.5, 1, 0.5])
    assert M.refactor(np.eye(4, dtype=dtype)).boosted.size == 0


@pytest.mark.parametrize("factor", [ichol0, ilu0, ichol, ilu, triangular_solver])
def test_an_all_zero_matrix(factor):
    assert breakdown(factor, sp.csr_array((3, 3))).row == 0
    assert breakdown(factor, (np.zeros(3), np.arange(3), np.arange(4))).kind == "zero"


@pytest.mark.parametrize(
    "A", [[[1e-300, 1e300], [1e300, 1]], [[1e-300, 1e300], [0, 1]], [[1, 0], [1e300, 1e-300]]]
)
def test_overflow_is_a_breakdown(A):
    assert breakdown(ilu0, A).kind == "nonfinite"


@pytest.mark.parametrize("factor", [ichol0, ilu0])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_single_precision_storage_refuses_what_it_cannot_hold(factor, scale, P):
    error = breakdown(factor, P * scale, dtype=np.float32)
    assert (error.row, error.kind) == (0, "nonfinite")
    assert "float32" in str(error)


def test_no_shift_saves_a_bad_diagonal():
    assert "no shift" in str(breakdown(ichol0, [[1, 2], [2, -1]], shift="auto"))
    stored_zero = [0.0, 1, 1, 1], [0, 1, 0, 1], [0, 2, 4]
    assert "no shift" in str(breakdown(ilu0, stored_zero, shift="auto"))


@pytest.mark.parametrize("factor", [ichol0, ilu0])
def test_an_automatic_shift_is_found_anew_at_each_refactor(factor, P):
    singular = sp.csr_array(np.ones((2, 2)))
    M = factor(singular, shift="auto")
    assert_equal_on_pattern(M, singular + M.shift * sp.eye_array(2))
    assert M.refactor([[2, 1], [1, 2]]).shift == 0
    assert factor(P, shift="auto").shift == 0


@pytest.mark.parametrize("modified", [0, 1])
def test_ic_refuses_a_complex_diagonal_beyond_rounding(modified):
    with pytest.raises(ValueError, match="row 1, so it is not Hermitian"):
        ichol0([[4, 1], [1, 4 + 1e-3j]], modified=modified)
    assert ichol0([[4, 1], [1, 4 + 1e-15j]], modified=modified).L.diagonal().imag.max() == 0


def test_ic_refuses_to_become_jacobi():
    A = laplacian(3)
    with pytest.raises(ValueError, match="lower=False"):
        ichol0(sp.triu(A))
    with pytest.raises(ValueError, match="lower=True"):
        ichol0(sp.tril(A), lower=False)
    with pytest.raises(ValueError, match="lower=False"):
        ichol0(A).refactor(sp.triu(A))


def test_errors_pickle():
    error = breakdown(ichol0, [[1, 2], [2, 1]])
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, np.linalg.LinAlgError)
    assert (str(copy), copy.row, copy.value, copy.kind) == (str(error), 1, -3, "negative")


def test_a_negative_definite_matrix_is_told_to_change_its_sign():
    with pytest.raises(ZeroPivotError, match="factor -A") as caught:
        ichol0(-np.array([[2.0, 1.0], [1.0, 2.0]]), shift="auto")
    assert str(caught.value) == f"{caught.value.problem}; {caught.value.cure}"


def test_a_zero_on_the_diagonal_of_dia_input_is_stored():
    A = sp.diags_array([[1.0, 0.0], [2.0, 0.0, 1.0], [4.0, 1.0]], offsets=[-1, 0, 1])
    assert ilu0(A).U.diagonal().tolist() == [2, -2, 1]
    assert ilu0(A).nnz == 6  # zeros off the diagonal are padding
    with pytest.raises(ZeroPivotError, match="pivot of row 1 is zero"):
        ilu0(sp.diags_array([1.0, 0.0]))
