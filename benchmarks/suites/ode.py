"""The gradient through 50 Euler steps of Lorenz-63, written as tensor expressions."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from measure import Case, Speedup, Timer, best_seconds, print_table, program_timer

import ftorch_optim as fo

TARGETS = {Speedup("Fortran", "libtorch"): 1.0, Speedup("graph", "JAX"): 2.0}


def differentiate(x: Any, y: Any, z: Any, sigma: Any, rho: Any, beta: Any, dt: Any) -> None:
    for _ in range(50):
        dx, dy, dz = sigma * (y - x), x * (rho - z) - y, x * y - beta * z
        x, y, z = x + dt * dx, y + dt * dy, z + dt * dz
    (x * x + y * y + z * z).mean().backward()


def time_in_python(members: int, form: str) -> float:
    torch.set_num_threads(1)
    tensors = [torch.rand(members, dtype=torch.float64) for _ in range(3)]
    tensors += [torch.tensor([value]).double().requires_grad_() for value in (10, 28, 2.5)]
    tensors += [torch.tensor([0.01]).double()]
    work = partial(differentiate, *(tensors if form == "PyTorch" else map(fo.from_torch, tensors)))
    return best_seconds(fo.Graph()(work) if form == "Python graph" else work)


def case(programs: Path, members: int) -> Case:
    script = Path(__file__).parents[1] / "jax_peers/ode.py"
    timers: dict[str, Timer] = {
        "Fortran": program_timer(programs / "fortran_ode", 1, members, "eager"),
        "Python": partial(time_in_python, members, "Python"),
        "graph": program_timer(programs / "fortran_ode", 1, members, "graph"),
        "Python graph": partial(time_in_python, members, "Python graph"),
        "libtorch": program_timer(programs / "cpp_ode", "libtorch", 1, members),
        "PyTorch": partial(time_in_python, members, "PyTorch"),
        "JAX": program_timer(Path(sys.executable), script, programs / "peers", members),
    }
    return Case(f"{members:,} members", timers, TARGETS if members == 16 else {})


def run(programs: Path, rounds: int) -> None:
    cases = [case(programs, members) for members in (16, 3001)]
    print_table("ODE gradient", cases, list(TARGETS), rounds)
