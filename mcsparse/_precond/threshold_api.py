"""The public incomplete factorizations that drop entries by size."""

import math
from typing import Any

from mcsparse._arguments import check_choice, check_flag, check_workers
from mcsparse._backends import CPU
from mcsparse._precond.factorization import Factorization
from mcsparse._precond.incomplete import IncompleteCholesky, IncompleteLU
from mcsparse._precond.options import check_max_fill, check_real, check_shift, stored_dtype
from mcsparse._precond.threshold_strategy import Threshold
from mcsparse._sparse.csr import as_csr
from mcsparse._sparse.ordered import ORDERINGS, check_permutation


def icholt(
    A: Any,
    *,
    drop_tol: float | None = None,
    modified: float | str = "auto",
    shift: float | str = "auto",
    ordering: Any = "auto",
    max_fill: float = 50.0,
    lower: bool = True,
    dtype: Any = None,
    workers: int | None = None,
) -> IncompleteCholesky:
    """Incomplete Cholesky factorization that drops small entries, as a preconditioner.

    Parameters
    ----------
    A : sparse matrix, 2-D array or (data, indices, indptr)
        A Hermitian positive definite or semidefinite matrix, in any form that `ilu0` takes.
    drop_tol, modified, ordering, max_fill, dtype, workers
        As for `ilut`. Sizes are those in `A` scaled to a unit diagonal.
    shift : float or "auto"
        Factor ``A + shift * diag(A)``. "auto" tries 0, and then ever larger shifts until one works.
    lower : bool
        Which triangle to read. The other is ignored.

    Returns
    -------
    IncompleteCholesky

    Raises
    ------
    ZeroPivotError
        At a diagonal entry that is not positive or, with a given `shift`, at a negative pivot.

    Examples
    --------
    >>> import numpy as np, scipy.sparse as sp, mcsparse
    >>> from scipy.sparse.linalg import cg
    >>> line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(50, 50))
    >>> A = sp.kronsum(line, line, format="csr")
    >>> x, info = cg(A @ A, np.ones(2500), M=mcsparse.icholt(A @ A, drop_tol=1e-5), maxiter=20)
    >>> info
    0
    """
    part = "lower" if check_flag(lower, "lower") else "upper"
    keywords = drop_tol, modified, check_shift(shift), ordering, max_fill, dtype, workers
    return IncompleteCholesky(*_factor(A, part, *keywords))


def ilut(
    A: Any,
    *,
    drop_tol: float | None = None,
    modified: float | str = "auto",
    ordering: Any = "auto",
    max_fill: float = 50.0,
    dtype: Any = None,
    workers: int | None = None,
) -> IncompleteLU:
    """Incomplete LU factorization that drops small entries, as a preconditioner.

    It scales `A`, permutes large entries to the diagonal where that is needed, pivots within
    blocks and replaces pivots that are too small, so zeros on the diagonal need no keyword.

    Parameters
    ----------
    A : sparse matrix, 2-D array or (data, indices, indptr)
        A square matrix, in any form that `ilu0` takes.
    drop_tol : float, optional
        Drop only entries up to this size, in `A` scaled so that its rows and columns have largest
        entries near 1. 0 gives the complete factorization. By default it is 0 where that is cheap,
        and otherwise 0.01 or less; the result's `drop_tol` tells.
    modified : float or "auto"
        The share of what is dropped, from 0 to 1, to add to the diagonal. At 1, row sums are kept.
        "auto" is 0.9 for a diagonally dominant M-matrix on a mesh, and otherwise 0.
    ordering : {"auto", "amd", "dissection", "natural", "rcm", "color"} or array of int
        The order of elimination. "auto" is "dissection" for a large mesh, and otherwise "amd".
    max_fill : float
        Drop more, where that is needed to store at most this many times A's entries.
    dtype : dtype, optional
        The precision in which to store the factor. Vectors keep their own.
    workers : int, optional
        The most threads to use. It does not change the result.

    Returns
    -------
    IncompleteLU

    Raises
    ------
    ZeroPivotError
        If the factor overflows.

    Examples
    --------
    >>> import numpy as np, mcsparse
    >>> saddle = np.array([[0.0, 1.0, 1.0], [1.0, 2.0, 0.0], [1.0, 0.0, 2.0]])
    >>> M = mcsparse.ilut(saddle)
    >>> M.drop_tol, (M @ np.array([2.0, 3.0, 3.0])).round(12)
    (0.0, array([1., 1., 1.]))
    """
    keywords = drop_tol, modified, 0.0, ordering, max_fill, dtype, workers
    return IncompleteLU(*_factor(A, "full", *keywords))


def _factor(
    A: Any,
    part: str,
    drop_tol: Any,
    modified: Any,
    shift: Any,
    ordering: Any,
    max_fill: Any,
    dtype: Any,
    workers: Any,
) -> tuple[Threshold, Factorization]:
    if drop_tol is not None:
        drop_tol = check_real(drop_tol, "drop_tol", 0, math.inf, "a finite number, at least 0")
    if not (isinstance(modified, str) and modified == "auto"):
        modified = check_real(modified, "modified", 0, 1, 'a number from 0 to 1, or "auto"')
    max_fill, workers, csr = check_max_fill(max_fill), check_workers(workers), as_csr(A)
    if isinstance(ordering, str):
        check_choice(ordering, "ordering", ("auto", *ORDERINGS))
    else:
        ordering = check_permutation(ordering, csr.n, CPU)
    strategy = Threshold(part, drop_tol, modified, shift, ordering, max_fill, workers)
    return strategy, strategy.factor(csr, stored_dtype(dtype, csr.data.dtype))
