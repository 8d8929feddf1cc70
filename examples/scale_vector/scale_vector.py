"""Train one tensor to scale a vector, as scale_vector.f90 does, and plot the two runs together."""

import argparse
import subprocess
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import ftorch_optim as fo


def train() -> NDArray[np.float64]:
    """One row a step: its number, the loss and the factors."""
    factors = np.ones(4, np.float32)
    x = fo.from_array(np.array([1.0, 2.0, 1.5, 1.0], np.float32))
    y = fo.from_array(np.array([3.0, -1.0, 6.0, 0.25], np.float32))
    w = fo.from_array(factors, requires_grad=True)
    optimizer = fo.SGD([w], learning_rate=0.4)

    rows = []
    for step in range(1, 31):
        optimizer.zero_grad()
        loss = fo.mse_loss(w * x, y)
        loss.backward()
        optimizer.step()  # updates `factors` in place
        rows.append([step, loss.item(), *factors])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the compiled scale_vector.f90")
    parser.add_argument("plot", type=Path, help="the image to write")
    arguments = parser.parse_args()

    printed = subprocess.check_output([arguments.program.resolve()], text=True)
    fortran = np.loadtxt(printed.splitlines(), skiprows=1)
    python = train()
    print(f"Largest difference: {np.abs(fortran - python).max():.1e}")

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(fortran[:, 0], fortran[:, 1], label="Fortran")
    axes.semilogy(python[:, 0], python[:, 1], "o", fillstyle="none", label="Python")
    axes.set(
        xlabel="step", ylabel="mean squared error", title="Training a tensor to scale a vector"
    )
    axes.legend()
    figure.savefig(arguments.plot, dpi=130)


if __name__ == "__main__":
    main()
