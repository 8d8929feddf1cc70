"""Built networks, and the services of every kind of model."""

import numpy as np
import pytest
import torch
import torchscript
from exchange import run_fortran, take_tensor
from safetensors.torch import load_file
from support import assert_close
from torch import nn

import ftorch_optim as fo

DOUBLE = {"dtype": torch.float64}


def every_layer():
    """As in models.f90."""
    fo.manual_seed(5)
    model = fo.Sequential(np.float64).add_standardize([1, 2], [0.5, 4])
    model.add_conv(2, 4, [3], padding=[1], padding_mode="circular").add_batch_norm(4, momentum=0.3)
    model.add_gelu().add_conv(4, 2, [2], stride=[2], groups=2, bias=False).add_flatten()
    model.add_dropout(0.25).add_layer_norm([6]).add_elu(0.5).add_linear(6, 3).add_leaky_relu(0.2)
    model.add_selu().add_silu().add_tanh().add_relu()
    return model.add_unstandardize([1, 2, 3], [2, 0, 1])


def every_layer_in_pytorch():
    torch.manual_seed(5)
    return nn.Sequential(
        nn.Identity(),
        nn.Conv1d(2, 4, 3, padding=1, padding_mode="circular", **DOUBLE),
        nn.BatchNorm1d(4, momentum=0.3, **DOUBLE),
        nn.GELU(),
        nn.Conv1d(4, 2, 2, 2, groups=2, bias=False, **DOUBLE),
        *(nn.Flatten(), nn.Dropout(0.25), nn.LayerNorm(6, **DOUBLE), nn.ELU(0.5)),
        nn.Linear(6, 3, **DOUBLE),
        *(nn.LeakyReLU(0.2), nn.SELU(), nn.SiLU(), nn.Tanh(), nn.ReLU()),
    )


@pytest.mark.parametrize("language", ["Fortran", "Python"])
def test_every_layer_starts_trains_and_reloads_as_in_pytorch(language, tmp_path):
    path = tmp_path / "built.out"
    run_fortran("built", tmp_path) if language == "Fortran" else every_layer().save(path)
    model, net = fo.Model.load(path, is_training=True), every_layer_in_pytorch()
    x = torch.randn(9, 2, 6, **DOUBLE)

    def reference():
        standard = (x - torch.tensor([[1], [2]])) / torch.tensor([[0.5], [4]])
        return net(standard) * torch.tensor([2, 0, 1]) + torch.tensor([1, 2, 3])

    for optimizer, forward in [
        (fo.SGD(model, 0.01), lambda: model(fo.from_torch(x), requires_grad=True)),
        (torch.optim.SGD(net.parameters(), 0.01), reference),
    ]:
        torch.manual_seed(1)
        for _ in range(5):
            optimizer.zero_grad()
            forward().sum().backward()
            optimizer.step()
    model.save(path)
    saved = load_file(path)
    for name, value in net.state_dict().items():
        assert_close(saved[f"model.{name}"], value)
    model, net = fo.Model.load(path), net.eval()
    for _ in range(4):
        assert_close(model(fo.from_torch(x)), reference())
    assert_close(fo.to_module(model)(x), reference())


@pytest.mark.parametrize("name", ["ReLU", "GELU", "SiLU", "ELU", "SELU", "LeakyReLU", "Tanh"])
def test_perceptron(name):
    torch.manual_seed(2)
    model = fo.perceptron([3, 5, 2], name.lower().replace("yr", "y_r"), 0.3, 0.1).train()
    torch.manual_seed(2)
    hidden = nn.Linear(3, 5), getattr(nn, name)(), nn.Dropout(0.3)
    net, x = nn.Sequential(nn.Dropout(0.1), *hidden, nn.Linear(5, 2)), torch.randn(4, 3)
    assert list(model.named_parameters()) == list(net.state_dict())
    for is_training in True, False, False, False:
        torch.manual_seed(3)
        got = model.train(is_training)(fo.from_torch(x))
        torch.manual_seed(3)
        assert_close(got, net.train(is_training)(x))
    assert model.path == "plan"


def test_building_mistakes_change_nothing():
    model, held = fo.Sequential().add_linear(3, 4).add_relu(), fo.perceptron([1, 1])
    before = model.summary()
    for mistake, message in [
        (lambda: model.add_linear(5, 2), "takes 5 features, but the layers before it give 4"),
        (lambda: model.add_linear(4, 0), "out_features must be a whole number of at least 1"),
        (lambda: model.add_dropout(1.5), "p must be from 0 to 1"),
        (lambda: model.add_conv(3, 4, [2], groups=2), "multiples of groups"),
        (lambda: model.add_standardize([1, 2], [1]), "mean has 2 values, and std has 1"),
        (lambda: model(fo.ones(3, np.float64)), "the model is float32"),
        (lambda: fo.Sequential()(fo.ones(1)), "no layers"),
        (lambda: fo.perceptron([3]), "widths needs"),
        (lambda: fo.perceptron([3, 1], "swish"), "one of relu, .* not 'swish'"),
        (lambda: fo.perceptron([3, 1], dtype=np.int32), "must be real"),
        (lambda: held.get_tensor("weight"), "no parameter or buffer named 'weight'"),
        (lambda: held.call_method("encode"), "only TorchScript"),
    ]:
        with pytest.raises(fo.ArgumentError, match=message):
            mistake()
    with fo.SGD(model), pytest.raises(fo.ArgumentError, match="would miss"):
        model.add_linear(4, 1)
    assert model.summary() == before


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)

    @torch.jit.export
    def encode(self, x: torch.Tensor) -> torch.Tensor:
        return self.norm(x).exp()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.norm(x)


def test_services_in_both_languages(tmp_path):
    net, x = Encoder().eval(), torch.randn(2, 3, **DOUBLE)
    torchscript.script(net).save(tmp_path / "methods.pt")
    printed = run_fortran("services", tmp_path, x=x.T)
    model = fo.Model.load(tmp_path / "methods.pt").to(np.float64, "cpu")
    variance = net.double().norm.running_var.copy_(torch.tensor([1, 2, 3]))
    model.get_tensor("norm.running_var").assign(fo.from_torch(variance))
    assert_close(model.call_method("encode", fo.from_torch(x)), net.encode(x))
    assert_close(take_tensor(tmp_path, "encoded"), net.encode(x))
    assert list(model.named_buffers()) == [name for name, _ in net.named_buffers()]
    assert printed.splitlines() == [*model.named_buffers(), *model.summary().splitlines()]
    assert "6 parameters, 6 trainable" in printed
    with pytest.raises(fo.ArgumentError, match="no decode method"):
        model.call_method("decode")


def test_plans_follow_a_change_of_kind_and_optimizer_state_is_refused():
    model, x = fo.perceptron([3, 4, 1]), torch.randn(2, 3)
    net, optimizer = fo.to_module(model), fo.Adam(model, 0)
    for kind in [torch.float32] * 4 + [torch.float64] * 4:
        result = model.to(kind)(fo.from_torch(x.to(kind)), requires_grad=True)
        assert_close(result, net.to(kind)(x.to(kind)))
        result.sum().backward()
        if kind == torch.float32:
            optimizer.step()
    with pytest.raises(fo.ArgumentError, match="its state is float32"):
        optimizer.step()
