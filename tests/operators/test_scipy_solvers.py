"""The operators inside SciPy's own solvers."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from numpy.testing import assert_allclose
from scipy.optimize import newton_krylov
from sparse_oracles import laplacian, line, random_values

from mcsparse import ichol0, ilu0


def assert_solves_sooner(solver, A, b, **preconditioners):
    plain_steps, steps = [], []
    keywords = {"callback_type": "pr_norm"} if solver is sla.gmres else {}
    solver(A, b, rtol=1e-10, callback=plain_steps.append, **keywords)
    x, info = solver(A, b, rtol=1e-10, callback=steps.append, **keywords, **preconditioners)
    assert info == 0
    assert np.linalg.norm(A @ x - b) < 1e-7 * np.linalg.norm(b)
    assert len(steps) < len(plain_steps)


def convection():
    return sp.csr_array(sp.kronsum(line(25, -1.3, 2.0, -0.7), line(25), format="csr"))


@pytest.mark.parametrize("solver", [sla.cg, sla.minres])
@pytest.mark.parametrize("stored", [np.float64, np.float32])
def test_symmetric_solvers(solver, stored, rng):
    A = laplacian(25)
    assert_solves_sooner(solver, A, rng.random(625), M=ichol0(A, dtype=stored))


@pytest.mark.parametrize(
    "solver", [sla.gmres, sla.bicg, sla.bicgstab, sla.cgs, sla.lgmres, sla.gcrotmk]
)
@pytest.mark.parametrize("kind", [np.float64, np.complex128])
def test_general_solvers(solver, kind, rng):
    A = convection().astype(kind)
    assert_solves_sooner(solver, A, random_values(625, kind, rng), M=ilu0(convection()))


def test_qmr(rng):
    first, second = ilu0(convection()).split()
    assert_solves_sooner(sla.qmr, convection(), rng.random(625), M1=first, M2=second)


def test_lobpcg(rng):
    A = laplacian(20)
    values, _ = sla.lobpcg(A, rng.random((400, 3)), M=ichol0(A), largest=False, maxiter=80)
    assert_allclose(values, np.linalg.eigvalsh(A.toarray())[:3], rtol=1e-6)


def test_newton_krylov():
    A = laplacian(15)

    def residual(u):
        return A @ u + u**3 - 1

    u = newton_krylov(residual, np.ones(225), inner_M=ilu0(A), f_tol=1e-9, maxiter=50)
    assert abs(residual(u)).max() < 1e-9
