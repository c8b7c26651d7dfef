"""Banded solves on the GPU beside cuSPARSE: python benchmarks banded_gpu [DTYPE ...]."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np
from harness import optional, print_header, print_row

import mcsparse

cp = optional("cupy")

SHAPES = [(64, 262_144), (512, 32_768), (4096, 4096)]
ALGORITHMS = {"nopivot": 0, "pivot": 1, "qr": 2}


class Case(NamedTuple):
    routine: str
    method: str
    m: int
    systems: int
    target: float | None  # None: within 3 times the floor

    @property
    def lower(self):
        return 2 if "gpsv" in self.routine else 1

    @property
    def axis(self):
        return 0 if "Interleaved" in self.routine else -1

    @property
    def shared(self):
        return self.routine == "gtsv2" and self.systems > 1


CASES = [
    Case("gtsv2", "pivot", 2**25, 1, 3),
    Case("gtsv2_nopivot", "nopivot", 2**25, 1, 2.5),
    Case("gtsv2", "pivot", 1024, 16_384, None),
    *(
        Case("gtsv2StridedBatch", method, *shape, target)
        for method, target in (("nopivot", 3), ("pivot", 2))
        for shape in sorted([*SHAPES, (300, 65_536)])
    ),
    *(
        Case("gtsvInterleavedBatch", method, m, systems, 4 if m == 4096 else 2)
        for m, systems in SHAPES
        for method in ALGORITHMS
    ),
    *(Case("gpsvInterleavedBatch", "qr", *shape, 2) for shape in SHAPES),
]


def uniform(shape, dtype):
    real = np.finfo(dtype).dtype
    parts = cp.random.random((*shape, dtype.itemsize // real.itemsize), real)
    return (2 * parts - 1).view(dtype)[..., 0]


def problem(case, dtype, dominant):
    """Row-aligned diagonals with zero ends, as cuSPARSE wants them, and a right-hand side."""
    shape = (case.m, case.systems) if case.axis == 0 else (case.systems, case.m)
    own = (case.m,) if case.shared else shape
    arrays = [uniform(own, dtype) for _ in range(2 * case.lower + 1)]
    arrays[case.lower] += dominant * (3 * case.lower + 2)
    for k in range(1, case.lower + 1):
        arrays[case.lower - k].swapaxes(case.axis, 0)[:k] = 0
        arrays[case.lower + k].swapaxes(case.axis, 0)[-k:] = 0
    return [*arrays, uniform(shape, dtype)]


def backward_error(arrays, x, axis):
    """The worst of the batch, in epsilons."""
    *diagonals, B, x = [each.swapaxes(axis, -1) if each.ndim > 1 else each for each in (*arrays, x)]
    offsets = range(-(len(diagonals) // 2), len(diagonals) // 2 + 1)
    product = sum(a * cp.roll(x, -k, -1) for a, k in zip(diagonals, offsets, strict=True))
    scale = sum(map(abs, diagonals)).max(-1) * abs(x).max(-1) + abs(B).max(-1)
    return worst(abs(product - B).max(-1) / scale)


def worst(errors):
    """In epsilons. In single precision, a few random systems are singular to rounding, and NaN."""
    if errors.dtype == np.float32 and cp.isnan(errors).sum() <= 1 + errors.size / 20:
        errors = cp.nan_to_num(errors)
    return float(errors.max()) / np.finfo(errors.dtype).eps


def device_ms(call, prepare=lambda: None, repeats=9):
    """The median time between two events. The host runs ahead, so its own time is not in it."""
    events = [(cp.cuda.Event(), cp.cuda.Event()) for _ in range(repeats + 1)]
    for start, stop in events:
        prepare()
        start.record()
        call()
        stop.record()
    stop.synchronize()
    return statistics.median(cp.cuda.get_elapsed_time(*pair) for pair in events[1:])


def host_ms(call, repeats=9):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        cp.cuda.get_current_stream().synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def cusparse_calls(case, arrays):
    """The bare routine, and a call that restores its inputs."""
    from cupy_backends.cuda.libs import cusparse

    name = {"f": "s", "d": "d", "F": "c", "D": "z"}[arrays[0].dtype.char] + case.routine
    work = [array.copy() for array in arrays]  # cuSPARSE overwrites its inputs
    pointers = [array.data.ptr for array in work]
    if "Interleaved" in case.routine:
        algorithm = ALGORITHMS[case.method] if case.lower == 1 else 0
        arguments = (algorithm, case.m, *pointers, case.systems)
    elif "Strided" in case.routine:
        arguments = (case.m, *pointers, case.systems, case.m)
    else:
        arguments = (case.m, case.systems, *pointers, case.m)
    handle = cp.cuda.Device().cusparse_handle
    buffer = cp.empty(getattr(cusparse, name + "_bufferSizeExt")(handle, *arguments), np.uint8)

    def restore():
        for target, source in zip(work, arrays, strict=True):
            target[...] = source

    def call():
        getattr(cusparse, name)(handle, *arguments, buffer.data.ptr)

    return call, restore


def copy_bytes_per_ms():
    source = cp.random.random(2**26)
    target = cp.empty_like(source)
    return 2 * source.nbytes / device_ms(lambda: cp.copyto(target, source))


def floor_ms(arrays, bandwidth):
    return sum(array.nbytes for array in (*arrays, arrays[-1])) / bandwidth


def solver(arrays, **options):
    solve = mcsparse.solve_tridiagonal if len(arrays) == 4 else mcsparse.solve_pentadiagonal
    return lambda **more: solve(*arrays, **options, **more)


def our_ms(arrays, axis, **options):
    out = cp.empty_like(arrays[-1])
    solve = solver(arrays, axis=axis, out=out, errors="nan", **options)
    result = device_ms(solve)
    error = backward_error(arrays, out, axis)
    if not error < 32:
        raise RuntimeError(f"the backward error is {error} epsilons")
    return result


def report_targets(dtype, bandwidth):
    columns = ("cuSPARSE", "Floor", "Ours", "Default call", "Ratio", "Over floor", "Target")
    print_header(f"{dtype}, ms", "Routine", "Method", "m x systems", "Matrix", *columns)
    for case in CASES:
        peer_pivots = case.method != "nopivot" and "Strided" not in case.routine
        for dominant in (True,) if case.method == "nopivot" else (True, False):
            arrays = problem(case, dtype, dominant)
            if dominant or peer_pivots:
                peer = device_ms(*cusparse_calls(case, arrays), repeats=1 if case.shared else 5)
            floor = floor_ms(arrays, bandwidth)
            ours = our_ms(arrays, case.axis, method=case.method)
            errors = "raise" if dominant or np.finfo(dtype).bits == 64 else "nan"
            default = host_ms(solver(arrays, axis=case.axis, method=case.method, errors=errors))
            if case.target is None:
                goal, met = "3x floor", ours <= 3 * floor
            else:
                goal, met = f"{case.target}x", ours <= max(peer / case.target, 1.3 * floor)
            size, kind = f"{case.m} x {case.systems}", "dominant" if dominant else "random"
            times = (peer, floor, ours, default, peer / ours, ours / floor)
            print_row(case.routine, case.method, size, kind, *times, goal + ", missed" * (not met))


class Other(NamedTuple):
    """A call that no threshold was tuned to."""

    shape: tuple
    axis: int
    lower: int = 1
    method: str = "pivot"
    periodic: bool = False
    shared: bool = False
    strided: bool = False  # every other entry of the last axis

    def arrays(self, dtype, dominant):
        own = (self.shape[self.axis],) if self.shared else self.shape
        shapes = [own] * (2 * self.lower + 1) + [self.shape]
        step = 1 + self.strided
        arrays = [uniform((*s[:-1], step * s[-1]), dtype)[..., ::step] for s in shapes]
        arrays[self.lower] += dominant * (3 * self.lower + 2)
        for k in () if self.periodic else range(1, self.lower + 1):
            arrays[self.lower - k].swapaxes(0 if self.shared else self.axis, 0)[:k] = 0
            arrays[self.lower + k].swapaxes(0 if self.shared else self.axis, 0)[-k:] = 0
        return arrays

    def __str__(self):
        words = [word for word in ("periodic", "shared", "strided") if getattr(self, word)]
        size = " x ".join(map(str, self.shape))
        band = ("tri", "penta")[self.lower - 1]
        return ", ".join([band, size, f"axis {self.axis}", *words])


CUBE = (250, 250, 250)
OTHERS = [
    *(Other(CUBE, axis, lower) for lower in (1, 2) for axis in (2, 1, 0)),
    *(Other(CUBE, axis, lower, periodic=True) for lower in (1, 2) for axis in (2, 0)),
    *(Other(CUBE, axis, lower, shared=True) for lower in (1, 2) for axis in (2, 0)),
    Other(CUBE, 2, strided=True),
    *(Other((2**24 // m, m), 1) for m in (3, 9, 17, 33, 1025, 5001, 100_003)),
    *(Other((m, 2**24 // m), 0) for m in (3, 9, 17, 33, 1025, 5001, 100_003)),
    Other((2**24 // 3, 3), 0),
    Other((10_000_019,), 0, 2),
    Other((100_003, 167), 0, 2),
    Other((1000, 160_001), 0),
]


def report_others(dtypes, bandwidth):
    print_header("Other shapes: ms (times the floor)", "Call", "Matrix", *dtypes)
    for case in OTHERS:
        for dominant in (True, False)[: case.lower]:
            cells = []
            for dtype in dtypes:
                arrays = case.arrays(dtype, dominant)
                ours = our_ms(arrays, case.axis, method=case.method, periodic=case.periodic)
                cells.append(f"{ours:.3g} ({ours / floor_ms(arrays, bandwidth):.1f})")
            print_row(case, "dominant" if dominant else "random", *cells)


def report_factors():
    columns = ("Solve", "Factor", "`.solve`", '`.solve(trans="H")`')
    print_header("Factor objects, float64, wall-clock ms", "Call", *columns)
    for case in (Other(CUBE, 2), Other(CUBE, 0, 2), Other(CUBE, 0, shared=True)):
        *diagonals, B = arrays = case.arrays(np.dtype(float), True)
        factor = mcsparse.factor_tridiagonal if case.lower == 1 else mcsparse.factor_pentadiagonal
        make = functools.partial(factor, *diagonals, axis=case.axis)
        solves = [functools.partial(make().solve, B, trans=trans) for trans in "NH"]
        print_row(case, *map(host_ms, (solver(arrays, axis=case.axis), make, *solves)))


def report_small():
    columns = ("cuSPARSE", "Ours", "Default call")
    print_header("Small calls, float64, wall-clock ms", "Routine", "m x systems", *columns)
    for routine, m, systems in [
        ("gtsv2", 100, 1),
        ("gtsv2", 100_000, 1),
        ("gtsv2StridedBatch", 100, 1000),
        ("gtsvInterleavedBatch", 100, 1000),
        ("gpsvInterleavedBatch", 100, 1000),
    ]:
        case = Case(routine, "pivot", m, systems, None)
        arrays = problem(case, np.dtype(float), True)
        bare = solver(arrays, axis=case.axis, out=cp.empty_like(arrays[-1]), errors="nan")
        calls = cusparse_calls(case, arrays)[0], bare, solver(arrays, axis=case.axis)
        print_row(routine, f"{m} x {systems}", *(host_ms(call, 51) for call in calls))


FIRST_CALLS = """
import time, cupy, mcsparse
for solve, diagonals, shape in [
    (mcsparse.solve_tridiagonal, (1, 4, 1), (100, 50)),
    (mcsparse.solve_tridiagonal, (1, 4, 1), (777, 31)),
    (mcsparse.solve_pentadiagonal, (1, 1, 6, 1, 1), (100, 50)),
]:
    B = cupy.ones(shape)
    start = time.perf_counter()
    solve(*diagonals, B, axis=1)
    print(time.perf_counter() - start)
"""


def report_first_calls():
    columns = ("Tridiagonal, with imports", "Another size", "Pentadiagonal")
    print_header("First calls in a process, s", "Triton's cache", *columns)
    with tempfile.TemporaryDirectory() as folder:
        for state in ("empty", "filled"):
            environment = os.environ | {"TRITON_CACHE_DIR": folder}
            times = subprocess.check_output([sys.executable, "-c", FIRST_CALLS], env=environment)
            print_row(state, *map(float, times.split()))


if __name__ == "__main__":
    if cp is None or not cp.cuda.is_available():
        print("banded_gpu: no GPU")
        sys.exit()
    bandwidth = copy_bytes_per_ms()
    name = cp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{name}, copy bandwidth {bandwidth / 1e6:.0f} GB/s")
    dtypes = list(map(np.dtype, sys.argv[1:] or ("float64", "complex128", "float32", "complex64")))
    for dtype in dtypes:
        report_targets(dtype, bandwidth)
    report_others(dtypes[:2], bandwidth)
    report_factors()
    report_small()
    report_first_calls()
