"""Print the Fortran modules as a CMake list, each after those that it uses."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

if __name__ == "__main__":
    templates = sorted((Path(__file__).parents[1] / "fortran").glob("ftorch*.fypp"))
    uses = {
        template.stem: re.findall(r"^ *use (ftorch\w*)", template.read_text("utf-8"), re.MULTILINE)
        for template in templates
    }
    print(";".join(TopologicalSorter(uses).static_order()), end="")
