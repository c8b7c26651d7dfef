import numpy as np

class Layout:
    n: int
    n_runs: int
    n_entries: int
    step: int
    reach: int
    mean_reach: float
    has_nodes: bool
    arrays: tuple[np.ndarray, ...]
    def __init__(
        self, indptr: np.ndarray, diagonal: np.ndarray, indices: np.ndarray, lower: bool
    ) -> None: ...
    def sources(self, indptr: np.ndarray) -> np.ndarray: ...
