"""The result of a factorization as an operator and as an object."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sparse_oracles import assert_close, dominant, laplacian, random_values

from mcsparse import (
    IncompleteLU,
    ZeroPivotError,
    analyze,
    ichol,
    ichol0,
    icholt,
    ilu,
    ilu0,
    ilut,
    rchol,
    triangular_solver,
)

MAKERS = {
    "ic": ichol0,
    "ilu": ilu0,
    "ic of the upper triangle": lambda A: ichol0(A, lower=False, ordering="color", shift=0.1),
    "modified ic(1)": lambda A: ichol(A, modified=0.5, dtype=np.float32),
    "matched ilu(1)": lambda A: ilu(A, matching=True, ordering="rcm", boost=(1e-9, 1)),
}


@pytest.fixture
def A(rng):
    return dominant(laplacian(5), np.complex128, rng, hermitian=True)


@pytest.fixture(params=MAKERS)
def M(request, A):
    return MAKERS[request.param](A)


def dense(M):
    inverse = np.empty(M.shape, complex)
    product = (M.L @ M.U).toarray().astype(complex)
    inverse[np.ix_(M.col_perm, M.row_perm)] = np.linalg.inv(product)
    return inverse


def test_every_way_to_apply(M, rng):
    D, X = dense(M), random_values((25, 3), np.complex128, rng)
    x = X[:, 0]
    pairs = [
        *[(way, D @ x) for way in (M @ x, M * x, M(x), M.dot(x), M.matvec(x), M.solve(x))],
        *[(way, D @ X) for way in (M @ X, M.matmat(X), M.solve(X), M @ np.asfortranarray(X))],
        (M @ x.tolist(), D @ x),
        (M @ X[:, :1], D @ X[:, :1]),
        (M._matvec(X[:, :1]), D @ X[:, :1]),
        (M._matvec(X.T), (D @ X).T),
        (M.rmatvec(x), D.conj().T @ x),
        (M.rmatmat(X), D.conj().T @ X),
        (M.T @ x, D.T @ x),
        (M.T.rmatvec(x), D.conj() @ x),
        (M.H.T @ X, D.conj() @ X),
        (M.H.H.solve(x), D @ x),
        (x @ M, x @ D),
        ((2 * M @ M) @ x, 2 * D @ D @ x),
    ]
    for found, wanted in pairs:
        assert_close(found, wanted, M.dtype)


@pytest.mark.parametrize("given", [np.float32, np.float64, np.complex64, np.complex128, np.int64])
@pytest.mark.parametrize("shape", [(25,), (25, 2)])
def test_the_result_has_the_wider_dtype(dtype, given, shape, rng):
    M = ilu0(dominant(laplacian(5), dtype, rng))
    x = (10 * random_values(shape, complex if np.dtype(given).kind == "c" else float, rng)).astype(
        given
    )
    assert (M @ x).dtype == (M.H @ x).dtype == np.result_type(dtype, given)
    assert_close(M @ x, dense(M) @ x, dtype)
    assert_close(M.H @ x, dense(M).conj().T @ x, dtype)


def test_each_result_is_fresh_and_x_is_untouched(M):
    x = np.ones(25, complex)
    first, second = M @ x, M @ x
    assert first.flags.writeable
    assert not np.shares_memory(first, second)
    assert_array_equal(x, 1)


@pytest.mark.parametrize("view", [lambda M: M, lambda M: M.H, lambda M: M.T])
def test_out_may_overlap_x_or_be_strided(M, view, rng):
    M = view(M)
    for make_out in [
        lambda b, x: x,
        lambda b, x: b[3:28],
        lambda b, x: b[::2],
        lambda b, x: x[::-1],
    ]:
        buffer = random_values(50, np.complex128, rng)
        x = buffer[:25]
        wanted, out = M @ x, make_out(buffer, x)
        assert M.solve(x, out=out) is out
        assert_array_equal(out, wanted)


def test_bad_vectors_are_refused_before_any_write(P):
    M, out = ilu0(P), np.zeros(4)
    for x, error in [
        (np.ones(5), ValueError),
        (np.ones((4, 1, 1)), ValueError),
        (1.0, ValueError),
        (np.ones(4, complex), TypeError),
        (np.ones(4, object), TypeError),
        (np.ma.masked_equal(np.arange(4.0), 2), TypeError),
        (sp.csr_array(np.ones((4, 1))), TypeError),
    ]:
        with pytest.raises(error):
            M.solve(x, out=out)
    assert not out.any()
    with pytest.raises(TypeError, match="masked"):
        M @ np.ma.masked_equal(np.arange(4.0), 2)


def test_members(M, A):
    n_diagonal = 25 if isinstance(M, IncompleteLU) else M.U.nnz
    assert all(isinstance(part, sp.csr_array) for part in (M.L, M.U, M.factors))
    assert M.nnz == M.factors.nnz == M.L.nnz + M.U.nnz - n_diagonal
    assert sp.triu(M.L, 1).nnz == sp.tril(M.U, -1).nnz == 0
    assert M.condest() == pytest.approx(abs(dense(M).sum(axis=1)).max(), rel=1e-5)
    assert f"nnz={M.nnz}" in repr(M)
    before = M @ np.ones(25)
    for array in M.L.data, M.factors.indices, M.factors.indptr, M.row_perm, M.col_perm:
        array[:] = 0
    assert_array_equal(M.refactor(A) @ np.ones(25), before)


def test_factors_holds_strict_l_and_u(A):
    M = ilu0(A)
    assert_array_equal(M.L.diagonal(), 1)
    assert_close(M.factors, M.L + M.U - sp.eye_array(25))
    assert_array_equal(M.factors.indices, A.indices)


def test_the_halves_make_the_whole(M, rng):
    x = random_values(25, np.complex128, rng)
    first, second = M.split()
    assert_close(second @ (first @ x), M @ x, M.dtype)
    assert_close(first.H @ (second.H @ x), M.H @ x, M.dtype)


def test_a_refactor_equals_a_new_factorization(request, M, A, rng):
    other, adjoint = dominant(A, np.complex128, rng, hermitian=True), M.H
    assert M.refactor(other) is M
    wanted = MAKERS[request.node.callspec.params["M"]](other)
    assert_array_equal(M.factors.data, wanted.factors.data)
    assert_array_equal(adjoint @ np.ones(25), wanted.H @ np.ones(25))


@pytest.mark.parametrize("factor", [ichol0, ilu0])
def test_the_old_factor_outlives_a_failed_refactor(factor, P):
    M = factor(P)
    before = M @ np.ones(4)
    for A, error, message in [
        (np.ones((4, 4)), ZeroPivotError, "row 1"),
        (P * 1j, ValueError, "complex"),
        (P * np.nan, ValueError, "finite"),
        (np.eye(5), ValueError, "5 rows"),
        (np.diag([1, 1, 1, 0]), ZeroPivotError, "row 3"),
    ]:
        with pytest.raises(error, match=message):
            M.refactor(A)
        assert_array_equal(M @ np.ones(4), before)


@pytest.mark.parametrize("ordering", ["natural", "color", "amd", "dissection", np.arange(36)[::-1]])
@pytest.mark.parametrize("factor", [ichol0, ilu0, ichol, ilu])
def test_refactor_analyses_a_grown_pattern_again(factor, ordering):
    small, x = laplacian(6), np.arange(36.0)
    grown = small + 0.1 * small @ small
    M = factor(small, ordering=ordering)
    shared, described, adjoint = M.analysis, repr(M.analysis), M.H
    M.refactor(grown)
    assert_array_equal(adjoint @ x, factor(grown, ordering=ordering).H @ x)
    assert_array_equal(pickle.loads(pickle.dumps(M)) @ x, M @ x)
    assert repr(shared) == described != repr(M.analysis)
    assert_array_equal(ilu0(small, analysis=shared) @ x, ilu0(small, ordering=ordering) @ x)


@pytest.mark.parametrize("factor", [icholt, ilut, rchol])
def test_the_stronger_factors_take_a_grown_pattern_too(factor):
    small, x = laplacian(6), np.ones(36)
    chords = sp.diags_array([-9.0, 18.0, -9.0], offsets=[-17, 0, 17], shape=small.shape)
    M = factor(small)
    shared, described = M.analysis, repr(M.analysis)
    M.refactor(small + chords)
    assert abs(M @ ((small + chords) @ x) - x).max() < 0.5  # the old factor is off by about 50
    assert repr(shared) == described != repr(M.analysis)


def test_one_analysis_serves_ic_and_ilu(A, schedule):
    analysis = analyze(A, ordering="rcm", schedule=schedule)
    for factor in ichol0, ilu0, lambda A, **keywords: ichol0(A, lower=False, **keywords):
        M = factor(A, analysis=analysis)
        assert M.analysis is analysis
        assert_array_equal(M.factors.data, factor(A, ordering="rcm").factors.data)
    upper = sp.triu(A)
    assert_close(ichol0(upper, lower=False, analysis=analyze(upper)).L, ichol0(A).L)


def test_what_an_analysis_reports():
    assert analyze(laplacian(10)).n_levels == 19
    assert analyze(laplacian(10), ordering="color").n_levels == 2
    assert analyze(laplacian(10)).structural_zero is None
    assert analyze(([np.nan, 1], [1, 1], [1, 2, 3])).structural_zero == 2


def test_an_analysis_refuses_what_conflicts_with_it(P):
    serial, colored = analyze(P, schedule="serial"), analyze(P, ordering="color")
    for call, message in [
        (lambda: ilu0(P, analysis=serial, schedule="levels"), "serial"),
        (lambda: ilu0(P, analysis=colored, ordering="rcm"), "ordering"),
        (lambda: ilu0(P, analysis=serial, ordering=[3, 2, 1, 0]), "ordering"),
        (lambda: ilu0(np.ones((4, 4)), analysis=serial), "outside"),
        (lambda: ilu(P, analysis=serial), "zero fill"),
        (lambda: ichol0(P, analysis=ilu(P, matching=True).analysis), "matching"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("clone", [lambda M: pickle.loads(pickle.dumps(M)), copy.deepcopy])
def test_a_pickle_holds_the_whole_operator(M, A, clone):
    twin, x = clone(M), np.arange(25.0)
    assert repr(twin) == repr(M)
    assert_array_equal(twin @ x, M @ x)
    assert_array_equal(clone(M.T) @ x, M.T @ x)
    assert_array_equal(clone(M.split()[0]) @ x, M.split()[0] @ x)
    assert_array_equal(twin.refactor(2 * A) @ x, M.refactor(2 * A) @ x)


def test_pickles_of_format_1_open():
    with open(Path(__file__).parents[1] / "pickles" / "sparse-1.pickle", "rb") as file:
        stored = pickle.load(file)
    A, x = laplacian(3), np.arange(9.0)
    assert_allclose(stored["ic"] @ x, ichol0(A, ordering=np.arange(9)[::-1], shift=0.5) @ x)
    assert_allclose(stored["ilu"] @ x, ilu(A[::-1], matching=True) @ x)
    assert_allclose(stored["ilu"].refactor(2 * A[::-1]) @ x, ilu(2 * A[::-1], matching=True) @ x)
    assert_allclose(stored["triangle"] @ x, triangular_solver(A, lower=False) @ x)
    assert_allclose(ilu0(A, analysis=stored["analysis"]) @ x, ilu0(A) @ x)


def test_a_pickle_from_a_later_release_is_refused(P):
    load, (tag, number, *rest) = ilu0(P).__reduce__()
    with pytest.raises(ValueError, match="upgrade"):
        load(tag, number + 1, *rest)
