"""Kernels that read the matrix."""

import triton
import triton.language as tl

from mcsparse._cuda import scalars
from mcsparse._cuda.vectors.updates import BLOCK, add_product, store_sum, zeros

UNROLL = tl.constexpr(4)


@triton.jit
def multiply(
    n: tl.tensor,
    matrix: tl.tuple,
    x: tl.tensor,
    y: tl.tensor,
    w: tl.tensor,
    wy: tl.tensor,
    yy: tl.tensor,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    PARTS: tl.constexpr,
) -> None:
    """y = A x, with LANES threads to a row. Given `w`, also <w, y> and <y, y>."""
    indptr, indices, data = matrix
    wy_terms, yy_terms = zeros(ROWS, PARTS), zeros(ROWS, PARTS)
    for block in range(tl.program_id(0), tl.cdiv(n, ROWS), tl.num_programs(0)):
        slot = tl.arange(0, ROWS * LANES)
        owner = block * ROWS + slot // LANES
        entry = tl.load(indptr + owner, owner < n, other=0).to(tl.int64) + slot % LANES
        left = (tl.load(indptr + owner + 1, owner < n, other=0) - entry).to(tl.int32)
        terms = zeros(ROWS * LANES, PARTS)
        for done in range(0, tl.max(left), UNROLL * LANES):
            for t in tl.static_range(UNROLL):
                offset = done + t * LANES
                column = tl.load(indices + entry + offset, offset < left, other=0).to(tl.int64)
                value = scalars.load(data, entry + offset, offset < left, PARTS)
                product = scalars.mul(value, scalars.load(x, column, offset < left, PARTS))
                terms = scalars.add(terms, product)
        sums = [tl.sum(tl.reshape(part, (ROWS, LANES)), 1) for part in terms]
        row = block * ROWS + tl.arange(0, ROWS)
        if w is not None:
            wy_terms = add_product(wy_terms, scalars.load(w, row, row < n, PARTS), sums)
            yy_terms = add_product(yy_terms, sums, sums)
        scalars.store(y, row, sums, row < n)
    if w is not None:
        store_sum(wy, wy_terms)
        store_sum(yy, yy_terms)


@triton.jit
def survey(
    nnz: tl.tensor,
    rows: tl.tensor,
    indices: tl.tensor,
    data: tl.tensor,
    diagonal: tl.tensor,
    sums: tl.tensor,
    PARTS: tl.constexpr,
) -> None:
    """Fill `diagonal`. Sum the asymmetry as the CPU does, and the sizes off and on the diagonal."""
    asymmetry = tl.zeros((BLOCK,), tl.float64)
    coupling, trace = asymmetry, asymmetry
    for block in range(tl.program_id(0), tl.cdiv(nnz, BLOCK), tl.num_programs(0)):
        entry = block * BLOCK + tl.arange(0, BLOCK)
        row = tl.load(rows + entry, entry < nnz, other=0)
        column = tl.load(indices + entry, entry < nnz, other=1)
        value = scalars.load(data, entry, entry < nnz, PARTS)
        scalars.store(diagonal, row.to(tl.int64), value, row == column)
        coupling += tl.where(row == column, 0, scalars.abs1(value))
        trace += tl.where(row == column, scalars.abs1(value), 0)
        term = tl.where(row == column, 0, tl.where(column < row, value[0], -value[0]))
        if PARTS == 2:
            term += 0.618 * value[1]
        place = tl.maximum(row, column).to(tl.int64) << 32 | tl.minimum(row, column)
        asymmetry += term * (2 * tl.rand(0, place) - 1)
    store_sum(sums, (asymmetry, coupling, trace))
