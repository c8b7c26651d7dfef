"""Each back end's primitives against NumPy."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components

from mcsparse._backends import CPU
from mcsparse._krylov.interface import Units, measure_arrays, vector_kernels
from mcsparse._sparse.csr import as_csr


class Bench:
    """A random system, with vectors both on the host and on the back end."""

    def __init__(self, backend, move, n, dtype):
        self.rng, self.dtype, self.move, self.host = (
            np.random.default_rng(n),
            dtype,
            move,
            backend.to_host,
        )
        self.A = sp.random_array(
            (n, n), density=min(1, 9 / n), format="csr", rng=self.rng, dtype=dtype
        )
        self.system = vector_kernels(backend).System(as_csr(move(self.A)), None)
        self.n = n

    def vectors(self, count):
        values = self.rng.standard_normal((count, 2 * self.n)).view(self.dtype)[:, : self.n].copy()
        return values, self.move(values.copy())

    def ratio(self):
        (u, v, w), on_backend = self.vectors(3)
        dot = self.system.dot
        return np.vdot(u, v) / np.vdot(u, w), (dot(*on_backend[:2]), dot(*on_backend[::2]))


@pytest.fixture(params=[(1, float), (37, complex), (1501, float), (9001, complex), (20_011, float)])
def bench(request, backend, move, each_isa):
    return Bench(backend, move, *request.param)


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_multiply_dot(bench):
    (x, _, w), operands = bench.vectors(3)
    y = bench.A @ x
    close(
        bench.system.read(list(bench.system.multiply_dot(*operands))),
        [[np.vdot(w, y)], [np.vdot(y, y)]],
    )
    close(bench.host(operands[1]), y)


@pytest.mark.parametrize("p_is_r", [False, True])
def test_update_x_r(bench, p_is_r):
    (p, q, x, r), operands = bench.vectors(4)
    alpha, ratio = bench.ratio()
    square = bench.system.update_x_r(ratio, operands[3 if p_is_r else 0], *operands[1:])
    close(bench.host(operands[2:]), [x + alpha * (r if p_is_r else p), r - alpha * q])
    close(bench.system.read([square]), [[np.linalg.norm(r - alpha * q) ** 2]])


def test_updates_of_p(bench):
    (r, v, p), operands = bench.vectors(3)
    (gamma, first), (delta, second) = bench.ratio(), bench.ratio()
    bench.system.bicgstab_update_p(first, second, *operands)
    bench.system.xpby(operands[1], second, operands[2])
    close(bench.host(operands[2]), v + delta * (r + gamma * (delta * p - v)))


def test_a_zero_denominator_changes_nothing(bench):
    before, operands = bench.vectors(4)
    dot = bench.system.dot
    bench.system.update_x_r((dot(*operands[:2]), dot(operands[0], 0 * operands[0])), *operands)
    assert_array_equal(bench.host(operands), before)


def test_orthogonalize_and_combine(bench):
    size = min(bench.n, 6)
    rows, _ = bench.vectors(size)
    rows[-1] = 1e-12 * rows[-1] + rows[0]  # one pass of Gram-Schmidt would not do
    rows[:-1] = np.linalg.qr(rows.T)[0].T[:-1]
    V, h = bench.move(rows.copy()), bench.move(np.zeros(size, bench.dtype))
    bench.system.orthogonalize(V, h)
    assert_allclose(bench.host(V) @ bench.host(V).conj().T, np.eye(size), atol=1e-7)
    out = V[0].copy()
    bench.system.combine(h, V, out)
    close(bench.host(out), rows[-1])


@pytest.mark.parametrize("width", [None, 2, 11])
@pytest.mark.parametrize("has_units", [False, True])
def test_measure(bench, width, has_units):
    shape = (bench.n,) if width is None else (bench.n, width)
    b, x, previous = (bench.vectors(width or 1)[0].T.reshape(shape).copy() for _ in range(3))
    units = 10 ** bench.rng.uniform(-3, 3, bench.n) if has_units else None
    r = bench.move(np.empty_like(b))
    given = Units(bench.move(units), 1e-4) if has_units else None
    found = bench.system.measure(*map(bench.move, (b, x, previous)), r, given)
    close(bench.host(r), b - bench.A @ x)

    b, x, previous, r = (each.reshape(bench.n, -1) for each in (b, x, previous, bench.host(r)))
    A, ones = abs(bench.A), np.ones(bench.n)
    pairs = (ones, 0.1), (units, 1e-4)
    floors = [
        np.outer(A @ u, (abs(x).T / u).max(axis=1)) * share for u, share in pairs if u is not None
    ]
    largest = A.max(axis=1).toarray().ravel()
    with np.errstate(divide="ignore"):
        operands = (b, x, previous, r), A @ abs(x), np.min(floors, axis=0), largest
        expected = np.array(measure_arrays(np, *operands))
    # The CPU takes |re| + |im| for the size of a complex number.
    assert_allclose(np.log(found / expected), 0, atol=1.4 if bench.dtype is complex else 1e-9)


def test_a_compensated_residual_is_as_if_exact(each_isa, rng):
    A, x = sp.csr_array(rng.random((5, 10)).view(complex)), rng.random(10).view(complex)
    b, r = A @ x, np.empty_like(x)
    vector_kernels(CPU).System(as_csr(A), None).measure(b, x, None, r, None, compensated=True)
    a, exact = A.toarray(), np.vectorize(Fraction)
    a = exact(np.block([[a.real, -a.imag], [a.imag, a.real]]))
    expected = exact(np.r_[b.real, b.imag]) - a @ exact(np.r_[x.real, x.imag])
    assert_allclose(np.r_[r.real, r.imag], expected.astype(float))


@pytest.mark.parametrize("width", [2, 11])
def test_blocks(bench, width):
    X, Y = (bench.vectors(width)[0].T.copy() for _ in range(2))
    a, b = X[0].copy(), Y[0].copy()
    operands = [bench.move(each.copy()) for each in (a, X, b, Y)]
    close(bench.host(bench.system.column_dots(*operands[1::2])), (X.conj() * Y).sum(axis=0))
    bench.system.column_axpby(*operands)
    close(bench.host(operands[3]), a * X + b * Y)
    bench.system.multiply(*operands[1::2])
    close(bench.host(operands[3]), bench.A @ X)


@pytest.mark.parametrize("seed", range(5))
def test_components(backend, move, seed):
    W = sp.random_array((300, 300), density=0.003, rng=seed, format="csr")
    W.data[::7] = 0
    A = sp.csr_array(W - sp.diags_array(W.sum(axis=1)))
    labels = vector_kernels(backend).System(as_csr(move(A)), None).components(False, 1e-14)
    parts = connected_components(W != 0, directed=False)[1]
    assert_array_equal(backend.to_host(labels), np.unique(parts, return_index=True)[1][parts])


def test_survey(bench, backend, move):
    def survey(A):
        return vector_kernels(backend).System(as_csr(move(A)), None).survey(1e-10)

    H = sp.csr_array(bench.A + bench.A.conj().T)
    assert_array_equal(bench.host(survey(H).diagonal), H.diagonal())
    H.data *= 1 + 1e-15 * bench.rng.standard_normal(H.nnz)
    assert survey(H).hermitian
    if bench.n > 1:
        assert not survey(H + sp.csr_array(([1e-3], ([0], [bench.n - 1])), H.shape)).hermitian
    if bench.dtype is complex:
        assert not survey(bench.A + bench.A.T).hermitian
        assert not survey(H + 1e-3j * sp.eye_array(bench.n)).hermitian
