"""Value and all gradients through mcsparse.jax and mcsparse.torch, beside what each library has."""

import argparse
import subprocess
import sys
import time

import numpy as np
from harness import best_times, optional, print_header, print_row

SHAPES = (4096, 256), (333, 1001), (1, 200)
SPARSE = {"triangles": 0.125, "reservoir": 0.125, "plate": 0.125, "recirculation": 0.125}


def tridiagonal(shape, dtype):
    """dl, d, du and B, with zeros outside the matrices, as JAX's own solver needs."""
    dl, d, du, B = np.random.default_rng(0).uniform(-1, 1, (4, *shape)).astype(dtype)
    dl[:, 0] = du[:, -1] = 0
    return dl, d + 3, du, B


def compare(shape, dtype, calls, to_numpy):
    """A row of times. Each call gives the four gradients; ours comes last."""
    *others, ours = ([to_numpy(x) for x in call()] for call in calls.values())
    for found in others:
        np.testing.assert_allclose(ours, found, atol=1e3 * np.finfo(dtype).eps)
    times = best_times(calls, seconds=0.3)
    *peers, seconds = times.values()
    print_row(*shape, dtype, *(1e3 * t for t in peers), 1e3 * seconds, min(peers) / seconds)


def sparse_problems():
    import problems

    print_header("Sparse solve in ms", "Problem", "Rows", "Forward", "Backward", "Ratio")
    for name, size in SPARSE.items():
        A, b = problems.build(name, size)
        yield name, A.data, A.indices, A.indptr, b


def print_passes(name, rows, forward, backward):
    """`forward` gives what `backward` takes."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        saved = forward()
        middle = time.perf_counter()
        backward(saved)
        times.append((middle - start, time.perf_counter() - middle))
    there, back = np.min(times, axis=0).tolist()
    print_row(name, rows, 1e3 * there, 1e3 * back, back / there)


def jax_suite(options):
    import jax

    import mcsparse.jax as solvers

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_device", jax.devices(options.device)[0])

    def theirs(dl, d, du, B):
        return jax.lax.linalg.tridiagonal_solve(dl, d, du, B[..., None])[..., 0]

    def ours(*arrays):
        return solvers.solve_tridiagonal(*arrays, axis=-1)

    def timed(solve, arrays):
        @jax.jit
        def both(*arrays):
            x, pull_back = jax.vjp(solve, *arrays)
            return x, pull_back(x)

        return lambda: jax.block_until_ready(both(*arrays))[1]

    print_header("JAX in ms", "Systems", "Rows", "Type", "tridiagonal_solve", "Ours", "Ratio")
    for shape in SHAPES:
        for dtype in "float64", "float32":
            arrays = jax.device_put(tridiagonal(shape, dtype))
            compare(shape, dtype, {f: timed(f, arrays) for f in (theirs, ours)}, np.asarray)

    def solve(data, indices, indptr, b):
        return jax.vjp(lambda data, b: solvers.solve((data, indices, indptr), b), data, b)

    forward, backward = jax.jit(solve), jax.jit(lambda x, pull_back: pull_back(x))
    for name, *arrays in sparse_problems() if optional("skfem") else ():
        arrays = jax.device_put(arrays)
        print_passes(
            name,
            len(arrays[-1]),
            lambda arrays=arrays: jax.block_until_ready(forward(*arrays)),
            lambda saved: jax.block_until_ready(backward(*saved)),
        )


def torch_suite(options):
    import torch

    import mcsparse.torch as solvers

    def finished(result):
        if options.device == "cuda":
            torch.cuda.synchronize()
        return result

    def thomas(dl, d, du, B):
        """Each step works on a contiguous row of all systems, and nothing is written in place."""
        ratios, x = [0], [0]
        for low, middle, high, b in zip(*(t.T.contiguous() for t in (dl, d, du, B)), strict=True):
            pivot = middle - low * ratios[-1]
            ratios.append(high / pivot)
            x.append((b - low * x[-1]) / pivot)
        for i in range(len(x) - 2, 0, -1):
            x[i] = x[i] - ratios[i] * x[i + 1]
        return torch.stack(x[1:]).T

    def dense(dl, d, du, B):
        A = d.diag_embed() + dl[:, 1:].diag_embed(-1) + du[:, :-1].diag_embed(1)
        return torch.linalg.solve(A, B)

    def ours(*tensors):
        return solvers.solve_tridiagonal(*tensors, axis=-1)

    def timed(solve, tensors):
        def both():
            x = solve(*tensors)
            return finished(torch.autograd.grad(x, tensors, x.detach()))

        return both

    print_header("PyTorch in ms", "Systems", "Rows", "Type", "Thomas or dense", "Ours", "Ratio")
    for shape in SHAPES:
        peer = dense if shape[0] == 1 else thomas  # the other is at least ten times slower
        for dtype in "float64", "float32":
            arrays = tridiagonal(shape, dtype)
            tensors = [torch.tensor(x, device=options.device, requires_grad=True) for x in arrays]
            calls = {f: timed(f, tensors) for f in (peer, ours)}
            compare(shape, dtype, calls, lambda x: x.numpy(force=True))

    for name, *arrays in sparse_problems() if optional("skfem") else ():
        *A, b = (torch.tensor(x, device=options.device) for x in arrays)
        inputs = A[0].requires_grad_(), b.requires_grad_()
        print_passes(
            name,
            len(b),
            lambda A=tuple(A), b=b: finished(solvers.solve(A, b)),
            lambda x, inputs=inputs: finished(torch.autograd.grad(x, inputs, x.detach())),
        )


def main():
    suites = {"jax": jax_suite, "torch": torch_suite}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", nargs="?", choices=suites, help="by default, each in turn")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    options = parser.parse_args()
    if options.library is None:
        for name in suites:  # a process each, so that one's idle threads cannot slow the other
            subprocess.run([sys.executable, __file__, name, *sys.argv[1:]], check=True)
    elif optional(options.library):
        suites[options.library](options)


if __name__ == "__main__":
    main()
