"""One optimizer step, with gradients already in place."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from measure import Case, Speedup, best_seconds, print_table, program_timer

import ftorch_optim as fo

OVER_LIBTORCH = Speedup("Fortran", "libtorch")
OVER_PYTORCH = Speedup("Fortran", "PyTorch")
SMALL_SIZES = [(6, 1024), (200, 256)]
LARGE_SIZES = [(8, 131_072), (1, 25_000_000)]
FUSED = ("SGD", "Adam", "AdamW", "Adagrad")  # in PyTorch

Step = Callable[[], object]


def _pytorch_step(construct: Any, options: dict[str, Any], weights: list[torch.Tensor]) -> Step:
    step: Step = construct(weights, **options).step
    return step


@dataclass
class Workload:
    algorithm: str
    size: tuple[int, int]
    bits: int = 32
    threads: int = 1
    zero_gradients: bool = False

    @property
    def options(self) -> dict[str, Any]:
        return {"momentum": 0.9} if self.algorithm == "SGD" else {}

    def mirror_step(self, weights: list[torch.Tensor]) -> Step:
        step: Step = getattr(fo, self.algorithm)(weights, **self.options).step
        return step

    def pytorch_time(self) -> float:
        """Of its fastest form. On large sizes, a fused one always is."""
        construct = getattr(torch.optim, self.algorithm)
        forms = [{"fused": True}] if self.algorithm in FUSED else []
        if not forms or self.size not in LARGE_SIZES:
            forms += [{"foreach": True}, {"foreach": False}]
        return min(
            self.time_in_python(partial(_pytorch_step, construct, self.options | form))
            for form in forms
        )

    def time_in_python(self, make_step: Callable[[list[torch.Tensor]], Step]) -> float:
        torch.set_num_threads(self.threads)
        count, elements = self.size
        kind = torch.float32 if self.bits == 32 else torch.float64
        weights = [torch.ones(elements, dtype=kind, requires_grad=True) for _ in range(count)]
        for weight in weights:
            weight.grad = torch.ones_like(weight)
        step = make_step(weights)
        if self.zero_gradients:
            step()
            for weight in weights:
                weight.grad = torch.zeros_like(weight)
            for _ in range(1000):  # by then the first moment is subnormal
                step()
        return best_seconds(step)

    def case(
        self,
        programs: Path,
        targets: dict[Speedup, float] | None = None,
        *,
        every_interface: bool = True,
    ) -> Case:
        label = f"{self.algorithm}, {self.size[0]} x {self.size[1]:,}, real{self.bits}"
        label += ", 2 threads" * (self.threads == 2) + ", zero gradients" * self.zero_gradients
        arguments = self.threads, self.algorithm, self.bits, *self.size
        gradient = int(not self.zero_gradients)
        timers = {
            "Fortran": program_timer(programs / "fortran_optimizer", *arguments, gradient),
            "PyTorch": self.pytorch_time,
        }
        if every_interface:
            cpp = programs / "cpp_optimizer"
            timers["C"] = program_timer(cpp, "c", *arguments, gradient)
            timers["Python"] = lambda: self.time_in_python(self.mirror_step)
            timers["libtorch"] = program_timer(cpp, "libtorch", *arguments, gradient)
        return Case(label, timers, targets or {})


def run(programs: Path, rounds: int) -> None:
    # On the large sizes the aim is to be no slower than PyTorch, allowing 5% for noise.
    cases = [
        Workload("Adam", size).case(programs, {OVER_LIBTORCH: 10, OVER_PYTORCH: target})
        for sizes, target in ((SMALL_SIZES, 10), (LARGE_SIZES, 0.95))
        for size in sizes
    ]
    cases += [Workload("SGD", size).case(programs, {OVER_PYTORCH: 5}) for size in SMALL_SIZES]
    others = [
        *(Workload("SGD", size) for size in LARGE_SIZES),
        *(Workload("Adam", size, bits=64) for size in (SMALL_SIZES[0], LARGE_SIZES[0])),
        *(Workload("Adam", size, threads=2) for size in (SMALL_SIZES[1], *LARGE_SIZES)),
        Workload("Adam", (37, 1001)),
        Workload("Adam", SMALL_SIZES[0], zero_gradients=True),
    ]
    cases += [workload.case(programs) for workload in others]
    print_table("Optimizer step", cases, [OVER_LIBTORCH, OVER_PYTORCH], rounds)
