"""What only a real GPU can show of the sparse back end. `pytest --gpu` adds the CPU's tests."""

import gc
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay

import mcsparse
from mcsparse import ConvergenceError, ZeroPivotError, solve
from mcsparse._cuda.sparse import tiling
from mcsparse._precond.level_fill_api import ichol0, ilu0

# Not from `mcsparse`, where --gpu would send the CPU's reference factors to the GPU too.
from mcsparse._sparse.analysis import analyze
from mcsparse._sparse.triangular import solve_triangular, triangular_solver

cupy = pytest.importorskip("cupy")
if not cupy.cuda.is_available():
    pytest.skip("needs a GPU", allow_module_level=True)

from cupyx.scipy.sparse import csr_matrix as on_device  # noqa: E402
from cupyx.scipy.sparse import linalg  # noqa: E402

BOTH = pytest.mark.parametrize("factor", [ichol0, ilu0])


def line(m):
    return sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m), format="csr")


def grid(m):
    return sp.kronsum(line(m), line(m), format="csr")


def mesh(n):
    indptr, indices = Delaunay(np.random.default_rng(0).random((n, 2))).vertex_neighbor_vertices
    return sp.csr_array((np.ones(len(indices)), indices, indptr))


PATTERNS = {
    "grid": lambda: grid(301),
    "box": lambda: sp.kron(sp.kron(line(31), line(29), format="csr"), line(33), format="csr"),
    "blocks": lambda: sp.kron(grid(40), np.ones((9, 9)), format="csr"),
    "mesh": lambda: mesh(30_000),
    "dense": lambda: sp.csr_array(np.ones((150, 150))),
}


def definite(pattern, dtype, rng):
    A = sp.csr_array(PATTERNS[pattern](), dtype=dtype)
    A.data = rng.uniform(-1, 1, 2 * A.nnz).view(complex if dtype.kind == "c" else float)[: A.nnz]
    A = A + A.conj().T
    return sp.csr_array(A + sp.diags_array(abs(A).sum(axis=1) + 1), dtype=dtype).sorted_indices()


def close(found, wanted):
    tolerance = 200 * np.finfo(wanted.dtype).eps * abs(wanted).max()
    assert abs(found.get() - wanted).max() <= tolerance


@BOTH
@pytest.mark.parametrize("pattern", PATTERNS)
def test_agrees_with_the_cpu_on_any_tiling(factor, pattern, dtype, rng, monkeypatch):
    A = definite(pattern, dtype, rng)
    wanted, X = factor(A), rng.random((A.shape[0], 11)).astype(dtype)
    for tile_rows in None, 70, 5000:  # 70 makes more programs than the device holds at once
        monkeypatch.setattr(tiling, "tile_rows", lambda *_, rows=tile_rows: rows)
        M = factor(on_device(A))
        assert M.analysis.n_levels == wanted.analysis.n_levels
        close(M.factors.data, wanted.factors.data)
        for x in X[:, 0], X[:, :2], X:
            close(M @ cupy.asarray(x), wanted @ x)
            close(M.H @ cupy.asarray(x), wanted.H @ x)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_colours_and_the_first_bad_row_are_the_cpus(pattern, rng):
    A = definite(pattern, np.dtype(float), rng)
    colored = ilu0(on_device(A), ordering="color")
    assert_array_equal(colored.row_perm.get(), ilu0(A, ordering="color").row_perm)
    rows = rng.choice(A.shape[0], 20)
    A[rows, rows] = -1
    for ordering in "natural", "color":
        errors = []
        for B in A, on_device(A):
            with pytest.raises(ZeroPivotError) as caught:
                ichol0(B, ordering=ordering)
            errors.append(caught)
        assert errors[0].value.row == errors[1].value.row
        assert errors[0].value.value == pytest.approx(errors[1].value.value)


@pytest.mark.parametrize("bits", [0, 0x7FF0 << 48, -1], ids=["zero", "inf", "nan"])
def test_a_chain_of_a_million_rows_ends(bits):
    n = 10**6
    A = on_device(sp.diags_array([-1.0, 1.0], offsets=[-1, 0], shape=(n, n), format="csr"))
    b = np.ones(n)
    b.view(np.int64)[5] = bits
    assert_array_equal(solve_triangular(A, cupy.asarray(b)).get(), b.cumsum())
    if bits:
        A.data[5:6] = cupy.asarray(b[5:6])
        with pytest.raises(ValueError, match="finite"):
            ilu0(A)
    else:
        assert analyze(A).n_levels == n
        assert_array_equal((ilu0(A) @ cupy.asarray(b)).get(), b.cumsum())


@BOTH
@pytest.mark.parametrize("solver", [linalg.cg, linalg.gmres])
def test_cupys_solvers_take_an_operator(solver, factor, rng):
    A, b, counts = on_device(grid(40)), cupy.asarray(rng.random(1600)), []
    for M in None, factor(A):
        steps = []
        x, info = solver(A, b, M=M, callback=steps.append)
        assert info == 0
        assert cupy.linalg.norm(A @ x - b) <= 2e-5 * cupy.linalg.norm(b)
        counts.append(len(steps))
    assert counts[1] < counts[0] / 2


@BOTH
def test_running_out_of_memory_leaves_the_operator_whole(factor):
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        A, x = on_device(grid(300)), cupy.ones(90_000)
        M = factor(A)
        wanted, refusals = (M @ x).get(), 0
        for room in 0, 2**20, 2**22, 2**23:
            for call in lambda: M.refactor(A), lambda: M.H @ x, lambda: factor(A):
                pool.free_all_blocks()
                pool.set_limit(pool.total_bytes() + room)
                try:
                    call()
                except MemoryError:
                    refusals += 1
                pool.set_limit(0)
                assert_array_equal((M @ x).get(), wanted)
        assert refusals
        assert_allclose((M.H @ x).get(), wanted)


@BOTH
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("ordering", ["natural", "color"])
def test_memory_is_as_stated(factor, pattern, ordering, rng):
    A = on_device(definite(pattern, np.dtype(float), rng))
    pool, peaks = cupy.cuda.MemoryPool(), []

    def allocate(size):
        memory = pool.malloc(size)
        peaks.append(pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        analysis = analyze(A, ordering=ordering)
        before, peaks[:] = pool.used_bytes(), []
        M = factor(A, analysis=analysis)
    gc.collect()
    assert max(peaks) - before <= analysis.buffer_size(float)
    assert M.nbytes == pytest.approx(pool.used_bytes(), rel=0.05)
    if ordering == "natural":
        assert M.nbytes <= 2.5 * (A.data.nbytes + A.indices.nbytes + A.indptr.nbytes)


def test_threads_on_their_own_streams_share_an_operator(rng):
    A, x = grid(200), rng.random(40_000)
    M, wanted = ilu0(on_device(A)), ilu0(A) @ x

    def work(turn):
        with cupy.cuda.Stream(non_blocking=True):
            return ((M.H if turn % 2 else M) @ cupy.asarray(x)).get()

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(work, range(16)):
            assert_allclose(result, wanted)


def test_host_and_device_do_not_mix():
    A, x = grid(3), np.ones(9)
    for call in [
        lambda: ilu0(on_device(A)) @ x,
        lambda: ilu0(A) @ cupy.asarray(x),
        lambda: ilu0(on_device(A)).refactor(A),
        lambda: ilu0(A, analysis=analyze(on_device(A))),
        lambda: triangular_solver(on_device(A), lower=True).solve(cupy.asarray(x), out=x),
        lambda: solve(on_device(A), x),
        lambda: solve(on_device(A), cupy.asarray(x), M=ilu0(A)),
    ]:
        with pytest.raises(TypeError, match="GPU"):
            call()


def test_another_librarys_arrays():
    torch = pytest.importorskip("torch")
    M, out = ilu0(on_device(grid(3))), torch.zeros(9, dtype=torch.float64, device="cuda")
    assert M.solve(torch.ones_like(out), out=out) is out
    assert_array_equal(out.cpu().numpy(), (M @ cupy.ones(9)).get())


def test_solve_seldom_waits_for_the_device(monkeypatch):
    from mcsparse._cuda.vectors import System

    reads, read = [], System.read
    monkeypatch.setattr(System, "read", lambda *call: reads.append(1) or read(*call))
    assert solve(on_device(grid(200)), cupy.ones(40_000), M=None).iterations > 6 * len(reads)


def test_solve_with_a_dense_row(rng):
    A = sp.lil_array(line(20_000) + sp.eye_array(20_000))
    A[7, 9:] = 1e-4
    b = rng.random(20_000)
    assert_allclose(A @ solve(on_device(A.tocsr()), cupy.asarray(b)).x.get(), b, atol=1e-6)


@pytest.mark.parametrize("part", range(4))
def test_solve_on_real_matrices(matrix_folder, part, rng, caplog):
    caplog.set_level(logging.INFO, "mcsparse")
    for path in sorted(matrix_folder.glob("*.mtx*"))[part::4]:
        A = sp.csr_array(scipy.io.mmread(path, spmatrix=False)) * 1.0
        b = A @ rng.standard_normal(A.shape[0])
        try:
            x = solve(on_device(A), cupy.asarray(b)).x.get()
        except ConvergenceError as error:
            assert "structurally singular" in str(error), path
        else:
            assert np.linalg.norm(b - A @ x) <= 1e-8 * np.linalg.norm(b), path


@pytest.mark.parametrize("side", "LU")
def test_triangles_with_long_rows_and_many_levels(side, dtype, rng):
    """Those of a complete factorization, which ends in a dense block."""
    factors = splu(sp.csc_array(definite("grid", dtype, rng)), "MMD_AT_PLUS_A", 0)
    T, lower = sp.csr_array(getattr(factors, side)), side == "L"
    found, wanted = triangular_solver(on_device(T), lower=lower), triangular_solver(T, lower=lower)
    assert np.diff(T.indptr).max() > 200
    for x in rng.random(T.shape[0]).astype(dtype), rng.random((T.shape[0], 5)).astype(dtype):
        close(found @ cupy.asarray(x), wanted @ x)
        close(found.H @ cupy.asarray(x), wanted.H @ x)


@pytest.mark.parametrize("name", ["rchol", "icholt", "ilut"])
def test_stronger_factors_sweep_as_on_the_cpu(name, rng):
    factor, A, X = getattr(mcsparse, name), grid(120), rng.random((14_400, 3))
    factor = getattr(factor, "__wrapped__", factor)  # --gpu would move both to the device
    M, wanted = factor(on_device(A)), factor(A)
    for scale in 1, 3:
        for x in X[:, 0], X:
            assert_allclose((M @ cupy.asarray(x)).get(), wanted @ x, rtol=1e-9)
            assert_allclose((M.H @ cupy.asarray(x)).get(), wanted.H @ x, rtol=1e-9)
        M.refactor(on_device(2 * scale * A))
        wanted.refactor(2 * scale * A)
