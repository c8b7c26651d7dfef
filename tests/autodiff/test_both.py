"""What must hold alike for mcsparse.torch and mcsparse.jax."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp

import mcsparse


@pytest.fixture(params=["torch", "jax"])
def solvers(request):
    pytest.importorskip(request.param)
    return pytest.importorskip(f"mcsparse.{request.param}")


def test_the_arguments_are_those_of_the_top_level_less_out(solvers):
    def described(function):
        parameters = inspect.signature(function).parameters.values()
        return {each.name: (each.kind, each.default) for each in parameters if each.name != "out"}

    for name in solvers.__all__:
        assert described(getattr(solvers, name)) == described(getattr(mcsparse, name))


@pytest.mark.parametrize("shape", [(0,), (0, 2), (1,), (2, 0)])
@pytest.mark.parametrize("name", ["solve", "solve_triangular"])
def test_the_smallest_sparse_systems(solvers, name, shape):
    A = 2 * sp.eye_array(shape[0], dtype=np.float32, format="csr")
    x = getattr(solvers, name)(A, np.ones(shape, np.float32))
    assert tuple(x.shape) == shape
    assert (x == 0.5).all()


def test_a_damaged_scipy_matrix_is_refused(solvers):
    A = sp.eye_array(3, format="csc")
    A.indices[1] = 10**6
    with pytest.raises(ValueError, match="indices must be from"):
        solvers.solve(A, np.ones(3))
