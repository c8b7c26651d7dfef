"""Copies of a band in other forms, for the calls that no kernel reads in place."""

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._banded.band import Band


def stacked(band: Band) -> Array:
    """An open band as one array: (diagonals, *batch, m, *block), with zeros outside the matrix."""
    m, point = band.m, (slice(None),) * (2 * len(band.point_shape))
    shape = (len(band.diagonals), *band.batch_shape, m, *band.point_shape * 2)
    stack = CUDA.xp.zeros(shape, band.diagonals[0].dtype)
    for target, source, offset in zip(stack, band.diagonals, band.offsets, strict=True):
        inside = (..., slice(max(-offset, 0), max(m - offset, 0)), *point)
        is_full = source.ndim > len(point) and source.shape[-1 - len(point)] == m
        target[inside] = source[inside] if is_full else source
    return stack


def folded(band: Band) -> tuple[Band, Array, Array]:
    """A ring as an open band of twice the width, whose points come from its two ends in turn.

    Returns also the ring's point in each place, and the place of each point.
    """
    xp, m, point = CUDA.xp, band.m, (slice(None),) * (2 * len(band.point_shape))
    index = xp.arange(m)
    points = xp.where(index % 2, m - 1 - index // 2, index // 2)
    places = xp.minimum(2 * index, 2 * (m - index) - 1)
    lower = min(2 * max(band.lower, band.upper), m - 1)
    shape = (*band.batch_shape, (2 * lower + 1) * m, *band.point_shape * 2)
    stack, axis = xp.zeros(shape, band.diagonals[0].dtype), len(band.batch_shape)
    for source, offset in zip(band.diagonals, band.offsets, strict=True):
        targets = (lower + xp.roll(places, -offset) - places) * m + places
        if m < len(band.diagonals):  # entries meet
            source = source + stack.take(targets, axis)
        stack[(..., targets, *point)] = source
    diagonals = tuple(xp.split(stack, 2 * lower + 1, axis))
    return band._replace(diagonals=diagonals, periodic=False, lower=lower), points, places
