"""`icholt` and `ilut` as operators: members, pickles, threads, resources and bad input."""

import _thread
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from threshold_oracles import CASES, grid, iterations, random_matrix, random_values, saddle_point

import mcsparse
from mcsparse._cpu.supernodal import elimination
from mcsparse._cpu.supernodal import factor as panel_factor
from mcsparse._precond.threshold import eliminate
from mcsparse._precond.threshold_analysis import analyze_elimination
from mcsparse._sparse.csr import as_csr

both = pytest.mark.parametrize("factor", [mcsparse.icholt, mcsparse.ilut])


def matrix_for(factor, n, dtype, rng):
    if factor is mcsparse.icholt:
        return random_matrix(n, "hermitian", dtype, rng)
    return random_matrix(n, "general", dtype, rng)[rng.permutation(n)]


@both
def test_split_out_and_pickles(factor, dtype, rng):
    A = matrix_for(factor, 150, dtype, rng)
    M, b = factor(A, drop_tol=0.01), random_values((150, 3), dtype, rng)
    x, close = M @ b, {"rtol": 0, "atol": 100 * np.finfo(dtype).eps}
    first, second = M.split()
    assert x.dtype == dtype
    assert_allclose(second @ (first @ b), x, **close)
    copy = pickle.loads(pickle.dumps(M))
    assert (copy.drop_tol, copy.nnz, repr(copy)) == (0.01, M.nnz, repr(M))
    assert_allclose(copy @ b, x, **close)
    assert_allclose(copy.refactor(2 * A) @ b, x / 2, **close)
    assert_array_equal(M.solve(b, out=b), x)


@both
def test_refactor_equals_a_fresh_factorization(factor, rng):
    A, b = matrix_for(factor, 200, float, rng), rng.normal(size=200)
    M = factor(A, drop_tol=0.01)
    order, scaled = M.col_perm, A.copy()
    scaled.data *= 3
    assert_array_equal(M.refactor(scaled).col_perm, order)
    for new in scaled, sp.csr_array(A + 0.1 * (A @ A)), sp.csr_array(sp.eye_array(200)):
        assert_array_equal(M.refactor(new) @ b, factor(new, drop_tol=0.01) @ b)
    with pytest.raises(ValueError, match="finite"):
        M.refactor(np.nan * A)
    assert_allclose(M @ b, b)


def test_refactor_follows_a_change_of_symmetry_or_of_pivots(rng):
    A = grid(12)
    M, x = mcsparse.ilut(A), rng.normal(size=144)
    weak = A.copy()
    weak.setdiag(1e-14)
    weak.data += 1e-3 * (weak.data < 0) * rng.normal(size=A.nnz)
    for new in grid(12, wind=0.5), weak, A:
        assert_allclose(M.refactor(new) @ (new @ x), x, atol=1e-7)


@pytest.mark.parametrize("make", [lambda: grid(20), lambda: -grid(20), lambda: saddle_point(9)])
def test_the_factor_inside_solve_pickles(make, rng):
    A = as_csr(make())
    M = eliminate(A, analyze_elimination(A, "hermitian"))
    copy, b = pickle.loads(pickle.dumps(M)), rng.normal(size=A.n)
    assert copy.n_negative == M.n_negative == (np.linalg.eigvalsh(make().toarray()) < 0).sum()
    assert_allclose(copy @ b, M @ b, atol=1e-5)


@pytest.fixture
def eager_threads(monkeypatch):
    for module in elimination, panel_factor:
        monkeypatch.setattr(module, "_WORK_PER_THREAD", 10)


THREADED = {
    "complete": lambda: (mcsparse.icholt, grid(170), {"ordering": "dissection"}),
    "modified": lambda: (mcsparse.icholt, grid(30, 3), {"drop_tol": 1e-3}),
    "bounded": lambda: (mcsparse.ilut, grid(26, 3, 0.5), {"drop_tol": 1e-4, "max_fill": 6}),
    "banded": lambda: (mcsparse.ilut, (1 + 1j) * grid(80, wind=3), {"ordering": "natural"}),
    "shifted": lambda: (mcsparse.icholt, grid(120) - 0.01 * sp.eye_array(14400), {}),
    "single": lambda: (mcsparse.ilut, saddle_point(70), {"dtype": np.float32}),
}


@pytest.mark.parametrize("name", THREADED)
def test_bits_do_not_depend_on_workers(name, rng, eager_threads):
    factor, A, keywords = THREADED[name]()
    b = rng.normal(size=(A.shape[0], 5))
    results = []
    for workers in 1, 2, 7:
        M = factor(A, workers=workers, **keywords)
        results.append(np.column_stack([M @ b[:, 0], M.H @ b[:, 0], M @ b]))
    assert_array_equal(results[1], results[0])
    assert_array_equal(results[2], results[0])
    first, second = M.split()
    assert_allclose(second @ (first @ b), M @ b, atol=1e-3 * abs(results[0]).max())


@pytest.mark.parametrize("seed", range(CASES))
def test_any_pattern_gives_one_finite_result_or_a_named_error(seed, eager_threads, monkeypatch):
    """Singular, badly scaled and unsymmetric input, cut into the smallest tasks."""
    for module in elimination, panel_factor:
        monkeypatch.setattr(module, "_MIN_TASK_WORK", 10)
    rng = np.random.default_rng(seed)
    n, symmetry = int(rng.integers(1, 300)), rng.choice(["hermitian", "symmetric", "general"])
    A = random_matrix(n, symmetry, rng.choice(list("dD")), rng, rng.choice([0, 0.5, 1.1]), 2)
    units = 10 ** (rng.uniform(-1, 1, n) * rng.choice([1, 20])) * (
        rng.random(n) > 0.02 * (seed % 2)
    )
    A.data *= units[A.indices] * np.repeat(units, np.diff(A.indptr))
    if seed % 3 == 0:
        A.setdiag(A.diagonal() * (rng.random(n) > 0.3))
    keywords = {
        "drop_tol": [None, 0, 1e-4, 0.1][rng.integers(4)],
        "modified": ["auto", 0.5][rng.integers(2)],
        "ordering": ["auto", "dissection", "natural", "color", rng.permutation(n)][rng.integers(5)],
        "max_fill": rng.choice([1.5, 6, 50]),
    }
    b = rng.normal(size=(n, 3))
    for factor in mcsparse.ilut, mcsparse.icholt:
        outcomes = []
        for workers in 1, 5:
            try:
                M = factor(A, workers=workers, **keywords)
            except (mcsparse.ZeroPivotError, ValueError) as error:
                assert factor is mcsparse.icholt
                outcomes.append(str(error))
            else:
                assert M.nnz <= keywords["max_fill"] * A.nnz and np.isfinite(M.factors.data).all()
                outcomes.append(np.column_stack([M @ b, M.T @ b[:, 0]]))
        assert_array_equal(*outcomes)


def test_many_threads_can_apply_one_operator(rng, eager_threads):
    M, vectors = mcsparse.icholt(grid(150)), rng.normal(size=(12, 22500))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(M.matvec, vectors)), [M @ b for b in vectors])


def test_dense_rows_and_many_components_stay_sparse():
    n = 30_000
    spoke = sp.csr_array((np.ones(n), (np.arange(n), np.zeros(n, int))), shape=(n, n))
    arrow = sp.csr_array(spoke + spoke.T + n * sp.eye_array(n))
    for A in arrow, sp.csr_array(sp.kron(sp.eye_array(n // 4), grid(2))):
        M = mcsparse.icholt(A)
        assert M.nnz <= A.nnz and iterations(A, M, True) == 1


@pytest.mark.parametrize("workers", [1, 3])
def test_ctrl_c_stops_the_elimination(ctrl_c, workers, monkeypatch):
    problems, run = [], elimination.Problem.run

    def interrupted(problem, workers):
        problems.append(problem)
        problem.pivots[:] = 0

        def interrupt():
            while not problem.pivots.any():
                pass
            _thread.interrupt_main()

        threading.Thread(target=interrupt).start()
        return run(problem, workers)

    monkeypatch.setattr(elimination.Problem, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mcsparse.icholt(grid(44, 3), drop_tol=0, ordering="amd", max_fill=np.inf, workers=workers)
    assert problems[0].pivots[-1] == 0


@pytest.mark.parametrize("keywords", [{"drop_tol": 0}, {"drop_tol": 0, "dtype": "f"}, {}])
def test_peak_memory_is_near_what_is_kept(keywords):
    A = grid(30, 3)
    tracemalloc.start()
    M = mcsparse.icholt(A, **keywords)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * M.nbytes


@both
@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"drop_tol": -1}, ValueError),
        ({"drop_tol": np.nan}, ValueError),
        ({"drop_tol": [0.1]}, TypeError),
        ({"modified": 2}, ValueError),
        ({"modified": "yes"}, ValueError),
        ({"ordering": "metis"}, ValueError),
        ({"ordering": [0, 0, 1, 2]}, ValueError),
        ({"max_fill": 0}, ValueError),
        ({"dtype": int}, TypeError),
        ({"workers": 0}, ValueError),
    ],
)
def test_bad_keywords_are_named(factor, keywords, error):
    with pytest.raises(error, match=next(iter(keywords))):
        factor(grid(2), **keywords)


@both
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_must_be_finite(factor, value):
    with pytest.raises(ValueError, match="row 1, column 0"):
        factor(
            np.array([[1, value], [value, 1]])
            if factor is mcsparse.icholt
            else [[1, 0], [value, 1]]
        )


@pytest.mark.parametrize(
    ("A", "keywords", "row", "kind", "words"),
    [
        ([[1, 1], [1, 0]], {}, 1, "structural", "not positive definite"),
        ([[-2, 1], [1, -2]], {}, 0, "negative", "sign"),
        ([[1, 20], [20, 100]], {"shift": 0, "ordering": "natural"}, 1, "negative", r"\(-300\)"),
        ([[2, 1], [1, 2]], {"shift": -2, "ordering": "natural"}, 0, "negative", "shift"),
    ],
)
def test_icholt_names_a_breakdown(A, keywords, row, kind, words):
    with pytest.raises(mcsparse.ZeroPivotError, match=words) as caught:
        mcsparse.icholt(A, **keywords)
    assert (caught.value.row, caught.value.kind) == (row, kind)


def test_icholt_refuses_what_cannot_be_hermitian():
    with pytest.raises(ValueError, match="not Hermitian"):
        mcsparse.icholt([[1j + 1]])
    with pytest.raises(ValueError, match="lower=False"):
        mcsparse.icholt(sp.triu(grid(3)))


def test_ilut_reports_replaced_pivots_in_the_callers_base():
    M = mcsparse.ilut(([2.0, 3.0], [1, 3], [1, 2, 2, 3]))
    assert M.boosted.tolist() == [2]
    assert_allclose(M @ [2.0, 0.0, 3.0], [1, 0, 1])


@both
@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_scales(factor, scale, rng):
    A, x = matrix_for(factor, 50, complex, rng), rng.normal(size=50)
    assert_allclose(factor(scale * A) @ (scale * (A @ x)), x, atol=1e-10)
    with pytest.raises(mcsparse.ZeroPivotError, match="complex64"):
        factor(scale * A, dtype=np.complex64).factors  # noqa: B018
