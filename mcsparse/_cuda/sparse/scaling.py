"""A given triangle in the stored form: each row over its diagonal entry."""

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import launch
from mcsparse._cuda.sparse import pivots
from mcsparse._cuda.sparse.blockwise import block_of_indices, blocks
from mcsparse._cuda.sparse.pattern import Survey


def scale_triangle(
    survey: Survey, rows: Array, data: Array, is_lower: bool, unit_diagonal: bool
) -> tuple[Array, int | None]:
    """The scaled data, and the first row that reads or gives a value that is not finite."""
    xp, n = CUDA.xp, len(survey.lower.stops)
    scaled, rows_from_bad = xp.empty_like(data), xp.zeros(1, np.int32)
    launch(
        _scale,
        blocks(len(data)),
        *(n, len(data), rows, survey.lower.stops, survey.upper.firsts, data),
        *(int(is_lower), int(unit_diagonal), scaled, rows_from_bad),
        PARTS=scalars.parts(data.dtype),
    )
    return scaled, n - count if (count := rows_from_bad.item()) else None


@triton.jit
def _scale(
    n: tl.tensor,
    nnz: tl.tensor,
    rows: tl.tensor,
    below: tl.tensor,
    above: tl.tensor,
    data: tl.tensor,
    is_lower: tl.tensor,
    is_unit: tl.tensor,
    scaled: tl.tensor,
    rows_from_bad: tl.tensor,
    PARTS: tl.constexpr,
) -> None:
    entry = block_of_indices()
    row = tl.load(rows + entry, entry < nnz, other=0)
    middle, after = tl.load(below + row).to(tl.int64), tl.load(above + row)
    has_pivot = (middle < after) & (is_unit == 0)
    is_pivot = has_pivot & (entry == middle)
    is_read = (entry < nnz) & (is_pivot | tl.where(is_lower != 0, entry < middle, entry >= after))
    given = scalars.load(data, entry, is_read, PARTS)
    one = scalars.constant(1, given)
    pivot = scalars.where(has_pivot, scalars.load(data, middle, has_pivot, PARTS), one)
    scale = pivots.row_scale(pivot, False)
    value = scalars.where(is_pivot, scale, scalars.mul(scale, given))
    scalars.store(scaled, entry, value, entry < nnz)
    is_bad = is_read & ~(scalars.is_finite(given) & scalars.is_finite(value))
    count = tl.max(tl.where(is_bad, n - row, 0).to(tl.int32))
    tl.atomic_max(rows_from_bad, count, count > 0, sem="relaxed")
