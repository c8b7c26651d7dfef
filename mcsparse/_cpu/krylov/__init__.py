"""The primitives that the Krylov methods are written in, for the CPU."""

from mcsparse._cpu.krylov.split import SplitSystem, Splitting, separator_size, split
from mcsparse._cpu.krylov.system import System

__all__ = ["SplitSystem", "Splitting", "System", "separator_size", "split"]
