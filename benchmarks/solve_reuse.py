"""The sections of bench_solve.py on many solves with one matrix, or with a sequence of them."""

import numpy as np
import problems
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from harness import best_times, print_header, print_row, print_summary
from matrices import convection_diffusion, laplacian
from solve_peers import ERROR_GOAL, best_run, relative_error

import mcsparse


def _matrices(options, sizes):
    """(name, A, b) for each chosen problem, at its own fraction of the published size."""
    for name, size in sizes.items():
        if any(part in name for part in options.only):
            yield name, *problems.build(name, size * options.size, options.variant)


def _compare(title, peer, cases):
    """Print a table. A case is (name, rows, the peer's call, ours); each call gives columns."""
    print_header(title, "Problem", "Rows", peer, "Ours", "Difference", "Ratio")
    ratios = []
    for name, rows, *calls in cases:
        (peer_time, expected), (our_time, found) = map(best_run, calls)
        difference = relative_error(found, expected)
        assert difference <= ERROR_GOAL, (name, difference)
        ratios.append(peer_time / our_time)
        print_row(name, rows, peer_time, our_time, f"{difference:.0e}", ratios[-1])
    if ratios:
        print_summary(ratios)


def columns(options):
    """Many point sources at once, beside splu."""
    sizes = {"triangles": 0.1, "groundwater": 0.15, "beam2d": 0.15, "recirculation": 0.2}
    sizes |= {"tetrahedra": 0.06, "reservoir": 0.04}

    def case(name, A, _):
        n, count = A.shape[0], 100 if name in ("tetrahedra", "reservoir") else 200
        B, by_columns = np.zeros((n, count)), A.tocsc()
        B[np.random.default_rng(options.variant).integers(n, size=count), np.arange(count)] = 1
        calls = lambda: sla.splu(by_columns).solve(B), lambda: mcsparse.solve(A, B).x
        return f"{name}, {count} columns", n, *calls

    cases = (case(*problem) for problem in _matrices(options, sizes))
    _compare("Many right-hand sides in s", "splu", cases)


def eigsh(options):
    """The ten smallest eigenvalues by shift-invert, beside eigsh's own factorization."""
    sizes = {"triangles": 0.1, "groundwater": 0.15, "plate": 0.25, "tetrahedra": 0.06}

    def case(name, A, _):
        start = np.random.default_rng(options.variant).standard_normal(A.shape[0])

        def values(inverse):
            found = sla.eigsh(A, 10, sigma=0, OPinv=inverse, v0=start, return_eigenvectors=False)
            return np.sort(found)[None]

        return name, len(start), lambda: values(None), lambda: values(mcsparse.linear_solver(A))

    cases = (case(*problem) for problem in _matrices(options, sizes))
    _compare("Shift-invert eigsh in s", "Its default", cases)


def tiny(options):
    """About thirty unknowns, where a call's fixed cost is all its time."""
    rng = np.random.default_rng(options.variant)
    scattered = sp.random_array((30, 30), density=0.15, rng=rng) + sp.eye_array(30)
    matrices = {
        "3-point": laplacian(30, 1),
        "7-point": laplacian(3, 3),
        "convection": convection_diffusion(6),
        "random": scattered,
    }
    print_header("Small systems in microseconds", "Matrix", "Rows", "spsolve", "solve", "Ratio")
    ratios = []
    for name, matrix in matrices.items():
        A, b = sp.csr_array(matrix), np.ones(matrix.shape[0])
        calls = {
            "spsolve": lambda A=A, b=b: sla.spsolve(A, b),
            "solve": lambda A=A, b=b: mcsparse.solve(A, b).x,
        }
        assert relative_error(calls["solve"](), calls["spsolve"]()) <= ERROR_GOAL
        peer, ours = best_times(calls, seconds=0.1).values()
        ratios.append(peer / ours)
        print_row(name, len(b), 1e6 * peer, 1e6 * ours, ratios[-1])
    print_summary(ratios)


def _sequences(options, steps=8):
    """(name, systems): a front that sweeps the domain, slow drift, and growing time steps."""
    choose = problems.Choices(options.size, options.variant)
    for shape in choose.cells(300, 300), choose.cells(45, 45, 45):
        field = choose.smooth_field(shape, shape[0] / 24)
        depth = np.indices(shape)[0] / shape[0] + 0.05 * field
        front = (1e-4 + 1 / (1 + np.exp(60 * (depth - at))) for at in np.linspace(0.1, 0.9, steps))
        drift = (np.exp((2 + 0.02 * step) * field) for step in range(steps))
        for name, fields in ("moving front", front), ("drifting coefficient", drift):
            if any(part in name for part in options.only):
                systems = [problems.finite_volumes(k, [1] * len(shape)) for k in fields]
                yield f"{name}, {len(shape)}-D", [(A.tocsr(), b) for A, b in systems]
    for name, A, b in _matrices(options, {"plate": 0.25, "recirculation": 0.2}):
        mass = 1e-4 * sp.diags_array(A.diagonal())
        yield f"{name}, growing time step", [(A + mass / 1.5**step, b) for step in range(steps)]


def update(options):
    """Eight systems through one solver's update, beside fresh calls."""

    def case(name, systems):
        def updated():
            solver = mcsparse.linear_solver(systems[0][0])
            found = [solver.solve(systems[0][1]).x]
            for A, b in systems[1:]:
                solver = solver.update(A)
                found.append(solver.solve(b).x)
            return np.transpose(found)

        def fresh():
            return np.transpose([mcsparse.solve(A, b).x for A, b in systems])

        return name, len(systems[0][1]), fresh, updated

    cases = (case(*sequence) for sequence in _sequences(options))
    _compare("A sequence of eight systems in s", "Fresh calls", cases)
