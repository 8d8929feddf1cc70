"""The manual's links lead somewhere, and its code runs."""

import os
import re
import shlex

import torch
from support import BUILD, ROOT, run

import ftorch_optim as fo

NEED_MPI_OR_OPENACC = "mpi_1", "mpi_2", "devices_2"
PAGES = [ROOT / "README.md", *ROOT.glob("pages/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_python_blocks_run():
    found = [block for page in PAGES for block in blocks(page, "python")]
    assert found
    for block in found:
        exec(block, {})


def build_and_run(source, folder):
    flags = [f"-I{folder}", f"-I{BUILD}/modules", *shlex.split(os.environ.get("LDFLAGS", ""))]
    libraries = f"-L{BUILD}/fortran", f"-Wl,-rpath,{BUILD}/fortran", "-lftorch"
    run(os.environ.get("FC", "gfortran"), *flags, source, "-o", "program", *libraries, cwd=folder)
    return run(folder / "program", cwd=folder).stdout


def test_fortran_blocks_run(tmp_path):
    harness = ROOT / "tests/pages/pages.f90"
    included = "".join(file.read_text() for file in harness.parent.glob("*.f90"))
    for page in PAGES:
        for number, block in enumerate(blocks(page, "fortran"), 1):
            name = f"{page.stem}_{number}"
            if block.startswith("program"):
                (tmp_path / f"{name}.f90").write_text(block)
                build_and_run(f"{name}.f90", tmp_path)
            else:
                assert f'include "{name}.inc"' in included or name in NEED_MPI_OR_OPENACC
                (tmp_path / f"{name}.inc").write_text(block)
    fo.export(torch.nn.Linear(4, 1), torch.ones(2, 4), tmp_path / "closure.pt2")
    assert build_and_run(harness, tmp_path).endswith("all ran\n")
