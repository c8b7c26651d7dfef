"""The share of a batch that one program works on, and its view of memory."""

import copy
import functools
import operator
from collections.abc import Iterable

import triton.language as tl

from mcsparse._cuda import scalars
from mcsparse._cuda.banded import ptx
from mcsparse._cuda.banded.numbers import Number
from mcsparse._cuda.banded.tracing import (
    Value,
    bundle,
    call,
    constant,
    load_global,
    minimum,
    pack,
    store_global,
    thread_index,
    unpack,
)
from mcsparse._cuda.banded.variant import Variant


class Tile:
    """The work of one program: `width` lanes, and in each up to `depth` leaves, one a thread.

    A lane is a system, or a bundle of them. A system has `leaves` leaves in `tiles` tiles, and
    `groups` tiles side by side cover the batch. The device runs `resident` programs at a time.
    """

    def __init__(self, program: Value, variant: Variant, tiling: tuple[Value, ...]) -> None:
        self.variant, self.itemsize = variant, variant.dtype.itemsize
        self.parts = scalars.parts(variant.dtype)
        self.real = tl.float32 if self.itemsize == 4 * self.parts else tl.float64
        self.systems, self.leaves, self.groups, self.tiles, *sizes = tiling
        self.width, self.depth, self.resident = sizes
        self.thread = thread_index(variant.threads)
        self.lane, self.rank = self.thread % self.width, self.thread // self.width
        self.shared = ptx.shared_memory()
        self._locate(program)

    def successor(self) -> "Tile":
        """The tile that will start about when this one ends."""
        tile = copy.copy(self)
        tile._locate(self.program + self.resident)
        return tile

    def _locate(self, program: Value) -> None:
        self.program, self.index = program, program // self.groups
        self.group = program - self.index * self.groups
        if self.variant.serves == "doubtful":  # further programs make further trials
            self.trial, self.index = self.index // self.tiles + 1, self.index % self.tiles
        self.first_leaf = self.index.to(tl.int64) * self.depth
        self.height = minimum(self.leaves - self.first_leaf, self.depth).to(tl.int32)

    def system(self, lane: Value) -> Value:
        first = self.group.to(tl.int64) * self.variant.bundle
        return bundle((first + k) * self.width + lane for k in range(self.variant.bundle))

    def planes(self, address: Value) -> Value:
        """Each member's copy of a place in shared memory. The matrix is only in the first."""
        return bundle(address + k * self.variant.plane_bytes for k in range(self.variant.bundle))

    def constant(self, value: float) -> Value:
        return call(tl.broadcast, constant(value, self.real), self.thread)[0]

    def nan(self) -> Number:
        return Number(*[self.constant(float("nan"))] * self.parts)

    def integer(self, value: int) -> Value:
        return self.thread * 0 + value

    def any_thread(self, condition: Value) -> Value:
        """A barrier, and a scalar for a kernel to branch on."""
        return ptx.any_thread(
            functools.reduce(operator.or_, map(Value, condition.tensors)), self.shared
        )

    def address(self, index: Value) -> Value:
        """Of a number in shared memory."""
        return self.shared + index * self.itemsize

    def read(self, address: Value, index: int, mask: Value | None = None) -> Number:
        """The number `index` places after an address: shared if int32, global if int64.

        Only global memory needs a mask, outside which the number is zero.
        """
        place = address, index * self.itemsize, self.real, self.parts
        shared = address.dtype.is_int32()
        return Number(*(ptx.load_shared(*place) if shared else load_global(*place, mask)))

    def write(self, address: Value, index: int, number: Number, mask: Value | None = None) -> None:
        store = ptx.store_shared if address.dtype.is_int32() else store_global
        store(address, index * self.itemsize, self.filled(number), mask)

    def pack(self, numbers: Iterable[Number]) -> tl.tuple:
        """For a kernel to carry round its loops."""
        return pack(part for number in numbers for part in self.filled(number))

    def unpack(self, tensors: tl.tuple) -> list[Number]:
        values, parts = unpack(tensors), self.parts
        return [Number(*values[k : k + parts]) for k in range(0, len(values), parts)]

    def filled(self, number: Number) -> list[Value]:
        """All parts of `number`, even those known to be zero."""
        return [*number.parts, *(self.constant(0) for _ in range(len(number.parts), self.parts))]
