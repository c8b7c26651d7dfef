"""The flags by which the kernels of one call tell each other, and the host, about each system.

They start as zeros: a header with a byte for each kind, set if any system is of that kind; then,
kind by kind, a byte for each system. Systems of several tiles then have two int32 magnitudes each.
"""

import triton.language as tl

from mcsparse._banded.band import UNSOLVED
from mcsparse._cuda.banded import ptx
from mcsparse._cuda.banded.tile import Tile
from mcsparse._cuda.banded.tracing import Value, call, load_global, store_global

FAILED, DOUBTFUL, PENDING = range(3)  # a pending system is not dominant, and awaits pivoting
KINDS = {"failed": FAILED, "doubtful": DOUBTFUL, "pending": PENDING}
HEADER = 4  # bytes
BYTES_WITH_MAGNITUDES = 12  # for each system


class Flags:
    """The flags of one system in each thread."""

    def __init__(self, tile: Tile, memory: tuple, system: Value) -> None:
        self.tile, self.start, self.system = tile, memory[-2], system

    def mark(self, kind: int, mask: Value) -> None:
        self._store(self._flag(kind), 1, mask)
        self._store(self.start + self.system * 0 + kind, 1, mask)

    def withhold(self, mask: Value) -> None:
        """The flag of failure is the system's status."""
        self._store(self._flag(FAILED), UNSOLVED, mask)
        self._store(self.start + self.system * 0 + FAILED, 1, mask)

    def clear(self, kind: int, mask: Value) -> None:
        self._store(self._flag(kind), 0, mask)

    def is_served(self, mask: Value) -> Value:
        """`mask`, for only those systems that the kernel serves."""
        serves, mask = self.tile.variant.serves, self._exists(mask)
        if serves == "all":
            return mask
        pointer = self._flag(KINDS.get(serves, PENDING)).to(tl.pointer_type(tl.int8))
        return mask & call(tl.load, pointer, mask, 0).equals(int(serves != "dominant"))

    def given(self, mask: Value) -> Value:
        """The largest magnitude that any tile of the system has added."""
        return load_global(self._magnitude(), 0, tl.int32, 1, mask)[0]

    def add_given(self, magnitude: Value, mask: Value) -> None:
        ptx.raise_to(self._magnitude(), magnitude, self._exists(mask))

    def _store(self, address: Value, value: int, mask: Value) -> None:
        store_global(address, 0, [self.tile.integer(value).to(tl.int8)], self._exists(mask))

    def _exists(self, mask: Value) -> Value:
        return mask & (self.system < self.tile.systems)

    def _flag(self, kind: int) -> Value:
        return self.start + HEADER + kind * self.tile.systems + self.system

    def _magnitude(self) -> Value:
        word = self.tile.systems * (1 + (self.tile.variant.serves == "doubtful")) + self.system
        return self.start + HEADER + 4 * word
