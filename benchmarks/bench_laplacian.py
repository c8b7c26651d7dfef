"""`rchol` against PyAMG, and the orderings against SuperLU's: python benchmarks laplacian."""

import argparse
import time
from functools import partial

import numpy as np
import problems
import scipy.sparse as sp
from harness import best_times, optional, print_header, print_row, print_summary
from scipy.sparse.linalg import cg, splu

import mcsparse
from mcsparse._cpu.graph.orderings import breadth_first_if_scattered
from mcsparse._cpu.laplacian.rounds import Graph
from mcsparse._sparse.csr import as_csr
from mcsparse._sparse.ordering import amd, dissection

DIFFUSION = "triangles", "tetrahedra", "groundwater", "reservoir", "inclusions", "neighbours"
ORDERED = "triangles", "neighbours", "beam2d", "plate", "stokes", "curlcurl"
ERROR, MOST_ITERATIONS = 1e-6, 100


def time_to_error(make, A, b, exact, limit=None):
    """Seconds for set-up and CG until the error is small, and the iterations; None if never.

    A run that passes `limit` seconds is given up.
    """
    checking, count = 0.0, 0

    def check(x):
        nonlocal checking, count
        before, count = time.perf_counter(), count + 1
        if abs(x - exact).max() <= ERROR * abs(exact).max():
            raise StopIteration(before - start - checking)
        if limit and before - start - checking > limit:
            raise StopIteration
        checking += time.perf_counter() - before

    start = time.perf_counter()
    try:
        cg(A, b, M=make(A), rtol=0, maxiter=MOST_ITERATIONS, callback=check)
    except StopIteration as done:
        return done.value, count
    return None, None


def cycle_of(build, A):
    return build(A).aspreconditioner()


def parallelism(A):
    """Work over critical path, in links handled, of the elimination and of the two sweeps."""
    csr = as_csr(A)
    order, _ = breadth_first_if_scattered(*csr.pattern) or (None, None)
    graph = Graph(csr, order, False, None)
    graph.read(np.finfo(float).eps, lumps=True)
    graph.eliminate(0, csr.data.dtype)
    sweeps = mcsparse.rchol(A)._result.factor.schedule
    return round(graph.work / graph.span), round(sweeps.work / sweeps.span)


def preconditioners(size):
    pyamg, ratios = optional("pyamg"), []
    builders = [pyamg.smoothed_aggregation_solver, pyamg.ruge_stuben_solver] if pyamg else []
    print_header(
        "SciPy's `cg` with `rchol`",
        *("Problem", "Rows", "Fill", "Iterations", "Time, s", "PyAMG, s", "Ratio"),
        *("Parallelism of factoring", "Of sweeps"),
    )
    for name in DIFFUSION:
        A, b = problems.build(name, size)
        exact = mcsparse.solve(A, b).x
        ours, count = min(time_to_error(mcsparse.rchol, A, b, exact) for _ in range(2))
        peer = None
        for build in builders:
            seconds, _ = time_to_error(partial(cycle_of, build), A, b, exact, peer)
            peer = min(filter(None, (peer, seconds)), default=None)
        ratios += [peer / ours] if peer else []
        fill = mcsparse.rchol(A).nnz / A.nnz
        print_row(
            *(problems.PROBLEMS[name].__doc__, f"{len(b):,}", fill, count, ours, peer),
            *(peer and peer / ours, *parallelism(A)),
        )
    if ratios:
        print_summary(ratios)


def orderings(size):
    print_header(
        "Orderings",
        *("Problem", "Rows", "`amd`, µs an entry", "Fill over SuperLU's"),
        *("`dissection`, µs an entry", "Fill over SuperLU's"),
    )
    for name in ORDERED:
        A = problems.build(name, size / 4)[0]
        A.data[:] = 1
        A = sp.csc_array(A + A.T + A.shape[0] * sp.eye_array(A.shape[0]))
        pattern, cells = (A.indptr.astype(np.int32), A.indices.astype(np.int32)), []
        theirs = entries(A, "MMD_AT_PLUS_A")
        for order in (amd, dissection):
            seconds = best_times({"": lambda order=order, pattern=pattern: order(*pattern)}, 0.1)[
                ""
            ]
            p = order(*pattern)
            cells += [1e6 * seconds / A.nnz, entries(A[p][:, p], "NATURAL") / theirs]
        print_row(problems.PROBLEMS[name].__doc__, f"{A.shape[0]:,}", *cells)


def entries(A, ordering):
    return splu(A, ordering, diag_pivot_thresh=0, options={"SymmetricMode": True}).L.nnz


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the numbers of rows")
    arguments = parser.parse_args()
    preconditioners(arguments.size)
    orderings(arguments.size)
