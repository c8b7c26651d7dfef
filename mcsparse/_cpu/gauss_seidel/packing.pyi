from typing import Any

import numpy as np

from mcsparse._cpu.parallel.team import Team
from mcsparse._sparse.csr import Csr

class Packed:
    rows: tuple[np.ndarray, np.ndarray, np.ndarray]
    bands: np.ndarray
    left: np.ndarray
    right: np.ndarray
    def __init__(
        self, team: Team, A: Csr, order: Any, pivots: np.ndarray, group: int, hermitian: bool
    ) -> None: ...
    def slots(self) -> tuple[np.ndarray, np.ndarray]: ...

def relax_pivots(
    team: Team, A: Csr, order: Any, relaxation: float, hermitian: bool, pivots: np.ndarray
) -> None: ...
