"""The training step on two ranks, each with a whole batch, beside DistributedDataParallel."""

import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import Case, Speedup, Timer, print_table, program_timer
from torchscript import save_script

from suites.network import LARGE, MEDIUM, SMALL, Workload

# The time on one rank over that on two is the weak-scaling efficiency.
EFFICIENCY = Speedup("Fortran", "1 rank")
GRAPH_EFFICIENCY = Speedup("graph", "1 rank, graph")
CEILING = Speedup("2 ranks apart", "1 rank")
AGAINST_DDP = Speedup("Fortran", "DDP")
TARGETS = [
    (Workload(SMALL, 32), {AGAINST_DDP: 2.0}),
    (Workload(MEDIUM, 64), {EFFICIENCY: 0.85, GRAPH_EFFICIENCY: 0.85, AGAINST_DDP: 2.0}),
    (Workload(LARGE, 256), {}),
]


def python_timers(folder: str) -> Callable[[int, str], Timer]:
    """One launch takes a round of every case, since importing torch takes longer than timing."""
    script = Path(__file__).parents[1] / "mpi/in_python.py"
    problems = [json.dumps([workload.batch, *workload.widths]) for workload, _ in TARGETS]
    # Unbound, since gloo has threads of its own.
    command = ["mpiexec", "-n", "2", sys.executable, "-m", "mpi4py", str(script), folder, *problems]

    @functools.cache
    def launch(turn: int) -> list[dict[str, float]]:
        return list(json.loads(subprocess.check_output(command, timeout=300).splitlines()[-1]))

    def timer(number: int, name: str) -> Timer:
        turns = iter(range(sys.maxsize))
        return lambda: launch(next(turns))[number][name]

    return timer


def fortran_timers(program: Path, file: Path, workload: Workload) -> dict[str, Timer]:
    problem = file, workload.batch, workload.widths[0], workload.widths[-1]
    forms = {
        "1 rank": (1, "plans", "apart"),
        "2 ranks apart": (2, "plans", "apart"),
        "Fortran": (2, "plans", "shared"),
        "messages": (2, "plans", "messages"),
        "1 rank, graph": (1, "graph", "apart"),
        "graph": (2, "graph", "shared"),
    }
    return {
        name: program_timer(
            Path("mpiexec"), "--bind-to", "core", "-n", ranks, program, *problem, *form
        )
        for name, (ranks, *form) in forms.items()
    }


def run(programs: Path, rounds: int) -> None:
    program = programs / "mpi_data_parallel"
    if not program.exists():
        print("\nThe build has no MPI, so data-parallel training is not timed.")
        return
    with tempfile.TemporaryDirectory() as folder:
        in_python = python_timers(folder)
        cases = []
        for number, (workload, targets) in enumerate(TARGETS):
            file = Path(folder, f"{number}.pt")
            save_script(workload.prepare()[0], file)
            timers = fortran_timers(program, file, workload)
            timers |= {name: in_python(number, name) for name in ("Python", "DDP")}
            label = f"{'-'.join(map(str, workload.widths))}, batch {workload.batch}"
            cases.append(Case(label, timers, targets))
        print_table(
            "Two ranks", cases, [CEILING, EFFICIENCY, GRAPH_EFFICIENCY, AGAINST_DDP], rounds
        )
