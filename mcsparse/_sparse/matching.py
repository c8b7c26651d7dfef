"""Row permutations that put large entries on the diagonal."""

from typing import NamedTuple

import numpy as np

from mcsparse._cpu.graph.augment import match
from mcsparse._errors import ZeroPivotError

_MAX_LOG_SCALE = 700  # exp() of it is finite
_NO_ENTRY = 2.0 * _MAX_LOG_SCALE  # above every finite cost


class Matching(NamedTuple):
    """``A[row_perm]`` has the largest possible product on its diagonal.

    ``row_scale[:, None] * A * column_scale``, in A's own numbering, has matched entries of size 1
    and none larger, unless that needs scales outside the range of float64. Where the exact optimum
    would be slow to find, both claims hold to within 4% an entry.
    """

    row_perm: np.ndarray
    row_scale: np.ndarray
    column_scale: np.ndarray


def max_product_matching(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    *,
    complete: bool = False,
    base: int = 0,
) -> Matching:
    """Match each column to a row through a non-zero entry.

    If that is impossible, raise `ZeroPivotError`, which counts rows from `base`; with `complete`,
    pair off those left over instead.
    """
    n = len(indptr) - 1
    with np.errstate(divide="ignore"):
        cost = -np.log(np.abs(data.astype(np.promote_types(data.dtype, np.float64), copy=False)))
    for exact in (False, True):
        row_dual, column_dual = np.zeros(n), np.full(n, _NO_ENTRY)
        row_perm = np.full(n, -1, np.int32)
        left_over = match(indptr, indices, cost, row_dual, column_dual, row_perm, exact)
        if not (left_over.size and complete):
            break
    if left_over.size and not complete:
        row = int(left_over[0]) + base
        raise ZeroPivotError(
            "the matrix is structurally singular: no order of its rows puts a non-zero on every "
            f"diagonal position, and row {row} is one that is left over",
            row,
            0.0,
            "structural",
        )
    if left_over.size:
        row_perm[row_perm < 0] = left_over
        column_dual[:] = _NO_ENTRY  # searches skip the columns of a failed one, so bound them anew
        np.minimum.at(column_dual, indices, cost - np.repeat(row_dual, np.diff(indptr)))
        column_dual[column_dual == _NO_ENTRY] = 0
    balance = (row_dual.mean() - column_dual.mean()) / 2 if n else 0.0
    duals = np.clip([row_dual - balance, column_dual + balance], -_MAX_LOG_SCALE, _MAX_LOG_SCALE)
    return Matching(row_perm, *np.exp(duals))
