"""The argument rules that all calls share, on the routes that could get around them."""

import types

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator

import mcsparse
from mcsparse._arguments import may_overlap

A = np.array([[4, 1j, 0], [2, 5, 1], [0, -1, 3]])
MASKED = np.ma.array([1.0, 2.0, 3.0], mask=[0, 1, 0])

ALGEBRA = {
    "itself": lambda M: M,
    "multiple": lambda M: 2j * M,
    "quotient": lambda M: M / 4,
    "negative": lambda M: -M,
    "adjoint": lambda M: M.conj().T if isinstance(M, np.ndarray) else M.H,
    "product": lambda M: M @ M.T,
    "sum": lambda M: M + M.T,
    "difference": lambda M: M - 3 * M.T,
    "nested": lambda M: (2 * (M @ M + M)).T,
}


class FileVariable:
    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.mark.parametrize("combine", ALGEBRA.values(), ids=ALGEBRA)
def test_the_operator_algebra_is_right_and_refuses_masks(combine):
    M, dense, x = combine(mcsparse.ilu0(A)), combine(np.linalg.inv(A)), np.array([1, 2j, 3])
    assert_allclose(M @ x, dense @ x)
    assert_allclose(x @ M, x @ dense)
    assert_allclose(M.H @ x, dense.conj().T @ x)
    assert_allclose(M.H.T @ np.eye(3), dense.conj(), atol=1e-15)
    assert_array_equal(M @ np.ma.array(x), M @ x)
    for masked in MASKED, [MASKED] * 3, [1.0, np.ma.masked, 3.0], FileVariable():
        for apply in M.__matmul__, M.__rmatmul__, M.__mul__, M.__rmul__, M.matvec, M.rmatmat, M:
            with pytest.raises(TypeError, match="masked"):
                apply(masked)
    with pytest.raises(TypeError, match="masked"):
        MASKED @ M


def test_products_with_other_operators_keep_their_shape():
    M = mcsparse.ilu0(A)
    assert_allclose((M @ aslinearoperator(A[:, :2])) @ np.ones(2), [1, 1, 0], atol=1e-15)
    assert_allclose((M**2) @ (A @ A), np.eye(3), atol=1e-15)


def test_masks_are_refused_inside_other_containers():
    sparse = sp.eye_array(3, format="csr")
    sparse.data = MASKED
    for matrix in sparse, [MASKED] * 3, (MASKED, [0, 1, 2], [0, 1, 2, 3]):
        with pytest.raises(TypeError, match="masked"):
            mcsparse.ilu0(matrix)
    with pytest.raises(TypeError, match="masked"):
        mcsparse.solve_tridiagonal(-1, 4, -1, [[MASKED]], axis=-1)
    lazy = pytest.importorskip("dask.array").from_array(MASKED)
    for call in lambda: mcsparse.factor_tridiagonal(-1, lazy, -1), lambda: mcsparse.ilu0(A) @ lazy:
        with pytest.raises(TypeError, match="masked"):
            call()


def test_overlap_of_device_arrays_is_judged_by_address():
    memory = np.zeros((6, 4))

    def on_device(view):
        data = types.SimpleNamespace(ptr=view.ctypes.data)
        names = "shape", "strides", "size", "itemsize"
        return types.SimpleNamespace(data=data, **{name: getattr(view, name) for name in names})

    views = memory[:3], memory[3:], memory[2::-1], memory[:1:-1], memory[1:, 3], memory[:0]
    for a in views:
        for b in views:
            assert may_overlap(on_device(a), on_device(b)) == np.may_share_memory(a, b)


CALLS = {
    "operator": lambda b: mcsparse.ilu0(np.eye(3)) @ b,
    "solve": lambda b: mcsparse.solve(np.eye(3), b).x,
    "triangular": lambda b: mcsparse.solve_triangular(np.eye(3), b),
    "matrix": lambda b: mcsparse.ilu0((b, [0, 1, 2], [0, 1, 2, 3])).U.diagonal(),
    "banded": lambda b: mcsparse.solve_tridiagonal(0, 1, 0, b),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_tensors_keep_their_sign_and_never_lose_gradients(call):
    torch = pytest.importorskip("torch")
    assert_allclose(call(torch.tensor([1j, 2j, 3j]).conj().imag), [-1, -2, -3])
    with pytest.raises(TypeError, match=r"mcsparse\.torch"):
        call(torch.ones(3, requires_grad=True))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_jax_tracers_are_refused(call):
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match=r"mcsparse\.jax"):
        jax.eval_shape(call, jax.ShapeDtypeStruct((3,), np.float32))
