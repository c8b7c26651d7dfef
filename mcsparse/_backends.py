"""Which back end owns an argument. No GPU package is imported until a GPU array arrives."""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

import numpy as np

_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA, kDLCUDAManaged


class Backend:
    """An array library together with the kernels that work on its arrays."""

    def __init__(self, kernel_package: str, array_module: str, sparse_module: str) -> None:
        self._kernel_package = kernel_package
        self._array_module = array_module
        self._sparse_module = sparse_module

    @functools.cached_property
    def xp(self) -> ModuleType:
        """`numpy` or `cupy`."""
        return self._import(self._array_module)

    @functools.cached_property
    def sparse(self) -> ModuleType:
        """`scipy.sparse` or `cupyx.scipy.sparse`."""
        return self._import(self._sparse_module)

    @functools.cache  # noqa: B019 (the two instances live for ever)
    def kernels(self, area: str) -> ModuleType:
        """The "sparse", "banded" or "vectors" kernels, named alike on each back end."""
        return self._import(f"{self._kernel_package}.{area}")

    def to_host(self, array: Any) -> np.ndarray:
        """A NumPy array with the contents of one of this back end's arrays."""
        return array if isinstance(array, np.ndarray) else array.get()

    def _import(self, name: str) -> ModuleType:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if self is CPU:
                raise
            raise ImportError(
                f"GPU arrays need {error.name}, which is not installed; install mcsparse with "
                "its 'cuda12' or 'cuda13' extra, whichever matches your CUDA version"
            ) from error


CPU = Backend("mcsparse._cpu", "numpy", "scipy.sparse")
CUDA = Backend("mcsparse._cuda", "cupy", "cupyx.scipy.sparse")


def is_on_device(value: Any) -> bool:
    """Whether `value` is a dense or sparse CUDA array."""
    if isinstance(value, np.ndarray):
        return False
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    device_sparse = sys.modules.get("cupyx.scipy.sparse")
    return device_sparse is not None and device_sparse.issparse(value)


def require_untraced(value: Any, name: str) -> None:
    """Refuse what PyTorch or JAX is differentiating or compiling, rather than cut its graph."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch is not None and isinstance(value, torch.Tensor):
        if value.requires_grad or torch.autograd.forward_ad.unpack_dual(value).tangent is not None:
            raise TypeError(
                f"{name} is a tensor that needs gradients; use the functions of mcsparse.torch, "
                f"or pass {name}.detach()"
            )
    elif jax is not None and isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} is a JAX tracer; use the functions of mcsparse.jax")


def backend_of(**arguments: Any) -> Backend:
    """The back end that holds all the named arguments. Scalars and None suit either."""
    on_device = []
    for name, value in arguments.items():
        if value is not None and type(value) is not np.ndarray:
            require_untraced(value, name)
            if is_on_device(value):
                on_device.append(name)
    if not on_device:
        return CPU
    for name, value in arguments.items():
        if name not in on_device and value is not None and not np.isscalar(value):
            raise TypeError(
                f"{on_device[0]} is on the GPU but {name} is on the host; "
                f"move one of them, for example with cupy.asarray({name})"
            )
    return CUDA
