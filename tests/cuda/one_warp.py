"""Stand-ins for the instructions in `sparse.warps`, which Triton's interpreter cannot run.

A program is one warp here, and what differs between its lanes is a tensor.
"""

import contextlib
from unittest import mock

import numpy as np
import triton
import triton.language as tl

from mcsparse._cuda.sparse import color, eliminate, levels, sweep, warps


@triton.jit
def lane():
    return tl.arange(0, 32)


@triton.jit
def warp():
    return tl.full((), 0, tl.int32)


@triton.jit
def team():
    return tl.full((), 1, tl.int32)


@triton.jit
def _spread(value):
    return tl.broadcast(value, lane())[0]


@triton.jit
def any_lane(condition):
    return maximum(condition.to(tl.int32)) != 0


@triton.jit
def maximum(value):
    return tl.max(_spread(value))


@triton.jit
def shuffle(value, source, MODE):
    if MODE == "bfly":
        source ^= lane()
    return tl.gather(_spread(value), _spread(source) & 31, 0)


@triton.jit
def synchronize():
    pass


def trap(condition):
    assert not condition


@triton.jit
def read(address, mask, other, SCOPE):
    return tl.load(_spread(address), _spread(mask), _spread(other))


def poll(addresses, values, masks, SCOPE):
    """Programs run in turn here, so a result that is not there yet would never come."""
    for value, mask in zip(values, masks, strict=True):
        leading = value.handle.data.view(np.int32).reshape(32, -1)[:, -1]
        assert not (mask.handle.data & (leading == -1)).any()
    return values


@triton.jit
def write(address, value, mask):
    tl.store(_spread(address), _spread(value), _spread(mask))


@triton.jit
def write_minimum(address, value, mask):
    lowest = tl.min(tl.where(mask, value, -1).to(tl.uint32))
    tl.atomic_min(address.to(tl.pointer_type(tl.uint32)), lowest)


@contextlib.contextmanager
def installed():
    functions = lane, warp, team, any_lane, maximum, shuffle, synchronize, read
    functions += poll, trap, write, write_minimum
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(warps, **{f.__name__: f for f in functions}))
        for module in color, eliminate, levels, sweep:
            stack.enter_context(mock.patch.object(module, "TEAM", 1))
        yield
