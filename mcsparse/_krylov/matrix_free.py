"""A matrix that is known only by its products."""

import math
from typing import Any

import numpy as np

from mcsparse._arguments import Array, as_array
from mcsparse._backends import Backend
from mcsparse._krylov.interface import (
    Measures,
    Traits,
    column_maxima,
    measure_arrays,
    vector_kernels,
)
from mcsparse._krylov.matrix import LinearMap
from mcsparse._krylov.stopping import EPS

_PROBES = 4


class MatrixFree(LinearMap):
    """A linear operator. Products with a few random vectors stand in for a survey."""

    def __init__(self, A: Any, dtype: np.dtype, backend: Backend, workers: int | None) -> None:
        self._A, self.n, self.dtype, self.backend = A, A.shape[0], dtype, backend
        self._has_matmat = getattr(A, "_CustomLinearOperator__matmat_impl", True) is not None
        self.vectors = vector_kernels(backend).Vectors(self.n, dtype, workers)
        xp, rng = backend.xp, np.random.default_rng(0)
        probes = rng.standard_normal((_PROBES, self.n * dtype.itemsize // 8)).view(dtype)
        probes = xp.asarray(np.vstack([probes, probes[0] + probes[1]]))
        products = xp.stack([self._product(probe) for probe in probes])
        if not xp.isfinite(products).all():
            raise ValueError("A gave NaN or inf for a finite vector; its values must be finite")
        self._sizes = abs(products[:_PROBES]).max(axis=0)
        noise = abs(products[-1] - products[0] - products[1]) / self.row_sizes
        noise = float(xp.median(noise))
        if noise > 1e-3:
            raise ValueError("A is not linear: A @ (x + y) differs from A @ x + A @ y")
        self.least_guard = 100 * noise
        forms = backend.to_host(probes[:_PROBES].conj() @ products[:_PROBES].T)
        typical = float(self._sizes.max()) * math.sqrt(self.n)
        is_hermitian = abs(forms - forms.conj().T).max() <= max(1e-10, 10 * noise + EPS) * typical
        # Taking it for definite costs little, since CG soon tells if it is not.
        self.traits = Traits(self.row_sizes, float(self._sizes.mean()), bool(is_hermitian))

    @property
    def row_sizes(self) -> Array:
        return self.backend.xp.where(self._sizes > 0, self._sizes, 1)

    def multiply(self, x: Array, y: Array) -> None:
        y[...] = self._product(x)

    def measure(
        self, b: Array, x: Array, previous: Array | None, r: Array, is_precise: bool
    ) -> list[Measures]:
        xp = self.backend.xp
        xp.subtract(b, self._product(x), out=r)
        blocks = tuple(v if v is None else v.reshape(self.n, -1) for v in (b, x, previous, r))
        products = self._sizes[:, None] * column_maxima(xp, abs(x).reshape(self.n, -1))
        return measure_arrays(xp, blocks, products, 0.0, self._sizes)

    def _product(self, x: Array) -> Array:
        if x.dtype.kind == "c" and np.dtype(self._A.dtype).kind != "c":
            return self._product(x.real) + 1j * self._product(x.imag)
        if x.ndim == 2 and not self._has_matmat:  # SciPy's own would pass columns as (n, 1)
            return self.backend.xp.stack([self._product(column) for column in x.T], axis=1)
        product = self._A.matvec(x.copy()) if x.ndim == 1 else self._A.matmat(x.copy())
        product = as_array(product, "A @ x", self.backend)
        if product.dtype.kind == "c" and self.dtype.kind != "c":
            raise TypeError(f"A has dtype {self._A.dtype} but gave a complex product")
        return product.reshape(x.shape).astype(np.promote_types(product.dtype, float))
