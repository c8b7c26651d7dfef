"""The sparse matrices that the benchmarks run on, by name."""

import functools
import os
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp
from harness import optional
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay


def _line(m, below=-1.0, centre=2.0, above=-1.0):
    return sp.diags_array([below, centre, above], offsets=[-1, 0, 1], shape=(m, m), format="csr")


def laplacian(m, dimensions):
    """The 5-point or 7-point stencil."""
    return functools.reduce(functools.partial(sp.kronsum, format="csr"), [_line(m)] * dimensions)


def box_stencil(m, block=1):
    """The 27-point stencil, with dense blocks in place of numbers if block > 1."""
    box = functools.reduce(functools.partial(sp.kron, format="csr"), [_line(m, 1.0, 1.0, 1.0)] * 3)
    return sp.kron(27 * sp.eye_array(m**3) - box, np.eye(block) + 0.2, format="csr")


def delaunay(n, ordered):
    """The slightly shifted graph Laplacian of a random triangulation, in RCM or random order."""
    points = np.random.default_rng(0).random((n, 2))
    indptr, indices = Delaunay(points).vertex_neighbor_vertices
    graph = sp.csr_array((np.ones(len(indices)), indices, indptr))
    if ordered:
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        graph = graph[order][:, order]
    return sp.diags_array(graph.sum(axis=1) + 1e-3) - graph


def convection_diffusion(m):
    """Upwind differences for a rotating flow."""
    y, x = (axis.ravel() for axis in np.mgrid[-1 : 1 : m * 1j, -1 : 1 : m * 1j])
    A, eye = laplacian(m, 2), sp.eye_array(m)
    backward = _line(m, -1.0, 1.0, 0.0)
    for speed, difference in [
        (2 * y * (1 - x**2), sp.kron(eye, backward, format="csr")),
        (-2 * x * (1 - y**2), sp.kron(backward, eye, format="csr")),
    ]:
        A += sp.diags_array(speed.clip(min=0)) @ difference
        A -= sp.diags_array(speed.clip(max=0)) @ difference.T
    return A


def elasticity(m):
    """Linear tetrahedra on a cube that is held at one face."""
    import skfem
    from skfem.models.elasticity import linear_elasticity

    mesh = skfem.MeshTet.init_tensor(*[np.linspace(0, 1, m)] * 3)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP1()), intorder=1)
    held = basis.get_dofs(lambda x: x[0] == 0)
    return skfem.condense(linear_elasticity().assemble(basis), D=held, expand=False)


def poisson(element):
    """On refined meshes in scikit-fem's own numbering, which puts each level's new nodes last."""
    import skfem
    from skfem.models.poisson import laplace

    mesh, shapes = {
        "P1": lambda: (skfem.MeshTri.init_circle(9), skfem.ElementTriP1()),
        "Q1": lambda: (skfem.MeshHex().refined(5), skfem.ElementHex1()),
        "P2": lambda: (skfem.MeshTet.init_ball(4), skfem.ElementTetP2()),
    }[element]()
    basis = skfem.Basis(mesh, shapes, intorder=2)
    return skfem.condense(laplace.assemble(basis), D=basis.get_dofs(), expand=False)


def _read(path):
    return scipy.io.mmread(path, spmatrix=False)


def catalogue():
    """Name -> function that makes the matrix. Includes the large files in $MCSPARSE_MATRICES."""
    makers = {
        "5-point 64^2": lambda: laplacian(64, 2),
        "5-point 300^2": lambda: laplacian(300, 2),
        "5-point 1000^2": lambda: laplacian(1000, 2),
        "7-point 100^3": lambda: laplacian(100, 3),
        "27-point 64^3": lambda: box_stencil(64),
        "27-point 32^3, 3x3 blocks": lambda: box_stencil(32, block=3),
        "Delaunay, RCM order": lambda: delaunay(400_000, ordered=True),
        "Delaunay, random order": lambda: delaunay(400_000, ordered=False),
        "convection 500^2": lambda: convection_diffusion(500),
    }
    if optional("skfem"):
        makers["elasticity 25^3"] = lambda: elasticity(25)
        for name in "P1 triangles", "Q1 hexahedra", "P2 tetrahedra":
            makers[name] = functools.partial(poisson, name[:2])
    for folder in filter(None, os.environ.get("MCSPARSE_MATRICES", "").split(os.pathsep)):
        for path in sorted(Path(folder).glob("*.mtx*")):
            if scipy.io.mminfo(path)[0] > 3000:
                makers[path.name.partition(".")[0]] = functools.partial(_read, path)
    return {name: functools.partial(_canonical, make) for name, make in makers.items()}


def _canonical(make):
    A = sp.csr_array(make())
    A.sum_duplicates()
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
    return A
