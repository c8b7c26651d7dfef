"""Model problems for the tests of `solve`."""

import functools

import numpy as np
import scipy.sparse as sp


def line(m, below=-1.0, centre=2.0, above=-1.0):
    return sp.diags_array([below, centre, above], offsets=[-1, 0, 1], shape=(m, m), format="csr")


def grid(m, dimensions=2, **stencil):
    kronsum = functools.partial(sp.kronsum, format="csr")
    return sp.csr_array(functools.reduce(kronsum, [line(m, **stencil)] * dimensions))


def shifted(A, shift):
    return sp.csr_array(A + shift * sp.eye_array(A.shape[0]))


def convection(m, peclet, dimensions=2):
    return grid(m, dimensions, below=-1.0 - peclet, above=-1.0 + peclet)


def neumann(m):
    A = grid(m)
    return sp.csr_array(A - sp.diags_array(A.sum(axis=1)))


def blocks(m):
    box = sp.kron(line(m, 1.0, 1.0, 1.0), line(m, 1.0, 1.0, 1.0), format="csr")
    return sp.csr_array(sp.kron(shifted(-box, 9), np.eye(3) + 0.2, format="csr"))


def shuffled(A, columns=True):
    order = np.random.default_rng(1).permutation(A.shape[0])
    return A[order][:, order] if columns else A[order]


def rescaled(A, decades):
    scale = sp.diags_array(10 ** np.random.default_rng(2).uniform(-decades, decades, A.shape[0]))
    return sp.csr_array(scale @ A @ scale)


def magnetic(m):
    return grid(m, below=-np.exp(0.3j), centre=2 + 0j, above=-np.exp(-0.3j))


def laplacian(m, dimensions=2, weights=None):
    """Of a grid graph. `weights` is given the numbers of each edge's two ends."""
    edges = sp.triu(grid(m, dimensions), 1, format="coo")
    values = np.ones(edges.nnz) if weights is None else weights(edges.row, edges.col)
    W = sp.csr_array((values, (edges.row, edges.col)), shape=edges.shape)
    return sp.csr_array(sp.diags_array((W + W.T).sum(axis=1)) - W - W.T)


def with_unit_rows(A, rows):
    """Boundary conditions by row replacement."""
    keep = np.ones(A.shape[0])
    keep[rows] = 0
    return sp.csr_array(sp.diags_array(keep) @ A + sp.diags_array(1 - keep))


def beam(m, stiffness):
    """Euler-Bernoulli elements over a length of 1, with a deflection and a slope at each node."""
    h = 1 / m
    element = [[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]
    element = stiffness / h**3 * np.outer([1, h, 1, h], [1, h, 1, h]) * element
    places = 2 * np.arange(m)[:, None] + np.arange(4)
    rows, columns = np.repeat(places, 4, axis=1).ravel(), np.tile(places, 4).ravel()
    return sp.csr_array((np.tile(element.ravel(), m), (rows, columns)))


def saddle(m):
    constraints = sp.kron(sp.eye_array(m * m // 4), [[1.0, -1.0, 2.0, 0.5]], format="csr")
    return sp.block_array([[grid(m), constraints.T], [constraints, None]], format="csr")


def arrow(m):
    n = m * m
    spoke = sp.coo_array((np.full(n, 1 / n), (np.zeros(n, int), np.arange(n))), shape=(n, n))
    return shifted(grid(m) + spoke + spoke.T, 0.01)


def random_dominant(n, per_row):
    rng = np.random.default_rng(3)
    return shifted(sp.random_array((n, n), density=per_row / n, rng=rng), per_row)


# name -> (matrix, the method that should solve it or None)
FAMILIES = {
    "poisson": (lambda: grid(20), "cg"),
    "negative": (lambda: -grid(20), "cg"),
    "negative band": (lambda: -(line(50) @ line(50)), "cg"),
    "blocks": (lambda: blocks(8), "cg"),
    "tridiagonal": (lambda: line(300), "cg"),
    "badly scaled": (lambda: rescaled(grid(15), 4), "cg"),
    "hermitian": (lambda: magnetic(15), "cg"),
    "arrow": (lambda: arrow(15), "cg"),
    "consistent singular": (lambda: neumann(15), None),
    "unused unknowns": (lambda: sp.block_diag([grid(10), 0 * line(2)], format="csr"), None),
    "mild convection": (lambda: convection(15, 0.5), None),
    "strong convection": (lambda: convection(20, 8), None),
    "helmholtz": (lambda: shifted(grid(15), -0.7), "gmres"),
    "damped helmholtz": (lambda: shifted(grid(15), -0.3 - 0.1j), None),
    "saddle point": (lambda: saddle(12), "gmres"),
    "shuffled rows": (lambda: shuffled(grid(12), columns=False), "gmres"),
}

# Large enough for two threads, and for each way of ordering and packing the split system.
LARGE = {
    "poisson": lambda: grid(110),
    "many slabs": lambda: shifted(grid(260), 0.6),
    "many scattered slabs": lambda: shuffled(shifted(grid(260), 0.6)),
    "cube": lambda: grid(22, 3),
    "blocks": lambda: blocks(36),
    "scattered": lambda: shuffled(grid(110)),
    "scattered pieces": lambda: shuffled(sp.block_diag([grid(50)] * 5, format="csr")),
    "scattered upwind": lambda: shuffled(sp.csr_array(sp.tril(grid(130)))),
    "convection": lambda: convection(110, 0.3),
    "hermitian blocks": lambda: sp.csr_array(sp.kron(magnetic(50), np.eye(2) + 0.2, format="csr")),
    "expander": lambda: random_dominant(8000, 8),
    "arrow": lambda: arrow(100),
    "tridiagonal": lambda: shifted(line(20_000), 1e-4),
}
