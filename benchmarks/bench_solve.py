"""Time to solution of mcsparse.solve beside PETSc's CG + ICC or GMRES + ILU, set-up included."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from harness import best_times, optional, print_header, print_row, print_summary
from matrices import catalogue

import mcsparse

RTOL = 1e-8
RIGHT_HAND_SIDES = {
    "product": lambda A, rng: A @ rng.standard_normal(A.shape[0]),
    "random": lambda A, rng: rng.random(A.shape[0]),
}


def run_petsc(A, b, ranks):
    """(seconds, iterations), or None if PETSc is absent or does not converge."""
    if not (optional("petsc4py") and shutil.which("mpiexec")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        sp.save_npz(Path(folder, "A.npz"), A, compressed=False)
        np.save(Path(folder, "b.npy"), b)
        script = Path(__file__).with_name("petsc_solve.py")
        command = ["mpiexec", "-n", str(ranks), sys.executable, script, folder, str(RTOL)]
        subprocess.run(command, check=True)
        return json.loads(Path(folder, "result.json").read_text())


def run_ours(A, b, workers):
    """(seconds, iterations), or None where solve refuses the system."""
    solutions = []

    def call():
        solutions[:] = [mcsparse.solve(A, b, rtol=RTOL, workers=workers)]

    try:
        seconds = best_times({"ours": call}, rounds=2)["ours"]
    except np.linalg.LinAlgError:
        return None
    assert np.linalg.norm(b - A @ solutions[0].x) <= 1.01 * RTOL * np.linalg.norm(b)
    return seconds, solutions[0].iterations


def describe(result):
    return "fails" if result is None else f"{1e3 * result[0]:.4g} ({result[1]})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the matrices whose names contain these")
    parser.add_argument("--rhs", choices=RIGHT_HAND_SIDES, default="product")
    options = parser.parse_args()
    columns = "PETSc, 1 rank", "PETSc, 2 ranks", "solve, 1 worker", "solve", "Ratio"
    print_header("Time to 1e-8 in ms (iterations)", "Matrix", *columns)
    ratios = []
    for name, make in catalogue().items():
        if options.names and not any(part in name for part in options.names):
            continue
        A = make()
        b = RIGHT_HAND_SIDES[options.rhs](A, np.random.default_rng(0))
        peers = [run_petsc(A, b, ranks) for ranks in (1, 2)]
        serial, ours = (run_ours(A, b, workers) for workers in (1, None))
        ratio = min(filter(None, peers))[0] / ours[0] if ours and any(peers) else None
        ratios += [ratio] if ratio else []
        print_row(name, *map(describe, [*peers, serial, ours]), ratio)
    if ratios:
        print_summary(ratios)


if __name__ == "__main__":
    main()
