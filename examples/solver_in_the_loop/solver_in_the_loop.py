"""Run solver_in_the_loop.f90, repeat its start as a rollout in plain PyTorch, and plot both.

The untrained closure.pt2 is written beside the plot.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import nn

import ftorch_optim as fo

CELLS, REFINEMENT, SUBSTEPS, SNAPSHOTS, WINDOW = 32, 8, 20, 60, 6
DT, VISCOSITY = 0.008, 0.004


def advance(u: torch.Tensor, dt: float, forcing: torch.Tensor | float = 0) -> torch.Tensor:
    right, left, cells = u.roll(-1), u.roll(1), len(u)
    diffusion = VISCOSITY * (right - 2 * u + left) * cells**2
    return u + dt * (forcing - (right**2 - left**2) * cells / 4 + diffusion)


def run_fine_solver() -> list[torch.Tensor]:
    count, truth = CELLS * REFINEMENT, []
    fine = (2 * torch.pi * (torch.arange(count) + 0.5) / count).sin() + 0.5
    for _ in range(SNAPSHOTS + 1):
        truth.append(fine.view(CELLS, REFINEMENT).mean(1))
        for _ in range(SUBSTEPS):
            fine = advance(fine, DT / SUBSTEPS)
    return truth


def train(closure: nn.Module, truth: list[torch.Tensor], iterations: int) -> NDArray[np.float64]:
    optimizer = torch.optim.Adam(closure.parameters(), lr=3e-3)
    losses = []
    for iteration in range(1, iterations + 1):
        first = 17 * iteration % (SNAPSHOTS - WINDOW + 1)
        u, loss = truth[first], torch.zeros(())
        for goal in truth[first + 1 : first + WINDOW + 1]:
            flux = closure(torch.stack([u.roll(1), u, u.roll(-1), u.roll(-2)], 1))[:, 0]
            u = advance(u, DT, (flux.roll(1) - flux) * CELLS / 10)
            loss = loss + (u - goal).square().mean() / WINDOW
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the compiled solver_in_the_loop.f90")
    parser.add_argument("plot", type=Path, help="the image to write")
    arguments = parser.parse_args()

    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    closure = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 1, bias=False))
    fo.export(closure, torch.ones(2, 4), arguments.plot.with_name("closure.pt2"))
    command = [arguments.program.resolve()]
    lines = subprocess.check_output(command, cwd=arguments.plot.parent, text=True).splitlines()
    fortran, closed = np.split(np.loadtxt(lines), [-CELLS])

    truth = run_fine_solver()
    pytorch, unclosed = train(closure, truth, 200), truth[0]
    for _ in range(SNAPSHOTS):
        unclosed = advance(unclosed, DT)
    errors = [np.linalg.norm(truth[-1].numpy() - run) for run in (closed, unclosed.numpy())]
    print(lines[-1])
    print(f"Largest difference from PyTorch: {np.abs(fortran[:200] / pytorch - 1).max():.1e}")
    print(f"Error of a free run, over that with no closure: {errors[0] / errors[1]:.1e}")

    figure = Figure(figsize=(9, 4), layout="constrained")
    losses, states = figure.subplots(1, 2)
    losses.semilogy(fortran, linewidth=0.5, label="Fortran, hand adjoint")
    losses.semilogy(pytorch, "o", fillstyle="none", markevery=10, label="PyTorch")
    losses.set(xlabel="iteration", ylabel=f"mean squared error over {WINDOW} steps")
    losses.legend()
    states.plot(closed, label="learned closure")
    states.plot(truth[-1], "o", fillstyle="none", label="fine solver")
    states.plot(unclosed, color="gray", linewidth=0.8, label="no closure")
    states.set(xlabel="cell", ylabel=f"u after {SNAPSHOTS} steps")
    states.legend()
    figure.suptitle("A closure trained through a Fortran solver")
    figure.savefig(arguments.plot, dpi=130)


if __name__ == "__main__":
    main()
