"""Time to a right answer: mcsparse.solve beside the best solver of any kind, set-up included.

MCSPARSE_MATRICES names folders of real matrices. MCSPARSE_PETSC_PYTHON names a Python that has
petsc4py and, beside it, mpiexec, if this one has not.
"""

import argparse
import contextlib
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import problems
import scipy.io
import scipy.sparse as sp
import solve_reuse as reuse
from harness import optional, print_header, print_row, print_summary
from matrices import catalogue
from scipy.sparse.linalg import spsolve
from solve_peers import (
    CORES,
    ERROR_GOAL,
    PETSC_PEERS,
    SOLVERS,
    Trial,
    best_run,
    reference_solution,
    relative_error,
    structure_of,
)

import mcsparse

ALL_PEERS = *PETSC_PEERS, *(name for name in SOLVERS if name != "solve")
# The peers that can win each kind, likely winners first. --all-peers tries the rest as well.
CONTENDERS = {
    "triangles": ["Pardiso MD", "hypre HMIS", "Pardiso"],
    "tetrahedra": ["ICC/ILU", "hypre HMIS", "GAMG"],
    "groundwater": ["hypre HMIS", "hypre", "Pardiso MD"],
    "reservoir": ["hypre HMIS", "hypre", "GAMG"],
    "inclusions": ["hypre HMIS", "hypre", "GAMG"],
    "anisotropy": ["hypre HMIS", "Pardiso MD", "hypre"],
    "neighbours": ["Pardiso MD", "Pardiso", "hypre HMIS"],
    "beam2d": ["Pardiso MD", "Pardiso"],
    "beam3d": ["ICC/ILU", "Pardiso MD", "Pardiso", "MUMPS"],
    "plate": ["Pardiso MD", "Pardiso"],
    "curlcurl": ["ICC/ILU", "Pardiso"],
    "recirculation": ["Pardiso MD", "Pardiso", "hypre"],
    "stokes": ["Pardiso MD", "Pardiso"],
    "helmholtz": ["Pardiso MD", "Pardiso", "spsolve"],
}
# A complete factor of these would take minutes.
REFERENCES = dict.fromkeys(["reservoir", "inclusions"], "PyAMG classical")
REFERENCES["tetrahedra"] = "PyAMG root-node"
PATIENCE = 1.25  # a peer is stopped at this multiple of the best peer's time so far


def stored(name, options, with_reference=True):
    """The stem of a problem's files in the cache folder. Makes those that are missing."""
    size, stem = options.size, options.cache / name
    if (size, options.variant) != (1, 0):
        stem = options.cache / f"size-{size:g}-variant-{options.variant}" / name
    if not Path(f"{stem}.npz").exists():
        problems.save(stem, *problems.build(name, size, options.variant))
    if with_reference and not Path(f"{stem}.x.npy").exists():
        solver = REFERENCES.get(name, "Pardiso" if optional("pypardiso") else "spsolve")
        np.save(f"{stem}.x.npy", reference_solution(*problems.load(stem), solver))
    return str(stem)


def chosen(names, options):
    return [name for name in names if any(part in name for part in options.only)]


def describe(run, unit=1):
    if "note" in run:
        return run["note"]
    if "over" in run:
        return f"over {run['over'] / unit:.3g}"
    return f"{run['seconds'] / unit:.3g}" + (f" ({run['iterations']})" if run["iterations"] else "")


def race(peers, stem, structure):
    """Each peer's run, by name. PETSc's get a rank a core, and the winner also a single rank."""
    runs = {}

    def leader():
        finished = [name for name in runs if "seconds" in runs[name]]
        return min(finished, key=lambda name: runs[name]["seconds"], default=None)

    def limit():
        return PATIENCE * runs[leader()]["seconds"] if leader() else Trial.limit

    for peer in peers:
        ranks = CORES if peer in PETSC_PEERS else 1
        runs[peer] = Trial(peer, stem, structure, limit(), ranks).run()
    if (peer := leader()) in PETSC_PEERS:
        runs[f"{peer}, 1 rank"] = Trial(peer, stem, structure, limit()).run()
    return leader(), runs


def kinds(options):
    """The fourteen kinds of problem, and then the peak memory of the same runs."""
    columns = "Rows", "Best peer", "Its time", "solve", "Error", "Ratio", "Other peers"
    print_header("Time to an error of 1e-5 in s (iterations)", "Problem", *columns)
    ratios, memory = [], []
    for name in chosen(problems.PROBLEMS, options):
        stem, title = stored(name, options), problems.PROBLEMS[name].__doc__
        A, _ = problems.load(stem)
        peers = dict.fromkeys([*CONTENDERS[name], *(ALL_PEERS if options.all_peers else [])])
        peers = [peer for peer in peers if A.dtype.kind == "f" or peer not in PETSC_PEERS]
        winner, runs = race(peers, stem, structure := structure_of(A))
        ours = Trial("solve", stem, structure).run()
        best = runs.get(winner, {"note": "-"})
        ratio = best["seconds"] / ours["seconds"] if winner and "seconds" in ours else None
        ratios.append(ratio)
        others = "; ".join(f"{peer} {describe(runs[peer])}" for peer in runs if peer != winner)
        error = f"{ours['error']:.0e}" if "error" in ours else None
        print_row(title, A.shape[0], winner, describe(best), describe(ours), error, ratio, others)
        pardiso = [run["peak"] for peer, run in runs.items() if "Pardiso" in peer and "peak" in run]
        size = A.data.nbytes + A.indices.nbytes + A.indptr.nbytes
        peaks = ours.get("peak"), min(pardiso, default=None)
        memory.append((title, size / 1e6, *(peak and peak / size for peak in peaks)))
    summarize(ratios)
    print_header("Peak memory of those runs, over A's", "Problem", "A, MB", "solve", "Pardiso")
    for row in memory:
        print_row(*row)


def summarize(ratios):
    if any(ratios):
        print_summary([ratio for ratio in ratios if ratio])
    if None in ratios:
        print(f"That leaves out {ratios.count(None)} of {len(ratios)}, which have no ratio.")


def is_structurally_singular(A):
    """By maximum flow: SciPy's structural_rank takes half a minute on some such matrices."""
    n = A.shape[0]
    ones = sp.csr_array(np.ones((1, n), np.int32))
    edges = sp.block_diag([ones, (A != 0).astype(np.int32), ones.T], format="coo")
    network = sp.csr_array((edges.data, (edges.row, edges.col + 1)), shape=(2 * n + 2,) * 2)
    return sp.csgraph.maximum_flow(network, 0, 2 * n + 1).flow_value < n


def real(options):
    """Matrices from applications, with a known solution, beside spsolve."""
    folders = filter(None, os.environ.get("MCSPARSE_MATRICES", "").split(os.pathsep))
    paths = {
        path.name.partition(".")[0]: path
        for folder in folders
        for path in [*Path(folder).glob("*.mtx*"), *Path(folder).glob("*.npz")]
    }
    columns = "Rows", "spsolve", "Its error", "solve", "Error", "Ratio"
    print_header("Real matrices in ms", "Matrix", *columns)
    ratios = []
    for name in chosen(sorted(paths, key=str.lower), options):
        read = sp.load_npz if paths[name].suffix == ".npz" else scipy.io.mmread
        A = sp.csr_array(read(paths[name]))
        A.sum_duplicates()
        exact = 1 + np.random.default_rng(options.variant).standard_normal(A.shape[0])
        b = A @ exact
        if is_structurally_singular(A):
            print_row(name, A.shape[0], "singular", *[None] * 4)
            continue
        peer, x = best_run(spsolve, A, b)
        peer_error, ours, error, ratio = relative_error(x, exact), "refuses", None, None
        with contextlib.suppress(np.linalg.LinAlgError):
            seconds, solution = best_run(mcsparse.solve, A, b)
            error = relative_error(solution.x, exact)
            right = error <= max(ERROR_GOAL, 100 * peer_error)
            ours, ratio = (1e3 * seconds, peer / seconds) if right else ("wrong", None)
        ratios.append(ratio)
        errors = f"{peer_error:.0e}", None if error is None else f"{error:.0e}"
        print_row(name, A.shape[0], 1e3 * peer, errors[0], ours, errors[1], ratio)
    summarize(ratios)


def residual(options, rtol=1e-8):
    """A residual of 1e-8 for b = A @ random, beside PETSc's CG + ICC or GMRES + ILU."""
    columns = f"PETSc, {CORES} ranks", "PETSc, 1 rank", "solve", "Ratio"
    print_header("Time to a residual of 1e-8 in ms (iterations)", "Matrix", *columns)
    makers, ratios = catalogue(), []
    for name in chosen(makers, options):
        A = makers[name]()
        b = A @ np.random.default_rng(options.variant).standard_normal(A.shape[0])
        try:
            seconds, solution = best_run(mcsparse.solve, A, b, rtol=rtol)
        except np.linalg.LinAlgError:
            print_row(name, None, None, "refuses", None)
            continue
        assert np.linalg.norm(b - A @ solution.x) <= 1.01 * rtol * np.linalg.norm(b)
        with tempfile.TemporaryDirectory() as folder:
            problems.save(stem := f"{folder}/system", A, b)
            trial = Trial("ICC/ILU", stem, structure_of(A), 15 + 50 * seconds, CORES, rtol)
            runs = [trial.run()]
            trial.ranks, trial.limit = 1, PATIENCE * runs[0].get("seconds", 1.0)
            # Waiting for one rank to lose a long run would double this section's time.
            runs.append(trial.run() if trial.limit < 5 or options.all_peers else {"note": "-"})
        times = [run["seconds"] for run in runs if "seconds" in run]
        ratios.append(min(times) / seconds if times else None)
        runs.append({"seconds": seconds, "iterations": solution.iterations})
        print_row(name, *(describe(run, unit=1e-3) for run in runs), ratios[-1])
    summarize(ratios)


def growth(options):
    """How the time for each entry of a diffusion problem grows with its size."""
    columns = "Rows", "solve, s (iterations)", "ns an entry", "Growth", "Backward error"
    print_header("Growth with size", "Problem", *columns)
    for name, rows in [("groundwater", 591_361), ("inclusions", 512_000)]:
        costs = []
        for wanted in (100_000, 600_000, 3_000_000) if chosen([name], options) else ():
            A, b = problems.build(name, options.size * wanted / rows, options.variant)
            seconds, solution = best_run(mcsparse.solve, A, b)
            costs.append(1e9 * seconds / A.nnz)
            backward = np.max(abs(b - A @ solution.x) / (abs(A) @ abs(solution.x) + abs(b)))
            run = describe({"seconds": seconds, "iterations": solution.iterations})
            print_row(name, len(b), run, costs[-1], costs[-1] / costs[0], f"{backward:.0e}")


def gpu(options):
    """The fourteen kinds, already on the GPU, beside two cores of its host."""
    import cupy
    import cupyx.scipy.sparse

    def on_device(A, b):
        solution = mcsparse.solve(A, b)
        cupy.cuda.get_current_stream().synchronize()
        return solution

    columns = "Rows", "2 cores", "GPU", "Difference", "Ratio"
    print_header("solve on the GPU in s (iterations)", "Problem", *columns)
    ratios = []
    for name in chosen(problems.PROBLEMS, options):
        A, b = problems.load(stored(name, options, with_reference=False))
        system = cupyx.scipy.sparse.csr_matrix(A), cupy.asarray(b)
        on_device(*system)  # compiles the kernels
        runs = best_run(mcsparse.solve, A, b, workers=2), best_run(on_device, *system)
        (host_time, host), (device_time, device) = runs
        difference = relative_error(device.x.get(), host.x)
        ratios.append(host_time / device_time if difference <= ERROR_GOAL else None)
        cells = [describe({"seconds": t, "iterations": found.iterations}) for t, found in runs]
        print_row(problems.PROBLEMS[name].__doc__, len(b), *cells, f"{difference:.0e}", ratios[-1])
    summarize(ratios)


def main():
    on_host = kinds, real, residual, reuse.columns, reuse.eigsh, reuse.tiny, reuse.update, growth
    sections = {section.__name__: section for section in (*on_host, gpu)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"any of: {', '.join(sections)}; by default, all but gpu")
    add("--only", nargs="+", default=[""], help="run the cases whose names contain these")
    add("--size", type=float, default=1.0, help="multiplies the rows of the generated problems")
    add("--variant", type=int, default=0, help="seeds other meshes and coefficients")
    add("--cache", type=Path, help="a folder that keeps problems and their solutions between runs")
    add("--all-peers", action="store_true", help="also run the peers that are not expected to win")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        options.cache = options.cache or Path(folder)
        for section in [sections[name] for name in options.sections] or on_host:
            start = time.perf_counter()
            section(options)
            print(f"\n<!-- {section.__name__}: {time.perf_counter() - start:.0f} s -->", flush=True)


if __name__ == "__main__":
    main()
