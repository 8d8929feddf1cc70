"""The combinations of compilers and torch with which the project is built."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# GCC takes the inline buffer of libtorch's SmallVector for uninitialized.
WARNINGS = "-Wall -Wextra -Werror -Wno-maybe-uninitialized"
# libtorch has no type information for some of its classes.
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all"
PACKAGES = "cffi expecttest fypp hypothesis matplotlib nlohmann-json numpy pybind11 pytest"


def tool(name: str) -> Path:
    return Path(sys.prefix, "bin", name)


@dataclass(frozen=True)
class Toolchain:
    """With `torch`, a pip requirement, it has the system's compilers. Otherwise all is conda's."""

    name: str
    torch: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    cmake_options: tuple[str, ...] = ("-DFTORCH_DEVELOP=ON",)

    @property
    def build(self) -> Path:
        return ROOT / "build" / self.name

    @property
    def python(self) -> Path:
        return ROOT / f"build/{self.name}-venv/bin/python" if self.torch else tool("python")

    def run(self, *command: str | Path, quiet: bool = False, **variables: str) -> None:
        environment = {
            "CCACHE_BASEDIR": str(ROOT),
            "CCACHE_NOHASHDIR": "1",
            **os.environ,
            "PATH": "/usr/bin:/bin" if self.torch else os.environ["PATH"],
            "PYTHONPATH": str(self.build / "python"),
            "FTORCH_BUILD": str(self.build),
            "CC": "gcc",
            "CXX": "g++",
            "FC": "gfortran",
            "CXXFLAGS": WARNINGS,
            "CMAKE_CXX_COMPILER_LAUNCHER": str(tool("ccache")),
            **self.variables,
            **variables,
        }
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=quiet, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout or ''}{done.stderr or ''}failed: {' '.join(map(str, command))}")

    def make(self, *targets: str) -> None:
        self._install_torch()
        if not (self.build / "build.ninja").exists():
            self.run(
                tool("cmake"),
                f"-B{self.build}",
                "-GNinja",
                f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}",
                f"-DPython_EXECUTABLE={self.python}",
                "-DFTORCH_PYTHON=ON",
                *self.cmake_options,
                quiet=True,
            )
        jobs = str(len(os.sched_getaffinity(0)))
        self.run(tool("cmake"), "--build", self.build, "-j", jobs, "--target", *targets)

    def pytest(self, *arguments: str, **variables: str) -> None:
        self.run(self.python, "-m", "pytest", *arguments, quiet=False, **variables)

    def _install_torch(self) -> None:
        installed = self.python.with_name("installed")
        if self.torch is None or installed.exists():
            return
        # The Python that started ./run, since conda's would bring in its own C++ runtime.
        self.run(ROOT / ".env/bootstrap/bin/python", "-m", "venv", self.python.parents[1])
        packages = self.torch, *PACKAGES.split(), "safetensors", "scipy"
        self.run(self.python, "-m", "pip", "install", "--no-compile", *packages, quiet=True)
        installed.touch()


CONDA = Toolchain("conda")
SYSTEM = Toolchain("system", "torch==2.13.0")
NEWEST = Toolchain("newest", "torch", {"FC": "flang-new-19"})
SANITIZED = Toolchain(
    "sanitized",
    variables={"CXXFLAGS": SANITIZERS, "LDFLAGS": SANITIZERS},
    cmake_options=("-DFTORCH_DEVELOP=ON", "-DCMAKE_BUILD_TYPE=None"),
)
