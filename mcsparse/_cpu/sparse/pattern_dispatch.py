"""The functions of `pattern.pyx`, from its build for the selected instruction set."""

from typing import Any

import numpy as np

from mcsparse._cpu import isa

Arrays = tuple[np.ndarray, np.ndarray]


def is_canonical(indptr: np.ndarray, indices: np.ndarray) -> bool:
    return _kernels().is_canonical(indptr, indices)


def are_equal(given: Arrays, known: Arrays) -> bool:
    return _kernels().are_equal(given, known)


def count_levels(indptr: np.ndarray, indices: np.ndarray) -> int:
    return _kernels().count_levels(indptr, indices)


def has_nonzero(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, lower: bool) -> bool:
    return _kernels().has_nonzero(indptr, indices, data, lower)


def _kernels() -> Any:
    return isa.load("mcsparse._cpu.sparse.pattern")
