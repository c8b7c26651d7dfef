"""Test matrices, and the elimination written the slow and obvious way."""

import itertools
import os

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg, gmres

CASES = int(os.environ.get("MCSPARSE_TEST_CASES", "40"))


def line(m, below=-1.0, centre=2.0, above=-1.0):
    return sp.diags_array([below, centre, above], offsets=[-1, 0, 1], shape=(m, m), format="csr")


def grid(m, dimensions=2, wind=0.0):
    A = line(m, -1 - wind, 2.0, -1 + wind)
    for _ in range(dimensions - 1):
        A = sp.kronsum(A, line(m, -1 - wind / 2, 2.0, -1 + wind / 2), format="csr")
    return sp.csr_array(A)


def graph_laplacian(m):
    A = grid(m)
    return sp.csr_array(A - sp.diags_array(A.sum(axis=1)))


def saddle_point(m, wind=0.0):
    """Stokes flow on a staggered grid, with one pressure fixed."""
    step = sp.diags_array([-1.0, 1.0], offsets=[0, -1], shape=(m, m - 1))
    eye = sp.eye_array(m)
    B = sp.hstack([sp.kron(eye, step), sp.kron(step, eye)], format="csr")[1:]
    H = sp.block_diag([sp.kronsum(line(m - 1), line(m)), sp.kronsum(line(m), line(m - 1))])
    H = H + wind * (sp.triu(H) - sp.tril(H))
    return sp.block_array([[H, B.T], [B, None]], format="csr")


def random_values(shape, dtype, rng):
    values = rng.uniform(-1, 1, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(-1, 1, shape)
    return values.astype(dtype)


def random_matrix(n, symmetry, dtype, rng, dominance=1.1, per_row=3):
    """With `dominance` under 1 it is indefinite, and at 0 its diagonal is random."""
    rows, columns = rng.integers(max(n, 1), size=(2, n * per_row))
    A = sp.csr_array((random_values(len(rows), dtype, rng), (rows, columns)), shape=(n, n))
    A = {"hermitian": A + A.conj().T, "symmetric": A + A.T, "general": A}[symmetry]
    sums = np.maximum(abs(A).sum(axis=0), abs(A).sum(axis=1)) + 0.1
    diagonal = dominance * sums if dominance else rng.normal(size=n)
    return sp.csr_array(A + sp.dia_array((diagonal[None], [0]), shape=(n, n)), dtype=dtype)


def permuted(A, M):
    return A.toarray()[M.row_perm][:, M.col_perm]


def reference_lu(A, panel_starts, left, right, drop_tol, modified=0.0):
    """L and U of a dense matrix, with no pivoting.

    An index outside a panel is dropped from the panel's columns and rows together, if all those
    entries of the scaled Schur complement are small.
    """
    S = A.astype(np.promote_types(A.dtype, float))
    for first, end in itertools.pairwise(panel_starts):
        for i in range(end, len(S)):
            scaled = [left[i] * S[i, k] * right[k] for k in range(first, end)]
            scaled += [left[k] * S[k, i] * right[i] for k in range(first, end)]
            if max(max(abs(z.real), abs(z.imag)) for z in scaled) <= drop_tol:
                for k in range(first, end):
                    S[i, i] += modified * S[i, k]
                    S[k, k] += modified * S[k, i]
                    S[i, k] = S[k, i] = 0
        for k in range(first, end):
            S[k + 1 :, k] /= S[k, k]
            S[k + 1 :, k + 1 :] -= np.outer(S[k + 1 :, k], S[k, k + 1 :])
    return np.tril(S, -1) + np.eye(len(S)), np.triu(S)


def iterations(A, M, definite=False, b=None):
    """Of SciPy's solver, whose answer is checked."""
    b = np.ones(A.shape[0]) if b is None else b
    steps = []
    if definite:
        x, info = cg(A, b, M=M, rtol=1e-8, maxiter=300, callback=steps.append)
    else:
        options = {"restart": 50, "maxiter": 4, "callback_type": "pr_norm"}
        x, info = gmres(A, b, M=M, rtol=1e-8, callback=steps.append, **options)
    assert info == 0
    assert np.linalg.norm(A @ x - b) < 1e-7 * np.linalg.norm(b)
    return len(steps)
