"""Compare preconditioners on a diffusion problem, and draw convergence.png."""

import time

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp

import mcsparse

m = 200
line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m))
A = sp.kronsum(line, line, format="csr")
b = np.random.default_rng(0).standard_normal(m * m)

preconditioners = {
    "none": lambda: None,
    "IC(0), coloured": lambda: mcsparse.ichol0(A, ordering="color"),
    "IC(0)": lambda: mcsparse.ichol0(A),
    "IC(2)": lambda: mcsparse.ichol(A, fill=2),
    "modified IC(0)": lambda: mcsparse.ichol0(A, modified=0.99),
    "automatic": lambda: "auto",
}

mcsparse.solve(A, b)  # loads the kernels, so that the first timing is fair
figure, axes = plt.subplots(layout="constrained")
for name, make in preconditioners.items():
    start = time.perf_counter()
    solution = mcsparse.solve(A, b, M=make())
    label = (
        f"{name}: {solution.iterations} iterations, {1e3 * (time.perf_counter() - start):.0f} ms"
    )
    print(label)
    axes.semilogy(solution.residuals / solution.residuals[0], label=label)
axes.set(xlabel="CG iteration", ylabel="Relative residual", title=f"5-point Laplacian, {m} x {m}")
axes.legend()
figure.savefig("convergence.png", dpi=150)
