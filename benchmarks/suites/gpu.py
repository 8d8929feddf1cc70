"""The training step of the network suite, on a CUDA device."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from measure import Case, Speedup, Timer, best_seconds, print_table, program_timer
from torchscript import save_script

import ftorch_optim as fo

from .network import LARGE, MEDIUM, SMALL, Workload

SPEEDUPS = [Speedup(ours, "PyTorch") for ours in ("Fortran graph", "Python graph")]
OVER_CAPTURED = Speedup("Fortran graph", "PyTorch graph")
STEPS = 20  # between waits for the device


def time_steps(step: Callable[[], object]) -> float:
    def work() -> None:
        for _ in range(STEPS):
            step()
        torch.cuda.synchronize()

    work()
    return best_seconds(work) / STEPS


def time_mirror(workload: Workload, file: Path, data: str, records: bool) -> float:
    x, y = (
        fo.from_array(part.numpy(), device="cuda") if data == "host" else fo.from_torch(part.cuda())
        for part in workload.prepare()[1:]
    )
    model = fo.Model.load(file, device="cuda")
    optimizer = fo.Adam(model)

    def step() -> None:
        optimizer.zero_grad()
        fo.mse_loss(model(x, requires_grad=True), y).backward()
        optimizer.step()

    return time_steps(fo.Graph()(step) if records else step)


def time_pytorch(workload: Workload, data: str, captures: bool) -> float:
    net, *on_host = workload.prepare()
    optimizer = torch.optim.Adam(net.cuda().parameters(), fused=True, capturable=captures)
    x, y = (part.cuda() for part in on_host)

    def train() -> None:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(net(x), y).backward()
        optimizer.step()

    graph = torch.cuda.CUDAGraph()
    if captures:
        with torch.cuda.stream(torch.cuda.Stream()):
            time_steps(train)  # capturing needs a warm-up on a side stream
        with torch.cuda.graph(graph):
            train()

    def step() -> None:
        if data == "host":
            x.copy_(on_host[0])
            y.copy_(on_host[1])
        graph.replay() if captures else train()

    return time_steps(step)


def case(programs: Path, folder: Path, workload: Workload, data: str) -> Case:
    label = "-".join(map(str, workload.widths))
    file, sizes = folder / f"{label}.pt", (workload.batch, workload.widths[0], workload.widths[-1])
    save_script(workload.prepare()[0], file)
    timers: dict[str, Timer] = {
        "Fortran graph": program_timer(programs / "fortran_gpu", file, *sizes, data),
        "Python graph": partial(time_mirror, workload, file, data, True),
        "Python": partial(time_mirror, workload, file, data, False),
        "PyTorch": partial(time_pytorch, workload, data, False),
        "PyTorch graph": partial(time_pytorch, workload, data, True),
    }
    targets = dict.fromkeys(SPEEDUPS, 3.0) if workload.widths != LARGE and data != "host" else {}
    return Case(f"{label}, batch {workload.batch}, {data} data", timers, targets)


def run(programs: Path, rounds: int) -> None:
    if not torch.cuda.is_available():
        print("\nThere is no CUDA device to time.")
        return
    small, medium, large = Workload(SMALL, 32), Workload(MEDIUM, 64), Workload(LARGE, 256)
    rows = (small, "device"), (medium, "device"), (large, "device"), (medium, "host")
    with tempfile.TemporaryDirectory() as folder:
        cases = [case(programs, Path(folder), *row) for row in rows]
        print_table(
            f"Training step on {torch.cuda.get_device_name()}",
            cases,
            [*SPEEDUPS, OVER_CAPTURED],
            rounds,
        )
