"""Run by test_petsc.py under mpiexec. Prints one line of JSON."""

import json

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

import mcsparse
from mcsparse.petsc import BlockJacobi


def distributed(A):
    first, stop = PETSc.Vec().createMPI(A.shape[0]).getOwnershipRange()
    rows = sp.csr_array(A)[first:stop]
    return PETSc.Mat().createAIJ(A.shape, csr=(rows.indptr, rows.indices, rows.data))


def grid(wind):
    line = sp.diags_array([-1 - wind, 2 + wind, -1], offsets=[-1, 0, 1], shape=(40, 40))
    return sp.kronsum(line, line, format="csr")


def solver(method, context=None):
    ksp = PETSc.KSP().create()
    ksp.setType(method)
    ksp.setTolerances(rtol=1e-8)
    ksp.getPC().setType("python" if context else "bjacobi")
    if context:
        ksp.getPC().setPythonContext(context)
    return ksp


def iterations(ksp, A):
    x, b = A.createVecs()
    b.set(1)
    ksp.setOperators(A)
    ksp.solve(b, x)
    assert (A * x - b).norm() < 1e-5 * b.norm()
    return ksp.getIterationNumber()


def counts(method, factor, wind):
    """For a matrix, for new values on its pattern, and for a new pattern."""
    result = []
    for ksp in solver(method), solver(method, BlockJacobi(factor)):
        A = distributed(grid(wind))
        result.append([iterations(ksp, A)])
        A.shift(1.0)
        result[-1].append(iterations(ksp, A))
        result[-1].append(iterations(ksp, distributed(grid(wind) @ grid(wind) + 9 * grid(0.0))))
    return result


def after_a_breakdown(method, is_nested):
    """Only the last rank's block has a zero pivot. Then the matrix is mended."""
    A = distributed(sp.diags_array(np.r_[np.ones(9), 2]))
    A.shift(-2.0)
    context = BlockJacobi(mcsparse.ilu0)
    ksp = solver(method, context)
    ksp.setOperators(A)
    if is_nested:
        ksp.getPC().setType("asm")
        ksp.getPC().setASMOverlap(0)
        ksp.setUp()
        inner = ksp.getPC().getASMSubKSP()[0].getPC()
        inner.setType("python")
        inner.setPythonContext(context)
    x, b = A.createVecs()
    b.set(1)
    ksp.solve(b, x)
    assert ksp.getConvergedReason() == PETSc.KSP.ConvergedReason.DIVERGED_PCSETUP_FAILED
    assert not np.isfinite(x.norm())
    is_last = PETSc.COMM_WORLD.rank == 1
    assert isinstance(context.error, mcsparse.ZeroPivotError) == is_last
    A.shift(3.0)
    return iterations(solver(method, context), A)


results = {
    "ranks": PETSc.COMM_WORLD.size,
    "counts": [
        counts("cg", mcsparse.ichol0, 0.0),
        counts("gmres", mcsparse.ilu0, 0.5),
        counts("bicg", mcsparse.ilu0, 0.1),
    ],
    "after a breakdown": [
        after_a_breakdown(method, is_nested)
        for method in ("cg", "gmres", "bcgs")
        for is_nested in (False, True)
    ],
}
PETSc.Sys.Print(json.dumps(results))
