"""Exported models, built networks and fit on each device."""

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES
from support import assert_close, on_each_device
from test_fit import fit, network, problem
from test_network import every_layer

import ftorch_optim as fo

pytestmark = on_each_device


def train(model, x, y):
    optimizer, graph = fo.SGD(model.train(), 0.01, 0.5), fo.Graph()

    @graph
    def step():
        optimizer.zero_grad()
        fo.mse_loss(model(x, requires_grad=True), y).backward()
        optimizer.step()

    fo.manual_seed(3)
    for _ in range(5):
        step()
    return graph.path


def assert_trains_alike(model, net, x, y):
    path = train(model, fo.from_torch(x), fo.from_torch(y))
    optimizer = torch.optim.SGD(net.train().parameters(), 0.01, 0.5)
    torch.manual_seed(3)
    for _ in range(5):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(net(x), y).backward()
        optimizer.step()
    assert_close(model.eval()(fo.from_torch(x)), net.eval()(x), 1e-9)
    return path


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_model_that_was_exported_on_the_host(device, name, tmp_path):
    make, shape = ARCHITECTURES[name]
    net, x = make().double(), torch.randn(5, *shape, dtype=torch.float64)
    fo.export(net, x[:3], tmp_path / "model.pt2")
    model = fo.Model.load(tmp_path / "model.pt2", device=device)
    y = torch.randn_like(net.eval()(x))
    print(assert_trains_alike(model, net.to(device), x.to(device), y.to(device)))
    model.save(tmp_path / "trained.pt2")
    on_host = fo.Model.load(tmp_path / "trained.pt2")
    assert_close(on_host(fo.from_torch(x)), net(x.to(device)), 1e-9)


def test_a_built_network(device):
    model = every_layer().to(device=device)
    x, y = (torch.randn(9, *shape, dtype=torch.float64, device=device) for shape in [(2, 6), (3,)])
    assert assert_trains_alike(model, fo.to_module(every_layer()).to(device), x, y) == "replay"


@pytest.mark.parametrize(("loss", "name"), [("mse", "Adam"), ("cross_entropy", "RMSprop")])
def test_fit_matches_the_host(device, loss, name):
    x, y = problem(loss=loss)
    options = {"validation_inputs": x[:9], "validation_targets": y[:9], "clip_norm": 0.5}

    def run(where):
        fo.manual_seed(1)
        model = fo.perceptron([3, 7, 2], dtype=np.float64, device=where)
        history = fit(model, getattr(fo, name)(model), x, y, epochs=4, loss=loss, **options)
        assert history.path == "replay"
        return np.array(history.loss + history.validation_loss), fo.predict(model, x.numpy())

    for got, expected in zip(run(device), run("cpu"), strict=True):
        assert_close(got, expected, 1e-10)


def test_fit_resumes_exactly(device, tmp_path):
    x, y = problem()

    def run(epochs, name):
        model = network().to(device=device)
        fit(model, fo.Adam(model), x, y, epochs=epochs, checkpoint=tmp_path / name)
        return fo.predict(model, x.numpy())

    run(2, "broken")
    np.testing.assert_array_equal(run(5, "broken"), run(5, "unbroken"))
