import numpy as np

from mcsparse._sparse.csr import Csr

def equilibrated(A: Csr) -> tuple[np.ndarray, np.ndarray, bool]: ...
