"""Each banded kernel at a small size, which the interpreter can afford. tests/banded has more."""

import subprocess
import sys

import emulation
import numpy as np
import pytest

import mcsparse
from mcsparse._cuda.banded.shapes import TileShape

SOLVE = {1: mcsparse.solve_tridiagonal, 2: mcsparse.solve_pentadiagonal}


def problem(rng, lower, shape, dtype, dominant):
    values = rng.uniform(-1, 1, (2 * lower + 2, *shape, 2))
    arrays = (values @ [1, 1j if np.dtype(dtype).kind == "c" else 0]).astype(dtype)
    arrays[lower] += dominant * (3 * lower + 2)
    return arrays


def solve(xp, arrays, order="C", **options):
    """In place, which no pass may disturb for a later one."""
    *diagonals, B = [xp.array(array, order=order) for array in arrays]
    SOLVE[len(diagonals) // 2](*diagonals, B, out=B, axis=-1, errors="nan", **options)
    return np.array(B.tolist(), B.dtype)


def backward_errors(arrays, x, periodic=False):
    *diagonals, B = arrays
    m, product, norm = x.shape[-1], 0, 0
    for offset, diagonal in enumerate(diagonals, -(len(diagonals) // 2)):
        columns = np.arange(m) + offset
        entries = diagonal * (periodic | ((columns >= 0) & (columns < m)))
        product, norm = product + entries * x[..., columns % m].astype(complex), norm + abs(entries)
    scale = norm.max(-1) * abs(x).max(-1) + abs(B).max(-1)
    return abs(product - B).max(-1) / scale / np.finfo(x.dtype).eps


@pytest.mark.parametrize(
    ("lower", "method", "kind", "m", "order", "periodic"),
    [
        (1, "pivot", "f8", 1, "C", False),
        (1, "nopivot", "c8", 11, "F", False),
        (2, "pivot", "f4", 13, "C", False),
        (2, "qr", "c16", 6, "F", False),
        (1, "nopivot", "f8", 70, "C", False),
        (1, "nopivot", "f4", 32, "F", True),
        (1, "pivot", "c16", 21, "F", True),
        (1, "qr", "f4", 37, "C", False),
        (2, "nopivot", "c8", 35, "F", False),
        (2, "nopivot", "f8", 1, "C", True),
        (2, "qr", "f8", 22, "C", True),
    ],
)
def test_short_systems(xp, rng, lower, method, kind, m, order, periodic):
    arrays = problem(rng, lower, (4, m), kind, dominant=method == "nopivot")
    arrays[:-1, 1, m // 2] = 0
    x = solve(xp, arrays, order, method=method, periodic=periodic)
    assert np.isnan(x[1]).all()
    assert (backward_errors(arrays, x, periodic)[[0, 2, 3]] < 8).all()


@pytest.mark.parametrize(
    ("lower", "m"), [(1, 9), (1, 15), *((2, m) for m in (2, 9, 10, 11, 12, 23))]
)
def test_rings_whose_last_chunk_is_short(xp, rng, lower, m):
    arrays = problem(rng, lower, (2, m), "c16", dominant=True)
    x = solve(xp, arrays, "CF"[m % 2], method="nopivot", periodic=True)
    assert (backward_errors(arrays, x, periodic=True) < 8).all()


def test_a_ring_of_one_row_is_the_sum_of_its_diagonals(xp):
    arrays = np.array([[0, 0], [-1, -1], [1, 1 + 1e-13], [2, 2], [0, 0], [1, 1]])[..., None]
    assert abs(solve(xp, arrays, method="nopivot", periodic=True) - 0.5).max() < 1e-12


@pytest.mark.parametrize(("shape", "order"), [((1, 300), "C"), ((3, 70), "F")])
def test_systems_of_several_tiles(xp, rng, thresholds, steps, shape, order):
    thresholds(tile_shapes=lambda variant: [TileShape(4, 32, 255, 1)])
    periodic = order == "F"
    arrays = problem(rng, 1, shape, "c16", dominant=True)
    arrays[-1, 1:2, -1] = np.inf
    x = solve(xp, arrays, order, method="nopivot", periodic=periodic)
    assert steps["tiles", "all"].tiling.tiles > 1
    assert np.isnan(x[1:2]).all()
    assert backward_errors(arrays[:, :1], x[:1], periodic) < 8


def test_no_growth_within_a_chunk(xp, rng):
    """Partial pivoting in the tiles' order of columns grows like Fibonacci's numbers here."""
    arrays = problem(rng, 1, (48,), "f8", dominant=False)
    arrays[:-1] = [[-1], [1], [1]]
    assert backward_errors(arrays, solve(xp, arrays)) < 4


@pytest.mark.parametrize(("wide", "kind"), [(1, "sweep"), (100, "tiles")])
def test_only_dominant_systems_skip_pivoting(xp, rng, thresholds, steps, wide, kind):
    thresholds(LARGE=1, WIDE=wide, FITS_STAGE=0)
    arrays = problem(rng, 2, (4, 20), "f8", dominant=True)
    arrays[2, 1] *= 1e-9
    arrays[:3, 2, 2] *= 1e-13  # a row that the sample misses
    arrays[2, 3, 17] = np.nan
    x = solve(xp, arrays, "F")
    assert steps["tiles", "dominant"].variant.method == "nopivot"
    assert steps[kind, "pending"].variant.pivots
    assert np.isnan(x[3]).all()
    assert (backward_errors(arrays[:, :3], x[:3]) < 8).all()


@pytest.mark.parametrize(("lower", "m"), [(1, 300), (2, 13)])
def test_threads_share_the_work_of_one_matrix(xp, rng, thresholds, steps, lower, m):
    thresholds(LARGE=1, WIDE=1)
    arrays = problem(rng, lower, (9, m), "f8", dominant=False)
    arrays[:-1] = arrays[:-1, :1]
    arrays[-1, 7, 3] = np.nan
    diagonals, B = xp.asarray(arrays[:-1, 0]), xp.asarray(arrays[-1])
    x = np.array(SOLVE[lower](*diagonals, B, axis=-1, errors="nan").tolist())
    if lower == 1:
        assert steps["tiles", "all"].variant.bundle == 2
    else:
        assert steps["sweep", "all"].variant.one_matrix
    assert np.isnan(x[7]).all()
    assert (np.delete(backward_errors(arrays, x), 7) < 8).all()


def test_misaligned_entries_are_refused(xp):
    """They would crash the device."""
    with pytest.raises(ValueError, match="multiples of 16 bytes"):
        mcsparse.solve_tridiagonal(1, 4, 1, xp.ones(9)[1:].view(complex))


def test_failures_keep_their_batch_position(xp, rng):
    d, B = rng.uniform(3, 4, (2, 1, 4, 5)), rng.uniform(size=(5, 4, 3, 2)).T
    d[1, 0, 2, 3] = np.nan
    d, B = xp.asarray(d), xp.asarray(B, order="F")
    with pytest.raises(mcsparse.SingularMatrixError) as caught:
        mcsparse.solve_tridiagonal(1, d, xp.ones(4), B, axis=-1)
    assert caught.value.systems.tolist() == [[1, 0, 2], [1, 1, 2], [1, 2, 2]]
    factor = mcsparse.factor_tridiagonal(1, d, 1, axis=-1, errors="nan")
    assert xp.argwhere(factor.failed).tolist() == [[1, 0, 2]]


@pytest.mark.parametrize(("lower", "kind"), [(1, "f4"), (2, "f8"), (1, "c16")])
def test_few_kernels_serve_all_sizes(lower, kind):
    with emulation.compiled_only() as kernels:
        for m, systems in [(2, 1), (9, 50), (17, 1), (64, 1), (100, 30), (999, 2), (2**22 + 1, 1)]:
            arrays = [np.ones((systems, m), kind)] * (2 * lower + 2)
            SOLVE[lower](*arrays, axis=-1, method="nopivot")
    assert len({kernel.hash for kernel in kernels}) <= 6
    # Triton would use shared memory only to move values between threads, which must not happen.
    assert not any(kernel.metadata.shared for kernel in kernels)


def test_gpu_packages_load_only_for_gpu_arrays():
    script = """
import sys, mcsparse
assert not {"cupy", "triton", "torch"} & set(sys.modules)
class OnDevice:
    __dlpack__ = None
    def __dlpack_device__(self): return 2, 0
sys.modules["cupy"] = None
mcsparse.solve_tridiagonal(1, 4, 1, OnDevice())
"""
    result = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert "ImportError: GPU arrays need cupy" in result.stderr
    assert "'cuda12' or 'cuda13' extra" in result.stderr
