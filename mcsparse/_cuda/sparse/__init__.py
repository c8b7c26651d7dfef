"""The GPU's sparse kernels. `mcsparse._sparse.interface` says what each name must do."""

from mcsparse._cuda.sparse.color import multicolor
from mcsparse._cuda.sparse.pattern import are_equal, has_nonzero, is_canonical
from mcsparse._cuda.sparse.plan import PatternPlan
from mcsparse._cuda.sparse.rearrange import gather, locate, lower_triangle, mirror, permute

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
]
