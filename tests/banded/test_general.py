"""Any bandwidth, and blocks: against dense solves, and against SciPy's `solve_banded`."""

import os
import pickle

import numpy as np
import pytest
import scipy.linalg

import mcsparse
from mcsparse import SingularMatrixError

from .oracle import assert_close, uniform
from .problems import Problem, error
from .test_properties import disguise

CASES = int(os.environ.get("MCSPARSE_TEST_CASES", 150))


def backward_error(problem, x, B):
    """Normwise, in units of epsilon."""
    size = abs(problem.entries).sum((0, -1)).max() * abs(x).max((1, 2))
    return (abs(problem.times(x) - B).max((1, 2)) / size).max() / np.finfo(x.dtype).eps


@pytest.mark.parametrize("blocks", [False, True])
def test_any_layout(solver, blocks):
    for seed in range(CASES):
        rng = np.random.default_rng([seed, blocks])
        widths = (
            (1, 1) if blocks else tuple(rng.choice([0, 0, 1, 2, 3, 3, 4, 5, 9, 20], 2).tolist())
        )
        p = int(rng.choice([0, 1, 2, 2, 3, 3, 4, 5, 8, 11])) if blocks else 1
        batch = tuple(rng.choice([0, 1, 2, 3, 3, 5, 9, 17], rng.integers(3)).tolist())
        m, dtype = int(rng.choice([0, 1, 2, 3, 4, 7, 9, 21])), rng.choice(list("fdFD"))
        periodic, trans = bool(rng.random() < 0.3), str(rng.choice(list("NNTH")))
        axis = int(rng.integers(len(batch) + 1))
        problem = Problem.random(rng, widths, int(np.prod(batch)), m, p, dtype, periodic)
        pivots = min(widths) > 0 and m > 3 and p > 0 and rng.random() < 0.6
        problem = problem.with_pivots_moved([m - 3] * pivots)
        entries = problem.entries.reshape(len(problem.entries), *batch, m, p, p)
        given = [
            _present(rng, each, offset, axis, blocks, periodic, entries.size > 0, not pivots)
            for offset, each in zip(problem.offsets, entries, strict=True)
        ]
        expected = uniform(rng, (*batch, m, p), dtype)
        B = expected
        if B.size:
            B = problem.times(B.reshape(-1, m, p), trans).reshape(B.shape).astype(dtype)
        B, expected = (
            np.moveaxis(x, -2, axis) if blocks else np.moveaxis(x[..., 0], -1, axis)
            for x in (B, expected)
        )
        B, out = disguise(rng, B), disguise(rng, np.zeros_like(B))
        out = solver.put(out) if rng.random() < 0.4 and out.dtype.isnative else None
        if rng.random() < 0.2 and B.dtype.isnative:
            B = out = solver.put(B)
        name = "block_tridiagonal" if blocks else "banded"
        matrix = given if blocks else [widths, tuple(given[::-1])]
        options = {
            "axis": axis - B.ndim * int(rng.integers(2)),
            "periodic": periodic,
            "method": str(rng.choice(["pivot", "qr", "nopivot"][: 3 - pivots])),
        }
        has_order = given[widths[0]].ndim == B.ndim + blocks and given[widths[0]].shape[axis] == m
        if rng.random() < 0.5 and has_order:
            factor = solver.call("factor_" + name, *matrix, **options)
            factor = pickle.loads(pickle.dumps(factor)) if rng.random() < 0.3 else factor
            x = solver.apply(factor, B, axis=axis, trans=trans, out=out)
        else:
            x = solver.call("solve_" + name, *matrix, B, trans=trans, out=out, **options)
        assert x.dtype == dtype
        assert_close(x, expected)


def _present(rng, diagonal, offset, axis, blocks, periodic, may_share, may_be_constant):
    """Share `diagonal` in place along some axes, and return it as a user might hold it."""
    m, n_batch = diagonal.shape[-3], diagonal.ndim - 3
    shared = rng.random(n_batch + 1) < (0.3 if may_share else 0)
    shared[-1] &= may_be_constant
    kept = diagonal[tuple(slice(1 if each else None) for each in shared)]
    diagonal[...] = kept
    if not shared[-1]:
        inside = np.arange(max(-offset, 0), m - max(offset, 0))
        if not periodic and rng.random() < 0.5:
            kept = kept[..., inside, :, :]
        else:
            kept = kept.copy()
            kept[..., np.setdiff1d(np.arange(0 if periodic else m), inside), :, :] = np.nan
            kept = kept if blocks else np.roll(kept, offset, -3)
    if shared[:-1].all() and may_share and rng.random() < 0.7:
        kept = kept[(0,) * (n_batch + int(shared[-1]))]
    kept = np.asarray(disguise(rng, kept if blocks else kept[..., 0, 0]))
    return np.moveaxis(kept, n_batch, axis) if kept.ndim > 1 + 2 * blocks else kept


STENCILS = [((3, 3), 1), ((7, 2), 1), ((18, 17), 1), ((1, 1), 2), ((1, 1), 3), ((1, 1), 12)]


@pytest.mark.parametrize(("widths", "p"), STENCILS)
@pytest.mark.parametrize("method", ["pivot", "qr"])
@pytest.mark.parametrize("diagonal", [1, 1e-8, 0])
def test_matrices_that_need_pivoting(solver, widths, p, method, periodic, diagonal, rng):
    """With a zero diagonal, every diagonal block is singular and the matrix is not."""
    for matrices, systems, factored in (1, 1, False), (11, 11, False), (1, 9, True):
        problem = Problem.random(rng, widths, matrices, 24, p, periodic=periodic, dominant=False)
        problem.entries[widths[0]] *= diagonal
        B = problem.vectors(rng, systems)
        x = problem.solve(solver, B, method=method, factored=factored, interleaved=diagonal == 1)
        assert backward_error(problem, x, B) < 8


@pytest.mark.parametrize("pivots", [False, True])
@pytest.mark.parametrize(("widths", "p", "m"), [((4, 7), 1, 40_000), ((1, 1), 3, 17_000)])
def test_systems_longer_than_the_scratch(solver, widths, p, m, periodic, pivots, rng):
    problem = Problem.random(rng, widths, 2, m, p, periodic=periodic)
    problem = problem.with_pivots_moved([m // 2] * pivots)
    expected = problem.vectors(rng)
    assert error(problem.solve(solver, problem.times(expected)), expected).max() < 1e-14


@pytest.mark.parametrize(("widths", "p"), STENCILS)
@pytest.mark.parametrize("systems", [2, 19])
@pytest.mark.parametrize("fault", ["zero row", "nan", "inf", "nan in B"])
def test_a_failure_harms_no_other_system(solver, widths, p, method, systems, fault, rng):
    problem = Problem.random(rng, widths, systems, 30, p)
    B = problem.vectors(rng)
    expected = problem.solve(solver, B, method=method)
    expected[1] = np.nan
    if fault == "zero row":
        problem.entries[:, 1, 20, -1] = 0
    else:
        (B if "B" in fault else problem.entries[0, ..., 0])[1, 20, -1] = float(fault[:3])
    x = problem.solve(solver, B, method=method, errors="nan")
    np.testing.assert_allclose(x, expected, rtol=0, atol=1e-15)
    name = "B" if "B" in fault else "dl" if p > 1 else rf"ab\[{sum(widths)}\]"
    cause = "row 20 is zero" if fault == "zero row" else f"{name} holds {fault[:3]} in .*row 20"
    with pytest.raises(SingularMatrixError, match="(?i)" + cause) as caught:
        problem.solve(solver, B, method=method)
    assert caught.value.systems.tolist() == [[1]]


@pytest.mark.parametrize(("widths", "p"), STENCILS[:5])
def test_results_do_not_depend_on_workers(each_isa, solver_on_host, widths, p, rng):
    problem = Problem.random(rng, widths, 67, 100, p, dominant=False)
    B = problem.vectors(rng)
    one, two = (problem.solve(solver_on_host, B, workers=n) for n in (1, 3))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("widths", [(0, 0), (1, 1), (1, 2), (3, 0), (4, 6), (30, 30)])
@pytest.mark.parametrize(
    ("matrices", "rhs"),
    [
        ((), (5,)),
        ((), (5, 1)),
        ((), (5, 5)),
        ((), (5, 0)),
        ((), (1,)),
        ((), (0,)),
        ((), (2, 3, 5, 4)),
        ((5,), (5,)),
        ((5,), (5, 5)),
        ((2, 1), (3, 5, 2)),
        ((3,), (2, 1, 5, 1)),
    ],
)
def test_takes_what_scipy_takes(solver, widths, matrices, rhs, rng):
    ab, b = uniform(rng, (*matrices, sum(widths) + 1, rhs[-2:][0]), complex), uniform(rng, rhs)
    ab[..., widths[1], :] += 20
    batch = np.broadcast_shapes(matrices, rhs[:-2])
    expected = np.empty(batch + rhs[-2:], complex)
    each_ab, each_b = (
        np.broadcast_to(ab, batch + ab.shape[-2:]),
        np.broadcast_to(b + 0j, expected.shape),
    )
    for index in np.ndindex(batch):  # SciPy's own loop, which older releases lack
        expected[index] = scipy.linalg.solve_banded(widths, each_ab[index], each_b[index])
    assert_close(solver.call("solve_banded", widths, ab, b), expected)
    assert_close(solver.apply(solver.call("factor_banded", widths, ab), b), expected)


@pytest.mark.parametrize("widths", [(6, 9), (21, 3), (70, 66)])
def test_one_wide_matrix(solver, widths, dtype, rng):
    problem = Problem.random(rng, widths, 1, 150, dtype=dtype).with_pivots_moved(range(0, 149, 2))
    expected = problem.vectors(rng, 3)
    for trans, factored in ("N", False), ("H", True):
        B = problem.times(expected, trans).astype(dtype)
        assert_close(problem.solve(solver, B, trans=trans, factored=factored), expected)


def test_scipys_keywords():
    ab = [[0, 0, -1, -1, -1], [0, 2, 2, 2, 2], [5, 4, 3, 2, 1], [1, 1, 1, 1, 0]]
    b = np.array([0.0, 1, 2, 2, 3])
    expected = scipy.linalg.solve_banded((1, 2), ab, b)
    assert_close(mcsparse.solve_banded([1, 2], ab, b, True, True, False), expected)
    assert_close(mcsparse.solve_banded(l_and_u=np.array([1, 2]), ab=ab, b=b), expected)
    b[2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        mcsparse.solve_banded((1, 2), ab, b)
    assert np.isnan(mcsparse.solve_banded((1, 2), ab, b, check_finite=False)).all()
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        mcsparse.solve_banded((1, 2), np.zeros((4, 5)), np.ones(5), check_finite=False)


ones = np.ones


@pytest.mark.parametrize(
    ("name", "arguments", "options", "message"),
    [
        ("banded", ((1, 2), ones((3, 5)), ones(5)), {}, r"ab has shape \(3, 5\).*l \+ u \+ 1 = 4"),
        ("banded", ((1, 1), ones((7, 3, 5)), ones((7, 5))), {}, r"pass b\[\.\.\., None\]"),
        ("banded", ((1, 1), ones((7, 3, 5)), ones((7, 5))), {"axis": 1}, "first axis"),
        ("banded", ((1, 1), ones((7, 3, 5)), ones((2, 5, 1))), {}, "do not broadcast"),
        ("banded", ((1, 1), ones((3, 1)), ones(5)), {}, "order 1"),
        ("banded", ((1, 1), ones((3, 4)), ones(5)), {"axis": 0}, r"ab\[1\] has shape \(4,\)"),
        ("banded", ((-1, 1), ones((1, 5)), ones(5)), {}, "l is -1"),
        ("block_tridiagonal", (*[ones((5, 2, 2))] * 3, ones(10)), {}, r"B\.reshape\(-1, p\)"),
        ("block_tridiagonal", (-1, ones((5, 2, 2)), -1, ones((5, 2))), {}, r"numpy\.eye\(2\)"),
        ("block_tridiagonal", (*[ones((5, 2, 2))] * 3, ones((5, 3))), {}, r"\(3, 3\)"),
        ("block_tridiagonal", (*[ones((2, 2))] * 3, ones((5, 5, 2))), {}, "pass axis=-2"),
        ("block_tridiagonal", (*[ones((2, 2))] * 3, ones((5, 5, 2))), {"axis": -1}, "axis=-2"),
        ("block_tridiagonal", (*[ones((3, 2, 2))] * 3, ones((5, 2))), {}, "length 4 or 5"),
        ("tridiagonal", (*[ones((5, 3, 3))] * 3, ones((5, 3))), {}, "solve_block_tridiagonal"),
        ("tridiagonal", (*[ones((3, 3))] * 3, ones((5, 3))), {}, "solve_block_tridiagonal"),
    ],
)
def test_a_wrong_shape_is_shown_the_fix(name, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(mcsparse, "solve_" + name)(*arguments, **options)


def test_the_factor_of_blocks_acts_on_flat_vectors(rng):
    problem = Problem.random(rng, (1, 1), 1, 6, 3, complex)
    factor = mcsparse.factor_block_tridiagonal(*problem.entries[:, 0])
    inverse, X = np.linalg.inv(problem.matrix(0).toarray()), uniform(rng, (18, 4), complex)
    assert factor.shape == (18, 18)
    assert_close(factor @ X, inverse @ X)
    assert_close(factor.rmatvec(X[:, 0]), inverse.conj().T @ X[:, 0])
    assert_close(X.T @ factor, X.T @ inverse)
