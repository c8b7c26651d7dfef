"""The few instructions that Triton's language lacks. tests/cuda has stand-ins for them."""

from collections.abc import Sequence

import triton.language as tl

from mcsparse._cuda.banded.tracing import Value, call

_REGISTERS = {
    "fp32": ("f32", "f"),
    "fp64": ("f64", "d"),
    "int32": ("b32", "r"),
    "int64": ("b64", "l"),
}


def first_threads(count: Value) -> Value:
    """A scalar condition that holds in the first `count` threads, so that whole warps can idle.

    The branch that it guards must hold no barrier, and nothing may come between it and the next.
    """
    return _assemble("mov.u32 $0, %tid.x;", ["=r"], (), (tl.int32,), pure=True)[0] < count


def any_thread(condition: Value, shared: Value) -> Value:
    """A barrier, and as a scalar, whether `condition` holds in any thread.

    Triton cannot see that all threads agree, so the answer passes through the word before `shared`.
    """
    text = "{ .reg .pred p; bar.red.or.pred p, 0, $1; selp.b32 $0, 1, 0, p; "
    text += "st.shared.b32 [$2 + -4], $0; }"
    _assemble(text, ["=&r", "b", "r"], (condition, shared), (tl.int32,))
    return load_shared(shared, -4, tl.int32, 1)[0] > 0


def shared_memory() -> Value:
    """The address of the launch's `shared_bytes`, which follow static shared memory. Call once."""
    text = "{ .shared .align 16 .b8 anchor[16]; mov.u32 $0, anchor; }"
    return _assemble(text, ["=r"], (), (tl.int32,))[0] + 16


def load_shared(address: Value, offset: int, dtype: tl.dtype, count: int) -> tuple[Value, ...]:
    """One real or two. Triton's shared memory takes no address that a thread computes."""
    kind, real = _REGISTERS[dtype.name]
    vector, targets = ("", "$0") if count == 1 else (".v2", "{$0, $1}")
    text = f"ld.shared{vector}.{kind} {targets}, [${count} + {offset}];"
    return _assemble(text, [f"={real}"] * count + ["r"], (address,), (dtype,) * count)


def store_shared(address: Value, offset: int, values: Sequence[Value], mask: Value | None) -> None:
    kind, real = _REGISTERS[values[0].dtype.name]
    vector, sources = ("", "$2") if len(values) == 1 else (".v2", "{$2, $3}")
    text = f"st.shared{vector}.{kind} [$1 + {offset}], {sources};"
    registers, inputs = ["=r", "r"] + [real] * len(values), [address, *values]
    if mask is not None:
        text, registers, inputs = f"@${len(registers)} {text}", [*registers, "b"], [*inputs, mask]
    _assemble(text, registers, inputs, (tl.int32,))


def raise_to(address: Value, value: Value, mask: Value) -> None:
    """An atomic maximum of int32s, in shared memory if the address is int32, else in global."""
    space, register = ("shared", "r") if address.dtype.is_int32() else ("global", "l")
    text = f"@$3 red.{space}.max.s32 [$1], $2;"
    _assemble(text, ["=r", register, "r", "b"], (address, value, mask), (tl.int32,))


def start_copy(target: Value, source: Value, size: int, exists: Value, mask: Value | None) -> None:
    """Start to copy `size` bytes from global to shared memory, or zeros unless it `exists`."""
    text = f"cp.async.ca.shared.global [$1], [$2], {size}, $3;"
    registers, inputs = ["=r", "r", "l", "r"], [target, source, exists.to(tl.int32) * size]
    if mask is not None:
        text, registers, inputs = f"@$4 {text}", [*registers, "b"], [*inputs, mask]
    _assemble(text, registers, inputs, (tl.int32,))


def finish_copies() -> None:
    """Wait for the copies that this thread has started."""
    _assemble("cp.async.wait_all;", ["=r"], (), (tl.int32,))


def prefetch(address: Value, mask: Value) -> None:
    """Start to bring the sector at this global address into the cache."""
    _assemble("@$2 prefetch.global.L2 [$1];", ["=r", "l", "b"], (address, mask), (tl.int32,))


def estimate(function: str, x: Value) -> Value:
    """About 20 bits of "rcp" or "rsqrt" of `x`, with no branch. Subnormal numbers count as 0."""
    kind, real = _REGISTERS[x.dtype.name]
    text = f"{function}.approx.ftz.{kind} $0, $1;"
    return _assemble(text, [f"={real}", real], (x,), (x.dtype,), pure=True)[0]


def pinned(x: Value) -> Value:
    """A copy of `x`, computed here and not later, that the compiler cannot trace back to `x`."""
    kind, register = _REGISTERS[x.dtype.name]
    return _assemble(f"mov.{kind} $0, $1;", [f"={register}", register], (x,), (x.dtype,))[0]


def issue_loads() -> None:
    """Start all earlier loads before any later arithmetic.

    The assembler would hold loads back to save registers, and then wait for each in turn. It moves
    nothing across this loop, which runs once.
    """
    text = "{ .reg .pred p; L: bar.warp.sync -1; mov.u32 $0, %nctaid.y; setp.eq.u32 p, $0, 0; "
    _assemble(text + "@p bra.uni L; }", ["=r"], (), (tl.int32,))


def _assemble(
    text: str, registers: list[str], inputs: Sequence, outputs: tuple, pure: bool = False
) -> tuple:
    return call(tl.inline_asm_elementwise, text, ",".join(registers), inputs, outputs, pure, 1)
