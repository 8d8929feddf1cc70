"""The features that no other suite times, each at a usual size and at ten times that."""

import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measure import Case, Speedup, Timer, best_seconds, print_table, program_timer
from torch import nn
from torch.utils.checkpoint import checkpoint

import ftorch_optim as fo
from ftorch_optim.derivatives import grad
from ftorch_optim.operation import rollout

from .network import Workload

# Width and samples. The second has ten times the weights, and ten times the data.
SIZES = (60, 200), (190, 630)
LABELS = {
    "load_model": "Load a .pt2 model",
    "predict": "Predict",
    "huber": "Huber loss and backward",
    "cross_entropy": "Cross entropy and backward",
    "input_gradient": "Gradient of a model by its input",
    "clip": "Clip by norm",
    "rollout": "Rollout of 36 steps and backward",
    "lbfgs": "15 iterations of L-BFGS",
    "adafactor": "Adafactor step",
    "muon": "Muon step, one matrix",
    "average": "Moving average",
    "schedule": "Step a schedule",
    "samples": "Push samples, draw a quarter",
    "save": "Save a checkpoint",
    "restore": "Load a checkpoint",
}
Work = dict[str, Callable[[], object]]


def mirror_work(folder: Path, x: torch.Tensor, y: torch.Tensor) -> Work:
    model, array = fo.Model.load(folder / "model.pt2"), x.detach().numpy()
    inputs, goals = fo.from_array(array, requires_grad=True), fo.from_array(y.numpy())
    optimizer, buffer = fo.Adam(model), fo.SampleBuffer(10 * len(x), "ring")
    fo.mse_loss(model(inputs, requires_grad=True), goals).backward()
    optimizer.step()
    schedule, batch = fo.CosineAnnealingLR(optimizer, 1000), np.empty_like(array[: len(x) // 4])
    save = partial(fo.checkpoint.save, folder / "mirror", model=model, optim=optimizer)
    save()

    def samples() -> None:
        buffer.push(array)
        buffer.draw(batch, normalize=True)

    def roll_out() -> None:
        state = fo.Tensor().assign(inputs)
        rollout(state, lambda _, u: fo.math.tanh(u * goals), 36)
        state.sum().backward()

    def minimize() -> None:
        point = fo.ones(array.shape, requires_grad=True)

        def evaluate() -> fo.Tensor:
            point.zero_grad()
            loss = fo.l2_penalty([point * goals])
            loss.backward()
            return loss

        fo.LBFGS([point], max_iter=15, line_search_fn="strong_wolfe").minimize(evaluate)

    return {
        "load_model": lambda: fo.Model.load(folder / "model.pt2"),
        "predict": lambda: fo.predict(model, array),
        "huber": lambda: fo.huber_loss(inputs, goals).backward(),
        "cross_entropy": lambda: fo.cross_entropy_loss(inputs, goals).backward(),
        "input_gradient": lambda: grad(model(inputs, requires_grad=True), inputs),
        "clip": lambda: optimizer.clip_grad_norm(1),
        "rollout": roll_out,
        "lbfgs": minimize,
        "adafactor": fo.Adafactor(model).step,
        "muon": fo.Muon(model.parameters()[:1]).step,
        "average": fo.EMA(model).update,
        "schedule": schedule.step,
        "samples": samples,
        "save": save,
        "restore": lambda: fo.checkpoint.load(folder / "mirror", model=model, optim=optimizer),
    }


def pytorch_work(folder: Path, net: nn.Module, x: torch.Tensor, y: torch.Tensor) -> Work:
    optimizer = torch.optim.Adam(net.parameters())
    nn.functional.mse_loss(net(x), y).backward()
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
    optimizer.step()
    weights = [one.detach() for one in net.parameters()]
    averages, ring = [one.clone() for one in weights], x.detach().repeat(10, 1)

    @torch.no_grad()
    def samples() -> torch.Tensor:
        ring[: len(x)] = x
        std, mean = torch.std_mean(x, 0)
        return (ring[torch.randint(len(ring), (len(x) // 4,))] - mean) / std

    def segment(u: torch.Tensor) -> torch.Tensor:
        for _ in range(6):
            u = torch.tanh(u * y)
        return u

    def roll_out() -> None:
        state = x
        for _ in range(6):
            state = checkpoint(segment, state, use_reentrant=False)
        state.sum().backward()

    def minimize() -> None:
        point = torch.ones_like(y, requires_grad=True)

        def evaluate() -> torch.Tensor:
            point.grad = None
            loss = (point * y).square().sum()
            loss.backward()
            return loss

        torch.optim.LBFGS([point], max_iter=15, line_search_fn="strong_wolfe").step(evaluate)

    def save() -> None:
        with (folder / "pytorch").open("wb") as file:
            torch.save((net.state_dict(), optimizer.state_dict()), file)
            file.flush()
            os.fsync(file.fileno())

    def restore() -> None:
        for part, state in zip((net, optimizer), torch.load(folder / "pytorch"), strict=True):
            part.load_state_dict(state)  # type: ignore[attr-defined]

    save()
    return {
        "load_model": lambda: torch.export.load(folder / "model.pt2"),
        "predict": torch.no_grad()(lambda: net(x)),
        "huber": lambda: nn.functional.huber_loss(x, y).backward(),
        "cross_entropy": lambda: nn.functional.cross_entropy(x, y).backward(),
        "input_gradient": lambda: torch.autograd.grad(net(x).sum(), x),
        "clip": lambda: nn.utils.clip_grad_norm_(net.parameters(), 1, foreach=True),
        "rollout": roll_out,
        "lbfgs": minimize,
        "adafactor": torch.optim.Adafactor(net.parameters()).step,
        "muon": torch.optim.Muon(list(net.parameters())[:1]).step,
        "average": lambda: torch._foreach_lerp_(averages, weights, 0.001),
        "schedule": schedule.step,
        "samples": samples,
        "save": save,
        "restore": restore,
    }


def cases(program: Path, folder: Path, width: int, samples: int) -> dict[str, Case]:
    folder.mkdir()
    net, x, y = Workload((width,) * 4, samples).prepare()
    fo.export(net, x, folder / "model.pt2")
    mirror, pytorch = mirror_work(folder, x, y), pytorch_work(folder, net, x.requires_grad_(), y)
    return {
        name: Case(
            f"{label}, {width} x {samples}",
            {
                "Fortran": program_timer(program, name, width, samples, folder),
                "C": program_timer(
                    program.with_name("cpp_features"), "c", 1, name, width, samples, folder
                ),
                "Python": partial(best_seconds, mirror[name]),
                "PyTorch": partial(best_seconds, pytorch[name]),
            },
        )
        for name, label in LABELS.items()
    }


def start_up(program: Path, folder: Path) -> Case:
    def timer(*command: object) -> Timer:
        launch = partial(subprocess.check_call, list(map(str, command)))
        return lambda: min(timeit.repeat(launch, repeat=3, number=1))

    timers = {
        "Fortran": timer(program, "start", *SIZES[0], folder),
        "Python": timer(sys.executable, "-c", "import ftorch_optim"),
        "PyTorch": timer(sys.executable, "-c", "import torch"),
    }
    return Case("Start and exit", timers)


def run(programs: Path, rounds: int) -> None:
    program, speedups = programs / "fortran_features", [Speedup("Fortran", "PyTorch")]
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name, str(width)) for width, _ in SIZES]
        by_size = [cases(program, one, *size) for one, size in zip(folders, SIZES, strict=True)]
        print_table("Feature", [one[key] for key in LABELS for one in by_size], speedups, rounds)
        print_table("Process", [start_up(program, folders[0])], speedups, 1)
        sizes = (f"{(folder / 'fortran').stat().st_size / 1e6:.2f} MB" for folder in folders)
        print(f"\nThe checkpoints take {' and '.join(sizes)}.")
