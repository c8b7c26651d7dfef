"""The GPU's Krylov primitives. `mcsparse._krylov.interface` says what each must do."""

from mcsparse._cuda.krylov.system import System

__all__ = ["System"]
