"""Small calls of every differentiable function, written once for both libraries."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import mcsparse

# A 5 x 5 pattern that is not symmetric, with unsorted columns and a repeated entry in row 2.
INDPTR = np.array([0, 2, 5, 9, 11, 14], np.int32)
INDICES = np.array([0, 3, 1, 0, 4, 2, 1, 1, 3, 3, 0, 4, 2, 1], np.int32)
ROWS = np.repeat(np.arange(5, dtype=np.int32), np.diff(INDPTR))
IS_DIAGONAL = ROWS == INDICES


class Case(NamedTuple):
    """`call(module, pattern, *arrays)` solves; `pattern` is the library's (INDICES, INDPTR)."""

    call: object
    shapes: tuple
    shift: object  # (position, what to add there to make the matrix dominant)

    def arrays(self, dtype, seed=0):
        rng = np.random.default_rng(seed)
        arrays = [rng.uniform(-1, 1, (2, *shape)) for shape in self.shapes]
        arrays = [x[0] + 1j * x[1] if np.dtype(dtype).kind == "c" else x[0] for x in arrays]
        position, dominant = self.shift
        arrays[position] = arrays[position] + dominant
        return [np.asarray(x, dtype) for x in arrays]


def diagonals(function, *shapes, **keywords):
    def call(module, _, *arrays):
        return getattr(module, f"solve_{function}")(*arrays, **keywords)

    dominant = 8 * np.eye(shapes[-1][-1]) if "block" in function else 6
    return Case(call, shapes, (len(shapes) // 2 - 1, dominant))


def band(lower, upper, ab, b, **keywords):
    def call(module, _, ab, b):
        return module.solve_banded((lower, upper), ab, b, **keywords)

    row = 8.0 * (np.arange(lower + upper + 1) == upper)
    trailing = len(ab) - 1 if "axis" in keywords else 1
    return Case(call, (ab, b), (0, row.reshape(-1, *[1] * trailing)))


def listed_band(module, _, *arrays):
    return module.solve_banded((1, 2), list(arrays[:-1]), arrays[-1], axis=1)


def sparse(function, b, base=0, **keywords):
    def call(module, pattern, data, b):
        A = data, pattern[0] + base, pattern[1] + base
        result = getattr(module, function)(A, b, **keywords)
        return result.x if isinstance(result, mcsparse.Solution) else result

    return Case(call, (INDICES.shape, b), (0, 6 * IS_DIAGONAL))


def dense(data):
    return sp.coo_array((data, (ROWS, INDICES))).toarray()


CASES = {
    "true lengths": diagonals("tridiagonal", (4,), (5,), (4,), (5,)),
    "broadcast": diagonals("tridiagonal", (), (2, 4, 1), (4,), (2, 4, 3), axis=1, trans="T"),
    "periodic": diagonals("tridiagonal", (2, 1), (4,), (2, 4), (2, 4), axis=-1, periodic=True),
    "periodic, two rows": diagonals("tridiagonal", (2,), (2,), (), (2,), periodic=True),
    "one row": diagonals("pentadiagonal", (), (0,), (1,), (1,), (1,), (1, 2)),
    "five": diagonals("pentadiagonal", (3,), (5,), (), (4,), (5,), (5, 2), trans="H", method="qr"),
    "five, periodic": diagonals("pentadiagonal", *[(3,)] * 6, periodic=True, trans="T"),
    "band": band(3, 1, (5, 6), (6,)),
    "band, SciPy's batch": band(1, 2, (2, 1, 4, 4), (2, 4, 1), trans="H"),
    "band, one vector for all": band(0, 1, (2, 2, 3), (3,)),
    "band, periodic": band(2, 3, (6, 1, 7), (2, 7), axis=1, periodic=True),
    "band, constant": band(1, 0, (2,), (3, 2), axis=0),
    "band, wider than long": band(4, 3, (8, 3), (3,)),
    "band, listed": Case(listed_band, ((2,), (), (2, 4), (2, 3), (2, 4)), (2, 8)),
    "blocks": diagonals("block_tridiagonal", (2, 2, 2), (3, 2, 2), (3, 2, 2), (3, 2)),
    "blocks, periodic": diagonals(
        "block_tridiagonal",
        *[(2, 2), (3, 1, 2, 2), (1, 2, 2, 2), (3, 2, 2)],
        axis=0,
        periodic=True,
        trans="H",
    ),
    "lower": sparse("solve_triangular", (5,), lower=True),
    "upper": sparse("solve_triangular", (5, 2), 1, lower=False, unit_diagonal=True, trans="T"),
    "sparse": sparse("solve", (5,), rtol=1e-13),
    "sparse, columns": sparse("solve", (5, 5), rtol=1e-13, trans="H"),
}
