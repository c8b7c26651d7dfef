"""A preconditioned solve and a batch of tridiagonal systems, on an NVIDIA GPU."""

import sys

import cupy as cp
import scipy.sparse as sp
from cupyx.scipy.sparse import csr_matrix
from cupyx.scipy.sparse.linalg import cg

import mcsparse

if not cp.cuda.is_available():
    print("This example needs a GPU.")
    sys.exit()

m = 300
line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m))
A, b = csr_matrix(sp.kronsum(line, line, format="csr")), cp.ones(m * m)


def report(label, x, iterations):
    residual = float(cp.linalg.norm(b - A @ x) / cp.linalg.norm(b))
    print(f"  {label:24}{iterations:5} iterations, residual {residual:.0e}")


print(f"Poisson's equation on a {m} x {m} grid")
for label, M in ("CuPy's cg", None), ("CuPy's cg with ichol0", mcsparse.ichol0(A)):
    steps = []
    x, _ = cg(A, b, rtol=1e-8, M=M, callback=steps.append)
    report(label, x, len(steps))
solution = mcsparse.solve(A, b)
report("mcsparse.solve", solution.x, solution.iterations)

print("An implicit step of cooling along 10,000 rods, each with its own loss of heat")
before = cp.random.random((10_000, 64))
diagonal = 3 + cp.random.random((10_000, 1)) * cp.ones(64)
after = mcsparse.solve_tridiagonal(-1, diagonal, -1, before, axis=1)
residual = diagonal * after - before
residual[:, 1:] -= after[:, :-1]
residual[:, :-1] -= after[:, 1:]
print(f"  largest residual {float(abs(residual).max()):.0e}")
