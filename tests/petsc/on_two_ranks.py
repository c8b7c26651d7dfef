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


def fails_on_every_rank():
    """Only the last rank's block breaks down."""
    A = distributed(sp.diags_array(np.r_[np.ones(9), -1]))
    try:
        iterations(solver("cg", BlockJacobi(mcsparse.ichol0)), A)
    except (PETSc.Error, np.linalg.LinAlgError):
        PETSc.COMM_WORLD.barrier()
        return True
    return False


results = {
    "ranks": PETSc.COMM_WORLD.size,
    "counts": [
        counts("cg", mcsparse.ichol0, 0.0),
        counts("gmres", mcsparse.ilu0, 0.5),
        counts("bicg", mcsparse.ilu0, 0.1),
    ],
    "fails on every rank": fails_on_every_rank(),
}
PETSc.Sys.Print(json.dumps(results))
