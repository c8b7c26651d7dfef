from numpy import ndarray

def find_supernodes(
    indptr: ndarray,
    indices: ndarray,
    order: ndarray,
    partners: ndarray | None,
    may_reorder: bool,
    free_zeros: float,
    zero_share: float,
) -> tuple[ndarray, ndarray, ndarray]: ...
def inverse(order: ndarray) -> ndarray: ...
def split_supernodes(
    starts: ndarray, heights: ndarray, parents: ndarray, max_width: int
) -> tuple[ndarray, ndarray, ndarray, ndarray, ndarray, int, int]: ...
def cut_tasks(
    lowest_panels: ndarray, work_before: ndarray, subtree_work: float, chain_work: float
) -> tuple[ndarray, ndarray]: ...
