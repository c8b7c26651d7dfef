"""`icholt` and `ilut` beside ilupp, SuperLU and Pardiso.

MCSPARSE_MATRICES names folders of real matrices.
"""

import argparse
import functools
import os
import time
from pathlib import Path

import numpy as np
import problems
import scipy.io
import scipy.sparse as sp
from harness import best_times, optional, print_header, print_row, print_summary
from scipy.sparse.linalg import LinearOperator, cg, gmres, spilu, splu
from solve_peers import Pardiso, Trial

import mcsparse
from mcsparse._cpu.supernodal.elimination import Problem, Rules
from mcsparse._cpu.supernodal.factor import PanelFactor
from mcsparse._precond.threshold_analysis import analyze_elimination, find_symmetry, scaled_matrix
from mcsparse._sparse.csr import as_csr

SMALL = 1 / 16  # of the problems' rows, where the peers are slow
PLANE = {
    "beam2d": "definite",
    "plate": "definite",
    "anisotropy": "definite",
    "recirculation": "general",
    "stokes": "symmetric",
    "helmholtz": "symmetric",
}


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, 1e3 * (time.perf_counter() - start)


def least_ms(call):
    return 1e3 * best_times({"": call}, seconds=0.1, rounds=2)[""]


def title(name):
    return problems.PROBLEMS[name].__doc__


def peers_for(A, is_definite):
    """Each peer's call, which returns its factor's entries."""
    ilupp, matrix, n = optional("ilupp"), sp.csr_matrix(A), A.shape[0]
    peers = {}
    if ilupp and is_definite:
        peers["ilupp"] = lambda: ilupp.ICholTPreconditioner(matrix, n // 100, 1e-3).total_nnz
    if ilupp and not is_definite and A.dtype.kind != "c":
        peers["ilupp"] = lambda: ilupp.ILUTPreconditioner(matrix, n, 1e-3).total_nnz
    if not is_definite:
        columns = A.tocsc()
        peers["spilu"] = lambda: spilu(columns).nnz
    return peers


def at_fill(factor, A, entries, **keywords):
    """The fill and the time at about the largest tolerance that keeps as many entries."""
    low, high = -9.0, -0.5
    for _ in range(6):
        middle = (low + high) / 2
        is_enough = factor(A, drop_tol=10**middle, **keywords).nnz >= entries
        low, high = (middle, high) if is_enough else (low, middle)
    call = functools.partial(factor, A, drop_tol=10**low, **keywords)
    return call().nnz / A.nnz, least_ms(call)


def set_up(build):
    columns = "Factor", "Peer", "Its fill", "Its ms", "Our fill", "Our ms", "Ratio"
    print_header("Set-up at equal fill", "Problem", *columns, "In the natural order")
    ratios = []
    definite = "beam2d", "beam3d", "plate", "tetrahedra", "reservoir"
    for name in *definite, "recirculation", "helmholtz", "beam3d ", "reservoir ":
        A, _ = build(name.strip(), SMALL)
        factor = mcsparse.icholt if name in definite else mcsparse.ilut
        if name.endswith(" "):  # the same pattern, without symmetry
            A = sp.csr_array(A + 0.1 * (sp.triu(A, 1) - sp.tril(A, -1)))
        for peer, call in peers_for(A, name in definite).items():
            entries, theirs = timed(call)
            fill, ours = at_fill(factor, A, entries)
            ratios.append(theirs / ours)
            unordered = None
            if peer == "ilupp":
                unordered = theirs / at_fill(factor, A, entries, ordering="natural")[1]
            cells = factor.__name__, peer, entries / A.nnz, theirs, fill, ours, ratios[-1]
            print_row(title(name.strip()), *cells, unordered)
    print_summary(ratios)


def iterate(method, A, b, M, **options):
    """The iterations to a residual of 1e-8, or None."""
    steps = []
    with np.errstate(all="ignore"):
        _, info = method(A, b, M=M, rtol=1e-8, callback=steps.append, **options)
    return None if info else len(steps)


def real_catalogue():
    for folder in filter(None, os.environ.get("MCSPARSE_MATRICES", "").split(os.pathsep)):
        for pattern, read in ("*.mtx*", scipy.io.mmread), ("*.npz", sp.load_npz):
            for path in sorted(Path(folder).glob(pattern)):
                yield path.name.partition(".")[0], sp.csr_array(read(path))


def real_matrices(_):
    def solved(make):
        try:
            return iterate(gmres, A, b, make(), restart=50, maxiter=4, callback_type="pr_norm")
        except (RuntimeError, np.linalg.LinAlgError):
            return None

    def with_spilu():
        return LinearOperator(A.shape, spilu(columns).solve, dtype=A.dtype)

    ratios, counts, failures, total = {}, [0, 0], [], 0
    for name, A in real_catalogue():
        b, columns = A @ (1 + np.random.default_rng(0).normal(size=A.shape[0])), A.tocsc()
        steps, ours = timed(lambda: solved(lambda: mcsparse.ilut(A)))  # noqa: B023
        peer_steps, theirs = timed(lambda: solved(with_spilu))
        total, counts = total + 1, np.add(counts, [steps is not None, peer_steps is not None])
        if steps is None:
            failures.append(name)
        elif peer_steps is not None:
            if ours < 20:  # the first call is no measure of so short a time
                ours = min(ours, timed(lambda: solved(lambda: mcsparse.ilut(A)))[1])  # noqa: B023
                theirs = min(theirs, timed(lambda: solved(with_spilu))[1])
            ratios[name] = theirs / ours
    if not total:
        return
    print_header("SciPy's gmres on real matrices", "Matrices", "`ilut` solves", "`spilu` solves")
    print_row(total, *counts)
    print_summary(ratios.values())
    slower = [f"{name} ({ratio:.2f}x)" for name, ratio in ratios.items() if ratio < 1]
    print(f"Slower: {', '.join(slower) or 'none'}. Not solved: {', '.join(failures) or 'none'}.")


def complete(build):
    columns = "Rows", "Fill", "Our ms", "Pardiso's ms", "Ratio"
    print_header("Complete factorization and one solve", "Problem", *columns)
    ratios = []
    for name, structure in PLANE.items():
        A, b = build(name)
        factor = mcsparse.icholt if structure == "definite" else mcsparse.ilut
        M = factor(A, drop_tol=0)
        assert abs(A @ (x := M @ b) - b).max() < 1e-12 * (abs(A) @ abs(x)).max()
        fill, M = M.nnz / A.nnz, None
        ours, theirs = least_ms(lambda: factor(A, drop_tol=0) @ b), None  # noqa: B023
        for solver in ("Pardiso", "Pardiso MD") if optional("pypardiso") else ():
            peer = Pardiso(A, b, Trial(solver, "", structure))
            ms = timed(peer.set_up)[1] + timed(lambda: peer.solve(1e-6))[1]  # noqa: B023
            peer.free()
            theirs = min(theirs or ms, ms)
            time.sleep(0.25)  # until MKL's threads stop spinning
        ratios += [theirs / ours] if theirs else []
        print_row(title(name), len(b), fill, ours, theirs, theirs and theirs / ours)
    if ratios:
        print_summary(ratios)


def iterations(build):
    print_header("SciPy's cg with icholt", "Problem", "`drop_tol`", "Shift", "Fill", "Iterations")
    for name in "beam2d", "plate", "anisotropy", "beam3d":
        A, b = build(name)
        for drop_tol in (None,) if name == "beam3d" else (None, 1e-5):
            M, steps = mcsparse.icholt(A, drop_tol=drop_tol), []
            cg(A, b, M=M, rtol=1e-6, maxiter=300, callback=steps.append)
            label = f"{M.drop_tol:g}" + (" (default)" if drop_tol is None else "")
            print_row(title(name), label, M.shift, M.nnz / A.nnz, len(steps))


def blocks(build):
    print_header("Sweeps over 100 columns", "Problem", "Our ms", "`splu`'s ms", "Ratio")
    for name, size in ("beam2d", 0.125), ("recirculation", 0.125), ("tetrahedra", SMALL):
        A, _ = build(name, size)
        B = np.random.default_rng(0).normal(size=(A.shape[0], 100))
        M, peer = mcsparse.ilut(A, drop_tol=0), splu(A.tocsc(), permc_spec="MMD_AT_PLUS_A")
        ours, theirs = least_ms(lambda: M @ B), timed(lambda: peer.solve(B))[1]  # noqa: B023
        print_row(title(name), ours, theirs, theirs / ours)


def factoring_parallelism(problem, factor):
    """A task takes updates in order, each once all tasks up to its source have finished."""
    layout, bounds = problem.layout, problem.task_starts
    widths, heights = factor.table["width"].astype(float), factor.table["height"]
    last_columns = factor.strict_side(0)[:, layout.starts[1:] - 1]
    shape = len(widths), len(widths)
    columns_hit = sp.csr_array(
        (np.ones(last_columns.nnz), layout.owners[last_columns.indices], last_columns.indptr), shape
    )
    columns_hit.sum_duplicates()
    sources = columns_hit.tocoo().row
    totals = np.cumsum(columns_hit.data)
    rows = totals[columns_hit.indptr[sources + 1] - 1] - totals + columns_hit.data
    work = 600 + rows * (30 + widths[sources] * columns_hit.data)  # in multiplications
    task_of = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    size = (len(bounds) - 1,) * 2
    updates = sp.csr_array((work, (task_of[columns_hit.indices], task_of[sources])), size)
    own = np.bincount(task_of, 2000 + (heights + widths / 2) * widths * (40 + widths / 2))
    lowest, finish = task_of[np.minimum.reduceat(layout.lowest, bounds[:-1])], np.zeros(size[0])
    for task, first in enumerate(lowest):
        terms = updates[[task]].toarray()[0, first : task + 1]
        ready = np.maximum.accumulate(finish[first : task + 1])
        finish[task] = (ready + np.cumsum(terms[::-1])[::-1]).max() + own[task]
    return (work.sum() + own.sum()) / finish.max()


def sweep_parallelism(factor):
    tasks = factor.tasks
    work = np.add.reduceat(factor.panel_work(), tasks.starts[:-1]) + np.diff(tasks.arrival_starts)
    finish = np.zeros(len(work))
    for task in range(len(work)):
        senders = tasks.senders[tasks.arrival_starts[task] : tasks.arrival_starts[task + 1]]
        finish[task] = work[task] + finish[senders].max(initial=0)
    return work.sum() / finish.max()


def parallelism(build):
    columns = "Rows", "`drop_tol`", "Factoring", "Sweep"
    print_header("Work over the longest chain of dependent tasks", "Problem", *columns)
    cases = ("anisotropy", 0), ("recirculation", 0), ("groundwater", 1e-3), ("inclusions", 1e-3)
    for name, drop_tol in cases:
        A = as_csr(build(name)[0])
        plan = analyze_elimination(A, find_symmetry(A))
        rules = Rules(drop_tol, np.inf, 0.0, 0.0, False, False)
        problem = Problem(scaled_matrix(A, plan), plan.supernodes, rules)
        problem.run(workers=2)
        factor = PanelFactor(problem)
        ratios = factoring_parallelism(problem, factor), sweep_parallelism(factor)
        print_row(title(name), A.n, f"{drop_tol:g}", *ratios)


TABLES = {
    table.__name__: table
    for table in (set_up, real_matrices, complete, iterations, blocks, parallelism)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--size", type=float, default=1.0, help="a factor on the problems' rows")
    options = parser.parse_args()
    build = functools.cache(lambda name, size=1.0: problems.build(name, size * options.size))
    for table in options.tables or TABLES:
        TABLES[table](build)
