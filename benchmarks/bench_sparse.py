"""IC(0), ILU(0) and triangular solves beside PETSc, MKL, ilupp and SciPy."""

import argparse
import functools
import re
import tracemalloc
from collections import defaultdict

import numpy as np
import scipy.sparse as sp
from harness import best_times, print_header, print_row, print_summary
from matrices import catalogue, laplacian
from scipy.sparse.linalg import cg, spsolve_triangular
from sparse_peers import PEERS

import mcsparse

FACTORS = {"IC": mcsparse.ichol0, "ILU": mcsparse.ilu0}
STEPS = "apply", "set-up", "refactor", "8 columns"


def factorable(matrices):
    """Each matrix with each factorization that suits it and does not break down."""
    for name, make in matrices.items():
        A = make()
        is_symmetric = abs(A - A.T).max() <= 1e-12 * abs(A).max()
        for kind in ["IC", "ILU"] if is_symmetric else ["ILU"]:
            try:
                FACTORS[kind](A)
            except mcsparse.ZeroPivotError:
                continue
            yield name, kind, A


def check_inverse(M, x, b):
    L, U = M.L, M.U
    assert (abs(L @ (U @ x) - b) <= 1e-10 * (abs(L) @ (abs(U) @ abs(x)))).all()


def compare(ours, theirs, seconds):
    """Our default time, and the fastest peer's time over ours by default and with one worker."""
    calls = {workers: functools.partial(ours, workers) for workers in (None, 1)}
    times = best_times(calls | theirs, seconds)
    fastest = min((times[name] for name in theirs), default=np.nan)
    return times[None], fastest / times[None], fastest / times[1]


def compare_steps(A, kind, seconds):
    factor, rng = FACTORS[kind], np.random.default_rng(0)
    b, B = rng.random(A.shape[0]), rng.random((A.shape[0], 8))
    columns = np.ascontiguousarray(B.T)
    M = {workers: factor(A, workers=workers) for workers in (None, 1)}
    peers = {name: peer(A, kind == "IC") for name, peer in PEERS.items()}
    for peer in peers.values():
        peer.set_up()
    for _ in range(8):  # as in a solver, these first calls decide whether to use threads
        x, X = M[None].refactor(A) @ b, M[None] @ B
    check_inverse(M[None], x, b)
    check_inverse(M[None], X, B)
    set_ups = {name: peer.set_up for name, peer in peers.items() if name != "MKL"}
    steps = {
        "apply": (lambda w: M[w] @ b, {n: lambda p=p: p.apply(b) for n, p in peers.items()}),
        "set-up": (lambda w: factor(A, workers=w), set_ups),
        "refactor": (
            lambda w: M[w].refactor(A),
            {n: p.refactor for n, p in peers.items() if hasattr(p, "refactor")},
        ),
        "8 columns": (
            lambda w: M[w] @ B,
            {n: lambda p=p: [p.apply(c).size for c in columns] for n, p in peers.items()},
        ),
    }
    return {step: compare(*steps[step], seconds) for step in STEPS}


def memory_ratios(A, kind):
    tracemalloc.start()
    M = FACTORS[kind](A)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = A.data.nbytes + A.indices.nbytes + A.indptr.nbytes
    return f"{M.nbytes / size:.2f}, {peak / size:.2f}"


def factorizations(matrices, seconds):
    title = f"Fastest of {', '.join(PEERS) or 'no peers'} over mcsparse (with workers=1)"
    print_header(title, "Matrix", "Factor", "Apply, ms", *STEPS, "Held, peak bytes over A's")
    ratios = defaultdict(list)
    for name, kind, A in factorable(matrices):
        results = compare_steps(A, kind, seconds)
        cells = [f"{default:.2f} ({alone:.2f})" for _, default, alone in results.values()]
        print_row(name, kind, 1e3 * results["apply"][0], *cells, memory_ratios(A, kind))
        for step, (_, *both) in results.items():
            ratios[step].append(both)
    print_header("Summary", "Step", "Geometric mean", "Worst", "With workers=1", "Worst")
    for step, values in ratios.items():
        means, worst = np.exp(np.log(values).mean(axis=0)), np.min(values, axis=0)
        print_row(step, means[0], worst[0], means[1], worst[1])


def inside_scipy(matrices, seconds):
    if "ilupp" not in PEERS:
        return
    columns = "Matrix", "mcsparse, ms", "ilupp over mcsparse", "With workers=1"
    print_header("SciPy's cg to 1e-8 with IC(0), set-up included", *columns)
    ratios = []
    for name, kind, A in factorable(matrices):
        if kind == "IC":
            seconds_taken, default, alone = compare_cg(A, seconds)
            print_row(name, 1e3 * seconds_taken, default, alone)
            ratios.append(default)
    print_summary(ratios)


def compare_cg(A, seconds):
    b, peer = A @ np.random.default_rng(0).random(A.shape[0]), PEERS["ilupp"](A, True)

    def solve(M):
        x, _ = cg(A, b, rtol=1e-8, M=M)
        assert np.linalg.norm(A @ x - b) < 2e-8 * np.linalg.norm(b)

    theirs = {"ilupp": lambda: solve(peer.make(peer.A))}
    return compare(lambda workers: solve(mcsparse.ichol0(A, workers=workers)), theirs, seconds)


def triangular(matrices, seconds):
    columns = "Matrix", "mcsparse, ms", "SciPy over mcsparse"
    print_header("One solve_triangular with the lower triangle, analysis included", *columns)
    ratios = []
    for name, kind, A in factorable(matrices):
        if kind == "ILU":
            seconds_taken, default, _ = compare_triangular(sp.tril(A, format="csr"), seconds)
            print_row(name, 1e3 * seconds_taken, default)
            ratios.append(default)
    print_summary(ratios)


def compare_triangular(T, seconds):
    b = np.random.default_rng(0).random(T.shape[0])
    x = mcsparse.solve_triangular(T, b)
    assert (abs(T @ x - b) <= 1e-12 * (abs(T) @ abs(x))).all()
    theirs = {"SciPy": lambda: spsolve_triangular(T, b)}
    return compare(lambda w: mcsparse.solve_triangular(T, b, workers=w), theirs, seconds)


def variants(matrices, seconds):
    columns = "Adjoint", "float32", "complex128", "RCM", "Colour", "8 F-ordered", "int64", "CSC"
    print_header("Time over the plain float64 call's (last two: set-up)", "Matrix", "", *columns)
    for name, kind, A in factorable(matrices):
        print_row(name, kind, *compare_variants(A, FACTORS[kind], seconds))


def compare_variants(A, factor, seconds):
    b, B = np.ones(A.shape[0]), np.ones((A.shape[0], 8))
    M, csc = factor(A), A.tocsc()
    wide = A.data, A.indices.astype(np.int64), A.indptr.astype(np.int64)
    operands = [(M, b), (M.H, b)]
    operands += [(factor(A.astype(t), shift="auto"), b.astype(t)) for t in (np.float32, complex)]
    operands += [(factor(A, ordering=name, shift="auto"), b) for name in ("rcm", "color")]
    groups = [
        [functools.partial(operator.dot, x) for operator, x in operands],
        [functools.partial(M.dot, X) for X in (B, np.asfortranarray(B))],
        [functools.partial(factor, given) for given in (A, wide, csc)],
    ]
    for calls in groups:
        plain, *others = best_times(dict(enumerate(calls)), seconds).values()
        yield from (other / plain for other in others)


def arrow(n, position):
    spoke = sp.coo_array((np.ones(n), (np.arange(n), np.full(n, position))), shape=(n, n))
    return sp.csr_array(laplacian(n, 1) + spoke + spoke.T + 2 * n * sp.eye_array(n))


def growth(_, seconds):
    print_header("Ten times the rows", "Matrix", "Factor", "Set-up and apply, time ratio")
    families = {
        "5-point": lambda n: laplacian(round(n**0.5), 2),
        "arrow, first": lambda n: arrow(n, 0),
        "arrow, middle": lambda n: arrow(n, n // 2),
        "arrow, last": lambda n: arrow(n, n - 1),
    }
    for name, make in families.items():
        pair = make(10**6), make(10**7)
        for kind, factor in FACTORS.items():
            calls = {A.shape: lambda A=A, f=factor: f(A) @ np.ones(A.shape[0]) for A in pair}
            small, large = best_times(calls, seconds).values()
            print_row(name, kind, large / small)


if __name__ == "__main__":
    tables = {f.__name__: f for f in (factorizations, inside_scipy, triangular, variants, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=tables, action="append")
    parser.add_argument("--only", default="", help="a regular expression for matrix names")
    parser.add_argument("--seconds", type=float, default=0.15, help="to spend on each call")
    options = parser.parse_args()
    chosen = {
        name: functools.cache(make)
        for name, make in catalogue().items()
        if re.search(options.only, name)
    }
    for table in options.table or tables:
        tables[table](chosen, options.seconds)
