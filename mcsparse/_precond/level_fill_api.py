"""The public factorizations with zero fill and with level fill."""

import dataclasses
from typing import Any, TypeVar

import numpy as np

from mcsparse._arguments import check_choice, check_count, check_flag, check_workers
from mcsparse._precond.incomplete import IncompleteCholesky, IncompleteLU
from mcsparse._precond.level_fill import LevelFill
from mcsparse._precond.options import (
    check_boost,
    check_max_fill,
    check_real,
    check_shift,
    stored_dtype,
)
from mcsparse._sparse.analysis import Analysis, ordered_pattern
from mcsparse._sparse.csr import Csr, Pattern, as_csr
from mcsparse._sparse.interface import sparse_kernels
from mcsparse._sparse.matching import max_product_matching
from mcsparse._sparse.ordered import (
    ORDERINGS,
    SCHEDULES,
    OrderedPattern,
    Permutations,
    check_permutation,
    find_order,
)

Result = TypeVar("Result", IncompleteCholesky, IncompleteLU)


def ichol0(
    A: Any,
    *,
    lower: bool = True,
    shift: float | str = 0.0,
    modified: float = 0.0,
    ordering: Any = "natural",
    dtype: Any = None,
    analysis: Analysis | None = None,
    schedule: str = "auto",
    workers: int | None = None,
) -> IncompleteCholesky:
    """Incomplete Cholesky factorization with no fill, IC(0), as a preconditioner.

    With default keywords, ``L @ L.conj().T`` equals `A` on its pattern.

    Parameters
    ----------
    A : sparse matrix, 2-D array or (data, indices, indptr)
        A Hermitian positive definite matrix, in any form that `ilu0` takes.
    lower : bool
        Which triangle to read. The other is ignored.
    shift, modified, ordering, dtype, analysis, schedule, workers
        As for `ilu0`. Of complex dropped fill, `modified` adds the real part.

    Returns
    -------
    IncompleteCholesky

    Raises
    ------
    ZeroPivotError
        At a missing diagonal entry, or a pivot that is negative or zero to rounding. Even a
        definite matrix can meet one; ``shift="auto"`` cures that.

    Examples
    --------
    >>> import numpy as np, scipy.sparse as sp, mcsparse
    >>> from scipy.sparse.linalg import cg
    >>> line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(50, 50))
    >>> A = sp.kronsum(line, line, format="csr")
    >>> x, info = cg(A, np.ones(2500), M=mcsparse.ichol0(A))
    >>> info
    0
    """
    options = _options(_part(lower), shift, modified, None, schedule, workers)
    return _factor(IncompleteCholesky, A, options, ordering, dtype, analysis)


def ilu0(
    A: Any,
    *,
    boost: tuple[float, complex] | None = None,
    shift: float | str = 0.0,
    modified: float = 0.0,
    ordering: Any = "natural",
    dtype: Any = None,
    analysis: Analysis | None = None,
    schedule: str = "auto",
    workers: int | None = None,
) -> IncompleteLU:
    """Incomplete LU factorization with no fill, ILU(0), as a preconditioner.

    With default keywords, ``L @ U`` equals `A` on its pattern.

    Parameters
    ----------
    A : sparse matrix, 2-D array or (data, indices, indptr)
        A square matrix. Raw CSR arrays may be 0- or 1-based; reported rows use their base.
        Stored zeros belong to the pattern, and duplicates are summed.
    boost : (tol, value), optional
        Replace each pivot with ``abs(pivot) <= tol`` by `value`.
    shift : float or "auto"
        Factor ``A + shift * diag(A)``. "auto" tries 0, then doubles from 0.001 until it works.
    modified : float
        The share of the dropped fill, from 0 to 1, to add to the diagonal. At 1, row sums are kept.
    ordering : {"natural", "rcm", "color", "amd", "dissection"} or array of int
        Factor ``A[p][:, p]`` for this 0-based permutation. The result acts in A's numbering.
    dtype : dtype, optional
        The precision in which to store the factor. Vectors keep their own.
    analysis : Analysis, optional
        From `analyze`, for this pattern or a wider one. It supplies the ordering.
    schedule : {"auto", "serial", "levels"}
        Whether independent rows run on several threads. "auto" does so where it is faster.
        Neither this nor `workers` changes the result.
    workers : int, optional
        The most threads to use. The default is this process's cores, within its CPU quota.

    Returns
    -------
    IncompleteLU

    Raises
    ------
    ZeroPivotError
        At a missing diagonal entry, a zero pivot or an overflow.

    Examples
    --------
    >>> import numpy as np, mcsparse
    >>> M = mcsparse.ilu0(np.array([[2.0, 1.0], [4.0, 6.0]]))
    >>> M.U.toarray()
    array([[2., 1.],
           [0., 4.]])
    >>> M @ np.array([3.0, 10.0])
    array([1., 1.])
    """
    options = _options("full", shift, modified, boost, schedule, workers)
    return _factor(IncompleteLU, A, options, ordering, dtype, analysis)


def ichol(
    A: Any,
    *,
    fill: int = 1,
    max_fill: float = 50.0,
    lower: bool = True,
    shift: float | str = 0.0,
    modified: float = 0.0,
    ordering: Any = "natural",
    dtype: Any = None,
    analysis: Analysis | None = None,
    schedule: str = "auto",
    workers: int | None = None,
) -> IncompleteCholesky:
    """Incomplete Cholesky factorization with level fill, IC(k).

    Parameters
    ----------
    A, lower, shift, modified, ordering, dtype, analysis, schedule, workers
        As for `ichol0`.
    fill, max_fill
        As for `ilu`.

    Returns
    -------
    IncompleteCholesky

    Examples
    --------
    >>> import numpy as np, mcsparse
    >>> A = np.array([[4.0, 1.0, 1.0], [1.0, 4.0, 0.0], [1.0, 0.0, 4.0]])
    >>> mcsparse.ichol0(A).nnz, mcsparse.ichol(A, fill=1).nnz
    (5, 6)
    """
    options = _options(_part(lower), shift, modified, None, schedule, workers)
    options = _with_fill(options, fill, max_fill)
    return _factor(IncompleteCholesky, A, options, ordering, dtype, analysis)


def ilu(
    A: Any,
    *,
    fill: int = 1,
    max_fill: float = 50.0,
    matching: bool = False,
    boost: tuple[float, complex] | None = None,
    shift: float | str = 0.0,
    modified: float = 0.0,
    ordering: Any = "natural",
    dtype: Any = None,
    analysis: Analysis | None = None,
    schedule: str = "auto",
    workers: int | None = None,
) -> IncompleteLU:
    """Incomplete LU factorization with level fill, ILU(k).

    Parameters
    ----------
    A, boost, shift, modified, ordering, dtype, analysis, schedule, workers
        As for `ilu0`. An `analysis` needs ``fill=0`` and no matching.
    fill : int
        Keep fill up to this level. The diagonal is always in the pattern.
    max_fill : float
        Raise `ValueError`, before taking the memory, if the factor would have more than this many
        times A's entries.
    matching : bool
        First permute the rows to put large entries on the diagonal. `ordering` applies after it.

    Returns
    -------
    IncompleteLU

    Examples
    --------
    >>> import numpy as np, mcsparse
    >>> M = mcsparse.ilu(np.array([[0.0, 2.0], [4.0, 1.0]]), matching=True)
    >>> M.row_perm.tolist(), M @ np.array([2.0, 5.0])
    ([1, 0], array([1., 1.]))
    """
    options = _options("full", shift, modified, boost, schedule, workers)
    options, matching = _with_fill(options, fill, max_fill), check_flag(matching, "matching")
    return _factor(IncompleteLU, A, options, ordering, dtype, analysis, matching)


def _part(lower: Any) -> str:
    return "lower" if check_flag(lower, "lower") else "upper"


def _options(
    part: str, shift: Any, modified: Any, boost: Any, schedule: Any, workers: Any
) -> LevelFill:
    shift = check_shift(shift)
    modified = check_real(modified, "modified", 0, 1, "a number from 0 to 1")
    check_choice(schedule, "schedule", SCHEDULES)
    boost = None if boost is None else check_boost(boost)
    return LevelFill(part, shift, modified, boost, schedule, check_workers(workers))


def _with_fill(options: LevelFill, fill: Any, max_fill: Any) -> LevelFill:
    max_fill = check_max_fill(max_fill)
    return dataclasses.replace(options, fill=check_count(fill, "fill", 0), max_fill=max_fill)


def _factor(
    result: type[Result],
    A: Any,
    options: LevelFill,
    ordering: Any,
    dtype: Any,
    analysis: Analysis | None,
    matching: bool = False,
) -> Result:
    if analysis is not None:
        ordered = ordered_pattern(analysis)
        _check_analysis(ordered, options, ordering, matching)
    csr = as_csr(A) if analysis is None else ordered.take(A)
    dtype = stored_dtype(dtype, csr.data.dtype, options.boost)
    if analysis is None:
        if matching:
            order: Permutations | None = _matched_order(csr, ordering, options.workers)
        else:
            order = find_order(csr.pattern, csr.backend, options.part, ordering, options.workers)
        csr = csr.owned()
        ordered = OrderedPattern.of(csr, order, options.schedule)
    return result(options, options.factor(csr, ordered, dtype), analysis)


def _check_analysis(
    ordered: OrderedPattern, options: LevelFill, ordering: Any, matching: bool
) -> None:
    if options.fill or matching:
        raise ValueError("an analysis is for zero fill and no matching; leave out analysis=")
    if options.schedule == "levels" and ordered.schedule == "serial":
        raise ValueError('schedule is "levels" but the analysis was made with schedule="serial"')
    if options.part != "full" and ordered.ordering_name == "matched":
        raise ValueError("the analysis holds a row matching, which incomplete Cholesky cannot use")
    if isinstance(ordering, str):
        check_choice(ordering, "ordering", ORDERINGS)
        agrees = ordering in ("natural", ordered.ordering_name)
    else:
        given, order = check_permutation(ordering, ordered.n, ordered.backend), ordered.order
        used = ordered.backend.xp.arange(ordered.n) if order is None else order.columns
        agrees = (given == used).all()
    if not agrees:
        raise ValueError(
            f"ordering differs from that of the analysis ({ordered.ordering_name}), which "
            "supplies it; leave out ordering="
        )


def _matched_order(A: Csr, ordering: Any, workers: int | None) -> Permutations:
    """A row matching, found on the host, followed by `ordering`."""
    backend, xp = A.backend, A.backend.xp
    A.require_finite()
    matching = max_product_matching(*map(backend.to_host, A[:3]), base=A.base)
    rows, columns = xp.asarray(matching.row_perm), xp.arange(A.n, dtype=np.int32)
    if not (isinstance(ordering, str) and ordering == "natural"):
        matched = sparse_kernels(backend).permute(*A.pattern, None, rows, columns)
        order = find_order(Pattern(*matched[:2]), backend, "full", ordering, workers)
        columns = columns if order is None else order.columns
    return Permutations(rows[columns], columns, "matched")
