"""Every test that takes `backend` runs on the CPU, or with `--gpu` on the GPU."""

import numpy as np
import pytest
import scipy.sparse as sp

import mcsparse
from mcsparse._backends import CPU, CUDA
from mcsparse._krylov.auto.strategy import OptionTable
from mcsparse._precond import dense


@pytest.fixture
def backend(request):
    return CUDA if request.config.getoption("--gpu") else CPU


@pytest.fixture
def move(backend):
    """Puts a host array or sparse matrix on the back end."""

    def move(value):
        if sp.issparse(value):
            return backend.sparse.csr_matrix(value.tocsr())
        return backend.xp.asarray(value) if isinstance(value, np.ndarray) else value

    return move


@pytest.fixture
def solve(backend, move):
    """`mcsparse.solve` for host operands. It checks the residual with SciPy."""

    def solve(A, b, **options):
        options = {name: move(value) for name, value in options.items()}
        solution = mcsparse.solve(move(A), move(b), **options)
        x = backend.to_host(solution.x)
        assert x.shape == b.shape
        bound = np.maximum(options.get("rtol", 1e-8) * norm(b), options.get("atol", 0))
        if "rtol" not in options:
            bound = np.maximum(bound, 1e-14 * norm(abs(A) @ abs(x)))
        assert np.all(norm(b - A @ x) <= 1.01 * bound)
        return solution

    return solve


@pytest.fixture
def only(monkeypatch):
    """Makes the automatic strategy skip to the options whose names hold the given word, if any."""
    everything = OptionTable.options

    def only(word):
        def options(self, skips_weak):
            options = list(everything(self, False))
            return [option for option in options if word in option.name] or options

        monkeypatch.setattr(OptionTable, "options", options)
        monkeypatch.setattr(dense, "MOST_ROWS", np.inf if word == "dense" else 0)

    return only


@pytest.fixture
def weak(backend):
    """The name of the back end's cheapest preconditioner."""
    return "Gauss-Seidel" if backend is CPU else "Jacobi"


def norm(block):
    """Of each column, without overflow."""
    return np.hypot.reduce(abs(block).astype(float), axis=0, initial=0)
