"""The patterns of IC(k) and ILU(k)."""

import numpy as np

from mcsparse._cpu.graph.symbolic_iluk import Elimination, largest_clique

_INDEX_LIMIT = 2**31 - 1


class FillLimitError(ValueError):
    """The factor would hold more entries than `max_fill` allows."""


def fill_pattern(
    indptr: np.ndarray, indices: np.ndarray, level: int, max_entries: float, *, hermitian: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`indptr` and sorted `indices` of the pattern with its diagonal and fill up to `level`.

    With `hermitian`, both the input and the result are lower triangles.
    """
    n = len(indptr) - 1
    limit = int(min(max_entries, _INDEX_LIMIT))
    if level and largest_clique(indptr, indices, hermitian) > limit:
        raise _too_much_fill(level, limit)
    filled_indptr = np.zeros(n + 1, np.int32)
    elimination = Elimination(indptr, indices, filled_indptr, min(level, n), hermitian)
    capacity = min(2 * len(indices) + n, limit)
    filled, sources = np.empty(capacity, np.int32), np.empty((capacity, 3), np.int32)
    while not elimination.advance(filled, sources):
        if capacity == limit:
            raise _too_much_fill(level, limit)
        capacity = min(2 * capacity, limit)
        filled = _with_room(filled, capacity)
        sources = _with_room(sources[: elimination.n_sources], capacity)
    filled.resize(filled_indptr[-1], refcheck=False)
    return filled_indptr, filled


def _with_room(array: np.ndarray, length: int) -> np.ndarray:
    """Unlike `resize`, this leaves the new pages untouched, and most of them stay so."""
    longer = np.empty((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def _too_much_fill(level: int, limit: int) -> FillLimitError:
    return FillLimitError(
        f"fill={level} needs more than the {limit:,} entries that max_fill and 32-bit indices "
        'allow; lower fill, try ordering="rcm", or raise max_fill'
    )
