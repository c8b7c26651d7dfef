"""Choose among the builds of a kernel module, one per instruction set."""

import functools
import importlib
import importlib.util
import os
from typing import Any

from mcsparse._arguments import check_choice

try:
    from mcsparse._cpu.cpuid import instruction_sets
except ModuleNotFoundError as error:
    raise ImportError(
        f"mcsparse was imported from {os.path.dirname(os.path.dirname(__file__))}, which holds no "
        "compiled kernels. If that is the source tree, run `pip install .` and start Python "
        "from another folder, or with `python -P`."
    ) from error

SUPPORTED = instruction_sets()


def select(name: str) -> None:
    """Use no instruction set wider than `name` from now on."""
    global selected
    check_choice(name, "MCSPARSE_ISA", SUPPORTED)
    selected = name
    load.cache_clear()


@functools.cache
def load(module: str, widest: str = "avx512") -> Any:
    """The widest allowed build of `module`, such as ``mcsparse._cpu.sparse.sweep``."""
    allowed = SUPPORTED[: SUPPORTED.index(selected) + 1]
    if widest in allowed:
        allowed = allowed[: allowed.index(widest) + 1]
    built = [name for name in allowed[1:] if importlib.util.find_spec(f"{module}_{name}")]
    return importlib.import_module(f"{module}_{built[-1] if built else 'baseline'}")


selected = ""
select(os.environ.get("MCSPARSE_ISA") or SUPPORTED[-1])
