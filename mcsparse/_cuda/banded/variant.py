"""What one compiled kernel is specialised for. No size of a problem is among it."""

import dataclasses
import functools
import hashlib
from pathlib import Path

import numpy as np

from mcsparse._cuda.banded.elimination import RHS

SECTOR = 32  # bytes: the least that memory delivers
_MOST_HELD_WORDS = 190

# Triton's cache sees changes only in the kernels' own text, not in the code that they trace.
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()


@dataclasses.dataclass(frozen=True)
class Variant:
    lower: int  # diagonals below the main one
    upper: int
    block: int  # unknowns at each point
    method: str
    periodic: bool
    dtype: np.dtype
    threads: int = 128
    rows: int = 1  # that a thread holds at a time
    staged: bool = False  # rows are neighbours in memory, so pass them through shared memory
    ragged: bool = False  # the last chunk of a periodic system stops early
    bundle: int = 1  # systems for each thread, if all have the same matrix
    folded: bool = False  # a ring, swept as an open band of twice the width; see `Access.point`
    one_matrix: bool = False  # all threads of a sweep have the same
    copies_async: bool = True  # the device has the instruction
    serves: str = "all"  # or only the "dominant" systems, or those with one of `flags.KINDS`
    sources: str = _SOURCES

    @property
    def window(self) -> int:
        """How many unknowns straddle the border between two stretches of rows."""
        return (self.lower + self.upper) * self.block

    @property
    def fields(self) -> int:
        """How many entries the rows of one point have."""
        return self.block * (self.window + self.block)

    @property
    def held_words(self) -> int:
        """The registers that would hold all rows on which a step of a sweep works."""
        rows, columns = (self.lower + 1) * self.block, self.window + self.block + 1
        return rows * columns * self.dtype.itemsize // 4

    @property
    def by_columns(self) -> bool:
        """Whether those are too many, so that a sweep takes one column at a time."""
        return self.held_words > _MOST_HELD_WORDS

    @property
    def pivots(self) -> bool:
        return self.method != "nopivot"

    @property
    def reloads(self) -> bool:
        """Whether a chunk's solved rows are too many for registers, and are computed twice."""
        return self.lower > 1 and self.pivots

    @property
    def pads_ring(self) -> bool:
        """Whether padding rows must carry a periodic system's last window round to its start."""
        return self.periodic and self.pivots

    @property
    def has_full_links(self) -> bool:
        return self.ragged or self.pivots

    @functools.cached_property
    def link_entries(self) -> list[tuple[int, int]]:
        """Row and column of each entry of a link that may not be zero."""
        lower, window = self.lower, self.window
        return [
            (i, j)
            for i in range(window)
            for j in range(RHS, 2 * window)
            if self.has_full_links
            or j == RHS
            or min(i, lower) <= j <= max(i + window, 3 * lower - 1)
        ]

    @property
    def link_size(self) -> int:
        return len(self.link_entries)

    @functools.cached_property
    def solved_entries(self) -> list[tuple[int, int]]:
        """The same for the rows that merging two links solves, named by their pivot's column."""
        lower, window = self.lower, self.window
        return [
            (i, j)
            for i in range(window, 2 * window)
            for j in range(RHS, 3 * window)
            if not window <= j <= i
            and (self.has_full_links or j == RHS or lower <= j < 3 * window - lower)
        ]

    @property
    def slots(self) -> int:
        """The length of each field of the tree: one slot for each thread, and padding."""
        return self.threads + self.threads // 16

    @functools.cached_property
    def plane_bytes(self) -> int:
        """Shared memory for each member of a bundle.

        One flag for each thread; then the tree, or the stage where that is larger; and last, one
        int32 magnitude for each thread.
        """
        tree = self.slots * max(self.link_size, len(self.solved_entries))
        stage = self.staged * self.threads * (self.rows + 1)
        return self.dtype.itemsize * (self.threads + max(tree, stage)) + 4 * self.threads
