"""Runs the compiled tests and the examples."""

import os
import re
import sys

import pytest
from support import BUILD, ROOT, run

IS_FLANG = "flang" in os.environ.get("FC", "")
LIFETIME_CASES = re.findall(r'case \("(\w+)"\)', (ROOT / "tests/programs/lifetime.f90").read_text())


@pytest.mark.pfunit
def test_pfunit(references):
    assert " OK" in run(BUILD / "tests/pfunit/pfunit_tests", cwd=references).stdout


@pytest.mark.parametrize("case", LIFETIME_CASES)
def test_lifetime(case, references):
    assert run(BUILD / "tests/lifetime", case, cwd=references).returncode == 0


# In `[a*b]` gfortran drops small records that fragment the heap. The tensors would take 190 MB.
@pytest.mark.memory
@pytest.mark.parametrize(
    "loop",
    [
        *("expression", "training", "graph", "copies", "constructor"),
        pytest.param("online", marks=pytest.mark.slow),
    ],
)
def test_long_loops_stay_flat(loop, references):
    printed = run(BUILD / "tests/soak", loop, cwd=references).stdout
    handles, resident, allocated = map(int, printed.split())
    assert handles == 0
    assert allocated < 2000
    assert resident < (95_000 if loop == "constructor" else 2000)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("operator", "operator(+): the shapes [3] and [4] do not broadcast"),
        ("deleted", "operator(-): the operand was never constructed, or was deleted"),
        ("stale", "operator(*): the left operand is a stale copy"),
        ("assignment", "assignment: the result has shape [4], but the tensor that receives it"),
        ("unconstructed_source", "assignment: the right-hand side was never constructed"),
        ("history_in_parameter", "store it in a work variable, or detach it first"),
        ("function", "torch_tensor_item: the tensor must have one element"),
        ("no_stat", "torch_model_load: cannot open 'absent.pt': No such file"),
    ],
)
def test_errors_without_stat_stop_the_program(case, message, references):
    done = run(BUILD / "tests/stops", case, cwd=references, check=False)
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[0]


def test_printing_keeps_its_place_in_the_output(references):
    printed = run(BUILD / "tests/stops", "print", cwd=references).stdout
    pattern = r"before\nfloat32 \[3\]\s+1\s+2\s+3\n0.weight: float64 \[5, 3\]\n.*2.bias: .*after\n"
    assert re.fullmatch(pattern, printed, re.DOTALL)


@pytest.mark.skipif(IS_FLANG, reason="flang 19 cannot turn traps on")
def test_openmp_threads_and_floating_point_traps(references):
    assert run(BUILD / "tests/threads", cwd=references).stderr == ""


def test_c_client():
    assert run(BUILD / "tests/c_client").stdout == ""


@pytest.mark.parametrize(
    "library", ["fortran/libftorch.so", "python/ftorch_optim/lib/libftorch_c.so"]
)
def test_only_the_header_and_fortran_are_exported(library):
    if IS_FLANG and library.startswith("fortran"):
        pytest.skip("flang links its runtime into the library")
    if not (BUILD / "python").exists() and library.startswith("python"):
        pytest.skip("this build has no Python package")
    exported = set(run("nm", "-Dj", "--defined-only", BUILD / library).stdout.split())
    header = "".join(topic.read_text() for topic in ROOT.glob("include/ftorch/*.h"))
    declared = set(re.findall(r" (ftorch_\w+)\(", header))
    assert declared <= exported
    assert [name for name in exported - declared if not re.match(r"_*ftorch_\w+_", name)] == []


def test_scale_vector_example(tmp_path):
    script = ROOT / "examples/scale_vector/scale_vector.py"
    printed = run(
        sys.executable, script, BUILD / "examples/scale_vector", tmp_path / "a.png"
    ).stdout
    assert float(printed.split()[-1]) < 1e-6
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_lorenz96_demo(tmp_path):
    script = ROOT / "examples/lorenz96/demo.py"
    printed = run(sys.executable, script, BUILD / "examples/lorenz96", tmp_path).stdout
    losses = [float(loss) for loss in re.findall(r"mean loss *(\S+)", printed)]
    differences = [float(found) for found in re.findall(r"from PyTorch (\S+),", printed)]
    assert losses[-1] < 0.6 * losses[0]
    assert len(differences) == 2
    assert max(differences) < 1e-11
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
