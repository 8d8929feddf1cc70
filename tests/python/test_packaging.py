"""A separate project builds and trains against each form of installation."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
from support import BUILD, ROOT, run

pytestmark = pytest.mark.packaging
CONSUMER = ROOT / "tests/consumer"


@pytest.fixture(autouse=True)
def users_environment(monkeypatch):
    launcher = f"{sys.executable};{ROOT}/tests/python/reuse_objects.py"
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", launcher)
    monkeypatch.setenv("FTORCH_BUILD", str(BUILD))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)


def cmake_build(source, folder, *options):
    run("cmake", "-GNinja", "-S", source, "-B", folder, *options)
    run("cmake", "--build", folder, "-j2")


def trains(program):
    return run(program).stdout.split() == ["trained"]


def trains_with_cmake(folder, *options):
    cmake_build(CONSUMER, folder / "consumer", *options)
    return trains(folder / "consumer/train")


def trains_by_hand(folder, *flags, sources=()):
    run("gfortran", *sources, CONSUMER / "train.f90", "-o", "by_hand", *flags, cwd=folder)
    return trains(folder / "by_hand")


@pytest.fixture
def project():
    """A clone of the working tree."""
    clone = ROOT / "build/packaging/the source"
    shutil.rmtree(clone.parent, ignore_errors=True)
    listed = run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines()
    for name in filter(lambda name: (ROOT / name).exists(), listed):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    run("git", "init", "-q", cwd=clone)
    run("git", "add", ".", cwd=clone)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "test", cwd=clone)
    return clone


@pytest.mark.parametrize("shared", [True, False], ids=["shared", "static"])
def test_cmake_install(shared, project, tmp_path, monkeypatch):
    prefix, build = tmp_path / "first prefix", project.with_name("build")
    options = [f"-DPython_EXECUTABLE={sys.executable}", f"-DCMAKE_INSTALL_PREFIX={prefix}"]
    if not shared:
        options += [
            "-DBUILD_SHARED_LIBS=OFF",
            f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}",
        ]
    cmake_build(project, build, *options)
    run("cmake", "--install", build)
    shutil.rmtree(build)
    prefix = prefix.rename(tmp_path / "moved prefix")

    assert (prefix / "lib" / ("libftorch.so" if shared else "libftorch.a")).exists()
    assert trains_with_cmake(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(prefix / "lib/pkgconfig"))
    flags = run("pkg-config", "--cflags", "--libs", "ftorch").stdout
    assert trains_by_hand(tmp_path, "-std=f2018", *shlex.split(flags))
    run("make", "-f", CONSUMER / "Makefile", f"SOURCE={CONSUMER}", cwd=tmp_path)
    assert trains(tmp_path / "train")
    if shared:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(prefix / "lib"))
        assert trains_by_hand(tmp_path, f"-I{prefix}/include/ftorch", f"-L{prefix}/lib", "-lftorch")


def test_fetch_content(project):
    options = f"-DFTORCH_SOURCE={project}", f"-DPython_EXECUTABLE={sys.executable}"
    assert trains_with_cmake(project.parent, "-DCMAKE_BUILD_TYPE=Release", *options)


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_pip_install(form, project, tmp_path):
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/ftorch-optim"
    if form == "wheel":
        build_dir = f"-Cbuild-dir={project.with_name('build')}"
        run(python, "-m", "pip", "wheel", "--no-deps", build_dir, "-w", tmp_path, project)
        run(python, "-m", "pip", "install", *tmp_path.glob("*.whl"))
    else:
        run(python, "-m", "pip", "install", "--no-cache-dir", f"git+{project.as_uri()}")
    shutil.rmtree(project.parent)

    config = dict(line.split(": ", 1) for line in run(command, "config").stdout.splitlines())
    assert Path(config["prefix"]).is_relative_to(tmp_path)
    assert run(command, "config", "--prefix").stdout.strip() == config["prefix"]
    assert trains_with_cmake(tmp_path, f"-DCMAKE_PREFIX_PATH={config['prefix']}")
    assert trains_by_hand(
        tmp_path, *shlex.split(config["libs"]), sources=shlex.split(config["sources"])
    )
    script = "import ftorch_optim as fo; print((fo.ones(2) + fo.ones(2)).to_torch().tolist())"
    assert run(python, "-c", script, cwd=tmp_path).stdout.strip() == "[2.0, 2.0]"

    script = "import torch; torch.__version__ = '2.99.0'; import ftorch_optim"
    refusal = run(python, "-c", script, cwd=tmp_path, check=False).stderr
    assert f"built against torch {config['torch']}, but torch 2.99.0 is installed" in refusal
