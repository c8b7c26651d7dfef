import numpy as np

from mcsparse._cpu.krylov.split import Order
from mcsparse._cpu.krylov.team import Team

class Packed:
    arrays: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    def __init__(
        self,
        team: Team,
        indptr: np.ndarray,
        indices: np.ndarray,
        data: np.ndarray,
        order: Order,
        left: np.ndarray,
        right: np.ndarray,
    ) -> None: ...
    def slots(self) -> tuple[np.ndarray, np.ndarray]: ...

def twist(
    indptr: np.ndarray, indices: np.ndarray, middle: int
) -> tuple[np.ndarray, np.ndarray, int]: ...
def relax_pivots(
    team: Team,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    order: Order,
    relaxation: float,
    hermitian: bool,
    pivots: np.ndarray,
) -> None: ...
