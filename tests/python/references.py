"""The models and the PyTorch values that the Fortran tests read."""

import numpy as np
import torch
import torchscript
from torch import nn
from torch.nn import functional


class Swap(nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return b, a


def mlp():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)).double()


def tensor_values(a, b, row):
    yield "expression", -(a * row - a / row) + a**2 + a**3 + 2 * row**2 + a**0.5 + a**0.1
    yield "sum", a.sum()
    yield "mean", a.mean()
    gradients = torch.autograd.grad(a**3 - row * row / a, (a, row), b)
    yield from zip(("gradient_a", "gradient_row"), gradients, strict=True)

    state = torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64)
    for _ in range(4):
        state = state + row / state
        state[0] = 1
    yield "rollout", state
    yield "rollout_gradient", torch.autograd.grad(state.sum(), row)[0]

    classes = torch.tensor([2, 0])
    yield "classes", classes
    yield "mse_mean", functional.mse_loss(a, b)
    yield "mse_none", functional.mse_loss(a, b, reduction="none")
    yield "cross_entropy_sum", functional.cross_entropy(a, b, reduction="sum")
    yield "cross_entropy_gradient", torch.autograd.grad(functional.cross_entropy(a, classes), a)[0]

    torch.manual_seed(7)
    yield "dropped", functional.dropout(a.T.contiguous().T)  # masks follow the memory order


def model_values(x, goal):
    net = mlp()
    yield "mlp_output", net(x)
    yield "mlp_gradient", torch.autograd.grad(net(x).sum(), net[0].weight)[0]
    for name, options in {
        "SGD": {"lr": 0.02, "momentum": 0.8, "weight_decay": 0.01, "nesterov": True},
        "Adam": {},
        "AdamW": {"eps": 1e-4, "amsgrad": True},
    }.items():
        net = mlp()
        optimizer = getattr(torch.optim, name)(net.parameters(), **options)
        for _ in range(200):
            optimizer.zero_grad()
            functional.mse_loss(net(x), goal).backward()
            optimizer.step()
        yield f"{name}_weight", net[0].weight
        yield from ((f"{name}_{k}", v) for k, v in optimizer.state[net[0].weight].items())


def write_references(folder):
    for name, module in {"mlp": mlp(), "swap": Swap(), "dropout": nn.Dropout()}.items():
        torchscript.script(module).save(folder / f"{name}.pt")
    shapes = {"a": (2, 3), "b": (2, 3), "row": (3,), "mlp_input": (4, 3), "mlp_goal": (4, 2)}
    given = {
        name: (torch.rand(shape, dtype=torch.float64) + 0.5).requires_grad_()
        for name, shape in shapes.items()
    }
    a, b, row, x, goal = given.values()
    for name, value in [*given.items(), *tensor_values(a, b, row), *model_values(x, goal)]:
        value.detach().numpy().astype(np.float64).ravel("F").tofile(folder / f"{name}.bin")
