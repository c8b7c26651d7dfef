"""Factor once, solve many times."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsparse._arguments import Array, as_array, check_choice, value_dtype
from mcsparse._backends import CPU, Backend, backend_of
from mcsparse._banded import driver, lazy, shapes
from mcsparse._banded.band import Band, Factorization
from mcsparse._stored import Stored


class BandedFactor(Stored, tag="banded"):
    """The factors of one banded matrix or a batch of them.

    Made by `factor_tridiagonal` and `factor_pentadiagonal`. It owns its data, pickles, and can be
    used from many threads at once. The factor of one matrix works as ``M=`` in SciPy's solvers.

    Attributes
    ----------
    shape : tuple of int
        The batch axes, then ``(m, m)``.
    dtype : numpy.dtype
        The type of the factors.
    failed : ndarray of bool
        Over the batch axes: which matrices met a zero or non-finite pivot.
    nbytes : int
        The memory held. The first solve with another `trans` or a wider dtype adds to it.

    Examples
    --------
    >>> import mcsparse
    >>> factor = mcsparse.factor_tridiagonal([3, 5], [2, 4, 6], [1, 1])
    >>> factor.solve([4, 14, 28]).round(12)
    array([1., 2., 3.])
    >>> factor.solve([8, 24, 20], trans="T").round(12)
    array([1., 2., 3.])
    """

    def __init__(
        self,
        diagonals: Sequence[Any],
        axis: int | None,
        method: str,
        periodic: bool,
        errors: str,
        workers: int | None,
    ) -> None:
        axis, periodic, workers = driver.check_options(axis, method, periodic, errors, workers)
        backend, arrays = driver.as_arrays(shapes.NAMES[len(diagonals)], diagonals)
        along, m, batch = shapes.check_factor(
            tuple([each.shape for each in arrays]), axis, periodic
        )
        copies = [driver.copy(backend, array, array.dtype) for array in arrays]
        band = Band(tuple(shapes.axis_last(copies, along, len(batch) + 1)), m, periodic, method)
        if m and 0 not in batch:
            driver.check_alignment(backend, band, errors)
        self._set_up(backend, band, axis, errors, workers)
        if errors == "raise" and self.failed.any():
            raise driver.failure(np.argwhere(backend.to_host(self.failed)))

    def _set_up(
        self, backend: Backend, band: Band, axis: int | None, errors: str, workers: int | None
    ) -> None:
        self._backend, self._band, self._axis = backend, band, axis
        self._errors, self._workers = errors, workers
        self._factorizations: dict[tuple[np.dtype, str], Factorization] = {}
        batch = band.batch_shape
        self.shape = (*batch, band.m, band.m)
        self.dtype = band.diagonals[0].dtype
        if 0 in self.shape:
            self.failed = backend.xp.zeros(batch, bool)
        else:
            self.failed = self._factorization(self.dtype, "N").failed.copy()

    @property
    def nbytes(self) -> int:
        stored = sum(_stored_bytes(diagonal) for diagonal in self._band.diagonals)
        return stored + sum(each.nbytes for each in list(self._factorizations.values()))

    def solve(self, B: Any, *, axis: int | None = None, trans: str = "N", out: Any = None) -> Array:
        """Solve ``A @ X = B`` for each matrix `A` of the factor.

        Parameters
        ----------
        B : array_like
            The right-hand sides, to whose batch axes the factor's broadcast. A Dask array gives
            a lazy result.
        axis : int, optional
            The axis of `B` along which the systems run; by default the factor's.
        trans : {"N", "T", "H"}, optional
            Solve with `A`, its transpose or its conjugate transpose.
        out : ndarray, optional
            Receives the result; it may be `B`.

        Returns
        -------
        ndarray
            The solutions, in the shape of `B`.

        Raises
        ------
        SingularMatrixError
            If a result is not finite, unless the factor was made with ``errors="nan"``.
        """
        check_choice(trans, "trans", ("N", "T", "H"))
        axis = shapes.check_axis(axis)
        backend, dtype, kind = self._backend, self.dtype, type(self.failed)
        if not (type(B) is kind and B.dtype is dtype and (out is None or type(out) is kind)):
            if lazy.is_lazy(B):
                return self._solve_lazily(B, axis, trans, out)
            B = as_array(B, "B", backend_of(factor=self.failed, B=B, out=out))
            dtype = value_dtype(dtype, B.dtype)
            B = driver.convert(backend, B, dtype)
        axis = shapes.check_factor_solve(self.shape, self._axis, B.shape, axis)
        result, B = (
            (backend.xp.empty_like(B), B) if out is None else driver.take_out(backend, out, B)
        )
        if B.size:
            report = self._errors == "raise"
            B, X = shapes.axis_last([B, result], axis, B.ndim)
            failed = self._factorization(dtype, trans).solve(B, X, self._workers, report)
            if failed is not None and report:
                raise driver.failure(np.argwhere(backend.to_host(failed)))
        return result if out is None else out

    def _solve_lazily(self, B: Any, axis: int | None, trans: str, out: Any) -> Any:
        """Each block gets its share of the matrices, which are smaller than their factors."""
        lazy.check_operand(B, "B")
        axis = shapes.check_factor_solve(self.shape, self._axis, B.shape, axis)
        band = self._variant(self.dtype, trans)
        diagonals = [
            np.moveaxis(each[(None,) * (B.ndim - each.ndim)], -1, axis) if each.ndim > 1 else each
            for each in band.diagonals
        ]
        options = (band.method, band.periodic, self._errors, out, self._workers)
        return lazy.solve((*diagonals, B), axis, *options)

    def matvec(self, x: Array) -> Array:
        """The inverse of one matrix times `x`, as SciPy's iterative solvers call it."""
        return self.solve(x, axis=0 if np.shape(x) == (self._band.m, 1) else -1)

    def rmatvec(self, x: Array) -> Array:
        """The adjoint of `matvec`."""
        return self.solve(x, axis=0 if np.shape(x) == (self._band.m, 1) else -1, trans="H")

    def _factorization(self, dtype: np.dtype, trans: str) -> Factorization:
        """The factors that solve with `trans` in `dtype`, made when they are first needed."""
        key = dtype, "T" if trans == "H" and self.dtype.kind == "f" else trans
        if key not in self._factorizations:
            kernels = self._backend.kernels("banded")
            self._factorizations[key] = kernels.factor(self._variant(*key), self._workers)
        return self._factorizations[key]

    def _variant(self, dtype: np.dtype, trans: str) -> Band:
        """The matrices, transposed and widened."""
        backend, xp = self._backend, self._backend.xp
        band = self._band if trans == "N" else _transpose(backend, self._band, trans)
        diagonals = [driver.convert(backend, each, dtype) for each in band.diagonals]
        first = self._factorizations.get((self.dtype, "N"))
        if first and self._errors == "nan" and (backend is not CPU or first.failed.any()):
            # Failed matrices stay failed, though other rounding could hide their zero pivots.
            main = xp.broadcast_to(diagonals[len(diagonals) // 2], self.shape[:-1])
            diagonals[len(diagonals) // 2] = xp.where(first.failed[..., None], np.nan, main)
        return band._replace(diagonals=tuple(diagonals))

    def _content(self) -> dict[str, Any]:
        band = self._band
        return {
            "diagonals": band.diagonals,
            "m": band.m,
            "periodic": band.periodic,
            "method": band.method,
            "axis": self._axis,
            "errors": self._errors,
            "workers": self._workers,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        backend, arrays = driver.as_arrays(
            shapes.NAMES[len(state["diagonals"])], state["diagonals"]
        )
        band = Band(tuple(arrays), state["m"], state["periodic"], state["method"])
        self._set_up(backend, band, state["axis"], state["errors"], state["workers"])

    def __repr__(self) -> str:
        band = self._band
        kind = "periodic " * band.periodic + {3: "tri", 5: "penta"}[len(band.diagonals)]
        return (
            f"<BandedFactor of {kind}diagonal {self.dtype} matrices of order {band.m}, batch shape "
            f"{self.shape[:-2]}, method {band.method!r}>"
        )


def _transpose(backend: Backend, band: Band, trans: str) -> Band:
    """The transposed or adjoint band: each diagonal moves to the other side."""
    diagonals = []
    for offset, diagonal in zip(band.offsets, band.diagonals, strict=True):
        if offset and diagonal.shape[-1:] == (band.m,):
            if band.periodic:
                diagonal = backend.xp.roll(diagonal, offset, axis=-1)
            else:
                diagonal = diagonal[..., -offset:] if offset < 0 else diagonal[..., :-offset]
        diagonals.append(backend.xp.asarray(diagonal.conj()) if trans == "H" else diagonal)
    return band._replace(diagonals=tuple(diagonals[::-1]))


def _stored_bytes(array: Array) -> int:
    stored = [size for size, step in zip(array.shape, array.strides, strict=True) if step]
    return array.itemsize * int(np.prod(stored)) if array.size else 0
