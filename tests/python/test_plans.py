"""A model gives PyTorch's values whether or not it runs as a plan, and says which it did."""

import numpy as np
import pytest
import torch
import torchscript
from references import Swap, mlp
from support import assert_close
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import ftorch_optim as fo

CALLS = 3


class Formula(nn.Module):
    def __init__(self, formula, *shapes):
        super().__init__()
        self.formula = formula
        self.weights = nn.ParameterList(torch.rand(shape) + 0.5 for shape in shapes)

    def forward(self, *inputs):
        return self.formula(*inputs, *self.weights)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def compare(model, net, make_inputs, path="plan"):
    """Values and gradients on fresh inputs, in the call that records and in later ones."""
    for with_gradients in (False, True):
        for call in range(CALLS):
            inputs = as_tuple(make_inputs())
            reals = [x.requires_grad_(with_gradients) for x in inputs if x.is_floating_point()]
            fo.manual_seed(call)
            results = model(*map(fo.from_torch, inputs), requires_grad=with_gradients)
            got = [result.to_torch() for result in as_tuple(results)]
            torch.manual_seed(call)
            with torch.set_grad_enabled(with_gradients):
                expected = as_tuple(net(*inputs))
            for ours, theirs in zip(got, expected, strict=True):
                assert_close(ours, theirs)
            if with_gradients:
                weights = [weight.to_torch() for weight in model.parameters()]
                compare_gradients(got, reals + weights, expected, [*reals, *net.parameters()])
        assert path in model.path


def compare_gradients(got, our_leaves, expected, their_leaves):
    seeds = [torch.randn(result.shape, dtype=result.dtype) for result in expected]
    ours = torch.autograd.grad(got, our_leaves, seeds, allow_unused=True)
    theirs = torch.autograd.grad(expected, their_leaves, seeds, allow_unused=True)
    assert [g is None for g in ours] == [g is None for g in theirs]
    assert_close(*(torch.cat([g.flatten() for g in gs if g is not None]) for gs in (ours, theirs)))


def traced(net, example, folder):
    torchscript.trace(net, example, check_trace=False).save(folder / "traced.pt")
    return fo.Model.load(folder / "traced.pt")


def warmed_up(model, *inputs):
    for _ in range(CALLS):
        model(*inputs, requires_grad=True)
    assert model.path == "plan"
    return model


@pytest.mark.parametrize("kind", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(19,), (1, 19), (6, 19), (2, 3, 19)])
@pytest.mark.parametrize(
    "activation",
    [nn.ReLU(), nn.ReLU(True), nn.LeakyReLU(0.2), nn.Tanh(), nn.Sigmoid(), nn.SiLU(), nn.GELU()],
    ids=str,
)
def test_perceptrons(activation, shape, kind, load):
    layers = (
        nn.Linear(19, 33),
        activation,
        nn.Linear(33, 6, bias=False),
        activation,
        nn.Linear(6, 1),
    )
    net = nn.Sequential(*layers).to(kind)
    compare(load(net), net, lambda: torch.randn(shape, dtype=kind))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.ELU(), nn.Flatten()), (2, 2, 5, 6)),
        (lambda: nn.Sequential(nn.LayerNorm(5), nn.Softmax(-1)), (3, 5)),
        (lambda: nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout()), (5, 4)),
        (lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.MaxPool2d(2), nn.Softplus()), (2, 2, 6, 7)),
        (lambda: nn.Linear(4, 3), (0, 4)),
    ],
)
def test_other_layers_in_evaluation_mode(make, shape, load):
    net = make().double().eval()
    compare(load(net), net, lambda: torch.randn(shape, dtype=torch.float64))


def test_an_embedding(load):
    net = nn.Sequential(nn.Embedding(7, 3), nn.Linear(3, 2)).double()
    compare(load(net), net, lambda: torch.randint(7, (4, 5)))


def test_dropout_keeps_its_masks_for_second_derivatives(load):
    net = nn.Sequential(nn.Linear(3, 9), nn.Dropout(), nn.Tanh(), nn.Dropout()).double()
    model, x = load(net, is_training=True), torch.randn(4, 3).double().requires_grad_()

    def derivatives(function):
        torch.manual_seed(1)
        (slope,) = torch.autograd.grad((function(x) * function(x)).sum(), x, create_graph=True)
        return torch.cat([slope, *torch.autograd.grad(slope.square().sum(), x), torch.rand(1, 3)])

    ours = derivatives(lambda x: model(fo.from_torch(x), requires_grad=True).to_torch())
    assert_close(ours, derivatives(net))
    assert model.path == "plan"


def test_large_column_major_inputs_on_two_threads(load, two_threads):
    net = nn.Sequential(nn.Linear(70, 130), nn.ReLU(), nn.Linear(130, 3)).double()
    compare(load(net), net, lambda: torch.randn(70, 601, dtype=torch.float64).T)


@pytest.mark.parametrize("shape", [(3, 4), (4,), (3, 1), (1, 1), ()])
def test_broadcasts_on_either_side(shape, tmp_path):
    net = Formula(lambda x, w: (x + w, w - x, x * w, w / x, x / w, 2 - x * 3), shape).double()
    example = torch.rand(3, 4, dtype=torch.float64)
    compare(traced(net, example, tmp_path), net, lambda: torch.rand_like(example) + 1)


@pytest.mark.parametrize("mask", [torch.zeros(5, 5), torch.full((5, 5), -torch.inf).triu(1)])
def test_attention(mask, tmp_path):
    def attend(x, query, key):
        return ((x @ query) @ (x @ key).mT / 2 + mask).softmax(-1) @ x

    net, example = Formula(attend, (3, 4), (3, 4)), torch.randn(2, 5, 3)
    compare(traced(net, example, tmp_path), net, lambda: torch.randn_like(example))


def test_results_that_are_inputs_weights_or_each_other(load, tmp_path):
    compare(load(Swap()), Swap(), lambda: (torch.randn(2), torch.randn(2)))
    net = Formula(lambda x, w, unused: (y := x * w, y.T, w, y[1:, ::2]), (3, 4), (2,))
    compare(traced(net, torch.ones(3, 4), tmp_path), net, lambda: torch.randn(3, 4))


class Branches(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * 2 if bool(x.sum() > 0) else -x


class Selects(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[x > 0].sum()


class Counts(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x: Tensor) -> Tensor:
        self.calls += 1
        return x * self.calls


class Appends(nn.Module):
    seen: list[int]

    def __init__(self):
        super().__init__()
        self.seen = [0]

    def forward(self, x: Tensor) -> Tensor:
        self.seen.append(1)
        return x * len(self.seen)


class Accumulates(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.total.add_(1)


class Lists(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        values: list[float] = x[0].tolist()
        return x * values[0]


class Noisy(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + torch.randn_like(x)


class Literal(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.tensor([1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (Branches, "reads a value"),
        (Selects, "depends on the data"),
        (Counts, "prim::SetAttr"),
        (Appends, "keeps a container, seen"),
        (Accumulates, "the model's state"),
        (Lists, "prim::tolist"),
        (Literal, "aten::tensor"),
        (Noisy, "randn_like draws random numbers"),
        (lambda: nn.BatchNorm1d(3), "the model's state"),
    ],
)
def test_models_that_must_run_eagerly(make, reason, load):
    net = make()
    model = load(net, is_training=True)
    compare(model, net, lambda: torch.randn(4, 3), path=reason)
    assert model.path.startswith("eager (")


def test_the_switch_and_the_mode(load):
    net = nn.Sequential(nn.Linear(3, 3), nn.Dropout()).eval()
    model = warmed_up(load(net), fo.ones(3))
    fo.set_plans_enabled(False)
    compare(model, net, lambda: torch.randn(3), path="switched off")
    fo.set_plans_enabled(True)
    compare(model.train(), net.train(), lambda: torch.randn(3))
    with torch.autocast("cpu"):
        assert model.eval()(fo.ones(3)).to_torch().dtype == torch.bfloat16


def test_forward_mode_and_checkpointing_pass_through(load):
    net, x = mlp(), torch.randn(3, dtype=torch.float64, requires_grad=True)
    model = warmed_up(load(net), fo.from_torch(x))

    def through_model(x):
        return model(fo.from_torch(x), requires_grad=True).to_torch()

    def derivatives(function):
        with forward_ad.dual_level():
            dual = function(forward_ad.make_dual(x, torch.ones_like(x)))
            tangent = forward_ad.unpack_dual(dual).tangent
        loss = checkpoint(function, x, use_reentrant=False, early_stop=False).sum()
        return torch.cat([tangent, *torch.autograd.grad(loss, x)])

    assert_close(derivatives(through_model), derivatives(net))
    assert "PyTorch mode" in model.path


def test_a_rollout_with_retain_graph_and_second_derivatives(load):
    net = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 3), nn.Tanh()).double()
    start = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    model = warmed_up(load(net), fo.from_torch(start))

    def differentiate(step):
        loss = step(step(step(start))).square().sum()
        loss.backward(retain_graph=True)
        (slope,) = torch.autograd.grad(loss, start, create_graph=True)
        (loss + slope.square().sum()).backward()
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()

    differentiate(lambda x: model(fo.from_torch(x), requires_grad=True).to_torch())
    differentiate(net)
    for ours, theirs in zip(model.parameters(), net.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)


def test_weights_that_only_an_unused_result_reaches_get_no_gradient(tmp_path):
    net = Formula(lambda x, a, b: (x * a, x * b), (3,), (3,))
    model = warmed_up(traced(net, torch.ones(3), tmp_path), fo.ones(3))
    model(fo.ones(3), requires_grad=True)[0].sum().backward()
    used, unused = (weight.to_torch().grad for weight in model.parameters())
    assert (used.tolist(), unused) == ([1, 1, 1], None)


def test_training_with_a_refilled_array_and_accumulation(load):
    net, array = mlp(), np.empty((4, 3), order="F")
    model, x, goal = load(net), fo.from_array(array), torch.ones(4, 2, dtype=torch.float64)
    ours, theirs = fo.Adam(model, 0.01), torch.optim.Adam(net.parameters(), 0.01)
    for step in range(200):
        batch = torch.randn(4, 3, dtype=torch.float64)
        array[:] = batch.numpy()
        loss = fo.mse_loss(model(x, requires_grad=True), fo.from_torch(goal))
        array[:] = np.nan
        loss.backward()
        functional.mse_loss(net(batch), goal).backward()
        for optimizer in (ours, theirs) * (step % 2):
            optimizer.step()
            optimizer.zero_grad()
    assert model.path == "plan"
    for got, expected in zip(model.parameters(), net.parameters(), strict=True):
        assert_close(got, expected)


@pytest.mark.parametrize("hooked", [False, True])
def test_backward_through_plans_alone(hooked, load):
    """With nothing but plans in the graph, backward bypasses libtorch's engine."""
    net, goal = nn.Sequential(nn.Linear(3, 3), nn.Tanh()).double(), torch.randn(2, 3).double()
    model, seen = load(net), []
    if hooked:
        model.parameters()[0].to_torch().register_hook(seen.append)
    first = model(fo.from_torch(goal), requires_grad=True)
    loss = fo.mse_loss(model(first, requires_grad=True), first, out=fo.zeros(1, np.float64))
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(fo.FTorchError, match="second time"):
        loss.backward()
    (2 * functional.mse_loss(net(net(goal)), net(goal))).backward()
    assert len(seen) == 2 * hooked
    for ours, theirs in zip(model.parameters(), net.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)


def test_backward_refuses_weights_that_changed(load):
    x = fo.ones(3, np.float64)
    model = warmed_up(load(mlp()), x)
    loss = model(x, requires_grad=True).sum()
    model.parameters()[2].zero()
    with pytest.raises(fo.FTorchError, match="modified by an inplace operation"):
        loss.backward()


def test_the_cache_is_bounded_and_keeps_its_plans(load):
    model, paths = load(nn.Linear(2, 2)), []
    for batch in range(1, 41):
        for _ in range(CALLS):
            model(fo.ones((batch, 2)))
        paths.append(model.path)
    assert paths == ["plan"] * 32 + ["eager (the cache of plans is full)"] * 8
    for _ in range(5000):
        model(fo.ones((40, 2)))
    assert model.path == "plan"


@pytest.mark.parametrize("chosen", range(7))
def test_a_planned_backward_computes_any_one_gradient(chosen):
    model = (
        fo.Sequential(np.float64).add_linear(3, 5).add_layer_norm([5]).add_gelu().add_linear(5, 2)
    )
    net, x = fo.to_module(model), torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    given = fo.from_torch(x)
    result = model(given, requires_grad=True)
    got = fo.derivatives.grad(result, [given, *model.parameters()][chosen])
    assert_close(got, torch.autograd.grad(net(x).sum(), [x, *net.parameters()][chosen])[0])
    assert model.path == "plan"


def test_an_operator_that_is_defined_after_a_recording_is_still_seen(tmp_path):
    x = torch.rand(3)
    fo.perceptron([3, 1])(fo.from_torch(x))
    with torch.library._scoped_library("late", "FRAGMENT") as library:
        library.define("triple(Tensor x) -> Tensor")
        library.impl("triple", lambda given: 3 * given, "CompositeExplicitAutograd")
        program = torch.export.export(Formula(torch.ops.late.triple), (x,))
        torch.export.save(program, tmp_path / "late.pt2")
        with fo.Model.load(tmp_path / "late.pt2") as model:
            for _ in range(4):
                assert_close(model(fo.from_torch(x.uniform_())), 3 * x)
            assert "late::triple is not an ATen operator" in model.path
