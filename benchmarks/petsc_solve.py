"""PETSc's solvers, as one MPI rank of a trial of solve_peers.py. Assembly is not timed."""

import contextlib

from petsc4py import PETSc
from solve_peers import Solver, main

WORLD = PETSc.COMM_WORLD


def options(trial):
    """PETSc's options for a trial. Block Jacobi joins the ranks' ICC or ILU."""
    general, definite = trial.structure == "general", trial.structure == "definite"
    chosen = {
        "ICC/ILU": {"pc_type" if WORLD.size == 1 else "sub_pc_type": "ilu" if general else "icc"},
        "hypre": {"pc_type": "hypre"},
        "hypre HMIS": {
            "pc_type": "hypre",
            "pc_hypre_boomeramg_coarsen_type": "HMIS",
            "pc_hypre_boomeramg_interp_type": "ext+i",
            "pc_hypre_boomeramg_P_max": 4,
        },
        "GAMG": {"pc_type": "gamg"},
        "MUMPS": {
            "ksp_type": "preonly",
            "pc_type": "lu" if general else "cholesky",
            "pc_factor_mat_solver_type": "mumps",
        },
    }[trial.solver]
    if trial.rtol:
        chosen["ksp_norm_type"] = "unpreconditioned"
    return {"ksp_type": "cg" if definite else "gmres"} | chosen


class Petsc(Solver):
    tolerances = 1e-6, 1e-8, 1e-10

    def __init__(self, A, b, trial):
        n = len(b)
        start, stop = (n * rank // WORLD.size for rank in (WORLD.rank, WORLD.rank + 1))
        rows, size = A[start:stop], (stop - start, n)
        self.matrix = PETSc.Mat().createAIJ(
            (size, size), csr=(rows.indptr, rows.indices, rows.data)
        )
        self.matrix.setOption(PETSc.Mat.Option.SYMMETRIC, trial.structure != "general")
        self.matrix.setOption(PETSc.Mat.Option.SPD, trial.structure == "definite")
        self.x, self.b = self.matrix.createVecs()
        self.b.array = b[start:stop]
        for name, value in options(trial).items():
            PETSc.Options()[name] = value

    def set_up(self):
        self.ksp = PETSc.KSP().create()
        self.ksp.setOperators(self.matrix)
        self.ksp.setFromOptions()
        with contextlib.suppress(PETSc.Error):  # a matrix that it refuses counts as a failure
            self.ksp.setUp()
            self.ksp.setUpOnBlocks()

    def solve(self, rtol):
        self.ksp.setTolerances(rtol=rtol, atol=0)
        with contextlib.suppress(PETSc.Error):
            self.ksp.solve(self.b, self.x)
        self.iterations = self.ksp.its

    def answer(self):
        scatter, whole = PETSc.Scatter.toAll(self.x)
        scatter(self.x, whole)
        return whole.array.copy()

    def free(self):
        self.ksp.destroy()

    def slowest(self, seconds):
        times = PETSc.Vec().createMPI((1, WORLD.size))
        times.array[0] = seconds
        return times.max()[1]


main(Petsc, reports=WORLD.rank == 0)
