"""General bands and blocks on the GPU: python benchmarks bands_gpu [DTYPE ...]."""

import sys
from typing import NamedTuple

import numpy as np
from bench_banded_gpu import copy_bytes_per_ms, cp, device_ms, floor_ms, uniform, worst
from harness import print_header, print_row

from mcsparse import solve_banded, solve_block_tridiagonal


class Case(NamedTuple):
    systems: int
    m: int
    axis: int
    lower: int = 1
    p: int = 1
    method: str = "pivot"
    periodic: bool = False
    shared: bool = False
    random: bool = False

    def __str__(self):
        width = f"p = {self.p}" if self.p > 1 else f"half-width {self.lower}"
        shape = (self.systems, self.m)[:: 1 if self.axis else -1]
        words = [word for word in ("periodic", "shared", "random") if getattr(self, word)]
        words += [self.method] * (self.method != "pivot")
        return ", ".join([width, " x ".join(map(str, shape)), f"axis {self.axis}", *words])

    def arrays(self, dtype):
        """Row-aligned diagonals with zero ends, and a right-hand side."""
        shape, point = (self.systems, self.m)[:: 1 if self.axis else -1], (self.p,) * (self.p > 1)
        own = tuple(n if k == self.axis or not self.shared else 1 for k, n in enumerate(shape))
        diagonals = [uniform(own + 2 * point, dtype) for _ in range(2 * self.lower + 1)]
        if not self.random:
            self.strengthen([a.swapaxes(self.axis, 0) for a in diagonals])
        for k in () if self.periodic else range(1, self.lower + 1):
            diagonals[self.lower - k].swapaxes(self.axis, 0)[:k] = 0
            diagonals[self.lower + k].swapaxes(self.axis, 0)[-k:] = 0
        return [*diagonals, uniform(shape + point, dtype)]

    def strengthen(self, diagonals):
        """Make the matrix dominant; for pivoting methods, only once its rows are exchanged."""
        size, (below, main, above) = 2 * len(diagonals) * self.p, diagonals[self.lower - 1 :][:3]
        if self.p > 1:
            main += (
                size * cp.eye(self.p, dtype=main.dtype)[:: 1 if self.method == "nopivot" else -1]
            )
        elif self.method == "nopivot":
            main += size
        else:
            above[:-1:2] += size
            below[1::2] += size
            main[-1] += self.m % 2 * size

    def call(self, arrays, out):
        options = {"axis": self.axis, "method": self.method, "periodic": self.periodic}
        options |= {"out": out, "errors": "nan"}
        if self.p > 1:
            return lambda: solve_block_tridiagonal(*arrays, **options)
        ab = [cp.roll(a, k, self.axis) for k, a in enumerate(arrays[:-1], -self.lower)][::-1]
        return lambda: solve_banded((self.lower, self.lower), ab, arrays[-1], **options)

    def check(self, arrays, x):
        *diagonals, B = arrays
        if self.p == 1:
            diagonals, B, x = [a[..., None, None] for a in diagonals], B[..., None], x[..., None]
        residual, norm, axes = -B, 0, (self.axis, 2)
        for k, a in enumerate(diagonals, -self.lower):
            for b in range(self.p):
                residual = residual + a[..., b] * cp.roll(x[..., b, None], -k, self.axis)
                norm = norm + abs(a[..., b])
        error = worst(abs(residual).max(axes) / (norm.max(axes) * abs(x).max(axes)))
        if not error < 32:
            raise RuntimeError(f"the backward error is {error} epsilons")


CASES = [
    *(Case(65_536, 256, axis, lower) for lower in (3, 4, 5) for axis in (0, 1)),
    *(Case(65_536, 64, axis, p=p) for p in (2, 3, 4, 5) for axis in (0, 1)),
]
OTHERS = [
    Case(65_536, 256, 0, 5, random=True),
    Case(40_001, 333, 1, 3),
    Case(300_001, 21, 1, p=3),
    *(Case(65_536, 256, 1, 5, method=method) for method in ("qr", "nopivot")),
    *(Case(65_536, 64, 1, p=5, method=method) for method in ("qr", "nopivot")),
    *(Case(65_536, 256, axis, 3, shared=True) for axis in (0, 1)),
    Case(65_536, 256, 1, 3, periodic=True),
    Case(65_536, 64, 1, p=3, periodic=True),
    Case(2000, 500, 1, 3),
    Case(2000, 100, 1, p=3),
    Case(1, 100_000, 1, 3),
    Case(8192, 256, 1, 10),
    Case(8192, 64, 1, p=8),
    Case(64, 2000, 1, 100),
]


def block_thomas(dl, d, du, B):
    """What a CuPy user writes, for systems along axis 0. It pivots only within a block."""
    solved = [cp.linalg.solve(d[0], cp.concatenate([du[0], B[0, ..., None]], -1))]
    for i in range(1, len(B)):
        product = dl[i] @ solved[-1]
        right = cp.concatenate([du[i], B[i, ..., None] - product[..., -1:]], -1)
        solved.append(cp.linalg.solve(d[i] - product[..., :-1], right))
    x = [solved.pop()[..., -1:]]
    for rows in reversed(solved):
        x.append(rows[..., -1:] - rows[..., :-1] @ x[-1])
    return cp.stack(x[::-1])[..., 0]


def our_ms(case, arrays):
    out = cp.empty_like(arrays[-1])
    result = device_ms(case.call(arrays, out), repeats=5)
    case.check(arrays, out)
    return result


def report(title, cases, dtypes, bandwidth):
    print_header(f"{title}: ms (times the floor)", "Call", *dtypes)
    for case in cases:
        cells = []
        for dtype in dtypes:
            arrays = case.arrays(dtype)
            ours = our_ms(case, arrays)
            cells.append(f"{ours:.3g} ({ours / floor_ms(arrays, bandwidth):.1f})")
        print_row(case, *cells)


def report_peer():
    print_header("Dominant blocks, float64, ms", "Call", "Block Thomas in CuPy", "Ours", "Ratio")
    for case in (Case(65_536, 64, 0, p=p) for p in (2, 3, 5)):
        arrays = case._replace(method="nopivot").arrays(np.dtype(float))
        case.check(arrays, block_thomas(*arrays))
        peer, ours = device_ms(lambda a=arrays: block_thomas(*a), repeats=1), our_ms(case, arrays)
        print_row(case, peer, ours, peer / ours)


if __name__ == "__main__":
    if cp is None or not cp.cuda.is_available():
        print("bands_gpu: no GPU")
        sys.exit()
    bandwidth = copy_bytes_per_ms()
    dtypes = list(map(np.dtype, sys.argv[1:] or ("float64", "float32", "complex128")))
    report("Large batches", CASES, dtypes, bandwidth)
    report("Other calls", OTHERS, dtypes[:1], bandwidth)
    report_peer()
