"""The CPU's sparse kernels. `mcsparse._sparse.interface` says what each name must do."""

from collections.abc import Callable

from mcsparse._cpu import isa
from mcsparse._cpu.sparse.plan import Plan
from mcsparse._cpu.sparse.rearrange import gather, locate, lower_triangle, mirror, permute
from mcsparse._cpu.sparse.substitution import substitute
from mcsparse._sparse.ordering import multicolor


def _from_pattern(name: str) -> Callable[..., bool]:
    return lambda *arguments: getattr(isa.load("mcsparse._cpu.sparse.pattern"), name)(*arguments)


are_equal, has_nonzero, is_canonical = map(
    _from_pattern, ("are_equal", "has_nonzero", "is_canonical")
)

__all__ = [
    "Plan",
    "are_equal",
    "gather",
    "has_nonzero",
    "is_canonical",
    "locate",
    "lower_triangle",
    "mirror",
    "multicolor",
    "permute",
    "substitute",
]
