"""mcsparse.torch, on the CPU and on a GPU where there is one."""

import functools
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from autodiff_cases import CASES, INDICES, INDPTR, ROWS, dense
from numpy.testing import assert_allclose

import mcsparse

torch = pytest.importorskip("torch")
solvers = pytest.importorskip("mcsparse.torch")
assert_close = torch.testing.assert_close

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch",
    "ignore:Sparse (CSR tensor support is in beta|invariant checks)",
    "ignore:The .grad attribute of a Tensor",  # torch.compile's own, at a graph break
    "ignore:Attempting to run cuBLAS",
)
each_case = pytest.mark.parametrize("name", CASES)
each_kind = pytest.mark.parametrize("name", ["broadcast", "band", "blocks", "upper", "sparse"])


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    with torch.device(request.param):
        yield request.param


def prepared(name, dtype=float, seed=0):
    """A function of tensors, and its arguments."""
    pattern = torch.tensor(INDICES), torch.tensor(INDPTR)
    arguments = [torch.tensor(x, requires_grad=True) for x in CASES[name].arrays(dtype, seed)]
    return functools.partial(CASES[name].call, solvers, pattern), arguments


def value_and_gradients(function, arguments):
    x = function(*arguments)
    return x, *torch.autograd.grad(x.abs().square().sum(), arguments)


@each_case
def test_values_and_dtypes_are_those_of_the_top_level(name, dtype, device):
    function, arguments = prepared(name, dtype)
    expected = CASES[name].call(mcsparse, (INDICES, INDPTR), *CASES[name].arrays(dtype))
    x = function(*arguments)
    assert (x.device.type, x.dtype) == (device, arguments[0].dtype)
    assert_allclose(x.detach().cpu().numpy(), expected, atol=1e3 * np.finfo(dtype).eps)


@each_case
@pytest.mark.parametrize("kind", [float, complex])
def test_gradient_checks_to_second_order(name, kind, device):
    function, arguments = prepared(name, kind)
    options = {"fast_mode": True, "nondet_tol": 1e-12, "check_batched_grad": True}
    assert torch.autograd.gradcheck(function, arguments, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(function, arguments, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("outer", ["jacfwd", "jacrev"])
@pytest.mark.parametrize("inner", ["jacfwd", "jacrev"])
def test_nested_transforms_agree_with_a_dense_solve(outer, inner, device):
    def ours(d):
        return solvers.solve_tridiagonal(d[1:] - 3, d, 1.0, d.sin())

    def reference(d):
        A = d.diag() + (d[1:] - 3).diag(-1) + torch.ones_like(d[1:]).diag(1)
        return torch.linalg.inv(A) @ d.sin()

    d = torch.linspace(3, 4, 4, dtype=torch.float64)
    found = getattr(torch.func, outer)(getattr(torch.func, inner)(ours))(d)
    assert_close(found, torch.func.jacrev(torch.func.jacrev(reference))(d))


@each_kind
@pytest.mark.parametrize("mapped", [0, -1])
def test_vmap_inside_and_outside_grad(name, mapped, device):
    function, arguments = prepared(name)
    mapped %= len(arguments)
    batch = torch.stack([prepared(name, seed=k)[1][mapped] for k in range(3)], -1)

    def loss(one):
        return function(*arguments[:mapped], one, *arguments[mapped + 1 :]).square().sum()

    expected = torch.stack([torch.func.grad(loss)(one) for one in batch.unbind(-1)], -1)
    assert_close(torch.vmap(torch.func.grad(loss), -1, -1)(batch), expected)
    assert_close(torch.func.grad(lambda x: torch.vmap(loss, -1)(x).sum())(batch), expected)


def test_vmap_over_patterns(device):
    data, b = prepared("sparse")[1]
    indices = torch.tensor(np.array([INDICES, (INDICES + 1) % 5]))

    def solve(data, indices):
        return solvers.solve((data, indices, torch.tensor(INDPTR)), b)

    together = value_and_gradients(lambda x: torch.vmap(solve, (None, 0))(x, indices), [data])
    apart = value_and_gradients(lambda x: torch.stack([solve(x, k) for k in indices]), [data])
    assert_close(together, apart, rtol=1e-5, atol=1e-7)


@each_kind
def test_compile_takes_one_graph(name, device):
    call, arguments = prepared(name)
    torch.compiler.reset()
    compiled = torch.compile(call, backend="aot_eager", fullgraph=True)
    assert_close(value_and_gradients(compiled, arguments), value_and_gradients(call, arguments))


def test_one_compiled_graph_serves_all_sizes(device):
    def step(d, B):
        return solvers.solve_tridiagonal(-1, d + 2, -d[1:], B.T, axis=-1) * 2

    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"  # C++ takes half a minute
    compiled = torch.compile(step, backend=backend, dynamic=True, fullgraph=True)
    for m, stance in (7, "default"), (12, "fail_on_recompile"):
        arguments = [torch.rand(shape, requires_grad=True) for shape in [(m,), (m, m - 3)]]
        with torch.compiler.set_stance(stance):
            found = value_and_gradients(compiled, arguments)
        assert_close(found, value_and_gradients(step, arguments))


def test_an_exported_program_keeps_its_gradients(device):
    class Model(torch.nn.Module):
        def forward(self, dl, d, du, B):
            return solvers.solve_tridiagonal(dl, d, du, B)

    function, arguments = prepared("true lengths")
    program = torch.export.export(Model(), tuple(arguments)).module()
    assert_close(value_and_gradients(program, arguments), value_and_gradients(function, arguments))


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_sparse_tensors(layout, device):
    data, b = prepared("sparse")[1]
    matrix = torch.tensor(dense(data.numpy(force=True)), requires_grad=True)
    A = (matrix.to_sparse_csr() if layout == "csr" else matrix.to_sparse()).detach()
    x, for_A, for_b = value_and_gradients(solvers.solve, [A.requires_grad_(), b])
    expected = value_and_gradients(torch.linalg.solve, [matrix, b])
    assert for_A.layout == A.layout
    assert_close(
        (x, for_A.to_dense(), for_b), (expected[0], expected[1] * (matrix != 0), expected[2])
    )


def test_values_of_an_uncoalesced_matrix(device):
    def solve(data, b):
        A = torch.sparse_coo_tensor(torch.tensor(np.array([ROWS, INDICES])), data, (5, 5))
        return solvers.solve(A, b)

    function, arguments = prepared("sparse")
    assert_close(value_and_gradients(solve, arguments), value_and_gradients(function, arguments))


def test_the_backward_pass_reuses_the_solver_of_each_step(solvers_built, device):
    function, (data, b) = prepared("sparse")
    function(data, function(data, function(data, b))).sum().backward()
    assert len(solvers_built) == 1
    with torch.no_grad():
        function(data, b)
    assert len(solvers_built) == 2


def test_a_preconditioner_a_guess_and_a_callback():
    function, (data, b) = prepared("sparse", complex)
    matrix, seen = sp.csr_array(dense(data.detach().numpy())), []

    def solve(data, b, **keywords):
        return solvers.solve((data, INDICES, INDPTR), b, trans="H", **keywords)

    M, callback = mcsparse.ilu0(matrix), lambda x: seen.append(x.copy())
    given = functools.partial(solve, M=M, x0=b, callback=callback, atol=1e-9, rtol=0)
    expected = value_and_gradients(solve, [data, b])
    assert_close(value_and_gradients(given, [data, b]), expected)
    assert_allclose(seen[-1], expected[0].detach(), atol=1e-7)
    torch.compiler.reset()
    compiled = torch.compile(lambda data, b: 1 * given(data, b), backend="aot_eager")
    assert_close(value_and_gradients(compiled, [data, b]), expected)
    seen.clear()
    solve(data, b, M=M, x0=expected[0], callback=callback, rtol=1e-6)
    assert not seen
    assert_close(solvers.solve(matrix, b), function(data, b))


@each_kind
def test_strided_conjugated_and_negated_views(name, device):
    function, arguments = prepared(name)
    negated = [torch.complex(x, -x).conj().imag for x in arguments]
    assert negated[-1].is_neg()
    assert_close(value_and_gradients(function, negated), value_and_gradients(function, arguments))
    function, arguments = prepared(name, complex)
    views = [torch.stack([x, x.conj()], -1)[..., 1].conj() for x in arguments]
    assert_close(value_and_gradients(function, views), value_and_gradients(function, arguments))


@each_kind
def test_a_change_in_place_between_the_passes_is_refused(name, device):
    function, arguments = prepared(name)
    matrix = arguments[0] * 1
    x = function(matrix, *arguments[1:])
    matrix += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        x.sum().backward()


def test_a_numpy_array_may_change_between_the_passes():
    d, b = np.full(3, 2.0), torch.ones(3, dtype=torch.float64, requires_grad=True)
    x = solvers.solve_tridiagonal(0, d, 0, b)
    d *= 2
    assert_close(torch.autograd.grad(x.sum(), b)[0], torch.full_like(b, 0.5))


def test_only_the_matrix_and_the_solution_are_saved(device):
    function, arguments = prepared("true lengths")
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.data_ptr()), id):
        x = function(*arguments)
    assert set(saved) == {each.data_ptr() for each in (x, *arguments[:-1])}


def test_ends_outside_the_matrix_are_ignored(device):
    _, (dl, d, du, b) = prepared("true lengths")
    end = torch.full((1,), torch.nan, dtype=d.dtype)
    padded = [torch.cat([end, dl]), d, torch.cat([du, end]), b]
    x, for_dl, for_d, for_du, _ = value_and_gradients(solvers.solve_tridiagonal, padded)
    expected = value_and_gradients(solvers.solve_tridiagonal, [dl, d, du, b])
    assert_close((x, for_dl[1:], for_d, for_du[:-1]), expected[:4])
    assert for_dl[0] == for_du[-1] == 0
    assert torch.func.jvp(solvers.solve_tridiagonal, (*padded,), (*padded,))[1].isfinite().all()


@pytest.mark.parametrize("cause", ["singular", "NaN in B"])
def test_a_failed_system_does_not_spoil_its_neighbours(cause, device):
    shared = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    d, B = 2 + torch.rand(3, 4, dtype=torch.float64), torch.rand(3, 4, dtype=torch.float64)
    (d if cause == "singular" else B)[1] = 0 if cause == "singular" else torch.nan
    arguments = [shared, d.requires_grad_(), B.requires_grad_()]

    def solve(shared, d, B, errors="nan"):
        return solvers.solve_tridiagonal(shared, d, 0, B, axis=1, errors=errors)

    with pytest.raises(mcsparse.SingularMatrixError):
        solve(*arguments, errors="raise")
    ignoring = value_and_gradients(lambda *given: solve(*given)[::2], arguments)
    without = value_and_gradients(lambda shared, d, B: solve(shared, d[::2], B[::2]), arguments)
    assert_close(ignoring, without)
    for_shared, for_d = torch.autograd.grad(solve(*arguments).sum(), arguments[:2])
    assert for_shared.isnan()
    assert for_d.isnan().tolist() == [[False] * 4, [True] * 4, [False] * 4]


@each_kind
def test_an_overflowed_cotangent_flows_on(name, device):
    function, arguments = prepared(name)
    (gradient,) = torch.autograd.grad((torch.inf * function(*arguments)).sum(), arguments[-1])
    assert not gradient.isfinite().all()


def test_narrow_indices(device):
    function, arguments = prepared("upper")
    pattern = [torch.tensor(x, dtype=torch.uint8) for x in (INDICES, INDPTR)]
    narrow = functools.partial(CASES["upper"].call, solvers, pattern)
    assert_close(value_and_gradients(narrow, arguments), value_and_gradients(function, arguments))


def test_promotion_and_empty_batches(device):
    solve, b = solvers.solve_tridiagonal, torch.ones(3, dtype=torch.float32)
    assert solve(1, 4, 1.0, b).dtype == solve(1, 4, 1, b.bfloat16()).dtype == torch.float32
    assert solve(1, 4, 1, b.int()).dtype == solve(1, 4 * b.double(), 1, b).dtype == torch.float64
    assert solve(1, 4j, 1, b).dtype == torch.complex64
    for shape in (3, 0), (0, 2):
        arguments = [
            torch.ones(shape[0], requires_grad=True),
            torch.ones(shape, requires_grad=True),
        ]
        found = value_and_gradients(lambda d, B: solve(0.1, d, 0.1, B), arguments)
        assert_close(found, tuple(torch.zeros(each) for each in (shape, shape[0], shape)))


def test_bad_arguments_are_named(device):
    b, A = torch.ones(5), (torch.ones(14), torch.tensor(INDICES), torch.tensor(INDPTR))
    for error, message, function, *arguments in [
        (ValueError, r"d has shape \(4,\)", solvers.solve_tridiagonal, 1, b[1:], 1, b),
        (ValueError, "needs l . u . 1 = 3", solvers.solve_banded, (1, 1), torch.ones(2, 5), b),
        (TypeError, "masked", solvers.solve_tridiagonal, 1, np.ma.masked_all(5), 1, b),
        (TypeError, "but B is on", solvers.solve_tridiagonal, 1, b.to("meta"), 1, b),
        (TypeError, "CSR or COO", solvers.solve, torch.eye(5), b),
        (TypeError, "must hold integers", solvers.solve, (A[0], A[0], A[2]), b),
        (ValueError, r"b has shape \(4,\)", solvers.solve, A, b[1:]),
        (ValueError, "A tuple is CSR", solvers.solve, (A[0], torch.tensor(ROWS), A[1]), b),
        (ValueError, "indices must be from", solvers.solve, (A[0], A[1] + 1, A[2]), b),
        (ValueError, "both triangles", solvers.solve_triangular, A, b),
    ]:
        with pytest.raises(error, match=message):
            function(*arguments)


@each_kind
def test_a_side_stream_orders_both_passes(name):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    with torch.device("cuda"), torch.cuda.stream(torch.cuda.Stream()):
        function, arguments = prepared(name)
        expected = value_and_gradients(function, arguments)
        late = [torch.full_like(x, torch.nan) for x in arguments]
        torch.cuda._sleep(100_000_000)
        for target, x in zip(late, arguments, strict=True):
            target.copy_(x.detach()).requires_grad_()
        assert_close(value_and_gradients(function, late), expected)


def test_the_package_loads_no_optional_library():
    program = (
        "import sys, mcsparse; assert not {'torch', 'jax'} & set(sys.modules);"
        "sys.modules.update(cupy=None, jax=None); import mcsparse.torch;"
        "print(mcsparse.torch.solve_tridiagonal(0, 2, 0, [4]).item())"
    )
    result = subprocess.run([sys.executable, "-Pc", program], capture_output=True, text=True)
    assert result.stdout == "2.0\n", result.stderr
