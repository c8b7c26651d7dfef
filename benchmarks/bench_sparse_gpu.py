"""Sparse factorizations, sweeps and solves on a GPU, beside cuSPARSE and CuPy's CG.

python benchmarks/bench_sparse_gpu.py [PART_OF_A_MATRIX_NAME ...]
"""

import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import matrices
import numpy as np
from harness import best_times, optional, print_header, print_row, print_summary

import mcsparse

cupy = optional("cupy")
if cupy is None or not cupy.cuda.is_available():
    print("The sparse GPU benchmarks need CuPy and a GPU.")
    sys.exit()

import cupyx.scipy.sparse as device_sparse  # noqa: E402
from cupyx.scipy.sparse.linalg import cg, spsolve_triangular  # noqa: E402
from cusparse_peers import POLICIES, Factorization  # noqa: E402

MAIN = {
    "5-point 1000^2": lambda: matrices.laplacian(1000, 2),
    "7-point 100^3": lambda: matrices.laplacian(100, 3),
    "7-point 200^3": lambda: matrices.laplacian(200, 3),
    "27-point 100^3": lambda: matrices.box_stencil(100),
    "27-point 32^3, 3x3 blocks": lambda: matrices.box_stencil(32, block=3),
    "Delaunay, RCM order": lambda: matrices.delaunay(400_000, ordered=True),
    "Delaunay, random order": lambda: matrices.delaunay(400_000, ordered=False),
}
OURS = {"ic": mcsparse.ichol0, "ilu": mcsparse.ilu0}
STEPS = "Set-up", "Refactor", "Apply"
RTOL = 1e-8
UNSTABLE = 1e20  # with a larger `condest`, rounding alone sets two factors apart


def milliseconds(calls, seconds=0.03, rounds=2):
    """Wall time from the call until the device is idle."""

    def waited(call):
        return lambda: (call(), cupy.cuda.runtime.deviceSynchronize())

    cupy.cuda.runtime.deviceSynchronize()
    times = best_times({name: waited(call) for name, call in calls.items()}, seconds, rounds)
    return {name: 1e3 * time for name, time in times.items()}


def check(found, wanted, tolerance):
    error = float(cupy.linalg.norm(found - wanted) / cupy.linalg.norm(wanted))
    assert error <= tolerance, error


def compare(A, kind):
    """Our operator, and (cuSPARSE's time, ours) for each step. cuSPARSE gets its better policy."""
    given = device_sparse.tril(A, format="csr") if kind == "ic" else A
    M, peers = OURS[kind](A), [Factorization(given, kind, policy) for policy in POLICIES]
    b = peers[0].b
    b[...] = cupy.random.random(len(b))
    steps = [
        (lambda: OURS[kind](A), [lambda p=p: Factorization(given, kind, p) for p in POLICIES]),
        (lambda: M.refactor(A), [lambda peer=peer: peer.refactor(given) for peer in peers]),
        (lambda: M @ b, [peers[0].apply]),
    ]
    pairs = []
    for ours, theirs in steps:
        times = milliseconds({"ours": ours, **dict(enumerate(theirs))})
        pairs.append((min(times[i] for i in range(len(theirs))), times["ours"]))
    x, L, U, tolerance = M @ b, M.L, M.U, np.finfo(A.dtype).eps ** 0.5
    assert (abs(L @ (U @ x) - b) <= tolerance * (abs(L) @ (abs(U) @ abs(x)))).all()
    if M.condest() < UNSTABLE:
        check(x, peers[0].x, tolerance)
    return M, pairs


def factorizations(title, cases):
    columns = [f"{step}: {column}" for step in STEPS for column in ("cuSPARSE", "ours", "ratio")]
    print_header(title, "Matrix", "Factor", "Levels", *columns, "Bytes over A's")
    ratios = defaultdict(list)
    for name, A in cases.items():
        for kind in OURS if is_hermitian(A) else ["ilu"]:
            try:
                M, pairs = compare(A, kind)
            except mcsparse.ZeroPivotError:
                continue
            cells = [cell for peer, ours in pairs for cell in (peer, ours, peer / ours)]
            size = M.nbytes / (A.data.nbytes + A.indices.nbytes + A.indptr.nbytes)
            print_row(name, kind.upper(), M.analysis.n_levels, *cells, size)
            for step, (peer, ours) in zip(STEPS, pairs, strict=True):
                ratios[step].append(peer / ours)
    for step, values in ratios.items():
        print(f"\n{step}:", end="")
        print_summary(values)


def is_hermitian(A):
    x = cupy.random.random(A.shape[0]).astype(A.dtype)
    return cupy.linalg.norm(A @ x - A.conj().T @ x) <= 1e-5 * cupy.linalg.norm(A @ x)


def solves(cases):
    columns = "CG + cuSPARSE IC", "Plain CG", "solve", "Iterations", "Ratio", "Ratio to plain CG"
    print_header("solve, set-up included (ms)", "Matrix", *columns)
    ratios = []
    for name, A in cases.items():
        times, iterations = time_solvers(A)
        ratios.append(times["peer"] / times["ours"])
        print_row(name, *times.values(), iterations, ratios[-1], times["plain"] / times["ours"])
    print_summary(ratios)


def time_solvers(A):
    b, lower, found = cupy.random.random(A.shape[0]), device_sparse.tril(A, format="csr"), {}
    solvers = {
        "peer": lambda: cg(A, b, rtol=RTOL, M=Factorization(lower, "ic", POLICIES[0]))[0],
        "plain": lambda: cg(A, b, rtol=RTOL)[0],
        "ours": lambda: mcsparse.solve(A, b, rtol=RTOL),
    }
    solvers["ours"](), cg(A, b, maxiter=2)  # these compile kernels
    calls = {key: lambda key=key: found.update({key: solvers[key]()}) for key in solvers}
    times = milliseconds(calls, seconds=0.2, rounds=1)
    for x in found["peer"], found["plain"], found["ours"].x:
        check(A @ x, b, 2 * RTOL)
    return times, found["ours"].iterations


def variants(cases):
    """What has no peer here, beside our own plain call."""
    columns = "Apply", "Adjoint", "8 columns", "Colour: set-up", "Colour: apply", "Colours"
    print_header("Other ILU calls (ms)", "Matrix", *columns)
    for name, A in cases.items():
        print_row(name, *time_variants(A))


def time_variants(A):
    M, colored = mcsparse.ilu0(A), mcsparse.ilu0(A, ordering="color")
    B = cupy.random.random((A.shape[0], 8))
    b = B[:, 0].copy()
    check((M @ B)[:, 0], M @ b, 1e-14)
    check(M.H @ b, M @ b, 1e-10)  # these matrices are symmetric
    order = colored.row_perm
    check(colored.L @ (colored.U @ (colored @ b)[order]), b[order], 1e-10)
    calls = [lambda: M @ b, lambda: M.rmatvec(b), lambda: M @ B]
    calls += [lambda: mcsparse.ilu0(A, ordering="color"), lambda: colored @ b]
    return *milliseconds(dict(enumerate(calls))).values(), colored.analysis.n_levels


def set_ups(cases):
    columns = "CSR", "int64", "CSC", "COO", "Lower triangle only", "RCM", "fill=1"
    print_header("IC set-up from other inputs, or with other options (ms)", "Matrix", *columns)
    for name, A in cases.items():
        wide = A.data, A.indices.astype(np.int64), A.indptr.astype(np.int64)
        inputs = A, wide, A.tocsc(), A.tocoo(), device_sparse.tril(A, format="csr")
        calls = [partial(mcsparse.ichol0, given) for given in inputs]
        calls += [partial(mcsparse.ichol0, A, ordering="rcm"), partial(mcsparse.ichol, A, fill=1)]
        b = cupy.random.random(A.shape[0])
        for call in calls[1 : len(inputs)]:
            check(call() @ b, calls[0]() @ b, 1e-12)
        print_row(name, *milliseconds(dict(enumerate(calls))).values())


def triangular(cases):
    print_header("One solve with the lower triangle (ms)", "Matrix", "CuPy", "mcsparse", "Ratio")
    for name, A in cases.items():
        T, b = device_sparse.tril(A, format="csr"), cupy.random.random(A.shape[0])
        calls = [partial(solve, T, b) for solve in (spsolve_triangular, mcsparse.solve_triangular)]
        check(calls[1](), calls[0](), 1e-12)
        peer, ours = milliseconds(dict(enumerate(calls))).values()
        print_row(name, peer, ours, peer / ours)


def on_device(makers, wanted):
    names = [name for name in makers if not wanted or any(part in name for part in wanted)]
    with ThreadPoolExecutor() as pool:
        made = pool.map(lambda name: makers[name](), names)
    return {name: device_sparse.csr_matrix(A.tocsr()) for name, A in zip(names, made, strict=True)}


def main(wanted):
    cases = on_device(MAIN, wanted)
    for A in cases.values():
        A.sum_duplicates()
    factorizations("float64 (ms)", cases)
    solves(cases)
    triangular(cases)
    variants(cases)
    set_ups(cases)
    others = {name: make for name, make in matrices.catalogue().items() if name not in MAIN}
    factorizations("Smaller matrices, float64 (ms)", on_device(others, wanted))
    typed = {
        f"{name}, {dtype}": cases[name].astype(dtype)
        for name in cases.keys() & {"7-point 100^3", "Delaunay, RCM order"}
        for dtype in ("float32", "complex64", "complex128")
    }
    factorizations("Other dtypes (ms)", dict(sorted(typed.items())))


if __name__ == "__main__":
    main(sys.argv[1:])
