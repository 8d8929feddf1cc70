"""A recorded step leaves everything as running its body would, and says which path it took."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from references import mlp
from support import assert_close
from test_plans import Accumulates, Branches, Counts
from torch import nn
from torch.nn import functional

import ftorch_optim as fo

PASSES = 12


def run_pass(graph, body):
    with graph as replayed:
        if not replayed:
            body()
    return replayed


def compare(make, path="replay", passes=PASSES):
    """`make` gives a body, and a function that prepares a pass and returns what to compare."""
    histories = []
    for graph in (None, fo.Graph()):
        torch.manual_seed(0)
        body, between = make(np.random.default_rng(0))
        history, replays = [], 0
        for number in range(passes):
            history.append([np.array(value) for value in between(number)])
            if graph:
                replays += run_pass(graph, body)
            else:
                body()
        histories.append(history)
    for expected, got in zip(*histories, strict=True):
        for theirs, ours in zip(expected, got, strict=True):
            assert_close(ours, theirs, 1e-11 if ours.dtype == np.float64 else None)
    assert path in graph.path
    assert (replays > 0) == path.startswith("replay")


def bound(random, *shape, order="C", **options):
    array = np.array(random.uniform(0.5, 1.5, shape), order=order)
    return array, fo.from_array(array, **options)


def refill(random, *arrays):
    for array in arrays:
        array[...] = random.uniform(0.5, 1.5, array.shape)


def stored(*tensors):
    return [tensor for tensor in tensors if repr(tensor) != "Tensor()"]


LAYERS = {
    "perceptron": lambda: [nn.Linear(6, 40), nn.ReLU(), nn.Linear(40, 40), nn.GELU()],
    "dropout": lambda: [nn.Linear(6, 40), nn.Dropout(0.3), nn.SiLU()],
    "batch norm": lambda: [nn.Linear(6, 40, bias=False), nn.BatchNorm1d(40), nn.Tanh()],
    "layer norm": lambda: [nn.Linear(6, 40), nn.LayerNorm(40), nn.Softmax(-1)],
    "convolution": lambda: [
        *(nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 20, 3), nn.ELU(), nn.MaxPool1d(2), nn.Flatten())
    ],
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("layers", LAYERS)
def test_training_matches_pytorch(layers, threads, load):
    fo.set_num_threads(threads)
    net = nn.Sequential(*LAYERS[layers](), nn.Linear(40, 2)).double()
    model, random = load(net, is_training=True), np.random.default_rng(0)
    (inputs, x), (goals, y), (outputs, prediction) = (bound(random, 19, n) for n in (6, 2, 2))
    ours, theirs = fo.Adam(model, 0.01), torch.optim.Adam(net.parameters(), 0.01)
    graph = fo.Graph()

    @graph
    def step():
        ours.zero_grad()
        model.forward(x, prediction, requires_grad=True)
        loss = fo.mse_loss(prediction, y)
        loss.backward()
        ours.step()
        return loss

    for number in range(40):
        refill(random, inputs, goals)
        fo.manual_seed(number)
        loss = step()
        torch.manual_seed(number)
        theirs.zero_grad()
        expected = net(torch.tensor(inputs))
        functional.mse_loss(expected, torch.tensor(goals)).backward()
        theirs.step()
        assert_close(outputs, expected, 1e-10)
        assert_close(loss, functional.mse_loss(expected, torch.tensor(goals)), 1e-10)
    assert graph.path == "replay"
    for got, weight in zip(model.parameters(), net.parameters(), strict=True):
        assert_close(got.grad, weight.grad, 1e-9)
        assert_close(ours.get_state(got, "exp_avg"), theirs.state[weight]["exp_avg"], 1e-9)
    assert_close(model.eval()(x), net.eval()(torch.tensor(inputs)), 1e-10)


@pytest.mark.parametrize("layers", LAYERS)
def test_a_fresh_graph_continues_bit_for_bit(layers, load):
    net = nn.Sequential(*LAYERS[layers](), nn.Linear(40, 2))
    x, y = fo.from_torch(torch.randn(33, 6)), fo.from_torch(torch.randn(33, 2))

    def train(graphs):
        model = load(net, is_training=True)
        optimizer = fo.Adam(model, 0.01)

        def body():
            optimizer.zero_grad()
            fo.mse_loss(model(x, requires_grad=True), y).backward()
            optimizer.step()

        fo.manual_seed(1)
        replays = sum(run_pass(graph, body) for graph in graphs)
        return replays, np.concatenate([w.numpy().ravel() for w in model.parameters()])

    replays, unbroken = train([fo.Graph()] * PASSES)
    none, restarted = train([fo.Graph() for _ in range(PASSES)])
    assert (replays > 0, none) == (True, 0)
    np.testing.assert_array_equal(restarted, unbroken)


def test_class_indices_are_read_and_checked_at_every_replay():
    logits = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    labels, graph = np.zeros(4, np.int32), fo.Graph()
    w, classes = fo.from_torch(logits), fo.from_array(labels)

    @graph
    def step():
        w.zero_grad()
        fo.cross_entropy_loss(w, classes).backward()

    for number in range(4):
        labels[:] = np.roll([0, 1, 2, 2], number)
        step()
        loss = functional.cross_entropy(logits, torch.tensor(labels).long())
        assert_close(w.grad, torch.autograd.grad(loss, logits)[0])
    labels[0] = 3
    with pytest.raises(fo.FTorchError, match="graph_begin: Target 3 is out of bounds"):
        step()
    labels[0] = 0
    step()
    assert graph.path == "replay"


def test_a_loss_below_the_root_and_work_after_it():
    def make(random):
        (inputs, x), (weights, w) = bound(random, 3, 4), bound(random, 4, requires_grad=True)
        optimizer = fo.SGD([w], 0.01, momentum=0.9)
        loss, above, after, gradient = (fo.Tensor() for _ in range(4))

        def body():
            optimizer.zero_grad()
            twice_used = x * w
            (twice_used * twice_used).mean(out=loss)
            above.assign(loss * loss)
            loss.backward()
            w.get_gradient(out=gradient)
            optimizer.step()
            (x * w - twice_used).sum(out=after)

        def between(_):
            refill(random, inputs)
            return [weights, *stored(loss, above, after, gradient)]

        return body, between

    compare(make)


@pytest.mark.parametrize("retain_graph", [False, True])
def test_gradients_accumulate_across_passes(retain_graph):
    def make(random):
        (inputs, x), (weights, w) = bound(random, 5), bound(random, 5, requires_grad=True)
        optimizer = fo.Adam([w])

        def between(number):
            refill(random, inputs)
            seen = [w.grad] if number else []
            if number % 3 == 0:
                optimizer.step()
                optimizer.zero_grad()
            return [weights, *seen]

        return lambda: (x * w**2).backward(x, retain_graph), between

    compare(make)


@pytest.mark.parametrize("is_bound", [False, True])
def test_a_rollout_that_overwrites_its_state(is_bound):
    def make(random):
        (array, start), (_, rate) = bound(random, 3), bound(random, 1, requires_grad=True)
        state, total = start if is_bound else fo.Tensor(), fo.zeros(3, np.float64)

        def body():
            rate.zero_grad()
            state.assign(start)
            for _ in range(5):
                state.assign(state - rate * state / (state + rate))
            state.sum().backward()
            total.assign(total + state.detach())

        def between(number):
            seen = [array.copy(), total, *([rate.grad] if number else [])]
            refill(random, array)
            return seen

        return body, between

    compare(make)


def test_arrays_that_overlap_have_gaps_or_run_backwards():
    def make(random):
        memory = random.uniform(1, 2, 12)
        low, high, backwards = map(fo.from_array, (memory[:6], memory[3:9], memory[::-2]))
        through_torch = fo.from_torch(torch.from_numpy(memory[:6]))

        def body():
            high.assign(low / backwards)
            backwards.assign((through_torch + high) ** 0.5)
            low.assign(low + backwards)

        return body, lambda _: [memory]

    compare(make)


def test_parameters_and_constructed_tensors_are_stored_into():
    def make(random):
        w, (array, v) = fo.ones(3, np.float64, requires_grad=True), bound(random, 3)
        state = SimpleNamespace(optimizer=fo.SGD([w], 0.1))

        def body():
            state.made = fo.ones(3, np.float64)
            w.zero_grad()
            w.assign((w * v).detach())
            state.made.assign(state.made + w.detach())
            w.set_gradient(v * state.made)
            state.optimizer.step()
            v.fill(0.25)

        def between(number):
            seen = [w, array.copy(), *([state.made] if number else [])]
            refill(random, array)
            return seen

        return body, between

    compare(make)


OPERATIONS = [
    lambda cells, a, b: cells[a] + cells[b],
    lambda cells, a, b: cells[a] * cells[b] / (cells[b] ** 2 + cells[3] ** 0),
    lambda cells, a, b: cells[a].mean() - cells[b],
    lambda cells, a, b: cells[a].detach(),
    lambda cells, a, b: cells[a],
]


@settings(max_examples=60)
@given(
    st.sampled_from([(2, 3), (23, 31)]),
    st.lists(st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 5)] * 3), max_size=8),
)
def test_random_bodies(shape, program):
    def make(random):
        shared, first = bound(random, *shape)
        column_major, second = bound(random, *shape, order="F")
        weights, w = bound(random, *shape, requires_grad=True)
        free = [fo.ones(shape, np.float64), fo.Tensor().assign(first)]
        cells = [first, fo.from_array(shared[::-1]), second, *free, w]
        optimizer = fo.SGD([w], 1e-3)

        def body():
            for operation, a, b, target in program:
                result = operation(cells, a, b)
                cells[target].assign(result.detach() if cells[target] is w else result)
            optimizer.zero_grad()
            (cells[0] + cells[2] * cells[3] + cells[4] + w).mean().backward()
            for cell in cells[:5]:
                cell.assign(cell.detach())

        def between(_):
            seen = [shared.copy(), column_major.copy(), *map(np.array, free), weights.copy()]
            optimizer.step()
            refill(random, shared, column_major, weights)
            for cell in free:
                cell.assign(second)
            return seen

        return body, between

    compare(make, passes=7)


def test_shapes_and_modes_that_alternate_each_get_a_plan(load):
    net = nn.Sequential(nn.Linear(3, 2), nn.Dropout()).double()

    def make(random):
        model, x, y = load(net), fo.Tensor(), fo.Tensor()

        def between(number):
            model.train(number % 2 == 0)
            x.assign(bound(random, 2 if number % 3 else 5, 3)[1])
            return stored(y)

        return lambda: model.forward(x, y), between

    compare(make, passes=42)


@pytest.mark.parametrize("keeps_the_old", [False, True])
def test_a_rebound_tensor_is_noticed(keeps_the_old):
    def make(random):
        state, y = SimpleNamespace(x=bound(random, 3)[1], old=[]), fo.Tensor()

        def between(number):
            # An old tensor that lives on looks unchanged, so it must be seen by the recordings.
            if number == 5 or keeps_the_old:
                state.old.append(state.x if keeps_the_old else None)
                state.x = bound(random, 3)[1]
            return stored(y)

        return lambda: y.assign(state.x * state.x), between

    compare(make, "it reads other tensors" if keeps_the_old else "replay")


def test_tensors_that_are_rebound_at_every_pass_stop_being_recorded():
    graph, y = fo.Graph(), fo.Tensor()
    for number in range(100):
        with fo.from_array(np.full(2, number)) as x:
            assert not run_pass(graph, lambda: y.assign(x))
        assert y.numpy().tolist() == [number] * 2
    assert graph.path == "eager (a tensor or other object was rebound or deleted)"


FALLBACKS = {
    "the body calls torch_tensor_item": lambda s: s.y.sum().item(),
    "the body calls torch_tensor_to_array": lambda s: s.y.numpy(),
    "the body calls torch_tensor_from_array": lambda s: fo.from_array(s.array),
    "the body calls torch_tensor_to_aten": lambda s: s.y.to_torch(),
    "the body calls torch_graph_begin": lambda s: run_pass(fo.Graph(), s.y.sum),
    "the body's own code changes a bound array": lambda s: np.add(s.array, 1, out=s.array),
    "changes a tensor through PyTorch": lambda s: (s.y.assign(s.y + s.shared), s.torch.add_(1)),
    "constructs a trainable tensor": lambda s: fo.ones(2, requires_grad=True),
    "through a tensor with a hook": lambda s: s.hooked.sum().backward(),
    "through earlier work": lambda s: s.earlier.sum().backward(retain_graph=True),
    "a number in pow went from": lambda s: s.y.assign((s.y * s.y) ** (1 + s.number / 10)),
    "from pass to pass": lambda s: s.y.assign(s.y * s.y) if s.number % 2 else None,
    "the arguments of torch_manual_seed": lambda s: fo.manual_seed(s.number),
    "reads a value": lambda s: s.y.assign(s.models[0](s.y)),
    "prim::SetAttr": lambda s: s.y.assign(s.models[1](s.y)),
}


@pytest.mark.parametrize("reason", FALLBACKS)
def test_fallbacks_run_the_whole_body(reason, load):
    def make(random):
        (array, x), (weights, w) = bound(random, 3), bound(random, 3, requires_grad=True)
        s = SimpleNamespace(array=array, y=fo.Tensor(), torch=torch.ones(3, dtype=torch.float64))
        s.shared, s.hooked = fo.from_torch(s.torch), fo.ones(3, requires_grad=True)
        s.hooked.to_torch().register_hook(lambda _: None)
        s.earlier, s.models = -w, [load(Branches()), load(Counts())]
        optimizer = fo.SGD([w], 0.1)

        def body():
            s.y.assign(x / w.detach())
            FALLBACKS[reason](s)
            (w * s.y).sum().backward()
            optimizer.step()
            optimizer.zero_grad()

        def between(number):
            s.number = number
            return [weights, *stored(s.y)]

        return body, between

    compare(make, reason, passes=6)


def test_an_array_that_the_body_fills_first_is_noticed():
    def make(random):
        (array, x), y = bound(random, 3), fo.Tensor()
        return lambda: (refill(random, array), y.assign(x * x)), lambda _: stored(y)

    compare(make, "changes a bound array")


@pytest.mark.parametrize("with_backward", [False, True])
def test_history_that_is_used_later_prevents_replay(with_backward):
    def make(random):
        (inputs, x), (_, w) = bound(random, 3), bound(random, 3, requires_grad=True)
        loss = fo.Tensor()

        def body():
            (w * w * x).sum(out=loss)
            if with_backward:
                (w * x).sum().backward()

        def between(number):
            refill(random, inputs)
            return [loss.backward() or w.grad] if number else []

        return body, between

    compare(make, "backward outside the body" if with_backward else "history for a later backward")


def test_a_replayed_result_has_no_history_to_differentiate():
    w, loss, graph = fo.ones(2, requires_grad=True), fo.Tensor(), fo.Graph()
    while not run_pass(graph, lambda: (w * w).sum(out=loss).backward(retain_graph=True)):
        assert "recording" in graph.path
    assert loss.requires_grad
    with pytest.raises(fo.FTorchError, match="call backward inside the graph's body"):
        loss.backward()


def test_a_model_that_changes_its_buffers(load):
    def make(random):
        model, x, y = load(Accumulates().double()), bound(random, 3)[1], fo.Tensor()
        return lambda: model.forward(x, y), lambda _: stored(y)

    compare(make)


@pytest.mark.parametrize("start", [5, 100, 3000])
def test_a_body_that_changes_later_is_an_error(start):
    x, y, graph = fo.from_array(np.array([2.0])), fo.Tensor(), fo.Graph()
    state = SimpleNamespace(number=0)

    def body():
        y.assign(x ** (2 if state.number < start else 3))

    def go_on():
        for state.number in range(2 * start + 8):
            run_pass(graph, body)

    with pytest.raises(fo.ArgumentError, match=r"has changed.*went from 2 to 3. Up to \d+ earlier"):
        go_on()
    assert (y.item(), run_pass(graph, body)) == (8, False)
    graph.delete()
    assert [run_pass(graph, body) for _ in range(3)] == [False, False, True]


def test_a_failure_in_the_body_teaches_nothing(load):
    model, graph, y = load(mlp()), fo.Graph(), fo.Tensor()
    x = fo.ones(3, np.float64)
    with pytest.raises(fo.ArgumentError, match="takes 1 input"):
        run_pass(graph, lambda: model.forward([x, x], y))
    with pytest.raises(ZeroDivisionError):
        run_pass(graph, lambda: 1 / 0)
    assert [run_pass(graph, lambda: model.forward(x, y)) for _ in range(3)] == [False, False, True]
    assert_close(y, mlp()(torch.ones(3, dtype=torch.float64)))


def test_switches_and_misuse():
    graph, x = fo.Graph(), fo.ones(2)
    assert graph.path == "eager (it has not run yet)"
    with pytest.raises(fo.ArgumentError, match="no open pass"):
        graph.__exit__(None, None, None)
    with graph, pytest.raises(fo.ArgumentError, match="still open"):
        graph.__enter__()
    graph = fo.Graph()
    while not run_pass(graph, x.sum):
        pass
    with torch.autocast("cpu"):
        assert (run_pass(graph, x.sum), "PyTorch mode" in graph.path) == (False, True)
    fo.set_plans_enabled(False)
    assert (run_pass(graph, x.sum), graph.path) == (False, "eager (plans are switched off)")
    fo.set_plans_enabled(True)
    assert run_pass(graph, x.sum)


def test_threads_each_replay_a_graph_over_one_model(load):
    model, inputs, found = load(mlp()), np.random.default_rng(0).random((4, 50, 3)), {}

    def predict(which):
        array, graph = np.empty(3), fo.Graph()
        x = fo.from_array(array)
        step = graph(lambda: {"y": model(x)})
        results = []
        for array[:] in inputs[which]:
            results.append(step()["y"])
        found[which] = np.array([result.numpy() for result in results]), graph.path

    threads = [threading.Thread(target=predict, args=(which,)) for which in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    for which, (results, path) in found.items():
        assert_close(results, mlp()(torch.tensor(inputs[which])))
        assert path == "replay"
    assert len(found) == 4
