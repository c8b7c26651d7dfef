import numpy as np

from mcsparse._cpu.parallel.team import Team
from mcsparse._sparse.csr import Csr

class Level:
    n: int
    n_blocks: int
    n_coarse: int
    n_colors: int
    nnz: int
    nbytes: int
    visits: int
    row_sums: np.ndarray
    coarser: Level | None
    def __init__(self, n: int) -> None: ...
    def read(
        self,
        matrix: Csr,
        scale: float,
        order: np.ndarray | None,
        number: np.ndarray | None,
        block: int,
    ) -> bool: ...
    def color(self) -> None: ...
    def arrange(self, block: int) -> None: ...
    def export(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

def aggregate(level: Level) -> None: ...
def interpolate(level: Level, damping: float, block: int) -> None: ...
def transpose_interpolation(level: Level) -> None: ...
def galerkin(fine: Level, coarse: Level, limit: int, block: int) -> bool: ...
def attach(fine: Level, coarse: Level | None) -> None: ...
def cycle(
    level: Level,
    team: Team | None,
    b: np.ndarray,
    x: np.ndarray,
    n_columns: int,
    scale: float,
    order: np.ndarray | None,
    scratch: np.ndarray,
) -> None: ...
