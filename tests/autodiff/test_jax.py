"""mcsparse.jax, on the CPU and on a GPU where there is one."""

import functools
import gc
import os
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from autodiff_cases import CASES, INDICES, INDPTR, ROWS, dense
from numpy.testing import assert_allclose

import mcsparse

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # other tests share the GPU
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
jax = pytest.importorskip("jax")
jnp = jax.numpy
solvers = pytest.importorskip("mcsparse.jax")
sparse = pytest.importorskip("jax.experimental.sparse")
check_grads = pytest.importorskip("jax.test_util").check_grads
jax.config.update("jax_disable_most_optimizations", True)  # compiling is most of the time here

KINDS = ["broadcast", "band, periodic", "blocks, periodic", "upper", "sparse, columns"]
each_case = pytest.mark.parametrize("name", CASES)
each_kind = pytest.mark.parametrize("name", KINDS)


@pytest.fixture(params=["cpu", "cuda"], autouse=True)
def device(request):
    if request.param == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    jax.config.update("jax_enable_x64", True)
    with jax.default_device(jax.devices(request.param)[0]):
        yield jax.devices(request.param)[0]


def prepared(name, dtype=float, seed=0):
    """A function of arrays, and its arguments."""
    function = functools.partial(CASES[name].call, solvers, (INDICES, INDPTR))
    return function, CASES[name].arrays(dtype, seed)


def value_and_gradients(function, *arguments):
    def loss(*arguments):
        x = function(*arguments)
        return (abs(x) ** 2).sum(), x

    gradients, x = jax.grad(loss, range(len(arguments)), has_aux=True)(*arguments)
    return x, *gradients


def compiled(function):
    return jax.jit(functools.partial(value_and_gradients, function))


def assert_close(found, expected, atol=1e-9):
    jax.tree.map(functools.partial(assert_allclose, atol=atol, equal_nan=False), found, expected)


@each_case
def test_values_and_first_derivatives(name, device):
    function, arguments = prepared(name, complex)
    x = jax.jit(function)(*arguments)
    assert x.devices() == {device}
    assert_close(x, CASES[name].call(mcsparse, (INDICES, INDPTR), *arguments))
    check_grads(jax.jit(function), arguments, order=1)


@pytest.mark.parametrize(
    ("name", "kind"),
    [*((name, complex) for name in KINDS), ("broadcast", float), ("sparse", float)],
)
def test_gradient_checks_to_second_order(name, kind):
    function, arguments = prepared(name, kind)
    check_grads(jax.jit(function), arguments, order=2)


def test_dtypes_and_promotion(dtype):
    solve, b = solvers.solve_tridiagonal, np.arange(3, dtype=dtype)
    x = solve(1, 4, 1.0, b)
    assert x.dtype == dtype
    assert_close(x, mcsparse.solve_tridiagonal(1, 4, 1.0, b), 1e-6)
    assert solvers.solve((b + 1, [0, 1, 2], [0, 1, 2, 3]), b).dtype == dtype
    assert jax.eval_shape(solve, 1, 4, 1, jnp.ones(3, "bfloat16")).dtype == np.float32
    assert jax.eval_shape(solve, 1, 4, 1, jnp.arange(3)).dtype == np.float64


def test_single_precision_mode():
    function, arguments = prepared("sparse")
    expected = compiled(function)(*arguments)
    with jax.enable_x64(False):
        found = compiled(function)(*arguments)
    assert {each.dtype for each in found} == {np.dtype("float32")}
    assert_close(found, expected, 1e-6)


def test_eager_calls_agree_with_compiled_ones():
    function, arguments = prepared("true lengths")
    expected = compiled(function)(*arguments)
    assert_close(value_and_gradients(function, *arguments), expected)
    with jax.disable_jit():
        assert_close(function(*arguments), expected[0])


def test_it_transposes_as_a_linear_map():
    function, (data, b) = prepared("sparse")
    (u,) = jax.linear_transpose(functools.partial(function, data), b)(b)
    assert_close(dense(data).T @ u, b)


@each_kind
@pytest.mark.parametrize("mapped", [0, -1])
def test_vmap_inside_and_outside_grad(name, mapped):
    function, arguments = prepared(name)
    mapped %= len(arguments)
    batch = np.stack([prepared(name, seed=k)[1][mapped] for k in range(3)], -1)

    def loss(one):
        return (function(*arguments[:mapped], one, *arguments[mapped + 1 :]) ** 2).sum()

    expected = np.stack([*map(jax.jit(jax.grad(loss)), np.moveaxis(batch, -1, 0))], -1)
    assert_close(jax.jit(jax.vmap(jax.grad(loss), -1, -1))(batch), expected)
    assert_close(jax.jit(jax.grad(lambda x: jax.vmap(loss, -1)(x).sum()))(batch), expected)


def test_repeated_calls_see_new_values_and_new_buffers(rng):
    """On a GPU, XLA replays these kernels from a graph."""

    def steps(solve, d, b):
        return jax.lax.scan(lambda x, _: (solve(d, solve(d, x + 1)), None), b, length=3)[0]

    def dense_solve(d, b):
        return jnp.linalg.solve(jnp.diag(d) + jnp.eye(5, k=1) + jnp.eye(5, k=-1), b)

    ours = compiled(functools.partial(steps, lambda d, b: solvers.solve_tridiagonal(1, d, 1, b)))
    reference, kept = compiled(functools.partial(steps, dense_solve)), []
    for _ in range(20):
        arguments = jax.device_put((3 + rng.random(5), rng.random(5)))
        kept.append((arguments, ours(*arguments)))
    for arguments, found in kept:
        assert_close(found, reference(*arguments))


def test_scan_reuses_one_solver(solvers_built):
    function, arguments = prepared("sparse")

    def steps(solve, data, b):
        return jax.lax.scan(lambda x, _: (solve(data, x), None), b, length=3)[0]

    def dense_solve(data, b):
        return jnp.linalg.solve(jnp.zeros((5, 5)).at[ROWS, INDICES].add(data), b)

    found = compiled(functools.partial(steps, function))(*arguments)
    assert_close(found, compiled(functools.partial(steps, dense_solve))(*arguments))
    assert len(solvers_built) == 1


def test_shard_map_sums_the_gradient_of_a_shared_right_hand_side(rng):
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("batch",))
    split, shared = jax.P("batch"), jax.P()

    def solve(d, b):
        return solvers.solve_tridiagonal(1, d[0], 1, b)[None]

    sharded = jax.shard_map(solve, mesh=mesh, in_specs=(split, shared), out_specs=split)
    mapped = jax.vmap(lambda d, b: solve(d[None], b)[0], (0, None))
    d, b = 3 + rng.random((2, 4)), rng.random(4)
    assert_close(compiled(sharded)(d, b), compiled(mapped)(d, b))


@pytest.mark.parametrize("kind", ["BCOO", "BCSR", "COO", "CSR"])
def test_sparse_matrices_with_and_without_padding(kind):
    def solve(data, b):
        padded, columns = jnp.append(data, 7.0), np.append(INDICES, np.int32(5))
        arrays = {
            "BCOO": (padded, np.stack([np.append(ROWS, np.int32(5)), columns], 1)),
            "BCSR": (padded, columns, INDPTR),
            "COO": (data, ROWS, INDICES),
            "CSR": (data, INDICES, INDPTR),
        }
        return solvers.solve(getattr(sparse, kind)(arrays[kind], shape=(5, 5)), b)

    function, arguments = prepared("sparse")
    assert_close(compiled(solve)(*arguments), compiled(function)(*arguments), 1e-6)


def test_a_preconditioner_and_a_guess(device):
    if device.platform != "cpu":
        pytest.skip("this preconditioner is on the host")
    function, (data, b) = prepared("sparse")
    M = mcsparse.ilu0(sp.csr_array(dense(data)))

    def solve(data, b, M=M):
        return solvers.solve((data, INDICES, INDPTR), b, M=M, x0=b, rtol=1e-12)

    assert_close(compiled(solve)(data, b), compiled(function)(data, b))
    other = mcsparse.ilu0(sp.csr_array(dense(data)))
    assert_close(dense(data) @ solve(data, b, other), b)
    other = weakref.ref(other)
    gc.collect()
    assert other() is None


def test_ends_outside_the_matrix_are_ignored():
    dl, d, du, b = arguments = prepared("true lengths")[1]
    padded = np.append(np.nan, dl), d, np.append(du, np.nan), b
    x, for_dl, for_d, for_du, _ = compiled(solvers.solve_tridiagonal)(*padded)
    expected = compiled(solvers.solve_tridiagonal)(*arguments)
    assert_close((x, for_dl[1:], for_d, for_du[:-1]), expected[:4])
    assert for_dl[0] == for_du[-1] == 0
    assert np.isfinite(jax.jvp(jax.jit(solvers.solve_tridiagonal), padded, padded)[1]).all()


@pytest.mark.parametrize("cause", ["singular", "NaN in B"])
@pytest.mark.parametrize("function", ["solve_tridiagonal", "solve_triangular", "solve"])
def test_a_failed_system_does_not_spoil_its_neighbours(function, cause, rng):
    d, B = 2 + rng.random((3, 4)), rng.random((3, 4))
    (d if cause == "singular" else B)[1] = 0 if cause == "singular" else np.nan

    def one(shared, d, b):
        if function == "solve_tridiagonal":
            return solvers.solve_tridiagonal(shared, d, 0, b)
        return getattr(solvers, function)((shared * d, np.arange(4), np.arange(5)), b)

    solve = jax.vmap(one, (None, 0, 0))
    ignoring = compiled(lambda *given: solve(*given)[::2])(0.5, d, B)
    assert_close(ignoring, compiled(lambda s, d, B: solve(s, d[::2], B[::2]))(0.5, d, B))
    gradient = jax.jit(jax.grad(lambda *given: solve(*given).sum(), (0, 1)))
    for_shared, for_d = gradient(0.5, d, B)
    assert np.isnan(for_shared)
    assert np.isnan(for_d).tolist() == [[False] * 4, [True] * 4, [False] * 4]


def test_one_bad_column_does_not_spoil_the_others():
    A = np.array([1.0, -1, -1, 1]), np.array([0, 1, 0, 1]), np.array([0, 2, 4])
    B = np.array([[1, -1], [1, 1], [np.nan, 0]])
    x = jax.jit(jax.vmap(lambda b: solvers.solve(A, b)))(B)
    assert_close(x[0, 0] - x[0, 1], 1)
    assert np.isnan(x[1:]).all()


def test_only_eager_calls_raise():
    solve, b = functools.partial(solvers.solve_tridiagonal, 0, 0, 0), jnp.ones(3)
    for call in solve, jax.grad(lambda b: solve(b).sum()):
        with pytest.raises(mcsparse.SingularMatrixError):
            call(b)
    assert np.isnan(jax.jit(solve)(b)).all()
    assert np.isnan(solve(b, errors="nan")).all()
    with pytest.raises(ValueError, match="indices must be from"):
        solvers.solve((np.ones(14), INDICES + 1, INDPTR), np.ones(5))


def test_bad_arguments_are_named_while_tracing():
    b, A = np.ones(5), (np.ones(14), INDICES, INDPTR)
    for error, message, call in [
        (ValueError, r"d has shape \(4,\)", lambda b: solvers.solve_tridiagonal(1, b[1:], 1, b)),
        (ValueError, "method is", lambda b: solvers.solve_tridiagonal(1, 4, 1, b, method="lu")),
        (ValueError, "rtol is", lambda b: solvers.solve(A, b, rtol=-1)),
        (TypeError, "masked", lambda b: solvers.solve_tridiagonal(1, np.ma.masked_all(5), 1, b)),
        (TypeError, "CSR or COO", lambda b: solvers.solve(np.eye(5), b)),
    ]:
        with pytest.raises(error, match=message):
            jax.eval_shape(call, b)


@pytest.mark.parametrize("shape", [(3, 0), (0, 2)])
def test_empty_batches(shape):
    solve = compiled(lambda d, B: solvers.solve_tridiagonal(0.1, d, 0.1, B))
    found = solve(np.ones(shape[0]), np.ones(shape))
    assert_close(found, tuple(np.zeros(each) for each in (shape, shape[0], shape)))
