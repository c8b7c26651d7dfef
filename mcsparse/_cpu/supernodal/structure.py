"""The shape of a factor before any values are known, and its division into tasks."""

from typing import NamedTuple

import numpy as np

from mcsparse._cpu.supernodal import symbolic

# Supernodes are merged while they store at most this many zeros, plus this share of their entries.
_FREE_ZEROS = 16
_ZERO_SHARE = 0.08


class Supernodes(NamedTuple):
    """Runs of columns of the complete factor that share their rows."""

    order: np.ndarray  # the column of A at each place
    starts: np.ndarray  # each one's first column, and then n
    heights: np.ndarray  # its rows below the diagonal block
    parents: np.ndarray  # in the elimination tree; -1 for a root
    entries: int  # under the diagonal
    products: float  # the multiplications that make one triangle

    @classmethod
    def find(
        cls,
        graph: tuple[np.ndarray, np.ndarray],
        order: np.ndarray,
        may_reorder: bool,
        partners: np.ndarray | None = None,
    ) -> "Supernodes":
        """For a symmetric pattern. If it may, this changes `order` to one of the same fill."""
        order = order.astype(np.int32)
        starts, heights, parents = symbolic.find_supernodes(
            *graph, order, partners, may_reorder, _FREE_ZEROS, _ZERO_SHARE
        )
        widths = widths_of(starts)
        entries = dot(widths, heights + (widths - 1) / 2)
        products = dot(widths, heights * (heights + widths) + widths**2 / 3) / 2
        return cls(order, starts, heights, parents, int(entries), products)


class Layout(NamedTuple):
    """Supernodes cut into panels. Dropping can only lower the heights."""

    starts: np.ndarray
    heights: np.ndarray
    parents: np.ndarray
    lowest: np.ndarray  # the first panel of each one's subtree
    owners: np.ndarray  # the panel of each column
    max_width: int
    max_height: int

    @classmethod
    def of(cls, supernodes: Supernodes, max_width: int) -> "Layout":
        return cls(*symbolic.split_supernodes(*supernodes[1:4], max_width))


def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Not by BLAS, whose threads would go on spinning on the cores that ours are about to use."""
    return float((a * b).sum())


def widths_of(starts: np.ndarray) -> np.ndarray:
    return (starts[1:] - starts[:-1]).astype(float)


def cut_tasks(
    lowest: np.ndarray, work: np.ndarray, subtree_work: float, chain_work: float
) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of the tasks, and a level for each that is above those of the tasks under it."""
    work_before = np.zeros(len(work) + 1)
    np.cumsum(work, out=work_before[1:])
    return symbolic.cut_tasks(lowest, work_before, subtree_work, chain_work)


def queue_by(levels: np.ndarray) -> np.ndarray:
    """The order in which threads draw tasks."""
    return np.argsort(levels, kind="stable").astype(np.int32)
