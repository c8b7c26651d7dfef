"""A sweep's stage: the shared memory in which a warp holds some steps of its 32 systems.

Step `t` takes in point `t`, and solves point `t - lower` in the same place. A step has a field for
each right-hand side of its point and then for each entry, and a field a number for each system.
"""

from typing import NamedTuple

import triton.language as tl

from mcsparse._cuda.banded import ptx
from mcsparse._cuda.banded.access import Access
from mcsparse._cuda.banded.elimination import RHS
from mcsparse._cuda.banded.numbers import ZERO
from mcsparse._cuda.banded.tracing import WARP, Value, barrier, minimum, where
from mcsparse._cuda.banded.variant import Variant

_PITCH = WARP + 1  # odd, like the size of a step, to keep the banks apart
_FRACTION_BITS = 22
MOST_STEPS = 256  # up to which dividing by `reciprocal` is exact
_FAR = 2**30


class StageShape(NamedTuple):
    """The sizes of a stage, for the host and the kernel alike."""

    variant: Variant

    @property
    def matrix_pitch(self) -> int:
        return 1 if self.variant.one_matrix else _PITCH

    @property
    def step_size(self) -> int:
        return (self.variant.block * _PITCH + self.variant.fields * self.matrix_pitch) | 1

    @property
    def cooperates(self) -> bool:
        """Whether threads copy for each other's systems, to keep their accesses together."""
        return self.variant.staged or self.variant.block > 1 or self.variant.one_matrix

    @property
    def table_bytes(self) -> int:
        """Before the steps: where each system starts, in each operand."""
        return self.cooperates * (self.variant.lower + self.variant.upper + 3) * WARP * 8

    @property
    def head_bytes(self) -> int:
        """The table, and then any entries that wait for a later step and have no register."""
        variant = self.variant
        waiting = variant.by_columns * variant.lower * variant.block * variant.window
        return self.table_bytes + waiting * WARP * variant.dtype.itemsize

    def nbytes(self, steps: int) -> int:
        return self.head_bytes + steps * self.step_size * self.variant.dtype.itemsize


def reciprocal(steps: int) -> int:
    return 2**_FRACTION_BITS // steps + 1


class Element(NamedTuple):
    """What a thread copies in one turn."""

    system: Value  # by its thread
    step: Value
    field: Value | int
    place: tuple[Value, ...]  # in its block or point
    mask: Value | None = None  # where a turn may reach past the stage


class Stage:
    """Holds `length` steps. Copies go turn by turn, in the order of the operands' memory."""

    def __init__(self, access: Access, length: Value, inverse: Value) -> None:
        self.access, self.tile, self.variant = access, access.tile, access.variant
        self.shape, self.length, self.inverse = StageShape(self.variant), length, inverse
        self.operands = [*access.diagonals, access.rhs, access.out]

    def locate(self) -> None:
        """Find each system in the operands. One that is absent starts at address zero."""
        access = self.access
        self.starts = [access.address(operand, 0) for operand in self.operands]
        for k, start in enumerate(self.starts if self.shape.cooperates else ()):
            entry = self.tile.shared + self.tile.thread * 8
            ptx.store_shared(entry, k * WARP * 8, [where(access.present, start, 0)], None)

    def withhold(self, mask: Value) -> None:
        """Tell the threads that store for other systems not to, where `mask` holds."""
        if self.shape.cooperates:
            entry, zero = self.tile.shared + self.tile.thread * 8, self.tile.integer(0).to(tl.int64)
            ptx.store_shared(entry, (len(self.operands) - 1) * WARP * 8, [zero], mask)

    def rhs(self, step: Value, a: Value | int, system: Value | None = None) -> Value:
        """The address of a right-hand side; by default in the thread's own system."""
        return self._address(step, a * _PITCH + (self.tile.thread if system is None else system))

    def entry(self, step: Value, field: Value | int, system: Value | None = None) -> Value:
        system = self.tile.thread if system is None else system
        place = self.variant.block * _PITCH + field * self.shape.matrix_pitch
        return self._address(step, system * (not self.variant.one_matrix) + place)

    def field(self, a: int, j: int) -> int:
        """Of column `j` in row `a`. Each block lies whole."""
        p = self.variant.block
        return (j // p * p + a) * p + j % p

    def place(self, step: Value, a: int, j: int) -> Value:
        """The address of the thread's number in that row and column."""
        return self.rhs(step, a) if j == RHS else self.entry(step, self.field(a, j))

    def waiting(self, i: int, j: int) -> Value:
        """The same for the rows that wait, if the sweep goes by columns."""
        index = (i * self.variant.window + j) * WARP
        return (
            self.tile.address(self.tile.thread)
            + self.shape.table_bytes
            + index * self.tile.itemsize
        )

    def clear(self, step: Value) -> None:
        """A folded ring fills only some fields of each step."""
        for field in range(self.variant.fields):
            self.tile.write(self.entry(step, field), 0, ZERO)

    def load_diagonals(self, first: Value, turn: Value) -> None:
        """Entries outside the matrix become zeros."""
        variant, count = self.variant, len(self.access.diagonals)
        element = self._element(turn, 2, variant.one_matrix)
        sources = [self._source(k, element, first) for k in range(count)]
        for k, (source, is_present) in enumerate(sources):
            slot: Value | int = k
            if variant.folded:
                exists = self._is_inside(first, element.step, 0)
                slot = where(exists, self._folded_slot(first + element.step, k - count // 2), k)
            else:
                exists = self._is_inside(first, element.step, k - variant.lower)
            exists &= is_present if element.mask is None else is_present & element.mask
            field = element.field + slot * variant.block**2
            self.copy(self.entry(element.step, field, element.system), source, exists, element.mask)

    def load_vector(self, k: int, first: Value, turn: Value) -> None:
        """Fill the right-hand sides' fields from operand `k`."""
        element = self._element(turn, 1, False)
        source, is_present = self._source(k % len(self.operands), element, first)
        target = self.rhs(element.step, element.field, element.system)
        self.copy(target, source, is_present & self._is_inside(first, element.step, 0))

    def store_unknowns(self, first: Value, turn: Value, is_withheld: Value) -> None:
        element, lower = self._element(turn, 1, False), self.variant.lower
        target, is_present = self._source(len(self.operands) - 1, element, first - lower)
        mask = is_present & self._is_inside(first - lower, element.step, 0)
        mask = mask if self.shape.cooperates else mask & ~is_withheld
        mask &= element.step + minimum(first, _FAR).to(tl.int32) >= lower
        value = self.tile.read(self.rhs(element.step, element.field, element.system), 0)
        self.tile.write(target, 0, value, mask)

    def copy(self, target: Value, source: Value, exists: Value, mask: Value | None = None) -> None:
        """From global memory, or zero where nothing `exists`. It may arrive only with `wait`."""
        if self.variant.copies_async:
            ptx.start_copy(target, source, self.tile.itemsize, exists, mask)
        else:
            self.tile.write(target, 0, self.tile.read(source, 0, exists), mask)

    def wait(self) -> None:
        if self.variant.copies_async:
            ptx.finish_copies()
        barrier()

    def _address(self, step: Value, place: Value) -> Value:
        return self.tile.address(step * self.shape.step_size + place) + self.shape.head_bytes

    def _element(self, turn: Value, point_axes: int, is_shared: bool) -> Element:
        p, index = self.variant.block, turn * WARP + self.tile.thread
        if not self.shape.cooperates:
            return Element(self.tile.thread, turn, 0, ())
        field, point = index % p**point_axes, index // p**point_axes
        place = (field // p, field % p)[2 - point_axes :] if p > 1 else ()
        if is_shared:
            return Element(self.tile.integer(0), point, field, place, point < self.length)
        if self.variant.staged:
            system = (point * self.inverse) >> _FRACTION_BITS
            step = point - system * self.length
        else:
            system, step = point & (WARP - 1), point // WARP
        return Element(system, step, field, place)

    def _source(self, k: int, element: Element, first: Value) -> tuple[Value, Value]:
        """The element's address in operand `k`, and whether its system is present."""
        start, is_present = self.starts[k], self.access.present
        if self.shape.cooperates:
            entry = self.tile.shared + element.system * 8
            (start,) = ptx.load_shared(entry, k * WARP * 8, tl.int64, 1)
            is_present = start.differs(0)
        _, row_stride, _, point_strides = self.operands[k][1]
        terms = list(zip(element.place, point_strides, strict=True))
        if self.variant.folded:
            first = self.access.point(first + element.step)
        else:
            terms.append((element.step, row_stride))
        offsets = [index.to(tl.uint32).to(tl.int64) * stride for index, stride in terms]
        return sum(offsets, start + first * row_stride), is_present

    def _folded_slot(self, place: Value, offset: int) -> Value:
        """The diagonal of the folded band that holds an entry of this diagonal of the ring."""
        m, place = self.access.m.to(tl.int32), place.to(tl.int32)
        column = self.access.point(place).to(tl.int32) + offset
        column = where(column < 0, column + m, where(column < m, column, column - m))
        return minimum(2 * column, 2 * (m - column) - 1) - place + self.variant.lower

    def _is_inside(self, first: Value, step: Value, offset: int) -> Value:
        """Whether the step has a point, which has a neighbour `offset` places on."""
        is_inside = step < minimum(self.access.m - first, _FAR).to(tl.int32) - max(offset, 0)
        if offset < 0:
            is_inside &= step + minimum(first, _FAR).to(tl.int32) >= -offset
        return is_inside
