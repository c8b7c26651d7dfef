"""Hard matrices and extreme scales, on every path."""

import numpy as np
import pytest
import scipy.linalg

from .oracle import assert_close, backward_error, dense_solve, random_band, uniform

N = 512


def randsvd(rng, mode):
    """A bidiagonal reduction of a random matrix with condition 1e15, mixed into three diagonals."""
    ramp = np.linspace(0, 1, N)
    sigma = [
        np.where(ramp > 0, 1e-15, 1),
        np.where(ramp < 1, 1, 1e-15),
        1e-15**ramp,
        1 - (1 - 1e-15) * ramp,
    ]
    q = np.linalg.qr(rng.standard_normal((N, N)))[0]
    h = scipy.linalg.hessenberg((q * sigma[mode - 1]) @ q.T)
    return [np.r_[0, np.diag(h, -1)], np.diag(h), np.r_[np.diag(h, 1), 0]]


def dorr(theta=1e-4):
    h, i = 1 / (N + 1), np.arange(1, N + 1)
    term, drift = theta / h**2, (0.5 - i * h) / h
    dl, du = -term + np.minimum(drift, 0), -term - np.maximum(drift, 0)
    return [dl, -(dl + du), du]


def hard_tridiagonals():
    rng = np.random.default_rng(1)
    i, one = np.arange(1.0, N + 1), np.ones(N)

    def u():
        return uniform(rng, N)

    yield [u(), u(), u()]
    yield [u() * np.where(i == N // 2, 1e-50, 1), u(), u()]
    yield [u() * (u() > 0), u(), u() * (u() > 0)]
    yield [u() * 1e-50, u(), u()]
    yield from ([u(), c * one, u()] for c in (1e8, 64, 1e-8, 0))
    yield from ([one, c * one, one] for c in (1e-8, 1e8, 0))
    yield from ([-one, 4 * one, c] for c in (-one, one, u()))
    yield [1 / i, -(2 * i + 3), i + 1]  # lesp
    yield dorr()
    yield [-2 / 3 * one, np.r_[4, 5 * one[2:], 4] / 3, -2 / 3 * one]  # the inverse of kms
    yield from (randsvd(rng, mode) for mode in (1, 2, 3, 4))


def hard_pentadiagonals():
    rng = np.random.default_rng(2)
    for dl, d, du in hard_tridiagonals():
        size = np.abs(dl).mean()
        yield [size * uniform(rng, N), dl, d, du, size * uniform(rng, N)]
        yield [dl, 0 * d, d, 0 * d, du]
    yield [c * np.ones(N) for c in (1e8, -4e8, 6e8 + 1, -4e8, 1e8)]


@pytest.fixture(scope="module")
def hard():
    """For each half-bandwidth, the diagonals of all hard matrices as one batch."""
    return {
        1: list(np.stack(list(hard_tridiagonals()), axis=1)),
        2: list(np.stack(list(hard_pentadiagonals()), axis=1)),
    }


@pytest.mark.parametrize("method", ["pivot", "qr"])
@pytest.mark.parametrize("path", ["alone", "rows", "interleaved", "shared", "long", "factor"])
def test_hard_types(solver, hard, half_bandwidth, method, periodic, path, rng):
    options = {"axis": -1, "method": method, "periodic": periodic}
    problems = list(zip(*hard[half_bandwidth], strict=True))
    if path in ("rows", "factor"):
        problems = [hard[half_bandwidth]]
    elif path == "interleaved":
        problems = [[np.asfortranarray(each) for each in hard[half_bandwidth]]]
    elif path == "long":
        problems = [[np.tile(each, 130) for each in problem] for problem in problems]
    failures = 0
    for diagonals in problems:
        B = uniform(rng, (19, N) if path == "shared" else diagonals[0].shape)
        if path == "factor":
            x = solver.apply(solver.factor(diagonals, errors="nan", **options), B)
        else:
            x = solver.solve(diagonals, B, errors="nan", **options)
        good = np.isfinite(x).all(-1)
        failures += not good.all() if path == "shared" else (~good).sum()
        if good.any():
            kept = [np.broadcast_to(each, B.shape)[good] for each in diagonals]
            # LAPACK itself reaches 32 on the long (1, 1e-8, 1).
            limit = 64 if path == "long" else 16
            assert backward_error(kept, x[good], B[good], periodic) < limit
    # Dorr's matrix is singular to rounding. A few more are when wrapped or repeated, or overflow.
    assert failures <= (1 + 3 * half_bandwidth if periodic or path == "long" else 1)


@pytest.mark.parametrize("shape", [(40,), (35, 40), (70_000,)])
@pytest.mark.parametrize("power", [-0.9, -0.6, 0.6, 0.9])
def test_extreme_scales(solver, half_bandwidth, method, dtype, shape, power, rng):
    """Squares of these entries overflow or vanish."""
    diagonals, B = random_band(rng, half_bandwidth, shape, dtype), uniform(rng, shape, dtype)
    expected = solver.solve(diagonals, B, axis=-1, method=method)
    scale = 2.0 ** int(power * np.finfo(dtype).maxexp)
    x = solver.solve([scale * each for each in diagonals], scale * B, axis=-1, method=method)
    assert_close(x, expected)


@pytest.mark.parametrize("shape", [(40,), (35, 40)])
def test_overflow_is_never_silent(solver, half_bandwidth, method, dtype, shape, rng):
    diagonals = random_band(rng, half_bandwidth, shape, dtype, dominant=False)
    B = uniform(rng, shape, dtype)
    for scale in (np.finfo(dtype).max, np.finfo(dtype).smallest_normal):
        scaled = [scale * each for each in diagonals]
        x = solver.solve(scaled, scale * B / 8, axis=-1, method=method, errors="nan")
        good = np.isfinite(x).all(-1)
        assert np.isnan(x[~good]).all()
        if good.any():
            kept = [each[good] for each in diagonals]
            assert backward_error(kept, x[good], B[good] / 8) < (1e4 if method == "nopivot" else 64)


@pytest.mark.parametrize("method", ["pivot", "qr"])
def test_periodic_with_a_singular_open_part(solver, method, rng):
    """A cyclic shift: a Sherman-Morrison correction of the open matrix would fail."""
    for shape in [(9,), (33, 64), (70_000,)]:
        B = uniform(rng, shape)
        x = solver.solve((0, 0, 1), B, axis=-1, periodic=True, method=method)
        assert_close(x, np.roll(B, 1, axis=-1))


@pytest.mark.parametrize("m", [300, 301, 70_000])
def test_spikes_do_not_grow(solver, periodic, m, rng):
    """Bordered or partitioned elimination with interchanges grows exponentially on these."""
    for diagonals in [
        (1, 0.3, -1.1),
        (-1, 1, 1),
        (0.9, 1, 1),
        (-0.95, -0.3, 1, 0.2, 1),
        (-1, -1, 1, 0, 0.5),
    ][: None if periodic else 2]:  # the others have solutions that overflow unless they wrap
        B = uniform(rng, m)
        assert (
            backward_error(diagonals, solver.solve(diagonals, B, periodic=periodic), B, periodic)
            < 16
        )


def test_one_bad_row_in_a_dominant_matrix(solver, half_bandwidth, periodic, rng):
    """A shortcut for dominant matrices must notice a single row that needs pivoting."""
    for shape in [(70_000,), (37, 300)]:
        for row in (0, 1, 255, 256, shape[-1] // 2, shape[-1] - 2):
            diagonals, B = random_band(rng, half_bandwidth, shape), uniform(rng, shape)
            for each in diagonals[: half_bandwidth + 1]:
                each[..., row] *= 1e-13
            x = solver.solve(diagonals, B, axis=-1, periodic=periodic)
            assert backward_error(diagonals, x, B, periodic) < 8


@pytest.mark.parametrize("m", [500, 200_000])
def test_weak_dominance(solver, method, m, rng):
    """In the Laplacian every row feels every other: nothing may be truncated."""
    B = uniform(rng, m)
    x = solver.solve((-1, 2, -1), B, method=method)
    assert backward_error((-1, 2, -1), x, B) < 8


def test_rows_of_very_different_scales(solver, half_bandwidth, method, rng):
    diagonals, B = random_band(rng, half_bandwidth, (20, 50)), uniform(rng, (20, 50))
    scale = np.where(np.arange(20) % 2, 1e150, 1e-150)[:, None]
    x = solver.solve([scale * each for each in diagonals], B, axis=1, method=method)
    assert_close(x * scale, dense_solve(diagonals, B))
