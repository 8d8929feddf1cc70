"""Runs the Fortran tests and the examples of expressions, derivatives and user operations."""

import re
import runpy
import sys

import pytest
from support import BUILD, ROOT, run

import ftorch_optim as fo

CASES = re.findall(r'case \("(\w+)"\)', (ROOT / "tests/programs/differentiable.f90").read_text())
EXAMPLES = {"ode_calibration": 1e-4, "physics_informed": 1e-2, "solver_in_the_loop": 0.2}
peak_megabytes = runpy.run_path(ROOT / "benchmarks/suites/examples.py")["peak_megabytes"]


@pytest.mark.parametrize("case", CASES)
def test_in_fortran(case, references):
    assert run(BUILD / "tests/differentiable", case, cwd=references).returncode == 0


@pytest.mark.memory
def test_a_rollout_needs_memory_for_the_square_root_of_its_length():
    base, whole, long = (
        peak_megabytes(BUILD / "tests/differentiable", steps_and_length)
        for steps_and_length in ("2,0", "1600,1600", "6400,0")
    )
    # The state is 32 kB, and a step saves two arrays like it.
    assert whole - base > 1600 * 0.064 * 0.9
    assert long - base < 80 * 0.032 * 10


@pytest.mark.parametrize(("example", "most_error"), EXAMPLES.items())
def test_examples_match_pytorch(example, most_error, tmp_path):
    program, plot = BUILD / "examples" / example, tmp_path / "plot.png"
    printed = run(sys.executable, ROOT / f"examples/{example}/{example}.py", program, plot).stdout
    path, difference, error = (line.split(": ")[1] for line in printed.splitlines())
    assert path == "replay"
    assert float(difference) < 1e-10
    assert float(error) < most_error
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.memory
@pytest.mark.parametrize("example", EXAMPLES)
def test_examples_keep_their_memory_flat(example, tmp_path):
    program = BUILD / "examples" / example
    fo.perceptron([4, 24, 1], "tanh", dtype="float64").save(tmp_path / "closure.pt2")
    # The benchmark goes on to 100,000 iterations.
    short, long = (peak_megabytes(program, count, cwd=tmp_path) for count in ("600", "8000"))
    assert long - short < 1
