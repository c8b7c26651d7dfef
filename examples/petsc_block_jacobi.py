"""mcsparse as PETSc's block Jacobi, beside PETSc's own. Run it alone or under mpiexec."""

import time

import scipy.sparse as sp
from petsc4py import PETSc

import mcsparse
from mcsparse.petsc import BlockJacobi


def distributed_laplacian(m):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m))
    first, stop = PETSc.Vec().createMPI(m * m).getOwnershipRange()
    rows = sp.kronsum(line, line, format="csr")[first:stop]
    return PETSc.Mat().createAIJ((m * m, m * m), csr=(rows.indptr, rows.indices, rows.data))


def report(label, A, method, context=None):
    ksp = PETSc.KSP().create()
    ksp.setOperators(A)
    ksp.setType(method)
    ksp.setTolerances(rtol=1e-8)
    ksp.getPC().setType("python" if context else "bjacobi")
    if context:
        ksp.getPC().setPythonContext(context)
    x, b = A.createVecs()
    b.set(1)
    PETSc.COMM_WORLD.barrier()
    start = time.perf_counter()
    ksp.solve(b, x)
    seconds = time.perf_counter() - start
    PETSc.Sys.Print(f"{method:5}{label:10}{ksp.getIterationNumber():5} iterations{seconds:8.3f} s")


A = distributed_laplacian(500)
for method, factor in ("cg", mcsparse.ichol0), ("bicg", mcsparse.ilu0):
    report("PETSc", A, method)
    report("mcsparse", A, method, BlockJacobi(factor))
