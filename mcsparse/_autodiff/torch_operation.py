"""The solve as a PyTorch operator, and its derivative rule."""

import functools
import json
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from mcsparse._arguments import Array
from mcsparse._autodiff import device
from mcsparse._autodiff.banded import BandedSystem
from mcsparse._autodiff.sparse import SparseSystem
from mcsparse._autodiff.task import (
    Library,
    Task,
    batch_first,
    confine_failures,
    failed_systems,
    part,
)

_SMALL = 32_768  # entries, below which PyTorch uses one thread, and NumPy's calls cost less
_SYSTEMS = {kind.__name__: kind for kind in (BandedSystem, SparseSystem)}


@functools.lru_cache(maxsize=256)
def _to_text(task: Task) -> str:
    """An operator takes no objects, and text serves graphs that are cached or exported too."""
    return json.dumps([type(task.system).__name__, *task])


@functools.lru_cache(maxsize=256)
def _from_text(text: str) -> Task:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    name, fields, *others = frozen(json.loads(text))
    return Task(_SYSTEMS[name](*fields), *others)


def _run(task: Task, B: Tensor, x0: Tensor | None, *operands: Tensor) -> Tensor:
    x = torch.empty_like(B)
    if B.is_cpu:
        out, *arrays = [each.numpy(force=True) for each in (x, B, *operands)]
        guess = None if x0 is None else x0.numpy(force=True)
        task.system.solve(task, arrays[0], guess, arrays[1:], out)
        return x
    with device.queued_on(B.device.index, torch.cuda.current_stream(B.device).cuda_stream):
        out, *arrays = map(_device_view, (x, B, *operands))
        guess = None if x0 is None else _device_view(x0)
        task.system.solve(task, arrays[0], guess, arrays[1:], out)
    return x


def _device_view(x: Tensor) -> Array:
    x = x.resolve_conj().resolve_neg()
    strides = tuple([step * x.itemsize for step in x.stride()])
    dtype = str(x.dtype).removeprefix("torch.")
    return device.view(x.data_ptr(), tuple(x.shape), dtype, strides, x)


# Five operands at most, each an argument: vmap's fallback cannot look into a list of tensors.
_OPERANDS = ", ".join(f"Tensor? operand{k}=None" for k in range(5))
torch.library.define(
    "mcsparse::solve",
    f"(str task, Tensor B, Tensor? x0=None, {_OPERANDS}) -> Tensor",
    tags=[torch.Tag.cudagraph_unsafe],  # a solve that can raise waits for the device
)


@torch.library.impl("mcsparse::solve", ("cpu", "cuda"))
def _(text: str, B: Tensor, x0: Tensor | None = None, *operands: Tensor) -> Tensor:
    return _run(_from_text(text), B, x0, *operands)


@torch.library.register_fake("mcsparse::solve")
def _(text: str, B: Tensor, *others: Tensor | None) -> Tensor:
    return torch.empty_like(B)


_operator = torch.ops.mcsparse.solve.default


def _pull_back(library: Any, task: Task, wanted: tuple, g: Any, x: Any, *operands: Any) -> list:
    """The gradients of `B` and of the operands. PyTorch's are the conjugates of cotangents."""
    xp, system = library.xp, task.system
    g, x = g.conj(), x.conj()
    u = library.solve(task.adjoint(), g, None, *operands)
    if task.errors == "nan":
        failed = failed_systems(xp, system, x)
        u, x = confine_failures(xp, system, failed, g, u), xp.where(failed, 0, x)
    u = library.conjugate(u)
    if not any(wanted):
        return [u, *[None] * len(operands)]
    left, right = (x, u) if task.transposed else (u, x)
    return [u, *system.gradients(library, wanted, operands, left, right)]


class _NumPy:
    """As much of a `Library` as `_pull_back` needs for banded systems."""

    xp = np

    def solve(self, task: Task, B: Array, x0: None, *operands: Array) -> Array:
        return task.system.solve(task, B, x0, operands, None)

    def conjugate(self, x: Array) -> Array:
        return x.conj()

    def pad(self, x: Array, before: int, after: int, axis: int) -> Array:
        shape = list(x.shape)
        shape[axis] += before + after
        padded = np.zeros(shape, x.dtype)
        part(padded, before, shape[axis] - after, axis)[...] = x
        return padded


_NUMPY = _NumPy()


def _suits_numpy(task: Task, g: Tensor, saved: tuple[Tensor, ...]) -> bool:
    """Whether a backward pass is small, and neither differentiated nor traced."""
    return (
        type(task.system) is BandedSystem
        and not torch.is_grad_enabled()
        and forward_ad._current_level < 0
        and _are_real_memory(g, *saved)
        and g.is_cpu
        and 0 < g.numel() < _SMALL
    )


def _are_real_memory(*tensors: Tensor) -> bool:
    """False for fake, batched and other wrapped tensors, and while anything records operators."""
    return not (
        any(map(torch._C._dispatch_isTensorSubclassLike, tensors)) or torch.jit.is_tracing()
    )


class _Call:
    """What `_Solve` is told. A tuple would be taken apart by `torch.func`."""

    __slots__ = "library", "task"

    def __init__(self, library: Library, task: Task) -> None:
        self.library, self.task = library, task


class _Solve(torch.autograd.Function):
    """Its arguments are a `_Call`, `B`, `x0` and the operands."""

    @staticmethod
    def forward(*arguments: Any) -> Tensor:
        call, B, x0, *operands = arguments
        task = call.task
        if not (task.system.holds_objects or (x0 is None and _are_real_memory(B, *operands))):
            return _operator(_to_text(task), B, x0, *operands)
        if not B.is_cpu or x0 is not None:
            return _run(task, B, x0, *operands)
        # NumPy's memory costs less than PyTorch's: fewer calls if small, and huge pages if large.
        arrays = [each.numpy(force=True) for each in operands]
        return torch.from_numpy(task.system.solve(task, B.numpy(force=True), None, arrays, None))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.call, _, _, *operands = inputs
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(output, *operands)
        ctx.save_for_forward(output, *operands)

    @staticmethod
    def backward(ctx: Any, g: Tensor | None) -> tuple[Tensor | None, ...]:
        task, saved, wanted = ctx.call.task, ctx.saved_tensors, ctx.needs_input_grad[3:]
        if g is None:
            return (None,) * (2 + len(saved))
        if _suits_numpy(task, g, saved):
            arrays = [each.numpy(force=True) for each in (g, *saved)]
            with np.errstate(all="ignore"):
                found = _pull_back(_NUMPY, task, wanted, *arrays)
            u, *gradients = [each if each is None else torch.from_numpy(each) for each in found]
        else:
            u, *gradients = _pull_back(ctx.call.library, task, wanted, g, *saved)
        return None, u, None, *gradients

    @staticmethod
    def jvp(ctx: Any, _: None, dB: Tensor | None, dx0: Tensor | None, *tangents: Any) -> Tensor:
        library, task = ctx.call.library, ctx.call.task
        # PyTorch turns forward mode off here, which would make `jacfwd(jacfwd(f))` silently wrong.
        with forward_ad._set_fwd_grad_enabled(True):
            x, *operands = (forward_ad.unpack_dual(each).primal for each in ctx.saved_tensors)
            change = torch.zeros_like(x) if dB is None else dB
            if any(each is not None for each in tangents):
                product = task.system.multiply(library, tangents, operands, x, task.transposed)
                change = change - product
            return library.solve(task.tangent(), change, None, *operands)

    @staticmethod
    def vmap(info: Any, axes: tuple, call: _Call, *arrays: Tensor | None) -> tuple[Tensor, int]:
        return call.library.solve(
            call.task, *batch_first(torch, info.batch_size, arrays, axes[1:])
        ), 0


class _UntransformedSolve(_Solve):
    """The form that `torch.func` refuses, whose `apply` does not inspect a signature each time."""

    setup_context = torch.autograd.Function.setup_context

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        x = _Solve.forward(*arguments)
        _Solve.setup_context(ctx, arguments, x)
        return x


def solve(library: Library, task: Task, B: Tensor, x0: Tensor | None, *operands: Tensor) -> Tensor:
    """See `Library.solve`. Each layer costs as much as a small solve, so it takes the fewest."""
    call = _Solve.forward
    if torch.is_grad_enabled() and any(each.requires_grad for each in (B, *operands)):
        task, call = Task(*task[:-1], is_differentiated=True), _UntransformedSolve.apply
    elif forward_ad._current_level >= 0 or x0 is not None:
        call = _UntransformedSolve.apply
    if torch._C._are_functorch_transforms_active():
        call = _Solve.apply
    return call(_Call(library, task), B, x0, *operands)


def register_gradient(library: Library) -> None:
    """Give the rule to the bare operator too, which is all that an exported program keeps."""

    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        text, B, x0, *operands = inputs
        given = [each for each in operands if each is not None]
        _Solve.setup_context(ctx, (_Call(library, _from_text(text)), B, x0, *given), output)

    torch.library.register_autograd("mcsparse::solve", _Solve.backward, setup_context=setup_context)
