"""A stiff reaction-diffusion system in many columns, by Newton's method on blocks.

Three species react by Robertson's scheme, whose rates span nine orders of magnitude, and diffuse
along each column. Light drives the first reaction, and fades with depth at another rate in each
column. Backward Euler couples the three unknowns of a point to each other and to their
neighbours, so each Newton step is one block-tridiagonal system for each column.
"""

import time

import matplotlib.pyplot as plt
import numpy as np

import mcsparse

n_columns, m = 200, 60
depth = (np.arange(m) + 0.5) / m
murkiness = np.linspace(2, 20, n_columns)
k1, k2, k3 = 0.04 * np.exp(-np.outer(murkiness, depth)), 3e7, 1e4
exchange = np.diag([2e-5, 1e-5, 5e-6]) * m**2  # diffusivity over the square of the spacing
neighbours = np.r_[1, np.full(m - 2, 2), 1]  # nothing flows through the ends


def rates(u):
    """The time derivative of `u`, which has the axes (column, depth, species)."""
    a, b, c = np.moveaxis(u, -1, 0)
    first, second = k1 * a - k3 * b * c, k2 * b**2
    curvature = np.diff(np.pad(u, [(0, 0), (1, 1), (0, 0)], "edge"), 2, axis=1)
    return np.stack([-first, first - second, second], axis=-1) + curvature @ exchange


def diagonal_blocks(u):
    """The derivative of each point's rates by its own unknowns."""
    _, b, c = np.moveaxis(u, -1, 0)
    first = np.stack([k1, -k3 * c, -k3 * b], axis=-1)
    second = np.stack([0 * b, 2 * k2 * b, 0 * b], axis=-1)
    reaction = np.stack([-first, first - second, second], axis=-2)
    return reaction - neighbours[:, None, None] * exchange


u = np.zeros((n_columns, m, 3))
u[..., 0] = 1
times, seconds, solves = np.r_[0, np.geomspace(1e-4, 1e3, 36)], 0.0, 0
for dt in np.diff(times):
    before = u.copy()
    for _ in range(20):
        d, residual = np.eye(3) - dt * diagonal_blocks(u), before + dt * rates(u) - u
        clock = time.perf_counter()
        step = mcsparse.solve_block_tridiagonal(-dt * exchange, d, -dt * exchange, residual, axis=1)
        seconds, solves = seconds + time.perf_counter() - clock, solves + 1
        u += step
        if (abs(step) <= 1e-6 * abs(u).max((0, 1))).all():
            break
    else:
        raise RuntimeError(f"Newton's method stalled in a step of {dt:g}")

lost = abs(u.sum(-1).mean(-1) - 1).max()
print(
    f"{solves} solves of {n_columns} columns in {1e3 * seconds:.0f} ms; mass is kept to {lost:.0e}"
)
assert lost < 1e-10
assert u.min() > 0

figure, panels = plt.subplots(1, 3, sharey=True, figsize=(11, 3.5), layout="constrained")
for species, (panel, name) in enumerate(
    zip(panels, ["Reactant", "Radical", "Product"], strict=True)
):
    figure.colorbar(panel.pcolormesh(murkiness, depth, u[..., species].T))
    panel.set(title=f"{name} at t = {times[-1]:g}", xlabel="attenuation of light")
panels[0].set(ylabel="depth", ylim=(1, 0))
figure.savefig("reaction_diffusion.png")
