"""The memory of the examples of differentiable Fortran, over long runs."""

import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = ("ode_calibration", "physics_informed", "solver_in_the_loop")
ITERATIONS = (1000, 100_000)
# A child's peak starts at the size of its parent, so a small one starts it.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def peak_megabytes(*command: str | Path, cwd: str | Path | None = None) -> float:
    return float(subprocess.check_output([sys.executable, "-c", LAUNCHER, *command], cwd=cwd))


def run(programs: Path, _rounds: int) -> None:
    headings = " | ".join(f"{count:,} iterations" for count in ITERATIONS)
    print(f"\n| Peak memory in MB | {headings} |\n|---|--:|--:|")
    for name in EXAMPLES:
        program = programs.resolve().with_name("examples") / name
        script = Path(__file__).parents[2] / f"examples/{name}/{name}.py"
        with tempfile.TemporaryDirectory() as folder:
            # It writes the files that the program reads.
            subprocess.check_output([sys.executable, script, program, Path(folder, "plot.png")])
            peaks = [peak_megabytes(program, str(count), cwd=folder) for count in ITERATIONS]
        print(f"| {name} | {peaks[0]:.1f} | {peaks[1]:.1f} |", flush=True)
