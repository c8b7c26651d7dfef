"""The solvers that bench_solve.py compares, and the timing of one of them in a process of its own.

Every solver is given A and b alone, in the form that it prefers, and is told whether A is symmetric
or definite. Run as a script, this file is that process.
"""

import ctypes
import faulthandler
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

CORES = os.cpu_count()
ERROR_GOAL = 1e-5
PETSC_PEERS = "ICC/ILU", "hypre", "hypre HMIS", "GAMG", "MUMPS"


def relative_error(x, exact):
    return float(np.max(abs(x - exact).max(axis=0) / abs(exact).max(axis=0)))


def wants_another_run(times):
    """Noise only adds time, so a short run is repeated and the best one counts."""
    return sum(times) < (2.0 if len(times) < 2 else 0.1)


def best_run(function, *arguments, **keywords):
    """(the best time, the result) of a call in this process."""
    times = []
    while wants_another_run(times):
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return min(times), result


def structure_of(A):
    """One of "definite", "symmetric" and "general". A positive diagonal is taken as definite."""
    if abs(A - A.T).max() > 1e-14 * abs(A).max():
        return "general"
    return "definite" if A.dtype.kind == "f" and A.diagonal().min() > 0 else "symmetric"


class Solver:
    """`set_up` and `solve` are timed; construction, `answer` and `free` are not."""

    tolerances = (None,)
    iterations = None

    def __init__(self, A, b, trial):
        self.A, self.b, self.trial = A, b, trial

    def set_up(self):
        pass

    def answer(self):
        return self.x

    def free(self):
        self.factor = None

    def slowest(self, seconds):
        """The longest of the times that this solver's processes took."""
        return seconds


class Ours(Solver):
    def solve(self, rtol):
        import mcsparse

        solution = mcsparse.solve(self.A, self.b)
        self.x, self.iterations = solution.x, solution.iterations


class SuperLU(Solver):
    def __init__(self, A, b, trial):
        super().__init__(A.tocsc(), b, trial)

    def set_up(self):
        self.factor = splu(self.A)

    def solve(self, rtol):
        self.x = self.factor.solve(self.b)


class PyAMG(Solver):
    tolerances = 1e-6, 1e-8, 1e-10

    def set_up(self):
        import pyamg

        if self.trial.solver == "PyAMG classical":
            self.factor = pyamg.ruge_stuben_solver(self.A, CF=("RS", {"second_pass": True}))
        else:
            self.factor = pyamg.rootnode_solver(self.A)

    def solve(self, rtol):
        history, method = [], "cg" if self.trial.structure == "definite" else "bicgstab"
        self.x = self.factor.solve(self.b, tol=rtol, maxiter=1000, accel=method, residuals=history)
        self.iterations = len(history) - 1


class Pardiso(Solver):
    """MKL's Pardiso, called directly: pypardiso's wrapper has no complex mode, and copies A."""

    tolerances = 1e-6, 1e-8, 1e-10  # each tighter one stands for a step of refinement

    def __init__(self, A, b, trial):
        import pypardiso

        self.mkl, self.whole = pypardiso.ps.libmkl, A
        self.kind = {"definite": 2, "symmetric": -2, "general": 11}[trial.structure]
        if A.dtype.kind == "c":
            self.kind = 13 if trial.structure == "general" else 6
        if trial.structure != "general":
            A = sp.triu(A, format="csr")
            A.setdiag(A.diagonal())  # it needs the zeros of the diagonal stored
            A.sort_indices()
        super().__init__(A, b, trial)

    def set_up(self):
        self.handle, self.settings = np.zeros(64, np.int64), np.zeros(64, np.int32)
        kind = ctypes.byref(ctypes.c_int32(self.kind))
        self.mkl.pardisoinit(self.handle.ctypes, kind, self.settings.ctypes)
        self.settings[1] = 0 if self.trial.solver == "Pardiso MD" else 3  # else threaded METIS
        self.settings[7] = 0  # no refinement of its own
        self.settings[34] = 1  # indices count from zero
        self._run(12, self.b)

    def solve(self, rtol):
        self.x = self._run(33, self.b)
        for _ in range(self.tolerances.index(rtol)):
            self.x += self._run(33, self.b - self.whole @ self.x)

    def free(self):
        self._run(-1, self.b)

    def _run(self, phase, b):
        A, x, status = self.A, np.empty_like(b), np.zeros(1, np.int32)
        arguments = [self.handle, 1, 1, self.kind, phase, A.shape[0], A.data, A.indptr, A.indices]
        arguments += [0, 1, self.settings, 0, b, x, status]
        arrays = [np.array([a], np.int32) if isinstance(a, int) else a for a in arguments]
        self.mkl["pardiso"](*(array.ctypes for array in arrays))
        if status[0]:
            raise np.linalg.LinAlgError(f"Pardiso failed with code {status[0]}")
        return x


SOLVERS = {
    "solve": Ours,
    "spsolve": SuperLU,
    "Pardiso": Pardiso,
    "Pardiso MD": Pardiso,
    "PyAMG classical": PyAMG,
    "PyAMG root-node": PyAMG,
}


@dataclass
class Trial:
    """One solver on the system stored at STEM.npz and STEM.b.npy.

    It must come within ERROR_GOAL of STEM.x.npy, or else to a residual of `rtol` if that is given.
    A run that passes `limit` seconds is stopped.
    """

    solver: str
    stem: str
    structure: str
    limit: float = 120.0
    ranks: int = 1
    rtol: float | None = None

    def run(self):
        """Time it in a new process: the best run's figures, or only "over" or a "note"."""
        command = [sys.executable, __file__]
        if self.solver in PETSC_PEERS:
            python = Path(os.environ.get("MCSPARSE_PETSC_PYTHON", sys.executable))
            if not (mpiexec := python.with_name("mpiexec")).exists():
                return {"note": "not installed"}
            script = Path(__file__).with_name("petsc_solve.py")
            command = [mpiexec, "-n", str(self.ranks), python, script]
        threads = {"OMP_NUM_THREADS": str(max(1, CORES // self.ranks))}
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            command += [json.dumps(asdict(self)), report]
            errors = subprocess.run(command, env=os.environ | threads, capture_output=True).stderr
            if report.exists():
                return json.loads(report.read_text())
        if b"Timeout (" in errors:
            return {"over": self.limit}
        if b"ModuleNotFoundError" in errors:
            return {"note": "not installed"}
        print(f"{self.solver} on {self.stem}: {errors.decode()[-400:]}", file=sys.stderr)
        return {"note": "fails"}


def measure(kind, trial, report):
    """Warm the solver's libraries on a small system, time it, and `report` the best run."""
    A, b = sp.load_npz(f"{trial.stem}.npz"), np.load(f"{trial.stem}.b.npy")
    exact = None if trial.rtol else np.load(f"{trial.stem}.x.npy")
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(60, 60), dtype=A.dtype)
    small = kind(sp.kronsum(line, line, format="csr"), np.ones(3600, A.dtype), trial)
    small.set_up()
    small.solve(1e-6)
    small.free()
    solver, runs = kind(A, b, trial), []
    tolerances = [trial.rtol] if trial.rtol else solver.tolerances

    def timed(step, *arguments, limit):
        solver.slowest(0.0)  # a barrier
        faulthandler.dump_traceback_later(max(limit, 0.05), exit=True)
        start = time.perf_counter()
        step(*arguments)
        seconds = time.perf_counter() - start
        faulthandler.cancel_dump_traceback_later()
        return solver.slowest(seconds)

    held = _resident_bytes("VmRSS", reset_peak=True)
    while wants_another_run([run["seconds"] for run in runs]):
        setting_up = timed(solver.set_up, limit=trial.limit)
        for rtol in tolerances:
            seconds = setting_up + timed(solver.solve, rtol, limit=trial.limit - setting_up)
            peak = runs[0]["peak"] if runs else _resident_bytes("VmHWM") - held
            x = solver.answer()
            if trial.rtol:
                error, goal = np.linalg.norm(b - A @ x) / np.linalg.norm(b), 2 * rtol
            else:
                error, goal = relative_error(x, exact), ERROR_GOAL
            if error <= goal:
                break
        else:
            report({"note": f"error {error:.0e}"})
            return
        tolerances = [rtol]
        figures = {"seconds": seconds, "iterations": solver.iterations}
        runs.append(figures | {"error": error, "peak": peak})
        report(min(runs, key=lambda run: run["seconds"]))
        solver.free()


def _resident_bytes(field, reset_peak=False):
    """NaN except on Linux."""
    if sys.platform != "linux":
        return float("nan")
    if reset_peak:
        Path("/proc/self/clear_refs").write_text("5")
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main(kind=None, reports=True):
    trial, path = Trial(**json.loads(sys.argv[1])), Path(sys.argv[2])
    kind = kind or SOLVERS[trial.solver]
    measure(kind, trial, lambda run: reports and path.write_text(json.dumps(run)))


def reference_solution(A, b, solver):
    """The solution by the named peer, refined with wide residuals until it stops changing."""
    peer = SOLVERS[solver](A, b, Trial(solver, "", structure_of(A)))
    peer.set_up()
    wide, x = A.astype(np.result_type(A.dtype, np.longdouble)), np.zeros_like(b)
    for _ in range(8):
        peer.b = (b - wide @ x).astype(b.dtype)
        peer.solve(1e-6)
        x += peer.answer()
        if abs(peer.answer()).max() <= 1e-8 * abs(x).max():
            peer.free()
            return x
    raise np.linalg.LinAlgError(f"refinement with {solver} did not settle")


if __name__ == "__main__":
    main()
