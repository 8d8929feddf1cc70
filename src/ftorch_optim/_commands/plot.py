"""plot the losses in the CSV logs of fit"""

import argparse
import csv
from pathlib import Path

from ..errors import ArgumentError, FileError
from ._files import require_distinct

_STYLES = {"loss": "-", "validation_loss": "--"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="default: the first log, with .png")


def read_log(path: Path) -> dict[str, dict[float, float]]:
    """Each column of losses, by epoch."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, skipinitialspace=True)
            if not {"epoch", "loss"} <= set(rows.fieldnames or ()):
                raise FileError(f"{path} has no columns epoch and loss, separated by commas")
            columns: dict[str, dict[float, float]] = {}
            for row in rows:
                for name in filter(row.get, _STYLES):
                    columns.setdefault(name, {})[float(row["epoch"])] = float(row[name])
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text") from None
    except (ValueError, csv.Error) as error:
        raise FileError(f"{path}, line {rows.line_num}: {error}") from None
    if not columns:
        raise FileError(f"{path} has no epochs yet")
    return columns


def run(arguments: argparse.Namespace) -> None:
    try:
        from matplotlib.figure import Figure
    except ModuleNotFoundError:
        raise ArgumentError("plotting needs matplotlib; `pip install matplotlib`") from None
    output = arguments.output or arguments.logs[0].with_suffix(".png")
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    labels, is_positive = [], True
    for number, path in enumerate(arguments.logs):
        require_distinct(path, output)
        for name, losses in read_log(path).items():
            values = list(losses.values())
            marker = "." if len(values) < 30 else ""
            axes.plot(list(losses), values, _STYLES[name] + marker, color=f"C{number}")
            kind = "training" if name == "loss" else "validation"
            labels.append(f"{path}: {kind}" if len(arguments.logs) > 1 else kind)
            is_positive = is_positive and not any(value <= 0 for value in values)
    axes.set(xlabel="epoch", ylabel="loss", yscale="log" if is_positive else "linear")
    axes.grid(alpha=0.3)
    for label in axes.legend(axes.lines, labels).get_texts():
        label.set_parse_math(False)
    try:
        figure.savefig(output, dpi=150)
    except ValueError as error:
        raise ArgumentError(str(error)) from None
    print(f"wrote {output}")
