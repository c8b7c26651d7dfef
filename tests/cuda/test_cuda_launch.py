"""The launcher and the arithmetic that all kernels share."""

import emulation
import numpy as np
import triton
import triton.language as tl

from mcsparse._cuda import scalars
from mcsparse._cuda.launch import launch


@triton.jit
def formula(inputs, out, n, weight, unused, PARTS: tl.constexpr, BLOCK: tl.constexpr = 32):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = scalars.load(inputs[0], index * inputs[2], index < n, PARTS)
    b = scalars.load(inputs[1], index, index < n, PARTS)
    result = scalars.sub_product(scalars.conj(a), scalars.reciprocal(b), scalars.add(a, b))
    result = scalars.scale(scalars.mul(result, scalars.sub(b, a)), weight)
    result = scalars.where(scalars.is_finite(a), result, scalars.constant(7, result))
    scalars.store(out, index, scalars.cast(result, out.dtype.element_ty), index < n)


def run_formula(a, b, out, stride):
    grid = triton.cdiv(b.size, 32)
    launch(formula, grid, (a, b, stride), out, b.size, 0.1, None, PARTS=scalars.parts(b.dtype))


def test_arithmetic(xp, dtype, rng):
    a, b = (rng.uniform(1, 2, (2, 50, 2)) @ [1, 1j if dtype.kind == "c" else 0]).astype(dtype)
    expected = 0.1 * (a.conj() - (a + b) / b) * (b - a)
    a[3], expected[3] = np.inf, 7
    out = xp.zeros(51, dtype)
    run_formula(xp.asarray(a), xp.asarray(b), out[1:], tl.constexpr(1))
    np.testing.assert_allclose(out.tolist(), [0, *expected], atol=20 * np.finfo(dtype).eps)


def test_new_sizes_reuse_the_compiled_kernel(dtype):
    with emulation.compiled_only() as kernels:
        for n in (0, 1, 16, 33):
            run_formula(*(np.ones(n, dtype) for _ in range(3)), n)
    assert len(kernels) == 3
    assert len({kernel.hash for kernel in kernels}) == 1
