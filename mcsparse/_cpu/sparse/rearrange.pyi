from numpy import ndarray

_Csr = tuple[ndarray, ndarray, ndarray]

def gather(data: ndarray, sources: ndarray) -> ndarray: ...
def mirror(indptr: ndarray, indices: ndarray, lower: bool) -> _Csr: ...
def lower_triangle(indptr: ndarray, indices: ndarray, sources: ndarray | None) -> _Csr: ...
def permute(
    indptr: ndarray, indices: ndarray, sources: ndarray | None, row_perm: ndarray, col_perm: ndarray
) -> _Csr: ...
def locate(
    indptr: ndarray,
    indices: ndarray,
    sources: ndarray | None,
    wide_indptr: ndarray,
    wide_indices: ndarray,
    side: int,
) -> tuple[ndarray, tuple[int, int] | None]: ...
