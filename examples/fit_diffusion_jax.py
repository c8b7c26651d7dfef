"""Recover a rod's diffusion coefficient from its final temperatures, with JAX.

The model is twenty implicit time steps, each a batch of tridiagonal solves, inside `lax.scan`.
"""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize

import mcsparse.jax

jax.config.update("jax_enable_x64", True)

m, steps, dt = 100, 20, 2e-4
nodes = np.arange(1, m + 1) / (m + 1)
faces = (np.arange(m + 1) + 0.5) / (m + 1)
starts = np.sin(np.pi * np.arange(1, 7)[:, None] * nodes)  # six experiments, one in each row
truth = (
    1 + 2 * np.exp(-(((faces - 0.35) / 0.1) ** 2)) - 0.6 * np.exp(-(((faces - 0.75) / 0.07) ** 2))
)


def simulate(coefficient):
    flux = coefficient * dt * (m + 1) ** 2
    off, diagonal = -flux[1:-1], 1 + flux[:-1] + flux[1:]

    def step(temperature, _):
        return mcsparse.jax.solve_tridiagonal(off, diagonal, off, temperature, axis=-1), None

    return jax.lax.scan(step, starts, length=steps)[0]


measured = simulate(truth) + np.random.default_rng(0).normal(0, 1e-3, starts.shape)


@jax.jit
@jax.value_and_grad
def misfit(logarithm):
    roughness = jnp.sum(jnp.diff(logarithm, 2) ** 2)
    return jnp.sum((simulate(jnp.exp(logarithm)) - measured) ** 2) + 0.02 * roughness


fit = scipy.optimize.minimize(misfit, np.zeros(m + 1), jac=True, method="L-BFGS-B")
found = np.exp(fit.x)
error = np.linalg.norm(found - truth) / np.linalg.norm(truth)
print(f"{fit.nfev} gradients; the coefficient is right to {error:.1%}")
assert error < 0.05

figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
axes.plot(faces, truth, color="0.75", linewidth=5, label="True")
axes.plot(faces, np.ones(m + 1), ":", color="0.4", label="First guess")
axes.plot(faces, found, color="#12355b", label="Recovered")
axes.set(xlabel="Position", ylabel="Diffusion coefficient")
axes.legend(frameon=False)
figure.savefig("fit_diffusion_jax.png", dpi=120)
