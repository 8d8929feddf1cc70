"""Models from torch.export."""

import json
import zipfile

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, convolutional, perceptron
from exchange import give_tensor, run_fortran, take_tensor
from fuzzing import rezip
from support import assert_close
from torch import nn
from torch.export import Dim

import ftorch_optim as fo


@pytest.fixture
def plainly(tmp_path):
    """Saves a module as torch.export's users do, and gives the path."""

    def save(module, *inputs, decompose=False, **options):
        program = torch.export.export(module, inputs, **options)
        torch.export.save(
            program.run_decompositions() if decompose else program, tmp_path / "a.pt2"
        )
        return tmp_path / "a.pt2"

    return save


def assert_same_state(state, module, tolerance=1e-10):
    assert state.keys() == module.state_dict().keys()
    for name, value in module.state_dict().items():
        torch.testing.assert_close(state[name], value, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_fortran_trains_as_pytorch_does(name, tmp_path):
    make, shape = ARCHITECTURES[name]
    net, x = make().double(), torch.randn(5, *shape, dtype=torch.float64)
    fo.export(net, x[:3], tmp_path / "model.pt2")
    y = torch.randn_like(net.eval()(x))
    give_tensor(tmp_path, "x", x)
    give_tensor(tmp_path, "y", y)
    run_fortran("exported", tmp_path)

    assert_close(take_tensor(tmp_path, "prediction"), net(x))
    gradients = fo.checkpoint.read(tmp_path / "gradients.out")
    optimizer = torch.optim.SGD(net.train().parameters(), 0.05, 0.5)
    torch.manual_seed(3)
    for step in range(20):
        optimizer.zero_grad()
        nn.functional.mse_loss(net(x), y).backward()
        for position, parameter in enumerate(net.parameters() if step == 0 else ()):
            got = gradients[f"optim.gradient.{position}"]
            torch.testing.assert_close(got, parameter.grad, rtol=0, atol=1e-12)
        optimizer.step()
    trained = torch.export.load(tmp_path / "trained.pt2")
    assert_same_state(trained.state_dict, net)
    assert_close(trained.module()(x), net.eval()(x), 1e-10)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.first.bias.requires_grad_(False)
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("scale", torch.tensor(2.0), persistent=False)
        self.constant = torch.arange(3.0)

    def forward(self, a, b):
        self.calls += 1
        joined = self.second(self.first(a) * self.scale + self.constant).reshape(b.shape[0], -1)
        return joined + b, joined.sum(1) / a.shape[0] * self.calls


@pytest.mark.filterwarnings("ignore:.*LeafSpec.*")
@pytest.mark.parametrize("decompose", [False, True])
def test_several_tensors_buffers_constants_and_ties(decompose, plainly, tmp_path):
    net, batch = Tied(), {0: Dim("batch")}
    examples = torch.ones(4, 3), torch.ones(4, 3)
    model = fo.Model.load(
        plainly(net, *examples, decompose=decompose, dynamic_shapes=(batch, batch))
    )
    assert list(model.named_parameters()) == [name for name, _ in net.named_parameters()]
    ours, theirs = fo.SGD(model, 0.01), torch.optim.SGD(net.parameters(), 0.01)
    for size in 1, 7, 7, 7:
        inputs = torch.randn(2, size, 3)
        results = model(*map(fo.from_torch, inputs), requires_grad=True), net(*inputs)
        for optimizer, (first, second) in zip((ours, theirs), results, strict=True):
            optimizer.zero_grad()
            (first.sum() + second.sum()).backward()
            optimizer.step()
        for got, expected in zip(*results, strict=True):
            assert_close(got, expected)
    model.save(tmp_path / "b.pt2")
    assert_same_state(torch.export.load(tmp_path / "b.pt2").state_dict, net, 1e-5)


def test_inputs_are_checked(plainly):
    batch = {0: Dim("batch", min=3, max=9)}
    path = plainly(Tied(), torch.ones(4, 3), torch.ones(4, 3), dynamic_shapes=(batch, batch))
    model = fo.Model.load(path)
    for shapes, message in [
        ([(4, 3)], "takes 2 inputs, but was given 1"),
        ([(4, 2), (4, 3)], "2nd dimension of the input 'a' has size 2, .* for 3"),
        ([(4, 3), (5, 3)], "agree with an earlier dimension"),
        ([(10, 3), (10, 3)], "at most 9"),
        ([(2, 3), (2, 3)], "at least 3"),
        ([(3,), (4, 3)], "float32, with 2 dimensions"),
    ]:
        with pytest.raises(fo.ArgumentError, match=message):
            model(*map(fo.ones, shapes))
    assert model.get_tensor("calls").item() == 0


@pytest.mark.parametrize("make", [perceptron, convolutional])
@pytest.mark.parametrize("is_training", [False, True])
def test_a_mode_that_is_built_in_cannot_be_switched(make, is_training, plainly):
    x = torch.ones(2, 3) if make is perceptron else torch.ones(2, 2, 6, 5)
    path = plainly(make().train(is_training), x)
    model = fo.Model.load(path)
    assert model.is_training == is_training
    with pytest.raises(fo.ArgumentError, match="saves both modes"):
        model.train(not is_training)
    with pytest.raises(fo.ArgumentError, match="saves both modes"):
        fo.Model.load(path, is_training=not is_training)


def test_a_graph_with_no_mode_serves_both_and_is_planned(plainly):
    net, x = nn.Sequential(nn.Linear(3, 4), nn.GELU()), torch.randn(2, 3)
    model = fo.Model.load(plainly(net, x))
    for is_training in False, True:
        for _ in range(4):
            assert_close(model.train(is_training)(fo.from_torch(x), requires_grad=True), net(x))
        assert model.path == "plan"


def test_changing_the_kind_lasts_in_the_file(tmp_path):
    net, x = convolutional().eval(), torch.randn(3, 2, 6, 5)
    fo.export(net, x, tmp_path / "a.pt2")
    fo.Model.load(tmp_path / "a.pt2").to(np.float64).save(tmp_path / "b.pt2")
    expected = net.double()(x.double())
    assert_close(fo.Model.load(tmp_path / "b.pt2")(fo.from_torch(x.double())), expected)
    assert_close(torch.export.load(tmp_path / "b.pt2").module()(x.double()), expected)


class Flattens(nn.Module):
    def __init__(self, writes):
        super().__init__()
        self.writes = writes

    def forward(self, x):
        doubled = (2 * x).relu_()
        flat = doubled.contiguous().view(-1)
        if self.writes:
            flat[0].add_(1)
        return flat + doubled.sum()


@pytest.mark.filterwarnings("ignore:.*_flat_weights")
@pytest.mark.parametrize("name", ["flattens", *ARCHITECTURES])
def test_inputs_may_lie_differently_from_the_example(name, plainly):
    make, shape = ARCHITECTURES.get(name, (lambda: Flattens(writes=False), (4,)))
    net, x = make().eval(), torch.randn(3, *shape)
    model = fo.Model.load(plainly(net, x))
    for _ in range(4):
        assert_close(model(fo.from_array(np.asfortranarray(x))), net(x))


def test_a_write_through_a_view_is_never_lost(plainly):
    net, x = Flattens(writes=True), torch.randn(3, 4)
    model = fo.Model.load(plainly(net, x))
    assert_close(model(fo.from_torch(x)), net(x))
    with pytest.raises(fo.FTorchError, match="view size is not compatible"):
        model(fo.from_array(np.asfortranarray(x)))


class Branches(nn.Module):
    def forward(self, x):
        with torch.no_grad():
            scale = x.abs().max()
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x / scale,))


@pytest.mark.filterwarnings("ignore")
def test_branches_and_no_grad_regions(plainly):
    model = fo.Model.load(plainly(Branches(), torch.ones(3)))
    for sign in [1, -1] * 3:
        x = (sign * torch.rand(3)).requires_grad_()
        result = model(fo.from_torch(x), requires_grad=True).to_torch()
        expected = (torch.sin if sign > 0 else torch.cos)(x / x.detach().abs().max())
        assert_close(result, expected)
        assert_close(*(torch.autograd.grad(one.sum(), x)[0] for one in (result, expected)))


def test_export_keeps_the_old_file_if_the_new_one_is_wrong(tmp_path):
    class Counts(nn.Module):
        calls = iter(range(1, 100))  # which a graph takes for a constant

        def forward(self, x):
            return x * next(self.calls)

    (tmp_path / "a.pt2").write_text("precious")
    with pytest.raises(fo.FTorchError, match="differs from the module"):
        fo.export(Counts(), torch.ones(2, 2), tmp_path / "a.pt2")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_bad_files_get_a_clear_error(plainly, tmp_path):
    path = plainly(perceptron(), torch.ones(2, 3))
    whole, bad = path.read_bytes(), tmp_path / "bad.pt2"
    with zipfile.ZipFile(path) as archive:
        weights = archive.read("a/data/weights/weight_0")

    def edited(suffix, edit, **options):
        return rezip(
            whole, lambda name, old: edit(old) if name.endswith(suffix) else old, **options
        )

    def newer(old):
        return json.dumps(json.loads(old) | {"schema_version": {"major": 99, "minor": 0}})

    huge = b'"as_int": 70000000000'
    for content, message in [
        (whole[:-100], "truncated"),
        (whole.replace(weights, weights[::-1]), "checksum of data/weights/weight_0"),
        (edited("model.json", newer), "schema version is 99.0"),
        (edited("model.json", lambda old: old.replace(b"aten.tanh", b"mine.x")), "mine.x.default"),
        (edited("model.json", lambda old: old[:-9]), "JSON is damaged"),
        (edited("model.json", lambda _: b"[" * 10**6 + b"]" * 10**6), "nested"),
        (edited("weights_config.json", lambda old: old.replace(b'"as_int": 7', huge)), "needs"),
        (edited("weight_0", lambda _: bytes(10**8), compression=zipfile.ZIP_DEFLATED), "unpack"),
    ]:
        bad.write_bytes(content)
        with pytest.raises(fo.FileError, match=message):
            fo.Model.load(bad)
