"""Turn whatever the caller holds into checked, canonical CSR arrays."""

from typing import Any, NamedTuple

import numpy as np

from mcsparse._arguments import VALUE_DTYPES, Array, as_array, check_dtype, plain_array, value_dtype
from mcsparse._backends import CPU, Backend, backend_of
from mcsparse._sparse.interface import sparse_kernels
from mcsparse._stored import require

INDEX_LIMIT = 2**31  # for rows plus entries: the kernels index with int32
SIDES = {"lower": 1, "upper": -1, "full": 0}  # the sign that row - column has in each part


class Pattern(NamedTuple):
    """0-based int32 arrays, with each row's columns sorted and distinct."""

    indptr: Array
    indices: Array

    def rows(self, xp: Any) -> Array:
        """The row of each entry."""
        starts = xp.bincount(self.indptr, minlength=len(self.indices) + 1)
        return xp.cumsum(starts[:-1], dtype=np.int32) - 1


class Csr(NamedTuple):
    """A square matrix on a `Pattern`. Its arrays may be the caller's; its values are unchecked."""

    indptr: Array
    indices: Array
    data: Array
    backend: Backend
    base: int = 0  # what the caller calls the first row
    owns_pattern: bool = False

    @property
    def n(self) -> int:
        return len(self.indptr) - 1

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.indptr, self.indices)

    def owned(self) -> "Csr":
        """This matrix on a pattern that the caller cannot change."""
        if self.owns_pattern:
            return self
        indptr, indices = self.indptr.copy(), self.indices.copy()
        return self._replace(indptr=indptr, indices=indices, owns_pattern=True)

    def select(self, keep: Array) -> "Csr":
        """The entries that `keep` marks, zeros included."""
        kept_before = self.backend.xp.zeros(len(keep) + 1, np.int32)
        kept_before[1:] = keep.cumsum()
        return Csr(kept_before[self.indptr], self.indices[keep], self.data[keep], self.backend)

    def diagonal(self) -> Array:
        xp = self.backend.xp
        on_diagonal = self.indices == self.pattern.rows(xp)
        diagonal = xp.zeros(self.n, self.data.dtype)
        diagonal[self.indices[on_diagonal]] = self.data[on_diagonal]
        return diagonal

    def to_library(self, copy: bool = False) -> Any:
        """This matrix as a SciPy or CuPy sparse array."""
        sparse = self.backend.sparse
        make = getattr(sparse, "csr_array", sparse.csr_matrix)
        return make((self.data, self.indices, self.indptr), shape=(self.n, self.n), copy=copy)

    def require_finite(self, part: str = "full", diagonal: bool = True) -> None:
        """Refuse NaN and inf in the "lower" or "upper" triangle, or in the "full" matrix."""
        xp = self.backend.xp
        bad = ~xp.isfinite(self.data)
        if not bad.any():
            return
        rows = self.pattern.rows(xp)
        bad &= (rows - self.indices) * SIDES[part] >= (0 if diagonal else 1)
        if bad.any():
            p = int(bad.argmax())
            raise ValueError(
                f"A has {self.data[p]} in row {int(rows[p]) + self.base}, column "
                f"{int(self.indices[p]) + self.base}; its values must be finite"
            )


def as_csr(A: Any, likely: Pattern | None = None) -> Csr:
    """`A` as a `Csr`. If its pattern equals `likely`, the result holds `likely`'s own arrays."""
    if isinstance(A, Csr):
        return A
    if isinstance(A, tuple):
        return _from_tuple(A, likely)
    backend = backend_of(A=A)
    if not backend.sparse.issparse(A):
        return _from_dense(A, backend)
    _check_shape(A.shape)
    check_dtype(A.dtype, "A")
    if hasattr(getattr(A, "data", None), "_mask"):
        as_array(A.data, "A")  # which refuses masked entries
    if A.format == "csc":
        A = _from_compressed(A, backend, None, "column").to_library().T.tocsr()
    elif A.format == "coo":
        A = _checked_coo(A, backend).tocsr()
    elif A.format == "dia":
        A = _with_stored_diagonal(A, backend).tocsr()
    elif A.format == "bsr":
        A = A.copy()
        A.check_format()  # it may change the matrix, and the conversion trusts the indices
    return _from_compressed(A.tocsr(), backend, likely, "row")


def _from_tuple(arrays: tuple[Any, ...], likely: Pattern | None) -> Csr:
    names = "data", "indices", "indptr"
    if len(arrays) != 3:
        raise ValueError(f"A is a tuple of {len(arrays)} items; it must be (data, indices, indptr)")
    backend = backend_of(**dict(zip(names, arrays, strict=True)))
    data, indices, indptr = (as_array(*named, backend) for named in zip(arrays, names, strict=True))
    _check_arrays(data, indices, indptr)
    if len(indptr) == 0 or (base := int(indptr[0])) not in (0, 1):
        raise ValueError(f"indptr starts with {indptr[:1]}; it must start with 0 or 1, its base")
    if base:
        indptr, indices = indptr.astype(np.int64) - 1, indices.astype(np.int64) - 1
    return _canonical(Csr(indptr, indices, data, backend, base), likely, "row")


def _from_dense(A: Any, backend: Backend) -> Csr:
    if hasattr(A, "matvec"):
        raise TypeError("A is a linear operator; it must be a matrix with stored entries")
    A = as_array(A, "A", backend)
    _check_shape(A.shape)
    A = backend.sparse.csr_matrix(A.astype(value_dtype(A.dtype), copy=False))
    return _from_compressed(A, backend, None, "row")


def _from_compressed(A: Any, backend: Backend, likely: Pattern | None, line: str) -> Csr:
    data, indices, indptr = A.data, A.indices, A.indptr
    if len(indptr) != A.shape[0] + 1:
        raise ValueError(f"indptr has length {len(indptr)}; it must be {A.shape[0] + 1}")
    if backend is CPU and 0 <= indptr[-1] < len(indices) == len(data):
        data, indices = data[: indptr[-1]], indices[: indptr[-1]]  # SciPy allows spare room
    _check_arrays(data, indices, indptr)
    return _canonical(Csr(indptr, indices, data, backend), likely, line)


def _checked_coo(A: Any, backend: Backend) -> Any:
    outside = (A.row < 0) | (A.row >= A.shape[0]) | (A.col < 0) | (A.col >= A.shape[0])
    if outside.any():
        p = int(outside.argmax())
        raise ValueError(f"A has an entry in row {A.row[p]}, column {A.col[p]}, outside {A.shape}")
    data = A.data.astype(value_dtype(A.dtype), copy=False)  # small integers would overflow in sums
    return backend.sparse.coo_matrix((data, (A.row, A.col)), shape=A.shape)


def _with_stored_diagonal(A: Any, backend: Backend) -> Any:
    """DIA input, whose conversion drops zeros. Off the main diagonal they are mere padding."""
    if not (A.offsets == 0).any() or A.diagonal().all():
        return A
    xp, entries = backend.xp, A.tocoo()
    stored = xp.arange(min(A.shape[0], A.data.shape[1]))
    data = xp.concatenate([entries.data, xp.zeros(len(stored), A.dtype)])
    rows, columns = (xp.concatenate([index, stored]) for index in (entries.row, entries.col))
    return backend.sparse.coo_matrix((data, (rows, columns)), shape=A.shape)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"A has shape {shape}; it must be a square matrix")
    _check_size(shape[0], 0)


def _check_size(n: int, nnz: int) -> None:
    if n + nnz >= INDEX_LIMIT:
        raise ValueError(f"A is too large: its rows and entries must add up to under {INDEX_LIMIT}")


def _check_arrays(data: Array, indices: Array, indptr: Array) -> None:
    for name, array in ("data", data), ("indices", indices), ("indptr", indptr):
        if array.ndim != 1:
            raise ValueError(f"{name} has shape {array.shape}; it must be 1-D")
        if name != "data" and array.dtype.kind not in "iu" and array.size:
            raise TypeError(f"{name} has dtype {array.dtype}; it must hold integers")
    if len(data) != len(indices):
        raise ValueError(f"data has length {len(data)} but indices has length {len(indices)}")
    _check_size(len(indptr) - 1, len(indices))


def _canonical(A: Csr, likely: Pattern | None, line: str) -> Csr:
    """Check the arrays themselves: SciPy's flags can be stale."""
    xp, kernels = A.backend.xp, sparse_kernels(A.backend)
    index_dtype = np.int32 if A.indptr.dtype == A.indices.dtype == np.int32 else np.int64
    indptr, indices = (plain_array(array, index_dtype, xp) for array in A.pattern)
    data = plain_array(A.data, value_dtype(A.data.dtype), xp)
    if (
        likely is not None
        and isinstance(likely.indptr, xp.ndarray)
        and kernels.are_equal((indptr, indices), likely)
    ):
        return Csr(*likely, data, A.backend, A.base)
    if not kernels.is_canonical(indptr, indices):
        A = Csr(indptr, indices, data, A.backend, A.base)
        _check_indices(A, line)
        matrix = A.to_library(copy=True)
        matrix.sum_duplicates()
        indptr, indices, data = matrix.indptr, matrix.indices, matrix.data
    owns_pattern = indices.dtype != np.int32
    indptr, indices = indptr.astype(np.int32, copy=False), indices.astype(np.int32, copy=False)
    return Csr(indptr, indices, data, A.backend, A.base, owns_pattern)


def _check_indices(A: Csr, line: str) -> None:
    falls = A.indptr[1:] < A.indptr[:-1]
    if falls.any():
        raise ValueError(f"indptr falls at {line} {int(falls.argmax()) + A.base}; it must not")
    first, last = int(A.indptr[0]) + A.base, int(A.indptr[-1]) + A.base
    if (first, last) != (A.base, len(A.indices) + A.base):
        raise ValueError(
            f"indptr runs from {first} at the first {line} to {last} after the last; with these "
            f"indices it must run from {A.base} to {len(A.indices) + A.base}"
        )
    outside = (A.indices < 0) | (A.indices >= A.n)
    if outside.any():
        p = int(outside.argmax())
        raise ValueError(
            f"{line} {int((A.indptr <= p).sum()) - 1 + A.base} of A has the index "
            f"{int(A.indices[p]) + A.base}; indices must be from {A.base} to {A.n - 1 + A.base}"
        )


def stored_pattern(indptr: Array, indices: Array) -> Pattern:
    """A pattern from a pickle. The kernels trust their indices, so check them."""
    kernels = sparse_kernels(backend_of(indptr=indptr, indices=indices))
    are_lists = all(array.ndim == 1 and array.dtype == np.int32 for array in (indptr, indices))
    require(are_lists and len(indptr) and kernels.is_canonical(indptr, indices), "a bad pattern")
    return Pattern(indptr, indices)


def stored_values(data: Array, length: int) -> Array:
    """The values of a pattern's entries, from a pickle."""
    require(data.shape == (length,) and data.dtype in VALUE_DTYPES, "values that fit no pattern")
    return data


def stored_permutation(order: Array, n: int) -> Array:
    """A permutation from a pickle."""
    xp = backend_of(order=order).xp
    is_list = order.shape == (n,) and order.dtype == np.int32
    require(is_list and (xp.sort(order) == xp.arange(n)).all(), "a bad permutation")
    return order
