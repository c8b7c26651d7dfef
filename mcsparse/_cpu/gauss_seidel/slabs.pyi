import numpy as np

Arrays = tuple[np.ndarray, np.ndarray, list[int]]

def slabs_by_number(
    indptr: np.ndarray, indices: np.ndarray, n_slabs: int
) -> tuple[Arrays, int]: ...
def slabs_by_distance(
    indptr: np.ndarray, indices: np.ndarray, levels: np.ndarray, n_slabs: int
) -> Arrays: ...
def level_order(indptr: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, int, int]: ...
