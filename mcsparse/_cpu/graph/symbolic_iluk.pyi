import numpy as np

class Elimination:
    n_sources: int
    rows_done: int
    def __init__(
        self,
        indptr: np.ndarray,
        indices: np.ndarray,
        filled_indptr: np.ndarray,
        max_level: int,
        hermitian: bool,
    ) -> None: ...
    def advance(self, filled: np.ndarray, sources: np.ndarray) -> bool: ...

def largest_clique(indptr: np.ndarray, indices: np.ndarray, hermitian: bool) -> int: ...
def upper_lengths(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, max_level: int, cap: int
) -> np.ndarray: ...
