"""Seeded random systems with exactly known solutions, through each way that `solve` can take.

Entries and solutions have few significant bits and all scales are powers of two, so b = A x is
exact, and x is an oracle that owes nothing to any solver.
"""

import os

import numpy as np
import pytest
import scipy.sparse as sp
from krylov_matrices import laplacian, with_unit_rows

import mcsparse

N_CASES = int(os.environ.get("MCSPARSE_TEST_CASES", 400))
PATHS = "auto", "weak", "multigrid", "drop_tol", "complete", "no M"


def powers(rng, widest, size=None):
    return 2.0 ** rng.integers(-widest, widest + 1, size)


def diffusion(rng):
    """A Laplacian with regions of different conductivity, which meet at weak links or not."""
    dimensions = rng.integers(1, 4)
    m = rng.integers(2, (200, 22, 8)[dimensions - 1])
    region = np.sort(rng.integers(0, rng.integers(1, 5), m**dimensions))
    conductivity = powers(rng, rng.choice([0, 4, 10]), 4)[region]
    link = 2.0 ** -rng.choice([0, 0, 12])

    def weights(i, j):
        return np.minimum(conductivity[i], conductivity[j]) * np.where(
            region[i] == region[j], 1, link
        )

    return laplacian(m, dimensions, weights)


def draw_system(rng):
    A = diffusion(rng)
    n = A.shape[0]
    x = rng.integers(-8, 9, n) if rng.random() < 0.5 else np.sort(rng.integers(1, 4, n))
    x, held = x.astype(float), rng.choice(n, rng.integers(1, n // 8 + 2), replace=False)
    is_held = np.isin(np.arange(n), held)
    support = rng.choice(["spring", "penalty", "unit rows", "none"])
    if support == "none":
        return A, A @ x, x - x.mean()
    if support == "unit rows":
        A = with_unit_rows(A * powers(rng, 40), held)
    elif support == "spring":
        A = A + sp.diags_array(is_held * A.diagonal())
    else:  # so large that b's rounding there moves x by less than 1e-15
        A = A + sp.diags_array(is_held * A.diagonal() * 2.0 ** rng.integers(27, 133))
    if rng.random() < 0.3:  # upwind convection
        upwind = sp.tril(A, -1) * rng.choice([0.25, 4])
        A = A + upwind - sp.diags_array(upwind.sum(axis=1))
    left, right = np.ones((2, n))
    if rng.random() < 0.25:
        left = right = 1j ** rng.integers(0, 4, n)
        left = left.conj()
    scaling = rng.choice(["none", "rows", "both", "symmetric"])
    if scaling == "symmetric":
        scale = powers(rng, 8, n)
        left, right = left * scale, right * scale
    elif scaling != "none":
        left, right = left * powers(rng, 66, n), right * powers(rng, 8 * (scaling == "both"), n)
    sign = rng.choice([1, -1])
    scaled = sp.csr_array(sign * sp.diags_array(left) @ A @ sp.diags_array(right))
    return scaled, sign * left * (A @ x), x / right


def rounding_limit(A, x):
    """Skeel's condition number times the rounding of a stable solver."""
    dense = A.toarray() / abs(A).max(axis=1).toarray().reshape(-1, 1)
    inverse = np.linalg.pinv(dense, 1e-15) if abs(dense.sum(axis=1)).max() == 0 else None
    inverse = np.linalg.inv(dense) if inverse is None else inverse
    return 1e-14 * (abs(inverse) @ (abs(dense) @ abs(x))).max() / abs(x).max()


@pytest.mark.parametrize("path", PATHS)
def test_x_is_right_or_refused(only, weak, backend, move, path):
    if path not in ("auto", "no M"):
        only(weak if path == "weak" else path)
    options = {"M": None, "maxiter": 1000} if path == "no M" else {"maxiter": 3000}
    n_cases, n_refused = N_CASES // len(PATHS), 0
    for seed in range(n_cases):
        rng = np.random.default_rng([seed, PATHS.index(path)])
        A, b, x = draw_system(rng)
        if not abs(x).max():
            continue
        trans = rng.choice(["N", "N", "T", "H"])
        given = A if trans == "N" else A.T if trans == "T" else A.conj().T
        if rng.random() < 0.25:
            b, x = (np.outer(each, [1, 0, -(2.0**-200)]) for each in (b, x))
        try:
            found = mcsparse.solve(move(given), move(b), trans=trans, **options).x
        except mcsparse.ConvergenceError:
            assert path not in ("auto", "complete"), seed
            n_refused += 1
            continue
        errors = abs(backend.to_host(found) - x).max(axis=0) / (abs(x).max(axis=0) + 1e-300)
        if np.max(errors) > 3e-6:
            assert np.max(errors) < rounding_limit(A, x.reshape(len(x), -1)[:, 0]), seed
    assert n_refused <= n_cases * (0.6 if path == "no M" else 0.2)
