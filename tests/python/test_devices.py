"""The same behaviour on each device that this machine has."""

import numpy as np
import pytest
import torch
from references import mlp
from support import assert_close

import ftorch_optim as fo

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=needs_gpu)])


@pytest.mark.parametrize(("name", "options"), [("SGD", {"momentum": 0.9}), ("AdamW", {})])
def test_a_model_trains_from_host_arrays(device, name, options, load):
    net = mlp()
    model = load(net, device=device)
    ours = getattr(fo, name)(model, **options)
    theirs = getattr(torch.optim, name)(net.parameters(), **options)
    inputs, goals, outputs = np.empty((4, 3), order="F"), np.empty((4, 2)), np.empty((4, 2))
    x, y = fo.from_array(inputs, device=device), fo.from_array(goals)
    prediction, random = fo.from_array(outputs), np.random.default_rng(0)
    for _ in range(200):
        inputs[:], goals[:] = random.random((4, 3)), random.random((4, 2))
        ours.zero_grad()
        model.forward(x, prediction, requires_grad=True)
        fo.mse_loss(prediction, y).backward()
        ours.step()
        theirs.zero_grad()
        expected = net(torch.tensor(inputs))
        torch.nn.functional.mse_loss(expected, torch.tensor(goals)).backward()
        theirs.step()
    assert_close(outputs, expected)
    for got, weight in zip(model.parameters(), net.parameters(), strict=True):
        assert got.device == device
        assert_close(got, weight)


def test_a_bound_parameter_and_its_array_stay_coherent(device):
    memory, states = np.ones((3, 4)), np.ones((3, 2))
    w = fo.from_array(memory[::-1, ::2], device=device, requires_grad=True)
    x = fo.from_array(states, device=device)
    copy = torch.ones(3, 2, dtype=torch.float64, requires_grad=True)
    ours, theirs = fo.Adam([w], 0.1, amsgrad=True), torch.optim.Adam([copy], 0.1, amsgrad=True)
    for step in range(10):
        memory[-1, 0] = copy.data[0, 0] = step
        states[:] = step + 2
        ours.zero_grad()
        x.assign(x * w).assign(x * w).sum().backward()
        ours.step()
        theirs.zero_grad()
        expected = (step + 2) * copy * copy
        expected.sum().backward()
        theirs.step()
    assert_close(states, expected)
    assert_close(memory[::-1, ::2], copy)


def test_a_store_moves_between_devices(device):
    there, here = fo.zeros(3, np.float64, device=device), fo.zeros(3)
    here.assign(there.assign(fo.ones(3)) ** 2 + there)
    assert (there.device, here.device, here.numpy().tolist()) == (device, "cpu", [2, 2, 2])
    with pytest.raises(fo.ArgumentError, match="device_index is 99"):
        fo.zeros(1, device=device.split(":")[0] + ":99")
