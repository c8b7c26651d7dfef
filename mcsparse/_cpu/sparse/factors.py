"""A stored factor on the CPU, and its application to vectors and blocks."""

import functools
import time
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from mcsparse._cpu import isa
from mcsparse._cpu.parallel import threads
from mcsparse._cpu.parallel.tuner import Tuner
from mcsparse._cpu.sparse.survey import Survey
from mcsparse._cpu.sparse.triangle import Triangle

_ENTRIES_PER_THREAD = 150_000  # waking a thread costs about as much as a third of this
_CYTHON_TYPES = {"f": "float", "d": "double", "F": "float complex", "D": "double complex"}


class SweepContext:
    """What all the factors on one pattern share."""

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, schedule: str) -> None:
        self.indptr, self.indices, self.schedule = indptr, indices, schedule
        self.n = len(indptr) - 1
        self.survey = Survey(indptr, indices)
        self.diagonal = self.survey.arrays[0][:-1]
        self.tuners: defaultdict[Any, Tuner] = defaultdict(Tuner)


class Sweep(NamedTuple):
    triangle: Triangle
    values: np.ndarray
    scale: np.ndarray | None
    scatters: bool = False

    def adjoint(self) -> "Sweep":
        return Sweep(self.triangle, self.values, self.scale, not self.scatters)


class SparseFactor:
    """The sweeps that apply a factor's inverse, in order. It never changes once made."""

    def __init__(self, plan: SweepContext, sweeps: list[Sweep], is_hermitian: bool) -> None:
        self.dtype = sweeps[0].values.dtype
        self._plan = plan
        self._stored = sweeps
        self._is_hermitian = is_hermitian
        self._sweeps = [*sweeps, sweeps[0].adjoint()] if is_hermitian else sweeps
        self._work = sum([len(sweep.values) + plan.n for sweep in self._sweeps])
        self._tuners = plan.tuners

    @property
    def nbytes(self) -> int:
        arrays = (array for sweep in self._stored for array in (sweep.values, sweep.scale))
        return sum(array.nbytes for array in arrays if array is not None)

    def astype(self, dtype: np.dtype) -> "SparseFactor":
        sweeps = [
            Sweep(triangle, values.astype(dtype), None if scale is None else scale.astype(dtype))
            for triangle, values, scale, _ in self._stored
        ]
        return SparseFactor(self._plan, sweeps, self._is_hermitian)

    def first_unusable_row(self) -> int | None:
        plan, scale = self._plan, self._stored[0].scale
        assert scale is not None
        is_bad = ~(np.isfinite(scale) & (abs(scale) >= 1 / np.finfo(self.dtype).max))
        if not all(np.isfinite(sweep.values).all() for sweep in self._stored):
            position = np.isfinite(self.export()).argmin()
            is_bad[np.searchsorted(plan.indptr, position, side="right") - 1] = True
        return int(is_bad.argmax()) if is_bad.any() else None

    def export(self) -> np.ndarray:
        plan = self._plan
        data = np.zeros(len(plan.indices), self.dtype)
        for triangle, values, scale, _ in self._stored:
            data[triangle.layout.sources(plan.survey)] = values[:-1]
            if scale is not None:
                data[plan.diagonal] = scale
        return data

    def apply(
        self,
        b: np.ndarray,
        out: np.ndarray,
        adjoint: bool,
        b_rows: np.ndarray | None,
        out_rows: np.ndarray | None,
        workers: int | None,
    ) -> None:
        schedule, sweeps = self._plan.schedule, self._sweeps
        if adjoint:
            sweeps = [sweep.adjoint() for sweep in reversed(sweeps)]
        shares = self._work * (out.nbytes // self._plan.n + 8) // (16 * _ENTRIES_PER_THREAD)
        if schedule == "serial" or (shares < 2 and schedule == "auto"):
            return _run(sweeps, b, out, b_rows, out_rows, 1)
        n_threads = threads.count(workers, max(shares, 2))
        if schedule == "levels" or n_threads == 1:
            return _run(sweeps, b, out, b_rows, out_rows, n_threads)
        tuner = self._tuners[self._is_hermitian, adjoint, out.nbytes.bit_length(), n_threads]
        start = time.perf_counter()
        _run(sweeps, b, out, b_rows, out_rows, n_threads if tuner.uses_threads() else 1)
        return tuner.record(time.perf_counter() - start)


def _run(
    sweeps: list[Sweep],
    b: Any,
    out: Any,
    b_rows: np.ndarray | None,
    out_rows: np.ndarray | None,
    n_threads: int,
) -> None:
    x = out if out_rows is None else np.empty_like(out)
    if sweeps[0].scatters:  # it needs all of b in place before it starts
        x[...] = b if b_rows is None else b.take(b_rows, axis=0)
        b = b_rows = None
    value_type, vector_type = sweeps[0].values.dtype.char, x.dtype.char
    if x.ndim > 1 or vector_type != value_type:
        # A real factor takes a complex vector as a block of two real columns.
        vector_type = vector_type.lower() if value_type.islower() else vector_type
        b, x, out = (a if a is None else a.reshape(-1).view(vector_type) for a in (b, x, out))
    kernel = _specialise(isa.load("mcsparse._cpu.sparse.sweep"), value_type, vector_type)
    for sweep in sweeps:
        triangle, values, scale, scatters = sweep
        target = (out, out_rows) if out_rows is not None and sweep is sweeps[-1] else (None, None)
        arguments = triangle.layout, scatters, values, scale, x, b, b_rows, *target
        if n_threads == 1:
            kernel(*arguments, None)
        else:
            purpose = "scatter" if scatters else "gather"
            triangle.share(functools.partial(kernel, *arguments), purpose, n_threads)
        b = b_rows = None


@functools.cache
def _specialise(module: Any, value_type: str, vector_type: str) -> Any:
    """Cython's own choice among fused types would take longer than a small sweep."""
    return module.sweep[_CYTHON_TYPES[value_type], _CYTHON_TYPES[vector_type]]
