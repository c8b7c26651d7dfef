"""Whittaker smoothing of many spectra at once, with gaps.

The smooth z minimises sum(w (y - z)^2) + penalty * sum((second difference of z)^2), so it solves
the pentadiagonal system (W + penalty D'D) z = W y. Only the main diagonal holds the weights: the
others are shared by all spectra and are never copied.
"""

import time

import matplotlib.pyplot as plt
import numpy as np

import mcsparse

rng = np.random.default_rng(0)
n_spectra, m, penalty = 5000, 600, 3000.0

wavelength = np.linspace(400, 700, m)
centres = rng.uniform(430, 670, (4, n_spectra, 1))
truth = sum(np.exp(-(((wavelength - centre) / 15) ** 2)) for centre in centres)
measured = truth + rng.normal(0, 0.1, truth.shape)
measured[abs(wavelength - rng.uniform(420, 680, (n_spectra, 1))) < 4] = np.nan

# The diagonals of D'D, at their true lengths.
rows_of_D = np.ones(m - 2)
far = penalty * rows_of_D
near = penalty * np.convolve(rows_of_D, [-2, -2])
main = penalty * np.convolve(rows_of_D, [1, 4, 1])

weights, weighted = np.isfinite(measured), np.nan_to_num(measured)
clock = time.perf_counter()
smooth = mcsparse.solve_pentadiagonal(far, near, main + weights, near, far, weighted, axis=-1)
seconds = time.perf_counter() - clock

before, after = np.nanstd(measured - truth), np.std(smooth - truth)
print(
    f"{n_spectra} spectra in {1e3 * seconds:.0f} ms; error {before:.3f} before, {after:.3f} after"
)
assert after < before / 3

figure, panels = plt.subplots(3, sharex=True, figsize=(8, 6), layout="constrained")
for k, panel in enumerate(panels):
    panel.plot(wavelength, measured[k], ".", color="0.7", markersize=3, label="measured")
    panel.plot(wavelength, truth[k], "k--", linewidth=1, label="true")
    panel.plot(wavelength, smooth[k], label="smoothed")
panels[0].legend()
panels[-1].set_xlabel("wavelength (nm)")
figure.savefig("whittaker_smoothing.png")
