"""Random and randomly damaged CSR arrays: a right answer or a clear error, and no other outcome.

MCSPARSE_TEST_CASES sets the number of cases.
"""

import os

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sparse_oracles import (
    assert_close,
    box,
    dominant,
    laplacian,
    mesh,
    random_values,
    scattered,
    stored_mask,
)

import mcsparse

N_CASES = int(os.environ.get("MCSPARSE_TEST_CASES", 1500))
DTYPES = np.float32, np.float64, np.complex64, np.complex128
ODD_VALUES = 0, np.nan, np.inf, -1, 1e30, 1e-30
REGULAR = laplacian(7), box(3, block=3), sp.kron(laplacian(3), np.ones((5, 5)), format="csr")


def random_arrays(rng):
    if rng.random() < 0.1:
        pattern = sp.csr_array(REGULAR[rng.integers(3)]).toarray() != 0
    else:
        n = rng.integers(14)
        pattern = rng.random((n, n)) < rng.random()
    dense = pattern * random_values(pattern.shape, DTYPES[rng.integers(4)], rng)
    dense = dense + dense.conj().T * (rng.random() < 0.7)
    np.fill_diagonal(dense, abs(dense).sum(axis=1) * rng.choice([0.3, 1.5, 1.5]) + 0.1)
    A, base = sp.csr_array(dense), rng.integers(2)
    index_dtype = rng.choice([np.int32, np.int64])
    return A.data, (A.indices + base).astype(index_dtype), (A.indptr + base).astype(index_dtype)


def damaged(arrays, rng):
    arrays = list(arrays)
    for _ in range(rng.choice([0, 0, 1, 1, 3])):
        which = rng.choice([0, 1, 1, 2])
        array = arrays[which]
        if not array.size or rng.random() < 0.05:
            arrays[which] = np.resize(array, rng.integers(array.size + 2))
        elif which == 0:
            array[rng.integers(array.size)] = rng.choice(ODD_VALUES)
        else:
            extreme = np.iinfo(array.dtype)
            choices = [*rng.integers(-1, array.max() % 999 + 2, 8), extreme.min, extreme.max]
            array[rng.integers(array.size)] = rng.choice(choices)
    layouts = [np.asarray, lambda a: a.repeat(2)[::2], lambda a: a.astype(a.dtype.newbyteorder())]
    return tuple(layouts[rng.integers(3)](array) for array in arrays)


def meaning(arrays):
    """The matrix that the arrays describe, or None if they describe none."""
    data, indices, indptr = (array.tolist() for array in arrays)
    base, n = indptr[0] if indptr else -1, len(indptr) - 1
    if not (
        base in (0, 1)
        and indptr == sorted(indptr)
        and len(data) == len(indices) == indptr[-1] - base
        and all(base <= index < n + base for index in indices)
    ):
        return None
    pattern = np.array(indices, int) - base, np.array(indptr) - base
    A = sp.csr_array((np.array(data, complex), *pattern), shape=(n, n))
    A.sum_duplicates()
    return A


def assert_inverts(M, left, right, rng):
    """Backward stability, which holds however ill-conditioned the triangles are."""
    b = random_values((len(left), rng.integers(1, 4)), M.dtype, rng)
    x = M @ b
    if np.isfinite(x).all():
        rows, columns = (getattr(M, name, slice(None)) for name in ("row_perm", "col_perm"))
        bound = abs(left) @ abs(right) @ abs(x[columns]) + 1
        assert (
            abs(left @ right @ x[columns] - b[rows]) <= 1e3 * np.finfo(M.dtype).eps * bound
        ).all()


def check_factorization(arrays, A, rng):
    name = rng.choice(["ichol0", "ilu0", "ichol", "ilu"])
    keywords = {
        "ordering": str(rng.choice(["natural", "natural", "rcm", "color"])),
        "schedule": str(rng.choice(["auto", "auto", "auto", "levels"])),
        "shift": [0, 0.5, "auto"][rng.integers(3)],
    }
    if name.startswith("ichol"):
        keywords["lower"] = bool(rng.integers(2))
    if name == "ilu":
        keywords["matching"] = bool(rng.integers(2))
    M = getattr(mcsparse, name)(arrays, **keywords)
    assert A is not None
    mask, dense = stored_mask(A).toarray(), A.toarray()
    if "lower" in keywords:
        triangle = np.tril if keywords["lower"] else np.triu
        mask, dense = triangle(mask) + triangle(mask).T, triangle(dense)
        dense = dense + dense.conj().T - np.diag(dense.diagonal().conj())
    mask, dense = (array[np.ix_(M.row_perm, M.col_perm)] for array in (mask, dense))
    L, U = M.L.toarray().astype(complex), M.U.toarray().astype(complex)
    error = abs(L @ U - dense - M.shift * np.diag(dense.diagonal())) * (mask > 0)
    assert (error <= 2e3 * np.finfo(M.dtype).eps * (abs(L) @ abs(U) + 1)).all()
    assert_inverts(M, L, U, rng)


def check_triangle(arrays, A, rng):
    lower = bool(rng.integers(2))
    T = mcsparse.triangular_solver(arrays, lower=lower)
    assert A is not None
    assert_inverts(T, (np.tril if lower else np.triu)(A.toarray()), np.eye(A.shape[0]), rng)


def check_substitution(arrays, A, rng):
    lower, n = bool(rng.integers(2)), max(len(arrays[2]) - 1, 0)
    trans, b = str(rng.choice(["N", "T", "H"])), rng.random(2 * n)[::-2]
    x = mcsparse.solve_triangular(arrays, b, lower=lower, trans=trans)
    assert A is not None
    T = (np.tril if lower else np.triu)(A.toarray())
    T = {"N": T, "T": T.T, "H": T.conj().T}[trans]
    if np.isfinite(x).all():
        assert (abs(T @ x - b) <= 100 * np.finfo(arrays[0].dtype).eps * (abs(T) @ abs(x) + 1)).all()


def check_refactor(arrays, A, rng):
    n = max(len(arrays[2]) - 1, 0)
    M = mcsparse.ilu0((np.ones((n, n)) + n * np.eye(n)).astype(complex))
    before = M @ np.ones(n)
    try:
        M.refactor(arrays)
    except ValueError:
        assert_array_equal(M @ np.ones(n), before)
        raise
    assert A is not None
    L, U = M.L.toarray(), M.U.toarray()
    assert (abs(L @ U - A.toarray()) <= 1e-6 * (abs(L) @ abs(U) + 1)).all()


def check_analysis(arrays, A, rng):
    found = mcsparse.analyze(arrays).structural_zero
    assert A is not None
    missing = np.flatnonzero(stored_mask(A).diagonal() == 0) + arrays[2][0]
    assert found == min(missing, default=None)


def test_random_arrays():
    checks = [check_analysis, check_triangle, check_substitution, check_refactor]
    checks, n_answers = checks + [check_factorization] * 4, 0
    for seed in range(N_CASES):
        rng = np.random.default_rng(seed)
        arrays = damaged(random_arrays(rng), rng)
        before, A = [array.tobytes() for array in arrays], meaning(arrays)
        check = checks[rng.integers(len(checks))]
        try:
            check(arrays, A, rng)
            n_answers += 1
        except ValueError as error:
            is_explained = isinstance(error, mcsparse.ZeroPivotError) or any(
                cause in str(error) for cause in ("finite", "lower=", "Hermitian")
            )
            assert A is None or is_explained, f"seed {seed}: {error}"
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
        assert [array.tobytes() for array in arrays] == before, f"seed {seed}"
    assert n_answers > N_CASES / 3


def patchwork(rng):
    """Regular and irregular parts side by side, with a few stray entries that tie them together."""
    makers = [
        lambda: laplacian(rng.integers(2, 60)),
        lambda: box(rng.integers(2, 9), block=rng.integers(1, 6)),
        lambda: mesh(rng.integers(5, 3000), ordered=rng.random() < 0.7),
        lambda: scattered(rng.integers(1, 1500), rng.integers(1, 6)),
    ]
    parts = [makers[which]() for which in rng.integers(4, size=rng.integers(1, 4))]
    A = sp.block_diag(parts, format="csr")
    strays = rng.integers(A.shape[0], size=(2, rng.choice([0, 3, 300])))
    return A + sp.csr_array((np.ones(strays.shape[1]), tuple(strays)), shape=A.shape)


def test_patchworks_give_the_same_right_factor_on_any_number_of_threads():
    for seed in range(N_CASES // 50):
        rng = np.random.default_rng(seed)
        factor, dtype = [mcsparse.ichol0, mcsparse.ilu0][seed % 2], DTYPES[rng.integers(4)]
        A = dominant(patchwork(rng), dtype, rng, hermitian=factor is mcsparse.ichol0)
        serial, M = factor(A, schedule="serial"), factor(A, schedule="levels", workers=3)
        L, U = M.L, M.U
        assert_close(stored_mask(A).multiply(L @ U), A, dtype)
        x = random_values((A.shape[0], rng.choice([1, 1, 2, 9])), dtype, rng)
        assert_close(M @ (L @ (U @ x)), x, dtype)
        assert_close(M.T @ (U.T @ (L.T @ x)), x, dtype)
        assert_array_equal(M @ x, serial @ x, f"seed {seed}")
