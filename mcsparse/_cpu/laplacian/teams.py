"""A spinning team for the length of one call."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcsparse._cpu.parallel.team import Team


@contextmanager
def team_of(n_threads: int) -> Iterator[Team | None]:
    """A team that is dismissed afterwards, or None for one thread."""
    team = Team(0, False, n_threads) if n_threads > 1 else None
    try:
        yield team
    finally:
        if team is not None:
            team.dismiss()
