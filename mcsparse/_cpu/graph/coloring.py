"""The multicolour ordering, which the CPU back end offers as one of its kernels."""

import numpy as np

from mcsparse._cpu.graph.color import first_fit
from mcsparse._cpu.graph.orderings import undirected


def multicolor(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Rows by colour, then by number. Rows of one colour do not depend on each other."""
    colors = first_fit(*undirected(indptr, indices))
    narrow = colors.astype(np.min_scalar_type(colors.max(initial=0)))  # for NumPy's radix sort
    return np.argsort(narrow, kind="stable").astype(np.int32)
