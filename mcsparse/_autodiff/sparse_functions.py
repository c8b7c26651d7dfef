"""The differentiable sparse solvers: from the caller's arguments to a `SparseSystem`."""

from collections.abc import Callable
from typing import Any

import scipy.sparse

from mcsparse._arguments import Array, check_choice, check_flag, check_workers
from mcsparse._autodiff import task
from mcsparse._autodiff.sparse import Objects, SparseSystem
from mcsparse._autodiff.task import Library, Tensor
from mcsparse._krylov.settings import check_settings
from mcsparse._sparse.csr import as_csr


def solve_triangular(
    library: Library,
    A: Any,
    B: Any,
    *,
    lower: bool | None = None,
    unit_diagonal: bool = False,
    trans: str = "N",
    workers: int | None = None,
) -> Tensor:
    """As `mcsparse.solve_triangular`, with derivatives for A's stored entries and for `B`.

    `A` is the library's CSR or COO matrix, or ``(data, indices, indptr)``.
    """
    keywords = {
        "lower": None if lower is None else check_flag(lower, "lower"),
        "unit_diagonal": check_flag(unit_diagonal, "unit_diagonal"),
        "workers": check_workers(workers),
    }
    return _solve(library, A, {"B": B}, trans, is_triangular=True, keywords=tuple(keywords.items()))


def solve(
    library: Library,
    A: Any,
    b: Any,
    *,
    M: Any = "auto",
    method: str = "auto",
    x0: Any = None,
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    max_fill: float = 50.0,
    trans: str = "N",
    callback: Callable[[Array], object] | None = None,
    progress: bool = False,
    workers: int | None = None,
) -> Tensor:
    """As `mcsparse.solve`, but it returns `x`, with derivatives for A's stored entries and `b`.

    `A` is the library's CSR or COO matrix, or ``(data, indices, indptr)``. `M` and `callback` work
    on NumPy or CuPy arrays. `x0`, `atol`, `callback` and `progress` serve the forward solve alone.
    """
    keywords = check_settings(M, method, rtol, atol, maxiter, max_fill, workers)._asdict()
    if isinstance(M, str):
        check_choice(M, "M", ("auto",))
    elif M is not None:
        del keywords["M"]
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback is {callback!r}; it must be a function or None")
    objects = None
    if callback or "M" not in keywords:
        # The operation sees the conjugate of the solution that the caller asked for.
        conjugated = callback and trans == "H" and (lambda x: callback(x.conj()))
        objects = Objects(M, conjugated or callback)
    return _solve(
        library,
        A,
        {"b": b} if x0 is None else {"b": b, "x0": x0},
        trans,
        is_triangular=False,
        keywords=tuple(keywords.items()),
        progress=check_flag(progress, "progress"),
        objects=objects,
    )


def _solve(library: Library, A: Any, vectors: dict[str, Any], trans: str, **fields: Any) -> Tensor:
    """`vectors` holds the right-hand side and perhaps a first guess; `fields` are the system's."""
    check_choice(trans, "trans", ("N", "T", "H"))
    if scipy.sparse.issparse(A):
        rows = as_csr(A)
        format, parts = "csr", (rows.data, rows.indices, rows.indptr)
    elif isinstance(A, tuple) and len(A) == 3:
        format, parts = "csr", A
    elif own := library.sparse_parts(A):
        format, parts = own
        fields["has_spare_room"] = library.pads_matrices
    else:
        raise TypeError(
            f"A is a {type(A).__name__}; it must be a sparse matrix in CSR or COO format, or "
            "(data, indices, indptr)"
        )
    names = ("indices", "indptr") if format == "csr" else ("rows", "columns")
    indices = dict(zip(names, parts[1:], strict=True))
    data, B, *x0, first, second = library.arrays({"data": parts[0], **vectors}, indices)
    shape = None if isinstance(A, tuple) else tuple(A.shape)
    if shape is not None and (len(shape) != 2 or shape[0] != shape[1]):
        raise ValueError(f"A has shape {shape}; it must be a square matrix. For a batch, use vmap")
    for name, array in zip(("data", *names), (data, first, second), strict=True):
        if array.ndim != 1:
            raise ValueError(f"{name} has shape {tuple(array.shape)}; it must be 1-D")
    if data.shape != first.shape:
        raise ValueError(f"data has length {len(data)} but {names[0]} has length {len(first)}")
    n, name = second.shape[0] - 1 if shape is None else shape[0], next(iter(vectors))
    if not 0 < B.ndim < 3 or B.shape[0] != n:
        why = f", since indptr has {n + 1} entries. A tuple is CSR, never (values, rows, columns)"
        raise ValueError(
            f"{name} has shape {tuple(B.shape)}; it must be ({n},) or ({n}, k)"
            + (why if shape is None else "")
        )
    if x0 and x0[0].shape != B.shape:
        raise ValueError(f"x0 has shape {tuple(x0[0].shape)}; it must have b's, {tuple(B.shape)}")
    columns, *guess = (each if each.ndim == 2 else each[:, None] for each in (B, *x0))
    system, operands = SparseSystem(format, **fields), (data, first, second)
    x = task.solve(library, system, trans, "raise", columns, operands, *guess)
    return x.reshape(B.shape)
