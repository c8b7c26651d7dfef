"""Seeded random shapes, axes, strides and dtypes against a dense solve."""

import os

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from .oracle import assert_close, dense_solve, random_band, uniform

EXAMPLES = int(os.environ.get("MCSPARSE_TEST_CASES", 300))


def disguise(rng, array):
    """The same values in an odd layout: permuted, padded, reversed, unaligned or byte-swapped."""
    if not array.ndim:
        return array[()]
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 1, 1, -1, 2, -3], array.ndim)
    shape = [
        array.shape[k] * abs(step) + rng.integers(2) for k, step in zip(order, steps, strict=True)
    ]
    dtype = array.dtype.newbyteorder() if rng.random() < 0.05 else array.dtype
    shift = int(rng.choice([0, 0, 0, 0, 0, 0, 1, dtype.alignment]))
    memory = np.full(np.prod(shape) * dtype.itemsize + shift, 255, np.uint8)[shift:].view(dtype)
    view = memory.reshape(shape)[tuple(slice(None, None, step) for step in steps)]
    view = view.transpose(np.argsort(order))[tuple(map(slice, array.shape))]
    view[...] = array
    return view


def present(rng, diagonal, offset, axis, shape, periodic):
    """A row-aligned diagonal as a user might hold it."""
    if diagonal.ndim and not periodic:
        m = shape[-1]
        inside = slice(min(max(-offset, 0), m), max(m - max(offset, 0), 0))
        padded = np.full_like(diagonal, np.nan)
        padded[..., inside] = diagonal[..., inside]
        diagonal = padded if rng.random() < 0.5 else diagonal[..., inside]
    diagonal = disguise(rng, diagonal)
    if diagonal.ndim and rng.random() < 0.2:
        diagonal = np.broadcast_to(diagonal, (*shape[:-1], diagonal.shape[-1]))
    return np.moveaxis(diagonal, -1, axis) if diagonal.ndim > 1 else diagonal


@settings(max_examples=EXAMPLES)
@given(seed=st.integers(0, 2**32))
def test_any_layout(solver, seed):
    rng = np.random.default_rng(seed)
    half_bandwidth, periodic = int(rng.integers(1, 3)), bool(rng.random() < 0.3)
    dtype = rng.choice(["f4", "f8", "c8", "c16"])
    batch = rng.choice([0, 1, 1, 2, 2, 3, 3, 5, 8, 17, 35], rng.integers(4))
    while np.prod(batch) > 600:
        batch = batch[1:]
    shape = (*batch, rng.choice([0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 21, 33]))
    axis = int(rng.integers(-len(shape), len(shape)))
    options = {
        "axis": axis,
        "periodic": periodic,
        "method": str(rng.choice(["pivot", "qr", "nopivot"])),
    }

    diagonals = []
    for k in range(2 * half_bandwidth + 1):
        partial = (*np.where(rng.random(len(batch)) < 0.5, batch, 1).astype(int), shape[-1])
        own = [shape, shape, partial, shape[-1:], ()][rng.integers(4 if k == half_bandwidth else 5)]
        diagonals.append(random_band(rng, half_bandwidth, own, dtype)[k])
    B = uniform(rng, shape, dtype)
    given_diagonals = [
        present(rng, each, k - half_bandwidth, axis, shape, periodic)
        for k, each in enumerate(diagonals)
    ]
    given_B = np.moveaxis(disguise(rng, B), -1, axis)
    before = [np.array(each) for each in (*given_diagonals, given_B)]
    out = np.moveaxis(disguise(rng, np.zeros_like(B)), -1, axis)
    out = solver.put(out) if rng.random() < 0.5 and out.dtype.isnative else None

    if rng.random() < 0.3:
        if all(np.ndim(each) < 2 for each in given_diagonals):
            options["axis"] = None
        x = solver.apply(solver.factor(given_diagonals, **options), given_B, axis=axis, out=out)
    else:
        x = solver.solve(given_diagonals, given_B, out=out, **options)
    assert x.dtype == dtype
    assert_close(np.moveaxis(x, axis, -1), dense_solve(diagonals, B, periodic))
    for old, new in zip(before, (*given_diagonals, given_B), strict=True):
        np.testing.assert_array_equal(new, old)
