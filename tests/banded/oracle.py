"""Random problems and plain NumPy checks. Diagonals are row-aligned, with the system axis last."""

import numpy as np


def uniform(rng, shape, dtype=np.float64):
    values = rng.uniform(-1, 1, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(-1, 1, shape)
    return np.asarray(values).astype(dtype)


def random_band(rng, half_bandwidth, shape, dtype=np.float64, dominant=True):
    diagonals = [uniform(rng, shape, dtype) for _ in range(2 * half_bandwidth + 1)]
    if dominant:
        diagonals[half_bandwidth] += rng.choice([-1, 1], shape) * (3 * half_bandwidth + 2)
    return diagonals


def multiply(diagonals, x, periodic=False):
    """``A @ x`` in double precision."""
    m = x.shape[-1]
    x = x.astype(np.result_type(x, np.float64))
    total = 0
    for offset, diagonal in enumerate(diagonals, -(len(diagonals) // 2)):
        columns = np.arange(m) + offset
        inside = periodic | ((columns >= 0) & (columns < m))
        total = total + np.where(inside, diagonal, 0) * x[..., columns % max(m, 1)]
    return total


def dense(diagonals, m, periodic=False):
    diagonals = [np.asarray(each)[..., None, :] if np.ndim(each) else each for each in diagonals]
    return multiply(diagonals, np.eye(m), periodic).swapaxes(-1, -2)


def dense_solve(diagonals, B, periodic=False):
    return np.linalg.solve(dense(diagonals, B.shape[-1], periodic), B[..., None])[..., 0]


def backward_error(diagonals, x, B, periodic=False):
    """The largest normwise backward error in the batch, in units of the epsilon of `x`."""
    row_sums = multiply([np.abs(each) for each in diagonals], np.ones(x.shape), periodic)
    scale = row_sums.max(-1) * np.abs(x).max(-1) + np.abs(B).max(-1)
    residual = np.abs(multiply(diagonals, x, periodic) - B).max(-1)
    return (residual / scale).max() / np.finfo(x.dtype).eps


def assert_close(x, expected, epsilons=50):
    assert x.shape == np.shape(expected)
    size = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(x, expected, rtol=0, atol=epsilons * np.finfo(x.dtype).eps * size)
