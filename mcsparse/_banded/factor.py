"""Factor once, solve many times."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsparse._arguments import Array, as_array, check_choice, value_dtype
from mcsparse._backends import CPU, Backend, backend_of
from mcsparse._banded import arrange, driver, failures, labels, lazy, ordered_form, review, shapes
from mcsparse._banded.band import FAILED, Band, Factorization, banded_kernels
from mcsparse._banded.driver import Options
from mcsparse._banded.shapes import Kind, Layout
from mcsparse._cuda.streams import capturable
from mcsparse._stored import Stored, require


class BandedFactor(Stored, tag="banded"):
    """The factors of one banded matrix or a batch of them.

    Made by `factor_tridiagonal` and its relatives. It owns its data, pickles, and can be used from
    many threads at once. The factor of one matrix stands for its inverse: ``factor @ b`` solves,
    and it works as ``M=`` in SciPy's solvers.

    Attributes
    ----------
    shape : tuple of int
        The batch axes, then ``(m, m)``; for blocks, ``(m * p, m * p)``.
    dtype : numpy.dtype
        The type of the factors.
    failed : ndarray of bool
        Over the batch axes: which matrices are singular to rounding or not finite.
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

    _labels: Sequence[labels.Labels] = ()  # of the diagonals of a batch; not pickled
    __array_ufunc__ = None  # so that NumPy leaves ``x @ factor`` to `__rmatmul__`

    @capturable
    def __init__(
        self, kind: Kind, diagonals: Sequence[Any], options: Options, stacked: bool = False
    ) -> None:
        values = [labels.unlabelled(each) for each in diagonals]
        values = [each.compute() if lazy.is_lazy(each) else each for each in values]
        backend, arrays = driver.as_arrays(kind.names, values)
        sizes = tuple([each.shape for each in arrays])
        layout = shapes.check_factor(kind, sizes, options.axis, options.periodic)
        named = labels.check_dimensions(kind, diagonals, layout.axis, len(layout.batch) + 1)
        self._labels = named if layout.batch else []
        copies = [driver.copy(backend, array, array.dtype) for array in arrays]
        band = arrange.band_of(backend.xp, kind, layout, copies, options.periodic, options.method)
        if layout.m and 0 not in layout.batch:
            driver.check_alignment(backend, kind, band, options.errors)
        self._set_up(backend, kind, band, options, stacked)
        if options.errors == "raise" and self.failed.any():
            failed = backend.to_host(self.failed)
            cause = failures.find_cause(backend, band, kind.names, "N", None, failed)
            raise failures.failure(np.argwhere(failed), cause)

    def _set_up(
        self, backend: Backend, kind: Kind, band: Band, options: Options, stacked: bool
    ) -> None:
        self._backend, self._kind, self._band = backend, kind, band
        self._options, self._stacked = options, stacked
        self._factorizations: dict[tuple[np.dtype, str], Factorization] = {}
        point = (band.block,) if kind.blocks else ()
        batch = band.batch_shape if band.block else band.diagonals[1].shape[:-3]
        axis = (options.axis or 0) % (len(batch) + 1 + len(point)) if batch else 0
        self._layout = Layout(axis, band.m, batch, point, ())
        self.shape = (*batch, band.m * band.block, band.m * band.block)
        self.dtype = band.diagonals[0].dtype
        self.failed = backend.xp.zeros(batch, bool)
        self._has_failed = False
        if 0 in self.shape:
            return
        status = self._factorization(self.dtype, "N").status
        if backend is not CPU and options.errors == "nan":  # the device has judged them
            self.failed, self._has_failed = status.astype(bool), True
            return
        status = backend.to_host(status)
        failed = review.review_matrices(backend, band, status)
        self.failed, self._has_failed = backend.xp.asarray(failed), bool(failed.any())
        if (status[failed] != FAILED).any():  # the back end has yet to learn of them
            self._factorizations.clear()

    @property
    def nbytes(self) -> int:
        stored = sum(arrange.distinct(diagonal).nbytes for diagonal in self._band.diagonals)
        return stored + sum(each.nbytes for each in list(self._factorizations.values()))

    def solve(self, B: Any, *, axis: int | None = None, trans: str = "N", out: Any = None) -> Array:
        """Solve ``A @ X = B`` for each matrix `A` of the factor.

        Parameters
        ----------
        B : array_like
            The right-hand sides, to whose batch axes the factor's broadcast. A Dask array gives
            a lazy result.
        axis : int, optional
            The axis of `B` along which the systems run; by default the factor's. A factor that
            `factor_banded` made without `axis` takes `B` as `scipy.linalg.solve_banded` does.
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
            If a system fails, unless the factor was made with ``errors="nan"``.
        """
        if type(trans) is not str or trans != "N":
            check_choice(trans, "trans", ("N", "T", "H"))
        solve = BandedFactor._solve if self._backend is CPU else BandedFactor._solve_on_device
        return solve(self, B, axis if axis is None else shapes.check_axis(axis), trans, out)

    def _solve(self, B: Any, axis: int | None, trans: str, out: Any) -> Array:
        backend, dtype, layout, options = self._backend, self.dtype, self._layout, self._options
        is_stacked = self._stacked and axis is None
        if is_stacked:
            has_columns = len(shapes.shape_of(B)) > 1
            B, axis = ordered_form.stacked_vectors(layout.batch, layout.m, B), -1 - has_columns
            is_stacked = has_columns and bool(layout.batch)
        kind = type(self.failed)
        if not (type(B) is kind and B.dtype is dtype and (out is None or type(out) is kind)):
            if labels.is_labelled(B) and self._labels and not self._stacked:
                place = shapes.check_factor_solve(layout, options.axis, B.shape, axis)
                labels.check_against(self._labels, layout.axis, B, place, len(layout.point))
            B = labels.unlabelled(B)
            if not lazy.is_lazy(B):
                B = as_array(B, "B", backend_of(factor=self.failed, B=B, out=out))
                dtype = value_dtype(dtype, B.dtype)
                B = driver.convert(backend, B, dtype)
            else:
                return self._solve_afresh(lazy.check_operand(B, "B"), axis, trans, out, is_stacked)
        if is_stacked:
            return self._solve_afresh(B, axis, trans, out, is_stacked)
        axis = shapes.check_factor_solve(layout, options.axis, B.shape, axis)
        result, B = (
            (backend.xp.empty_like(B), B) if out is None else driver.take_out(backend, out, B)
        )
        if B.size:
            B, X = (B, result) if B.ndim == 1 else arrange.vectors(B, result, axis, layout.point)
            factorization = self._factorization(dtype, trans)
            status = factorization.solve(B, X, options.workers, options.errors == "raise")
            if status is not None:
                band, options = self._matrices(dtype), options._replace(trans=trans)
                driver.conclude(backend, self._kind, band, B, X, status, options)
        return result if out is None else out

    _solve_on_device = capturable(_solve)

    def _solve_afresh(self, B: Any, axis: int | None, trans: str, out: Any, stacked: bool) -> Any:
        """Give each part of `B` its share of the matrices, which are smaller than their factors."""
        layout, xp = self._layout, self._backend.xp
        if stacked:
            axis = B.ndim - 2
        else:
            axis = shapes.check_factor_solve(layout, self._options.axis, B.shape, axis)
        outer, point_axes = B.ndim - len(layout.point), 2 * len(layout.point)
        diagonals = []
        for each in self._matrices(
            B.dtype if stacked and not lazy.is_lazy(B) else self.dtype
        ).diagonals:
            each = each[..., None, None] if layout.point == (1,) else each
            if each.ndim - point_axes > 1:
                each = each[..., None, :] if stacked else each
                each = each[(None,) * (outer + point_axes - each.ndim)]
                each = xp.moveaxis(each, outer - 1, axis)
            diagonals.append(each)
        options = self._options._replace(axis=axis, trans=trans)
        if lazy.is_lazy(B):
            return lazy.solve(self._kind._replace(by_columns=False), (*diagonals, B), options, out)
        return driver.solve(
            self._kind._replace(by_columns=False), self._backend, [*diagonals, B], options, out
        )

    def matvec(self, x: Any) -> Array:
        """The inverse of one matrix times a vector or the columns of a 2-D array: ``self @ x``."""
        return self._multiply(x, "N")

    def rmatvec(self, x: Any) -> Array:
        """The adjoint of `matvec`."""
        return self._multiply(x, "H")

    matmat = __matmul__ = matvec
    rmatmat = rmatvec

    def __rmatmul__(self, x: Any) -> Array:
        return self._multiply(as_array(x, "x", backend_of(x=x)).T, "T").T

    def _multiply(self, x: Any, trans: str) -> Array:
        x, n = as_array(x, "x", backend_of(x=x)), self.shape[-1]
        if math.prod(self.shape[:-2]) != 1 or x.ndim > 2 or x.shape[:1] != (n,):
            raise ValueError(
                f"x has shape {x.shape} and the factor {self.shape}, but a product takes the "
                f"factor of one matrix, and x of shape ({n},) or ({n}, k); call solve instead"
            )
        layout = self._layout
        B = x.T.reshape(*x.shape[1:], *layout.batch, layout.m, *layout.point)
        B = self._backend.xp.moveaxis(
            B, B.ndim - len(layout.point) - 1, axis := x.ndim - 1 + layout.axis
        )
        return self.solve(B, axis=axis, trans=trans).reshape(x.shape[::-1]).T

    def _factorization(self, dtype: np.dtype, trans: str) -> Factorization:
        """The factors that solve with `trans` in `dtype`, made when they are first needed."""
        key = dtype, "T" if trans == "H" and self.dtype.kind == "f" else trans
        if key not in self._factorizations:
            band = arrange.to_solve(self._backend.xp, self._matrices(dtype), key[1])
            kernels = banded_kernels(self._backend)
            self._factorizations[key] = kernels.factor(band, self._options.workers)
        return self._factorizations[key]

    def _matrices(self, dtype: np.dtype) -> Band:
        """The matrices in `dtype`. Failed ones hold NaN, lest other rounding hide their fault."""
        backend, band = self._backend, self._band
        diagonals = [driver.convert(backend, each, dtype) for each in band.diagonals]
        if self._has_failed:
            point = 2 * band.point_shape
            main = backend.xp.broadcast_to(
                diagonals[band.lower], (*self.shape[:-2], band.m, *point)
            )
            failed = self.failed[(..., None, *[None] * len(point))]
            diagonals[band.lower] = backend.xp.where(failed, np.nan, main)
        return band._replace(diagonals=tuple(diagonals))

    def _content(self) -> dict[str, Any]:
        band, options = self._band, self._options
        return {
            "diagonals": tuple(map(arrange.distinct, band.diagonals)),
            "shapes": tuple(each.shape for each in band.diagonals),
            "m": band.m,
            "periodic": band.periodic,
            "method": band.method,
            "lower": band.lower,
            "block": band.block if self._kind.blocks else None,
            "ordered_form": self._kind.by_columns,
            "stacked": self._stacked,
            "axis": options.axis,
            "errors": options.errors,
            "workers": options.workers,
        }

    def _restore(self, content: dict[str, Any]) -> None:
        count, block = len(content["diagonals"]), content.get("block")
        if content.get("ordered_form"):
            kind = ordered_form.kind(content["lower"], count - 1 - content["lower"])
        else:
            kind = shapes.TRIDIAGONAL if count == 3 else shapes.PENTADIAGONAL
            kind = kind._replace(blocks=block is not None)
        backend, arrays = driver.as_arrays(kind.names, content["diagonals"])
        if "shapes" in content:
            arrays = list(map(backend.xp.broadcast_to, arrays, content["shapes"]))
        options = driver.check_options(*(content.get(key, "N") for key in Options._fields[:6]))
        block = 1 if block is None else block
        band = Band(
            tuple(arrays), content["m"], options.periodic, options.method, kind.lower, block
        )
        core = 2 * len(band.point_shape)
        for offset, each in zip(band.offsets, arrays, strict=True):
            lengths = band.m, band.m if band.periodic else max(band.m - abs(offset), 0)
            fits = each.ndim == core or not block or each.shape[-1 - core] in lengths
            require(fits, "a diagonal has the wrong length")
        self._set_up(backend, kind, band, options, content.get("stacked", False))

    def __repr__(self) -> str:
        band = self._band
        names = {(1, 1): "tridiagonal", (2, 2): "pentadiagonal"}
        kind = names.get((band.lower, band.upper), f"({band.lower}, {band.upper})-banded")
        if self._kind.blocks:
            kind = f"{band.block} x {band.block} block-{kind}"
        return (
            f"<BandedFactor of {'periodic ' * band.periodic}{kind} {self.dtype} matrices of order "
            f"{self.shape[-1]}, batch shape {self.shape[:-2]}, method {band.method!r}>"
        )
