"""Expressions in Fortran and in the mirror, held to PyTorch and to Fortran's intrinsics."""

import ctypes
import operator
import re

import networks
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, assert_close
from test_tensor import views
from training import driver

import ftorch_optim as fo
from ftorch_optim import derivatives, math, operation

SHAPES = {"a": (2, 3), "b": (2, 3), "c": (3, 4), "s": (3, 3), "t": (2, 3, 4), "v": (3,)}
PLAIN = {"p": (2, 3), "q": (6,)}
TORCH_NAMES = vars(torch) | vars(torch.nn.functional) | networks.IN_PYTORCH
MIRROR_NAMES = vars(fo.loss) | vars(derivatives) | vars(math) | networks.IN_MIRROR


def read_table():
    template = (ROOT / "tests/programs/expression_driver.fypp").read_text()
    for line in re.search(r"#:def table\(\)\n(.*?)#:enddef", template, re.DOTALL)[1].splitlines():
        fortran, mirror, pytorch, *mark = line.split(" ; ")
        mirror = fortran if mirror == "=" else mirror
        yield fortran, mirror, mirror if pytorch == "=" else pytorch, bool(mark)


TABLE = list(read_table())
# Plain arrays, of values or of subscripts, a seed of its own, and a gradient that reads values.
UNREPLAYABLE = r"\b[pq]\b|(cshift\(a|take\(c, 2|gather\(a, .), (\[|reshape)|seed="
each_row = pytest.mark.parametrize("row", range(len(TABLE)), ids=[row[0] for row in TABLE])


def unpack(memory):
    """The components of the driver's type `variables`."""
    shapes = SHAPES | PLAIN
    parts = np.split(memory, np.cumsum([np.prod(shape) for shape in shapes.values()])[:-1])
    return {
        name: part.reshape(shapes[name], order="F")
        for name, part in zip(shapes, parts, strict=True)
    }


@pytest.fixture
def memory():
    count = sum(np.prod(shape) for shape in (SHAPES | PLAIN).values())
    return np.random.default_rng(3).uniform(0.1, 0.9, count)


def in_fortran(procedure, row, memory, *more):
    """The value, and what the procedure returned."""
    values, extents = np.zeros(100), np.zeros(3, np.int32)
    call = getattr(driver("expression"), procedure)
    call.restype = ctypes.c_bool
    returned = call(row, memory.ctypes, values.ctypes, extents.ctypes, *more)
    shape = extents[extents > 0]
    return values[: shape.prod()].reshape(shape, order="F"), returned


def in_mirror(row, memory):
    arrays = unpack(memory)
    leaves = {name: fo.from_array(arrays[name], requires_grad=True) for name in SHAPES}
    return lambda: eval(TABLE[row][1], MIRROR_NAMES | arrays | leaves), list(leaves.values())


@each_row
def test_values_and_gradients(row, memory):
    variables = {
        name: torch.tensor(array, requires_grad=name in SHAPES)
        for name, array in unpack(memory).items()
    }
    expected = eval(TABLE[row][2], TORCH_NAMES | variables)
    slopes = torch.autograd.grad(
        expected.sin().sum(), [variables[name] for name in SHAPES], materialize_grads=True
    )
    fortran_slopes = np.zeros_like(memory)
    assert_close(in_fortran("with_tensors", row, memory, fortran_slopes.ctypes, 1)[0], expected)
    if TABLE[row][3]:
        assert_close(in_fortran("with_arrays", row, memory)[0], expected)

    evaluate, leaves = in_mirror(row, memory)
    torch.manual_seed(0)
    got = evaluate()
    assert_close(got, expected)
    mirror_slopes = derivatives.grad(math.sin(got), leaves, allow_unused=True)
    for name, slope, mirrored in zip(SHAPES, slopes, mirror_slopes, strict=True):
        np.testing.assert_allclose(unpack(fortran_slopes)[name], slope, rtol=1e-11, atol=1e-14)
        np.testing.assert_allclose(mirrored, slope, rtol=1e-11, atol=1e-14)
    if "detach" not in TABLE[row][0]:
        used = [leaf for leaf, slope in zip(leaves, slopes, strict=True) if slope.any()]
        assert operation.check_gradient(evaluate, used) < 1e-6


@each_row
def test_replays_match_eager_runs(row, memory):
    slopes = np.zeros((2, len(memory)))
    expected, _ = in_fortran("with_tensors", row, memory, slopes[0].ctypes, 1)
    got, replayed = in_fortran("with_tensors", row, memory, slopes[1].ctypes, 5)
    assert_close(got, expected)
    assert_close(slopes[1], slopes[0])
    assert replayed != bool(re.search(UNREPLAYABLE, TABLE[row][0]))


def test_the_table_has_every_function():
    expressions = " ".join(row[0] for row in TABLE)
    names = [name.removesuffix("_loss") for name in math.__all__ + fo.loss.__all__]
    assert [name for name in names if not re.search(rf"(\b|_){name}\(", expressions)] == []


@pytest.mark.parametrize(
    ("expression", "points"),
    [
        ("clamp(x, 0, 1)", [-1, 0, 0.5, 1, 2]),
        ("clamp(x, 1, 1)", [0, 1, 2]),
        ("log(x)", [-1, 0, 1e-300]),
        ("sqrt(x)", [0, 4]),
        ("abs(x)", [-0.0, 0]),
        ("relu(x)", [0, np.nan]),
        ("x**0", [0, 2]),
        ("softplus(x)", [-800, 800]),
        ("log_softmax(x, 0)", [-np.inf, 0, 900]),
    ],
)
def test_edges_match_pytorch(expression, points):
    theirs = torch.tensor(points, dtype=torch.float64, requires_grad=True)
    ours = fo.from_array(np.array(points, float), requires_grad=True)
    got, expected = (
        eval(expression, vars(math) | {"x": ours}),
        eval(expression, TORCH_NAMES | {"x": theirs}),
    )
    np.testing.assert_array_equal(got, expected.detach())
    np.testing.assert_array_equal(
        derivatives.grad(got, ours), torch.autograd.grad(expected.sum(), theirs)[0]
    )


@given(st.lists(st.sampled_from([0.0, 0.5, -2.0, 3.0]), max_size=12))
def test_products_with_zeros(factors):
    theirs = torch.tensor(factors, dtype=torch.float64, requires_grad=True)
    ours = fo.from_torch(theirs)
    assert_close(math.product(ours), theirs.prod())
    assert_close(
        derivatives.grad(math.product(ours), ours), torch.autograd.grad(theirs.prod(), theirs)[0]
    )


@given(st.integers(0, 6), st.slices(8))
def test_slices_match_numpy(length, key):
    array = np.arange(2.0 * length).reshape(2, length)
    assert_close(fo.from_array(array)[:, key], array[:, key])


@given(
    st.data(),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv]),
)
def test_direct_arithmetic_has_the_bits_of_libtorch(data, dtype, apply):
    array = data.draw(views(dtype=dtype))[0]
    others = views(array.shape, dtype) | views((), np.float64) | views(array.shape)
    other = data.draw(
        st.sampled_from([array / 7, 0.1, 3, 2**40 + 1, 1e300, 0])
        | others.map(lambda drawn: drawn[0])
    )
    pair = data.draw(st.permutations([fo.from_array(array), other]))
    got = apply(*pair)
    fo.set_plans_enabled(False)
    expected = apply(*pair)
    fo.set_plans_enabled(True)
    np.testing.assert_array_equal(got.numpy(), expected.numpy(), strict=True)


@given(
    st.data(),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv]),
)
def test_direct_arithmetic_has_the_derivatives_of_pytorch(data, dtype, apply):
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    shapes = st.sampled_from([(), (1,), (1, 1), (3,), (2, 3)])
    pair = [
        torch.tensor(np.array(random.normal(size=data.draw(shapes)), dtype), requires_grad=wanted)
        for wanted in data.draw(st.sampled_from([(True, True), (True, False), (False, True)]))
    ]
    leaves = [one for one in pair if one.requires_grad]

    def derivatives(result):
        first = torch.autograd.grad(result.sin().sum(), leaves, create_graph=True)
        return result, *first, *torch.autograd.grad(sum(map(torch.sum, first)), leaves)

    got = derivatives(apply(*map(fo.from_torch, pair)).to_torch())
    for order, (ours, theirs) in enumerate(zip(got, derivatives(apply(*pair)), strict=True)):
        exact = {"rtol": 0, "atol": 0} if order <= len(leaves) else {}
        torch.testing.assert_close(ours, theirs, **exact)


def test_direct_arithmetic_notices_a_saved_operand_that_changed():
    w, saved = fo.ones(3, requires_grad=True), torch.ones(3)
    product, total = w * fo.from_torch(saved), w + fo.from_torch(saved)
    saved += 1
    total.sum().backward()
    with pytest.raises(fo.FTorchError, match=r"in.?place"):
        product.sum().backward()


def test_kinds():
    single, whole = fo.ones(2, np.float32), fo.from_array(np.array([2**31 - 1, -3], np.int32))
    for result, dtype in [
        (0.1 * single, np.float32),
        (math.max(0.1, single), np.float32),
        (single * np.ones(2), np.float64),
        (single * whole, np.float32),
        (whole - 1, np.int32),
        (math.sign(whole, -1), np.int32),
        (math.exp(whole), np.float64),
        (math.mean(whole), np.float64),
        (math.clamp(whole, 0.5), np.float64),
        (whole > 0, bool),
        (math.convert(0.1) * math.sum(single), np.float64),
    ]:
        assert result.dtype == dtype
    assert_close(whole * 1.0, whole.numpy() * 1.0)
    assert_close(1 / whole, 1 / whole.numpy())


def test_extremes_of_nothing_are_as_in_fortran():
    largest = np.finfo(np.float32).max
    assert math.maxval(fo.ones((0, 2)), 0).numpy().tolist() == [-largest] * 2
    assert math.minval(fo.ones(2), mask=False).item() == largest


@pytest.mark.parametrize(
    "view",
    [
        math.transpose,
        math.convert,
        lambda x: x[0],
        lambda x: math.spread(x, 0, 2),
        lambda x: math.aten("t", x),
    ],
)
def test_results_are_values(view):
    array = np.ones((2, 3))
    for parameter in fo.from_array(array, requires_grad=True), fo.ones((2, 3), requires_grad=True):
        result, optimizer = view(parameter), fo.SGD([parameter], learning_rate=1.0)
        result.sum().backward()
        optimizer.step()
        assert parameter.numpy().min() < 1
        assert (result.numpy() == 1).all()


def test_backward_uses_the_plain_array_that_forward_saw():
    factors, w = np.array([2.0, 3.0]), fo.ones(2, np.float64, requires_grad=True)
    total = (factors * w).sum()
    factors[:] = np.nan
    assert derivatives.grad(total, w).numpy().tolist() == [2, 3]


def test_aten_gives_several_results():
    matrix = torch.rand(3, 5, dtype=torch.float64)
    got = math.aten("topk", fo.from_torch(matrix), 2, 1, None, True, results=2)
    for ours, theirs in zip(got, matrix.topk(2, 1), strict=True):
        assert_close(ours, theirs)
    pooled = math.aten("avg_pool2d", fo.from_torch(matrix[None]), 2)
    assert_close(pooled, torch.nn.functional.avg_pool2d(matrix[None], 2))


def test_no_grad():
    w = fo.ones(2, requires_grad=True)
    with derivatives.no_grad():
        assert not (2 * w).requires_grad
    assert (2 * w).requires_grad


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x + np.ones(2)", r"shapes \[2, 3\] and \[2\] do not broadcast"),
        ("sum(x, 2)", "dim is 2, but there are 2 dimensions, numbered from 0"),
        ("sum(x, 0.5)", "dim must be an integer"),
        ("sum(x, [0, -2])", "names -2 twice"),
        ("sum(x, mask=x)", "mask must be logical"),
        ("sum(x, mask=[True, False])", r"mask has shape \[2\]"),
        ("softmax(x)", "dim must be given"),
        ("var(x[0, :1])", "variance of 1 element"),
        ("clamp(x)", "min or max must be given"),
        ("clamp(x, 2, 1)", "not at or below max"),
        ("dropout(x, 1.5)", "p must be from 0 to 1"),
        ("matmul(x, x)", r"shapes \[2, 3\] and \[2, 3\] do not fit"),
        ("dot_product(x, x[0])", "must be vectors"),
        ("solve(x, x[0])", "must be square"),
        ("transpose(x[0])", "not a matrix's"),
        ("permute(x, [0])", "dims lists 1 dimension"),
        ("reshape(x, [7])", "needs 7 elements, but the source has 6"),
        ("reshape(x, [-1])", "negative extent"),
        ("spread(x, 0, 2**61)", "too many elements"),
        ("cshift(x, [1, 2])", r"shift must be a number or have shape \[3\]"),
        ("element(x, 0)", "needs 2 subscripts"),
        ("element(x, [0, 3])", "subscript 3 is outside the bounds 0 to 2"),
        ("section(x, 0, 0, 2)", "subscript 2 is outside"),
        ("section(x, 0, stride=0)", "stride must not be 0"),
        ("take(x, 0, [0, -1])", "subscript -1 is outside"),
        ("take(x, 0, [0.0])", "must hold integers"),
        ("gather(x, 1, [0])", r"index has shape \[1\]"),
        ("concatenate([x, x[0]])", r"2nd tensor has shape \[3\]"),
        ("stack([x, x[:1]])", r"2nd tensor has shape \[1, 3\]"),
        ("random_normal([2], 'int32')", "dtype must be real"),
        ("aten('nonesuch', x)", "no operator named 'nonesuch'"),
        ("aten('mul_', x, 2)", "changes its arguments"),
        ("aten('cumprod', x)", r"fit no form of cumprod: aten::cumprod\(Tensor self, int dim"),
        ("aten('equal', x, x)", "not a tensor"),
        ("aten('exp', x, results=2)", "returns 1 tensor, not 2"),
    ],
)
def test_mistakes(expression, message):
    with pytest.raises(fo.ArgumentError, match=message):
        eval(expression, vars(math) | {"x": fo.ones((2, 3)), "np": np})


def test_a_singular_system_is_an_error():
    with pytest.raises(fo.FTorchError, match="singular"):
        math.solve(fo.ones((2, 2)), fo.ones(2))
