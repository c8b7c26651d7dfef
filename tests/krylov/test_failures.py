"""Bad arguments and systems that cannot be solved get a clear error, never a wrong x."""

import logging
import os
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from krylov_matrices import convection, grid, neumann, shifted, shuffled
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator

import mcsparse
from mcsparse import ConvergenceError
from mcsparse._krylov.auto import costs, strategy
from mcsparse._precond import superlu


@pytest.mark.parametrize("shape", [(400,), (400, 2)])
@pytest.mark.parametrize("maxiter", [0, 5])
def test_maxiter_raises_with_the_best_solution(solve, backend, rng, shape, maxiter):
    A = grid(20)
    b = A @ rng.standard_normal(shape)
    with pytest.raises(ConvergenceError, match=f"maxiter={maxiter}") as caught:
        solve(A, b, M=None, maxiter=maxiter)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (str(error), error.solution.iterations) == (str(caught.value), maxiter)
    residual = np.linalg.norm(b - A @ backend.to_host(error.solution.x), axis=0)
    assert_allclose(error.solution.residuals[-1], residual)


def with_empty_row(A, row):
    return sp.csr_array(sp.diags_array(np.arange(A.shape[0]) != row, dtype=float) @ A)


@pytest.mark.parametrize(
    ("A", "options", "message"),
    [
        (neumann(8), {}, "singular"),
        (neumann(8), {"M": None}, "singular"),
        (sp.csr_array((3, 3)), {}, "singular and there is no solution"),
        (sp.csr_array([[0.0, 0, 0], [1, 2, 0], [0, 1, 2]]), {}, "singular"),
        (with_empty_row(grid(15), 7), {}, "structurally singular.*row 7"),
        (sp.csr_array([[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]), {}, "singular"),
        (grid(8), {"rtol": 0}, "tolerance is too tight"),
        (grid(8), {"rtol": 1e-30, "method": "gmres"}, "tolerance is too tight"),
        (shifted(grid(8), -2.5), {"method": "cg", "M": None}, "CG needs"),
        (convection(8, 3), {"method": "cg", "M": None}, "CG needs"),
        (1e-310 * grid(8), {}, "outside the range"),
    ],
)
def test_the_error_says_why(solve, rng, A, options, message):
    with pytest.raises(ConvergenceError, match=message) as caught:
        solve(A, rng.random(A.shape[0]), **options)
    assert caught.value.solution.iterations < 5000


def test_an_x_that_underflows_is_refused(solve):
    with pytest.raises(ConvergenceError, match="outside the range"):
        solve(1e300 * grid(4), np.full(16, 1e-300))


def test_max_fill_holds_for_large_factors_alone(rng, monkeypatch):
    A, b = shuffled(convection(40, 0.3), columns=False), rng.random(1600)
    assert mcsparse.solve(A, b, max_fill=2).M.entries > 2 * A.nnz
    monkeypatch.setattr(costs, "_SMALLEST_REFUSED", 0)
    assert mcsparse.solve(A, b, max_fill=2).M.entries <= 2 * A.nnz


def test_each_set_up_is_logged_before_it_starts(monkeypatch, caplog, rng):
    def no_memory(*_, **__):
        assert "setting up a complete factor" in caplog.text
        raise MemoryError

    monkeypatch.setattr(strategy, "eliminate", no_memory)
    with caplog.at_level(logging.INFO, "mcsparse"), pytest.raises(MemoryError, match="max_fill"):
        mcsparse.solve(shuffled(grid(15), columns=False), rng.random(225))


@pytest.mark.caps_memory
def test_superlu_is_not_started_without_its_memory(monkeypatch, only, capfd):
    only("SuperLU")
    monkeypatch.setattr(superlu, "_MOST_ENTRIES", 2**55)
    monkeypatch.setattr(superlu, "min", max, raising=False)
    with pytest.raises(MemoryError, match="setting up SuperLU"):
        mcsparse.solve(grid(12), np.ones(144))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("value", [0.0, np.nan, np.inf])
@pytest.mark.parametrize("method", ["auto", "cg", "bicgstab", "gmres"])
def test_a_useless_preconditioner(value, method):
    M = LinearOperator((16, 16), lambda x: value * x, dtype=float)
    with pytest.raises(ConvergenceError, match="the given M") as caught:
        mcsparse.solve(grid(4), np.ones(16), M=M, method=method)
    assert np.isfinite(caught.value.solution.x).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_must_be_finite(solve, bad):
    A, ones = grid(4), np.ones(16)
    spoilt = np.where(np.arange(16) == 7, bad, 1)
    for entry in (0, 1):  # on and off the diagonal
        wrong = A.copy()
        wrong.data[entry] = bad
        with pytest.raises(ValueError, match=r"A has .* in row 0"):
            solve(wrong, 0 * ones)
    with pytest.raises(ValueError, match=r"b has .* in row 7"):
        solve(A, spoilt)
    with pytest.raises(ValueError, match=r"x0 has .* in row 7"):
        solve(A, ones, x0=spoilt)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("A", np.ones((4, 3)), ValueError),
        ("A", LinearOperator((4, 4), abs, dtype=float), ValueError),
        ("A", LinearOperator((4, 3), abs, dtype=float), ValueError),
        ("b", np.ones(5), ValueError),
        ("b", 1.0, ValueError),
        ("b", np.ones((4, 1, 1)), ValueError),
        ("b", np.ones(4, object), TypeError),
        ("b", None, TypeError),
        ("b", np.ma.masked_equal([1, 2, 3, 4], 2), TypeError),
        ("x0", np.ones((4, 1)), ValueError),
        ("M", "ilu", ValueError),
        ("M", np.eye(3), ValueError),
        ("M", {}, TypeError),
        ("trans", "C", ValueError),
        ("method", "minres", ValueError),
        ("rtol", -1, ValueError),
        ("rtol", np.nan, ValueError),
        ("atol", "0", TypeError),
        ("maxiter", -1, ValueError),
        ("maxiter", 1.5, TypeError),
        ("max_fill", 0, ValueError),
        ("callback", 3, TypeError),
        ("progress", "yes", TypeError),
        ("workers", 0, ValueError),
    ],
)
def test_bad_arguments_are_named(name, value, error):
    with pytest.raises(error, match=rf"^{name} "):
        mcsparse.solve(**{"A": grid(2), "b": np.ones(4), name: value})


@st.composite
def small_systems(draw):
    """Raw CSR arrays, often singular, unsorted or with duplicates, and sometimes malformed."""
    n = draw(st.integers(1, 6))
    rows = draw(st.lists(st.lists(st.integers(0, n - 1), max_size=7), min_size=n, max_size=n))
    indices, indptr = (
        np.array([c for row in rows for c in row], int),
        np.cumsum([0, *map(len, rows)]),
    )
    numbers = st.integers(-3, 3)
    data = np.array(draw(st.lists(numbers, min_size=len(indices), max_size=len(indices))), float)
    if len(indices) and not draw(st.integers(0, 9)):
        array = draw(st.sampled_from([indices, indptr]))
        array[draw(st.integers(0, len(array) - 1))] = draw(st.sampled_from([-1, 2**40]))
    return (data, indices, indptr), np.array(draw(st.lists(numbers, min_size=n, max_size=n)), float)


@settings(max_examples=int(os.environ.get("MCSPARSE_TEST_CASES", 300)))
@given(small_systems(), st.sampled_from(["auto", None]))
def test_an_answer_is_right_in_exact_arithmetic(system, M):
    arrays, b = system
    before = [array.copy() for array in arrays]
    is_malformed = any(np.isin(array, [-1, 2**40]).any() for array in arrays[1:])
    try:
        x = mcsparse.solve(arrays, b, M=M).x
    except ConvergenceError:
        assert np.linalg.matrix_rank(sp.csr_array(arrays, shape=2 * b.shape).toarray()) < len(b)
    except ValueError:
        assert is_malformed
    else:
        assert not is_malformed
        exact = np.vectorize(Fraction)
        residual = exact(b) - exact(sp.csr_array(arrays, shape=2 * b.shape).toarray()) @ exact(x)
        assert np.linalg.norm(residual.astype(float)) <= 1.1e-8 * np.linalg.norm(b)
    for array, copy in zip(arrays, before, strict=True):
        assert_array_equal(array, copy)
