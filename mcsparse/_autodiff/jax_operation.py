"""The solve as a JAX primitive, and its derivative rule.

The primitive is linear in `B`. With `has_extra`, one more operand comes before those of the matrix:
the caller's first guess or, in a derivative solve, the mask of the systems that failed.
"""

import functools
import math
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mcsparse._arguments import Array
from mcsparse._autodiff import device
from mcsparse._autodiff.banded import BandedSystem
from mcsparse._autodiff.task import Library, Task, batch_first, confine_failures, failed_systems

_solve_p = Primitive("mcsparse_solve")
_raised: dict[int, Exception] = {}  # by `id`, on their way past XLA, which keeps only a message


def solve(
    library: Library, task: Task, B: jax.Array, x0: jax.Array | None, *operands: jax.Array
) -> jax.Array:
    """See `Library.solve`."""
    extra = () if x0 is None else (x0,)
    # Under `shard_map`, the result has B's type, and differs between shards if any operand does.
    own, *others = (jax.typeof(x).manual_axis_type.varying for x in (B, *extra, *operands))
    if missing := frozenset().union(*others) - own:
        B = jax.lax.pcast(B, tuple(missing), to="varying")
    flags = {"has_extra": bool(extra), "is_adjoint": False}
    return _solve_p.bind(B, *extra, *operands, library=library, task=task, **flags)


def _split(arrays: Any, has_extra: bool) -> tuple[Any, Any, Any]:
    """`B`, the extra operand or None, and the matrix's operands."""
    return arrays[0], arrays[1] if has_extra else None, arrays[1 + has_extra :]


def _device_view(buffer: Any) -> Array:
    address = buffer.__cuda_array_interface__["data"][0]
    return device.view(address, buffer.shape, buffer.dtype, None, None)


def _run(task: Task, has_guess: bool, context: Any, out: Any, *buffers: Any) -> None:
    """XLA calls this with its own buffers."""
    kind, index = out.__dlpack_device__()
    try:
        if kind == 1:  # kDLCPU
            task.system.solve(
                task, *_split([*map(np.asarray, buffers)], has_guess), np.asarray(out)
            )
            return
        with device.queued_on(index, context.stream), device.allocating_in_capture():
            arrays = [*map(_device_view, buffers)]
            task.system.solve(task, *_split(arrays, has_guess), _device_view(out))
    except Exception as error:
        if task.errors != "raise":
            raise
        _raised[id(error)] = error
        raise RuntimeError(f"exception {id(error)} of mcsparse") from None


def _suits_a_graph(task: Task) -> bool:
    """Whether XLA may record the kernels once, and replay them without calling Python.

    They must not wait for the device. A graph keeps its scratch, so wide bands are left out.
    """
    system = task.system
    is_narrow = isinstance(system, BandedSystem) and max(system.lower, system.upper) <= 2
    return is_narrow and len(system.axes) == 1 and task.errors == "nan"


def _staged(*arrays: jax.Array, task: Task, has_extra: bool, is_adjoint: bool) -> jax.Array:
    """The primitive in terms of JAX's own operations."""
    B, extra, operands = _split(arrays, has_extra)
    guess = [extra] if has_extra and not task.is_derivative else []
    call = functools.partial(_run, task, bool(guess))
    result = jax.ShapeDtypeStruct(B.shape, B.dtype)
    solve = buffer_callback(call, result, command_buffer_compatible=_suits_a_graph(task))
    x = solve(B, *guess, *operands)
    if is_adjoint:
        return confine_failures(jnp, task.system, extra, B, x)
    return jnp.where(extra, math.nan, x) if task.is_derivative else x


def _traced(*arrays: jax.Array, library: Library, task: Task, **flags: bool) -> jax.Array:
    return _staged(*arrays, task=task._replace(errors="nan"), **flags)


_compiled = jax.jit(_staged, static_argnames=("task", "has_extra", "is_adjoint"))


def _eager(*arrays: jax.Array, library: Library, task: Task, **flags: bool) -> jax.Array:
    """Outside a compiled function, a failure can raise as itself."""
    run = functools.partial(_compiled, task=task, **flags)
    if task.system.holds_objects:  # which a lasting cache would keep alive
        run = jax.jit(functools.partial(_staged, task=task, **flags))
    if task.errors != "raise":
        return run(*arrays)
    try:
        return run(*arrays).block_until_ready()
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if found := re.search(r"exception (\d+) of mcsparse", str(error)):
            raise _raised.pop(int(found[1])) from None
        raise


def _jvp(
    primals: tuple,
    tangents: tuple,
    *,
    library: Library,
    task: Task,
    has_extra: bool,
    is_adjoint: bool,
) -> tuple[jax.Array, Any]:
    bind = functools.partial(_solve_p.bind, library=library, is_adjoint=is_adjoint)
    _, extra, operands = _split(primals, has_extra)
    dB, _, changes = _split([None if type(t) is ad.Zero else t for t in tangents], has_extra)
    x = bind(*primals, task=task._replace(is_differentiated=True), has_extra=has_extra)
    failed = extra if task.is_derivative else failed_systems(jnp, task.system, x)
    if any(each is not None for each in changes):
        known = jnp.where(failed, 0, x)
        product = task.system.multiply(library, changes, operands, known, task.transposed)
        dB = -product if dB is None else dB - product
    if dB is None:  # only the first guess varies
        return x, jnp.zeros_like(x)
    return x, bind(dB, failed, *operands, task=task.tangent(), has_extra=True)


def _transpose(
    g: Any, *arrays: Any, library: Library, task: Task, has_extra: bool, is_adjoint: bool
) -> list[Any]:
    B, extra, operands = _split(arrays, has_extra)
    if any(map(ad.is_undefined_primal, operands)):
        raise TypeError("a solve is linear in its right-hand side alone, not in its matrix")
    if type(g) is ad.Zero:
        return [ad.Zero(B.aval), *[None] * (len(arrays) - 1)]
    failed = extra if task.is_derivative else jnp.zeros((1,) * g.ndim, bool)
    flags = {"has_extra": True, "is_adjoint": True}
    u = _solve_p.bind(g, failed, *operands, library=library, task=task.adjoint(), **flags)
    return [u, *[None] * (len(arrays) - 1)]


def _batch(arrays: tuple, axes: tuple, **parameters: Any) -> tuple[jax.Array, int]:
    size = next(x.shape[axis] for x, axis in zip(arrays, axes, strict=True) if axis is not None)
    return _solve_p.bind(*batch_first(jnp, size, arrays, axes), **parameters), 0


_solve_p.def_impl(_eager)
_solve_p.def_abstract_eval(lambda B, *others, **parameters: B.update(weak_type=False))
mlir.register_lowering(_solve_p, mlir.lower_fun(_traced, multiple_results=False))
ad.primitive_jvps[_solve_p] = _jvp
ad.primitive_transposes[_solve_p] = _transpose
batching.primitive_batchers[_solve_p] = _batch
