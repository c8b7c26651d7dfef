import numpy as np

from mcsparse._cpu.krylov.team import Team

def survey(
    team: Team, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, diagonal: np.ndarray
) -> list[float]: ...
