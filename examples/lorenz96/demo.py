"""Train a Lorenz-96 closure online in Fortran, then repeat the training in Python and compare."""

import argparse
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

import ftorch_optim as fo

# One step of train_online.f90's record.
STEP = np.dtype([("x", "f8", (32, 4)), ("y", "f8", (32, 1)), ("loss", "f8"), ("seconds", "f8")])
LEARNING_RATE = 1e-3


@dataclass
class Training:
    losses: NDArray[np.float64]
    weights: list[NDArray[Any]]
    seconds: float

    def largest_difference(self, other: Training) -> float:
        pairs = zip([self.losses, *self.weights], [other.losses, *other.weights], strict=True)
        return max(float(np.abs(ours - theirs).max()) for ours, theirs in pairs)


def make_closure(path: Path) -> torch.nn.Module:
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
    closure = nn.Sequential(*layers).double()
    fo.export(closure, torch.ones(2, 4, dtype=torch.float64), path)
    return closure


def train_with_pytorch(closure: torch.nn.Module, record: NDArray[Any]) -> Training:
    optimizer = torch.optim.Adam(closure.parameters(), lr=LEARNING_RATE)
    batches = list(zip(torch.tensor(record["x"]), torch.tensor(record["y"]), strict=True))
    losses = []
    started = time.perf_counter()
    for x, y in batches:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(closure(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    seconds = time.perf_counter() - started
    return Training(np.array(losses), [p.detach().numpy() for p in closure.parameters()], seconds)


def train_with_mirror(path: Path, record: NDArray[Any]) -> Training:
    closure = fo.Model.load(path, is_training=True)
    optimizer = fo.Adam(closure, learning_rate=LEARNING_RATE)
    stencils, subgrid = np.empty(STEP["x"].shape), np.empty(STEP["y"].shape)
    x, y = fo.from_array(stencils), fo.from_array(subgrid)
    losses = []
    started = time.perf_counter()
    for stencils[:], subgrid[:] in zip(record["x"], record["y"], strict=True):
        optimizer.zero_grad()
        loss = fo.mse_loss(closure(x, requires_grad=True), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    seconds = time.perf_counter() - started
    return Training(np.array(losses), [p.numpy() for p in closure.parameters()], seconds)


def plot(fortran: Training, pytorch: Training, variance: float, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    steps = np.arange(1, len(fortran.losses) + 1)
    axes.semilogy(steps, fortran.losses, linewidth=0.6, label="Fortran, online")
    axes.semilogy(steps[::40], pytorch.losses[::40], "o", markersize=3, label="PyTorch, repeated")
    axes.axhline(variance, color="gray", linestyle="--", label="best constant closure")
    axes.set(xlabel="step", ylabel="mean squared error", title="Lorenz-96 subgrid closure")
    axes.legend(loc="lower center", ncols=3)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the compiled train_online.f90")
    parser.add_argument("folder", type=Path, help="where to write the models and the plot")
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    closure = make_closure(folder / "closure.pt2")

    print("Training online in Fortran", flush=True)
    subprocess.run([arguments.program.resolve()], cwd=folder, check=True)
    record = np.fromfile(folder / "record.bin", STEP)
    weights = [p.numpy() for p in fo.Model.load(folder / "trained.pt2").parameters()]
    fortran = Training(record["loss"], weights, record["seconds"][-1])

    print("Repeating the training in Python", flush=True)
    pytorch = train_with_pytorch(closure, record)
    mirror = train_with_mirror(folder / "closure.pt2", record)
    for name, training in ("Fortran", fortran), ("the Python mirror", mirror):
        print(
            f"  {name}: largest difference from PyTorch {training.largest_difference(pytorch):.1e},"
            f" {training.seconds / len(record) * 1e6:.0f} us a step,"
            f" {pytorch.seconds / training.seconds:.1f} times as fast"
        )
    plot(fortran, pytorch, float(record["y"].var()), folder / "loss.png")
    print(f"Loss plot: {folder / 'loss.png'}")


if __name__ == "__main__":
    main()
