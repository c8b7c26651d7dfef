from numpy import ndarray

def diagonal(indptr: ndarray, indices: ndarray, data: ndarray) -> ndarray: ...
def symmetry(indptr: ndarray, indices: ndarray, data: ndarray, roots: ndarray | None) -> str: ...
def equilibrate(
    indptr: ndarray, indices: ndarray, data: ndarray, first_guess: ndarray | None = None
) -> tuple[ndarray, ndarray]: ...
def equilibrate_symmetric(
    indptr: ndarray, indices: ndarray, data: ndarray
) -> tuple[ndarray, ndarray]: ...
def postpone(
    indptr: ndarray,
    indices: ndarray,
    data: ndarray,
    row_scale: ndarray,
    column_scale: ndarray,
    is_weak_pivot: ndarray,
    order: ndarray,
    strong: float,
) -> tuple[ndarray, ndarray, int]: ...
def transpose(
    indptr: ndarray, indices: ndarray, data: ndarray
) -> tuple[ndarray, ndarray, ndarray]: ...
