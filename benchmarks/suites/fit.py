"""An epoch of fit, and the three kinds of model beside each other."""

import sys
import tempfile
from pathlib import Path

import torch
from measure import Case, Speedup, best_seconds, print_table, program_timer
from torch import nn
from torchscript import save_script

import ftorch_optim as fo

from .network import MEDIUM, SMALL, Workload

EPOCHS = 10  # in each call of fit, whose whole time is counted
SPEEDUPS = [Speedup("Fortran", peer) for peer in ("PyTorch", "JAX by step", "JAX scan")]
KINDS = [Speedup(kind, "TorchScript") for kind in (".pt2", "built")]


def epoch_case(programs: Path, file: Path, work: Workload, samples: int) -> Case:
    net = work.prepare()[0]
    x, y = (torch.rand(samples, work.widths[end]) for end in (0, -1))
    fo.perceptron(work.widths).save(file)

    def time_mirror() -> float:
        model = fo.Model.load(file)
        given = model, fo.Adam(model), x.numpy(), y.numpy()
        return best_seconds(
            lambda: fo.fit(*given, epochs=EPOCHS, batch_size=work.batch, progress="none")
        )

    optimizer = torch.optim.Adam(net.parameters(), fused=True)

    def pytorch_epoch() -> None:
        for batch in torch.randperm(samples).split(work.batch):
            optimizer.zero_grad()
            nn.functional.mse_loss(net(x[batch]), y[batch]).backward()
            optimizer.step()

    def time_jax(task: object) -> float:
        script = Path(__file__).parents[1] / "jax_peers/perceptron.py"
        problem = programs / "peers", 1, task, 32, work.batch, "ReLU", *work.widths
        return program_timer(Path(sys.executable), script, *problem)()

    shape = work.widths[0], work.widths[-1]
    fortran = program_timer(programs / "fortran_fit", file, samples, work.batch, EPOCHS, *shape)
    timers = {
        "Fortran": lambda: fortran() / EPOCHS,
        "Python": lambda: time_mirror() / EPOCHS,
        "PyTorch": lambda: best_seconds(pytorch_epoch),
        "JAX by step": lambda: time_jax("train") * samples / work.batch,
        "JAX scan": lambda: time_jax(samples),
    }
    label = f"{'-'.join(map(str, work.widths))}, {samples:,} samples, batch {work.batch}"
    return Case(label, timers, dict(zip(SPEEDUPS, work.targets, strict=False)))


def kinds_case(programs: Path, folder: Path, work: Workload, task: str) -> Case:
    folder.mkdir()
    net, x, _ = work.prepare()
    save_script(net, folder / "TorchScript")
    fo.export(net, x, folder / ".pt2")
    fo.perceptron(work.widths).save(folder / "built")
    problem = task, 32, work.batch, work.widths[0], work.widths[-1], "plans"
    timers = {
        kind: program_timer(programs / "fortran_network", 1, folder / kind, *problem)
        for kind in ("TorchScript", ".pt2", "built")
    }
    label = f"{task}, {'-'.join(map(str, work.widths))}, batch {work.batch}"
    return Case(label, timers, dict.fromkeys(KINDS, 0.95))


def run(programs: Path, rounds: int) -> None:
    epochs = [
        (Workload(SMALL, 32, targets=(15, 4, 4)), 8192),
        (Workload((13, 45, 21, 3), 50), 3000),
        (Workload(MEDIUM, 64), 4096),
    ]
    steps = [
        (Workload(SMALL, 32), "train"),
        (Workload(MEDIUM, 64), "train"),
        (Workload(MEDIUM, 1), "infer"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        cases = [epoch_case(programs, Path(folder, f"f{i}"), *one) for i, one in enumerate(epochs)]
        print_table("Epoch of fit", cases, SPEEDUPS, rounds)
        cases = [kinds_case(programs, Path(folder, f"k{i}"), *one) for i, one in enumerate(steps)]
        print_table("Kind of model", cases, KINDS, rounds)
