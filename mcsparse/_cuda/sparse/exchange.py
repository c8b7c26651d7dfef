"""How lanes read, write and pass on numbers, in kernels that follow the rules of `warps`.

A result is its own ready flag: its slot starts with every bit set, which no published value has.
Programs wait only for earlier programs, which the GPU starts first, as CUB's scans also assume.
"""

import numpy as np
import triton
import triton.language as tl

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import launch
from mcsparse._cuda.scalars import Number
from mcsparse._cuda.sparse import warps


def unset(size: int, dtype: np.dtype | type) -> Array:
    """Slots for results."""
    slots = CUDA.xp.empty(size, dtype)
    launch.set_bits(slots)
    return slots


@triton.jit
def spaced(index: tl.tensor, stride: tl.tensor) -> tl.tensor:
    """Their product in 64 bits, which is one instruction if neither has a sign."""
    return index.to(tl.uint32).to(tl.int64) * tl.cast(stride, tl.uint32).to(tl.int64)


@triton.jit
def load(pointer: tl.tensor, index: tl.tensor, mask: tl.tensor, PARTS: tl.constexpr) -> Number:
    """`pointer[index]`, or zero outside `mask`."""
    address, number = pointer + index.to(tl.int64) * PARTS, ()
    for part in tl.static_range(PARTS):
        number += (tl.load(address + part, mask, other=0.0),)
    return number


@triton.jit
def store(pointer: tl.tensor, index: tl.tensor, a: Number, mask: tl.tensor) -> None:
    for part in tl.static_range(len(a)):
        warps.write(pointer + index.to(tl.int64) * len(a) + part, a[part], mask)


@triton.jit
def from_lane(a: Number, source: tl.tensor) -> Number:
    return [warps.shuffle(part, source, "idx") for part in a]


@triton.jit
def lane_total(a: Number, first_bit: tl.tensor, stop_bit: tl.tensor) -> Number:
    """The sum over the lanes whose numbers differ only in these bits, in all of them."""
    distance = tl.full((), 1, tl.int32) << first_bit
    while distance < 1 << stop_bit:
        a = [part + warps.shuffle(part, distance, "bfly") for part in a]
        distance *= 2
    return a


@triton.jit
def publish(pointer: tl.tensor, index: tl.tensor, a: Number, mask: tl.tensor) -> None:
    """A NaN that looks unset becomes another NaN."""
    safe = [tl.where(_is_unset(part), float("nan"), part) for part in a]
    store(pointer, index, safe, mask)


@triton.jit
def wait(
    pointer: tl.tensor, stride: tl.tensor, indices: tl.tuple, own: tl.tensor, PARTS: tl.constexpr
) -> tl.tuple:
    """The numbers at each of ``indices * stride``, once published. A negative index gives zero.

    Any from index `own` on come from this program, so they need not leave its multiprocessor.
    """
    addresses, values, is_foreign = (), (), ()
    zero, is_always = tl.full((), 0, pointer.dtype.element_ty), tl.full((), 1, tl.int1)
    for slot in tl.static_range(len(indices)):
        for part in tl.static_range(PARTS):
            address = pointer + spaced(indices[slot], stride) * PARTS + part
            addresses += (address,)
            values += (warps.read(address, indices[slot] >= 0, zero, "cta"),)
            is_foreign += (is_always if own is None else indices[slot] < own,)
    values = warps.poll(addresses, values, is_foreign, "gpu")
    if own is not None:
        values = warps.poll(addresses, values, [is_always for _ in values], "cta")
    numbers = ()
    for slot in tl.static_range(len(indices)):
        numbers += (values[slot * PARTS : (slot + 1) * PARTS],)
    return numbers


@triton.jit
def _is_unset(value: tl.tensor) -> tl.tensor:
    """The leading 32 bits are enough to tell."""
    if value.dtype.primitive_bitwidth == 64:
        return (value.to(tl.int64, bitcast=True) >> 32).to(tl.int32) == -1
    else:
        return value.to(tl.int32, bitcast=True) == -1
