"""One solver for many systems: transposes, blocks, `update`, and matrices known by products."""

import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from krylov_matrices import convection, grid, laplacian, magnetic, shifted, shuffled, with_unit_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh

import mcsparse

MATRICES = {
    "tiny": lambda: shifted(convection(5, 0.5), 0.3j),
    "hermitian": lambda: magnetic(20),
    "complex": lambda: shifted(convection(20, 2), 0.3j),
    "dominant": lambda: shifted(convection(90, 0.3), 4),
    "unit rows": lambda: with_unit_rows(-1e9 * laplacian(25), np.arange(25)),
}


@pytest.fixture
def set_ups(caplog):
    """Gives the names of what has been set up since it was last called."""

    def set_ups():
        names = [text.split("setting up ")[1] for text in caplog.messages if "setting up" in text]
        caplog.clear()
        return names

    with caplog.at_level(logging.INFO, "mcsparse"):
        yield set_ups


@pytest.mark.parametrize("order", ["NTH", "HNT", "THN"])
@pytest.mark.parametrize("name", MATRICES)
def test_transposes(backend, move, rng, name, order):
    A = MATRICES[name]()
    solver, x = mcsparse.linear_solver(move(A)), rng.random(A.shape[0])
    for trans in order:
        b = {"N": A, "T": A.T, "H": A.conj().T}[trans] @ x
        if name == "unit rows" and trans != "N":
            x[:25] *= 1e9  # the transposed system's unknowns there are reactions
            b = A.T @ x
        found = backend.to_host(solver.solve(move(b), trans=trans).x)
        assert abs(found - x).max() < 1e-6 * abs(x).max()


def test_a_transposed_solve_reuses_the_factor(move, rng, set_ups):
    solver, b = mcsparse.linear_solver(move(shuffled(grid(30), False))), move(rng.random(900))
    solver.solve(b)
    assert set_ups() == ["a complete factor"]
    assert solver.solve(b, trans="T").iterations <= 2
    assert set_ups() == ["the previous preconditioner"]


def test_it_is_the_inverse_as_a_linear_operator(rng):
    A = MATRICES["complex"]()
    solver, inverse = mcsparse.linear_solver(A), np.linalg.inv(A.toarray())
    X = rng.random((400, 3))
    assert_allclose(solver @ X, inverse @ X, atol=1e-10)
    assert_allclose(solver.H @ X[:, 0], inverse.conj().T @ X[:, 0], atol=1e-10)
    assert_allclose(solver.H.T @ X, inverse.conj() @ X, atol=1e-10)
    assert_allclose(pickle.loads(pickle.dumps(solver)) @ X, inverse @ X, atol=1e-10)


def test_a_call_may_have_its_own_tolerance(rng):
    solver, b = mcsparse.linear_solver(grid(20), M=None), rng.random(400)
    assert 2 * solver.solve(b, rtol=1e-2).iterations < solver.solve(b).iterations
    assert_array_equal(solver @ sp.csr_array(b[:, None]), solver @ b[:, None])


def test_shift_invert():
    modes = 2 - 2 * np.cos(np.pi * np.arange(1, 4) / 41)
    A = grid(40)
    found = eigsh(A, 1, sigma=0, OPinv=mcsparse.linear_solver(A), return_eigenvectors=False)
    assert_allclose(found, 2 * modes[0], rtol=1e-9)


@pytest.mark.parametrize("method", ["cg", "bicgstab", "gmres"])
@pytest.mark.parametrize("k", [2, 11, 45])
def test_columns_share_each_product(rng, method, k):
    A, X, widths = magnetic(9), rng.random((81, k)), []
    X[:, 1] = 0

    def multiply(block):
        widths.append(block.shape[1])
        return A @ block

    operator = LinearOperator(A.shape, A.__matmul__, matmat=multiply, dtype=A.dtype)
    assert_allclose(mcsparse.solve(operator, A @ X, method=method).x, X, atol=1e-8)
    assert set(widths) == {min(k, 32), k % 32}


def test_many_columns_or_calls_buy_a_stronger_preconditioner(rng, set_ups):
    A = shifted(grid(80), 0.3)
    B = rng.random((6400, 60))
    mcsparse.solve(A, B[:, 0])
    assert set_ups() == ["Gauss-Seidel"]
    X = mcsparse.solve(A, B).x
    assert set_ups() == ["a complete factor"]
    solver = mcsparse.linear_solver(A)
    assert_allclose(np.transpose([solver @ b for b in B.T]), X)
    assert set_ups() == ["Gauss-Seidel", "a complete factor"]


def test_a_callback_sees_the_block_itself(rng):
    seen = []
    solution = mcsparse.solve(grid(9), rng.random((81, 40)), M=None, callback=seen.append)
    assert all(np.shares_memory(x, solution.x) and not x.flags.writeable for x in seen)


def test_update_keeps_a_fresh_factor_and_replaces_a_stale_one(backend, move, rng, set_ups):
    A, x = shuffled(shifted(grid(22, 3), -0.1), columns=False), rng.random(22**3)
    solver = mcsparse.linear_solver(move(A))
    solver.solve(move(A @ x))
    set_ups()
    for change, expected in (1e-9, "the previous preconditioner"), (0.3, "a complete factor"):
        A.data *= 1 + change * rng.random(A.nnz)
        assert solver.update(move(A)) is solver
        assert_allclose(backend.to_host(solver.solve(move(A @ x)).x), x, atol=1e-6)
        assert set_ups()[-1] == expected


def test_update_takes_any_matrix_of_the_shape(backend, move, rng):
    solver, x = mcsparse.linear_solver(move(grid(20))), rng.random(400)
    others = magnetic(20), shuffled(grid(20), False), 1e200 * grid(20), convection(20, 3), -grid(20)
    for A in *others, with_unit_rows(grid(20), [3]), shifted(grid(20), -1), grid(20):
        solver.update(move(A))
        assert_allclose(backend.to_host(solver @ move(A @ x)), x, atol=1e-6)


def test_the_solver_keeps_its_own_matrix(rng):
    A, x = grid(20), rng.random(400)
    b, solver = A @ x, mcsparse.linear_solver(A)
    A.data[0] = np.nan
    for wrong in A, grid(19):
        with pytest.raises(ValueError, match=r"^A has"):
            solver.update(wrong)
    A.indices[:] = 0
    assert_allclose(solver @ b, x)


def test_threads_share_a_solver(rng):
    A, X = grid(60), rng.random((12, 3600))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(mcsparse.linear_solver(A).matvec, X @ A))
    assert_allclose(found, X, atol=1e-7)


@pytest.mark.parametrize("trans", ["N", "H"])
@pytest.mark.parametrize(("make", "method"), [(grid, "cg"), (magnetic, "cg"), (None, "bicgstab")])
def test_a_matrix_known_by_its_products(rng, make, method, trans):
    A, x = make(15) if make else convection(15, 0.3), rng.random(225) + 1j
    b = (A if trans == "N" else A.conj().T) @ x
    solution = mcsparse.solve(aslinearoperator(A), b, trans=trans)
    assert (solution.method, solution.M) == (method, None)
    assert_allclose(solution.x, x, atol=1e-7)
    preconditioned = mcsparse.solve(aslinearoperator(A), b, M=mcsparse.ilu0(A), trans=trans)
    assert preconditioned.iterations < solution.iterations


def test_an_operator_that_takes_only_vectors(rng):
    A, d, X = grid(9), rng.random(81), rng.random((81, 3))
    operator = LinearOperator(A.shape, lambda x: A @ x + d * x, dtype=float)
    assert_allclose(mcsparse.solve(operator, A @ X + d[:, None] * X).x, X)


def test_penalty_rows_in_an_operator():
    b = 1e12 * (np.arange(100) < 3)
    A = aslinearoperator(laplacian(10) + sp.diags_array(b))
    assert_allclose(mcsparse.solve(A, b).x, 1, rtol=1e-6)


def test_a_sparse_right_hand_side(backend, move):
    A, B = grid(6), sp.eye_array(36, 3, format="csr")
    found, expected = (mcsparse.solve(move(A), move(each)).x for each in (B, B.toarray()))
    assert_array_equal(backend.to_host(found), backend.to_host(expected))
