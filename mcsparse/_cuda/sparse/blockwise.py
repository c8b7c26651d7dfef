"""For kernels in which nothing waits, so that a program can take a plain block of indices."""

import triton
import triton.language as tl

from mcsparse._cuda.launch import ceil_div

BLOCK = tl.constexpr(1024)


def blocks(size: int) -> int:
    """The grid for a kernel whose programs each take one `block_of_indices`."""
    return ceil_div(size, BLOCK.value)


@triton.jit
def block_of_indices() -> tl.tensor:
    return tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def first_at_least(
    values: tl.tensor, low: tl.tensor, high: tl.tensor, target: tl.tensor, order: tl.tensor = None
) -> tl.tensor:
    """Where `target` is or would be in each sorted stretch ``values[order][low:high]``."""
    longest = tl.max(high - low)
    while longest > 0:
        middle = low + (high - low) // 2
        place = middle if order is None else tl.load(order + middle, low < high, other=0)
        is_left = tl.load(values + place, low < high, other=0) < target
        low, high = (
            tl.where(is_left & (low < high), middle + 1, low),
            tl.where(is_left, high, middle),
        )
        longest //= 2
    return low


@triton.jit
def raise_flag(flag: tl.tensor, condition: tl.tensor) -> None:
    tl.store(flag, 1, tl.max(condition.to(tl.int32)) != 0)
