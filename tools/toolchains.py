"""The combinations of compilers and torch with which the project is built."""

import os
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# GCC takes the inline buffer of libtorch's SmallVector for uninitialized.
WARNINGS = "-Wall -Wextra -Werror -Wno-maybe-uninitialized"
# libtorch has no type information for some of its classes.
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all"
# The Python that started ./run, which brings no C++ runtime of conda's with it.
BOOTSTRAP = ROOT / ".env/bootstrap/bin/python"
OLDER_LIBTORCH = ROOT / "build/older-libtorch"


def tool(name: str) -> Path:
    return Path(sys.prefix, "bin", name)


@dataclass(frozen=True)
class Toolchain:
    """It has conda's compilers or the system's, and the environment's Python packages."""

    name: str
    is_system: bool = False
    upgrades_torch: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    cmake_options: tuple[str, ...] = ("-DFTORCH_DEVELOP=ON",)

    @property
    def build(self) -> Path:
        return ROOT / "build" / self.name

    @property
    def python(self) -> Path:
        return ROOT / f"build/{self.name}-venv/bin/python" if self.is_system else tool("python")

    def run(self, *command: str | Path, quiet: bool = False, **variables: str) -> None:
        environment = {
            "CCACHE_BASEDIR": str(ROOT),
            "CCACHE_NOHASHDIR": "1",
            **os.environ,
            "PATH": "/usr/bin:/bin" if self.is_system else os.environ["PATH"],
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
        self._make_venv()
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

    def _make_venv(self) -> None:
        installed, venv = self.python.with_name("installed"), self.python.parents[1]
        if not self.is_system or installed.exists():
            return
        self.run(BOOTSTRAP, "-m", "venv", venv)
        packages = next(venv.glob("lib/*/site-packages"))
        (packages / "environment.pth").write_text(sysconfig.get_path("platlib"))
        if self.upgrades_torch:
            self.run(self.python, "-m", "pip", "install", "--upgrade", "torch", quiet=True)
        installed.touch()


CONDA = Toolchain("conda")
SYSTEM = Toolchain("system", is_system=True)
NEWEST = Toolchain("newest", is_system=True, upgrades_torch=True, variables={"FC": "flang-new-19"})
# No torch of this release runs in this Python. The main build's package and torch give the values.
OLDER = Toolchain(
    "older",
    variables={"PYTHONPATH": str(CONDA.build / "python")},
    cmake_options=(
        "-DFTORCH_DEVELOP=ON",
        "-DFTORCH_PYTHON=OFF",
        f"-DLibtorch_ROOT={OLDER_LIBTORCH}",
    ),
)
SANITIZED = Toolchain(
    "sanitized",
    variables={"CXXFLAGS": SANITIZERS, "LDFLAGS": SANITIZERS},
    cmake_options=("-DFTORCH_DEVELOP=ON", "-DCMAKE_BUILD_TYPE=None"),
)
