"""The CPU's sparse kernels. `mcsparse._sparse.interface` says what each name must do."""

from mcsparse._cpu.graph.coloring import multicolor
from mcsparse._cpu.sparse.pattern_dispatch import are_equal, has_nonzero, is_canonical
from mcsparse._cpu.sparse.plan import PatternPlan
from mcsparse._cpu.sparse.rearrange import gather, locate, lower_triangle, mirror, permute
from mcsparse._cpu.sparse.substitution import substitute

__all__ = [
    "PatternPlan",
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
