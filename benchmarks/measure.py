"""How every contender is timed, and how the results are shown.

A lap repeats the work often enough to last 10 ms. The result is the best of at least 8 laps that
fill at least 0.4 s. Each contender takes its turn once a round, and keeps its best round.
"""

import math
import os
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

Timer = Callable[[], float]


def best_seconds(work: Callable[[], object]) -> float:
    best, total, passes, laps = math.inf, 0.0, 1, 0
    while laps < 8 or total < 0.4:
        started = time.perf_counter()
        for _ in range(passes):
            work()
        seconds = time.perf_counter() - started
        best, total, laps = min(best, seconds / passes), total + seconds, laps + 1
        if seconds < 0.01:
            passes *= 2
    return best


def program_timer(program: Path, *arguments: object) -> Timer:
    # A peer in Python imports this module.
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    return lambda: float(subprocess.check_output([program, *map(str, arguments)], env=environment))


@dataclass(frozen=True)
class Speedup:
    """A column that gives how many times as fast `ours` is as `peer`."""

    ours: str
    peer: str


@dataclass
class Case:
    label: str
    timers: dict[str, Timer]
    targets: dict[Speedup, float] = field(default_factory=dict)


def print_table(title: str, cases: Iterable[Case], speedups: list[Speedup], rounds: int) -> None:
    """Time the cases and print a Markdown table of microseconds, a row as each one finishes."""
    cases = list(cases)
    names = list(dict.fromkeys(name for case in cases for name in case.timers))
    headings = [title, *names, *(f"{column.peer} / {column.ours}" for column in speedups)]
    print(f"\n| {' | '.join(headings)} |\n|---{'|--:' * (len(headings) - 1)}|")
    for case in cases:
        laps = [{name: timer() for name, timer in case.timers.items()} for _ in range(rounds)]
        best = {name: min(lap[name] for lap in laps) for name in case.timers}
        cells = [_microseconds(best[name]) if name in best else "" for name in names]
        cells += [_ratio(best, column, case.targets.get(column)) for column in speedups]
        print(f"| {case.label} | {' | '.join(cells)} |", flush=True)


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def _ratio(best: dict[str, float], column: Speedup, target: float | None) -> str:
    if column.ours not in best or column.peer not in best:
        return ""
    ratio = best[column.peer] / best[column.ours]
    verdict = "" if target is None else f" ({'meets' if ratio >= target else 'MISSES'} {target:g})"
    return f"{ratio:.{2 if ratio < 3 else 1}f}{verdict}"
