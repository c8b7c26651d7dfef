"""Small inputs on which other libraries have gone wrong, and published figures."""

import csv

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import cg, norm
from sparse_oracles import laplacian, line, stored_mask

from mcsparse import ZeroPivotError, ichol, ichol0, ilu, ilu0, solve_triangular

BOTH = pytest.mark.parametrize("factor", [ichol0, ilu0])
TWOS = np.full(4, 2.0)
TWOS_SOLVED = np.array([25, 24, 24, 25]) / 26


def test_true_zero_fill(P):
    pivots = [4, 15 / 4, 15 / 4, 52 / 15]
    assert_allclose(ilu0(P).U.diagonal(), pivots)
    assert_allclose(ichol0(P).L.diagonal() ** 2, pivots)


@BOTH
def test_apply_modify_and_refactor(factor, P):
    assert_allclose(factor(P) @ TWOS, TWOS_SOLVED)
    assert_allclose(factor(P, modified=1) @ TWOS, np.ones(4))
    assert_allclose(factor(P).refactor(2 * P) @ TWOS, TWOS_SOLVED / 2)


def test_conjugation():
    assert_allclose(ichol0([[4, 2j], [-2j, 5]]).L.toarray(), [[2, 0], [-1j, 2]])
    assert_allclose(ichol0([[4, 2j], [0, 5]], lower=False).L.toarray(), [[2, 0], [-1j, 2]])


def test_the_operator_is_the_inverse():
    assert_array_equal(ilu0(np.diag([2, 4])) @ [2, 4], [1, 1])


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_a_definite_matrix_can_break_ic_until_it_is_shifted(scale):
    A = scale * np.array([[5, 3, 0, -3], [3, 5, 3, 0], [0, 3, 5, 3], [-3, 0, 3, 5]])
    with pytest.raises(ZeroPivotError, match='shift="auto"') as caught:
        ichol0(A)
    assert (caught.value.row, caught.value.kind) == (3, "negative")
    assert_allclose(caught.value.value, -32 / 35 * scale)
    assert 0 < ichol0(A, shift="auto").shift < 0.2


def test_kershaws_matrix():
    A = [[3, -2, 0, 2], [-2, 3, -2, 0], [0, -2, 3, -2], [2, 0, -2, 3]]
    assert_allclose(ilu0(A).U.diagonal(), [3, 5 / 3, 3 / 5, -5])


def test_a_zero_pivot_in_the_last_row():
    A = [[1, -1, 0], [-1, 2, -1], [0, -1, 1]]
    with pytest.raises(ZeroPivotError, match="boost=") as caught:
        ilu0(A)
    assert (caught.value.row, caught.value.kind, caught.value.value) == (2, "zero", 0)
    M = ilu0(A, boost=(1e-12, 0.5))
    assert_array_equal(M.boosted, [2])
    assert_allclose(M.U.diagonal(), [1, 1, 0.5])


def test_a_missing_diagonal_differs_from_a_stored_zero():
    missing = sp.csr_array([[2.0, 1], [1, 0]])
    with pytest.raises(ZeroPivotError) as caught:
        ilu0(missing, boost=(1, 1))
    assert (caught.value.row, caught.value.kind) == (1, "structural")
    assert_allclose(ilu0(([2, 1, 1, 0], [0, 1, 0, 1], [0, 2, 4])).U.diagonal(), [2, -0.5])
    assert_allclose(ilu(missing, fill=0).U.diagonal(), [2, -0.5])


@BOTH
def test_stored_zeros_are_pattern(factor, P):
    full = P.toarray().ravel(), np.tile(np.arange(4), 4), np.arange(0, 17, 4)
    assert_allclose(factor(full) @ TWOS, np.ones(4))


def test_a_dropped_entry_is_a_stored_zero_in_a_refactor(P):
    zeroed = P.copy()
    zeroed[0, 1] = 0
    dropped = zeroed.copy()
    dropped.eliminate_zeros()
    assert_array_equal(ilu0(P).refactor(dropped).factors.data, ilu0(zeroed).factors.data)


def test_triangular_cases():
    assert_array_equal(solve_triangular(sp.csr_array([[2, 9], [1, 4]]), [2, 9], lower=True), [1, 2])
    assert_array_equal(solve_triangular(sp.csr_array([[2, 0], [1, 2]]), [1, 1]), [0.5, 0.25])


def test_healthy_pivots_with_unstable_sweeps():
    C = line(64, -9.0, 2.0, 7.0)
    M = ilu0(sp.kronsum(C, C))
    assert_allclose(M.U.diagonal().min(), 4)
    assert 1e16 < M.condest() < 1e17


@pytest.mark.parametrize(
    ("fill", "ic_entries", "ilu_entries", "iterations"),
    [(1, 6241, 10882, 24), (2, 7723, 13846, 20), (3, 10648, 19696, 16)],
)
def test_petscs_level_fill_figures(fill, ic_entries, ilu_entries, iterations):
    """From PETSc 3.25's CG with ICC(k) and ILU(k), on the unpreconditioned residual."""
    A = laplacian(40)
    for factor, entries in (ichol, ic_entries), (ilu, ilu_entries):
        M, steps = factor(A, fill=fill), []
        cg(A, np.ones(1600), rtol=1e-8, M=M, callback=steps.append)
        assert (M.factors.nnz, len(steps)) == (entries, iterations)


def test_matlabs_ichol_figures():
    A = laplacian(98)
    M = ichol0(A)
    assert norm(A - M.L @ M.U) / norm(A) == pytest.approx(0.0916, abs=5e-5)
    for modified, counts in (0, [59]), (1, [37, 38]):
        steps = []
        cg(A, np.ones(98**2), rtol=1e-6, M=ichol0(A, modified=modified), callback=steps.append)
        assert len(steps) in counts


def test_matlabs_ilu_figures():
    N = line(40)
    N[0, 1] = N[39, 38] = -2
    A = sp.csr_array(sp.kronsum(N, N, format="csr") + sp.eye_array(1600))
    M = ilu0(A)
    assert M.nnz == M.factors.nnz == 7840
    assert norm(A - M.L @ M.U) / norm(A) == pytest.approx(0.0601, abs=5e-5)


@pytest.mark.parametrize("factor", [ichol0, ilu0, ichol, ilu])
@pytest.mark.parametrize("value", [2, 3, 49, 0.1, 1e-200])
def test_equal_rows_give_a_zero_pivot(factor, value, dtype):
    value = max(value, np.finfo(dtype).tiny * 1e10)
    with pytest.raises(ZeroPivotError) as caught:
        factor(np.full((2, 2), value, dtype))
    assert (caught.value.row, caught.value.kind) == (1, "zero")


def test_real_matrices_break_down_where_their_index_says(matrix_folder, schedule):
    with open(matrix_folder / "INDEX.tsv") as index:
        entries = list(csv.DictReader(index, delimiter="\t"))
    assert entries
    for entry in entries:
        A = scipy.io.mmread(matrix_folder / f"{entry['name']}.mtx.gz", spmatrix=False).tocsr()
        for factor, column in (ichol0, "ic0_first_bad_row"), (ilu0, "ilu0_first_bad_row"):
            if entry[column] == "none":
                M = factor(A, schedule=schedule, workers=2)
                error = abs(stored_mask(A).multiply(M.L @ M.U) - A)
                assert (error - 1e-13 * (abs(M.L) @ abs(M.U))).max() <= 0, entry["name"]
            elif entry[column] != "-":
                with pytest.raises(ZeroPivotError) as caught:
                    factor(A, schedule=schedule, workers=2)
                assert caught.value.row == int(entry[column]), entry["name"]
                assert factor is ilu0 or ichol0(A, shift="auto").shift > 0
