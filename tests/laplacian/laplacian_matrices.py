"""Diffusion problems and graph Laplacians, and CG judged by its error."""

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay


def laplacian(n, heads, tails, weights):
    links = sp.csr_array((weights * (heads != tails), (heads, tails)), shape=(n, n))
    links = links + links.T
    return sp.csr_array(sp.diags_array(links.sum(axis=1)) - links)


def grounded(A, rows=slice(1), amount=1.0):
    ground = np.zeros(A.shape[0])
    ground[rows] = amount
    return sp.csr_array(A + sp.diags_array(ground))


def finite_volumes(conductivity, weights=(1, 1, 1)):
    """The singular Laplacian of two-point fluxes between cells."""
    cell, k = np.arange(conductivity.size).reshape(conductivity.shape), conductivity.ravel()
    A = sp.csr_array((k.size, k.size))
    for axis in range(cell.ndim):
        low, high = (np.delete(cell, end, axis).ravel() for end in (-1, 0))
        A = A + laplacian(k.size, low, high, 2 * weights[axis] / (1 / k[low] + 1 / k[high]))
    return A


def field(rng, *shape):
    smooth = gaussian_filter(rng.standard_normal(shape), 1.5)
    return smooth / smooth.std()


def triangles(rng, n):
    """P1 elements on random points, whose obtuse angles give some positive entries."""
    points = rng.random((n, 2))
    points += 0.03 * np.sin(9 * points[:, ::-1])
    corners = Delaunay(points).simplices
    points[:, 0] += 0.3 * points[:, 1]
    A = sp.csr_array((n, n))
    for k in range(3):
        apex, left, right = np.roll(corners, k, axis=1).T
        u, v = points[left] - points[apex], points[right] - points[apex]
        area = abs(u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0])
        A = A + laplacian(n, left, right, (u * v).sum(axis=1) / area / 2)
    return A


def power_law(rng, n):
    new = np.repeat(np.arange(1, n), 3)
    old = (new * rng.random(len(new)) ** 4).astype(int)
    return laplacian(n, new, old, np.exp(rng.standard_normal(len(new))))


def shuffled(rng, A):
    order = rng.permutation(A.shape[0])
    return sp.csr_array(A[order][:, order])


DEFINITE = {
    "line": lambda rng: grounded(finite_volumes(np.exp(2 * field(rng, 3000)))),
    "groundwater": lambda rng: grounded(finite_volumes(np.exp(3 * field(rng, 90, 80))), slice(80)),
    "layers": lambda rng: grounded(finite_volumes(np.exp(field(rng, 20, 18, 12)), (1, 1, 100))),
    "inclusions": lambda rng: grounded(
        finite_volumes(np.where(field(rng, 16, 16, 16) > 1, 1e7, 1.0)), slice(256)
    ),
    "triangles": lambda rng: grounded(triangles(rng, 5000), slice(20)),
    "power law": lambda rng: grounded(power_law(rng, 1500)),
    "penalty rows": lambda rng: grounded(finite_volumes(np.ones((70, 70))), slice(70), 1e30),
    "short time step": lambda rng: grounded(finite_volumes(np.ones((50, 50))), slice(None), 30.0),
    "many parts": lambda rng: sp.block_diag(
        [grounded(finite_volumes(np.ones((1 + k % 7, 1 + k % 5)))) for k in range(60)], "csr"
    ),
}


def iterations(A, M, b, x=None, error=1e-6):
    """How many steps CG needs to come within `error` of the solution `x`."""
    x = spsolve(sp.csc_array(A), b) if x is None else x
    found, r, p, rho = 0 * b, b, 0 * b, 1.0
    for count in range(1, 300):
        z = M @ r
        rho, previous = np.vdot(r, z), rho
        p = z + rho / previous * p
        q = A @ p
        step = rho / np.vdot(p, q)
        found, r = found + step * p, r - step * q
        if abs(found - x).max() <= error * abs(x).max():
            return count
    return np.inf
