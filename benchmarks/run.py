"""Time the library beside its peers. Times are in microseconds."""

import argparse
import importlib
import re
from pathlib import Path

import torch

SUITES = sorted(file.stem for file in Path(__file__).with_name("suites").glob("[!_]*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("programs", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("suites", nargs="*", choices=SUITES, help="default: all")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each contender gets")
    arguments = parser.parse_args()

    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    print(
        *processor, torch.backends.cpu.get_cpu_capability(), f"torch {torch.__version__}", sep=", "
    )
    for name in arguments.suites or SUITES:
        importlib.import_module(f"suites.{name}").run(arguments.programs, arguments.rounds)


if __name__ == "__main__":
    main()
