"""Pickles: what they name, and what damage does to them."""

import itertools
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import mcsparse
from mcsparse import _stored

FOLDER = Path(__file__).with_name("pickles")
LINE = sp.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(4, 4))
A, B = sp.kronsum(LINE, LINE, format="csr"), np.arange(16.0)

OPERATORS = {
    "ic": lambda: mcsparse.ichol0(A, ordering="rcm"),
    "ilu": lambda: mcsparse.ilu(A[::-1], matching=True),
    "triangle": lambda: mcsparse.ilu0(A, ordering="amd").split()[0],
    "algebra": lambda: 2 * mcsparse.ilu0(A).T + mcsparse.ichol0(A),
}


def array_bytes(stream):
    """The position of each byte of array data in a pickle."""
    steps = list(pickletools.genops(stream))
    for (_, value, _), (_, _, stop) in itertools.pairwise(steps):
        if isinstance(value, bytes | bytearray) and len(value) > 8:
            yield from range(stop - len(value), stop)


def flipped(stream, position, bit):
    return stream[:position] + bytes([stream[position] ^ 1 << bit]) + stream[position + 1 :]


@pytest.mark.parametrize("make", OPERATORS.values(), ids=OPERATORS)
def test_a_pickle_names_the_loader_alone(make):
    stream = pickle.dumps(M := make())
    words = {value for _, value, _ in pickletools.genops(stream) if isinstance(value, str)}
    assert {word for word in words if "mcsparse" in word} == {"mcsparse._stored"}
    assert_array_equal(pickle.loads(stream) @ B, M @ B)


@pytest.mark.parametrize("make", OPERATORS.values(), ids=OPERATORS)
def test_any_flipped_bit_in_an_array_is_an_error(make, rng):
    stream = pickle.dumps(make())
    for position in rng.choice(list(array_bytes(stream)), 100):
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(flipped(stream, position, int(rng.integers(8))))


def test_format_1_has_no_checksum_but_its_indices_are_checked():
    stream, n_refused = (FOLDER / "sparse-1.pickle").read_bytes(), 0
    for position in list(array_bytes(stream))[::7]:
        try:
            stored = pickle.loads(flipped(stream, position, 5))
        except ValueError as error:
            n_refused += "damaged" in str(error)
        else:
            assert all((stored[name] @ B[:9]).shape == (9,) for name in ("ic", "ilu", "triangle"))
    assert n_refused > 50


@pytest.mark.parametrize("make", OPERATORS.values(), ids=OPERATORS)
def test_read_only_buffers_serve(make):
    """Dask sends arrays outside the pickle, and they may arrive read-only."""
    buffers = []
    stream = pickle.dumps(M := make(), 5, buffer_callback=buffers.append)
    assert_array_equal(pickle.loads(stream, buffers=map(bytes, buffers)) @ B, M @ B)


def test_the_fixture_of_format_2_opens_whole():
    stored = pickle.loads((FOLDER / "all-2.pickle").read_bytes())
    for M, result in stored["operators"].values():
        assert_allclose(M @ B, result, rtol=1e-6)
        if hasattr(M, "refactor"):
            error = abs(M.refactor(4 * A) @ (4 * A @ B) - B).max()
            assert error < 0.7 * B.max()
    for factor, b, x in stored["banded"].values():
        assert_allclose(factor.solve(b), x, atol=1e-13)
    colored = mcsparse.ilu0(A, analysis=stored["analysis"])
    assert_array_equal(colored @ B, mcsparse.ilu0(A, ordering="color") @ B)
    assert_allclose(A @ stored["solution"].x, B, atol=1e-6)
    assert_allclose(A @ mcsparse.solve(A, B, M=stored["solution"].M).x, B, atol=1e-6)


def test_each_stored_type_has_a_fixture():
    steps = pickletools.genops((FOLDER / f"all-{_stored.FORMAT}.pickle").read_bytes())
    words = {value for _, value, _ in steps if isinstance(value, str)}
    assert set(_stored._TYPES) <= words
    assert {word for word in words if word.startswith(("mcsparse", "scipy"))} == {_stored.__name__}
