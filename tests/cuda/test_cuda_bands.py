"""Any band or block size, scales and singular systems, on each kernel, against dense solves."""

import emulation
import numpy as np
import pytest

import mcsparse
from mcsparse import factor_block_tridiagonal, solve_banded, solve_block_tridiagonal
from mcsparse._cuda import launch
from mcsparse._cuda.banded import strategy
from mcsparse._cuda.banded.shapes import TileShape

SMALL_TILES = {"tile_shapes": lambda variant: [TileShape(4, 32, 255, 1)]}


def random(rng, shape, kind):
    values = rng.uniform(-1, 1, shape)
    return (values + 1j * rng.uniform(-1, 1, shape) if kind[0] == "c" else values).astype(kind)


def dense(blocks, lower, periodic):
    """From row-aligned diagonals of shape (systems, m, p, p)."""
    _, systems, m, p, _ = blocks.shape
    A = np.zeros((systems, m, p, m, p), complex)
    for offset, diagonal in enumerate(blocks, -lower):
        for i in range(m):
            if periodic or 0 <= i + offset < m:
                A[:, i, :, (i + offset) % m] += diagonal[:, i]
    return A.reshape(systems, m * p, m * p)


def solve(xp, blocks, lower, B, order="C", **options):
    """In place. A single matrix serves all systems."""
    blocks, B = xp.array(blocks, order=order), xp.array(B, order=order)
    options = {"axis": 1, "errors": "nan"} | options
    if B.shape[-1] > 1:
        solve_block_tridiagonal(*blocks, B, out=B, **options)
    else:
        ab = [xp.roll(each[..., 0, 0], k, -1) for k, each in enumerate(blocks, -lower)][::-1]
        solve_banded((lower, len(ab) - 1 - lower), ab, B[..., 0], out=B[..., 0], **options)
    return np.array(B.tolist(), B.dtype)


def backward_errors(A, x, B):
    x, B = x.reshape(len(x), -1, 1), B.reshape(len(B), -1, 1)
    scale = abs(A).sum(-1).max(-1) * abs(x).max((1, 2))
    return abs(A @ x - B).max((1, 2)) / scale / np.finfo(x.dtype).eps


@pytest.fixture(params=["sweep", "wide"])
def kernel(request, thresholds, steps, monkeypatch):
    """A sweep gets so little shared memory that it needs its scratch."""
    if request.param == "wide":
        thresholds(SWEEP_WORDS=0)
    monkeypatch.setattr(strategy, "MOST_STEPS", 2)
    yield
    assert {kind for kind, _ in steps} == {request.param}


@pytest.mark.parametrize(
    ("lower", "upper", "p", "m", "method", "kind", "order", "periodic"),
    [
        (3, 3, 1, 7, "pivot", "f8", "C", False),
        (3, 1, 1, 6, "qr", "c8", "F", False),
        (0, 3, 1, 5, "pivot", "f4", "C", False),
        (4, 0, 1, 6, "nopivot", "c16", "F", False),
        (1, 3, 1, 4, "nopivot", "f8", "C", True),
        (3, 2, 1, 8, "pivot", "f4", "F", True),
        (1, 1, 2, 4, "pivot", "c16", "C", False),
        (1, 1, 3, 3, "nopivot", "f4", "F", False),
        (1, 1, 2, 5, "qr", "f8", "C", True),
        (1, 1, 2, 3, "nopivot", "f4", "F", True),
        (1, 1, 3, 2, "pivot", "c16", "C", False),
        (6, 3, 1, 7, "nopivot", "c16", "F", False),
        (1, 1, 3, 1, "pivot", "f8", "F", True),
    ],
)
def test_bands_and_blocks(xp, rng, kernel, lower, upper, p, m, method, kind, order, periodic):
    """Rows are in units of their own, and one system holds a NaN."""
    blocks, B = random(rng, (lower + upper + 1, 4, m, p, p), kind), random(rng, (4, m, p), kind)
    blocks[lower] += (method == "nopivot" or not lower * upper) * 9 * np.eye(p, dtype=kind)
    A, units = dense(blocks, lower, periodic), (10.0 ** rng.integers(-20, 20, B.shape)).astype(kind)
    blocks[lower, 1, m // 2] = np.nan
    options = {"method": method, "periodic": periodic}
    x = solve(xp, blocks * units[..., None], lower, B * units, order, **options)
    assert np.isnan(x[1]).all()
    assert (backward_errors(A, x, B)[[0, 2, 3]] < 8).all()


@pytest.mark.parametrize(("p", "order"), [(1, "C"), (2, "F")])
def test_one_matrix_and_more_systems_than_a_warp(xp, rng, thresholds, steps, monkeypatch, p, order):
    monkeypatch.setattr(strategy, "MOST_STEPS", 4)
    monkeypatch.setattr(launch, "multiprocessors", lambda: 1)
    thresholds(_REGISTERS=255 * 32)
    lower = 3 if p == 1 else 1
    blocks, B = random(rng, (2 * lower + 1, 1, 6, p, p), "f8"), random(rng, (35, 6, p), "f8")
    x = solve(xp, blocks, lower, B, order)
    assert steps["sweep", "all"].variant.one_matrix
    assert (backward_errors(dense(blocks, lower, False), x, B) < 8).all()


def test_pivoting_crosses_singular_blocks(xp, rng, kernel):
    blocks, B = random(rng, (3, 1, 4, 2, 2), "f8"), random(rng, (2, 4, 2), "f8")
    blocks[1] = 0
    assert (backward_errors(dense(blocks, 1, False), solve(xp, blocks, 1, B), B) < 8).all()
    with pytest.raises(mcsparse.SingularMatrixError):
        solve(xp, blocks, 1, B, method="nopivot", errors="raise")
    factor = factor_block_tridiagonal(*xp.asarray(blocks), axis=1, method="nopivot", errors="nan")
    assert factor.failed.tolist() == [True]


def test_a_band_wider_than_a_program(xp, rng, thresholds, steps):
    thresholds(SWEEP_WORDS=0)
    blocks, B = random(rng, (36, 1, 36, 1, 1), "f8"), random(rng, (1, 36, 1), "f8")
    blocks[1] += 3
    assert backward_errors(dense(blocks, 1, False), solve(xp, blocks, 1, B), B) < 8
    assert steps["wide", "all"].variant.threads < 35


@pytest.mark.parametrize(
    ("lower", "m", "method", "periodic"),
    [
        *((1, 7, "qr", False), (1, 40, "pivot", False), (1, 37, "pivot", True)),
        *((2, 21, "qr", False), (2, 35, "nopivot", True)),
    ],
)
def test_penalty_rows_and_units(xp, rng, lower, m, method, periodic):
    blocks = np.full((2 * lower + 1, 2, m, 1, 1), -1.0)
    blocks[lower], x = 2.01 * lower, rng.uniform(1, 2, (2, m, 1))
    blocks[lower, 0, 1::5] = 1e20
    blocks[:, 1] *= 10.0 ** rng.integers(-150, 150, (m, 1, 1))
    B = dense(blocks, lower, periodic).real @ x
    found = solve(xp, blocks, lower, B, method=method, periodic=periodic)
    assert abs(found - x).max() < 1e-12


@pytest.mark.parametrize(
    ("lower", "m", "order", "settings"),
    [
        (1, 8, "F", {}),
        (3, 6, "C", {}),
        (1, 42, "C", {}),
        (1, 40, "F", SMALL_TILES),
        (3, 6, "C", {"SWEEP_WORDS": 0}),
    ],
    ids=["sweep", "staged", "tiles", "several tiles", "wide"],
)
def test_unknowns_in_very_different_units(xp, rng, thresholds, lower, m, order, settings):
    """Equilibrating such rows misleads the rotations. Every other system has plain units."""
    thresholds(**settings)
    blocks, x = neumann(rng, lower, 4, m), rng.uniform(1, 2, (4, m, 1))
    blocks[lower] += 0.1
    B, units = dense(blocks, lower, False).real @ x, 10 ** rng.uniform(-20, 20, x.shape)
    units[1::2] = 1
    for k, diagonal in enumerate(blocks, -lower):
        diagonal *= np.roll(units, -k, 1)[..., None]
    found = solve(xp, blocks, lower, B, order, method="qr", errors="raise")
    np.testing.assert_allclose(found * units, x, rtol=1e-12)


@pytest.mark.parametrize("errors", ["nan", "raise"])
@pytest.mark.parametrize(
    ("lower", "m", "kind", "trans", "settings"),
    [(1, 40, "f8", "T", {}), (2, 24, "c16", "N", {}), (1, 40, "f4", "N", SMALL_TILES)],
    ids=["transposed", "five diagonals", "several tiles"],
)
def test_mixed_units_give_a_right_answer_or_nan(
    xp, rng, thresholds, lower, m, kind, trans, settings, errors
):
    """One unknown has a unit of its own, as a penalty row gives it in the transpose."""
    thresholds(**settings)
    blocks, B = random(rng, (2 * lower + 1, 12, m, 1, 1), kind), random(rng, (12, m), kind)
    blocks[lower] += 2 * lower + 1
    A, units = dense(blocks, lower, False), np.ones(B.shape, kind)
    units[np.arange(1, 12), rng.integers(1, m - 1, 11)] = 1e8 if kind == "f4" else 1e18
    expected = np.linalg.solve(A.mT if trans == "T" else A, B[..., None])[..., 0]
    diagonals = [
        xp.array(each * np.roll(units, -k * (trans == "N"), 1), order="F")
        for k, each in enumerate(blocks[..., 0, 0], -lower)
    ]
    solver = mcsparse.solve_tridiagonal if lower == 1 else mcsparse.solve_pentadiagonal
    x = solver(*diagonals, xp.array(B, order="F"), axis=1, trans=trans, errors=errors)
    x = np.array(x.tolist()) * units
    failed = np.isnan(x).all(1) & (errors == "nan")
    assert not failed[0]
    assert abs(x - expected)[~failed].max() < 4 * np.sqrt(np.finfo(kind).eps)


def test_zero_boundary_values_are_no_lost_digits(xp, rng):
    """A layer that conducts well makes a pivot small, and rotations leave noise in the zeros."""
    conductance, B = rng.uniform(1, 2, (4, 43)), np.ones((4, 42))
    conductance[:, 14:28] *= 1e9
    left, right = conductance[:, :-1], conductance[:, 1:]
    diagonals = np.array([-left, left + right, -right])
    diagonals[..., [0, -1]], B[:, [0, -1]] = np.reshape([0, 1, 0], (3, 1, 1)), 0
    expected = np.linalg.solve(dense(diagonals[..., None, None], 1, False).real, B[..., None])
    x = mcsparse.solve_tridiagonal(*xp.asarray(diagonals), xp.asarray(B), axis=1, errors="nan")
    np.testing.assert_allclose(x.tolist(), expected[..., 0], atol=1e-3 * expected.max())


def neumann(rng, lower, systems, m):
    """Diffusion on a stretched grid with no flux through the ends: the rows sum to zero."""
    blocks = np.zeros((2 * lower + 1, systems, m, 1, 1))
    for k in range(1, lower + 1):
        conductance = rng.uniform(1, 2, (systems, m - k, 1, 1))
        blocks[lower - k, :, k:] = blocks[lower + k, :, :-k] = -conductance
    blocks[lower] = -blocks.sum(0)
    return blocks


@pytest.mark.parametrize(
    ("lower", "m", "method", "order", "errors", "settings"),
    [
        (1, 7, "pivot", "C", "nan", {}),
        (1, 40, "pivot", "C", "nan", {}),
        (2, 20, "nopivot", "F", "raise", {}),
        (2, 20, "pivot", "F", "raise", {"LARGE": 1}),
        (1, 40, "nopivot", "F", "nan", SMALL_TILES),
        (3, 6, "qr", "C", "nan", {"SWEEP_WORDS": 0}),
    ],
    ids=["sweep", "tiles", "five", "dominant", "several tiles", "wide"],
)
def test_singular_to_rounding(xp, rng, thresholds, errors, lower, m, method, order, settings):
    """With no solution, with many, ill-conditioned, and with an answer that truly grows."""
    thresholds(**settings)
    blocks, B = neumann(rng, lower, 4, m), np.ones((4, m, 1))
    B[1] = rng.random((m, 1))
    B[1] -= B[1].mean()
    blocks[lower, 2:, 0] += 1e-11 * m
    growth = 1e30 ** (1 / m)
    blocks[:, 3], B[3, 1:] = 0, 0
    blocks[lower - 1 : lower + 1, 3] = np.reshape([-growth, 1], (2, 1, 1, 1))
    if errors == "raise":
        with pytest.raises(mcsparse.SingularMatrixError) as caught:
            solve(xp, blocks, lower, B, order, method=method, errors=errors)
        assert caught.value.systems.tolist() == [[0], [1]]
        return
    x = solve(xp, blocks, lower, B, order, method=method)[..., 0]
    assert np.isnan(x[:2]).all()
    np.testing.assert_allclose(x[2], 1e11, rtol=1e-3)
    np.testing.assert_allclose(x[3], growth ** np.arange(m), rtol=1e-12)


def test_a_factor_of_a_singular_matrix_fails(xp):
    d = xp.asarray([[0.2] * 30, [0.21] * 30])
    factor = mcsparse.factor_tridiagonal(-0.1, d, -0.1, axis=1, periodic=True, errors="nan")
    assert factor.failed.tolist() == [True, False]


def test_a_card_with_little_shared_memory(rng, steps, monkeypatch):
    """That of a T4, which also lacks the instruction for asynchronous copies."""
    monkeypatch.setitem(emulation.DEVICE, "MaxSharedMemoryPerBlockOptin", 64 * 1024)
    monkeypatch.setitem(emulation.DEVICE, "ComputeCapability", 75)
    with emulation.interpreted():
        for lower, m in (2, 20), (3, 5):
            blocks, B = (
                random(rng, (2 * lower + 1, 2, m, 1, 1), "c16"),
                random(rng, (2, m, 1), "c16"),
            )
            x = solve(np, blocks, lower, B, errors="raise")
            assert (backward_errors(dense(blocks, lower, False), x, B) < 8).all()
    assert steps["tiles", "all"].variant.threads < 128
    assert not steps["sweep", "all"].variant.copies_async
    assert all(step.shared_bytes < 64 * 1024 for step in steps.values())


def test_a_card_that_is_too_old(steps, monkeypatch):
    monkeypatch.setitem(emulation.DEVICE, "ComputeCapability", 75)
    with emulation.compiled_only() as kernels:
        mcsparse.solve_tridiagonal(1, 4, 1, np.ones(5), errors="nan")
        assert ".target sm_75" in kernels[0].asm["ptx"]
        with pytest.raises(RuntimeError, match=r"capability 8\.0 or later.* has 7\.5"):
            mcsparse.ilu0(np.eye(2))
        monkeypatch.setitem(emulation.DEVICE, "ComputeCapability", 61)
        with pytest.raises(RuntimeError, match=r"capability 7\.5 or later.* has 6\.1"):
            mcsparse.solve_tridiagonal(1, 4, 1, np.ones(6))


def test_two_kernels_serve_all_sizes_of_a_band_and_one_many_widths(steps):
    with emulation.compiled_only() as kernels:
        for systems, m, lower in (2, 9, 3), (70, 900, 3), (1, 9, 3), (2, 99, 20), (3, 150, 27):
            ab = np.ones((2 * lower + 1, systems, m), np.float32)
            solve_banded((lower, lower), ab, ab[0], axis=1, errors="nan")
    assert len({kernel.hash for kernel in kernels}) == 3
    assert not any(kernel.metadata.shared for kernel in kernels)
