import numpy as np

from mcsparse._cpu.sparse.survey import Survey

class Layout:
    n: int
    n_runs: int
    n_entries: int
    stream_size: int
    step: int
    reach: int
    mean_reach: float
    has_nodes: bool
    arrays: tuple[np.ndarray, ...]
    def __init__(self, pattern: Survey, lower: bool, may_sort: bool = True) -> None: ...
    @property
    def is_sorted_band(self) -> bool: ...
    def rows_before_runs(self) -> np.ndarray: ...
    def sources(self, pattern: Survey) -> np.ndarray: ...
