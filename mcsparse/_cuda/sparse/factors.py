"""A stored factor on the GPU, and its application to vectors and blocks."""

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CUDA
from mcsparse._cuda import streams
from mcsparse._cuda.sparse.exchange import unset
from mcsparse._cuda.sparse.rearrange import gather
from mcsparse._cuda.sparse.structure import Structure
from mcsparse._cuda.sparse.sweep import Sweep
from mcsparse._sparse.interface import FactorSpec


class SparseFactor:
    """The sweeps that apply a factor's inverse, made from data as `export` gives it."""

    def __init__(self, structure: Structure, data: Array, spec: FactorSpec) -> None:
        self.dtype = data.dtype
        self._structure, self._spec = structure, spec
        self._sides = {"ilu": (True, False), "upper": (False,)}.get(spec.kind, (True,))
        scale = self._scale(data)
        self._sweeps = [self._sweep(data, scale, is_lower) for is_lower in self._sides]
        if spec.kind == "ic":  # its scale is real
            self._sweeps.append(self._adjoint_sweep(data, scale, True))
        self._adjoints: list[Sweep] = []
        self._readers = streams.Readers(self._sweeps, self._adjoints)

    @property
    def nbytes(self) -> int:
        sweeps = self._sweeps + self._adjoints
        arrays = (array for sweep in sweeps for array in (sweep.values, sweep.scale))
        return sum(array.nbytes for array in arrays if array is not None)

    def astype(self, dtype: np.dtype) -> "SparseFactor":
        with self._structure.building():
            return SparseFactor(self._structure, self.export().astype(dtype), self._spec)

    def first_unusable_row(self) -> int | None:
        xp, structure, data = CUDA.xp, self._structure, self.export()
        is_bad = ~xp.isfinite(data)
        # CuPy's single precision takes subnormal numbers for zero.
        is_bad[structure.diagonal] |= abs(data[structure.diagonal]) < np.finfo(self.dtype).tiny
        return structure.first_row_with(is_bad)

    def export(self) -> Array:
        structure = self._structure
        entries = CUDA.xp.arange(len(structure.indices), dtype=np.int32)
        data = CUDA.xp.zeros(len(entries), self.dtype)
        for is_lower, sweep in zip(self._sides, self._sweeps, strict=False):
            data[structure.pack(entries, is_lower)] = sweep.values
            if sweep.scale is not None:
                data[structure.diagonal[sweep.layout.rows]] = sweep.scale
        return data

    def apply(
        self,
        b: Array,
        out: Array,
        adjoint: bool,
        b_rows: Array | None,
        out_rows: Array | None,
        workers: int | None,
    ) -> None:
        sweeps = self._adjoint_sweeps() if adjoint and self._spec.kind != "ic" else self._sweeps
        if b.dtype.kind != self.dtype.kind:  # a complex column is two real ones
            b, out = (array.reshape(-1).view(b.dtype.char.lower()) for array in (b, out))
        for sweep in sweeps:
            sweep.run(b, b_rows, out, out_rows, unset(b.size, b.dtype))
            b, b_rows = out, out_rows
        self._readers.add()

    def _adjoint_sweeps(self) -> list[Sweep]:
        if not self._adjoints:
            with self._structure.building():
                data = self.export()
                scale = self._scale(data)
                scale = None if scale is None else scale.conj()
                sweeps = [self._adjoint_sweep(data, scale, side) for side in reversed(self._sides)]
            with self._structure.building():  # only finished sweeps may be seen, and only one set
                self._adjoints += [] if self._adjoints else sweeps
        return self._adjoints

    def _scale(self, data: Array) -> Array | None:
        return None if self._spec.unit_diagonal else data.take(self._structure.diagonal)

    def _sweep(self, data: Array, scale: Array | None, is_lower: bool) -> Sweep:
        layout, values = self._structure.layout(is_lower), self._structure.pack(data, is_lower)
        return Sweep(layout, values, self._carried(scale, is_lower, layout.rows))

    def _adjoint_sweep(self, data: Array, scale: Array | None, is_lower: bool) -> Sweep:
        layout, sources, _ = self._structure.adjoint(is_lower)
        values = gather(data, sources)
        return Sweep(layout, values, self._carried(scale, is_lower, layout.rows), scales_last=True)

    def _carried(self, scale: Array | None, is_lower: bool, rows: Array) -> Array | None:
        """The first triangle carries the row scale."""
        return scale.take(rows) if scale is not None and is_lower == self._sides[0] else None
