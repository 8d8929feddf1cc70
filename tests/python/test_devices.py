"""The same behaviour on each device that this machine has."""

import ctypes
import gc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from references import mlp
from support import assert_close, on_each_device
from training import OPTIMIZERS, default_dtype, driver, every, first, make_optimizer, network

import ftorch_optim as fo
from ftorch_optim import checkpoint, devices, math, operation

pytestmark = on_each_device


def bind_in_place(memory, **options):
    """A torch.Tensor stands for the memory of a simulation."""
    return devices.from_device_memory(memory if memory.is_cuda else memory.numpy(), **options)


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


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("name", "options"), every(OPTIMIZERS), ids=str)
def test_every_optimizer_in_every_layout(device, name, options, dtype):
    def draw(*shape):
        return torch.randn(shape, dtype=dtype, device=device)

    on_host, owned, with_gaps = draw(6, 4).cpu().numpy()[::-2], draw(4, 3).T, draw(3, 8)[:, ::2]
    plain = [draw(3, 4), draw(4, 3).T, draw(1, 5).T, draw(2, 2)]
    weights = [
        *(fo.from_torch(tensor.requires_grad_()) for tensor in plain),
        fo.from_array(on_host, device=device, requires_grad=True),
        *(bind_in_place(memory, requires_grad=True) for memory in (owned, with_gaps)),
    ]
    copies = [torch.tensor(w.numpy(), device=device, requires_grad=True) for w in weights]
    with default_dtype(dtype):
        ours = make_optimizer(fo, weights, name, options)
        theirs = make_optimizer(torch.optim, copies, name, options)
        for step in range(8):
            for weight, copy in zip(weights, copies, strict=True):
                copy.grad = draw(*copy.shape)
                weight.set_gradient(fo.from_torch(copy.grad))
            plain[1].grad = copies[1].grad.clone()  # in another layout than its parameter
            if step % 3 == 0:  # so that one parameter's count of steps falls behind
                plain[3].grad = copies[3].grad = None
            ours.step()
            theirs.step()
    for got, copy in zip([*plain, on_host, owned, with_gaps], copies, strict=True):
        assert_close(got, copy)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_changes_nothing(device, bad):
    weights = [fo.ones(3, kind, device=device, requires_grad=True) for kind in ("f4", "f8", "f4")]
    optimizer = fo.Adam(weights)
    for weight, last in zip(weights, (1, bad, 1), strict=True):
        weight.set_gradient(np.array([1, 1, last], float))
    with pytest.raises(fo.ArgumentError, match="2nd parameter holds NaN or infinity"):
        optimizer.step()
    assert all((weight.numpy() == 1).all() for weight in weights)
    weights[1].set_gradient(np.full(3, 1e154))  # only the norm overflows
    optimizer.step()
    assert all((weight.numpy() < 1).all() for weight in weights)


def test_clipping_bounds_and_averages(device):
    def train(where):
        weights = [fo.ones(n, np.float64, device=where, requires_grad=True) for n in (3, 4)]
        optimizer, average = fo.SGD(weights, 0.1), fo.EMA(weights, 0.5)
        optimizer.set_bounds(weights[0], lower=0.9)
        for _ in range(5):
            for weight in weights:
                weight.set_gradient(np.arange(float(weight.shape[0])))
            optimizer.clip_grad_value(2.5)
            norm = optimizer.clip_grad_norm(1, total_norm=True)
            assert norm == pytest.approx(16.25**0.5, rel=1e-14)
            optimizer.step()
            average.update()
        return np.concatenate([*weights, *map(average.get, weights)])

    assert_close(train(device), train("cpu"))


def test_lbfgs(device):
    matrix, goal = (torch.randn(9, n, dtype=torch.float64, device=device) for n in (4, 1))
    x = fo.zeros((4, 1), np.float64, device=device, requires_grad=True)

    def closure():
        loss = fo.mse_loss(fo.from_torch(matrix) @ x, fo.from_torch(goal))
        loss.backward()
        return loss

    fo.LBFGS([x]).minimize(closure)
    assert_close(x, torch.linalg.lstsq(matrix.cpu(), goal.cpu()).solution, 1e-4)


def test_a_seed_reaches_the_device(device):
    mold = fo.zeros(5, device=device)
    fo.manual_seed(3)
    drawn = math.random_normal(mold)
    torch.manual_seed(3)
    assert_close(drawn, torch.empty(5, device=device).normal_())


@pytest.mark.parametrize(("name", "options"), first(OPTIMIZERS)[:4], ids=str)
def test_a_checkpoint_resumes_exactly_and_moves_to_the_host(device, name, options, load):
    x = fo.from_torch(torch.randn(8, 3, dtype=torch.float64, device=device))

    def train(steps, source=None, where=device):
        model, graph = load(network(), device=where, is_training=True), fo.Graph()
        parts = {"model": model, "optim": make_optimizer(fo, model, name, options)}
        if source:
            checkpoint.load(source, **parts)

        @graph
        def step():
            parts["optim"].zero_grad()
            (model(x, requires_grad=True) ** 2).sum().backward()
            parts["optim"].step()

        for _ in range(steps):
            step()
        return checkpoint.to_bytes(**parts), np.concatenate([*model.parameters()], axis=None)

    (unbroken, _), (halfway, weights) = train(12), train(5)
    assert train(7, halfway)[0] == unbroken
    np.testing.assert_array_equal(train(0, halfway, "cpu")[1], weights)


def test_device_memory_is_read_and_written_in_place(device):
    memory = torch.arange(6.0, dtype=torch.float64, device=device).reshape(2, 3)
    before = memory.clone()
    x = bind_in_place(memory, permute_dims=[1, 0])
    w = fo.ones((3, 2), np.float64, device=device, requires_grad=True)
    assert (x.device, x.to_torch().data_ptr()) == (device, memory.data_ptr())
    x.assign(2 * w * x)
    assert_close(memory, 2 * before)
    memory[0, 1] = before[0, 1] = 0  # what the caller writes is a constant
    loss = (x * x).sum()
    memory.fill_(7)  # backward uses what forward saw
    loss.backward()
    assert_close(w.grad, 8 * before.T**2)
    assert x.sum().item() == 42


def test_device_memory_is_kept_alive_and_checked(device):
    x = bind_in_place(torch.ones(1000, device=device))
    gc.collect()
    torch.zeros(1000, device=device)
    assert x.sum().item() == 1000
    with pytest.raises(fo.ArgumentError, match="negative strides"):
        devices.from_device_memory(np.ones(3)[::-1])
    if device != "cpu":
        on_host = np.ones(3)
        mistaken = SimpleNamespace(__cuda_array_interface__=on_host.__array_interface__)
        with pytest.raises(fo.ArgumentError, match="is not in the memory of a CUDA device"):
            devices.from_device_memory(mistaken)


def test_fortran_steps_device_memory_on_the_callers_stream(device):
    fortran = driver("device")
    weights, goals = torch.randn(2, 3, 4, dtype=torch.float64, device=device)
    expected, stream = goals + 1 + (weights - goals - 1) / 2**6, None
    if device != "cpu":
        torch.cuda.synchronize()
        stream = torch.cuda.Stream()
        devices.set_stream(stream.cuda_stream, device)
        assert torch.cuda.current_stream().cuda_stream == stream.cuda_stream
        torch.cuda._sleep(10**8)  # work on another stream would overtake the next line
    goals += 1
    addresses = weights.data_ptr(), goals.data_ptr(), stream.cuda_stream if stream else 0
    fortran.halve_the_distance(*map(ctypes.c_void_p, addresses), 4, 3, 6)
    devices.synchronize(device)
    devices.set_stream(0, device)
    assert_close(weights, expected)


def test_user_operations_and_rollouts(device):
    start = torch.rand(3, dtype=torch.float64, device=device, requires_grad=True)
    sine = operation.Operation(np.sin, lambda x, _, seed: np.cos(x) * seed)
    state = fo.Tensor().assign(fo.from_torch(start))
    operation.rollout(state, lambda _, x: sine(x), 9)
    state.sum().backward()
    expected = start
    for _ in range(9):
        expected = expected.sin()
    assert_close(start.grad, torch.autograd.grad(expected.sum(), start)[0])
