"""Programs whose warps run apart, each at its own pace.

Triton's tensors would tie a program's warps together with barriers. So these kernels hold scalars
only, which Triton keeps in each thread, and which differ once they derive from `lane` or `warp`.
Whatever crosses lanes or writes memory must go through this module, and branches must be uniform
within a warp.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import num_warps

WARP_BITS = tl.constexpr(5)
WARP = tl.constexpr(32)
# Far more polls than a result needs. After them a kernel traps, which CUDA reports as an error.
PATIENCE = tl.constexpr(2**31 - 1)


@triton.constexpr_function
def _register(dtype: tl.dtype) -> str:
    return {"fp32": "f", "fp64": "d", "int32": "r"}[dtype.name]


@triton.constexpr_function
def _text(template: str, *fields: object) -> str:
    return template.format(*fields)


@triton.jit
def lane() -> tl.tensor:
    return tl.inline_asm_elementwise("mov.u32 $0, %laneid;", "=r", [], tl.int32, True, 1)


@triton.jit
def member(bits: tl.tensor) -> tl.tensor:
    """The lane's place in its group of ``2**bits``."""
    return lane() & ((1 << bits) - 1)


@triton.jit
def warp() -> tl.tensor:
    """The shuffle shows the assembler that all lanes agree."""
    thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)
    return shuffle(thread >> WARP_BITS, tl.full((), 0, tl.int32), "idx")


@triton.jit
def team() -> tl.tensor:
    """How many warps the program has."""
    return tl.full((), num_warps(), tl.int32)


@triton.jit
def any_lane(condition: tl.tensor) -> tl.tensor:
    text: tl.constexpr = "vote.sync.any.pred $0, $1, -1;"
    return tl.inline_asm_elementwise(text, "=b,b", [condition], tl.int1, False, 1)


@triton.jit
def maximum(value: tl.tensor) -> tl.tensor:
    """Of an int32, over the lanes."""
    text: tl.constexpr = "redux.sync.max.s32 $0, $1, -1;"
    return tl.inline_asm_elementwise(text, "=r,r", [value], tl.int32, False, 1)


@triton.jit
def shuffle(value: tl.tensor, source: tl.tensor, MODE: tl.constexpr) -> tl.tensor:
    """The value in lane `source` modulo 32 ("idx"), or in lane ``lane() ^ source`` ("bfly")."""
    template: tl.constexpr = (
        "shfl.sync.{0}.b32 $0, $1, $2, 31, -1;"
        if value.dtype.primitive_bitwidth == 32
        else "{{ .reg .b32 a, b; mov.b64 {{a, b}}, $1; shfl.sync.{0}.b32 a, a, $2, 31, -1; "
        "shfl.sync.{0}.b32 b, b, $2, 31, -1; mov.b64 $0, {{a, b}}; }}"
    )
    text: tl.constexpr = _text(template, MODE)
    registers: tl.constexpr = _text("={0},{0},r", _register(value.dtype))
    return tl.inline_asm_elementwise(text, registers, [value, source], value.dtype, False, 1)


@triton.jit
def synchronize() -> None:
    """Let each lane see what the others have written."""
    tl.inline_asm_elementwise("bar.warp.sync -1;", "=r", [], tl.int32, False, 1)


@triton.jit
def trap(condition: tl.tensor) -> None:
    """End the kernel with an error."""
    tl.inline_asm_elementwise("@$1 trap;", "=r,b", [condition], tl.int32, False, 1)


@triton.jit
def read(address: tl.tensor, mask: tl.tensor, other: tl.tensor, SCOPE: tl.constexpr) -> tl.tensor:
    """Scope "gpu" sees the writes of any program; "cta" is faster, but may see only this one's."""
    width: tl.constexpr = other.dtype.primitive_bitwidth
    text: tl.constexpr = _text("@$2 ld.relaxed.{}.global.b{} $0, [$1];", SCOPE, width)
    registers: tl.constexpr = _text("={},l,b,0", _register(other.dtype))
    operands = address.to(tl.int64), mask, other
    return tl.inline_asm_elementwise(text, registers, operands, other.dtype, False, 1)


@triton.jit
def poll(addresses: tl.tuple, values: tl.tuple, masks: tl.tuple, SCOPE: tl.constexpr) -> tl.tuple:
    """`read` each masked value again while its leading 32 bits are all set.

    The compiler's own loop is twice as long, and takes issue slots from the warps that have work.
    """
    dtype: tl.constexpr = values[0].dtype
    text: tl.constexpr = _poll_text(len(values), dtype.primitive_bitwidth, SCOPE)
    registers: tl.constexpr = _poll_registers(len(values), _register(dtype))
    operands = [address.to(tl.int64) for address in addresses] + masks + values
    return tl.inline_asm_elementwise(text, registers, operands, [v.dtype for v in values], False, 1)


@triton.constexpr_function
def _poll_text(count: int, width: int, scope: str) -> str:
    leading = "mov.b64 {low, high}, $%d; " if width == 64 else "mov.b32 high, $%d; "
    check = "".join(f"{leading % i}setp.eq.and.s32 p{i}, high, -1, p{i}; " for i in range(count))
    check += "mov.pred q, p0; " + "".join(f"or.pred q, q, p{i}; " for i in range(1, count))
    check += "vote.sync.any.pred q, q, -1; "
    return (
        f"{{ .reg .pred p<{count}>, q, more; .reg .b32 low, high, left; "
        + f"mov.b32 left, {PATIENCE.value}; "
        + "".join(f"mov.pred p{i}, ${2 * count + i}; " for i in range(count))
        + f"{check}@!q bra.uni DONE; AGAIN: "
        + "".join(
            f"@p{i} ld.relaxed.{scope}.global.b{width} ${i}, [${count + i}]; " for i in range(count)
        )
        + f"sub.s32 left, left, 1; {check}setp.gt.and.s32 more, left, 0, q; @more bra.uni AGAIN; "
        + "@q trap; DONE: }"
    )


@triton.constexpr_function
def _poll_registers(count: int, real: str) -> str:
    return ",".join(
        [f"={real}"] * count + ["l"] * count + ["b"] * count + [*map(str, range(count))]
    )


@triton.jit
def write(address: tl.tensor, value: tl.tensor, mask: tl.tensor) -> None:
    width: tl.constexpr = value.dtype.primitive_bitwidth
    text: tl.constexpr = _text("@$3 st.relaxed.gpu.global.b{} [$1], $2;", width)
    registers: tl.constexpr = _text("=r,l,{},b", _register(value.dtype))
    operands = address.to(tl.int64), value, mask
    tl.inline_asm_elementwise(text, registers, operands, tl.int32, False, 1)


@triton.jit
def write_minimum(address: tl.tensor, value: tl.tensor, mask: tl.tensor) -> None:
    """Of int32s that are not negative, into a slot that starts unset."""
    text: tl.constexpr = "@$3 red.relaxed.gpu.global.min.u32 [$1], $2;"
    operands = address.to(tl.int64), value, mask
    tl.inline_asm_elementwise(text, "=r,l,r,b", operands, tl.int32, False, 1)
