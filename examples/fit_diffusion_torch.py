"""Recover a plate's diffusion coefficient from its final temperatures, with PyTorch.

The model is four implicit time steps, each a sparse solve. All of them, forward and backward, share
one preconditioner.
"""

import matplotlib.pyplot as plt
import torch

import mcsparse.torch

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)

m, steps, dt = 24, 4, 1e-3
y, x = torch.meshgrid(*[(torch.arange(m) + 0.5) / m] * 2, indexing="ij")
truth = 1 + 2 * torch.exp(-((x - 0.35) ** 2 + (y - 0.6) ** 2) / 0.03) - 0.5 * x * (1 - y)
waves = [torch.cos(k * torch.pi * axis) for k in (2, 3) for axis in (x, y)]
starts = torch.stack(waves, -1).reshape(m * m, -1)  # four experiments, one in each column

# Each face joins two cells, and adds four entries to the matrix. Repeated entries are summed.
cell = torch.arange(m * m).reshape(m, m)
low = torch.cat([cell[:-1].ravel(), cell[:, :-1].ravel()])
high = torch.cat([cell[1:].ravel(), cell[:, 1:].ravel()])
rows = torch.cat([cell.ravel(), low, high, low, high])
columns = torch.cat([cell.ravel(), low, high, high, low])


def simulate(coefficient):
    flux = dt * m**2 * 2 / (1 / coefficient.ravel()[low] + 1 / coefficient.ravel()[high])
    values = torch.cat([torch.ones(m * m), flux, flux, -flux, -flux])
    A = torch.sparse_coo_tensor(torch.stack([rows, columns]), values, check_invariants=False)
    A, temperature = A.coalesce(), starts
    for _ in range(steps):
        temperature = mcsparse.torch.solve(A, temperature)
    return temperature


measured = simulate(truth) + 1e-3 * torch.randn(starts.shape)
logarithm = torch.zeros(m, m, requires_grad=True)
optimizer = torch.optim.LBFGS([logarithm], max_iter=60, line_search_fn="strong_wolfe")


def misfit():
    optimizer.zero_grad()
    roughness = sum(logarithm.diff(dim=axis).square().sum() for axis in (0, 1))
    loss = (simulate(logarithm.exp()) - measured).square().sum() + 1e-3 * roughness
    loss.backward()
    return loss


optimizer.step(misfit)
found = logarithm.detach().exp()
error = (found - truth).norm() / truth.norm()
print(f"the coefficient is right to {error:.1%}")
assert error < 0.05

figure, panels = plt.subplots(1, 2, figsize=(7, 3.2), layout="constrained", sharey=True)
for axes, title, field in zip(panels, ("True", "Recovered"), (truth, found), strict=True):
    image = axes.imshow(field.numpy(), origin="lower", extent=(0, 1, 0, 1), vmin=0.5, vmax=3)
    axes.set_title(title)
figure.colorbar(image, ax=panels, label="Diffusion coefficient")
figure.savefig("fit_diffusion_torch.png", dpi=120)
