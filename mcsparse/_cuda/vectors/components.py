"""Connected components, by hooking and pointer jumping (Shiloach and Vishkin 1982)."""

from types import ModuleType

import numpy as np

from mcsparse._arguments import Array


def label_components(xp: ModuleType, n: int, tails: Array, heads: Array) -> Array:
    """For each of `n` vertices, the first of its component."""
    labels = xp.arange(n, dtype=np.int32)
    while len(tails):
        xp.minimum.at(labels, xp.maximum(tails, heads), xp.minimum(tails, heads))
        while True:
            before = labels[labels]
            labels = before[before]
            if (labels == before).all():
                break
        tails, heads = labels[tails], labels[heads]
        joins = xp.flatnonzero(tails != heads)
        tails, heads = tails[joins], heads[joins]
    return labels
