"""Draw pages/speed.svg from the tables in pages/speed.md."""

import re
from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "pages/speed.md"
TABLES = "Training step", "Inference", "Epoch of fit"
OURS = {"Fortran": "plain calls", "graph": "in a torch_graph"}


def rows() -> Iterator[tuple[str, dict[str, float]]]:
    """Each row's label and times."""
    for table in re.findall(r"(?:^\|.*\n)+", PAGE.read_text(encoding="utf-8"), re.MULTILINE):
        lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
        (title, *names), _, *body = lines
        for label, *cells in body if title in TABLES else ():
            times = {
                name: float(cell.replace(",", ""))
                for name, cell in zip(names, cells, strict=True)
                if cell and "/" not in name
            }
            yield f"{title}: {label}", times


def main() -> None:
    labels, times = zip(*rows(), strict=True)
    figure = Figure(figsize=(9, 1.2 + 0.3 * len(labels)), layout="constrained")
    axes = figure.subplots()
    for shift, (ours, legend) in zip((-0.2, 0.2), OURS.items(), strict=True):
        gains = {
            place + shift: min(time for name, time in row.items() if re.search("orch|JAX", name))
            / row[ours]
            for place, row in enumerate(times)
            if ours in row
        }
        axes.bar_label(
            axes.barh(list(gains), list(gains.values()), 0.4, label=legend), fmt=" %.1f", size=7
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels, size=8)
    axes.set(xlabel="speed from Fortran over the fastest of libtorch, PyTorch and JAX")
    axes.invert_yaxis()
    axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
