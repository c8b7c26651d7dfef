from numpy import ndarray

def substitute(
    indptr: ndarray,
    indices: ndarray,
    data: ndarray,
    b: ndarray,
    lower: bool,
    unit_diagonal: bool,
    transposes: bool,
) -> ndarray | None: ...
