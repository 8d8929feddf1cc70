"""Recorded steps on each device. On a GPU, the path "replay" means CUDA graphs."""

import re

import numpy as np
import pytest
import torch
from support import assert_close, on_each_device
from test_devices import bind_in_place
from test_graph import LAYERS, compare, refill
from test_math import MIRROR_NAMES, SHAPES, TABLE, UNREPLAYABLE, each_row, unpack
from test_math import memory as memory
from torch import nn
from torch.nn import functional

import ftorch_optim as fo
from ftorch_optim import derivatives, math

pytestmark = on_each_device
UNCAPTURED = r"solve\(|cumprod"
MADE_ON_THE_HOST = r"(convert\(p|random_uniform\(\[)"


def bound(device, random, *shape, **options):
    array = random.uniform(0.5, 1.5, shape)
    return array, fo.from_array(array, device=device, **options)


@pytest.mark.parametrize("layers", LAYERS)
def test_training_matches_pytorch(device, layers, load):
    net = nn.Sequential(*LAYERS[layers](), nn.Linear(40, 2)).double()
    model, random = load(net, device=device, is_training=True), np.random.default_rng(0)
    (inputs, x), (goals, y), (outputs, prediction) = (
        bound(device, random, 19, n) for n in (6, 2, 2)
    )
    ours, theirs = fo.Adam(model, 0.01), torch.optim.Adam(net.to(device).parameters(), 0.01)
    graph, losses = fo.Graph(), []

    @graph
    def step():
        ours.zero_grad()
        model.forward(x, prediction, requires_grad=True)
        loss = fo.mse_loss(prediction, y)
        loss.backward()
        ours.step()
        return loss

    batches = random.uniform(0.5, 1.5, (20, 19, 8))
    fo.manual_seed(1)
    for batch in batches:
        inputs[:], goals[:] = batch[:, :6], batch[:, 6:]
        losses.append(step())
    torch.manual_seed(1)
    for batch, loss in zip(torch.tensor(batches, device=device), losses, strict=True):
        theirs.zero_grad()
        expected = net(batch[:, :6])
        assert_close(loss, functional.mse_loss(expected, batch[:, 6:]), 1e-10)
        functional.mse_loss(expected, batch[:, 6:]).backward()
        theirs.step()
    assert graph.path == "replay"
    assert_close(outputs, expected, 1e-10)
    assert_close(model.eval()(x), net.eval()(batch[:, :6]), 1e-10)


@each_row
def test_expressions_match_the_host(device, row, memory):
    def evaluator(where):
        arrays = unpack(memory)
        leaves = {n: fo.from_array(arrays[n], device=where, requires_grad=True) for n in SHAPES}

        def evaluate():
            value = eval(TABLE[row][1], MIRROR_NAMES | arrays | leaves)
            slopes = derivatives.grad(math.sin(value), list(leaves.values()), allow_unused=True)
            return [value.detach(), *slopes]

        return evaluate

    graph, is_random = fo.Graph(), re.search("random|dropout", TABLE[row][0])
    recorded, plain = graph(evaluator(device)), evaluator(device if is_random else "cpu")
    if device != "cpu" and re.search(MADE_ON_THE_HOST, TABLE[row][0]):
        with pytest.raises(fo.FTorchError, match="same device"):  # as in PyTorch
            recorded()
        return
    for number in range(4):
        memory *= 0.99
        fo.manual_seed(number)
        found = recorded()
        fo.manual_seed(number)
        for got, expected in zip(found, plain(), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-10, atol=1e-13)
    print(graph.path)
    if not re.search(f"{UNREPLAYABLE}|{UNCAPTURED}", TABLE[row][0]):
        assert graph.path == "replay"


def test_a_state_that_moves_and_gradients_that_accumulate(device):
    def make(random):
        array, w = bound(device, random, 5, requires_grad=True)
        state, kept = fo.ones(5, np.float64, device=device), []

        def body():
            (w * w * state).sum().backward()
            state.assign(math.sin(state + w).detach())

        def between(number):
            refill(random, array)
            kept.append(state.to_torch())  # which later passes must leave alone
            return [tensor.cpu().numpy() for tensor in kept] + ([w.grad] if number else [])

        return body, between

    compare(make)


def test_device_memory_and_two_steps_in_one_body(device):
    def make(random):
        weights, inputs, outputs = torch.rand(3, 4, 4, dtype=torch.float64, device=device)
        w, x = bind_in_place(weights, requires_grad=True), bind_in_place(inputs[::2])
        y, optimizer = bind_in_place(outputs[:2]), fo.RMSprop([w])

        def body():
            shared = math.exp(x)
            for _ in range(2):
                optimizer.zero_grad()
                (y.assign(shared @ w) ** 2).sum().backward()
                optimizer.clip_grad_norm(1)
                optimizer.step()

        def between(number):
            inputs.uniform_()
            return weights.cpu().numpy(), outputs.cpu().numpy()

        return body, between

    compare(make)


def test_a_body_that_also_works_on_the_host(device):
    def make(random):
        (array, x), (totals, total) = bound(device, random, 5), bound("cpu", random, 5)

        def between(number):
            refill(random, array)
            return [totals]

        return lambda: total.assign(math.sin(fo.zeros(5, np.float64).assign(x * x))), between

    compare(make, "replay" if device == "cpu" else "replay (no CUDA graph: ")


def test_class_indices_are_checked_before_the_device_sees_them(device):
    classes, graph = np.zeros(4, np.int64), fo.Graph()
    scores = torch.randn(4, 3, dtype=torch.float64, device=device, requires_grad=True)
    x, y = fo.from_torch(scores), fo.from_array(classes, device=device)

    @graph
    def step():
        x.zero_grad()
        fo.cross_entropy_loss(x, y).backward()

    for number in range(5):
        classes[:] = (np.arange(4) + number) % 3
        step()
    assert graph.path == "replay"
    expected = functional.cross_entropy(scores, torch.tensor(classes, device=device))
    assert_close(x.grad, torch.autograd.grad(expected, scores)[0])
    classes[2] = 3
    with pytest.raises(fo.FTorchError, match=r"class index 3|Target 3"):
        step()
    classes[2] = 0
    step()


def test_a_replay_is_one_launch_and_keeps_its_memory_flat(device):
    if device == "cpu":
        pytest.skip("only for CUDA")
    x = fo.from_torch(torch.rand(1000, 1000, device=device))

    def replay(passes):
        step = fo.Graph()(lambda: math.tanh(x @ x).sum())
        for _ in range(passes):
            step()
        return step

    replay(3)
    reserved = torch.cuda.memory_reserved()
    for _ in range(10):
        step = replay(20)
    assert torch.cuda.memory_reserved() < reserved + 2**26
    with torch.profiler.profile(acc_events=True) as profile:
        step()
    assert [event.name for event in profile.events()].count("cudaGraphLaunch") == 1
