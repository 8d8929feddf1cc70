"""The tasks of ./run, which starts this inside the project's environment."""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / "build/conda/benchmarks/peers"
# GCC takes the inline buffer of libtorch's SmallVector for uninitialized.
WARNINGS = "-Wall -Wextra -Werror -Wno-maybe-uninitialized"


@dataclass(frozen=True)
class Toolchain:
    """A build folder, with the Python that has its torch and the PATH that has its compilers."""

    build: Path
    python: Path
    path: str

    def run(self, *command: str | Path, quiet: bool = False) -> None:
        environment = {
            "CCACHE_BASEDIR": str(ROOT),
            "CCACHE_NOHASHDIR": "1",
            **os.environ,
            "PATH": self.path,
            "PYTHONPATH": str(self.build / "python"),
            "FTORCH_BUILD": str(self.build),
            "CC": "gcc",
            "CXX": "g++",
            "FC": "gfortran",
            "CXXFLAGS": WARNINGS,
            "CMAKE_CXX_COMPILER_LAUNCHER": str(tool("ccache")),
        }
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=quiet, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout or ''}{done.stderr or ''}failed: {' '.join(map(str, command))}")

    def make(self, *targets: str) -> None:
        if not (self.build / "build.ninja").exists():
            self.run(
                tool("cmake"),
                f"-B{self.build}",
                "-GNinja",
                f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}",
                f"-DPython_EXECUTABLE={self.python}",
                "-DFTORCH_DEVELOP=ON",
                "-DFTORCH_PYTHON=ON",
                quiet=True,
            )
        jobs = str(len(os.sched_getaffinity(0)))
        self.run(tool("cmake"), "--build", self.build, "-j", jobs, "--target", *targets)


def tool(name: str) -> Path:
    return Path(sys.prefix, "bin", name)


CONDA = Toolchain(ROOT / "build/conda", tool("python"), os.environ["PATH"])
SYSTEM = Toolchain(ROOT / "build/system", ROOT / "build/venv/bin/python", "/usr/bin:/bin")


def demo(arguments: list[str]) -> None:
    """train a subgrid closure online in a Lorenz-96 model, and repeat the training in Python"""
    CONDA.make("lorenz96", "ftorch_python")
    program = CONDA.build / "examples/lorenz96"
    CONDA.run(CONDA.python, "examples/lorenz96/demo.py", program, ROOT / "build/demo", *arguments)


def test(arguments: list[str]) -> None:
    """build everything, then run pFUnit and pytest (further arguments go to pytest)"""
    CONDA.make("all")
    CONDA.run(CONDA.python, "-m", "pytest", *arguments)


def test_system(arguments: list[str]) -> None:
    """test with the system's compilers and PyPI's torch 2.13.0"""
    installed = SYSTEM.python.with_name("installed")
    if not installed.exists():
        # The Python that started ./run, since conda's would bring in its own C++ runtime.
        CONDA.run(ROOT / ".env/bootstrap/bin/python", "-m", "venv", SYSTEM.python.parents[1])
        packages = (
            "torch==2.13.0 cffi expecttest fypp hypothesis matplotlib nlohmann-json numpy "
            "pybind11 pytest safetensors scipy"
        )
        SYSTEM.run(SYSTEM.python, "-m", "pip", "install", *packages.split(), quiet=True)
        installed.touch()
    SYSTEM.make("all")
    SYSTEM.run(SYSTEM.python, "-m", "pytest", "-m", "not pfunit and not packaging", *arguments)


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
        task.__name__.replace("_", "-"): task for task in (demo, test, test_system, bench, lint)
    }
    parser = argparse.ArgumentParser(prog="./run")
    commands = parser.add_subparsers(dest="task", required=True)
    for name, task in tasks.items():
        commands.add_parser(name, help=task.__doc__, add_help=False)
    chosen, rest = parser.parse_known_args()
    tasks[chosen.task](rest)


if __name__ == "__main__":
    main()
