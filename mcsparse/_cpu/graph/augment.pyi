import numpy as np

def match(
    indptr: np.ndarray,
    indices: np.ndarray,
    cost: np.ndarray,
    row_dual: np.ndarray,
    column_dual: np.ndarray,
    row_of: np.ndarray,
    exact: bool,
) -> np.ndarray: ...
