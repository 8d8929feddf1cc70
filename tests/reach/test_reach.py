"""Every function of the C ABI is called, while a program runs, from Fortran and from Python.

The two tours do the same work, and print the same numbers. Each ends with the forms of a call that
its language has no use for, which it makes through the bare bindings.
"""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from support import BUILD, ROOT, assert_close, run

TOUR = BUILD / "tests/tour"
HEADER = "".join(topic.read_text() for topic in ROOT.glob("include/ftorch/*.h"))
DECLARED = set(re.findall(r"^\w[\w *]* (ftorch_\w+)\(", HEADER, re.M))

pytestmark = pytest.mark.skipif(not TOUR.exists(), reason="there is no MPI")


def follow(folder, *command, **variables):
    """The numbers that a program prints, and the functions that it calls."""
    printed = run(*command, cwd=folder, env=os.environ | variables).stdout
    log = "".join(file.read_text() for file in folder.glob("calls.*"))
    return np.array(printed.split(), float), set(re.findall(r"symbol `(\w+)'", log)) & DECLARED


@pytest.fixture(scope="module")
def tours(tmp_path_factory):
    # The loader binds a function, and says so, when it is first called.
    watched = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": "calls"}
    script, folder = Path(__file__).with_name("tour.py"), tmp_path_factory.mktemp
    return {
        "Fortran": follow(folder("tour"), TOUR, **watched),
        "Python": follow(folder("tour"), sys.executable, script),
        "nothing": follow(folder("tour"), TOUR, "stop", **watched),
    }


@pytest.mark.parametrize("language", ["Fortran", "Python"])
def test_every_function_is_reached(tours, language):
    assert DECLARED - tours[language][1] == set()


def test_linking_a_function_is_not_taken_for_calling_it(tours):
    assert tours["nothing"][1] <= {"ftorch_release"} < DECLARED  # whose address the core takes


def test_the_tours_agree(tours):
    assert len(tours["Fortran"][0]) > 0
    assert_close(tours["Fortran"][0], tours["Python"][0])
