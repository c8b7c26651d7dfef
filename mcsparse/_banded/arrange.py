"""Views of the caller's arrays in the order and alignment that band.py describes."""

import math
from typing import Any

from mcsparse._arguments import Array
from mcsparse._banded.band import Band
from mcsparse._banded.shapes import Kind, Layout


def batch_first(array: Array, axis: int, point_axes: int = 0) -> Array:
    """A view with the system axis after the batch axes, if there are any."""
    last = array.ndim - point_axes - 1
    if last <= 0 or axis == last:
        return array
    return array.transpose(
        (*range(axis), *range(axis + 1, last + 1), axis, *range(last + 1, array.ndim))
    )


def vectors(B: Array, out: Array, axis: int, point: tuple[int, ...]) -> tuple[Array, Array]:
    """The right-hand sides and the results. If they are one object, so are their views."""
    X = batch_first(out, axis, len(point))
    X = X[..., 0] if point == (1,) else X
    if B is out:
        return X, X
    B = batch_first(B, axis, len(point))
    return B[..., 0] if point == (1,) else B, X


def band_of(
    xp: Any, kind: Kind, layout: Layout, diagonals: list[Array], periodic: bool, method: str
) -> Band:
    """The matrices that the `diagonals` of a call describe."""
    axis, m, batch, point, constant = layout
    if axis != len(batch):
        diagonals = [batch_first(each, axis, 2 * len(point)) for each in diagonals]
    for k in constant:
        own = diagonals[k].shape[: len(batch)]
        diagonals[k] = xp.broadcast_to(diagonals[k], (*own, m, *point, *point))
    if point == (1,):
        diagonals = [each[..., 0, 0] for each in diagonals]
    fields = tuple(diagonals), m, periodic, method, kind.lower, point[0] if point else 1
    band = tuple.__new__(Band, fields)  # in half the time of `Band(...)`
    return _from_columns(xp, band) if kind.by_columns else band


def to_solve(xp: Any, band: Band, trans: str) -> Band:
    """What a back end gets: the matrices or their transposes, in a width that suits it."""
    if trans != "N":
        diagonals = band.diagonals[::-1]
        if band.block > 1:
            diagonals = tuple([each.swapaxes(-1, -2) for each in diagonals])
        if trans == "H" and diagonals[0].dtype.kind == "c":
            diagonals = tuple([_conjugate(xp, each) for each in diagonals])
        band = _from_columns(xp, band._replace(diagonals=diagonals, lower=band.upper))
    lower = band.lower
    return band if 0 < lower < 3 and len(band.diagonals) == 2 * lower + 1 else _resized(xp, band)


def distinct(array: Array) -> Array:
    """A view of `array` in which each broadcast axis has length 1."""
    return array[(..., *(slice(None if step else 1) for step in array.strides))]


def _conjugate(xp: Any, array: Array) -> Array:
    return xp.broadcast_to(xp.asarray(distinct(array).conj()), array.shape)


def _from_columns(xp: Any, band: Band) -> Band:
    """`band`, whose diagonals of full length have entry `j` in column `j`, as it should be."""
    point = (slice(None),) * (2 * len(band.point_shape))
    axis, m = -1 - len(point), band.m
    diagonals = []
    for offset, each in enumerate(band.diagonals, -band.lower):
        if offset and each.ndim > len(point) and each.shape[axis] == m:
            if not band.periodic:
                each = each[(..., slice(offset) if offset < 0 else slice(offset, m), *point)]
            else:
                each = xp.broadcast_to(xp.roll(distinct(each), -offset, axis), each.shape)
        diagonals.append(each)
    return Band(tuple(diagonals), *band[1:])


def _resized(xp: Any, band: Band) -> Band:
    """Without diagonals outside the matrix; centred if it is periodic or has up to five."""
    diagonals, lower, upper = band.diagonals, band.lower, band.upper
    if not band.periodic:
        lower, upper = min(lower, band.m - 1), min(upper, band.m - 1)
        diagonals = diagonals[band.lower - lower : band.lower + upper + 1]
    half_bandwidth = max(lower, upper, 1)
    if band.periodic or half_bandwidth <= 2:
        zero = (xp.zeros((), diagonals[0].dtype),)
        diagonals = zero * (half_bandwidth - lower) + diagonals + zero * (half_bandwidth - upper)
        lower = half_bandwidth
    return Band(diagonals, band.m, band.periodic, band.method, lower)


def refuse_column_alignment(band: Band) -> None:
    """Refuse padded diagonals that look like rows of the `ab` of `scipy.linalg.solve_banded`."""
    diagonals, m = band.diagonals, band.m
    dl = diagonals[band.lower - 1]
    if dl.ndim and dl.shape[-1] == m and dl[-1 if dl.ndim == 1 else (-1,) * dl.ndim]:
        return  # this clears most calls at once
    padded = [
        (diagonal, offset)
        for offset, diagonal in enumerate(diagonals, -band.lower)
        if offset and diagonal.shape[-1:] == (m,) and m > abs(offset)
    ]
    if not (padded and all(_is_column_aligned(*each) for each in padded)):
        return
    raise ValueError(
        "the off-diagonals are ambiguous: their ends outside the matrix are non-zero and their "
        "opposite ends are zero, as in rows of solve_banded's ab. Pass them at their true length: "
        "dl[:-1] and du[1:] if they come from ab, or dl[1:] and du[:-1] if entry i lies in row i"
        + (" (for ds and dw, cut two entries)" if len(band.diagonals) == 5 else "")
    )


def _is_column_aligned(diagonal: Array, offset: int) -> bool:
    from_outside, distance = diagonal if offset < 0 else diagonal[..., ::-1], abs(offset)
    if from_outside[(-1,) * diagonal.ndim] or from_outside[..., -distance:].any():
        return False
    outside = abs(from_outside[..., : min(distance, diagonal.shape[-1] - distance)])
    return bool(((outside > 0) & (outside < math.inf)).all())
