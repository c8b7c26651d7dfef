import numpy as np
import pytest
import scipy.sparse as sp


@pytest.fixture(params=[np.int32, np.int64])
def index_dtype(request):
    return request.param


@pytest.fixture(params=["auto", "serial", "levels"])
def schedule(request):
    return request.param


@pytest.fixture
def P():
    """The 5-point Laplacian of a 2 x 2 grid."""
    return sp.csr_array([[4.0, -1, -1, 0], [-1, 4, 0, -1], [-1, 0, 4, -1], [0, -1, -1, 4]])
