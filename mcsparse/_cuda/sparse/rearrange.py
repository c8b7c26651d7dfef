"""Patterns made from other patterns, with sources as in `mcsparse._cpu.sparse.rearrange`."""

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import launch
from mcsparse._cuda.sparse.blockwise import block_of_indices, blocks
from mcsparse._cuda.sparse.pattern import entry_rows

Rearranged = tuple[Array, Array, Array]  # indptr, indices, sources


def gather(data: Array, sources: Array) -> Array:
    """The values that the sources stand for."""
    values, size = CUDA.xp.empty(len(sources), data.dtype), len(sources)
    launch(_gather, blocks(size), data, sources, size, values, PARTS=scalars.parts(data.dtype))
    return values


@triton.jit
def _gather(
    data: tl.tensor, sources: tl.tensor, size: tl.tensor, values: tl.tensor, PARTS: tl.constexpr
) -> None:
    index = block_of_indices()
    source = tl.load(sources + index, index < size, other=0)
    value = scalars.load(data, tl.abs(source).to(tl.int64) - 1, source != 0, PARTS)
    value = scalars.where(source < 0, scalars.conj(value), value)
    scalars.store(values, index, value, index < size)


def mirror(indptr: Array, indices: Array, lower: bool) -> Rearranged:
    """The Hermitian completion of the lower or upper triangle."""
    xp, n = CUDA.xp, len(indptr) - 1
    rows = entry_rows(indptr, len(indices))
    kept = _where(indices <= rows if lower else indices >= rows)
    mirrored = _where(indices < rows if lower else indices > rows)
    if len(kept) + len(mirrored) + n >= 2**31:
        raise ValueError("both triangles of A together have too many entries for 32-bit indices")
    parts = [(rows[kept], indices[kept], kept + 1), (indices[mirrored], rows[mirrored], ~mirrored)]
    return by_row(n, *map(xp.concatenate, zip(*parts[:: 1 if lower else -1], strict=True)))


def lower_triangle(indptr: Array, indices: Array, sources: Array | None) -> Rearranged:
    """The entries on and below the diagonal."""
    kept = _where(indices <= entry_rows(indptr, len(indices)))
    starts = CUDA.xp.searchsorted(kept, indptr).astype(np.int32)
    return starts, indices[kept], _sources_of(kept, sources)


def permute(
    indptr: Array, indices: Array, sources: Array | None, row_perm: Array, col_perm: Array
) -> Rearranged:
    """``A[row_perm][:, col_perm]``."""
    rows, columns = inverse(row_perm)[entry_rows(indptr, len(indices))], inverse(col_perm)[indices]
    order = CUDA.xp.argsort(_keys(rows, columns))
    lengths = (indptr[1:] - indptr[:-1])[row_perm]
    return _starts_of(lengths), columns[order], _sources_of(order, sources)


def locate(
    indptr: Array,
    indices: Array,
    sources: Array | None,
    wide_indptr: Array,
    wide_indices: Array,
    side: int,
) -> tuple[Array, tuple[int, int] | None]:
    """The sources of a wider pattern's entries, and the first (row, column) that it lacks, or None.

    Where `side` is 1 or -1, only the lower or the upper triangle counts.
    """
    xp, rows = CUDA.xp, entry_rows(indptr, len(indices))
    kept = _where((rows - indices) * side >= 0)
    keys = _keys(rows[kept], indices[kept])
    wide_keys = _keys(entry_rows(wide_indptr, len(wide_indices)), wide_indices)
    places = xp.searchsorted(wide_keys, keys)
    is_missing = xp.searchsorted(wide_keys, keys, side="right") == places
    wide_sources = xp.zeros(len(wide_indices), np.int32)
    if is_missing.any():
        return wide_sources, divmod(int(keys[is_missing.argmax()]), 2**32)
    wide_sources[places] = _sources_of(kept, sources)
    return wide_sources, None


def by_row(n: int, rows: Array, columns: Array, sources: Array) -> Rearranged:
    """CSR arrays for entries whose columns already rise within each row."""
    xp = CUDA.xp
    order = xp.argsort(rows, kind="stable")
    indptr = xp.searchsorted(rows[order], xp.arange(n + 1, dtype=np.int32)).astype(np.int32)
    return indptr, columns[order], sources[order]


def inverse(permutation: Array) -> Array:
    result = CUDA.xp.empty_like(permutation)
    result[permutation] = CUDA.xp.arange(len(permutation), dtype=permutation.dtype)
    return result


def _starts_of(lengths: Array) -> Array:
    starts = CUDA.xp.zeros(len(lengths) + 1, np.int32)
    starts[1:] = lengths.cumsum(dtype=np.int32)
    return starts


def _where(condition: Array) -> Array:
    return CUDA.xp.flatnonzero(condition).astype(np.int32)


def _keys(rows: Array, columns: Array) -> Array:
    return rows.astype(np.int64) << 32 | columns


def _sources_of(entries: Array, sources: Array | None) -> Array:
    return (entries + 1).astype(np.int32, copy=False) if sources is None else sources[entries]
