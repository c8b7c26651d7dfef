"""The error of the answer on badly scaled and singular systems, through every path."""

import os
from typing import NamedTuple

import numpy as np
import pytest
import scipy.linalg

import mcsparse
from mcsparse import SingularMatrixError

from .oracle import multiply
from .problems import Problem, error

CASES = int(os.environ.get("MCSPARSE_TEST_CASES", 60))
STENCILS = [((1, 1), 1)] * 4 + [((2, 2), 1)] * 3 + [((1, 1), p) for p in (2, 3, 5)]
STENCILS += [(widths, 1) for widths in [(3, 3), (4, 4), (1, 2), (5, 2), (2, 6), (15, 16)]]


class Case(NamedTuple):
    problem: Problem
    systems: int
    options: dict

    @classmethod
    def draw(cls, rng, methods):
        """A random dominant problem, of a shape that takes a random path."""
        (widths, p), dtype = STENCILS[rng.integers(len(STENCILS))], rng.choice(list("dddfDF"))
        path = rng.choice(["short", "batch", "shared", "long"], p=[0.55, 0.39, 0.045, 0.015])
        systems, m = {
            "short": (1, rng.integers(2, 200)),
            "batch": (rng.integers(2, 20), rng.integers(2, 70)),
            "shared": (rng.integers(45, 60), rng.integers(200, 300)),
            "long": (1, rng.integers(50_000, 60_000) if sum(widths) * p in (2, 4) else 1500),
        }[path]
        periodic, matrices = bool(rng.random() < 0.25), 1 if path == "shared" else systems
        options = {
            "method": str(rng.choice(methods)),
            "trans": str(rng.choice(list("NNTH"))),
            "factored": rng.random() < 0.3,
            "interleaved": rng.random() < 0.3,
        }
        return cls(Problem.random(rng, widths, matrices, m, p, dtype, periodic), systems, options)


def diffusion(rng, problem, orders):
    """Rows that sum to zero, with couplings over so many orders of magnitude, and some drift."""
    _, systems, m, p, _ = problem.entries.shape
    level = rng.uniform(0, orders, (systems, 5))
    level = np.array([np.interp(np.linspace(0, 4, m), range(5), each) for each in level])
    level = np.round(level) if rng.random() < 0.5 else level
    spread = rng.choice([0, 0.1]) * rng.uniform(-1, 1, problem.entries.shape)
    entries = -(1 + spread)
    for offset, diagonal in zip(problem.offsets, entries, strict=True):
        diagonal *= 10 ** ((level + np.roll(level, -offset, 1)) / 2)[..., None, None]
        if not problem.periodic:
            diagonal[:, : max(-offset, 0)] = diagonal[:, max(m - offset, 0) :] = 0
    entries = entries.astype(problem.entries.real.dtype).astype(float)
    entries[problem.lower] *= 1 - np.eye(p)
    entries[problem.lower] -= entries.sum((0, -1))[..., None] * np.eye(p)
    return problem.with_entries(entries)


def with_scaled_rows(rng, problem):
    orders = 40 if problem.entries.real.itemsize == 8 else 30
    scales = 10 ** rng.uniform(-orders / 2, orders / 2, problem.entries.shape[1:-1])
    return problem.with_entries(problem.entries * scales[..., None]), scales


def with_added_diagonal(problem, values):
    entries = problem.entries.copy()
    entries[problem.lower] += values[..., None] * np.eye(entries.shape[-1])
    return problem.with_entries(entries)


@pytest.mark.parametrize("kind", ["scaled rows", "not dominant", "penalty rows", "contrasts"])
def test_error_is_near_lapacks_on_equilibrated_rows(solver, kind):
    for seed in range(CASES):
        rng = np.random.default_rng([seed, len(kind), ord(kind[0])])
        methods = ["pivot", "pivot", "qr"] + ["nopivot"] * (kind != "not dominant")
        problem, systems, options = Case.draw(rng, methods)
        shape, eps = problem.entries.shape[1:-1], np.finfo(problem.entries.dtype).eps
        trans, scales = options["trans"], 1
        if kind == "not dominant":  # yet well conditioned: the rows of a dominant matrix, shuffled
            points = np.arange(0, shape[1] - 1, 2 if shape[1] < 2000 else 14)
            problem = problem.with_pivots_moved(points[rng.random(len(points)) < 0.7])
        if kind in ("penalty rows", "contrasts"):
            problem = diffusion(rng, problem, -np.log10(eps) / 4 * (kind == "contrasts"))
            size = abs(problem.entries).max((0, -1))
            held = (rng.random(shape) < 0.06) | (np.arange(shape[1]) % 17 == 1)[:, None]
            problem = with_added_diagonal(problem, size * (1e-2 + held * 10 ** rng.uniform(4, 20)))
            if options["method"] != "nopivot" and rng.random() < 0.6:  # no longer dominant
                entries, i = problem.entries.copy(), 17 * rng.integers(1 + (shape[1] - 1) // 17)
                entries[problem.lower + 1, :, i] = 3 * entries[problem.lower, :, i]
                problem = problem.with_entries(entries)
        # Rows scaled in A are unknowns scaled in its transpose, whose error is then measured so.
        unscaled = problem
        if kind != "penalty rows":
            problem, scales = with_scaled_rows(rng, problem)
        expected = 1.5 + problem.vectors(rng, systems) / 2
        B = (problem if trans == "N" else unscaled).times(expected, trans).astype(expected.dtype)
        x = problem.solve(solver, B, **options) * (1 if trans == "N" else scales)
        k = int(error(x, expected).argmax())
        peer = (problem if trans == "N" else unscaled).lapack(k, B[k], trans)
        limit = 100 * max(error(peer, expected[k]), 2 * eps)
        if trans != "N" and kind != "penalty rows":
            limit /= np.sqrt(eps)  # what equilibration may cost before the careful path takes over
        errors = [
            error(x * unit, expected * unit) for unit in (1, 1 / scales)[: 1 + (trans != "N")]
        ]
        assert np.min(errors, 0).max() <= limit, (seed, problem.entries.shape, options)


@pytest.mark.parametrize("kind", ["whole", "part"])
def test_singular_systems_fail_and_harm_no_other(solver, kind):
    for seed in range(CASES):
        rng = np.random.default_rng([seed, len(kind)])
        healthy, systems, options = Case.draw(rng, ["pivot", "pivot", "qr", "nopivot"])
        _, matrices, m, p, _ = healthy.entries.shape
        first = 0 if kind == "whole" else int(rng.integers(m - 1))
        stop = m if kind == "whole" else int(rng.integers(first + 2, m + 1))
        bad = int(rng.integers(matrices))
        part = healthy.entries[:, bad : bad + 1, first:stop]
        part = Problem(part, healthy.lower, healthy.periodic and kind == "whole")
        entries = healthy.entries.copy()
        entries[:, bad, first:stop] = diffusion(rng, part, rng.choice([0, 2, 4])).entries[:, 0]
        problem = healthy.with_entries(entries)
        if options["trans"] == "N":
            problem = with_scaled_rows(rng, problem)[0]
        expected = problem.vectors(rng, systems)
        B = problem.times(expected, options["trans"]).astype(expected.dtype)
        if rng.random() < 0.7 or solver.xp is not np:  # without a solution
            B[bad] *= 1 + rng.random((m, p))
        x = problem.solve(solver, B, errors="nan", **options)
        failed = np.isnan(x).all((1, 2))
        assert failed[bad], (seed, entries.shape, options)
        if matrices > 1:
            assert failed.sum() == 1
            assert error(x[~failed], expected[~failed]).max() < 100 * np.finfo(x.dtype).eps


def penalised(diagonals, m, step, systems=()):
    diagonals = [np.broadcast_to(each, (*systems, m)).astype(float) for each in diagonals]
    diagonals[len(diagonals) // 2][..., ::step] += 1e20
    return diagonals


DRIFT = 3 * np.sin(np.arange(24_000) / 300)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("diagonals", "methods", "limit"),
    [
        (penalised((-1, 2.01, -1), 64, 17, (1000,)), ["pivot", "qr", "nopivot"], 1e-13),
        (penalised((-1, 2.01, -1), 100_000, 17), ["pivot", "qr", "nopivot"], 1e-13),
        (penalised((-1 - DRIFT, 2.1, -1 + DRIFT), 24_000, 5003), ["pivot", "qr"], 1e-13),
        (penalised((1, -16, 30.01, -16, 1), 100_000, 97), ["pivot", "qr", "nopivot"], 2e-12),
        (penalised((-2.5, 2, 0.5), 300, 17), ["pivot", "qr"], 1e-13),
        (penalised((-2.5, 2, 0.5), 100_000, 17), ["pivot", "qr"], 1e-13),
    ],
)
def test_penalty_rows(solver, diagonals, methods, limit, in_place, rng):
    expected = 1 + rng.random(diagonals[0].shape)
    for method in methods:
        B = solver.put(multiply(diagonals, expected))
        x = solver.solve(diagonals, B, axis=-1, method=method, out=B if in_place else None)
        assert abs(x - expected).max() < limit


def test_penalty_row_under_rotations(solver):
    x = solver.solve((-1, [3, 1e20, 3], -1), [2, 1e20, 2], method="qr")
    np.testing.assert_allclose(x, 1, rtol=1e-14)


@pytest.mark.parametrize("m", [3, 10, 101, 1000, 70_000])
@pytest.mark.parametrize("ends", ["periodic", "stretched", "oscillating", "drift"])
def test_no_solution(solver, method, m, ends):
    diagonals = [-1, np.full(m, 2.0), -1]
    if ends != "periodic":
        up = down = 1 / np.diff(np.linspace(0.1, 1, m) ** 2.5)
        if ends == "drift":  # the null vector is a narrow peak, and no pivot need be small
            up, down = (up * np.exp(sign * np.linspace(-0.5, 0.5, m - 1)) for sign in (-1, 1))
        sign = 1 if ends == "oscillating" else -1
        diagonals = [sign * up, np.r_[up, 0] + np.r_[0, down], sign * down]
    b = (-1.0) ** np.arange(m) if ends == "oscillating" else np.ones(m)
    options = {"periodic": ends == "periodic", "method": method}
    with pytest.raises(SingularMatrixError, match=r"singular.*pin"):
        solver.solve(diagonals, b, **options)
    with pytest.raises(SingularMatrixError, match=r"singular.*pin"):
        solver.factor(diagonals, **options)


@pytest.mark.parametrize("errors", ["raise", "nan"])
@pytest.mark.parametrize("shape", [(200,), (60, 200)])
def test_an_answer_may_truly_grow(solver, method, errors, shape):
    b, options = np.zeros(shape), {"method": method, "errors": errors, "axis": -1}
    b[..., 0] = 1
    factor = solver.factor((-2.1, np.ones(200), 0), **options)
    for x in solver.solve((-2.1, 1, 0), b, **options), solver.apply(factor, b):
        np.testing.assert_allclose(x, np.broadcast_to(2.1 ** np.arange(200), shape), rtol=1e-12)


def test_an_ill_conditioned_system_is_solved(solver, method):
    m = 10**6
    i = np.arange(1, m + 1)
    expected = i * (m + 1 - i) / 2
    x = solver.solve((-1, 2, -1), np.ones(m), method=method)
    assert abs(x - expected).max() < 1e-5 * expected.max()


@pytest.mark.parametrize(("dtype", "m"), [("f8", 10_000), ("f4", 60)])
def test_a_beam_with_few_right_digits_is_solved(solver, dtype, m):
    ab = np.outer([1, -4, 6, -4, 1], np.ones(m))
    expected = scipy.linalg.solve_banded((2, 2), ab, np.ones(m))
    x = solver.solve(ab.astype(dtype), np.ones(m, dtype))
    assert abs(x - expected).max() < 0.1 * expected.max()


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("shape", [(1, 50), (13, 50), (1, 50_000)])
def test_unknowns_in_very_different_units(each_isa, half_bandwidth, periodic, shape, in_place, rng):
    """Equilibrating such rows misleads the pivoting, where plain LAPACK is right."""
    diagonals = Problem.random(rng, (half_bandwidth, half_bandwidth), *shape).entries[..., 0, 0]
    units, expected = 10 ** rng.uniform(-15, 15, shape), 1 + rng.random(shape)
    units[1::2] = 1
    B = multiply(diagonals, expected, periodic)
    scaled = [each * np.roll(units, -k, 1) for k, each in enumerate(diagonals, -half_bandwidth)]
    solve = mcsparse.solve_tridiagonal if half_bandwidth == 1 else mcsparse.solve_pentadiagonal
    x = solve(*scaled, B, axis=1, periodic=periodic, out=B if in_place else None)
    np.testing.assert_allclose(x * units, expected, rtol=1e-13)
