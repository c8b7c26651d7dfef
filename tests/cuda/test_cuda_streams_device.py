"""Work that outlives its call: graphs, other streams, other libraries. Only a real GPU shows it."""

import gc
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.sparse as sp

import mcsparse
from mcsparse import solve_banded
from mcsparse._precond.level_fill_api import ilu0  # not the one that --gpu replaces

cp = pytest.importorskip("cupy")
pytestmark = [
    pytest.mark.skipif(not cp.cuda.is_available(), reason="no GPU"),
    pytest.mark.filterwarnings("ignore"),
]

N = 50_000


def operator():
    from cupyx.scipy.sparse import csr_matrix

    return ilu0(csr_matrix(sp.diags_array([1.0, 4.0, 1.0], offsets=[-1, 0, 1], shape=(N, N))))


CALLS = {
    "banded": lambda: lambda b, out: mcsparse.solve_tridiagonal(1, 4, 1, b, out=out, errors="nan"),
    "ring": lambda: (
        lambda b, out: solve_banded(
            (3, 0), [4, 1, 1, 1], b, axis=0, periodic=True, out=out, errors="nan"
        )
    ),
    "factor": lambda: mcsparse.factor_tridiagonal(1, cp.full(N, 4.0), 1, errors="nan").solve,
    "operator": lambda: operator().solve,
    "multiple": lambda: (2 * operator()).solve,
}


def keep_busy(seconds=0.05):
    code = 'extern "C" __global__ void f(long long n) {n += clock64(); while (clock64() < n);}'
    cp.RawKernel(code, "f")((1,), (1,), (np.int64(2e9 * seconds),))


def litter():
    """Take and fill every block that the pool has free, the largest first."""
    sizes = [2**k for k in range(23, 5, -1) for _ in range(8)]
    return [cp.full(size, 7, np.uint8) for size in sizes]


@pytest.mark.parametrize("name", CALLS)
def test_a_graph_owns_its_scratch_for_as_long_as_it_lives(name):
    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc), cp.cuda.Stream(non_blocking=True) as stream:
        call, b, out = CALLS[name](), cp.random.random(N), cp.zeros(N)
        wanted = call(b, out=cp.empty(N))
        stream.begin_capture()
        call(b, out=out)
        graph = stream.end_capture()
        del call
        others = litter()
        graph.launch()
        assert (out == wanted).all()
        assert all((each == 7).all() for each in others)
        del graph, others
        gc.collect()
        for _ in range(500):  # CUDA lets go on a thread of its own, and the next call notices
            mcsparse.solve_tridiagonal(1, 4, 1, b)
            if pool.used_bytes() < 3.1 * b.nbytes:
                break
            time.sleep(0.01)
        assert pool.used_bytes() < 3.1 * b.nbytes


@pytest.mark.parametrize("name", CALLS)
def test_another_librarys_stream_cannot_race_with_a_call(name):
    torch = pytest.importorskip("torch")
    call, b = CALLS[name](), torch.rand(N, dtype=torch.float64, device="cuda")
    wanted, out = call(cp.from_dlpack(b), out=cp.empty(N)).get(), torch.zeros_like(b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cp.cuda.Stream(non_blocking=True):
        keep_busy()
        call(b, out=out)
        b.zero_()
        np.testing.assert_array_equal(out.cpu().numpy(), wanted)


@pytest.mark.parametrize("name", ["factor", "operator"])
def test_a_dropped_factor_waits_for_other_streams(name):
    with cp.cuda.using_allocator(cp.cuda.MemoryPool().malloc):
        call, b, out = CALLS[name](), cp.random.random(N), cp.empty(N)
        wanted = call(b, out=out).get()
        with cp.cuda.Stream(non_blocking=True) as stream:
            call(b, out=out)
            keep_busy()
            call(b, out=out)
        del call
        gc.collect()
        assert stream.done
        np.testing.assert_array_equal(out.get(), wanted)


def test_views_that_dlpack_misrepresents():
    torch = pytest.importorskip("torch")
    z = torch.rand(3001, dtype=torch.complex128, device="cuda")
    wanted = mcsparse.solve_tridiagonal(1, 4, 1, z.imag)
    assert (mcsparse.solve_tridiagonal(1, 4, 1, z.conj().imag) == -wanted).all()
    with pytest.raises(ValueError, match="negated"):
        mcsparse.solve_tridiagonal(1, 4, 1, z.real, out=z.conj().imag)
    t = torch.rand(2_000_001, dtype=torch.float64, device="cuda")
    wanted = mcsparse.solve_tridiagonal(1, 4, 1, t[:-1])
    mcsparse.solve_tridiagonal(1, 4, 1, t[:-1], out=t[1:])
    assert (cp.from_dlpack(t[1:]) == wanted).all()


def test_a_jax_array_is_no_out(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    b = pytest.importorskip("jax.numpy").ones(9)
    with pytest.raises(TypeError, match="immutable"):
        mcsparse.solve_tridiagonal(1, 4, 1, b, out=b)


def test_a_wait_that_runs_out_is_an_error(tmp_path, monkeypatch):
    """In a process of its own, since the error ends its use of the GPU."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    (script := tmp_path / "wait.py").write_text("""
import cupy, triton
from mcsparse._cuda.launch import launch
from mcsparse._cuda.sparse import exchange, warps

warps.PATIENCE = triton.language.constexpr(100)

@triton.jit
def wait(slots):
    exchange.wait(slots, 1, (warps.lane(),), None, 1)

for slots in cupy.zeros(32), exchange.unset(32, float):
    launch(wait, 1, slots, num_warps=1)
    cupy.cuda.Device().synchronize()
    print("done")
""")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.stdout == "done\n"
    assert "CUDARuntimeError" in result.stderr
