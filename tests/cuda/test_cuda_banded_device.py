"""What only a real GPU can show: streams, other libraries, huge offsets, memory, wide batches."""

import subprocess
import sys

import numpy as np
import pytest

import mcsparse
from mcsparse import solve_banded, solve_block_tridiagonal
from mcsparse._cuda import launch

cp = pytest.importorskip("cupy")
pytestmark = pytest.mark.skipif(not cp.cuda.is_available(), reason="no GPU")

SOLVE = {1: mcsparse.solve_tridiagonal, 2: mcsparse.solve_pentadiagonal}
SHAPES = [(50, 9), (50, 300), (3, 100_000), (40_000, 60)]


@pytest.fixture
def pool():
    own = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(own.malloc):
        yield own


def assert_solves(x, B, tolerance=1e-13):
    """For the diagonals (1, 4, 1) along the last axis."""
    assert abs(x[..., :-2] + 4 * x[..., 1:-1] + x[..., 2:] - B[..., 1:-1]).max() < tolerance


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("lower", [1, 2])
def test_queues_on_the_current_stream_without_waiting(pool, shape, lower):
    """Capture records only the current stream, and fails at any wait."""
    B, out = cp.zeros(shape), cp.zeros(shape)
    diagonals = [0, 1, 4, 1, 0][2 - lower : 3 + lower]
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        SOLVE[lower](*diagonals, B, axis=-1, out=out, errors="nan")
        stream.begin_capture()
        SOLVE[lower](*diagonals, B, axis=-1, out=out, errors="nan")
        graph = stream.end_capture()
        B += cp.arange(shape[1]) % 7
        graph.launch()
        assert_solves(out, B)


@pytest.mark.filterwarnings("ignore")
def test_torch_tensors():
    torch = pytest.importorskip("torch")
    B = torch.rand(300, 40, dtype=torch.float64, device="cuda").T
    x = mcsparse.solve_tridiagonal(1, torch.full_like(B, 4), 1, B, axis=-1)
    assert_solves(x, cp.from_dlpack(B))
    assert mcsparse.solve_tridiagonal(1, 4, 1, B, axis=-1, out=B) is B
    assert (cp.from_dlpack(B) == x).all()


@pytest.mark.filterwarnings("ignore")
def test_waits_for_the_stream_of_a_torch_tensor():
    torch = pytest.importorskip("torch")
    B = torch.zeros(300, dtype=torch.float64, device="cuda")
    mcsparse.solve_tridiagonal(1, 4, 1, B)
    with torch.cuda.stream(torch.cuda.Stream()), cp.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(10**8)
        B += 1
        assert_solves(mcsparse.solve_tridiagonal(1, 4, 1, B), cp.ones(300))


def test_needs_neither_torch_nor_a_c_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CC", "false")
    script = """
import sys
sys.modules["torch"] = None
import cupy, mcsparse
print(mcsparse.solve_tridiagonal(1, 4, 1, cupy.full(2, 5.0)).get().round(9))
"""
    result = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("[1. 1.]\n", "")


@pytest.mark.filterwarnings("ignore")
def test_jax_arrays(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    B = pytest.importorskip("jax.numpy").linspace(0, 1, 300)
    assert_solves(mcsparse.solve_tridiagonal(1, 4, 1, B), cp.from_dlpack(B), 1e-6)


@pytest.mark.parametrize("m", [8, 256, 2**17, 2**31 + 2**17])
@pytest.mark.parametrize("order", "CF")
def test_offsets_past_two_to_the_31(pool, m, order):
    size = 2**31 + 2**17
    if cp.cuda.Device().mem_info[0] < 6 * size:
        pytest.skip("too little free memory")
    B = cp.ones((size // m, m), np.float32, order)
    corner = B[-1, -1000:]
    corner[...] = expected = cp.arange(corner.size) % 5
    mcsparse.solve_tridiagonal(1, 4, 1, B, axis=-1, out=B)
    assert_solves(corner, expected, 1e-5)
    assert_solves(B[0, :1000], cp.ones(min(m, 1000)), 1e-5)


def test_a_small_launch_does_not_limit_a_larger_one():
    """All three take the same kernel, each with its own amount of shared memory."""
    for m in 56, 9, 56:
        B = cp.random.random((m, 4000))
        assert_solves(mcsparse.solve_pentadiagonal(0, 1, 4, 1, 0, B, method="qr").T, B.T)


def test_mixed_host_and_device():
    with pytest.raises(TypeError, match="B is on the GPU but d is on the host"):
        mcsparse.solve_tridiagonal(1, np.full(5, 4.0), 1, cp.ones(5))
    with pytest.raises(TypeError, match="out is on the host"):
        mcsparse.solve_tridiagonal(1, 4, 1, cp.ones(5), out=np.ones(5))


def test_array_on_another_device(monkeypatch):
    mcsparse.solve_tridiagonal(1, 4, 1, B := cp.ones(5))
    monkeypatch.setattr(launch, "current_device", lambda: B.device.id + 1)
    with pytest.raises(ValueError, match="but the current device is"):
        mcsparse.solve_tridiagonal(1, 4, 1, B)


def test_out_of_memory_leaves_the_input(pool):
    B = cp.ones(2**22)
    pool.set_limit(pool.total_bytes() + 8192)
    with pytest.raises(MemoryError):
        mcsparse.solve_tridiagonal(1, 4, 1, B, out=B)
    pool.set_limit(0)
    assert (B == 1).all()


@pytest.mark.parametrize("shape", SHAPES[2:])
@pytest.mark.parametrize("order", "CF")
def test_tridiagonal_scratch_is_small(pool, shape, order):
    B = cp.ones(shape, order=order)
    mcsparse.solve_tridiagonal(1, 4, 1, B, axis=-1, out=B, errors="nan")
    assert pool.total_bytes() < 1.2 * B.nbytes


@pytest.mark.parametrize("shape", [(40_000, 61), (9000, 250), (700, 3001), (2, 1_100_000)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("periodic", [False, True], ids=["open", "periodic"])
@pytest.mark.parametrize("lower", [1, 2])
def test_large_batches(dtype, shape, order, periodic, lower):
    """Dominant systems, others, some with one bad row and a failed one, solved in place."""
    rng, real = cp.random.default_rng(0), np.finfo(dtype).dtype
    parts = (*shape, dtype.itemsize // real.itemsize)
    arrays = [2 * rng.random(parts, real) - 1 for _ in range(2 * lower + 2)]
    *diagonals, B = [cp.asarray(array.view(dtype)[..., 0], order=order) for array in arrays]
    diagonals[lower] += 8
    diagonals[lower][2::3] -= 8
    for diagonal in diagonals[: lower + 1]:
        diagonal[1::3, 18] *= 1e-6
    for k in () if periodic else range(1, lower + 1):
        diagonals[lower - k][:, :k] = diagonals[lower + k][:, -k:] = 0
    B[4:5, -1] = np.inf
    x = B.copy(order="K")
    SOLVE[lower](*diagonals, x, out=x, axis=-1, periodic=periodic, errors="nan")
    residual = sum(a * cp.roll(x, -k, -1) for k, a in enumerate(diagonals, -lower)) - B
    error = abs(residual).max(-1) / (sum(map(abs, diagonals)).max(-1) * abs(x).max(-1))
    assert cp.isnan(x[4:5]).all()
    error[4:5] = 0
    assert (error < 8 * np.finfo(dtype).eps).all()


@pytest.mark.parametrize("shape", [(40_001, 61), (2101, 1000), (3, 700_001)])
@pytest.mark.parametrize("order", "CF")
def test_one_matrix_with_many_right_hand_sides(dtype, shape, order):
    B = cp.random.default_rng(0).random(shape).astype(dtype, order)
    B[1, 7] = np.nan
    x = mcsparse.solve_tridiagonal(1, 4, 1, B, axis=-1, errors="nan")
    assert cp.isnan(x[1]).all()
    x[1] = B[1] = 0
    assert_solves(x, B, 16 * np.finfo(dtype).eps)


def random_on_device(rng, shape, dtype):
    real = np.finfo(dtype).dtype
    return (2 * rng.random((*shape, dtype.itemsize // real.itemsize), real) - 1).view(dtype)[..., 0]


@pytest.mark.parametrize("shape", [(3001, 53), (3, 1500)])
@pytest.mark.parametrize(
    ("lower", "upper", "p", "method", "order", "periodic", "shared"),
    [
        (3, 3, 1, "pivot", "C", False, False),
        (5, 4, 1, "qr", "F", False, False),
        (5, 5, 1, "pivot", "C", False, True),
        (3, 3, 1, "nopivot", "F", True, False),
        (17, 30, 1, "pivot", "C", False, False),
        (1, 1, 2, "qr", "F", True, True),
        (1, 1, 3, "pivot", "C", False, False),
        (1, 1, 5, "nopivot", "C", False, False),
        (1, 1, 12, "qr", "C", False, False),
    ],
)
def test_batches_of_any_band(dtype, shape, lower, upper, p, method, order, periodic, shared):
    """Rows in units of their own, and one failed system, solved in place."""
    rng, m, point = cp.random.default_rng(0), shape[1], (p,) * (p > 1)
    own = (1, m) if shared else shape
    blocks = random_on_device(rng, (lower + upper + 1, *own, p, p), dtype)
    blocks[lower] += (2 * p * len(blocks) if method == "nopivot" else 3 * p) * cp.eye(
        p, dtype=dtype
    )
    for k in () if periodic else range(-lower, upper + 1):
        blocks[lower + k][:, slice(-k) if k <= 0 else slice(m - k, m)] = 0
    B = random_on_device(rng, (*shape, p), dtype)
    B[1, -1] = np.inf
    units = (10.0 ** rng.integers(-15, 15, (*own, p))).astype(dtype)
    scaled = [(each * units[..., None]).reshape(*own, *point, *point) for each in blocks]
    x = cp.array((B * units).reshape(*shape, *point), order=order)
    options = {"axis": 1, "method": method, "periodic": periodic, "errors": "nan", "out": x}
    if p > 1:
        solve_block_tridiagonal(*(cp.array(each, order=order) for each in scaled), x, **options)
    else:
        ab = [cp.array(cp.roll(a, k, 1), order=order) for k, a in enumerate(scaled, -lower)]
        solve_banded((lower, upper), ab[::-1], x, **options)
    x = x.reshape(B.shape)
    terms = [(a * cp.roll(x, -k, 1)[..., None, :]).sum(-1) for k, a in enumerate(blocks, -lower)]
    scale = abs(blocks).sum((0, -1)).max((1, 2)) * abs(x).max((1, 2))
    error = abs(sum(terms) - B).max((1, 2)) / scale / np.finfo(dtype).eps
    assert cp.isnan(x[1]).all()
    error[1] = 0
    assert (error < 16).all()


@pytest.mark.parametrize("shape", [(1000, 64), (1, 100_000), (5000, 700), (3, 1_000_000)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("method", ["pivot", "nopivot"])
@pytest.mark.parametrize("lower", [1, 2])
def test_penalty_rows_and_singular_systems_at_full_size(shape, order, method, lower):
    stencil = [[-1, 2, -1], [1, -16, 30, -16, 1]][lower - 1]
    diagonals = [cp.full(shape, 0.1 * value, order=order) for value in stencil]
    x = cp.asarray(1 + cp.random.default_rng(0).random(shape), order=order)
    options = {"axis": 1, "method": method}
    diagonals[lower][0::2, ::17] = 1e20
    B = sum(a * cp.roll(x, -k, 1) for k, a in enumerate(diagonals, -lower))
    B[1::2] += 1
    found = SOLVE[lower](*diagonals, B, periodic=True, errors="nan", **options)
    assert abs(found - x)[0::2].max() < 1e-12
    assert cp.isnan(found[1::2]).all()
    assert cp.isfinite(SOLVE[lower](*diagonals, B, **options)).all()
