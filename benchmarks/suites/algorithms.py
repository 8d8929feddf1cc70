"""One step of every elementwise optimizer, beside the fastest of PyTorch's forms."""

from pathlib import Path

from measure import print_table

from .optimizer import FUSED, LARGE_SIZES, OVER_PYTORCH, SMALL_SIZES, Workload

UNFUSED = ("RMSprop", "Adadelta", "Adamax", "NAdam", "RAdam", "ASGD", "Rprop")  # in PyTorch


def run(programs: Path, rounds: int) -> None:
    for title, names, sizes, target in (
        ("Small step", FUSED + UNFUSED, SMALL_SIZES, 5),
        ("Large step", UNFUSED, LARGE_SIZES, 2),
    ):
        cases = [
            Workload(name, size).case(programs, {OVER_PYTORCH: target}, every_interface=False)
            for name in names
            for size in sizes
        ]
        # A large step in PyTorch is slow, and far from its target, so one round tells.
        print_table(title, cases, [OVER_PYTORCH], rounds if sizes is SMALL_SIZES else 1)
