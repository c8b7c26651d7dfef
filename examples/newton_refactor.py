"""Newton's method on Bratu's equation, with one analysis and a refactorization at each step.

-laplace(u) = 6 exp(u) on the unit square, u = 0 on its boundary
"""

import numpy as np
import scipy.sparse as sp

import mcsparse

m, strength = 200, 6.0
line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m)) * (m + 1) ** 2
laplacian = sp.kronsum(line, line, format="csr")

u = np.zeros(m * m)
M = mcsparse.ichol0(laplacian, modified=0.97)
for step in range(20):
    source = strength * np.exp(u)
    residual = source - laplacian @ u
    error = np.linalg.norm(residual) / np.linalg.norm(source)
    if error < 1e-10:
        break
    jacobian = laplacian - sp.diags_array(source)
    M.refactor(jacobian)  # new values on the same pattern
    # Far from the solution, a rough Newton step is as good as an exact one.
    solution = mcsparse.solve(jacobian, residual, M=M, rtol=max(min(0.01, error), 1e-6))
    u += solution.x
    print(f"step {step}: residual {error:.1e}, {solution.iterations} {solution.method} iterations")
else:
    raise SystemExit("Newton's method did not converge")
print(f"converged; the peak of u is {u.max():.4f}")
