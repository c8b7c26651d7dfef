"""JAX's arrays as a `Library`: checking and converting them, and a few array operations."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import sparse

from mcsparse._arguments import as_array
from mcsparse._autodiff import jax_operation

_PYTHON_SCALARS = bool, int, float, complex


class Jax:
    """See `Library`."""

    xp = jnp
    pads_matrices = True
    solve = jax_operation.solve

    def arrays(self, values: dict[str, Any], indices: dict[str, Any]) -> list[jax.Array]:
        named = {name: _array_or_scalar(value, name) for name, value in (values | indices).items()}
        for name in indices:
            if not jnp.issubdtype(named[name].dtype, jnp.integer) and named[name].size:
                raise TypeError(f"{name} has dtype {named[name].dtype}; it must hold integers")
        dtype = jnp.result_type(*[named[name] for name in values])
        if not jnp.issubdtype(dtype, jnp.inexact):
            dtype = jnp.result_type(float)
        elif dtype.itemsize < 4:
            dtype = jnp.dtype("float32")
        integers = [jnp.asarray(named[name]) for name in indices]
        integers = [x if x.dtype == jnp.int32 else x.astype(int) for x in integers]
        return [jnp.asarray(named[name], dtype) for name in values] + integers

    def sparse_parts(self, A: Any) -> tuple[str, tuple[jax.Array, ...]] | None:
        if isinstance(A, sparse.BCSR | sparse.CSR):
            return "csr", (A.data, A.indices, A.indptr)
        if isinstance(A, sparse.BCOO):
            return "coo", (A.data, A.indices[..., 0], A.indices[..., -1])
        return ("coo", (A.data, A.row, A.col)) if isinstance(A, sparse.COO) else None

    def conjugate(self, x: jax.Array) -> jax.Array:
        return x.conj()

    def pad(self, x: jax.Array, before: int, after: int, axis: int) -> jax.Array:
        widths = [(0, 0)] * x.ndim
        widths[axis] = before, after
        return jnp.pad(x, widths)

    def take_rows(self, x: jax.Array, rows: jax.Array) -> jax.Array:
        take = functools.partial(jnp.take, axis=0, fill_value=0)
        return jnp.vectorize(take, signature="(n,k),(z)->(z,k)")(x, rows)

    def add_rows(self, x: jax.Array, rows: jax.Array, n: int) -> jax.Array:
        add = functools.partial(jax.ops.segment_sum, num_segments=n)
        return jnp.vectorize(add, signature="(z,k),(z)->(n,k)")(x, rows)


def _array_or_scalar(value: Any, name: str) -> Any:
    if isinstance(value, jax.Array) or type(value) in _PYTHON_SCALARS:
        return value
    if isinstance(value, sparse.JAXSparse):
        raise TypeError(f"{name} is sparse but must be dense; pass {name}.todense()")
    array = as_array(value, name)
    return array.astype(array.dtype.newbyteorder("="))  # a copy, since JAX may read it later
