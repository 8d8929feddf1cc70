"""A training step (forward, MSE, backward, Adam) and inference, in FTorch's style."""

import itertools
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from measure import Case, Speedup, Timer, best_seconds, print_table, program_timer
from torch import nn
from torchscript import load_script, save_script

import ftorch_optim as fo

TARGETED = [Speedup(ours, peer) for ours in ("Fortran", "graph") for peer in ("libtorch", "JAX")]
SPEEDUPS = [*TARGETED, Speedup("Fortran", "PyTorch")]
SMALL, MEDIUM, LARGE = (8, 32, 32, 1), (40, 128, 128, 128, 40), (128, 512, 512, 512, 128)


@dataclass
class Workload:
    widths: tuple[int, ...]
    batch: int
    activation: type[nn.Module] = nn.ReLU
    bits: int = 32
    threads: int = 1
    convolutional: bool = False
    targets: tuple[float, ...] = ()  # in the order of TARGETED

    def layers(self) -> list[nn.Module]:
        layers: list[nn.Module] = []
        if self.convolutional:
            layers += [nn.Unflatten(1, (1, self.widths[0])), nn.Conv1d(1, 8, 5, padding=2)]
            layers += [self.activation(), nn.Conv1d(8, 1, 5, padding=2), nn.Flatten()]
        for inputs, outputs in itertools.pairwise(self.widths):
            layers += [nn.Linear(inputs, outputs), self.activation()]
        return layers[:-1]

    def prepare(self) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
        torch.set_num_threads(self.threads)
        torch.manual_seed(0)
        kind = torch.float32 if self.bits == 32 else torch.float64
        x, y = (torch.rand(self.batch, self.widths[end], dtype=kind) for end in (0, -1))
        return nn.Sequential(*self.layers()).to(kind), x, y

    def time_mirror(self, file: Path, training: bool, records: bool) -> float:
        x, y = (fo.from_array(tensor.numpy()) for tensor in self.prepare()[1:])
        model = fo.Model.load(file, is_training=training)
        optimizer = fo.Adam(model)

        def step() -> None:
            optimizer.zero_grad()
            fo.mse_loss(model(x, requires_grad=True), y).backward()
            optimizer.step()

        work = step if training else lambda: model(x)
        return best_seconds(fo.Graph()(work) if records else work)

    def time_pytorch(self, file: Path, training: bool) -> float:
        net, x, y = self.prepare()
        optimizer = torch.optim.Adam(net.parameters(), fused=True)

        def step() -> None:
            optimizer.zero_grad()
            nn.functional.mse_loss(net(x), y).backward()
            optimizer.step()

        scripted = load_script(file).eval()  # the faster form for inference
        with torch.set_grad_enabled(training):
            return best_seconds(step if training else lambda: scripted(x))

    def case(self, programs: Path, file: Path, training: bool) -> Case:
        save_script(self.prepare()[0], file)
        label = "2 convolutions, " * self.convolutional + "-".join(map(str, self.widths))
        label += f", batch {self.batch}, {self.activation.__name__}"
        label += ", real64" * (self.bits == 64) + ", 2 threads" * (self.threads == 2)
        shape = self.batch, self.widths[0], self.widths[-1]
        task = "train" if training else "infer"
        arguments = self.threads, file, task, self.bits, *shape
        timers = {
            "Fortran": program_timer(programs / "fortran_network", *arguments, "plans"),
            "C": program_timer(programs / "cpp_network", "c", *arguments),
            "Python": lambda: self.time_mirror(file, training, False),
            "graph": program_timer(programs / "fortran_network", *arguments, "graph"),
            "Python graph": lambda: self.time_mirror(file, training, True),
            "no plans": program_timer(programs / "fortran_network", *arguments, "eager"),
            "libtorch": program_timer(programs / "cpp_network", "libtorch", *arguments),
            "PyTorch": lambda: self.time_pytorch(file, training),
        }
        if not self.convolutional:
            script = Path(__file__).parents[1] / "jax_peers/perceptron.py"
            problem = task, self.bits, self.batch, self.activation.__name__, *self.widths
            command = script, programs / "peers", self.threads, *problem
            timers["JAX"] = program_timer(Path(sys.executable), *command)
        return Case(label, timers, dict(zip(TARGETED, self.targets, strict=False)))


TRAINING = [
    Workload(SMALL, 32, targets=(6, 2, 20, 6)),
    Workload(MEDIUM, 64, targets=(2.4, 1.3, 2.7, 1.5)),
    Workload(LARGE, 256, targets=(1, 1, 1, 1)),
    Workload((11, 50, 23, 3), 37, nn.Tanh, bits=64),
    Workload((20, 72, 72, 5), 101, nn.GELU),
    Workload((60, 4), 16, nn.SiLU, convolutional=True),
    Workload(LARGE, 256, threads=2),
]
INFERENCE = [
    Workload(MEDIUM, 1, targets=(5,)),
    Workload(SMALL, 32, targets=(3,)),
    Workload(MEDIUM, 64),
    Workload((11, 50, 23, 3), 1, nn.Tanh, bits=64),
]


def print_peak_memory(programs: Path, file: Path) -> None:
    workload = Workload(LARGE, 256)
    save_script(workload.prepare()[0], file)
    problem = file, "train", workload.bits, workload.batch, LARGE[0], LARGE[-1]
    peaks: dict[str, int] = {}
    for form in "eager", "plans", "graph":
        command = list(map(str, (programs / "fortran_network", 1, *problem, form)))
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        status = Path(f"/proc/{process.pid}/status")
        while process.poll() is None:  # getrusage would count this process's memory too
            peaks[form] = max(
                [peaks.get(form, 0), *map(int, re.findall(r"VmHWM:\s*(\d+)", status.read_text()))]
            )
            time.sleep(0.02)
    print("\nPeak memory of the large step (at most 1.2 times eager's):", end=" ")
    print(", ".join(f"{form} {kilobytes / 1024:.0f} MB" for form, kilobytes in peaks.items()))


def time_changing_batches(file: Path, with_plans: bool) -> float:
    save_script(Workload(SMALL, 1).prepare()[0], file)
    model = fo.Model.load(file)
    batches = itertools.cycle([fo.ones((size, SMALL[0])) for size in range(1, 301)])
    fo.set_plans_enabled(with_plans)
    seconds = best_seconds(lambda: [model(next(batches)) for _ in range(300)]) / 300
    fo.set_plans_enabled(True)
    return seconds


def run(programs: Path, rounds: int) -> None:
    for title, workloads in ("Training step", TRAINING), ("Inference", INFERENCE):
        with tempfile.TemporaryDirectory() as folder:
            cases = [
                workload.case(programs, Path(folder, f"{number}.pt"), workloads is TRAINING)
                for number, workload in enumerate(workloads)
            ]
            print_table(title, cases, SPEEDUPS, rounds)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.pt")
        timers: dict[str, Timer] = {
            name: partial(time_changing_batches, file, name == "Python")
            for name in ("Python", "no plans")
        }
        gain = Speedup("Python", "no plans")
        print_table(
            "Changing shapes",
            [Case("8-32-32-1, batches 1 to 300", timers, {gain: 1})],
            [gain],
            rounds,
        )
        print_peak_memory(programs, file)
