"""SciPy's cg and gmres, with and without an mcsparse preconditioner."""

import time

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg, gmres

import mcsparse


def grid_operator(m, wind):
    """Diffusion on an m x m grid, with convection along both axes."""
    line = sp.diags_array([-1 - wind, 2 + wind, -1], offsets=[-1, 0, 1], shape=(m, m))
    return sp.kronsum(line, line, format="csr")


def report(label, A, solver):
    b, steps = A @ np.random.default_rng(0).random(A.shape[0]), []
    start = time.perf_counter()
    x = solver(A, b, rtol=1e-8, callback=lambda _: steps.append(1))
    seconds = time.perf_counter() - start
    residual = np.linalg.norm(A @ x - b) / np.linalg.norm(b)
    print(f"  {label:18}{len(steps):6} iterations{seconds:8.3f} s   residual {residual:.0e}")


def scipy_solver(solver, factor=None, **options):
    return lambda A, b, **common: solver(A, b, M=factor and factor(A), **options, **common)[0]


def one_call(A, b, **common):
    return mcsparse.solve(A, b, **common).x


print("Diffusion, 90,000 unknowns")
A = grid_operator(300, wind=0.0)
report("cg", A, scipy_solver(cg))
report("cg + ichol0", A, scipy_solver(cg, mcsparse.ichol0))
report("mcsparse.solve", A, one_call)

print("Convection and diffusion, 40,000 unknowns")
A = grid_operator(200, wind=0.5)
report("gmres", A, scipy_solver(gmres, callback_type="pr_norm"))
report("gmres + ilu0", A, scipy_solver(gmres, mcsparse.ilu0, callback_type="pr_norm"))
report("mcsparse.solve", A, one_call)
