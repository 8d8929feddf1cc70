"""The user's own functions inside autograd."""

import gc
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close
from test_graph import bound, compare, refill
from torch import nn

import ftorch_optim as fo
from ftorch_optim import math
from ftorch_optim.derivatives import grad, hvp, jacobian, jvp, no_grad
from ftorch_optim.operation import Operation, check_gradient, rollout


def leaf(*shape, dtype=torch.float64):
    return fo.from_array(torch.randn(shape, dtype=dtype).numpy(), requires_grad=True)


def product_and_trace(error=0.0):
    def adjoint(a, b, _product, _trace, product_bar, trace_bar):
        return product_bar @ b.T + trace_bar * np.eye(*a.shape), (1 + error) * a.T @ product_bar

    return Operation(lambda a, b: (a @ b, np.trace(a)), adjoint)


def exponential():
    return Operation(np.exp, lambda _x, y, y_bar: y * y_bar)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("uses_trace", [False, True])
def test_several_inputs_and_outputs(dtype, uses_trace):
    a, b = leaf(2, 3, dtype=dtype), leaf(3, 4, dtype=dtype)
    product, trace = fo.zeros((2, 4), dtype), fo.zeros((), dtype)
    product_and_trace().forward([a, b], [product, trace])
    gc.collect()  # the history keeps the routines alive
    assert_close(product, a @ b)
    got, expected = math.sin(product), math.sin(a @ b)
    if uses_trace:
        got, expected = got * trace, expected * (a[0, 0] + a[1, 1])
    for ours, theirs in zip(grad(got, [a, b]), grad(expected, [a, b]), strict=True):
        assert_close(ours, theirs)


def test_the_adjoint_sees_what_forward_saw():
    array = np.array([1.0, 2.0])
    x = fo.from_array(array, requires_grad=True)
    y = Operation(lambda x, n: x**n, lambda x, n, _y, y_bar: (n * x ** (n - 1) * y_bar, 0.0))(x, 3)
    array[:] = 0
    assert_close(jacobian(y, x), np.diag([3.0, 12.0]))


def test_routines_are_released_with_their_last_use():
    def forward(x):
        return x

    alive, x = weakref.ref(forward), leaf(2)
    operation = Operation(forward, forward)
    y = operation(x)
    del forward
    assert alive() is not None
    del operation, y
    assert alive() is None


def test_a_solver_that_holds_its_operation_is_collected():
    class Solver:
        def __init__(self):
            self.operation = Operation(np.square, self.adjoint)

        def adjoint(self, x, _y, y_bar):
            return 2 * x * y_bar

    solver, x = Solver(), leaf(2)
    y, kind = solver.operation(x), weakref.ref(Solver)
    del solver, Solver
    gc.collect()
    assert_close(grad(y, x), 2 * x.numpy())
    del y
    gc.collect()
    assert kind() is None


def test_a_long_chain_is_freed_without_recursion():
    operation, x = Operation(lambda x: x, lambda _x, _y, y_bar: y_bar), leaf()
    y = x
    for _ in range(30_000):
        y = operation(y)
    assert grad(y, x).item() == 1
    y.delete()


def test_errors_come_back_and_change_nothing():
    def refuse(*_):
        raise ArithmeticError("the time step is too long")

    x, out = leaf(2), fo.zeros(2)
    with pytest.raises(fo.FTorchError, match="forward routine failed: ArithmeticError: the time"):
        Operation(refuse, refuse).forward([x], [out])
    with pytest.raises(fo.FTorchError, match=r"shape \(3,\), not \(2,\)"):
        Operation(lambda _: np.ones(3), refuse).forward([x], [out])
    assert not out.numpy().any()
    x.sum().backward()
    with pytest.raises(fo.FTorchError, match="adjoint routine failed: ArithmeticError"):
        (x * Operation(np.sin, refuse)(x)).sum().backward()
    assert x.grad.numpy().tolist() == [1, 1]


@pytest.mark.parametrize("second_order", [jvp, hvp])
def test_second_derivatives_are_refused(second_order):
    x = leaf(2)
    with pytest.raises(fo.ArgumentError, match="has only an adjoint"):
        second_order(exponential()(x) + x**2, x, np.ones(2))


@pytest.mark.parametrize("shape", [(2, 3), (30, 20)])
def test_the_check_finds_a_slightly_wrong_adjoint(shape):
    inputs = [leaf(*shape, dtype=torch.float32), 1e-7 * np.ones(shape[::-1])]
    outputs = [fo.zeros((shape[0], shape[0])), fo.zeros(())]
    assert product_and_trace().check(inputs, outputs) < 1e-8
    inputs[1] = np.random.default_rng(0).normal(size=shape[::-1])
    with pytest.raises(fo.ArgumentError, match=r"off by a relative .* for the 2nd real input"):
        product_and_trace(1e-4).check(inputs, outputs)
    assert product_and_trace(1e-4).check(inputs, outputs, tolerance=1) == pytest.approx(1e-4, 0.01)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_check_of_a_model_leaves_it_as_it_was(dtype, load):
    net = nn.Sequential(nn.Linear(3, 40), nn.Tanh(), nn.Dropout(), nn.Linear(40, 2)).to(dtype)
    model, x = load(net, is_training=True), leaf(5, 3, dtype=dtype)
    error = check_gradient(lambda: model(x, requires_grad=True), [x, *model.parameters()])
    assert error < (1e-3 if dtype == torch.float32 else 1e-8)
    for ours, theirs in zip(model.parameters(), net.parameters(), strict=True):
        np.testing.assert_array_equal(ours, theirs.detach())


def test_the_check_names_the_element():
    x = fo.from_array(np.array([[1.0, 2.0], [3.0, 4.0]]), requires_grad=True)
    with pytest.raises(fo.ArgumentError, match="1st parameter, at its 3rd element"):
        check_gradient(lambda: x.sum() + x[0, 1].detach(), [x])
    with pytest.raises(fo.ArgumentError, match=r"relative -?nan"):
        check_gradient(lambda: math.sqrt(x - 1), [x])
    assert x.numpy().tolist() == [[1, 2], [3, 4]]


@given(st.integers(0, 11), st.sampled_from([None, 1, 3, 50]), st.booleans())
def test_a_rollout_matches_a_plain_loop(steps, segment_length, start_is_trainable):
    start, log_rate, solver = leaf(3), leaf(3), exponential()
    start.requires_grad = start_is_trainable
    rate = math.exp(log_rate)  # the step uses both a leaf and a tensor computed from it

    def step(number, u, cost, count):
        u = u + 0.1 * (math.dropout(math.sin(rate * u), 0.2) + log_rate * solver(-u * u))
        return u, cost + number * u.sum() ** 2, count + 1

    def run(advance):
        fo.manual_seed(1)
        state = advance([1 * start, math.convert(0.0), math.convert(0)])
        drawn = math.random_normal([2])
        loss = (state[0] * rate).sum() + state[1]
        return (
            *state,
            *grad(loss, [start, log_rate][not start_is_trainable :]),
            drawn,
            math.random_normal([2]),
        )

    def plain(state):
        for number in range(steps):
            state = step(number, *state)
        return state

    def checkpointed(state):
        rollout(state, step, steps, segment_length=segment_length)
        return state

    for ours, theirs in zip(run(checkpointed), run(plain), strict=True):
        assert_close(ours, theirs)


def test_a_rollout_trains_a_model_and_runs_each_step_twice(load):
    net = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 3)).double()
    model, u, numbers = load(net), fo.ones(3, np.float64), []

    def step(number, u):
        numbers.append(number)
        return u + 0.1 * model(u, requires_grad=True)

    rollout(u, step, 9)
    u.sum().backward()
    assert numbers == [*range(9), 6, 7, 8, 3, 4, 5, 0, 1, 2]
    expected = torch.ones(3, dtype=torch.float64)
    for _ in range(9):
        expected = expected + 0.1 * net(expected)
    expected.sum().backward()
    for ours, theirs in zip(model.parameters(), net.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)


def test_a_rollout_refuses_what_would_give_wrong_gradients():
    w, forcing, escaped = leaf(2), np.ones(2), []

    def step(_, u):
        escaped.append(u * w)
        return math.sin(escaped[-1] + forcing)

    u = fo.ones(2, np.float64)
    rollout(u, step, 4)
    with pytest.raises(fo.ArgumentError, match="make it part of the state"):
        escaped[-1].sum().backward()
    forcing[0] = 2
    with pytest.raises(fo.ArgumentError, match="did something else when backward ran it again"):
        u.sum().backward()
    with no_grad():
        rollout(u, step, 4)
    assert not u.requires_grad
    with pytest.raises(fo.FTorchError, match="the step failed: ValueError: it returned 2 results"):
        rollout(u, lambda _, u: (u, u), 1)
    with pytest.raises(fo.ArgumentError, match="steps must be 0 or more"):
        rollout(u, step, -1)
    with fo.SGD([w]), pytest.raises(fo.ArgumentError, match="assign it to a work variable"):
        rollout(w, step, 1)


@pytest.mark.parametrize(
    ("p", "path"), [(0.0, "replay"), (0.3, "draws random numbers in a checkpointed rollout")]
)
def test_operations_and_rollouts_replay(p, path):
    def make(random):
        (starts, start), (rates, rate) = bound(random, 3), bound(random, 3, requires_grad=True)
        optimizer, solver, u = fo.SGD([rate], learning_rate=0.1), exponential(), fo.zeros(3, float)

        def body():
            optimizer.zero_grad()
            rollout(u.assign(start), lambda n, u: math.dropout(solver(-rate * u), p) + n / 9, 7)
            u.sum().backward()
            optimizer.step()

        def between(_):
            refill(random, starts)
            return rates, u

        return body, between

    compare(make, path)


def test_an_error_comes_back_from_a_replay():
    def checked_root(x):
        if x.min() < 0:
            raise ArithmeticError("a negative depth")
        return np.sqrt(x)

    depths, graph = np.ones(2), fo.Graph()
    x, root = fo.from_array(depths), Operation(checked_root, np.sqrt)
    step = graph(lambda: 2 * root(x))
    for depth in range(4):
        depths[:] = depth**2
        assert step().numpy().tolist() == [2 * depth] * 2
    assert graph.path == "replay"
    depths[1] = -1
    with pytest.raises(fo.FTorchError, match="a negative depth"):
        step()


@pytest.mark.parametrize("records", [False, True])
def test_running_again_for_a_derivative_leaves_batch_statistics_alone(records):
    model = fo.Sequential(np.float64).add_batch_norm(2).add_tanh().train()
    net, x = fo.to_module(model), torch.randn(5, 2, dtype=torch.float64)
    start, graph = fo.from_torch(x), fo.Graph()

    def step():
        u = start + 0
        fo.operation.rollout(u, lambda _, u: model(u, requires_grad=True), 4)
        u.sum().backward()

    for _ in range(5):
        (graph(step) if records else step)()
        net(net(net(net(x))))
    assert (graph.path == "replay") == records
    fo.derivatives.adjoint_array(model, x.numpy(), x.numpy())
    for name, value in net.named_buffers():
        assert_close(model.get_tensor(name), value)
