from numpy import ndarray

class Survey:
    n: int
    n_lower: int
    longest_row: int
    structural_zero: int | None
    arrays: tuple[ndarray, ndarray]
    def __init__(self, indptr: ndarray, indices: ndarray) -> None: ...
