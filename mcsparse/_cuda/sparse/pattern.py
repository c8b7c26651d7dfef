"""Checks and simple facts of CSR patterns."""

from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import scalars
from mcsparse._cuda.launch import launch
from mcsparse._cuda.sparse.blockwise import (
    BLOCK,
    block_of_indices,
    blocks,
    first_at_least,
    raise_flag,
)


def is_canonical(indptr: Array, indices: Array) -> bool:
    """Whether `indptr` runs from 0 to the end, and each row's columns rise within the square."""
    n, nnz = len(indptr) - 1, len(indices)
    tally = CUDA.xp.zeros(2, np.int32)
    launch(_count_faults, blocks(max(n + 1, nnz)), indptr, indices, n, nnz, tally)
    return tally.tolist() == [0, 0]


@triton.jit
def _count_faults(
    indptr: tl.tensor, indices: tl.tensor, n: tl.tensor, nnz: tl.tensor, tally: tl.tensor
) -> None:
    """Each index is an entry and a row. Only the starts of rows may account for descents."""
    index = block_of_indices()
    column = tl.load(indices + index, index < nnz, other=0)
    first = tl.load(indptr + index, index <= n, other=0)
    stop = tl.load(indptr + index + 1, index < n, other=0)
    is_fault = (index < nnz) & ((column < 0) | (column >= n))
    is_fault |= (index < n) & (stop < first)
    is_fault |= ((index == 0) & (first != 0)) | ((index == n) & (first != nnz))
    raise_flag(tally, is_fault)
    unexplained = _descents(indices, index, index < nnz)
    unexplained -= _descents(indices, first, (first < stop) & (first < nnz))
    tl.atomic_add(tally + 1, unexplained, sem="relaxed")


@triton.jit
def _descents(indices: tl.tensor, entry: tl.tensor, mask: tl.tensor) -> tl.tensor:
    mask &= entry > 0
    descends = tl.load(indices + entry, mask) <= tl.load(indices + entry - 1, mask)
    return tl.sum((mask & descends).to(tl.int32))


def are_equal(given: tuple[Array, Array], known: tuple[Array, Array]) -> bool:
    """Whether two patterns are the same."""
    sizes = tuple(map(len, known))
    if tuple(map(len, given)) != sizes:
        return False
    differs = CUDA.xp.zeros(1, np.int32)
    launch(_compare, blocks(max(sizes)), tuple(given), tuple(known), sizes, differs)
    return not differs.item()


@triton.jit
def _compare(given: tl.tuple, known: tl.tuple, sizes: tl.tuple, differs: tl.tensor) -> None:
    index = block_of_indices()
    for k in tl.static_range(2):
        inside = index < sizes[k]
        is_other = tl.load(given[k] + index, inside) != tl.load(known[k] + index, inside)
        raise_flag(differs, inside & is_other)


class Triangle(NamedTuple):
    """A strict triangle: row i has the sorted columns ``indices[firsts[i]:stops[i]]``."""

    firsts: Array
    stops: Array
    indices: Array
    n_entries: int
    is_lower: bool


class Survey(NamedTuple):
    lower: Triangle
    upper: Triangle
    structural_zero: int | None
    longest_lower: int  # the most entries that one row has left of its diagonal
    longest_row: int


def survey(indptr: Array, indices: Array) -> Survey:
    xp, n = CUDA.xp, len(indptr) - 1
    below, above, tally = xp.empty(n, np.int32), xp.empty(n, np.int32), xp.zeros(5, np.int32)
    launch(_survey, blocks(n), indptr, indices, n, below, above, tally)
    n_lower, n_upper, rows_from_zero, *longest = tally.tolist()
    lower = Triangle(indptr[:-1], below, indices, n_lower, True)
    upper = Triangle(above, indptr[1:], indices, n_upper, False)
    return Survey(lower, upper, n - rows_from_zero if rows_from_zero else None, *longest)


@triton.jit
def _survey(
    indptr: tl.tensor,
    indices: tl.tensor,
    n: tl.tensor,
    below: tl.tensor,
    above: tl.tensor,
    tally: tl.tensor,
) -> None:
    row = block_of_indices()
    first = tl.load(indptr + row, row < n, other=0)
    stop = tl.load(indptr + row + 1, row < n, other=0)
    middle = first_at_least(indices, first, stop, row.to(tl.int32))
    is_stored = tl.load(indices + middle, middle < stop, other=-1) == row
    after = middle + is_stored.to(tl.int32)
    tl.store(below + row, middle, row < n)
    tl.store(above + row, after, row < n)
    tl.atomic_add(tally, tl.sum(middle - first), sem="relaxed")
    tl.atomic_add(tally + 1, tl.sum(stop - after), sem="relaxed")
    tl.atomic_max(tally + 2, tl.max(tl.where(is_stored, 0, n - row).to(tl.int32)), sem="relaxed")
    tl.atomic_max(tally + 3, tl.max(middle - first), sem="relaxed")
    tl.atomic_max(tally + 4, tl.max(stop - first), sem="relaxed")


def has_nonzero(indptr: Array, indices: Array, data: Array, lower: bool) -> bool:
    """Whether the strict lower or upper triangle holds anything but zeros."""
    found, nnz = CUDA.xp.zeros(1, np.int32), len(indices)
    arguments = indptr, indices, data, nnz, 1 if lower else -1, found
    for grid in min(nnz, 1), blocks(nnz):  # the triangle's longest rows mostly settle it
        launch(_find_nonzero, grid, *arguments, PARTS=scalars.parts(data.dtype))
        if found.item():
            return True
    return False


@triton.jit
def _find_nonzero(
    indptr: tl.tensor,
    indices: tl.tensor,
    data: tl.tensor,
    size: tl.tensor,
    side: tl.tensor,
    found: tl.tensor,
    PARTS: tl.constexpr,
) -> None:
    """An entry is in a row below its column's if it comes after that row's end."""
    index = block_of_indices()
    entry = tl.where(side > 0, size - 1 - index, index)
    column = tl.load(indices + entry, index < size, other=0)
    edge = tl.load(indptr + column + (side > 0).to(tl.int32))
    counts = (index < size) & ((entry >= edge) == (side > 0))
    raise_flag(found, scalars.abs1(scalars.load(data, entry, counts, PARTS)) != 0)


def entry_rows(indptr: Array, nnz: int) -> Array:
    """The row of each entry."""
    rows = CUDA.xp.empty(nnz, np.int32)
    launch(_find_rows, blocks(nnz), indptr, np.int32(len(indptr)), nnz, rows)
    return rows


@triton.jit
def _find_rows(indptr: tl.tensor, length: tl.tensor, nnz: tl.tensor, rows: tl.tensor) -> None:
    entry = block_of_indices()
    low = tl.zeros((BLOCK,), tl.int32)
    after = first_at_least(indptr, low, low + length, (entry + 1).to(tl.int32))
    tl.store(rows + entry, after - 1, entry < nnz)
