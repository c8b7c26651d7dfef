"""How many threads a factorization can keep busy."""

from mcsparse._cpu.sparse.layout import Layout

_UPDATES_PER_THREAD = 400_000
_UPDATES_PER_BAND = 50_000
# In updates, for each index that a layout stores. Beyond the cache an update takes longer.
_PLANNING_COST, _UNCACHED_PLANNING_COST = 12, 5
_CACHED_ENTRIES = 1_000_000


def count_shares(lower: Layout, schedule: str, is_first: bool) -> int:
    if schedule == "serial":
        return 1
    shares = _updates(lower) // _UPDATES_PER_THREAD
    if schedule == "levels":
        return max(shares, 2)
    cost = _PLANNING_COST if lower.n_entries < _CACHED_ENTRIES else _UNCACHED_PLANNING_COST
    if is_first and _updates(lower) < cost * lower.stream_size:
        return 1  # planning the tasks would pay only over several factorizations
    return shares


def band_suits_threads(lower: Layout) -> bool:
    """Threads hand over results several times in each band, which a 2-D grid cannot repay."""
    return lower.mean_bandwidth * _updates(lower) > _UPDATES_PER_BAND * lower.n


def _updates(lower: Layout) -> int:
    return (lower.n_entries + 2 * lower.n) ** 2 // lower.n
