"""Compare preconditioners on a diffusion problem of high contrast, and draw convergence.png."""

import time

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import cg

import mcsparse

# Flow from left to right, through cells of which some conduct a million times better.
m = 100
is_inclusion = gaussian_filter(np.random.default_rng(0).standard_normal((m, m)), 2) > 0.1
resistance = np.where(is_inclusion, 1e-6, 1.0).ravel()
step, same = sp.eye_array(m - 1, m, k=1) - sp.eye_array(m - 1, m), sp.eye_array(m)
gradient = sp.vstack([sp.kron(step, same), sp.kron(same, step)], format="csr")
inlet, outlet = (1.0 * (np.arange(m * m) % m == side) for side in (0, m - 1))
A = gradient.T @ sp.diags_array(2 / (abs(gradient) @ resistance)) @ gradient
A = sp.csr_array(A + sp.diags_array(inlet + outlet))
exact = mcsparse.solve(A, inlet).x

preconditioners = {
    "ichol0(A)": lambda: mcsparse.ichol0(A),
    "ichol(A, fill=2)": lambda: mcsparse.ichol(A, fill=2),
    "icholt(A)": lambda: mcsparse.icholt(A),
    "rchol(A)": lambda: mcsparse.rchol(A),
}


def errors_of_cg(M):
    errors = [1.0]
    cg(
        A,
        inlet,
        M=M,
        rtol=1e-6,
        maxiter=500,
        callback=lambda x: errors.append(abs(x - exact).max()),
    )
    return errors


figure, axes = plt.subplots(layout="constrained")
for name, make in preconditioners.items():
    start = time.perf_counter()
    errors = errors_of_cg(make())
    label = f"{name}: {len(errors) - 1} iterations, {1e3 * (time.perf_counter() - start):.0f} ms"
    print(f"{label}, error {errors[-1]:.0e}")
    axes.semilogy(errors, label=label)
axes.set(xlabel="CG iteration", ylabel="Error", title=f"Inclusions of contrast 1e6, {m} x {m}")
axes.legend()
figure.savefig("convergence.png", dpi=150)
