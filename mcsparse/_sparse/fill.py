"""The patterns of IC(k) and ILU(k)."""

import numpy as np
from scipy.sparse import csr_array

from mcsparse._cpu.graph.orderings import undirected
from mcsparse._cpu.graph.symbolic_iluk import Elimination, largest_clique, upper_lengths

_INDEX_LIMIT = 2**31 - 1
_SAMPLES = 256
_SAMPLING_ERROR = 0.2  # of the samples' range: exceeded once in 1e9, by Hoeffding's inequality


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
    if (
        level > 3
        and n > 10 * _SAMPLES
        and _surely_exceeds(indptr, indices, level, limit, hermitian)
    ):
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


def _surely_exceeds(
    indptr: np.ndarray, indices: np.ndarray, level: int, limit: int, hermitian: bool
) -> bool:
    """Judge by a sample of rows, since each entry up to the limit would cost a merge of a row."""
    n = len(indptr) - 1
    if hermitian:
        triangles = [undirected(indptr, indices)]
    else:
        transposed = csr_array((np.ones(len(indices), bool), indices, indptr), (n, n)).tocsc()
        triangles = [(indptr, indices), (transposed.indptr, transposed.indices)]
    rows = np.random.default_rng(0).integers(n, size=_SAMPLES)
    cap = 2 * limit // (n * len(triangles)) + 1
    lengths = sum(upper_lengths(*triangle, rows, min(level, n), cap) for triangle in triangles)
    return bool(n * (np.mean(lengths) - _SAMPLING_ERROR * cap * len(triangles)) > limit)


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
