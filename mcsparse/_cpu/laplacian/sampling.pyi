import numpy as np

from mcsparse._cpu.parallel.team import Team
from mcsparse._sparse.csr import Csr

MAX_PIECES: int

class Columns:
    vertices: np.ndarray
    lengths: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    reach: int

class Piece:
    first: int
    stop: int
    n_live: int
    n_links: int
    def __init__(self, shared: object, first: int, stop: int, n_live: int) -> None: ...
    def joined(self, other: Piece) -> Piece: ...
    def nominate(self) -> int: ...
    def eliminate(
        self, seed: int, samples: int, keeps_order: bool, places: np.ndarray, dtype: np.dtype
    ) -> Columns: ...
    def collect(self, pieces: list[Piece], places: np.ndarray) -> int: ...

class Schedule:
    work: int
    span: int
    def __init__(
        self, rounds: list[list[Columns]], inverse_pivots: np.ndarray, dtype: np.dtype
    ) -> None: ...
    def solve(self, team: Team | None, x: np.ndarray, width: int) -> None: ...

def read(
    matrix: Csr,
    order: np.ndarray | None,
    place: np.ndarray | None,
    epsilon: float,
    lumps: bool,
    diagonal: np.ndarray,
    piece: Piece,
) -> tuple[int, int, int, float]: ...
