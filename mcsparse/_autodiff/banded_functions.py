"""The differentiable banded solvers: from the caller's arguments to a `BandedSystem`."""

import functools
from typing import Any

import numpy as np

from mcsparse._arguments import check_flag
from mcsparse._autodiff.banded import BandedSystem
from mcsparse._autodiff.task import Library, Shape, Tensor, solve
from mcsparse._banded import ordered_form, shapes
from mcsparse._banded.driver import Options, check_options

_KINDS = {
    "solve_tridiagonal": shapes.TRIDIAGONAL,
    "solve_pentadiagonal": shapes.PENTADIAGONAL,
    "solve_block_tridiagonal": shapes.BLOCK_TRIDIAGONAL,
}


def solve_tridiagonal(
    library: Library,
    dl: Any,
    d: Any,
    du: Any,
    B: Any,
    *,
    axis: int | None = None,
    method: str = "pivot",
    periodic: bool = False,
    trans: str = "N",
    errors: str = "raise",
    workers: int | None = None,
) -> Tensor:
    """As `mcsparse.solve_tridiagonal`, with derivatives for each diagonal and for `B`."""
    options = check_options(axis, method, periodic, trans, errors, workers)
    return _solve(library, "solve_tridiagonal", {"dl": dl, "d": d, "du": du, "B": B}, options)


def solve_pentadiagonal(
    library: Library,
    ds: Any,
    dl: Any,
    d: Any,
    du: Any,
    dw: Any,
    B: Any,
    *,
    axis: int | None = None,
    method: str = "pivot",
    periodic: bool = False,
    trans: str = "N",
    errors: str = "raise",
    workers: int | None = None,
) -> Tensor:
    """As `mcsparse.solve_pentadiagonal`, with derivatives for each diagonal and for `B`."""
    options = check_options(axis, method, periodic, trans, errors, workers)
    values = {"ds": ds, "dl": dl, "d": d, "du": du, "dw": dw, "B": B}
    return _solve(library, "solve_pentadiagonal", values, options)


def solve_block_tridiagonal(
    library: Library,
    dl: Any,
    d: Any,
    du: Any,
    B: Any,
    *,
    axis: int | None = None,
    method: str = "pivot",
    periodic: bool = False,
    trans: str = "N",
    errors: str = "raise",
    workers: int | None = None,
) -> Tensor:
    """As `mcsparse.solve_block_tridiagonal`, with derivatives for each block and for `B`."""
    options = check_options(axis, method, periodic, trans, errors, workers)
    return _solve(library, "solve_block_tridiagonal", {"dl": dl, "d": d, "du": du, "B": B}, options)


def solve_banded(
    library: Library,
    l_and_u: tuple[int, int],
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    axis: int | None = None,
    method: str = "pivot",
    periodic: bool = False,
    trans: str = "N",
    errors: str = "raise",
    workers: int | None = None,
) -> Tensor:
    """As `mcsparse.solve_banded`, with derivatives for `ab` and `b`."""
    check_flag(overwrite_ab, "overwrite_ab")
    check_flag(overwrite_b, "overwrite_b")
    options = check_options(axis, method, periodic, trans, errors, workers)
    lower, upper = ordered_form.half_bandwidths(l_and_u)
    if options.axis is None:
        ab, B = library.arrays({"ab": ab, "b": b}, {})
        ab, B, stack_axis, axis = _as_in_scipy(library.xp, lower, upper, ab, B)
    else:
        ab, B, axis = _along_axis(library, lower, upper, ab, b, options)
        stack_axis = -ab.ndim
    keywords = method, options.periodic, options.workers
    check_finite = check_flag(check_finite, "check_finite")
    system = BandedSystem("solve_banded", lower, upper, axis, *keywords, stack_axis, check_finite)
    return solve(library, system, trans, errors, B, [ab])


def _solve(library: Library, function: str, values: dict[str, Any], options: Options) -> Tensor:
    *diagonals, B = arrays = library.arrays(values, {})
    sizes = tuple([each.shape for each in arrays])
    try:
        system, widened = _plan(function, sizes, options)
    except TypeError:  # `torch.compile` may leave sizes symbolic, and those cannot be hashed
        system, widened = _plan.__wrapped__(function, sizes, options)
    for k, shape in widened:
        diagonals[k] = diagonals[k].reshape(shape)
    return solve(library, system, options.trans, options.errors, B, diagonals)


@functools.lru_cache(maxsize=256)
def _plan(
    function: str, sizes: tuple[Shape, ...], options: Options
) -> tuple[BandedSystem, list[tuple[int, Shape]]]:
    """The system, and the new shape of each diagonal that lacks some of B's axes."""
    kind, ndim = _KINDS[function], len(sizes[-1])
    axis = _system_axis(kind, sizes, options)
    widened = [
        (k, _with_all_axes(shape, ndim - kind.blocks, axis, 2 * kind.blocks))
        for k, shape in enumerate(sizes[:-1])
        if len(shape) != ndim + kind.blocks
    ]
    keywords = options.method, options.periodic, options.workers
    return BandedSystem(function, kind.lower, kind.lower, axis - ndim, *keywords), widened


def _system_axis(kind: shapes.Kind, sizes: tuple[Shape, ...], options: Options) -> int:
    """Check the shapes of the diagonals and, last, of `B`."""
    sizes = tuple(map(tuple, sizes))
    return shapes.check_solve.__wrapped__(kind, sizes, options.axis, options.periodic).axis


def _with_all_axes(shape: Shape, ndim: int, axis: int, block_axes: int = 0) -> Shape:
    """The shape of a diagonal, with length 1 along each of `ndim` axes that it lacks."""
    split = len(shape) - block_axes
    if split == ndim:
        return tuple(shape)
    return (*(shape[0] if split and k == axis else 1 for k in range(ndim)), *shape[split:])


def _as_in_scipy(
    xp: Any, lower: int, upper: int, ab: Tensor, b: Tensor
) -> tuple[Tensor, Tensor, int, int]:
    """`ab`, `B`, the axis of the diagonals and that of the systems."""
    count = ab.shape[-2] if ab.ndim > 1 else 0
    ordered_form.check_rows(lower, upper, count, f"shape {tuple(ab.shape)}", "last but one")
    shape = ordered_form.stacked_shape(tuple(ab.shape[:-2]), ab.shape[-1], tuple(b.shape))
    B = xp.broadcast_to(b, shape)
    ab = ab[..., None] if b.ndim > 1 else ab
    axis = -2 if b.ndim > 1 else -1
    return ab[(None,) * (B.ndim + 1 - ab.ndim)], B, axis - 1, axis


def _along_axis(
    library: Library, lower: int, upper: int, ab: Any, b: Any, options: Options
) -> tuple[Tensor, Tensor, int]:
    """`ab` with the axes of `B` after its first, `B`, and the system axis from the end."""
    kind, xp = ordered_form.kind(lower, upper), library.xp
    if not isinstance(ab, list | tuple):
        ab, B = library.arrays({"ab": ab, "b": b}, {})
        count = ab.shape[0] if ab.ndim else 0
        ordered_form.check_rows(lower, upper, count, f"shape {tuple(ab.shape)}", "first")
        axis = _system_axis(kind, (*[ab.shape[1:]] * count, B.shape), options)
        return ab.reshape((count, *_with_all_axes(ab.shape[1:], B.ndim, axis))), B, axis - B.ndim
    ordered_form.check_rows(lower, upper, len(ab), f"length {len(ab)}", "first")
    *diagonals, B = library.arrays({**dict(zip(kind.names, ab[::-1], strict=True)), "b": b}, {})
    axis = _system_axis(kind, tuple(each.shape for each in (*diagonals, B)), options)
    m, rows = B.shape[axis], []
    for offset, each in zip(kind.offsets, diagonals, strict=True):
        each = each.reshape(_with_all_axes(each.shape, B.ndim, axis))
        if not options.periodic and (missing := m - each.shape[axis]) == min(abs(offset), m):
            before = missing if offset > 0 else 0
            each = library.pad(each, before, missing - before, axis - B.ndim)
        rows.append(each)
    shape = np.broadcast_shapes(*(each.shape for each in rows))
    return xp.stack([xp.broadcast_to(each, shape) for each in rows[::-1]]), B, axis - B.ndim
