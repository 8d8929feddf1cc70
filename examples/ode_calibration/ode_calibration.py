"""Repeat the start of ode_calibration.f90 in plain PyTorch, and plot the two runs together."""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

STEPS, DT, TRUE_RATES = 12, 0.25, [1.1, 0.4, 0.1, 0.5]


def log_trajectories(rates: torch.Tensor) -> torch.Tensor:
    def tendency(u: torch.Tensor) -> torch.Tensor:
        return u * torch.stack([rates[0] - rates[1] * u[1], rates[2] * u[0] - rates[3]])

    states = [torch.tensor([[10.0, 4, 6], [2, 1, 5]])]
    for _ in range(STEPS):
        u = states[-1]
        k1 = tendency(u)
        k2 = tendency(u + DT / 2 * k1)
        k3 = tendency(u + DT / 2 * k2)
        states.append(u + DT / 6 * (k1 + 2 * k2 + 2 * k3 + tendency(u + DT * k3)))
    return torch.stack(states[1:]).log()


def train(iterations: int) -> NDArray[np.float64]:
    """One row an iteration: the loss and the rates."""
    torch.set_default_dtype(torch.float64)
    observed = log_trajectories(torch.tensor(TRUE_RATES))
    unknowns = torch.tensor([0.8, 0.3, 0.2, 0.3]).log().requires_grad_()
    optimizer = torch.optim.Adam([unknowns], lr=0.05)
    rows = []
    for _ in range(iterations):
        optimizer.zero_grad()
        loss = (log_trajectories(unknowns.exp()) - observed).square().mean()
        loss.backward()
        optimizer.step()
        rows.append([loss.item(), *unknowns.exp().tolist()])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the compiled ode_calibration.f90")
    parser.add_argument("plot", type=Path, help="the image to write")
    arguments = parser.parse_args()

    lines = subprocess.check_output([arguments.program.resolve()], text=True).splitlines()
    fortran, pytorch = np.loadtxt(lines), train(100)
    print(lines[-1])
    print(f"Largest difference from PyTorch: {np.abs(fortran[:100] / pytorch - 1).max():.1e}")
    print(f"Largest error of a rate: {np.abs(fortran[-1, 1:] / TRUE_RATES - 1).max():.1e}")

    figure = Figure(figsize=(9, 4), layout="constrained")
    losses, rates = figure.subplots(1, 2)
    losses.semilogy(fortran[:, 0], label="Fortran")
    losses.semilogy(pytorch[:, 0], "o", fillstyle="none", markevery=5, label="PyTorch")
    losses.set(xlabel="iteration", ylabel="mean squared error of log population")
    losses.legend()
    rates.plot(fortran[:, 1:], label=["prey births", "predation", "predator births", "deaths"])
    rates.hlines(TRUE_RATES, 0, len(fortran), "gray", "dotted", label="true values")
    rates.set(xlabel="iteration", ylabel="rate")
    rates.legend(loc=(0.5, 0.47))
    figure.suptitle("Calibrating a predator-prey model")
    figure.savefig(arguments.plot, dpi=130)


if __name__ == "__main__":
    main()
