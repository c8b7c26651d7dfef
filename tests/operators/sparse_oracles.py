"""Test matrices, and factorizations written the slow and obvious way."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay


def line(m, below=-1.0, centre=2.0, above=-1.0):
    return sp.diags_array([below, centre, above], offsets=[-1, 0, 1], shape=(m, m), format="csr")


def laplacian(m):
    return sp.csr_array(sp.kronsum(line(m), line(m), format="csr"))


def box(m, block=1):
    square = sp.kron(line(m), line(m), format="csr")
    return sp.kron(sp.kron(square, line(4), format="csr"), np.ones((block, block)), format="csr")


def mesh(n, ordered=True):
    indptr, indices = Delaunay(np.random.default_rng(1).random((n, 2))).vertex_neighbor_vertices
    graph = sp.csr_array((np.ones(len(indices)), indices, indptr))
    order = reverse_cuthill_mckee(graph, symmetric_mode=True) if ordered else np.arange(n)
    return graph[order][:, order]


def arrow(n, position):
    spoke = sp.csr_array((np.ones(n), (np.arange(n), np.full(n, position))), shape=(n, n))
    return spoke + spoke.T + line(n)


def scattered(n, per_row):
    rows, columns = np.random.default_rng(2).integers(n, size=(2, n * per_row))
    return sp.csr_array((np.ones(len(rows)), (rows, columns)), shape=(n, n))


# Between them, these reach every kind of run, every unrolled row length and the search paths.
PATTERNS = {
    "diagonal": lambda: sp.eye_array(40, format="csr"),
    "stencil": lambda: laplacian(37),
    "7-point": lambda: sp.kronsum(line(19), laplacian(7), format="csr"),
    "skewed star": lambda: sp.diags_array([1.0] * 5, offsets=[-7, -1, 0, 1, 9], shape=(300, 300)),
    "unchained": lambda: sp.kron(laplacian(6), sp.eye_array(30), format="csr"),
    "band": lambda: sp.diags_array([1.0] * 23, offsets=range(-11, 12), shape=(300, 300)),
    "box": lambda: box(12),
    "blocks": lambda: box(5, block=3),
    "mesh": lambda: mesh(5000),
    "shuffled mesh": lambda: mesh(900, ordered=False),
    "scattered": lambda: scattered(1500, 9),
    "arrow first": lambda: arrow(400, 0),
    "arrow middle": lambda: arrow(400, 200),
    "arrow last": lambda: arrow(400, 399),
    "arrow of nodes": lambda: sp.kron(arrow(300, 0), np.ones((3, 3)), format="csr"),
}


def random_values(shape, dtype, rng):
    values = rng.uniform(-1, 1, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(-1, 1, shape)
    return values.astype(dtype)


def dominant(pattern, dtype, rng, hermitian=False):
    """Random values on the pattern, with a diagonal that rules out a breakdown."""
    A = sp.csr_array(PATTERNS[pattern]() if isinstance(pattern, str) else pattern)
    A = sp.csr_array((random_values(A.nnz, dtype, rng), A.indices, A.indptr), shape=A.shape)
    if hermitian:
        A = A + A.conj().T
    A = sp.csr_array(A + sp.diags_array(1.2 * abs(A).sum(axis=1) + 1), dtype=dtype)
    A.sum_duplicates()
    return A


def stored_mask(A):
    return sp.csr_array((np.ones(A.nnz), A.indices, A.indptr), shape=A.shape)


def tolerance(dtype):
    return 200 * np.finfo(dtype).eps


def assert_close(found, wanted, dtype=np.float64):
    assert found.shape == wanted.shape
    assert abs(found - wanted).max() <= tolerance(dtype) * abs(wanted).max()


def assert_equal_on_pattern(M, A):
    A = A[M.row_perm][:, M.col_perm]
    assert_close(stored_mask(A).multiply(M.L @ M.U), A, M.dtype)


def textbook_lu(A, modified=0.0):
    """Strict L and U in one dense array, by Gaussian elimination that drops the fill."""
    factors, kept = A.toarray(), stored_mask(A).toarray() > 0
    for k in range(len(factors)):
        rest = slice(k + 1, None)
        factors[rest, k] /= factors[k, k]
        update = np.outer(factors[rest, k], factors[k, rest])
        dropped = np.where(kept[rest, rest], 0, update)
        factors[rest, rest] -= update - dropped + modified * np.diag(dropped.sum(axis=1))
    return factors
