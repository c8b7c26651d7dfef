"""The heat equation on a square, by Peaceman and Rachford's alternating directions (ADI).

Each half step is implicit along one axis: one tridiagonal matrix, with every grid line as a
right-hand side. The matrix is factored once and solved along either axis, without a transpose.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
from scipy.fft import dstn, idstn

import mcsparse

n, steps, duration = 400, 200, 0.004
h, dt = 1 / (n + 1), duration / steps
r = dt / (2 * h**2)

x, y = np.meshgrid(*[np.arange(1, n + 1) * h] * 2, indexing="ij")
start = np.exp(-(((np.hypot(x - 0.5, y - 0.5) - 0.25) / 0.02) ** 2)) * (
    1.2 + np.cos(5 * np.arctan2(y - 0.5, x - 0.5))
)


def explicit_half_step(u, axis):
    """(I + r D) u, where D is the second difference with zero beyond the edges."""
    result = (1 - 2 * r) * u
    lines, source = result.swapaxes(0, axis), u.swapaxes(0, axis)
    lines[1:] += r * source[:-1]
    lines[:-1] += r * source[1:]
    return result


implicit = mcsparse.factor_tridiagonal(-r, np.full(n, 1 + 2 * r), -r)
u, clock = start, time.perf_counter()
for _ in range(steps):
    u = implicit.solve(explicit_half_step(u, axis=1), axis=0)
    u = implicit.solve(explicit_half_step(u, axis=0), axis=1)
seconds = time.perf_counter() - clock

# Sine waves decay independently, which gives the exact answer.
decay = np.exp(-duration * (np.pi * np.arange(1, n + 1)) ** 2)
error = abs(u - idstn(dstn(start, type=1) * np.outer(decay, decay), type=1)).max()
print(f"{steps} steps on {n} x {n} points in {seconds:.2f} s; largest error {error:.1e}")
assert error < 1e-4

figure, panels = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for panel, field, title in zip(panels, (start, u), ("t = 0", f"t = {duration}"), strict=True):
    figure.colorbar(panel.imshow(field.T, origin="lower", extent=(0, 1, 0, 1), cmap="inferno"))
    panel.set(title=title, xlabel="x", ylabel="y")
figure.savefig("adi_heat.png")
