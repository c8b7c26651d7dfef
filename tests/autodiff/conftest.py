import pytest

import mcsparse


@pytest.fixture
def solvers_built(monkeypatch):
    """A list that gains an item for each sparse solver that is set up. None may be left kept."""
    from mcsparse._autodiff import reuse

    built, build = [], mcsparse.linear_solver

    def counted(A, **keywords):
        built.append(keywords)
        return build(A, **keywords)

    monkeypatch.setattr(mcsparse, "linear_solver", counted)
    monkeypatch.setattr(reuse, "_entries", [])
    yield built
    assert not reuse._entries
