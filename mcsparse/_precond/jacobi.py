"""The inverse of the diagonal."""

from mcsparse._krylov.interface import Traits
from mcsparse._operators.algebra import Diagonal


def jacobi(traits: Traits) -> Diagonal:
    """A typical entry stands in for each zero on the diagonal."""
    return Diagonal(1 / traits.pivots)
