"""Paths and promises of the CPU back end that small problems do not reach."""

import numpy as np
import pytest

import mcsparse
from mcsparse._cpu.banded import overlap

from .oracle import backward_error, random_band, uniform


@pytest.mark.parametrize("trailing", [2, 3, 4, 7, 16, 31, 33, 70, 600])
def test_middle_axis(solver, half_bandwidth, periodic, dtype, trailing, rng):
    diagonals = random_band(rng, half_bandwidth, (19, trailing, 41), dtype, dominant=False)
    diagonals[0] = diagonals[0][:, :1]
    B = uniform(rng, (19, trailing, 41), dtype)
    B[18, 1, 40] = np.nan
    arrays = [each.swapaxes(1, 2).copy() for each in (*diagonals, B)]
    x = solver.solve(arrays[:-1], arrays[-1], axis=1, periodic=periodic, errors="nan").swapaxes(
        1, 2
    )
    assert np.argwhere(np.isnan(x).any(-1)).tolist() == [[18, 1]]
    good = np.isfinite(B).all(-1)
    kept = [np.broadcast_to(each, B.shape)[good] for each in diagonals]
    assert backward_error(kept, x[good], B[good], periodic) < 8


@pytest.mark.parametrize("layout", ["rows", "interleaved", "shared"])
def test_systems_longer_than_the_scratch(solver, half_bandwidth, periodic, layout, rng):
    """Their elimination is repeated on the way up, which must not read what it has written."""
    shape = (9, 70_001 if layout == "shared" else 23_001)
    diagonals = random_band(rng, half_bandwidth, shape[layout == "shared" :], dominant=False)
    B = uniform(rng, shape)
    if layout == "interleaved":
        diagonals, B = [np.asfortranarray(each) for each in diagonals], np.asfortranarray(B)
    memory = solver.put(B.copy("K"))
    x = solver.solve(diagonals, memory, axis=1, periodic=periodic, out=memory)
    assert backward_error(diagonals, x, B, periodic) < 8


@pytest.mark.parametrize("m", [24_000, 32_003, 32_004, 32_035, 140_001])
def test_long_systems_in_odd_layouts(solver, half_bandwidth, method, m, rng):
    diagonals, B = random_band(rng, half_bandwidth, 2 * m), uniform(rng, m)[::-1]
    diagonals = [0.5, *(each[::2] for each in diagonals[1:])]
    given = [
        each[max(-k, 0) : m - max(k, 0)] if k > -half_bandwidth else each
        for k, each in enumerate(diagonals, -half_bandwidth)
    ]
    in_place = solver.put(B[::-1].copy()[::-1])  # which overlapping chunks cannot serve
    for x in (
        solver.solve(given, B, method=method),
        solver.solve(given, in_place, method=method, out=in_place),
        solver.apply(solver.factor(given, method=method), B),
    ):
        assert backward_error(diagonals, x, B) < 4


@pytest.mark.parametrize("shape", [(50,), (100_003,), (20, 50)])
@pytest.mark.parametrize("scale", [1, 49, 0.1, 3e7 + 0j])
def test_pure_neumann_is_singular_as_in_lapack(each_isa, shape, scale):
    d = np.full(shape, 2 * scale)
    d[..., [0, -1]] = scale
    with pytest.raises(mcsparse.SingularMatrixError):
        mcsparse.solve_tridiagonal(-scale, d, -scale, np.ones(shape), axis=-1)


@pytest.mark.parametrize("matrix", [[[1, 1], [1, 1]], [[1, 2], [3, 6]]])
def test_proportional_rows_cancel_exactly(each_isa, method, dtype, matrix):
    (a, b), (c, d) = np.array(matrix, dtype)
    with pytest.raises(mcsparse.SingularMatrixError):
        mcsparse.factor_tridiagonal([c], [a, d], [b], method=method)


@pytest.mark.parametrize("shape", [(30_011,), (3, 9001), (9, 21_000)])
@pytest.mark.parametrize("weak_rows", [0, 3000])
def test_overlapping_chunks(each_isa, half_bandwidth, dtype, shape, weak_rows, monkeypatch, rng):
    """They serve where a disturbance decays. Here the sample may say so while it does not."""
    taken, solve = [], overlap.solve
    monkeypatch.setattr(overlap, "solve", lambda *all: taken.append(solve(*all)) or taken[-1])
    diagonals, B = random_band(rng, half_bandwidth, shape, dtype), uniform(rng, shape, dtype)
    if weak_rows:
        monkeypatch.setattr(overlap, "_halo", lambda *_: 60)
        for k, each in enumerate(diagonals):
            each[..., 2000 : 2000 + weak_rows] = (
                2 * half_bandwidth + 0.001 if k == half_bandwidth else -1
            )
    function = mcsparse.solve_tridiagonal if half_bandwidth == 1 else mcsparse.solve_pentadiagonal
    x = function(*diagonals, B, axis=-1)
    assert taken == [not weak_rows]
    assert backward_error(diagonals, x, B) < 4
