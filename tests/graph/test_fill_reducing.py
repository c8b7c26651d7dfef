"""Minimum degree and nested dissection, judged by the fill that SuperLU finds in their order."""

import os

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from mcsparse._cpu.graph.orderings import undirected
from mcsparse._sparse.ordering import amd, dissection

CASES = int(os.environ.get("MCSPARSE_TEST_CASES", "150"))
both = pytest.mark.parametrize("order", [amd, dissection])


def arrays(A):
    return A.indptr.astype(np.int32), A.indices.astype(np.int32)


def mesh(*shape):
    """The pattern of multilinear elements on a grid."""
    A = sp.eye_array(1)
    for m in shape:
        A = sp.kron(A, sp.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(m, m)), format="csr")
    return sp.csr_array(A)


def fill(A, p=None):
    """The entries of L in the order `p`, or else in SuperLU's minimum degree order."""
    A = A + A.T
    A = sp.csc_array(A + sp.diags_array(A.sum(axis=0) + 1))
    A, spec = (A, "MMD_AT_PLUS_A") if p is None else (A[p][:, p], "NATURAL")
    return splu(A, spec, diag_pivot_thresh=0, options={"SymmetricMode": True}).L.nnz


def random_pattern(rng):
    n = int(rng.choice([0, 1, 2, 5, 40, 150, 600, 3000]))
    m = int(n * rng.choice([0, 0.5, 1, 2, 6]))
    rows = (n * rng.random(m) ** rng.choice([1, 4])).astype(int)
    columns = (rows + rng.integers(0, rng.choice([20, n + 1]), m)) % max(n, 1)
    A = sp.csr_array((np.ones(m), (rows, columns)), shape=(n, n))
    if rng.random() < 0.5:
        A = A + A.T
    if rng.random() < 0.3:
        A = sp.csr_array(sp.kron(A + sp.eye_array(n), np.ones((2, 2)), format="csr"))
    return A


@both
def test_any_pattern_gets_a_permutation(rng, order):
    for _ in range(CASES):
        A = random_pattern(rng)
        p = order(*arrays(A))
        assert p.dtype == np.int32
        assert_array_equal(np.sort(p), np.arange(A.shape[0]))


def test_undirected_adds_the_transpose(rng):
    for _ in range(CASES):
        A = random_pattern(rng)
        indptr, indices = undirected(*arrays(A))
        found = sp.csr_array((np.ones(len(indices)), indices, indptr), shape=A.shape)
        assert (found != (A + A.T).sign()).nnz == 0


@both
@pytest.mark.parametrize("part", [sp.tril, sp.triu, sp.csr_array])
def test_fill_is_near_that_of_multiple_minimum_degree(order, part):
    A = sp.csr_array(sp.kron(mesh(50, 40), np.ones((2, 2)), format="csr"))
    assert fill(A, order(*arrays(sp.csr_array(part(A))))) < 1.1 * fill(A)


def test_a_forest_has_no_fill(rng):
    n = 2000
    children = np.flatnonzero(rng.random(n) < 0.95)[1:]
    A = sp.csr_array((np.ones(len(children)), (children, rng.integers(children))), shape=(n, n))
    assert fill(A, amd(*arrays(A))) == n + len(children)


def test_dissection_beats_minimum_degree_in_three_dimensions():
    A = mesh(16, 16, 16)
    assert fill(A, dissection(*arrays(A))) < 0.85 * fill(A, amd(*arrays(A)))


@both
def test_dense_rows_come_last(order):
    A = sp.lil_array(mesh(40, 40))
    A[[7, 900]] = 1
    assert_array_equal(order(*arrays(sp.csr_array(A)))[-2:], [7, 900])


def test_dissection_of_a_shuffled_mesh_ends_in_a_small_separator(rng):
    shuffle = rng.permutation(200 * 200)
    A = mesh(200, 200)[shuffle][:, shuffle]
    p = dissection(*arrays(A), 1)
    for workers in (2, 5):
        assert_array_equal(dissection(*arrays(A), workers), p)
    _, part = connected_components(A[p[:-300]][:, p[:-300]])
    assert np.bincount(part).max() < 0.7 * len(p)
