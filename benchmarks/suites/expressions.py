"""Single operations on small tensors, and recorded steps that are written as expressions."""

import sys
from pathlib import Path

from measure import Case, Speedup, print_table, program_timer

OVER_LIBTORCH, OVER_JAX = Speedup("Fortran", "libtorch"), Speedup("Fortran", "JAX")
OPERATIONS = {
    "product": "`a*b`",
    "history": "`a*b`, with history",
    "bound": "`a*b`, on bound arrays",
    "scalar": "`2.5*a`",
    "tanh": "`tanh(a)`",
    "sum": "`sum(a, 1)`",
    "matmul": "`matmul(a, b)`",
    "expression": "`a*b + 2.5*exp(-a)`, with history",
}
STEPS = {
    "pinn": "Physics-informed, 1-20-20-1, 64 points",
    "ppo": "PPO, 8-32-32-5, batch 64",
}


def case(programs: Path, name: str) -> Case:
    timers = {
        "Fortran": program_timer(programs / "fortran_expressions", 1, name, 1),
        "libtorch": program_timer(programs / "cpp_expressions", "libtorch", 1, name),
    }
    if name in OPERATIONS:
        return Case(OPERATIONS[name], timers, {OVER_LIBTORCH: 0.83})  # within 1.2 times
    script = Path(__file__).parents[1] / "jax_peers/expressions.py"
    timers["Fortran, no graph"] = program_timer(programs / "fortran_expressions", 1, name, 0)
    timers["JAX"] = program_timer(Path(sys.executable), script, programs / "peers", name)
    return Case(STEPS[name], timers, {OVER_LIBTORCH: 5, OVER_JAX: 1})


def run(programs: Path, rounds: int) -> None:
    operations, steps = ([case(programs, name) for name in names] for names in (OPERATIONS, STEPS))
    print_table("Eager, 4 x 4 in real32", operations, [OVER_LIBTORCH], rounds)
    print_table("Recorded step with Adam", steps, [OVER_LIBTORCH, OVER_JAX], rounds)
