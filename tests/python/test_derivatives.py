import numpy as np
import pytest
import torch
from support import assert_close
from torch import func, nn

import ftorch_optim as fo
from ftorch_optim import math
from ftorch_optim.derivatives import adjoint_array, forward_array, grad, hvp, jacobian, jvp, vjp


@pytest.fixture
def net():
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)).double()


@pytest.fixture
def points():
    return torch.randn(4, 3, dtype=torch.float64)


def test_a_second_derivative_in_a_loss_trains_a_model(net, points, load):
    model, array = load(net), points.numpy().copy()
    x = fo.from_array(array, requires_grad=True)
    u = model(x, requires_grad=True)[:, 0]
    array[:] = np.nan
    curvature = grad(grad(u, x, create_graph=True)[:, 1], x, create_graph=True)[:, 1]
    with pytest.raises(fo.ArgumentError, match="no gradient yet"):
        x.get_gradient()
    ((curvature + u) ** 2).mean().backward()

    hessians = func.vmap(func.hessian(lambda point: net(point)[0]))(points)
    (hessians[:, 1, 1] + net(points)[:, 0]).square().mean().backward()
    for ours, theirs in zip(model.parameters(), net.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)


def test_jacobians(net, points, load):
    x = fo.from_array(points.numpy(), requires_grad=True)
    y = load(net)(x, requires_grad=True)
    assert_close(jacobian(y, x), func.jacrev(net)(points))
    tangents = func.vmap(func.jacrev(net))(points)
    assert_close(jacobian(y, x, sample_dim=0), tangents)

    columns = fo.from_array(points.numpy().T, requires_grad=True)
    y = math.transpose(load(net)(math.transpose(columns), requires_grad=True))
    assert_close(jacobian(y, columns, sample_dim=-1), tangents.permute(1, 2, 0))
    assert_close(jacobian(y[0], columns, sample_dim=-1), tangents[:, 0].T)


def test_samples_that_affect_each_other_have_no_jacobians_of_their_own(points):
    x = fo.from_array(points.numpy(), requires_grad=True)
    with pytest.raises(fo.ArgumentError, match="samples affect each other"):
        jacobian(x - x.mean(0), x, sample_dim=0)


def test_products_over_all_weights(net, points, load):
    model, weights = load(net), dict(net.named_parameters())
    parameters, directions = (
        model.parameters(),
        {k: torch.randn_like(w) for k, w in weights.items()},
    )
    vectors = [fo.from_torch(direction) for direction in directions.values()]
    y = model(fo.from_torch(points), requires_grad=True)

    def output(weights):
        return func.functional_call(net, weights, points)

    def pull_back(seed):
        return func.vjp(output, weights)[1](seed)[0]

    seed = torch.randn(4, 2, dtype=torch.float64)
    for ours, theirs in zip(
        vjp(y, parameters, seed.numpy()), pull_back(seed).values(), strict=True
    ):
        assert_close(ours, theirs)
    assert_close(jvp(y, parameters, vectors), func.vjp(pull_back, seed)[1](directions)[0])
    slope = func.grad(lambda weights: output(weights).square().sum())
    expected = func.vjp(slope, weights)[1](directions)[0]
    for ours, theirs in zip(hvp(y**2, parameters, vectors), expected.values(), strict=True):
        assert_close(ours, theirs)


def test_a_linear_function_has_no_curvature():
    x = fo.ones(2, requires_grad=True)
    assert not hvp(3 * x, x, np.ones(2)).numpy().any()
    assert not grad(grad(3 * x, x, create_graph=True), x, allow_unused=True).numpy().any()


def test_a_derivative_is_a_value_of_its_own():
    x, seed = fo.ones(2, requires_grad=True), fo.ones(2, requires_grad=True)
    found, optimizer = vjp(x + 1, x, seed), fo.SGD([seed], learning_rate=1.0)
    seed.sum().backward()
    optimizer.step()
    assert (found.numpy().tolist(), found.requires_grad) == ([1, 1], False)


def test_mistakes():
    x, other = fo.ones(2, requires_grad=True), fo.ones(3, requires_grad=True)
    for mistake, message in [
        (lambda: grad(x * x, fo.ones(2)), "requires_grad is not set on the input"),
        (lambda: grad(x * x, [x, other]), "does not lead to the 2nd input"),
        (lambda: grad(grad(x * x, x), x), "without create_graph"),
        (lambda: jvp(fo.ones(2), x, x), "does not lead to the input"),
        (lambda: vjp(x * x, x, other), r"vector has shape \[3\], but the output has shape \[2\]"),
        (lambda: hvp(x * x, [x], [x, x]), "vector has 2 tensors, but needs 1"),
        (lambda: jacobian(other * x.sum(), x, sample_dim=0), "3 samples, but the input has 2"),
    ]:
        with pytest.raises(fo.ArgumentError, match=message):
            mistake()
    square = x * x
    grad(square, x, retain_graph=False)
    with pytest.raises(fo.FTorchError, match="second time"):
        grad(square, x)


@pytest.mark.parametrize("reverse_dims", [False, True])
def test_a_model_as_a_forward_and_adjoint_pair(net, points, load, reverse_dims):
    def laid_out(tensor):
        return tensor.detach().numpy().T if reverse_dims else tensor.detach().numpy()

    model, seed = load(net), torch.randn(4, 2, dtype=torch.float64)
    expected, output = net(points.requires_grad_()), np.empty_like(laid_out(seed))
    expected.backward(seed)
    forward_array(model, laid_out(points), output, reverse_dims=reverse_dims)
    assert_close(output, laid_out(expected))
    for _ in range(2):
        found = adjoint_array(model, laid_out(points), laid_out(seed), reverse_dims=reverse_dims)
        assert_close(found, laid_out(points.grad))
    for ours, theirs in zip(model.parameters(), net.parameters(), strict=True):
        assert_close(ours.grad, 2 * theirs.grad)


def test_a_random_model_has_no_adjoint(load):
    model = load(nn.Sequential(nn.Linear(3, 3), nn.Dropout()), is_training=True)
    with pytest.raises(fo.ArgumentError, match="draws random numbers"):
        adjoint_array(model, np.ones(3), np.ones(3))
    assert adjoint_array(model.eval(), np.ones(3), np.ones(3)).dtype == np.float64
