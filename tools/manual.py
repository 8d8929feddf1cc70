"""Build the manual as a site, with a generated reference for Fortran, C and Python."""

import json
import shutil
import sys
from pathlib import Path

from toolchains import CONDA, ROOT

WORK, SITE = ROOT / "build/manual", ROOT / "build/site"
PACKAGE = CONDA.build / "python/ftorch_optim"
NAVIGATION = {
    "Start": "tutorial installing from-ftorch",
    "How to": "models fit calibration solvers checkpoints mpi devices plans",
    "Calls": "tensors expressions losses derivatives training schedules trees python",
    "Design": "ownership architecture speed",
}
LANGUAGES = {".f90": "fortran", ".py": "python", ".h": "c"}
WIDE_TABLES = "table { display: block; overflow-x: auto; font-size: 0.85em; }\n"
INTRODUCTION = """
The Fortran modules. `use ftorch` gives all but two: `ftorch_math`, which extends the intrinsic
functions to tensors, and `ftorch_mpi`. Start from the [list of modules](lists/modules.html).
"""


def run_tool(*command: str | Path) -> None:
    tools = WORK / "tools"
    if not tools.exists():
        install = "pip", "install", "--target", tools, "ford", "mkdocs<2", "pdoc"
        CONDA.run(sys.executable, "-m", *install, quiet=True)
    CONDA.run(sys.executable, "-m", *command, quiet=True, PYTHONPATH=f"{tools}:{PACKAGE.parent}")


def listing(title: str, files: list[Path]) -> str:
    return f"# {title}\n" + "".join(
        f"\n## {file.name}\n\n```{LANGUAGES[file.suffix]}\n{file.read_text()}```\n"
        for file in files
        if file.suffix in LANGUAGES
    )


def stage_pages(source: Path) -> None:
    shutil.copytree(ROOT / "pages", source / "pages")
    shutil.copytree(ROOT / "examples", source / "examples")
    for name in "README.md", "LICENSE", "CHANGELOG.md":
        shutil.copy(ROOT / name, source)
    folders = sorted(folder for folder in (source / "examples").iterdir() if folder.is_dir())
    for folder in folders:
        (folder / "index.md").write_text(listing(folder.name, sorted(folder.iterdir())))
    links = "".join(f"- [{folder.name}]({folder.name}/index.md)\n" for folder in folders)
    (source / "examples/index.md").write_text(f"# Examples\n\n{links}")
    (source / "tables.css").write_text(WIDE_TABLES)
    headers = [ROOT / "include/ftorch.h", *sorted(ROOT.glob("include/ftorch/*.h"))]
    (source / "c.md").write_text(listing("C reference", headers))


def build_fortran_reference() -> None:
    sources, style = WORK / "fortran", WORK / "ford.css"
    shutil.rmtree(sources, ignore_errors=True)
    sources.mkdir()
    for file in PACKAGE.glob("fortran/*.F90"):
        if "Not for users' programs" not in file.read_text():
            shutil.copy(file, sources)
    # FORD fetches Bootstrap from the network, which a cluster may not reach.
    style.write_text('@import "../../css/bootstrap.min.css";\n.navbar-brand { color: white; }\n')
    settings = {
        "project": "ftorch-optim",
        "src_dir": sources,
        "css": style,
        "output_dir": SITE / "fortran",
        "preprocess": "false",
        "docmark": "<",
        "search": "false",
        "display": "public",
    }
    text = "".join(f"{name}: {value}\n" for name, value in settings.items())
    (WORK / "ford.md").write_text(text + INTRODUCTION)
    run_tool("ford", WORK / "ford.md")


def main() -> None:
    source = WORK / "source"
    shutil.rmtree(source, ignore_errors=True)
    stage_pages(source)
    sections = [
        {title: [f"pages/{name}.md" for name in names.split()]}
        for title, names in NAVIGATION.items()
    ]
    reference = [{"Fortran": "fortran/index.html"}, {"C": "c.md"}, {"Python": "python/index.html"}]
    settings = {
        "site_name": "ftorch-optim",
        "docs_dir": str(source),
        "site_dir": str(SITE),
        "use_directory_urls": False,
        "theme": {"name": "mkdocs", "highlightjs": False},
        "extra_css": ["tables.css"],
        "nav": [{"Home": "README.md"}, *sections, {"Reference": reference}],
    }
    (WORK / "mkdocs.yml").write_text(json.dumps(settings))
    run_tool("mkdocs", "build", "--config-file", WORK / "mkdocs.yml")
    build_fortran_reference()
    modules = [
        f"ftorch_optim.{name}" for name in ("checkpoint", "derivatives", "math", "operation")
    ]
    run_tool("pdoc", "--no-show-source", "-o", SITE / "python", "ftorch_optim", *modules)
    print(f"The site is {SITE / 'index.html'}")


if __name__ == "__main__":
    main()
