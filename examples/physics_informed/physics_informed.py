"""Repeat the start of physics_informed.f90 in plain PyTorch, and plot the two runs together."""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

NU, POINTS = 0.25, 64
GRID = 2 * (np.arange(POINTS) + 0.5) / POINTS - 1


def train(iterations: int) -> NDArray[np.float64]:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    parameters = []
    for inputs, outputs in (1, 20), (20, 20), (20, 1):
        parameters += [torch.randn(inputs, outputs) / inputs**0.5, torch.randn(outputs) / 10]
    optimizer = torch.optim.Adam([tensor.requires_grad_() for tensor in parameters], lr=3e-3)
    w1, b1, w2, b2, w3, b3 = parameters
    x = torch.tensor(GRID[:, None], requires_grad=True)

    losses = []
    for _ in range(iterations):
        optimizer.zero_grad()
        network = ((x @ w1 + b1).tanh() @ w2 + b2).tanh() @ w3 + b3
        u = -np.tanh(1 / (2 * NU)) * x + (1 - x**2) * network
        (ux,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        (uxx,) = torch.autograd.grad(ux.sum(), x, create_graph=True)
        loss = (u * ux - NU * uxx).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the compiled physics_informed.f90")
    parser.add_argument("plot", type=Path, help="the image to write")
    arguments = parser.parse_args()

    lines = subprocess.check_output([arguments.program.resolve()], text=True).splitlines()
    fortran, u = np.split(np.loadtxt(lines), [-POINTS])
    pytorch, exact = train(300), -np.tanh(GRID / (2 * NU))
    print(lines[-1])
    print(f"Largest difference from PyTorch: {np.abs(fortran[:300] / pytorch - 1).max():.1e}")
    print(f"Largest error of the solution: {np.abs(u - exact).max():.1e}")

    figure = Figure(figsize=(9, 4), layout="constrained")
    losses, solution = figure.subplots(1, 2)
    losses.semilogy(fortran, label="Fortran")
    losses.semilogy(pytorch, "o", fillstyle="none", markevery=30, label="PyTorch")
    losses.set(xlabel="iteration", ylabel="mean squared residual")
    losses.legend()
    solution.plot(GRID, u, label="network")
    solution.plot(GRID, exact, "o", fillstyle="none", markevery=3, label="exact")
    solution.set(xlabel="x", ylabel="u")
    solution.legend()
    figure.suptitle("A physics-informed network for the steady Burgers equation")
    figure.savefig(arguments.plot, dpi=130)


if __name__ == "__main__":
    main()
