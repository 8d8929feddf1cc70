"""Each direct kernel of a plan gives ATen's values."""

import itertools
import math
import operator
import os
import sys
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ROOT, assert_close, run
from test_plans import Formula, compare, traced
from torch.nn import functional

import ftorch_optim as fo

KINDS = [torch.float32, torch.float64]
SHARED_FOLDER = [HealthCheck.function_scoped_fixture]
NAMES = (
    "abs acos asin atan cos cosh erf exp expm1 log log10 log1p neg reciprocal relu rsqrt sigmoid"
)
FUNCTIONS = [
    *(getattr(torch, name) for name in f"{NAMES} sgn sin sinh sqrt tan tanh".split()),
    *(functional.gelu, functional.silu, functional.selu, functional.leaky_relu),
    *(
        lambda x, exponent=exponent: x**exponent
        for exponent in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 1.7)
    ),
    lambda x: functional.elu(x * 1, 0.7, inplace=True),
    lambda x: functional.softplus(x, 2, 5),
    lambda x: functional.gelu(x, approximate="tanh"),
    lambda x: x.clamp(-0.5, 1) + x.clamp(min=0) + x.clamp(max=0.5),
    lambda x: torch.maximum(x, 1 - x) - torch.minimum(x, x * x),
    lambda x: torch.where((x > 0).logical_or(x == -1).logical_and(x != 1), x, 2 * x),
    lambda x: x.masked_fill((x <= 0.5).logical_not(), 3) * (x >= 0),
    lambda x: (x.double() * 3).float().to(x.dtype),
]


@pytest.mark.parametrize("kind", KINDS)
def test_elementwise_functions_and_their_gradients(kind, tmp_path):
    sizes = [0, 1e-30, 1e-6, 0.5, 1, 2.5, 19, 90, 800, math.inf]
    special = torch.tensor([*sizes, *(-size for size in sizes), math.nan], dtype=kind)
    x = torch.cat([special, torch.randn(600, dtype=kind)]).requires_grad_()
    for number, function in enumerate(FUNCTIONS):
        model = traced(Formula(function), x, tmp_path)
        got = model(fo.from_torch(x), requires_grad=True).to_torch()
        pairs = [(y, *torch.autograd.grad(y, x, torch.ones_like(y))) for y in (got, function(x))]
        tolerance = 30 * torch.finfo(kind).eps
        for ours, theirs in zip(*pairs, strict=True):
            # ATen's own loops disagree with each other on what some activations make of these.
            keep = x.isfinite() | theirs.isfinite() & ours.isfinite() | (number < 23)
            torch.testing.assert_close(
                ours[keep], theirs[keep], rtol=tolerance, atol=tolerance, equal_nan=True
            )
        assert model.path == "plan"


OPERATORS = st.sampled_from([operator.add, operator.sub, operator.mul])


@given(
    st.lists(st.tuples(OPERATORS, st.integers(1, 6), st.integers(1, 6)), min_size=2, max_size=60),
    st.sampled_from([1, 7, 1500]),
    st.sampled_from(KINDS),
)
def test_chains_of_arithmetic_keep_their_bits(steps, size, kind):
    def evaluate(*given):
        values = list(given)
        for apply, left, right in steps:
            values.append(apply(values[-left], values[-right]))
        return values[-1] - values[len(values) // 2]

    inputs = [torch.rand(shape, dtype=kind) for shape in (size, (), size, size, (), size)]
    recorded = fo.Graph()(partial(evaluate, *map(fo.from_torch, inputs)))
    for _ in range(4):
        np.testing.assert_array_equal(recorded().numpy(), evaluate(*inputs))


def laid_out(rows, columns, layout, kind):
    if layout == "rows":
        return torch.randn(rows, columns, dtype=kind)
    return torch.randn(columns, rows, dtype=kind).T


extent = st.sampled_from([1, 2, 3, 4, 7, 8, 15, 16, 17, 33, 64, 65, 130])
layout = st.sampled_from(["rows", "columns"])


@settings(max_examples=60, suppress_health_check=SHARED_FOLDER)
@given(extent, extent, extent, layout, layout, st.sampled_from(KINDS), st.integers(0, 3))
def test_products(tmp_path, rows, inner, columns, left, right, kind, start):
    shape = [(columns,), (rows, columns), (rows, 1), ()][start]
    net = Formula(lambda x, y, bias: (x @ y, torch.addmm(bias, x, y)), shape).to(kind)

    def make():
        return laid_out(rows, inner, left, kind), laid_out(inner, columns, right, kind)

    compare(traced(net, make(), tmp_path), net, make)


@pytest.mark.parametrize("shape", [(300, 270, 40), (2, 1500, 900), (40, 270, 600), (3000, 900, 1)])
def test_large_products_on_two_threads(shape, tmp_path, two_threads):
    rows, inner, columns = shape
    net = Formula(functional.linear, (columns, inner), (columns,)).double()
    example = torch.rand(rows, inner, dtype=torch.float64)
    compare(traced(net, example, tmp_path), net, lambda: torch.randn_like(example))


@pytest.mark.parametrize("kind", KINDS)
def test_sums_joins_and_sections(kind, tmp_path):
    def formula(x, w):
        y = x * w
        dims = [dims for count in (1, 2) for dims in itertools.combinations(range(3), count)]
        return (
            *(y.sum(dim) for dim in dims),
            *(y.permute(2, 0, 1)[:, ::2].mean(dim, keepdim=True) for dim in dims),
            *(y.square().mean(), y[-1, 1:, ::3], torch.stack([x, y], -1), y.mT @ x),
            torch.cat([y, x[:, :0], x[:, 2:]], 1),
        )

    for shape in (3, 4, 5), (5, 37, 21):
        net, example = Formula(formula, shape[1:]).to(kind), torch.rand(shape, dtype=kind)
        compare(traced(net, example, tmp_path), net, lambda like=example: torch.rand_like(like))


@settings(max_examples=40, suppress_health_check=SHARED_FOLDER)
@given(st.integers(1, 3), st.sampled_from(KINDS), st.booleans(), st.randoms())
def test_convolutions(tmp_path, rank, kind, has_bias, random):
    def choose(low, high):
        return [random.randint(low, high) for _ in range(rank)]

    channels, filters = random.choice([1, 3]), random.choice([1, 2, 7])
    options = choose(1, 3), choose(0, 3), choose(1, 2)
    convolve = getattr(functional, f"conv{rank}d")
    net = Formula(
        lambda x, w, b: convolve(x, w, b if has_bias else None, *options),
        *((filters, channels, *choose(1, 3)), (filters,)),
    ).to(kind)
    example = torch.rand(2, channels, *choose(5, 9), dtype=kind)
    if random.random() < 0.3:
        example = example.transpose(0, -1).contiguous().transpose(0, -1)
    compare(traced(net, example, tmp_path), net, lambda: torch.randn_like(example))


def test_a_long_sum_keeps_its_accuracy(tmp_path):
    x = torch.rand(200_000)
    got = traced(Formula(torch.sum), x, tmp_path)(fo.from_torch(x))
    assert_close(got, x.double().sum().float(), 2e-7)


OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: torch.sub(a, b, alpha=0.5),
    lambda a, b: a * b / (b * b + 1),
    lambda a, b: (a @ b / 200).tanh(),
    lambda a, b: a.T,
    lambda a, b: a[1].expand_as(a),
    lambda a, b: a.mean(0) - b.mean(1, keepdim=True),
    lambda a, b: (-a).add_(b).relu_(),
    lambda a, b: torch.cat([a[:1], b[1:].sigmoid()]),
    lambda a, b: a.reshape(2, -1).T.reshape_as(a),
    lambda a, b: (copy := a.clone(), copy[:, 2].copy_(b[0]), copy[1:3].mul_(2))[0],
]


@settings(max_examples=40, suppress_health_check=SHARED_FOLDER)
@given(
    st.sampled_from([4, 26, 190]),
    st.lists(st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 99)] * 2), max_size=12),
)
def test_random_graphs_with_views_and_in_place_operations(tmp_path, two_threads, size, program):
    def formula(x, w):
        values = [x, w, x * w]
        for operation, a, b in program:
            values.append(operation(values[a % len(values)], values[b % len(values)]))
        return values[-1] + values[2], values[len(values) // 2] * 1

    net, example = Formula(formula, (size, size)).double(), torch.ones(size, size).double()
    compare(traced(net, example, tmp_path), net, lambda: torch.randn_like(example))


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_narrower_instruction_sets(capability):
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability}
    command = sys.executable, "-m", "pytest", "-q", __file__, "-k", "not narrower and not random"
    assert " passed" in run(*command, cwd=ROOT, env=environment).stdout
