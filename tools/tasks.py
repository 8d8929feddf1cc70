"""The tasks of ./run, which starts this inside the project's environment."""

import argparse
import sys

from toolchains import CONDA, NEWEST, ROOT, SANITIZED, SYSTEM, tool

PEERS = CONDA.build / "benchmarks/peers"
IN_CONDA_ONLY = "not pfunit and not packaging"


def demo(arguments: list[str]) -> None:
    """train a subgrid closure online in a Lorenz-96 model, and repeat the training in Python"""
    CONDA.make("lorenz96", "ftorch_python")
    program = CONDA.build / "examples/lorenz96"
    CONDA.run(CONDA.python, "examples/lorenz96/demo.py", program, ROOT / "build/demo", *arguments)


def test(arguments: list[str]) -> None:
    """build everything, then run pFUnit and pytest (further arguments go to pytest)"""
    CONDA.make("all")
    CONDA.pytest(*arguments)


def test_system(arguments: list[str]) -> None:
    """test with the system's GCC and PyPI's torch 2.13.0"""
    SYSTEM.make("all")
    SYSTEM.pytest("-m", IN_CONDA_ONLY, *arguments)


def test_newest(arguments: list[str]) -> None:
    """test with LLVM flang 19 and the newest torch on PyPI"""
    NEWEST.make("all")
    NEWEST.pytest("-m", IN_CONDA_ONLY, *arguments)


def bench(arguments: list[str]) -> None:
    """time the library beside libtorch, PyTorch and JAX"""
    if not (PEERS / "jax").exists():  # large, so only those who benchmark get it
        CONDA.run(CONDA.python, "-m", "pip", "install", "--target", PEERS, "jax", quiet=True)
    CONDA.make("benchmarks", "ftorch_python")
    CONDA.run(CONDA.python, "benchmarks/run.py", CONDA.build / "benchmarks", *arguments)


def lint(_: list[str]) -> None:
    """run ruff, mypy, clang-format and fortitude"""
    CONDA.make("ftorch_python")
    # Generated sources are checked as the build expands them.
    package = CONDA.build / "python/ftorch_optim"
    folders = ["include", "src", "tests", "examples", "benchmarks"]
    files = [file for folder in folders for file in (ROOT / folder).rglob("*")]
    CONDA.run("ruff", "check", ".")
    CONDA.run("ruff", "format", "--check", ".")
    CONDA.run("mypy", package, "benchmarks", "cmake", "codegen", "examples", "tools")
    c_files = [file for file in files if file.suffix in (".c", ".cpp", ".h", ".hpp")]
    CONDA.run("clang-format", "--dry-run", "--Werror", *c_files)
    fortran = [file for file in files if file.suffix in (".f90", ".pf")]
    CONDA.run("fortitude", "check", *fortran, *(package / "fortran").glob("*.F90"))


def main() -> None:
    tasks = {
        task.__name__.replace("_", "-"): task for task in (demo, test, test_system, test_newest, bench, lint)
    }
    parser = argparse.ArgumentParser(prog="./run")
    commands = parser.add_subparsers(dest="task", required=True)
    for name, task in tasks.items():
        commands.add_parser(name, help=task.__doc__, add_help=False)
    chosen, rest = parser.parse_known_args()
    tasks[chosen.task](rest)


if __name__ == "__main__":
    main()
