"""The split system, threads, signals and host input forms."""

import _thread
import multiprocessing
import pickle
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from krylov_matrices import LARGE, convection, grid, line, shifted
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator, bicg, spilu, splu, spsolve_triangular

import mcsparse
from mcsparse._precond import superlu


@pytest.mark.parametrize("name", LARGE)
def test_the_split_system_solves_alike_on_any_number_of_threads(rng, each_isa, only, name):
    only("Gauss-Seidel")
    A = LARGE[name]()
    b = A @ rng.standard_normal(A.shape[0])
    first, *others = (mcsparse.solve(A, b, rtol=1e-8, workers=workers) for workers in (1, 2, 5))
    assert np.linalg.norm(b - A @ first.x) <= 1e-8 * np.linalg.norm(b)
    assert type(first.M).__name__ == "SymmetricGaussSeidel"
    for other in others:
        assert_array_equal(other.x, first.x)
    # Eisenstat's trick must give the iterates of the same preconditioner applied in general form.
    general = mcsparse.solve(A, b, rtol=1e-8, M=pickle.loads(pickle.dumps(first.M)))
    assert abs(general.iterations - first.iterations) <= 3 + first.iterations // 8


@pytest.mark.parametrize("method", ["bicgstab", "gmres"])
def test_other_preconditioners_do_not_depend_on_workers(rng, method):
    A, b = convection(120, 0.5), rng.random(120**2)
    M = mcsparse.ilu0(A)
    assert_array_equal(*(mcsparse.solve(A, b, M=M, method=method, workers=w).x for w in (1, 3)))


def test_the_splitting_is_symmetric_gauss_seidel(rng, only):
    only("Gauss-Seidel")
    A = shifted(convection(7, 0.5), 3 + 1j)
    M, x = mcsparse.solve(A, np.ones(49)).M, rng.random(49)
    forward = spsolve_triangular(sp.tril(A, format="csr"), x)
    assert_allclose(
        M @ x, spsolve_triangular(sp.triu(A, format="csr"), A.diagonal() * forward, False)
    )
    assert_allclose(M.H @ np.eye(49), (M @ np.eye(49)).conj().T, atol=1e-14)
    assert bicg(A, x, M=M)[1] == 0


def test_a_tridiagonal_matrix_takes_one_iteration(rng, only):
    only("Gauss-Seidel")
    for n in (10, 30_000):
        assert mcsparse.solve(line(n, -1.5, 2.1, -0.5), rng.random(n), rtol=1e-8).iterations == 1


def test_an_old_preconditioner_is_not_taken_for_the_new_matrix(rng, only):
    only("Gauss-Seidel")
    A, b = grid(20), rng.random(400)
    M = mcsparse.solve(A, b).M
    A.setdiag(A.diagonal() + rng.random(400))
    solution = mcsparse.solve(A, b, M=M)
    assert np.linalg.norm(b - A @ solution.x) <= 1e-8 * np.linalg.norm(b)
    assert_allclose(solution.x, mcsparse.solve(A, b, M=aslinearoperator(1 * M)).x, rtol=1e-9)


def test_input_forms_agree(rng):
    A, b = convection(6, 0.5), rng.random(36)
    expected = mcsparse.solve(A, b).x
    wide = A.data, A.indices.astype(np.int64) + 1, A.indptr.astype(np.int64) + 1
    for form in (A.tocsc(), A.tocoo(), A.todia(), sp.csr_matrix(A), A.toarray(), wide):
        assert_array_equal(mcsparse.solve(form, b).x, expected)
    for array in (b, A.data, A.indices, A.indptr):
        array.flags.writeable = False
    for form in (b, b.tolist(), b.astype(">f8"), np.repeat(b, 2)[::2]):
        assert_array_equal(mcsparse.solve(A, form).x, expected)


@pytest.mark.parametrize(
    "form",
    [
        *(np.asarray, sp.csr_array, aslinearoperator),
        lambda inverse: inverse.__matmul__,
        lambda inverse: splu(sp.csc_array(np.linalg.inv(inverse))),
    ],
)
def test_any_operator_serves_as_M(rng, form):
    A = convection(5, 0.5)
    M, b = form(np.linalg.inv(A.toarray())), rng.random(25)
    assert mcsparse.solve(A, b, M=M, rtol=1e-8).iterations == 1
    if callable(M) and not hasattr(M, "shape"):
        with pytest.raises(TypeError, match="no transpose"):
            mcsparse.solve(A, b, M=M, trans="T")
    else:
        assert mcsparse.solve(A, b, M=M, rtol=1e-8, trans="T").iterations == 1


def test_an_unsymmetric_preconditioner_for_a_definite_matrix(rng):
    A, x = grid(12, 3), rng.random(12**3) + 1j
    solution = mcsparse.solve(A, A @ x, M=spilu(A.tocsc()))
    assert solution.iterations < 1000
    assert_allclose(solution.x, x)


@pytest.mark.parametrize("options", [{}, {"M": None}])
def test_a_callback_cannot_spoil_x(options):
    A, b = grid(20), np.ones(400)
    x = mcsparse.solve(A, b, rtol=1e-8, callback=lambda x: x.fill(0), **options).x
    assert_allclose(A @ x, b)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_while_another_thread_solves():
    solver, b = mcsparse.linear_solver(grid(20)), np.ones(400)
    inside, release = threading.Event(), threading.Event()
    options = {"callback": lambda x: (inside.set(), release.wait(60))}
    thread = threading.Thread(target=solver.solve, args=(b,), kwargs=options)
    thread.start()
    inside.wait(60)
    child = multiprocessing.get_context("fork").Process(target=solver.solve, args=(b,), daemon=True)
    child.start()
    child.join(60)
    release.set()
    thread.join()
    assert child.exitcode == 0


def test_many_threads_share_a_preconditioner(rng):
    A, B = grid(110), rng.random((6, 110**2))
    M = mcsparse.solve(A, B[0]).M
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda b: mcsparse.solve(A, b, M=M).x, B))
    assert_array_equal(found, [mcsparse.solve(A, b, M=M).x for b in B])


def solve_large():
    return mcsparse.solve(grid(110), np.ones(110**2), workers=2).x


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_after_threads():
    expected = solve_large()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(solve_large).get(120), expected)


def test_ctrl_c_stops_the_iterations(ctrl_c):
    seen = []

    def callback(x):
        seen.append(x)
        if len(seen) == 3:
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        mcsparse.solve(grid(110), np.ones(110**2), M=None, callback=callback)
    assert len(seen) == 3
    assert solve_large().all()


def test_ctrl_c_does_not_wait_for_superlu(ctrl_c, monkeypatch, only, rng):
    only("SuperLU")
    release, finished = threading.Event(), threading.Event()

    def stuck(*_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(60)
        finished.set()

    monkeypatch.setattr(superlu, "_factor", stuck)
    with pytest.raises(KeyboardInterrupt):
        mcsparse.solve(shifted(grid(80), -2.5), rng.random(80**2))
    assert not finished.is_set()
    release.set()


def test_memory_is_a_packed_matrix_and_a_few_vectors(only):
    only("Gauss-Seidel")
    A, b = grid(150), np.ones(150**2)
    mcsparse.solve(A, b)
    tracemalloc.start()
    try:
        for _ in range(10):
            mcsparse.solve(A, b)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < b.nbytes
    assert peak < 12 * A.nnz + 22 * b.nbytes


@pytest.mark.parametrize("name", ["solution", "scaled-solution"])
def test_stored_pickles_open(name):
    path = Path(__file__).parents[1] / "pickles" / f"{name}-1.pickle"
    solution = pickle.loads(path.read_bytes())
    A = line(5) * (1e100 if "scaled" in name else 1)
    assert (solution.method, solution.error) == ("cg", None)
    assert_allclose(A @ solution.x, 1)
    assert_allclose(solution.M @ np.ones(5), solution.x)
