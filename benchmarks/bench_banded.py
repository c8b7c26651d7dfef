"""Banded solvers on the CPU beside their peers: python benchmarks banded [SECTION ...]."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from harness import best_times, optional, print_header, print_row
from scipy.linalg import get_lapack_funcs, solve_banded

import mcsparse
from mcsparse._cpu.parallel.cores import available_cores

numba, pentapy = optional("numba"), optional("pentapy")
rng = np.random.default_rng(0)
SOLVE = {3: mcsparse.solve_tridiagonal, 5: mcsparse.solve_pentadiagonal}
FACTOR = {3: mcsparse.factor_tridiagonal, 5: mcsparse.factor_pentadiagonal}
UNKNOWNS = 4_000_000


def problem(count, shape, dtype=float, dominant=True):
    """`count` random diagonals, then the right-hand side."""
    arrays = [rng.uniform(-1, 1, shape).astype(dtype, copy=False) for _ in range(count + 1)]
    if np.dtype(dtype).kind == "c":
        for array in arrays:
            array.imag = rng.uniform(-1, 1, shape)
    arrays[count // 2] += dominant * 1.5 * count
    return arrays


def check(arrays, x, axis, periodic=False):
    """The residual of up to 64 of the systems."""

    def sample(array):
        array = np.moveaxis(array, axis, -1) if array.ndim > 1 else array
        return np.atleast_2d(array)[..., -8:, :][-8:]

    *diagonals, b, x = map(sample, (*arrays, x))
    for offset, diagonal in enumerate(diagonals, -(len(diagonals) // 2)):
        columns = np.arange(x.shape[-1]) + offset
        inside = periodic | (columns == columns % x.shape[-1])
        b = b - diagonal * inside * np.roll(x, -offset, -1)
    assert abs(b).max() < 1000 * np.finfo(x.dtype).eps * abs(x).max()


def ours(arrays, axis=0, **options):
    """A checked call of the public solver."""
    call = partial(SOLVE[len(arrays) - 1], *arrays, axis=axis, **options)
    check(arrays, call(), axis, options.get("periodic", False))
    return call


def factored(arrays, axis=0, **options):
    """A checked call of `BandedFactor.solve`."""
    factor = FACTOR[len(arrays) - 1](*arrays[:-1], axis=axis, **options)
    check(arrays, factor.solve(arrays[-1]), axis)
    return partial(factor.solve, arrays[-1])


def joined(arrays, axis=-1):
    """The batch as one long system: LAPACK's `ab` and right-hand side."""
    *diagonals, b = (np.moveaxis(array, axis, -1).copy() for array in arrays)
    rows = []
    for offset, diagonal in enumerate(diagonals, -(len(diagonals) // 2)):
        if offset:
            diagonal[..., slice(-offset) if offset < 0 else slice(-offset, None)] = 0
        rows.append(np.roll(diagonal.ravel(), offset))
    return np.array(rows[::-1]), b.ravel()


def lapack_solve(ab, b):
    if len(ab) == 3:
        return partial(get_lapack_funcs("gtsv", (ab,)), ab[2, :-1], ab[1], ab[0, 1:], b)
    return partial(solve_banded, (2, 2), ab, b, check_finite=False)


def lapack_factored(ab, b):
    if len(ab) == 3:
        factor, solve = get_lapack_funcs(("gttrf", "gttrs"), (ab,))
        return partial(solve, *factor(ab[2, :-1], ab[1], ab[0, 1:])[:-1], b)
    factor, solve = get_lapack_funcs(("gbtrf", "gbtrs"), (ab,))
    lu, pivots, _ = factor(np.vstack([np.zeros_like(ab[:2]), ab]), 2, 2)
    return partial(solve, lu, 2, 2, b, pivots)


def pentapy_loop(arrays):
    *diagonals, B = map(np.atleast_2d, arrays)
    matrices = np.stack(diagonals[::-1], axis=1)
    return lambda: [pentapy.solve(A, b, is_flat=True) for A, b in zip(matrices, B, strict=True)]


def thomas(dl, d, du, B, x):
    """What users write: one unpivoted system after another, on all threads."""
    m = B.shape[1]
    share = min(64, (len(B) + 7) // 8)
    for start in numba.prange((len(B) + share - 1) // share):
        upper = np.empty(m, B.dtype)
        for s in range(share * start, min(share * (start + 1), len(B))):
            c = y = B.dtype.type(0)
            for i in range(m):
                inverse = 1 / (d[s, i] - dl[s, i] * c)
                upper[i] = c = du[s, i] * inverse
                x[s, i] = y = (B[s, i] - dl[s, i] * y) * inverse
            for i in range(m - 2, -1, -1):
                x[s, i] = y = x[s, i] - upper[i] * y
    return x


if numba:
    thomas = numba.njit(thomas, parallel=True, error_model="numpy", fastmath={"contract"})


def numba_thomas(arrays, axis):
    views = [np.moveaxis(array, axis, -1) for array in arrays]
    check(views, thomas(*views, np.empty_like(views[-1])), -1)
    return lambda: thomas(*views, np.empty_like(views[-1]))


def floor(inputs):
    """Read each input once and write one new array, on all cores."""
    cores = available_cores()
    pool = ThreadPoolExecutor(cores)
    shares = [np.array_split(array.ravel("K"), cores) for array in inputs]

    def stream(out, *parts):
        np.negative(parts[0], out=out)
        for part in parts[1:]:
            part.view(np.uint8).max()

    return lambda: list(pool.map(stream, np.array_split(np.empty(inputs[0].size), cores), *shares))


def timed(**calls):
    """Milliseconds for each call whose peer is installed."""
    times = best_times({name: call for name, call in calls.items() if call}, seconds=0.09)
    return {name: times.get(name) and 1e3 * times[name] for name in calls}


def ratio(peer, time):
    return peer and f"{peer / time:.2f}x"


def batches():
    print_header(
        "Tridiagonal batches, 4 million unknowns (ms)",
        *("m", "axis", "dominant", "1 worker", "pivot", "qr", "Numba", "gtsv", "floor"),
        *("Numba / dominant", "gtsv / dominant", "gtsv / pivot"),
    )
    for m in (60, 250, 2000, 100_000):
        for axis in (-1, 0):
            arrays = problem(3, (UNKNOWNS // m, m) if axis else (m, UNKNOWNS // m))
            hard = [arrays[0], arrays[1] - 4.5, *arrays[2:]]
            t = timed(
                dominant=ours(arrays, axis),
                one=ours(arrays, axis, workers=1),
                pivot=ours(hard, axis),
                qr=ours(hard, axis, method="qr"),
                numba=numba and numba_thomas(arrays, axis),
                gtsv=lapack_solve(*joined(arrays, axis)),
                floor=floor(arrays),
            )
            ratios = [ratio(t[name], t["dominant"]) for name in ("numba", "gtsv")]
            print_row(m, axis, *t.values(), *ratios, ratio(t["gtsv"], t["pivot"]))


def compare(title, rows):
    """Each row: a label, a maker of our call from options, the peer's name and its call."""
    print_header(title, "Work", "mcsparse", "1 worker", "Peer", "Peer's time", "Ratio")
    for label, make, name, peer in rows:
        t = timed(all=make(), one=make(workers=1), peer=peer)
        print_row(label, t["all"], t["one"], name, t["peer"], ratio(t["peer"], t["all"]))


def tridiagonal_rows():
    *diagonals, b = problem(3, 1000)
    ab, _ = joined([*diagonals, b])
    for order in "CF":
        B = np.asarray(rng.uniform(-1, 1, (1000, 4000)), order=order)
        label = f"One matrix, 1000 x 4000, {order} order"
        yield label, partial(ours, [*diagonals, B]), "gtsv", lapack_solve(ab, B)
    for m, dominant in [
        (10**7, True),
        (10**7, False),
        (100_003, True),
        (10_007, True),
        (1001, True),
    ]:
        arrays = problem(3, m, dominant=dominant)
        label = f"One system, m = {m:,}, {'dominant' if dominant else 'needs pivoting'}"
        yield label, partial(ours, arrays), "gtsv", lapack_solve(*joined(arrays))
    arrays = problem(3, 100)
    peer = partial(solve_banded, (1, 1), *joined(arrays))
    yield "One system, m = 100", partial(ours, arrays), "solve_banded", peer


def pentadiagonal_rows():
    arrays = problem(5, (16_384, 250))
    peer = pentapy and pentapy_loop(arrays)
    yield "16,384 x 250", partial(ours, arrays, -1), "pentapy", peer
    hard = [*arrays[:2], arrays[2] - 7.5, *arrays[3:]]
    for method in ("pivot", "qr"):
        label = f"16,384 x 250, needs pivoting, {method}"
        yield label, partial(ours, hard, -1, method=method), "pentapy", peer
    interleaved = [array.T.copy() for array in arrays]
    yield "250 x 16,384", partial(ours, interleaved), "pentapy", peer
    for m in (10**6, 100):
        arrays = problem(5, m)
        label = f"One system, m = {m:,}"
        yield (
            f"{label}, pivot",
            partial(ours, arrays),
            "solve_banded",
            lapack_solve(*joined(arrays)),
        )
        peer = pentapy and pentapy_loop(arrays)
        yield f"{label}, nopivot", partial(ours, arrays, method="nopivot"), "pentapy", peer


def factor_rows():
    for count, name in [(3, "gttrs"), (5, "gbtrs")]:
        for shape in [(1000,), (30_011,), (10**6,), (16_000, 250)]:
            arrays = problem(count, shape)
            label = f"{count} diagonals, {' x '.join(f'{size:,}' for size in shape)}"
            yield label, partial(factored, arrays, -1), name, lapack_factored(*joined(arrays))
        *diagonals, b = problem(count, 1000)
        B = rng.uniform(-1, 1, (4000, 1000)).T
        peer = lapack_factored(joined([*diagonals, b])[0], B)
        yield (
            f"{count} diagonals, 1000 x 4000 right-hand sides",
            partial(factored, [*diagonals, B]),
            name,
            peer,
        )


def band_problem(batch, half_bandwidth, m, dominant=True):
    """SciPy's `ab` and `b`."""
    ab = rng.uniform(-1, 1, (*batch, 2 * half_bandwidth + 1, m))
    ab[..., half_bandwidth, :] += dominant * 3 * half_bandwidth
    return ab, rng.uniform(-1, 1, (*batch, m, 1) if batch else m)


def beside_scipy(label, ab, b):
    """A row for `compare`. SciPy loops over a batch, here in a way that all its releases take."""
    widths = (ab.shape[-2] // 2,) * 2
    pairs = list(zip(ab, b, strict=True)) if ab.ndim > 2 else [(ab, b)]

    def make(**options):
        call = partial(mcsparse.solve_banded, widths, ab, b, **options)
        x, expected = call()[-1] if ab.ndim > 2 else call(), solve_banded(widths, *pairs[-1])
        assert abs(x - expected).max() < 1e-7 * abs(expected).max()
        return call

    return label, make, "solve_banded", lambda: [solve_banded(widths, *pair) for pair in pairs]


def band_rows():
    for half in (3, 5, 10):
        for dominant in (True, False):
            label = f"2,000 x 500, half-bandwidth {half}{', needs pivoting' * (not dominant)}"
            yield beside_scipy(label, *band_problem((2000,), half, 500, dominant))
        ab, B = band_problem((), half, 500)[0], rng.uniform(-1, 1, (500, 2000))
        yield beside_scipy(f"One matrix, 500 x 2,000, half-bandwidth {half}", ab, B)
    for half, m in [
        (3, 100),
        (3, 10**5),
        (7, 1000),
        (7, 10**5),
        (30, 100),
        (30, 10**4),
        (150, 2000),
    ]:
        for dominant in (True, False)[: 1 + (m >= 10**4)]:
            label = f"One system, m = {m:,}, half-bandwidth {half}"
            yield beside_scipy(
                label + ", needs pivoting" * (not dominant), *band_problem((), half, m, dominant)
            )


def block_thomas(dl, d, du, B, x):
    """Block elimination without any pivoting, one system after another, on all threads."""
    _, m, p = B.shape
    for start in numba.prange((len(B) + 15) // 16):
        upper, pivot = np.zeros((m + 1, p, p)), np.empty((p, p))
        for s in range(16 * start, min(16 * start + 16, len(B))):
            for i in range(m):
                C, y = upper[i + 1], x[s, i]
                for r in range(p):
                    y[r] = B[s, i, r]
                    for c in range(p):
                        pivot[r, c], C[r, c] = d[s, i, r, c], du[s, i, r, c]
                    for k in range(p if i else 0):
                        y[r] -= dl[s, i, r, k] * x[s, i - 1, k]
                        for c in range(p):
                            pivot[r, c] -= dl[s, i, r, k] * upper[i, k, c]
                for k in range(p):
                    inverse = 1 / pivot[k, k]
                    y[k] *= inverse
                    for c in range(p):
                        pivot[k, c] *= inverse
                        C[k, c] *= inverse
                    for r in range(p):
                        if r != k:
                            factor = pivot[r, k]
                            y[r] -= factor * y[k]
                            for c in range(p):
                                pivot[r, c] -= factor * pivot[k, c]
                                C[r, c] -= factor * C[k, c]
            for i in range(m - 2, -1, -1):
                for r in range(p):
                    for c in range(p):
                        x[s, i, r] -= upper[i + 1, r, c] * x[s, i + 1, c]
    return x


if numba:
    block_thomas = numba.njit(
        block_thomas, parallel=True, error_model="numpy", fastmath={"contract"}
    )


def blocks():
    print_header(
        "2,000 block-tridiagonal systems of 100 points (ms)",
        *("p", "mcsparse", "1 worker", "needs pivoting", "Numba", "floor"),
        *("Numba / mcsparse", "Numba / needs pivoting"),
    )
    for p in (2, 3, 5, 8):
        dl, hard, du = rng.uniform(-1, 1, (3, 2000, 100, p, p))
        d, B = hard + 4 * p * np.eye(p), rng.uniform(-1, 1, (2000, 100, p))
        solve = partial(mcsparse.solve_block_tridiagonal, axis=1)
        for main in d, hard:
            x = solve(dl, main, du, B)[-1, ..., None]
            row = dl[-1, 1:-1] @ x[:-2] + main[-1, 1:-1] @ x[1:-1] + du[-1, 1:-1] @ x[2:]
            assert abs(row[..., 0] - B[-1, 1:-1]).max() < 1e-12 * abs(x).max()
        if numba:
            assert np.allclose(block_thomas(dl, d, du, B, np.empty_like(B)), solve(dl, d, du, B))
        t = timed(
            all=partial(solve, dl, d, du, B),
            one=partial(solve, dl, d, du, B, workers=1),
            hard=partial(solve, dl, hard, du, B),
            numba=numba and (lambda a=(dl, d, du, B): block_thomas(*a, np.empty_like(a[-1]))),
            floor=floor([B, dl, d, du]),
        )
        print_row(p, *t.values(), *(ratio(t["numba"], t[name]) for name in ("all", "hard")))


def variants(count):
    """Each a label, and a call that does the plain call's work."""
    shape = (UNKNOWNS // 250, 250)
    arrays = problem(count, shape)
    yield "needs pivoting", ours(problem(count, shape, dominant=False), -1)
    for dtype in ("float32", "complex64", "complex128"):
        yield dtype, ours(problem(count, shape, dtype), -1)
    yield "periodic", ours(arrays, -1, periodic=True)
    yield "periodic, first axis", ours([a.reshape(250, -1) for a in arrays], 0, periodic=True)
    for middle in [(125, 250, 128), (800, 250, 20), (4000, 250, 4), (8000, 250, 2)]:
        yield f"middle axis of {middle}", ours([a.reshape(middle) for a in arrays], 1)
    for power, axis in [
        ((15_625, 256), 1),
        ((3906, 1024), 1),
        ((244, 16_384), 0),
        ((977, 4096), 0),
    ]:
        yield f"{power}, axis {axis}", ours(problem(count, power), axis)
    for odd, axis in [((571_429, 7), 1), ((7, 571_429), 0), ((40, 100_000), 1), ((100_000, 40), 0)]:
        yield f"{odd}, axis {axis}", ours(problem(count, odd), axis)
    yield "reversed rows", ours([array[:, ::-1] for array in arrays], -1)
    yield "every other row", ours([a[:, ::2] for a in problem(count, (shape[0], 500))], -1)
    factor = FACTOR[count](*arrays[:-1], axis=-1)
    yield "factor, transposed", partial(factor.solve, arrays[-1], trans="T")


def corners(count):
    print_header(f"{count} diagonals, beside float64 at 16,000 x 250", "Variant", "ms", "Relative")
    plain = ours(problem(count, (UNKNOWNS // 250, 250)), -1)
    for label, call in variants(count):
        t = timed(variant=call, plain=plain)
        print_row(label, t["variant"], ratio(t["variant"], t["plain"]))


def memory():
    print_header("Time and scratch as the work grows", "Shape", "ms", "Scratch (MB)", "Vectors")
    for shape in [(16_000, 250), (160_000, 250), (10**6,), (10**7,), (64, 10**5)]:
        arrays = problem(3, shape)
        call = ours(arrays, -1, out=np.empty(shape))
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(shape, timed(call=call)["call"], peak / 1e6, peak / arrays[0].nbytes)


SECTIONS = {
    "batches": batches,
    "tridiagonal": lambda: compare("Tridiagonal (ms)", tridiagonal_rows()),
    "pentadiagonal": lambda: compare("Pentadiagonal (ms)", pentadiagonal_rows()),
    "factors": lambda: compare("BandedFactor.solve (ms)", factor_rows()),
    "bands": lambda: compare("Any bandwidth (ms)", band_rows()),
    "blocks": blocks,
    "corners3": partial(corners, 3),
    "corners5": partial(corners, 5),
    "memory": memory,
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
