"""Vertical diffusion of heat on an ocean grid with land, through xarray and Dask.

Each water column is one tridiagonal system. Land columns are NaN: with errors="nan" they stay so
and harm no neighbour. The chunks divide the map, never the depth.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import mcsparse

edges = 2000 * np.linspace(0, 1, 41) ** 2  # metres; the layers thicken downwards
depth = xr.DataArray((edges[1:] + edges[:-1]) / 2, dims="depth")
thickness = xr.DataArray(np.diff(edges), dims="depth")
lat = xr.DataArray(np.linspace(-70, 70, 140), dims="lat")
lon = xr.DataArray(np.linspace(0, 358, 180), dims="lon")

land = np.sin(np.radians(2 * lon + lat)) * np.cos(np.radians(1.5 * lat)) > 0.6
start = 2 + 26 * np.exp(-depth / 150) * np.cos(np.radians(lat)) ** 2
start = start.where(~land).assign_coords(depth=depth, lat=lat, lon=lon).chunk(lat=70, lon=60)

# Backward Euler, with no flux through the surface or the floor. Storms mix the high latitudes.
dt = 30 * 86_400
diffusivity = 1e-5 + 5e-3 * np.exp(-depth / 100) * np.sin(np.radians(lat)) ** 2
above = (dt * diffusivity / (depth - depth.shift(depth=1))).fillna(0)
below = above.shift(depth=-1, fill_value=0)
diagonals = [-above / thickness, 1 + (above + below) / thickness, -below / thickness]


def step(temperature):
    return xr.apply_ufunc(
        mcsparse.solve_tridiagonal,
        *(diagonal.broadcast_like(temperature) for diagonal in diagonals),
        temperature,
        input_core_dims=[["depth"]] * 4,
        output_core_dims=[["depth"]],
        kwargs={"axis": -1, "errors": "nan"},
        dask="allowed",
    )


end = start
for _ in range(6):
    end = step(end)
end = end.compute()

heat_lost = abs(((end - start) * thickness).sum("depth")).max().compute() / edges[-1]
print(
    f"{int(land.sum())} of {land.size} columns are land; heat is kept to {float(heat_lost):.0e} K"
)
assert heat_lost < 1e-10
assert (end.isnull() == land).all()

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
(end - start).isel(depth=0).plot(ax=left, x="lon", cbar_kwargs={"label": "K"})
left.set(title="Change at the surface in six months", facecolor="0.6")
for field, label in [(start, "start"), (end, "after six months")]:
    field.sel(lat=45, method="nearest").mean("lon").plot(ax=right, y="depth", label=label)
right.set(title="Temperature at 45° N", xlabel="°C", ylabel="depth (m)", ylim=(500, 0))
right.legend()
figure.savefig("ocean_diffusion.png")
