"""The tasks of ./run, which starts this inside the project's environment."""

import argparse
import sys

from toolchains import BOOTSTRAP, CONDA, NEWEST, OLDER, OLDER_LIBTORCH, ROOT, SANITIZED, SYSTEM

PEERS = CONDA.build / "benchmarks/peers"
IN_CONDA_ONLY = "not pfunit and not packaging and not slow"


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
    """test with the system's GCC"""
    SYSTEM.make("all")
    SYSTEM.pytest("-m", IN_CONDA_ONLY, *arguments)


def test_newest(arguments: list[str]) -> None:
    """test with LLVM flang 19 and the newest torch on PyPI"""
    NEWEST.make("all")
    NEWEST.pytest("-m", IN_CONDA_ONLY, *arguments)


def test_older(arguments: list[str]) -> None:
    """run the Fortran tests and examples with libtorch 2.13"""
    if not OLDER_LIBTORCH.exists():
        CONDA.run(BOOTSTRAP, "tools/environment.py", "tools/libtorch-2.13.yml", OLDER_LIBTORCH)
    CONDA.make("ftorch_python")
    OLDER.make("all")
    names = "fortran", "differentiable_programs"
    OLDER.pytest(*(f"tests/python/test_{name}.py" for name in names), *arguments)


def sanitize(arguments: list[str]) -> None:
    """test under AddressSanitizer, LeakSanitizer and UBSan"""
    SANITIZED.make("all")
    # Only the compiled programs are checked for leaks, since Python keeps much until it exits.
    runtimes = " ".join(f"{sys.prefix}/lib/{name}" for name in ("libasan.so", "libstdc++.so"))
    options = f"detect_leaks=0:allocator_may_return_null=1:suppressions='{ROOT}/tools/asan.supp'"
    # The same goes for use after return, whose table fills up over thousands of exceptions.
    options += ":detect_stack_use_after_return=0"
    chosen = "-m", f"{IN_CONDA_ONLY} and not memory"
    SANITIZED.pytest(*chosen, *arguments, LD_PRELOAD=runtimes, ASAN_OPTIONS=options)


def soak(arguments: list[str]) -> None:
    """run the slow tests, 100,000 random call sequences, and 20,000 damaged files of each kind"""
    CONDA.make("all")
    CONDA.pytest("-m", "slow", *arguments)
    files = (f"tests/python/test_{name}.py" for name in ("sequences", "abi", "fuzz"))
    CONDA.pytest(*files, *arguments, FTORCH_SEQUENCES="50000", FTORCH_FUZZ_RUNS="20000")


def matrix(arguments: list[str]) -> None:
    """run every test with every toolchain"""
    for task in test, test_system, test_newest, test_older, sanitize, soak:
        task(arguments)


def docs(_: list[str]) -> None:
    """build the manual as a site in build/site, with a reference for Fortran, C and Python"""
    CONDA.make("ftorch_python")
    CONDA.run(CONDA.python, "tools/manual.py")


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
    tests = test, test_system, test_newest, test_older, sanitize, soak, matrix
    listed = demo, *tests, bench, lint, docs
    tasks = {task.__name__.replace("_", "-"): task for task in listed}
    parser = argparse.ArgumentParser(prog="./run")
    commands = parser.add_subparsers(dest="task", required=True)
    for name, task in tasks.items():
        commands.add_parser(name, help=task.__doc__, add_help=False)
    chosen, rest = parser.parse_known_args()
    tasks[chosen.task](rest)


if __name__ == "__main__":
    main()
