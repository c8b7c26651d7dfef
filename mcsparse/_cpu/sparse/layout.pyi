import numpy as np

from mcsparse._cpu.sparse.survey import Survey

class Layout:
    n: int
    n_runs: int
    n_entries: int
    stream_size: int
    step: int
    bandwidth: int
    mean_bandwidth: float
    has_nodes: bool
    is_mostly_sorted: bool
    arrays: tuple[np.ndarray, ...]
    def __init__(self, pattern: Survey, lower: bool) -> None: ...
    def sources(self, pattern: Survey) -> np.ndarray: ...
