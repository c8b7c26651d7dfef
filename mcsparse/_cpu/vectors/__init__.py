"""The CPU's vector kernels. `mcsparse._krylov.interface` says what each must do."""

from mcsparse._cpu.vectors.system import System, Vectors

__all__ = ["System", "Vectors"]
