"""Fourteen kinds of sparse linear system, with physical loads: `build(name, size, variant)`.

`size` multiplies the number of rows. Variant 0 is the published problem; any other seeds a
distorted mesh and other coefficients. A load such as `A @ random` would hide the smooth error that
makes these systems hard.
"""

from pathlib import Path

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.ndimage import gaussian_filter
from scipy.spatial import Delaunay, KDTree
from skfem.helpers import curl, dd, ddot, dot, grad, trace
from skfem.models.elasticity import lame_parameters, linear_elasticity
from skfem.models.general import divergence
from skfem.models.poisson import laplace, unit_load, vector_laplace


class Choices:
    """What a size and a variant make of a problem's cell counts, coefficients and mesh."""

    def __init__(self, size, variant):
        self.size, self.variant, self.rng = size, variant, np.random.default_rng(variant)

    def cells(self, *counts):
        return tuple(max(2, round(count * self.size ** (1 / len(counts)))) for count in counts)

    def near(self, value, factor):
        """The value itself, or in a variant one within this factor of it."""
        return value * factor ** self.rng.uniform(-1, 1) if self.variant else value

    def unit_mesh(self, kind, *counts):
        """A mesh of the unit square or cube. A variant moves its interior points."""
        cells = self.cells(*counts)
        mesh = kind.init_tensor(*(np.linspace(0, 1, m + 1) for m in cells))
        return kind(self.jitter(mesh.p, 0.2 / max(cells)), mesh.t) if self.variant else mesh

    def jitter(self, points, distance):
        inside = ((points > 0) & (points < 1)).all(axis=0)
        return points + inside * self.rng.uniform(-distance, distance, points.shape)

    def smooth_field(self, shape, lengths):
        """A normal field of unit variance, correlated over these numbers of cells."""
        field = gaussian_filter(self.rng.standard_normal(shape), lengths, mode="wrap")
        return (field - field.mean()) / field.std()


def triangles(choose):
    """Poisson, P1 on Delaunay triangles, random numbering"""
    axes = [np.linspace(0, 1, m) for m in choose.cells(640, 640)]
    points = np.reshape(np.meshgrid(*axes), (2, -1))
    points = choose.jitter(points, choose.near(0.35, 1.3) / len(axes[0]))
    mesh = skfem.MeshTri(points, np.ascontiguousarray(Delaunay(points.T).simplices.T))
    basis = skfem.Basis(mesh, skfem.ElementTriP1(), intorder=1)
    free = choose.rng.permutation(np.flatnonzero(((points > 0) & (points < 1)).all(axis=0)))
    return laplace.assemble(basis)[free][:, free], unit_load.assemble(basis)[free]


def tetrahedra(choose):
    """Poisson, P2 tetrahedra"""
    basis = skfem.Basis(
        choose.unit_mesh(skfem.MeshTet, 30, 30, 30), skfem.ElementTetP2(), intorder=2
    )
    return _held_at_boundary(basis, laplace, unit_load)


def groundwater(choose):
    """Groundwater, 2-D finite volumes"""
    shape = choose.cells(769, 769)
    field = choose.smooth_field(shape, choose.near(shape[0] / 96, 2))
    return finite_volumes(np.exp(choose.near(3, 1.2) * field), (1, 1))


def reservoir(choose):
    """Reservoir, 3-D with layers and flat cells"""
    shape = choose.cells(140, 120, 40)
    field = choose.smooth_field(shape, (shape[0] / 24, shape[0] / 24, 1))
    field = 0.8 * field + 0.6 * choose.rng.standard_normal(shape[2])
    return finite_volumes(np.exp(choose.near(3, 1.2) * field), (1, 1, choose.near(0.1, 2)))


def inclusions(choose):
    """Inclusions of contrast 1e6, 3-D"""
    shape = choose.cells(80, 80, 80)
    inside = choose.smooth_field(shape, choose.near(shape[0] / 50, 1.5)) > 1.3
    return finite_volumes(np.where(inside, choose.near(1e6, 10), 1.0), (1, 1, 1))


def anisotropy(choose):
    """Rotated anisotropy of 1e-3, Q1"""
    angle, weak = choose.near(np.pi / 6, 2), choose.near(1e-3, 3)

    @skfem.BilinearForm
    def diffusion(u, v, _):
        along_u, along_v = (np.cos(angle) * f.grad[0] + np.sin(angle) * f.grad[1] for f in (u, v))
        return weak * dot(grad(u), grad(v)) + (1 - weak) * along_u * along_v

    basis = skfem.Basis(
        choose.unit_mesh(skfem.MeshQuad, 512, 512), skfem.ElementQuad1(), intorder=2
    )
    return _held_at_boundary(basis, diffusion, unit_load)


def neighbours(choose):
    """Nearest-neighbour graph with a few labels"""
    (n,), k = choose.cells(300_000), round(choose.near(8, 1.3))
    points = choose.rng.random((n, 2))
    distance, nearest = (found[:, 1:] for found in KDTree(points).query(points, k + 1))
    weights = np.exp(-((distance / distance[:, -1:]) ** 2))
    graph = sp.csr_array((weights.ravel(), nearest.ravel(), k * np.arange(n + 1)), shape=(n, n))
    graph = graph.maximum(graph.T)
    count, part = sp.csgraph.connected_components(graph)
    labelled = np.zeros(n)
    labelled[: max(2, n // 3000)] = 1
    labelled[np.bincount(part, labelled, count)[part] == 0] = 1  # or an island would float
    labels = np.where(points[:, 0] + 0.2 * np.sin(6 * points[:, 1]) > 0.5, 1.0, -1.0)
    return sp.diags_array(graph.sum(axis=1) + labelled) - graph, labelled * labels


def beam2d(choose):
    """Cantilever beam, 2-D, Q1"""
    return _cantilever(choose, skfem.MeshQuad, skfem.ElementQuad1(), 1000, 100)


def beam3d(choose):
    """Cantilever beam, 3-D, Q1"""
    return _cantilever(choose, skfem.MeshHex, skfem.ElementHex1(), 135, 16, 16)


def plate(choose):
    """Clamped plate, Morley"""
    poisson = choose.near(0.3, 1.4)

    @skfem.BilinearForm
    def bending(u, v, _):
        return (1 - poisson) * ddot(dd(u), dd(v)) + poisson * trace(dd(u)) * trace(dd(v))

    mesh = choose.unit_mesh(skfem.MeshTri, 182, 182)
    basis = skfem.Basis(mesh, skfem.ElementTriMorley(), intorder=2)
    return _held_at_boundary(basis, bending, unit_load)


def curlcurl(choose):
    """Curl-curl plus mass, Nédélec tetrahedra"""
    mass = choose.near(1.0, 10)
    form = skfem.BilinearForm(lambda u, v, _: dot(curl(u), curl(v)) + mass * dot(u, v))
    current = skfem.LinearForm(lambda v, w: dot(np.sin(3 * w.x[[1, 2, 0]]) + w.x**2, v))
    basis = skfem.Basis(
        choose.unit_mesh(skfem.MeshTet, 24, 24, 24), skfem.ElementTetN0(), intorder=2
    )
    return _held_at_boundary(basis, form, current)


def recirculation(choose):
    """Recirculating flow, SUPG"""
    mesh, diffusion = choose.unit_mesh(skfem.MeshQuad, 512, 512), choose.near(5e-4, 3)
    basis = skfem.Basis(mesh, skfem.ElementQuad1(), intorder=2)
    x, y = 2 * np.asarray(basis.global_coordinates()) - 1
    wind = np.array([2 * y * (1 - x**2), -2 * x * (1 - y**2)])
    speed, h = np.linalg.norm(wind, axis=0), mesh.nelements**-0.5
    peclet = speed * h / (2 * diffusion)
    tau = h / (2 * speed) * (1 / np.tanh(peclet) - 1 / peclet)

    @skfem.BilinearForm
    def transport(u, v, _):
        upwinded = v + tau * dot(wind, grad(v))
        return diffusion * dot(grad(u), grad(v)) + dot(wind, grad(u)) * upwinded

    A, hot_wall = transport.assemble(basis), 1.0 * (mesh.p[0] == 1)
    return skfem.condense(A, -A @ hot_wall, D=basis.get_dofs(), expand=False)


def stokes(choose):
    """Stokes, Taylor-Hood"""
    mesh = choose.unit_mesh(skfem.MeshTri, 128, 128)
    velocity = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()), intorder=2)
    B = -divergence.assemble(velocity, velocity.with_element(skfem.ElementTriP1()))
    viscous = choose.near(1.0, 10) * vector_laplace.assemble(velocity)
    A = sp.block_array([[viscous, B.T], [B, None]], format="csr")
    lid, flow = velocity.get_dofs(lambda x: x[1] == 1).all("u^1"), np.zeros(A.shape[0])
    flow[lid] = 1 - (2 * velocity.doflocs[0, lid] - 1) ** 4
    held = np.append(velocity.get_dofs().all(), velocity.N)  # and one pressure
    return skfem.condense(A, -A @ flow, D=held, expand=False)


def helmholtz(choose):
    """Helmholtz with a sponge, 20 points a wavelength"""
    m, _ = shape = choose.cells(420, 420)
    slowness = np.exp(0.1 * choose.smooth_field(shape, m / 16)) if choose.variant else 1.0
    edge = np.clip(10 * abs(np.linspace(-0.5, 0.5, m)) - 4, 0, None) ** 2
    squared = (2 * np.pi / choose.near(20, 1.3) * slowness) ** 2 * (1 + 1j * (edge + edge[:, None]))
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m))
    source = np.zeros(shape, complex)
    source[m // 3, m // 2] = 1
    return sp.kronsum(line, line, format="csr") - sp.diags_array(squared.ravel()), source.ravel()


def _held_at_boundary(basis, form, load):
    return skfem.condense(
        form.assemble(basis), load.assemble(basis), D=basis.get_dofs(), expand=False
    )


def finite_volumes(conductivity, spacing):
    """Two-point fluxes: heads of 1 and 0 at the ends of the first axis, and walls elsewhere."""
    cell, n = np.arange(conductivity.size).reshape(conductivity.shape), conductivity.size
    k, links = conductivity.ravel(), sp.csr_array((n, n))
    for axis, h in enumerate(spacing):
        low, high = (np.delete(cell, end, axis).ravel() for end in (-1, 0))
        links += sp.csr_array((2 / (1 / k[low] + 1 / k[high]) / h**2, (low, high)), shape=(n, n))
    links += links.T
    inlet, outlet = (2 * k * np.isin(cell.ravel(), cell[end]) / spacing[0] ** 2 for end in (0, -1))
    return sp.diags_array(links.sum(axis=1) + inlet + outlet) - links, inlet


def _cantilever(choose, kind, element, *counts):
    """A beam of equal cells under its own weight. In a variant, its stiffness varies smoothly."""
    cells, d = choose.cells(*counts), len(counts)
    one_cell = kind.init_tensor(*([0.0, side] for side in [choose.near(1.0, 1.5), 1.0, 1.0][:d]))
    form = linear_elasticity(*lame_parameters(1.0, choose.near(0.3, 1.4)))
    local = form.assemble(skfem.Basis(one_cell, skfem.ElementVector(element))).toarray()
    node = np.arange(np.prod(np.add(cells, 1)), dtype=np.int32).reshape(np.add(cells, 1))
    corners = [node[tuple(slice(o, o + m) for o, m in zip(offset, cells, strict=True))].ravel()
               for offset in (one_cell.p.T > 0).astype(int)]  # fmt: skip
    dofs = (d * np.transpose(corners)[:, :, None] + np.arange(d, dtype=np.int32)).reshape(
        -1, len(local)
    )
    stiffness = (
        np.exp(choose.smooth_field(cells, cells[1] / 4)) if choose.variant else np.ones(cells)
    )
    rows, columns = np.repeat(dofs, len(local)), np.tile(dofs, len(local)).ravel()
    A = sp.csr_array((np.outer(stiffness, local).ravel(), (rows, columns)))
    weight, held = -np.bincount(dofs[:, 1::d].ravel(), minlength=A.shape[0]), d * node[0].size
    return A[held:, held:], weight[held:] / weight.size


DIFFUSION = triangles, tetrahedra, groundwater, reservoir, inclusions, anisotropy, neighbours
OTHERS = beam2d, beam3d, plate, curlcurl, recirculation, stokes, helmholtz
PROBLEMS = {make.__name__: make for make in DIFFUSION + OTHERS}


def build(name, size=1.0, variant=0):
    """(A, b) for the named problem: A is canonical CSR with 32-bit indices."""
    A, b = PROBLEMS[name](Choices(size, variant))
    A = sp.csr_array(A)
    A.sum_duplicates()
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
    return A, b.astype(A.dtype)


def save(stem, A, b):
    """Write STEM.npz and STEM.b.npy."""
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    np.save(f"{stem}.b.npy", b)
    sp.save_npz(f"{stem}.npz", A, compressed=False)


def load(stem):
    return sp.load_npz(f"{stem}.npz"), np.load(f"{stem}.b.npy")
