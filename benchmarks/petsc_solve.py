"""The peer of bench_solve.py: mpiexec -n RANKS python petsc_solve.py FOLDER RTOL.

Solves FOLDER's system with CG + ICC if it is symmetric, else GMRES + ILU; block Jacobi joins the
ranks. Assembly is not timed. The test is on the unpreconditioned residual, as in mcsparse.
"""

import contextlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

folder, rtol = Path(sys.argv[1]), float(sys.argv[2])
A, b = sp.load_npz(folder / "A.npz"), np.load(folder / "b.npy")
symmetric = abs(A - A.T).max() <= 1e-14 * abs(A).max()
world, n = PETSc.COMM_WORLD, len(b)
start, stop = (n * rank // world.size for rank in (world.rank, world.rank + 1))
rows, size = A[start:stop], (stop - start, n)
matrix = PETSc.Mat().createAIJ((size, size), csr=(rows.indptr, rows.indices, rows.data))
x, rhs = matrix.createVecs()
rhs.array = b[start:stop]
PETSc.Options()["pc_type" if world.size == 1 else "sub_pc_type"] = "icc" if symmetric else "ilu"


def timed_solve():
    """(the slowest rank's seconds, iterations)"""
    ksp = PETSc.KSP().create()
    ksp.setOperators(matrix)
    ksp.setType("cg" if symmetric else "gmres")
    ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
    ksp.setTolerances(rtol=rtol, atol=0)
    ksp.setFromOptions()
    seconds = PETSc.Vec().createMPI((1, world.size))
    world.barrier()
    begin = time.perf_counter()
    with contextlib.suppress(PETSc.Error):  # it refuses some matrices, which count as failures
        ksp.solve(rhs, x)
    seconds.array[0] = time.perf_counter() - begin
    iterations = ksp.its
    ksp.destroy()
    return seconds.max()[1], iterations


runs = [timed_solve()]
while sum(seconds for seconds, _ in runs) < (2.0 if len(runs) < 2 else 0.3):
    runs.append(timed_solve())
converged = (matrix * x - rhs).norm() <= 2 * rtol * rhs.norm()
if world.rank == 0:
    (folder / "result.json").write_text(json.dumps(min(runs) if converged else None))
