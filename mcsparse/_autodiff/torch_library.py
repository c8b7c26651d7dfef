"""PyTorch's tensors as a `Library`: checking and converting them, and a few array operations."""

from typing import Any

import numpy as np
import torch

from mcsparse._arguments import as_array, value_dtype
from mcsparse._autodiff import torch_operation

_KERNEL_DTYPES: dict[torch.dtype, np.dtype] = {
    torch.float32: np.dtype("float32"),
    torch.float64: np.dtype("float64"),
    torch.complex64: np.dtype("complex64"),
    torch.complex128: np.dtype("complex128"),
}
_PYTHON_SCALARS = bool, int, float, complex


class Torch:
    """See `Library`."""

    xp = torch
    pads_matrices = False
    solve = torch_operation.solve

    def arrays(self, values: dict[str, Any], indices: dict[str, Any]) -> list[torch.Tensor]:
        given = list(values.values())
        last = given[-1]
        if not indices and _is_plain(last) and last.dtype in _KERNEL_DTYPES:
            dtype, device = last.dtype, last.device
            if all([_is_plain(x) and x.dtype is dtype and x.device == device for x in given]):  # noqa: C419
                return given  # the usual call: tiny solves would spend most of their time below
        named = {name: _tensor_or_scalar(value, name) for name, value in (values | indices).items()}
        for name in indices:
            if _numpy_dtype(named[name]).kind not in "iu" and named[name].numel():
                raise TypeError(f"{name} has dtype {named[name].dtype}; it must hold integers")
        device = _common_device(named)
        operands = [named[name] for name in values]
        dtypes = [_numpy_dtype(x) if isinstance(x, torch.Tensor) else x for x in operands]
        dtype = getattr(torch, value_dtype(*dtypes).name)
        integers = [named[name] for name in indices]
        integers = [x if x.dtype is torch.int32 else x.long() for x in integers]
        return [_converted(x, dtype, device) for x in operands] + integers

    def sparse_parts(self, A: Any) -> tuple[str, tuple[torch.Tensor, ...]] | None:
        layout = getattr(A, "layout", None)
        if layout is torch.sparse_csr:
            return "csr", (A.values(), A.col_indices(), A.crow_indices())
        if layout is torch.sparse_coo:
            A = A.coalesce()
            return "coo", (A.values(), A.indices()[0], A.indices()[-1])
        return None

    def conjugate(self, x: torch.Tensor) -> torch.Tensor:
        return x.conj().resolve_conj()

    def pad(self, x: torch.Tensor, before: int, after: int, axis: int) -> torch.Tensor:
        return torch.nn.functional.pad(x, (0, 0) * (-1 - axis) + (before, after))

    def take_rows(self, x: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        if rows.ndim == 1 and x.ndim == 2 and x.shape[1] == 1:
            return x[:, 0].index_select(0, rows)[:, None]  # several times as fast as a gather
        batch = torch.broadcast_shapes(x.shape[:-2], rows.shape[:-1])
        return x.expand(*batch, -1, -1).gather(-2, _row_index(rows, batch, x.shape[-1]))

    def add_rows(self, x: torch.Tensor, rows: torch.Tensor, n: int) -> torch.Tensor:
        batch, k = torch.broadcast_shapes(x.shape[:-2], rows.shape[:-1]), x.shape[-1]
        total = x.new_zeros((*batch, n, k))
        return total.scatter_add(-2, _row_index(rows, batch, k), x.expand(*batch, -1, -1))


def _row_index(rows: torch.Tensor, batch: torch.Size, columns: int) -> torch.Tensor:
    return rows.long()[..., None].expand(*batch, -1, columns)


def _is_plain(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout is torch.strided


def _tensor_or_scalar(value: Any, name: str) -> Any:
    if type(value) in _PYTHON_SCALARS or _is_plain(value):
        return value
    if isinstance(value, torch.Tensor):
        raise TypeError(f"{name} is sparse but must be dense; pass {name}.to_dense()")
    array = as_array(value, name)
    # A copy, since PyTorch cannot see a NumPy array change between the passes.
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))


def _numpy_dtype(x: torch.Tensor) -> np.dtype:
    if x.dtype in _KERNEL_DTYPES:
        return _KERNEL_DTYPES[x.dtype]
    if x.dtype.is_floating_point or x.dtype.is_complex:  # half precision, or less
        return np.dtype(np.complex64 if x.dtype.is_complex else np.float32)
    return np.dtype(str(x.dtype).removeprefix("torch."))


def _common_device(named: dict[str, Any]) -> torch.device:
    """As in PyTorch itself, a scalar on the host suits any device."""
    placed = [
        (name, x.device)
        for name, x in named.items()
        if isinstance(x, torch.Tensor) and (x.ndim or not x.is_cpu)
    ]
    first, device = placed[0] if placed else ("", torch.device("cpu"))
    for name, other in placed:
        if other != device:
            raise TypeError(f"{first} is on {device} but {name} is on {other}; move one with .to()")
    if device.type not in ("cpu", "cuda", "meta"):
        raise TypeError(f"{first} is on {device}; it must be on the CPU or a CUDA device")
    return device


def _converted(x: Any, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if isinstance(x, torch.Tensor):
        return x.to(device, dtype)
    return torch.full((), x, dtype=dtype, device=device)
