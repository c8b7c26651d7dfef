"""Sparse triangular solves."""

from typing import Any

import numpy as np

from mcsparse._arguments import (
    Array,
    as_array,
    check_choice,
    check_flag,
    check_out,
    check_workers,
    plain_array,
    value_dtype,
)
from mcsparse._backends import CPU, backend_of
from mcsparse._cpu.sparse.substitution import substitute
from mcsparse._operators.algebra import Product
from mcsparse._operators.factor import FactorOperator, PermutedFactor
from mcsparse._sparse.breakdown import triangle_error
from mcsparse._sparse.csr import Csr, as_csr, stored_pattern, stored_permutation, stored_values
from mcsparse._sparse.interface import Breakdown, FactorSpec, SparseFactor, sparse_kernels
from mcsparse._sparse.ordered import SCHEDULES
from mcsparse._stored import Content, Stored, require


class TriangularSolver(Stored, FactorOperator, tag="triangular"):
    """A linear operator that applies the inverse of a triangle; see `triangular_solver`."""

    def __init__(
        self,
        A: Csr,
        lower: bool,
        unit_diagonal: bool,
        schedule: str,
        workers: int | None,
        permutations: tuple[Array | None, Array | None] = (None, None),
    ) -> None:
        """It keeps `A`'s pattern arrays."""
        self._spec = FactorSpec("lower" if lower else "upper", unit_diagonal=unit_diagonal)
        self._plan = sparse_kernels(A.backend).PatternPlan(*A.pattern, schedule)
        self._schedule = schedule
        self._factor = self._scaled(A)
        super().__init__(PermutedFactor(self._factor, *permutations), A.n, A.backend, workers)
        self._single_data = A.data.copy() if _is_single(self.dtype) else None
        self._double_factor: SparseFactor | None = None

    def _scaled(self, A: Csr) -> SparseFactor:
        result = self._plan.factor(A.data, self._spec, None)
        if isinstance(result, Breakdown):
            A.require_finite(self._spec.kind, diagonal=not self._spec.unit_diagonal)
            raise triangle_error(result.row + A.base, result.pivot, A.data.dtype)
        return result.factor

    def _factor_for(self, dtype: np.dtype) -> PermutedFactor:
        """The factor in the result's precision: rows scaled in single would spoil a double."""
        if self._single_data is None or _is_single(dtype):
            return self._permuted
        if self._double_factor is None:
            data = self._single_data.astype(np.promote_types(self.dtype, np.float64))
            plan = self._plan
            self._double_factor = self._scaled(Csr(plan.indptr, plan.indices, data, self._backend))
        return self._permuted._replace(factor=self._double_factor)

    @property
    def nbytes(self) -> int:
        """The bytes that this operator holds."""
        plan = self._plan
        parts = self._factor, self._double_factor, self._single_data, plan.indptr, plan.indices
        return plan.nbytes + sum(part.nbytes for part in parts if part is not None)

    def _content(self) -> Content:
        return {
            "pattern": (self._plan.indptr, self._plan.indices),
            "scaled_factor": self._factor.export(),
            "single_data": self._single_data,
            "triangle": self._spec.kind,
            "unit_diagonal": self._spec.unit_diagonal,
            "permutations": self._permuted[1:],
            "schedule": self._schedule,
            "workers": self._workers,
        }

    def _restore(self, content: Content) -> None:
        pattern, self._schedule = stored_pattern(*content["pattern"]), content["schedule"]
        n, nnz = len(pattern.indptr) - 1, len(pattern.indices)
        backend, single = backend_of(indptr=pattern.indptr), content["single_data"]
        check_choice(content["triangle"], "the stored triangle", ("lower", "upper"))
        self._spec = FactorSpec(content["triangle"], unit_diagonal=content["unit_diagonal"])
        self._plan = sparse_kernels(backend).PatternPlan(*pattern, self._schedule)
        require(self._spec.unit_diagonal or self._plan.structural_zero is None, "no diagonal")
        self._factor = self._plan.load(stored_values(content["scaled_factor"], nnz), self._spec)
        orders = (p if p is None else stored_permutation(p, n) for p in content["permutations"])
        super().__init__(PermutedFactor(self._factor, *orders), n, backend, content["workers"])
        self._single_data = None if single is None else stored_values(single, nnz)
        self._double_factor = None


def lu_inverse(
    L: Any,
    U: Any,
    rows: Array,
    columns: Array,
    left: Array,
    right: Array,
    workers: int | None = None,
) -> Product:
    """The inverse of A, given ``L @ U = (left[:, None] * A * right)[rows][:, columns]``."""
    L, U = as_csr(L), as_csr(U)
    xp = L.backend.xp
    L = L._replace(data=L.data / left[rows][L.pattern.rows(xp)])
    U = U._replace(data=U.data / right[columns][U.indices])
    same = xp.arange(L.n, dtype=np.int32)
    return Product(
        TriangularSolver(L, True, False, "auto", workers, (rows, same)),
        TriangularSolver(U, False, False, "auto", workers, (same, columns)),
    )


def _is_single(dtype: np.dtype) -> bool:
    return dtype.char in "fF"


def triangular_solver(
    A: Any,
    *,
    lower: bool | None = None,
    unit_diagonal: bool = False,
    schedule: str = "auto",
    workers: int | None = None,
) -> TriangularSolver:
    """Prepare a sparse triangle once, for many solves.

    Parameters
    ----------
    A : sparse matrix, 2-D array or (data, indices, indptr)
        A square matrix, in any form that `ilu0` takes.
    lower : bool, optional
        Which triangle to use; the other is ignored. Required where both hold non-zeros.
    unit_diagonal : bool
        Take the diagonal as 1, whatever is stored.
    schedule, workers
        As for `ilu0`.

    Returns
    -------
    TriangularSolver
        A linear operator for the inverse, with ``.solve``, ``.H`` and ``.T``.

    Raises
    ------
    ZeroPivotError
        At a missing or zero diagonal entry.

    Examples
    --------
    >>> import numpy as np, mcsparse
    >>> T = mcsparse.triangular_solver(np.array([[2.0, 0.0], [1.0, 4.0]]))
    >>> T @ np.array([2.0, 9.0])
    array([1., 2.])
    """
    check_choice(schedule, "schedule", SCHEDULES)
    csr = as_csr(A)
    lower, unit_diagonal, workers = _checked_keywords(csr, lower, unit_diagonal, workers)
    return TriangularSolver(csr.owned(), lower, unit_diagonal, schedule, workers)


def solve_triangular(
    A: Any,
    B: Any,
    *,
    lower: bool | None = None,
    unit_diagonal: bool = False,
    trans: str = "N",
    out: Array | None = None,
    workers: int | None = None,
) -> Array:
    """Solve one sparse triangular system. For several, `triangular_solver` is faster.

    Parameters
    ----------
    A, lower, unit_diagonal, workers
        As for `triangular_solver`.
    B : array_like, shape (n,) or (n, k)
    trans : {"N", "T", "H"}
        Solve with the triangle, its transpose or its adjoint.
    out : ndarray, optional
        Where to put the result, with exactly its shape and dtype. It may be `B`.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> import mcsparse
    >>> mcsparse.solve_triangular([[2, 9], [1, 4]], [2, 9], lower=True)
    array([1., 2.])
    """
    check_choice(trans, "trans", ("N", "T", "H"))
    csr = as_csr(A)
    B = as_array(B, "B", backend_of(A=csr.data, B=B, out=out))
    lower, unit_diagonal, workers = _checked_keywords(csr, lower, unit_diagonal, workers)
    if csr.backend is CPU and B.shape == (csr.n,):
        x = _substituted(csr, B, lower, unit_diagonal, trans, out)
        if x is not None:
            return x
    precision = value_dtype(csr.data.dtype, B.real.dtype)
    csr = csr._replace(data=csr.data.astype(precision, copy=False))
    return TriangularSolver(csr, lower, unit_diagonal, "auto", workers)._solve(B, out, trans)


def _substituted(
    A: Csr, b: Array, lower: bool, unit_diagonal: bool, trans: str, out: Array | None
) -> Array | None:
    """One vector needs no analysis. None leaves it to `TriangularSolver` to name a fault."""
    dtype = value_dtype(A.data.dtype, b.dtype)
    target = None if out is None else check_out(out, b.shape, dtype)
    data = (A.data.conj() if trans == "H" else A.data).astype(dtype, copy=False)
    x = substitute(*A.pattern, data, plain_array(b, dtype, np), lower, unit_diagonal, trans != "N")
    if x is None or target is None:
        return x
    target[...] = x
    return out


def _checked_keywords(
    A: Csr, lower: Any, unit_diagonal: Any, workers: Any
) -> tuple[bool, bool, int | None]:
    lower = _occupied_triangle(A) if lower is None else check_flag(lower, "lower")
    return lower, check_flag(unit_diagonal, "unit_diagonal"), check_workers(workers)


def _occupied_triangle(A: Csr) -> bool:
    has_nonzero = sparse_kernels(A.backend).has_nonzero
    if not has_nonzero(*A.pattern, A.data, False):
        return True
    if has_nonzero(*A.pattern, A.data, True):
        raise ValueError("both triangles of A hold non-zeros; pass lower=True or lower=False")
    return False
